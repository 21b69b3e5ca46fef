//go:build crash

package crash

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	// smallDisk names the mounted folder to a test that was started again in its namespace.
	smallDisk = "SECONDHAND_TEST_SMALL_DISK"
	// fullFor outlasts a lease, so calls that could not be recorded are lost.
	fullFor = 16 * time.Second
	// mostLogLines is how many a second are not yet a flood.
	mostLogLines = 20
)

func TestAFullDiskIsRefusedAndOutlived(t *testing.T) {
	t.Parallel()
	disk := os.Getenv(smallDisk)
	if disk == "" {
		runOnSmallDisk(t)
		return
	}
	s := newSite(t, disk)
	p := s.launch().awaitReady()
	s.startLoad(mixedLoad(200))
	stopWriter := s.startWriter()
	s.awaitWrites()

	free := s.fill(disk)
	began, before := time.Now(), len(p.logLines())
	time.Sleep(fullFor)
	if _, err := p.client.Job(t.Context(), job.Ref{Name: byHand}); err != nil {
		t.Fatalf("a read on the full disk: %v; the server's log ends:\n%s", err, p.tail())
	}
	lines, lasted := len(p.logLines())-before, time.Since(began)
	t.Logf("%d lines were logged in %s of a full disk", lines, lasted.Round(time.Second))
	if lines > mostLogLines*int(lasted.Seconds()) {
		t.Errorf("that is over %d lines a second; the log ends:\n%s", mostLogLines, p.tail())
	}
	p.expectDiskBlamed()
	free()
	freed := time.Now()
	s.awaitWrites()
	s.awaitFiring()
	t.Logf("new fires were called again within %s of space being freed", time.Since(freed).Round(time.Second))

	// A start on a full disk may serve or give up, but must say why, and harm nothing.
	free = s.fill(disk)
	p.kill()
	if p = s.launch(); p.started() {
		s.awaitRefusal()
	} else if p.cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("a start on the full disk ended with %s", p.cmd.ProcessState)
	}
	p.expectDiskBlamed()
	t.Logf("a start on the full disk logged:\n%s", p.tail())
	free()
	freed = time.Now()
	if p.life.Err() != nil {
		s.launch().awaitReady()
	}
	s.awaitWrites()
	s.awaitFiring()
	stopWriter()
	s.audit().logRecovery(s, freed)
}

// fill takes all of the disk's free space, and returns once the API refuses writes.
func (s *site) fill(disk string) (free func()) {
	s.Helper()
	ballast, err := os.Create(filepath.Join(disk, "ballast"))
	s.check(err)
	defer ballast.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = ballast.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		s.Fatalf("fill the disk: %v", err)
	}
	s.awaitRefusal()
	return func() { s.check(os.Remove(ballast.Name())) }
}

func (s *site) awaitRefusal() {
	s.Helper()
	s.acks.refusal.Store(nil)
	s.await("the API to refuse a write", func() bool { return s.acks.refusal.Load() != nil })
	s.Logf("on the full disk, %v", s.acks.refusal.Load())
}

func (p *server) expectDiskBlamed() {
	p.site.Helper()
	if !slices.ContainsFunc(p.logLines(), func(line string) bool {
		return strings.Contains(line, "disk is full") || strings.Contains(line, "no space left")
	}) {
		p.site.Errorf("the log does not say that the disk is full; it ends:\n%s", p.tail())
	}
}

// runOnSmallDisk runs the test again with a tmpfs, in a mount namespace of its own so that no mount outlives it.
func runOnSmallDisk(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	disk := t.TempDir()
	var refusals string
	for _, namespaces := range [][]string{{"--mount"}, {"--mount", "--user", "--map-root-user"}} {
		mounted := func(command ...string) *exec.Cmd {
			script := []string{"sh", "-c", `mount -t tmpfs -o size=160m tmpfs "$0" && exec "$@"`, disk}
			return exec.Command("unshare", slices.Concat(namespaces, script, command)...)
		}
		if out, err := mounted("true").CombinedOutput(); err != nil {
			refusals += fmt.Sprintf("\nunshare %s: %v: %s", strings.Join(namespaces, " "), err, out)
			continue
		}
		cmd := mounted(self, "-test.run=^"+t.Name()+"$", "-test.v", "-binary", *binary)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), smallDisk+"="+disk), t.Output(), t.Output()
		if err := cmd.Run(); err != nil {
			t.Errorf("the test on the small disk: %v", err)
		}
		return
	}
	t.Fatalf("cannot mount a tmpfs. This needs Linux with unshare and mount, and either root with CAP_SYS_ADMIN or unprivileged user namespaces.%s", refusals)
}
