//go:build aws

package localstack

import (
	"context"
	"net/http"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/bell"
)

// wantChunks waits for a run to succeed with one success for each chunk, and returns those tries.
func (s *scenario) wantChunks(run job.Run, chunks int) []work.Try {
	s.Helper()
	eventually(s.T, 4*patience, "the end of the run", func() bool {
		var err error
		run, err = s.api.Run(s.Context(), run.ID)
		check(s.T, err)
		return run.State.Final()
	})
	all, err := client.Collect(s.api.Tries(s.Context(), run.ID, client.TryQuery{}), 0)
	check(s.T, err)
	var tries []work.Try
	for _, try := range all {
		if try.Ending == job.EndSucceeded && try.Chunk == int64(len(tries)) {
			tries = append(tries, try)
		} else if try.Ending == job.EndSucceeded && try.Chunk >= 0 {
			s.Errorf("after %d chunks comes a success of chunk %d", len(tries), try.Chunk)
		}
	}
	if run.State != job.Succeeded || len(tries) != chunks {
		s.Fatalf("want %d chunks to succeed, got %s%+v", chunks, describe([]job.Run{run}), all)
	}
	return tries
}

// byWorker counts each worker's tries.
func byWorker(tries []work.Try) map[string]int {
	counts := map[string]int{}
	for _, try := range tries {
		counts[try.Worker]++
	}
	return counts
}

// An invocation takes chunks for 30 s, and these need 40.
func TestAChunkedHTTPJobOutlastsOneInvocation(t *testing.T) {
	const chunks = 20
	s := newScenario(t)
	r := s.receiver(func(http.ResponseWriter, call) { time.Sleep(4 * time.Second) })
	j := s.save(job.Definition{Name: "long", Target: r.target(""), Kind: job.Kind{Range: &job.Range{Total: chunks * 10, Size: 10}, MaxRunning: 2}})
	if invocations := byWorker(s.wantChunks(s.runNow(j), chunks)); len(invocations) < 2 {
		t.Errorf("the calls were made by %v, want several invocations", invocations)
	}
	calls := map[string]int{}
	for _, c := range r.calls(time.Time{}, time.Now()) {
		calls[c.header.Get("Secondhand-From")]++
	}
	for i := range chunks {
		if n := calls[strconv.Itoa(i*10)]; n != 1 {
			t.Errorf("chunk %d was called %d times, want once", i, n)
		}
	}
}

func TestABellRingsForItsGroupAlone(t *testing.T) {
	s := newScenario(t)
	other := openScenario(t)
	offer := func(s *scenario) work.Bell {
		reply, err := s.api.Sync(t.Context(), s.group, work.Request{Worker: "idle", Tasks: []string{"task"}, Free: 1})
		check(t, err)
		if reply.Bell == nil {
			t.Fatalf("an idle worker got no bell: %+v", reply)
		}
		return *reply.Bell
	}
	own := offer(s)

	j := s.save(job.Definition{Name: "posted", Target: job.Target{Worker: &job.Worker{Task: "task"}}})
	run := s.runNow(j)
	// Without a ring, Wait would return only after this cancel.
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(19*time.Second, cancel).Stop()
	defer cancel()
	check(t, bell.Wait(ctx, own))
	_, err := s.api.CancelRun(t.Context(), run.ID)
	check(t, err)

	own.QueueURL = offer(other).QueueURL
	if err := bell.Wait(t.Context(), own); err == nil || !strings.Contains(err.Error(), "AccessDenied") {
		t.Errorf("waiting on another group's queue gave %v, want it denied", err)
	}
	_, err = s.api.CreateJob(t.Context(), job.Definition{Group: s.group, Name: "refused", Target: job.Target{SQS: &job.SQS{Queue: path.Base(own.QueueURL)}}})
	if !(problem.Template{Code: "queue.reserved"}).Matches(err) {
		t.Errorf("a job that sends to a bell gave %v, want queue.reserved", err)
	}
}
