package engine_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const atOne = "1 0 9 * * ?"

func accepting(context.Context, job.Call) job.Outcome {
	return job.Outcome{OK: true, Accepted: true, Status: 202}
}

func TestCancelStopsTheAttemptAndItsRetries(t *testing.T) {
	for name, answer := range map[string]func(context.Context, job.Call) job.Outcome{
		"a running call": taking(time.Hour), "a pending retry": failing, "accepted work": accepting,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.answerWith(answer)
				d := def("j", atOne)
				d.Async = &job.Async{}
				r.save(d)
				r.until(2)
				id := r.callsOf("j")[0].Run
				_, err := r.Cancel(r.ctx, id)
				r.must(err)
				r.until(3.6)
				equal(r, "history", r.history("j"), "1:canceled/canceled")
				_, err = r.Cancel(r.ctx, id)
				r.must(err)
				equal(r, "a heartbeat", faults(r.Heartbeat(r.ctx, r.callsOf("j")[0].Token)), ":attempt.ended")
				r.checkReports()
				equal(r, "calls", len(r.callsOf("j")), 1)
			})
		})
	}
}

func TestDeadLettersAreRetriedOrDiscarded(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(failing)
		d := def("j", "1-3 0 9 * * ?")
		d.Retries = new(0)
		r.save(d)
		r.until(5)
		dead := r.list(engine.RunQuery{Dead: true})
		equal(r, "dead letters", len(dead), 3)

		r.answerWith(nil)
		d.Description = "fixed"
		r.save(d)
		retry, err := r.Retry(r.ctx, dead[0].ID)
		r.must(err)
		r.until(8)
		repeat, err := r.Retry(r.ctx, dead[0].ID)
		r.must(err)
		equal(r, "the repeat", fmt.Sprint(repeat.ID, repeat.State, repeat.RetryOf), fmt.Sprint(retry.ID, job.Succeeded, dead[0].ID))
		first, again := r.callsOf("j")[0], r.callsOf("j")[3]
		equal(r, "the retry's call", fmt.Sprint(again.PlannedAt, again.IdempotencyKey, again.Job.Description), fmt.Sprint(at(1), first.IdempotencyKey, "fixed"))

		_, err = r.Discard(r.ctx, dead[1].ID)
		r.must(err)
		for _, q := range []engine.RunQuery{{Dead: true}, {Dead: true, Job: ref("j")}} {
			left := r.list(q)
			equal(r, "dead letters left", fmt.Sprint(len(left), left[0].ID), fmt.Sprint(1, dead[2].ID))
		}
		equal(r, "history", r.history("j"), "1:failed 1:succeeded 2:failed 3:failed")
		_, err = r.Retry(r.ctx, retry.ID)
		equal(r, "retrying a success", faults(err), "id:run.not_retryable")
		_, err = r.Cancel(r.ctx, retry.ID)
		equal(r, "canceling a success", faults(err), "id:run.ended")
		r.checkReports()
	})
}

func TestAcceptedWork(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(accepting)
		d := def("j", atOne)
		d.Async = &job.Async{Heartbeat: job.Duration(time.Minute)}
		r.save(d)
		r.until(70)
		calls := r.callsOf("j")
		equal(r, "calls after a silent minute", len(calls), 2)
		stale, token := calls[0].Token, calls[1].Token
		equal(r, "the lost attempt's late result", faults(r.Complete(r.ctx, stale, job.Report{OK: true})), ":attempt.ended")
		for _, forged := range []string{"", "x", token + "0", string(calls[0].Run) + ".2.0", string(calls[0].Run) + ".9.1"} {
			equal(r, "token "+forged, faults(r.Heartbeat(r.ctx, forged)), ":attempt.token_invalid")
		}
		for range 300 {
			r.must(r.Heartbeat(r.ctx, token))
			time.Sleep(50 * time.Second)
		}
		for range 2 {
			r.must(r.Complete(r.ctx, token, job.Report{OK: true, Result: "42 rows"}))
		}
		equal(r, "another result", faults(r.Complete(r.ctx, token, job.Report{})), ":attempt.ended")
		run := r.list(engine.RunQuery{})[0]
		equal(r, "the run", fmt.Sprintln(run.State, len(run.Attempts), run.Attempts[0].Outcome, run.Attempts[1].Response), "succeeded 2 lost 42 rows\n")
		r.checkReports()
		equal(r, "events", r.heard(), []string{"j:ended:succeeded*"})
	})
}

func TestAResultMayBeatTheAnswerAndATimeoutEndsAcceptedWork(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(func(ctx context.Context, c job.Call) job.Outcome {
			if c.Job.Name == "quick" {
				r.must(r.Complete(ctx, c.Token, job.Report{Error: "no input", Permanent: true}))
			}
			return accepting(ctx, c)
		})
		quick, stuck := def("quick", atOne), def("stuck", atOne)
		quick.Async, stuck.Async, stuck.Retries = &job.Async{}, &job.Async{Timeout: job.Duration(time.Minute)}, new(0)
		r.apply(quick, stuck)
		r.until(62)
		runs := r.list(engine.RunQuery{State: job.Failed})
		equal(r, "failures", len(runs), 2)
		for _, run := range runs {
			equal(r, run.Job, run.Message, map[string]string{"quick": "no input", "stuck": "no result within the timeout of 1m"}[run.Job])
		}
	})
}

// gauge counts the calls that go at once.
type gauge struct {
	sync.Mutex
	now, most int
}

func (g *gauge) around(answer func(context.Context, job.Call) job.Outcome) func(context.Context, job.Call) job.Outcome {
	add := func(n int) {
		g.Lock()
		defer g.Unlock()
		g.now += n
		g.most = max(g.most, g.now)
	}
	return func(ctx context.Context, c job.Call) job.Outcome {
		add(1)
		defer add(-1)
		return answer(ctx, c)
	}
}

func TestAPoolCapsItsJobs(t *testing.T) {
	scenario(t, func(r *rig) {
		var g gauge
		r.answerWith(g.around(taking(2 * time.Second)))
		defs := many(240, atOne)
		for i := range defs {
			defs[i].Pool = &job.Pool{Name: "db", Limit: 4}
		}
		r.apply(defs...)
		r.until(2)
		equal(r, "a waiting run's reason", r.list(engine.RunQuery{State: job.Queued})[0].Reason, job.ReasonPoolFull)
		r.until(125)
		equal(r, "most at once, and successes with no seat left idle", []int{g.most, len(r.list(engine.RunQuery{State: job.Succeeded}))}, []int{4, 240})
		r.checkReports()
	})
}

func TestBackfill(t *testing.T) {
	scenario(t, func(r *rig) {
		var g gauge
		r.answerWith(g.around(taking(3 * time.Second)))
		d := def("j", "rate(1 hour)")
		d.Overlap = job.OverlapAllow
		r.save(d)
		request := engine.BackfillRequest{From: at(-10 * 3600), To: at(-3600), AtOnce: 3, DryRun: true, Key: "k"}
		plan, err := r.Backfill(r.ctx, ref("j"), request)
		r.must(err)
		r.until(5)
		equal(r, "a dry run's fires and calls", []int{len(plan.Times), len(r.callsOf("j"))}, []int{10, 0})

		request.DryRun = false
		for range 2 {
			_, err = r.Backfill(r.ctx, ref("j"), request)
			r.must(err)
		}
		r.until(20)
		equal(r, "calls and most at once", []int{len(r.callsOf("j")), g.most}, []int{10, 3})

		wider, err := r.Backfill(r.ctx, ref("j"), engine.BackfillRequest{From: at(-15 * 3600), To: at(-3600)})
		r.must(err)
		equal(r, "fires to run and covered", []int{len(wider.Times), wider.Covered}, []int{5, 10})
		r.until(24)
		r.must(r.CancelBackfill(r.ctx, ref("j"), wider.ID))
		r.checkReports()
		equal(r, "calls after the cancel", r.planned("j")[10:], []int{-15 * 3600, -14 * 3600})

		r.save(def("strict", everySecond))
		_, err = r.Backfill(r.ctx, ref("strict"), engine.BackfillRequest{From: at(0), To: at(9999), AtOnce: 2})
		equal(r, "a bad request", faults(err), "at_once:backfill.overlap from:backfill.range")
		_, err = r.Backfill(r.ctx, ref("strict"), engine.BackfillRequest{From: at(-86400), To: at(0)})
		equal(r, "too many", faults(err), "from:backfill.too_many")
	})
}

func TestABackfillTakesOnlyTheGapsOfTheSchedule(t *testing.T) {
	scenario(t, func(r *rig) {
		var g gauge
		r.answerWith(g.around(taking(4 * time.Second)))
		d := def("j", "*/10 * * * * ?")
		d.EndAt = at(200)
		r.save(d)
		_, err := r.Backfill(r.ctx, ref("j"), engine.BackfillRequest{From: at(-200), To: at(-10)})
		r.must(err)
		r.until(300)
		equal(r, "successes and most at once", []int{len(r.list(engine.RunQuery{State: job.Succeeded})), g.most}, []int{40, 1})
		for _, c := range r.callsOf("j") {
			if late := c.at.Sub(c.PlannedAt); c.Origin == job.FromSchedule && late > 4*time.Second {
				r.Errorf("%s waited %s, longer than one backfilled run", c.Run, late)
			}
		}
	})
}

func TestClearing(t *testing.T) {
	scenario(t, func(r *rig) {
		a, b, live := def("a", everySecond), def("b", "0 * * * * ?"), def("live", atOne)
		a.EndAt, b.EndAt, live.Async = at(6000), at(600), &job.Async{Heartbeat: job.Duration(job.MaxWait)}
		r.answerWith(accepting)
		r.apply(a, b, live)
		r.until(8000)
		clearAll := func(req engine.ClearRequest) (count int) {
			for req.Scope = everything; ; {
				done, err := r.Clear(r.ctx, req)
				r.must(err)
				if count, req.Cursor = count+done.Count, done.Next; req.Cursor == "" {
					return count
				}
			}
		}
		equal(r, "by age", clearAll(engine.ClearRequest{Job: ref("b"), Before: at(300)}), 4)
		equal(r, "by count", clearAll(engine.ClearRequest{Keep: 2}), 5998+4)
		equal(r, "what is left", r.history("a")+" "+r.history("b"), "5999:succeeded 6000:succeeded 540:succeeded 600:succeeded")
		equal(r, "all", clearAll(engine.ClearRequest{}), 4)
		equal(r, "the live run", r.history("live"), "1:running")

		// The head still holds the claim of the last run, which must not come back to life.
		_, err := r.RunNow(r.ctx, ref("b"), engine.RunRequest{})
		r.must(err)
		r.until(8200)
		equal(r, "calls and history", fmt.Sprint(len(r.callsOf("b")), r.history("b")), "118000:succeeded")
		days, err := r.Report(r.ctx, everything, start, start)
		r.must(err)
		equal(r, "the report", days[0].Counts, job.Counts{Running: 1, Succeeded: 6011})
	})
}

func TestEvents(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(func(ctx context.Context, c job.Call) job.Outcome {
			if c.Job.Name == "failing" {
				return failing(ctx, c)
			}
			return taking(100*time.Second)(ctx, c)
		})
		defs := []job.Definition{def("quiet", atOne), def("failing", atOne), def("told", atOne), def("long", atOne), def("busy", "*/30 * * * * ?")}
		for i := range defs {
			defs[i].Timeout = job.Duration(5 * time.Minute)
		}
		defs[2].Alerts, defs[3].Alerts = &job.Alerts{OnSuccess: true}, &job.Alerts{TooLong: job.Duration(30 * time.Second)}
		r.apply(defs...)
		r.until(100)
		equal(r, "events", r.heard(), []string{"busy:ended:skipped", "failing:ended:failed*", "long:overran:running*"})
		r.until(102)
		equal(r, "the last event", r.heard()[len(r.heard())-1], "told:ended:succeeded*")
	})
}

func TestAcceptedWorkIsNotLostForTheSchedulersOwnOutage(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(accepting)
		d := def("j", atOne)
		d.Async = &job.Async{Heartbeat: job.Duration(time.Minute)}
		r.save(d)
		r.until(2)
		r.stop()
		r.until(3600)
		r.boot()
		r.until(3650)
		r.must(r.Complete(r.ctx, r.callsOf("j")[0].Token, job.Report{OK: true}))
		equal(r, "history and calls", fmt.Sprint(r.history("j"), " ", len(r.callsOf("j"))), "1:succeeded 1")
	})
}

func TestThePoolsLowestLimitHolds(t *testing.T) {
	scenario(t, func(r *rig) {
		var g gauge
		r.answerWith(g.around(taking(4 * time.Second)))
		for i, limit := range []int{1, 5, 1, 5} {
			d := def(fmt.Sprint("j", i), fmt.Sprint(i+1, " 0 9 * * ?"))
			d.Pool = &job.Pool{Name: "db", Limit: limit}
			r.save(d)
		}
		r.until(20)
		equal(r, "calls and most at once", []int{len(r.callsOf("")), g.most}, []int{4, 1})
	})
}
