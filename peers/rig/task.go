//go:build peers || aws

package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// What the handler writes to its run's log, and the messages that it ends with.
const (
	FirstLine      = "first line, 第一行"
	LastLine       = "last line"
	SuccessMessage = "all done"
	FailureMessage = "told to fail"
)

// Task steers the handler "task", whose parameter is a folder. The handler logs FirstLine, waits while it
// is held, logs LastLine, and succeeds unless told to fail. It notes "start", and then "done", "fail" or
// "stopped", in a journal, which shows what ran whatever the scheduler says.
type Task struct {
	t      *testing.T
	Folder string
}

// NewTask returns a task that succeeds at once.
func NewTask(t *testing.T) Task {
	k := Task{t, t.TempDir()}
	k.touch("journal")
	return k
}

func (k Task) touch(name string) { Check(k.t, os.WriteFile(filepath.Join(k.Folder, name), nil, 0o600)) }

// Hold makes runs wait for Release.
func (k Task) Hold() { k.touch("hold") }

// Release lets runs go on.
func (k Task) Release() { Check(k.t, os.Remove(filepath.Join(k.Folder, "hold"))) }

// FailOnce fails the next run of a shard. A run that is not a broadcast is shard 0.
func (k Task) FailOnce(shard int) { k.touch(fmt.Sprint("fail-", shard)) }

// Await returns the journal, once it has at least n lines.
func (k Task) Await(n int) []string {
	k.t.Helper()
	return Await(k.t, fmt.Sprint(n, " lines in the journal"), func() ([]string, bool) {
		text, err := os.ReadFile(filepath.Join(k.Folder, "journal"))
		Check(k.t, err)
		lines := strings.Split(string(text), "\n")
		return lines[:len(lines)-1], len(lines) > n
	})
}

// Want waits for the journal to be as long as want, and compares them.
func (k Task) Want(want ...string) {
	k.t.Helper()
	if got := k.Await(len(want)); !slices.Equal(got, want) {
		k.t.Fatalf("the executors did %q, want %q", got, want)
	}
}

// WantAnyOrder is Want for runs that go side by side.
func (k Task) WantAnyOrder(want ...string) {
	k.t.Helper()
	if got := k.Await(len(want)); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		k.t.Fatalf("the executors did %q, want %q in any order", got, want)
	}
}
