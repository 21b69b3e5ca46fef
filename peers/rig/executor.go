//go:build peers || aws

// Package rig starts real XXL-JOB executors for tests, and drives a scheduler through the admin form API.
package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. Only a fault should reach it, however slow the machine.
const patience = 4 * time.Minute

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await polls until look returns true. What it saw last goes into the failure.
func Await[T any](t *testing.T, what string, look func() (T, bool)) T {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		seen, ok := look()
		if ok {
			return seen
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s; last saw %+v", what, seen)
		}
	}
}

// Library is a release of an executor library, as the Makefile installs it. Its paths hold for a test one
// folder below the root.
type Library struct {
	Name    string
	Java    bool
	command []string
}

// Java returns a release of xxl-job-core.
func Java(version string) Library {
	return Library{Name: "java-" + version, Java: true, command: []string{
		"java", "-Xmx96m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8",
		"-cp", "../.tools/xxl/launcher:../.tools/xxl/" + version + "/*", "Launcher",
	}}
}

// Pyxxl is the Python library.
var Pyxxl = Library{Name: "pyxxl", command: []string{"../.tools/pyxxl/bin/python", "-X", "utf8", "../peers/rig/launcher.py"}}

// Executor is a running executor.
type Executor struct {
	// Address is what it registers.
	Address string
	port    string
	logs    string
	cmd     *exec.Cmd
	ended   chan struct{}
}

var (
	// Ports lie below the range that the kernel hands out, so none is taken while an executor starts or after it dies.
	firstPort = 20000 + rand.IntN(10000)
	portsUsed atomic.Int32
)

// nextPort counts upwards, so that executors sort in the order that they were started.
func nextPort() string {
	for {
		port := strconv.Itoa(firstPort + int(portsUsed.Add(1)))
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			_ = l.Close()
			return port
		}
	}
}

// Start starts an executor that registers with the admin under an app name, and ends it with the test.
func (l Library) Start(t *testing.T, admin *Admin, app string) *Executor {
	t.Helper()
	e := &Executor{port: nextPort(), logs: t.TempDir(), ended: make(chan struct{})}
	e.Address = "http://127.0.0.1:" + e.port
	if l.Java {
		e.Address += "/"
	}
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	Check(t, err)
	defer output.Close()
	e.cmd = exec.Command(l.command[0], l.command[1:]...)
	e.cmd.Args = append(e.cmd.Args, admin.URL, app, e.port, e.logs)
	e.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "XXL_TOKEN=" + admin.token}
	e.cmd.Stdout, e.cmd.Stderr = output, output
	_, err = e.cmd.StdinPipe()
	Check(t, err)
	if err := e.cmd.Start(); err != nil {
		t.Fatalf("%v; make test-peers installs the executors", err)
	}
	go func() {
		_ = e.cmd.Wait()
		close(e.ended)
	}()
	t.Cleanup(func() {
		e.Kill()
		if t.Failed() {
			text, _ := os.ReadFile(output.Name())
			t.Logf("%s at %s printed:\n%s", l.Name, e.Address, text[max(0, len(text)-3000):])
		}
	})
	return e
}

func (e *Executor) gone() bool {
	select {
	case <-e.ended:
		return true
	default:
		return false
	}
}

// Kill ends the executor with no chance to say so.
func (e *Executor) Kill() {
	_ = e.cmd.Process.Kill()
	<-e.ended
}

// Stop shuts the executor down in good order, and removes its logs, as the end of a container does.
func (e *Executor) Stop(t *testing.T) {
	t.Helper()
	Check(t, e.cmd.Process.Signal(syscall.SIGTERM))
	Await(t, "the executor to end", func() (string, bool) { return e.Address, e.gone() })
	Check(t, os.RemoveAll(e.logs))
}

// Did returns the journal line for an event of a run that is not a broadcast.
func (e *Executor) Did(event string) string { return e.DidShard(event, 0, 1) }

// DidShard returns the journal line for an event of one shard.
func (e *Executor) DidShard(event string, index, total int) string {
	return fmt.Sprintf("%s %d/%d %s", event, index, total, e.port)
}
