package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

const everySecond = "* * * * * ?"

func TestFiresOnEachSecondAcrossRefills(t *testing.T) {
	scenario(t, func(r *rig) {
		r.save(def("ping", everySecond))
		r.until(1500.2)
		_, err := r.Pause(r.ctx, ref("ping"))
		r.must(err)
		equal(r, "calls", r.planned("ping"), span(1, 1500, 1))
		for _, c := range r.callsOf("ping") {
			equal(r, "lateness", c.at.Sub(c.PlannedAt), 0)
		}
		runs := r.list(engine.RunQuery{Job: ref("ping")})
		equal(r, "runs", len(runs), 1500)
		equal(r, "response", runs[0].Attempts[0].Response, "pong")
		r.checkReports()
	})
}

func TestTiming(t *testing.T) {
	for name, tc := range map[string]struct {
		timing job.Timing
		want   []int
		status job.Status
	}{
		"a rate counts from creation":      {job.Timing{Schedule: "rate(2 minutes)"}, span(120, 1000, 120), job.StatusScheduled},
		"a rate counts from its start":     {job.Timing{Schedule: "@every 300s", StartAt: at(7)}, span(7, 1000, 300), job.StatusScheduled},
		"a one-shot finishes":              {job.Timing{Schedule: "at(2027-01-04T17:05:03)", Zone: "Asia/Shanghai"}, []int{303}, job.StatusFinished},
		"start and end are inclusive":      {job.Timing{Schedule: "*/5 * * * * ?", StartAt: at(600), EndAt: at(615)}, span(600, 615, 5), job.StatusFinished},
		"a manual job does not fire":       {job.Timing{}, nil, job.StatusManual},
		"a fixed delay counts from an end": {job.Timing{Schedule: "@delay 299s"}, span(1, 1000, 300), job.StatusScheduled},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.answerWith(taking(200 * time.Millisecond))
				d := def("j", "")
				d.Timing = tc.timing
				r.save(d)
				r.until(1000)
				equal(r, "calls", r.planned("j"), tc.want)
				j, err := r.Job(r.ctx, ref("j"))
				r.must(err)
				equal(r, "status", j.Status, tc.status)
				equal(r, "saving it again", r.save(d).Change, job.Unchanged)
			})
		})
	}
}

func TestJitterIsStableAndShown(t *testing.T) {
	scenario(t, func(r *rig) {
		offsets := map[int]bool{}
		var shown [][]time.Time
		for i := range 20 {
			d := def(fmt.Sprint("j", i), "0 * * * * ?")
			d.Jitter = job.Duration(30 * time.Second)
			shown = append(shown, r.save(d).Job.Next)
		}
		r.until(400)
		for i := range 20 {
			for n, c := range r.callsOf(fmt.Sprint("j", i))[:5] {
				equal(r, "call", c.at.UTC(), shown[i][n])
				equal(r, "offset", c.at.Second(), shown[i][0].Second())
			}
			offsets[shown[i][0].Second()] = true
			if shown[i][0].Second() > 30 {
				r.Errorf("%s is past the jitter", shown[i][0])
			}
		}
		if len(offsets) < 8 {
			r.Errorf("20 jobs share the offsets %v", offsets)
		}
	})
}

func TestChangesTakeHoldWhateverIsQueued(t *testing.T) {
	scenario(t, func(r *rig) {
		d := def("j", everySecond)
		r.save(d)
		r.until(3.2)
		d.HTTP = &job.HTTP{URL: "http://target.test/new"}
		r.save(d)
		r.until(5.2)
		d.Schedule = "*/4 * * * * ?"
		r.save(d)
		r.until(13)
		_, err := r.Pause(r.ctx, ref("j"))
		r.must(err)
		r.until(23.9)
		_, err = r.Resume(r.ctx, ref("j"))
		r.must(err)
		r.until(29)
		r.must(r.Delete(r.ctx, ref("j")))
		r.until(400)

		equal(r, "calls", r.planned("j"), []int{1, 2, 3, 4, 5, 8, 12, 24, 28})
		equal(r, "first call of the new URL", slices.IndexFunc(r.callsOf("j"), func(c called) bool { return strings.HasSuffix(c.Job.HTTP.URL, "new") }), 3)
		equal(r, "runs kept", len(r.list(engine.RunQuery{})), 9)
		r.checkReports()
	})
}

func TestLateFiresKeepTheirDefinitionOrAreSkippedByAPause(t *testing.T) {
	scenario(t, func(r *rig) {
		edited, paused := def("edited", everySecond), def("paused", everySecond)
		r.save(edited)
		r.save(paused)
		r.until(1.2)
		r.stop()
		r.until(3.2)
		edited.Schedule, edited.Description = "*/5 * * * * ?", "new"
		r.save(edited)
		_, err := r.Pause(r.ctx, ref("paused"))
		r.must(err)
		r.until(7)
		r.boot()
		r.until(11)
		equal(r, "calls", r.planned("edited"), []int{1, 2, 3, 5, 10})
		equal(r, "descriptions", []string{r.callsOf("edited")[2].Job.Description, r.callsOf("edited")[3].Job.Description}, []string{"", "new"})
		equal(r, "history", r.history("paused"), "1:succeeded 2:skipped/paused 3:skipped/paused")
	})
}

func TestAShortStopLosesNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(100 * time.Millisecond))
		r.save(def("j", everySecond))
		r.until(10.7)
		r.stop()
		r.until(60)
		r.boot()
		r.until(100.4)
		equal(r, "calls", r.planned("j"), span(1, 100, 1))
		last := r.callsOf("j")[99]
		equal(r, "lateness once caught up", last.at.Sub(last.PlannedAt), 0)
	})
}

func TestAnUnparsableMessageIsDeadLettered(t *testing.T) {
	scenario(t, func(r *rig) {
		r.save(def("j", everySecond))
		bodies := []string{"not json", `{}`, `{"lane":"fast","slot":"x"}`}
		for _, body := range bodies {
			r.must(r.queue.Send(r.ctx, queue.Message{Lane: queue.Fast, Body: body}))
		}
		r.until(2.2)
		equal(r, "dead letters", slices.Sorted(slices.Values(r.queue.Dead())), slices.Sorted(slices.Values(bodies)))
		equal(r, "calls", r.planned("j"), []int{1, 2})
	})
}

func many(n int, schedule string) []job.Definition {
	defs := make([]job.Definition, n)
	for i := range defs {
		defs[i] = def(fmt.Sprintf("job-%05d", i), schedule)
	}
	return defs
}

// The budget of a plain run, which is most of the bill on AWS. Raise a figure only on purpose.
func TestOperationsOfAPlainRun(t *testing.T) {
	scenario(t, func(r *rig) {
		_, err := r.Apply(r.ctx, many(500, "30 * * * * ?"), false)
		r.must(err)
		r.until(610)
		r.store.take()
		r.until(1210)
		const runs = 5000
		got := r.store.take()
		equal(r, "calls", len(r.callsOf("")), 2*runs)
		equal(r, "operations of 5,000 runs, one refill and ten ticks", got, operations{
			Gets:        2*runs + 500 + 2*50 + 4*10, // head and previous run; refill; slots; pulse and reports
			Puts:        2*runs + 500 + 3*50 + 4*10 + 64,
			IndexWrites: 2*500 + 2*50,
			Deletes:     64,
			Ranges:      got.Ranges, Rows: got.Rows,
			Messages: 50,
		})
		if got.Ranges > 1000 || got.Rows > 1000 {
			r.Errorf("%d range reads of %d rows, want at most 1,000 of each", got.Ranges, got.Rows)
		}
	})
}

func TestIdleJobsAndHistoryCostATickNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		tick := func(from float64) operations {
			r.until(from)
			r.store.take()
			r.until(from + 60)
			return r.store.take()
		}
		empty := tick(30)
		_, err := r.Apply(r.ctx, many(1000, "0 2 9 * * ?"), false)
		r.must(err)
		equal(r, "a tick", tick(330), empty)
		equal(r, "calls", len(r.callsOf("")), 1000)
	})
}

func TestSingleSavesShareMessages(t *testing.T) {
	scenario(t, func(r *rig) {
		for _, d := range many(1000, "30 * * * * ?") {
			r.save(d)
		}
		r.until(20)
		// One each to announce the change, and then ten for each of four fires.
		equal(r, "messages", r.store.take().Messages, 1000+40)
	})
}

func TestALargeRefillFansOut(t *testing.T) {
	scenario(t, func(r *rig) {
		defs := many(21_000, "0 6 9 * * ?")
		for part := range slices.Chunk(defs, engine.MaxApply) {
			_, err := r.Apply(r.ctx, part, false)
			r.must(err)
		}
		r.until(361)
		equal(r, "calls", len(r.callsOf("")), len(defs))
	})
}
