package engine_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

// startTimes lists when a job's calls began, in whole seconds.
func (r *rig) startTimes(name string) []int {
	var list []int
	for _, c := range r.callsOf(name) {
		list = append(list, int(c.at.Sub(start).Seconds()))
	}
	return list
}

func TestOverlap(t *testing.T) {
	for rule, tc := range map[job.Overlap]struct {
		history string
		starts  []int
	}{
		job.OverlapSkip:    {"5:succeeded 10:skipped/overlap 15:skipped/overlap 20:succeeded", []int{5, 20}},
		job.OverlapQueue:   {"5:succeeded 10:succeeded 15:succeeded 20:succeeded", []int{5, 17, 29, 41}},
		job.OverlapReplace: {"5:canceled/replaced 10:canceled/replaced 15:canceled/replaced 20:succeeded", []int{5, 10, 15, 20}},
		job.OverlapAllow:   {"5:succeeded 10:succeeded 15:succeeded 20:succeeded", []int{5, 10, 15, 20}},
	} {
		t.Run(string(rule), func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.answerWith(taking(12 * time.Second))
				d := def("j", "*/5 * * * * ?")
				d.Overlap, d.EndAt = rule, at(20)
				r.save(d)
				r.until(100)
				equal(r, "history", r.history("j"), tc.history)
				// A call notices within a second that it was replaced, and its successor looks within another.
				soon := func(got, want int) bool { return got == want || rule == job.OverlapReplace && got == want+1 }
				if got := r.startTimes("j"); !slices.EqualFunc(got, tc.starts, soon) {
					r.Errorf("starts: got %v, want %v", got, tc.starts)
				}
				r.checkReports()
			})
		})
	}
}

func TestAFullQueueSkipsTheNewest(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(200 * time.Second))
		d := def("j", everySecond)
		d.Overlap, d.Timeout, d.EndAt = job.OverlapQueue, job.Duration(job.MaxTimeout), at(110)
		r.save(d)
		r.until(120)
		equal(r, "queued", len(r.list(engine.RunQuery{State: job.Queued})), engine.MaxQueued)
		skipped := r.list(engine.RunQuery{State: job.Skipped})
		equal(r, "skipped", fmt.Sprint(len(skipped), skipped[0].PlannedAt, skipped[0].Reason), fmt.Sprint(9, at(102), job.ReasonQueueFull))
		r.answerWith(nil)
		r.until(220)
		equal(r, "calls, in order", r.planned("j"), span(1, 101, 1))
	})
}

func TestARunByHandWaitsItsTurn(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(20 * time.Second))
		r.save(def("j", "5 0 9 * * ?"))
		r.until(7)
		_, err := r.RunNow(r.ctx, ref("j"), engine.RunRequest{})
		r.must(err)
		r.until(60)
		equal(r, "starts", r.startTimes("j"), []int{5, 25})
	})
}

func TestRetries(t *testing.T) {
	answering := func(o job.Outcome) func(context.Context, job.Call) job.Outcome {
		return func(context.Context, job.Call) job.Outcome { return o }
	}
	for name, tc := range map[string]struct {
		answer  func(context.Context, job.Call) job.Outcome
		policy  job.Policy
		pauseAt float64
		calls   int
		gap     time.Duration
		history string
	}{
		"three by default":       {answer: failing, calls: 4, gap: 2 * time.Second, history: "1:failed"},
		"none after a pause":     {answer: failing, pauseAt: 4.5, calls: 2, history: "1:failed/paused"},
		"none if it is hopeless": {answer: answering(job.Outcome{Permanent: true}), calls: 1, history: "1:failed"},
		"when the target says":   {answer: answering(job.Outcome{RetryAfter: time.Hour}), policy: job.Policy{Retries: new(1)}, calls: 2, gap: time.Hour, history: "1:failed"},
		"after a timeout":        {answer: taking(time.Hour), policy: job.Policy{Retries: new(1)}, calls: 2, gap: 32 * time.Second, history: "1:failed"},
		"none that is too late":  {answer: failing, policy: job.Policy{MaxLateness: job.Duration(4 * time.Second)}, calls: 2, history: "1:failed/too_late"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.answerWith(tc.answer)
				d := def("j", "1 0 9 * * ?")
				d.Policy = tc.policy
				r.save(d)
				if tc.pauseAt > 0 {
					r.until(tc.pauseAt)
					_, err := r.Pause(r.ctx, ref("j"))
					r.must(err)
				}
				r.until(4000)
				calls := r.callsOf("j")
				equal(r, "calls", len(calls), tc.calls)
				equal(r, "history", r.history("j"), tc.history)
				least := tc.gap
				for i, c := range calls[1:] {
					equal(r, "planned time and key", fmt.Sprint(c.PlannedAt, c.IdempotencyKey, c.Attempt), fmt.Sprint(at(1), calls[0].IdempotencyKey, i+2))
					gap := c.at.Sub(calls[i].at)
					if gap < least {
						r.Errorf("attempt %d came after %s, want at least %s", c.Attempt, gap, least)
					}
					least = gap + 1
				}
				r.checkReports()
			})
		})
	}
}

func TestCatchUpAfterTenHours(t *testing.T) {
	for name, tc := range map[string]struct {
		schedule string
		policy   job.Policy
		fires    int
		ran      []int
	}{
		"once":              {"0 * * * * ?", job.Policy{}, 600, []int{36000}},
		"skip":              {"0 * * * * ?", job.Policy{CatchUp: job.CatchUpSkip}, 600, nil},
		"all":               {"0 * * * * ?", job.Policy{CatchUp: job.CatchUpAll}, 600, span(60, 36000, 60)},
		"all has a bound":   {"*/10 * * * * ?", job.Policy{CatchUp: job.CatchUpAll}, 3602, span(26030, 36020, 10)},
		"all but the stale": {"0 * * * * ?", job.Policy{CatchUp: job.CatchUpAll, MaxLateness: job.Duration(3 * time.Minute)}, 600, span(35880, 36000, 60)},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				d := def("j", tc.schedule)
				d.Policy, d.EndAt = tc.policy, at(36020)
				r.save(d)
				r.until(5)
				r.stop()
				r.until(36025)
				r.boot()
				r.until(36300)
				equal(r, "calls", r.planned("j"), tc.ran)
				missed := 0
				for _, run := range r.list(engine.RunQuery{State: job.Missed}) {
					missed += max(run.Fires, 1)
				}
				equal(r, "missed", missed, tc.fires-len(tc.ran))
				r.checkReports()
			})
		})
	}
}

func TestAWeekDownCostsARecordADay(t *testing.T) {
	scenario(t, func(r *rig) {
		const week = 7 * 86400
		d := def("j", everySecond)
		d.EndAt = at(week + 10)
		r.save(d)
		r.until(0.2)
		r.stop()
		r.until(week + 0.2)
		r.boot()
		r.until(week + 30)
		equal(r, "calls", r.planned("j"), span(week, week+10, 1))
		missed, bulk := 0, 0
		for _, run := range r.list(engine.RunQuery{Job: ref("j"), State: job.Missed}) {
			if missed += max(run.Fires, 1); run.Fires > 0 {
				bulk++
			}
		}
		equal(r, "missed fires and bulk records", []int{missed, bulk}, []int{week - 1, 8})
		r.checkReports()
	})
}

func TestABlockedStoreMakesADailyJobLateNotSilent(t *testing.T) {
	scenario(t, func(r *rig) {
		r.save(def("j", "0 10 9 * * ?"))
		r.until(590)
		r.store.blockUntil(at(640))
		r.until(700)
		equal(r, "starts", r.startTimes("j"), []int{640})
		equal(r, "history", r.history("j"), "600:succeeded")
	})
}

func TestALongHealthyCallIsNotLost(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(13 * time.Minute))
		d := def("j", "1 0 9 * * ?")
		d.Timeout = job.Duration(job.MaxTimeout)
		r.save(d)
		r.until(900)
		equal(r, "history", r.history("j"), "1:succeeded")
		equal(r, "calls", len(r.callsOf("j")), 1)
	})
}

func TestACallIsCutShortWhenItsLeaseCannotBeRenewed(t *testing.T) {
	scenario(t, func(r *rig) {
		var cut time.Time
		r.answerWith(func(ctx context.Context, c job.Call) job.Outcome {
			if c.Attempt > 1 {
				return job.Outcome{OK: true}
			}
			<-ctx.Done()
			cut = time.Now()
			return job.Outcome{}
		})
		r.save(def("j", "1 0 9 * * ?"))
		r.until(2)
		r.store.blockUntil(at(25))
		r.until(100)
		equal(r, "cut at", cut.UTC(), at(13))
		attempts := r.list(engine.RunQuery{})[0].Attempts
		equal(r, "outcomes", []job.Ending{attempts[0].Outcome, attempts[1].Outcome}, []job.Ending{job.EndLost, job.EndSucceeded})
	})
}

func TestOneSlowCallChangesLaneAndTenQuickOnesChangeBack(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(600 * time.Millisecond))
		r.save(def("j", "*/10 * * * * ?"))
		r.until(15)
		r.answerWith(nil)
		r.until(205)
		for i, c := range r.callsOf("j") {
			want := queue.Fast
			if i >= 1 && i <= 11 {
				want = queue.Slow
			}
			equal(r, fmt.Sprint("lane and lateness of call ", i), fmt.Sprint(c.lane, c.at.Sub(c.PlannedAt)), fmt.Sprint(want, time.Duration(0)))
		}
	})
}

func TestRunsByHandKeepTheirOrder(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(300 * time.Millisecond))
		r.save(def("j", ""))
		for i := range 12 {
			_, err := r.RunNow(r.ctx, ref("j"), engine.RunRequest{Params: new(fmt.Sprint(i))})
			r.must(err)
			time.Sleep(3 * time.Millisecond)
		}
		r.until(10)
		runs, calls := r.list(engine.RunQuery{}), r.callsOf("j")
		for i := range 12 {
			equal(r, "params listed and called", []string{*runs[i].Params, *calls[i].Params}, []string{fmt.Sprint(i), fmt.Sprint(i)})
		}
	})
}

func TestCatchUpCoversTheLastSecondsOfAnOutage(t *testing.T) {
	scenario(t, func(r *rig) {
		r.save(def("j", everySecond))
		r.until(1.2)
		r.stop()
		r.until(200.2)
		r.boot()
		r.until(202.2)
		equal(r, "calls", r.planned("j"), []int{1, 200, 201, 202})
	})
}

func TestAPanicFailsOnlyItsAttempt(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(func(_ context.Context, c job.Call) job.Outcome {
			if c.Attempt == 1 {
				panic("bad call")
			}
			return job.Outcome{OK: true}
		})
		r.save(def("j", "1 0 9 * * ?"))
		r.until(10)
		equal(r, "history and calls", fmt.Sprint(r.history("j"), len(r.callsOf("j"))), "1:succeeded2")
	})
}

func TestAHundredRetriesAllHappen(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(failing)
		d := def("j", atOne)
		d.Retries, d.MaxBackoff = new(job.MaxRetries), job.Duration(3*time.Second)
		r.save(d)
		r.until(400)
		equal(r, "calls and history", fmt.Sprint(len(r.callsOf("j")), " ", r.history("j")), "101 1:failed")
	})
}

func TestFiveThousandJobsAllRunAfterMinutesOfThrottling(t *testing.T) {
	scenario(t, func(r *rig) {
		r.apply(many(5000, "0 10 9 * * ?")...)
		r.until(590)
		r.store.blockUntil(at(900))
		r.until(920)
		runs := r.list(engine.RunQuery{State: job.Succeeded, Limit: engine.MaxPage})
		equal(r, "runs and their recorded lateness", fmt.Sprint(len(runs), runs[0].StartedAt.Sub(runs[0].PlannedAt)), "5000 5m0s")
	})
}

func TestClockChangesFireOnceAsPreviewed(t *testing.T) {
	for _, tc := range []struct{ schedule, zone, want string }{
		{"0 30 2 14 3 ? 2027", "America/New_York", "2027-03-14T07:00:00Z"},
		{"0 30 1 7 11 ? 2027", "America/New_York", "2027-11-07T05:30:00Z"},
		{"0 30 0 5 1 ? 2027", "Asia/Shanghai", "2027-01-04T16:30:00Z"},
	} {
		scenario(t, func(r *rig) {
			want, err := time.Parse(time.RFC3339, tc.want)
			r.must(err)
			r.stop()
			time.Sleep(time.Until(want) - 2*time.Hour)
			r.boot()
			d := def("j", tc.schedule)
			d.Zone = tc.zone
			equal(r, "preview", r.save(d).Job.Next, []time.Time{want})
			time.Sleep(5 * time.Hour)
			calls := r.callsOf("j")
			equal(r, "calls", fmt.Sprint(len(calls), calls[0].at.UTC()), fmt.Sprint(1, want))
		})
	}
}

func TestReadsStayFlatAsHistoryGrows(t *testing.T) {
	cost := func(runsEach int) (count operations) {
		scenario(t, func(r *rig) {
			defs := many(100, "30 * * * * ?")
			refs := make([]job.Ref, len(defs))
			for i := range defs {
				defs[i].Retries, refs[i] = new(0), defs[i].Ref()
			}
			r.apply(defs...)
			r.must(engine.SeedHistory(r.ctx, r.Engine, refs, runsEach))
			r.answerWith(failing)
			r.until(20)
			r.store.take()
			r.until(70)
			for _, q := range []engine.RunQuery{{}, {Job: refs[0]}, {State: job.Failed}, {Dead: true}, {State: job.Running}} {
				q.Scope = everything
				_, err := r.Runs(r.ctx, q)
				r.must(err)
			}
			count = r.store.take()
		})
		return count
	}
	reads := func(o operations) int { return o.Gets + o.Ranges + o.Rows }
	// The shards of the smaller history do not all fill a page.
	if small, large := cost(200), cost(800); reads(large) > reads(small)*21/20 {
		t.Errorf("a fire, its failure and five lists cost %+v with 20,000 runs and %+v with 80,000", small, large)
	}
}

func TestALateFireIsNotSkippedForARunThatWasAskedForLater(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(10 * time.Second))
		r.save(def("j", atOne))
		r.stop()
		r.until(5)
		_, err := r.RunNow(r.ctx, ref("j"), engine.RunRequest{})
		r.must(err)
		r.boot()
		r.until(60)
		equal(r, "history", r.history("j"), "1:succeeded 5:succeeded")
	})
}

func TestAJobWithNoScheduleAlsoReturnsToTheFastLane(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(600 * time.Millisecond))
		r.save(def("j", ""))
		for range 12 {
			_, err := r.RunNow(r.ctx, ref("j"), engine.RunRequest{})
			r.must(err)
			time.Sleep(time.Second)
			r.answerWith(nil)
		}
		calls := r.callsOf("j")
		equal(r, "lanes", []queue.Lane{calls[10].lane, calls[11].lane}, []queue.Lane{queue.Slow, queue.Fast})
	})
}
