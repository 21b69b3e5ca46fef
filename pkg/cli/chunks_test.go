package cli_test

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

func TestKindsFromFlagsAndFiles(t *testing.T) {
	s := newShell(t)
	s.serve()
	for name, row := range map[string]struct{ flags, keys, shows string }{
		"alone":  {"", "", "task t"},
		"fleet":  {"--kind broadcast", "broadcast: {}", "one for each live worker"},
		"stream": {"--kind dataflow --shards 3 --streaming", "dataflow: {shards: 3, streaming: true}", "until the run is stopped"},
		"found":  {"--kind range --finish", "range: {finish: true}", "found by the handler"},
		"total":  {"--total 5000000000 --give-up 7%", "range: {total: 5000000000}, give_up: 0.07", "once 7% of the chunks"},
		"ids": {"--span -5..9007199254740993 --size 10000 --skip 2 --lanes 3 --threads 4 --max-running 5",
			"range: {from: -5, to: 9007199254740993, size: 10000, skip: 2}, lanes: 3, threads: 4, max_running: 5", "-5..9007199254740993"},
	} {
		s.ok("created", "job create "+name+" --task t --params x "+row.flags)
		s.piping(fmt.Sprintf("jobs:\n- {name: %s, worker: {task: t, params: x}, %s}", name, row.keys)).ok("1 unchanged", "job apply -f -")
		s.ok(row.shows, "job get "+name)
	}

	for _, step := range []struct {
		flags string
		want  job.Kind
	}{
		{"--total 9 --skip= --threads=", job.Kind{Range: &job.Range{Total: 9, Size: 10000}, Lanes: 3, MaxRunning: 5}},
		{"--kind broadcast --shards 2", job.Kind{Broadcast: &job.Broadcast{Shards: 2}}},
		{"--kind=", job.Kind{}},
	} {
		if got := result[job.Saved](s, "job edit ids "+step.flags).Job.Kind; !reflect.DeepEqual(got, step.want) {
			t.Errorf("%s gave %+v, want %+v", step.flags, got, step.want)
		}
	}
	s.ok("created", "job create hook --url http://127.0.0.1/")
	if timeout := result[job.Saved](s, "job edit hook --task t").Job.Timeout; timeout != 0 {
		t.Errorf("a handler has the %s of an HTTP call", timeout)
	}
	s.fails(1, "--size is for a job of the kind range", "job edit fleet --size 5")
	s.fails(1, "crowd.file", "job create c --task t --kind crowd --batch 5 --rate 9 --linger 2s --merge")
	s.fails(2, "FIRST..LAST", "job create c --task t --span 9..1")
	s.fails(2, "not a share", "job create c --task t --give-up 5")
}

func (s shell) workerClient(server served) *client.Client {
	key := result[account.IssuedKey](s, "key create w --grant default:worker")
	c, err := client.New(client.Config{URL: server.URL, Token: key.Token})
	if err != nil {
		s.t.Fatal(err)
	}
	return c
}

// work runs a worker of the default group until the test ends.
func (s shell) work(server served, handle func(context.Context, *runner.Chunk) work.Result) {
	c := s.workerClient(server)
	var wg sync.WaitGroup
	s.t.Cleanup(wg.Wait)
	wg.Go(func() {
		err := runner.Run(s.t.Context(), runner.Config{Syncer: c, Group: job.DefaultGroup, Name: "w1", Tasks: []string{"t"}, Handle: handle, Log: slog.New(slog.DiscardHandler)})
		if err != nil && s.t.Context().Err() == nil {
			s.t.Error(err)
		}
	})
}

// soon repeats a command until it prints want.
func (s shell) soon(want, line string) {
	s.t.Helper()
	for range 500 {
		if stdout, _, _ := s.run(line); strings.Contains(stdout, want) {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
	s.ok(want, line)
}

func TestARangeIsWatchedSteeredAndRetried(t *testing.T) {
	s := newShell(t)
	server := s.serve()
	s.ok("created", "job create sum --task t --total 40 --size 10 --retries 0")
	id := string(result[job.Run](s, "job run sum").ID)
	s.soon("0/4 chunks done", "run get "+id)
	s.ok("is paused", "run pause "+id)
	s.ok("is paused", "run limit --max-running 2 "+id)

	var mended atomic.Bool
	s.work(server, func(_ context.Context, c *runner.Chunk) work.Result {
		fmt.Fprintf(c, "from %d\x1b[2J\n", c.Span.From)
		if c.Chunk == 2 && !mended.Load() {
			return work.Result{Ending: job.EndFailed, Error: "no such account"}
		}
		return work.Result{Ending: job.EndSucceeded}
	})
	s.soon("w1", "group workers default")
	s.ok("0/4 chunks done, 0 running, paused", "run get "+id)
	s.ok("up to 2 chunks at once", "run resume "+id)

	stdout, stderr, code := s.run("run watch " + id)
	if code != 1 || !strings.HasSuffix(stdout, "failed: 3/4 chunks done, 1 failed\n") || strings.ContainsAny(stdout, "\r\x1b") || !strings.Contains(stderr, "ended as failed") {
		t.Errorf("watch exited %d:\n%s%s", code, stdout, stderr)
	}
	if tries := result[[]work.Try](s, "run chunks "+id); len(tries) != 4 {
		t.Errorf("the tries are %+v", tries)
	}
	if failed := s.ok("no such account", "run chunks --failed "+id); strings.Count(failed, "w1") != 1 || !strings.Contains(failed, "20..29") {
		t.Errorf("the failed chunks are\n%s", failed)
	}
	s.ok(`from 30\x1b[2J`, "run log "+id)
	if log := s.ok("from 20", "run log --chunk 2 "+id); strings.Count(log, "from") != 1 {
		t.Errorf("the log of one chunk is\n%s", log)
	}

	mended.Store(true)
	s.ok("", "run retry "+id)
	retry := string(result[job.Run](s, "run get "+id).RetriedBy)
	if log := s.ok("from 20", "run log --follow "+retry); strings.Count(log, "from") != 5 {
		t.Errorf("want each try's line once, got\n%s", log)
	}
	s.ok("succeeded: 4/4 chunks done", "run watch "+retry)
}

func TestShutdownEndsAHeldSync(t *testing.T) {
	s := newShell(t)
	server := s.serve()
	c := s.workerClient(server)
	answered := make(chan error)
	go func() {
		_, err := c.Sync(t.Context(), "", work.Request{Worker: "idle", Tasks: []string{"t"}, Free: 1, Wait: job.Duration(work.IdleEvery)})
		answered <- err
	}()
	s.soon("idle", "group workers default")
	go server.stop()
	select {
	case err := <-answered:
		if err != nil {
			t.Errorf("the held call was cut off: %v", err)
		}
	case <-time.After(work.IdleEvery / 2):
		t.Errorf("the call is still held, and then gave %v", <-answered)
	}
}
