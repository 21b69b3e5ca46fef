//go:build unix

package shellworker

import (
	"fmt"
	"os/exec"
	"syscall"
)

var errNoShell error

// runInGroup runs cmd in a process group that is killed when cmd or its context ends, or when the worker dies.
//
// The group's leader is a guard that waits on a pipe from the worker. So even after kill -9 no command goes on
// with a chunk that has moved to another worker. The guard also keeps the group's id from being reused.
func runInGroup(cmd *exec.Cmd) error {
	guard := exec.Command(shell, "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0")
	guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	_, err := guard.StdinPipe() // Wait closes it
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", shell, err)
	}
	group := guard.Process.Pid
	kill := func() error { return syscall.Kill(-group, syscall.SIGKILL) }
	defer func() {
		_ = kill()
		_ = guard.Wait()
	}()
	cmd.SysProcAttr, cmd.Cancel = &syscall.SysProcAttr{Setpgid: true, Pgid: group}, kill
	return cmd.Run()
}
