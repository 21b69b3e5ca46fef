//go:build aws

package localstack

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/sqsqueue"
)

// takesHold is how soon fires follow a change.
const takesHold = 2 * time.Second

// Saving a job queues its fires only as far as Pace.Ahead, so the last of these can come only from a tick.
func TestEverySecondAcrossTicks(t *testing.T) {
	fires := int(engine.LambdaPace.Ahead/time.Second) + 20
	s := newScenario(t)
	r := s.receiver(nil)
	j := s.save(job.Definition{Name: "pulse", Timing: everySecond(fires), Target: r.target("")})

	// Only a tick writes the report, so each new tally is another tick of the deployed schedule.
	var tally job.Counts
	ticks := 0
	for ; time.Now().Before(j.EndAt); time.Sleep(5 * time.Second) {
		if now := s.report(j.StartAt); now.Succeeded > tally.Succeeded+10 {
			tally, ticks = now, ticks+1
		}
	}
	if ticks < 2 {
		t.Errorf("saw %d ticks while the job fired, want at least 2", ticks)
	}

	calls := r.wantEachSecond(j.StartAt, j.EndAt)
	t.Logf("%d ticks; %s", ticks, lateness(calls))
	runs := s.wantStates(j, slices.Repeat([]job.State{job.Succeeded}, fires)...)
	if t.Failed() {
		return
	}
	for i, run := range runs {
		c := calls[i]
		if !run.PlannedAt.Equal(c.planned) || string(run.ID) != c.header.Get("Secondhand-Run") || len(run.Attempts) != 1 ||
			run.Attempts[0].Status != http.StatusOK || run.Attempts[0].Response != string(run.ID) {
			t.Errorf("the call %v has the log %+v", c.header, run)
		}
	}

	want := job.Counts{Succeeded: fires}
	defer func() { t.Logf("the report says %+v", tally) }()
	eventually(t, 150*time.Second, fmt.Sprintf("the report to say %+v", want), func() bool {
		time.Sleep(2 * time.Second)
		tally = s.report(j.StartAt)
		return tally == want
	})
	if all := r.calls(time.Time{}, time.Now()); len(all) != fires {
		t.Errorf("got %d calls in the end, want %d", len(all), fires)
	}
	j, err := s.api.Job(t.Context(), j.Ref())
	if err != nil || j.Status != job.StatusFinished {
		t.Errorf("got status %q and error %v, want a finished job", j.Status, err)
	}
}

func TestChangesTakeHoldWithinTwoSeconds(t *testing.T) {
	const watch = 4 * time.Second
	s := newScenario(t)
	r := s.receiver(nil)
	wantBody := func(from, through time.Time, body string) {
		t.Helper()
		for _, c := range r.wantEachSecond(from, through) {
			if c.body != body {
				t.Errorf("the call planned for %v has the body %q, want %q", c.planned, c.body, body)
			}
		}
	}
	// change returns when the request began, and the time from which fires must follow it.
	change := func(request func() error) (began, holds time.Time) {
		t.Helper()
		began = time.Now()
		check(t, request())
		return began, time.Now().Add(takesHold)
	}
	ctx := t.Context()
	j := s.save(job.Definition{Name: "changing", Timing: everySecond(170), Target: r.target("old")})
	wantBody(j.StartAt, j.StartAt.Add(watch), "old")

	j.Target = r.target("new")
	editing, edited := change(func() error { _, err := s.api.PutJob(ctx, j.Definition, j.Revision); return err })
	wantBody(edited, edited.Add(watch), "new")
	wantBody(j.StartAt, editing, "old")
	r.wantEachSecond(editing, edited)

	_, paused := change(func() error { _, err := s.api.PauseJob(ctx, j.Ref()); return err })
	time.Sleep(time.Until(paused.Add(watch)))
	resuming, resumed := change(func() error { _, err := s.api.ResumeJob(ctx, j.Ref()); return err })
	wantBody(resumed, resumed.Add(watch), "new")

	_, deleted := change(func() error { return s.api.DeleteJob(ctx, j.Ref()) })
	time.Sleep(time.Until(deleted.Add(2 * watch)))
	for _, c := range append(r.calls(paused, resuming), r.calls(deleted, time.Now())...) {
		t.Errorf("a stopped job was called for %v; paused from %v to %v, deleted from %v", c.planned, paused, resuming, deleted)
	}
}

func TestAFireThatWouldOverlapIsSkipped(t *testing.T) {
	s := newScenario(t)
	timing := everySecond(3)
	r := s.receiver(func(http.ResponseWriter, call) { time.Sleep(4 * time.Second) })
	j := s.save(job.Definition{Name: "slow", Timing: timing, Target: r.target("")})
	runs := s.wantStates(j, job.Succeeded, job.Skipped, job.Skipped)
	if calls := r.calls(j.StartAt, j.EndAt); len(calls) != 1 || runs[1].Reason != job.ReasonOverlap {
		t.Errorf("got %d calls and the runs:\n%s", len(calls), describe(runs))
	}
}

func TestAFailedCallIsRetried(t *testing.T) {
	s := newScenario(t)
	r := s.receiver(func(w http.ResponseWriter, c call) {
		if c.header.Get("Secondhand-Attempt") == "1" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	j := s.save(job.Definition{Name: "flaky", Timing: everySecond(1), Target: r.target("")})
	runs := s.wantStates(j, job.Succeeded)
	if calls := r.calls(j.StartAt, j.EndAt); len(calls) != 2 || len(runs[0].Attempts) != 2 {
		t.Errorf("got %d calls, want 2, and the run:\n%s", len(calls), describe(runs))
	}
}

func TestRunningNowTwiceWithOneKeyCallsOnce(t *testing.T) {
	s := newScenario(t)
	r := s.receiver(nil)
	j := s.save(job.Definition{Name: "manual", Target: r.target("usual")})
	for range 2 {
		_, err := s.api.RunNow(t.Context(), j.Ref(), client.RunOptions{Params: new("special"), Key: "once"})
		check(t, err)
	}
	s.wantStates(j, job.Succeeded)
	if calls := r.calls(time.Time{}, time.Now()); len(calls) != 1 || calls[0].body != "special" {
		t.Errorf("got the calls %+v, want one with the body special", calls)
	}
}

func TestAnUnparsableMessageIsDeadLetteredAndHoldsUpNoOther(t *testing.T) {
	const fires = 6
	s := newScenario(t)
	r := s.receiver(nil)
	j := s.save(job.Definition{Name: "neighbour", Timing: everySecond(fires), Target: r.target("")})

	// They fall due with the job's triggers, and so share their batches.
	var want []string
	var messages []queue.Message
	for i, at := range seconds(j.StartAt.Add(-time.Second), j.EndAt) {
		for _, lane := range []queue.Lane{queue.Fast, queue.Slow} {
			want = append(want, fmt.Sprintf("{not JSON %d %s", i, lane))
			messages = append(messages, queue.Message{Lane: lane, Body: want[len(want)-1], At: at})
		}
	}
	urls := map[queue.Lane]string{queue.Fast: s.outputs["FastQueueUrl"], queue.Slow: s.outputs["SlowQueueUrl"]}
	check(t, sqsqueue.New(sqsqueue.NewClient(awsConfig(t)), urls).Send(t.Context(), messages...))

	r.wantEachSecond(j.StartAt, j.EndAt)
	var got []string
	for _, m := range drain(t, s.outputs["DeadLetterQueueUrl"], len(want)) {
		got = append(got, *m.Body)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the dead letters are %q, want %q", got, want)
	}
}
