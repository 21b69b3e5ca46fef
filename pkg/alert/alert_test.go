package alert_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const (
	second, minute, hour = time.Second, time.Minute, time.Hour
	everySecond          = "* * * * * ?"
	atTen                = "10 0 9 * * ?"
)

var (
	aws, embedded = engine.LambdaPace, engine.EmbeddedPace
	plain         job.Alerts
)

func TestAStormGivesOneAlertAndOneRecovery(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		r.failWhile(func(s int) bool { return s >= 10 && s < 1010 })
		r.save(def("a", everySecond, plain))
		until(20 * minute)
		got := r.want("ops", "Job default/a failed | Cause: boom", "Job default/a has recovered | 1000 problems in ")
		if got[0].at > 13*second || !strings.HasPrefix(got[0].Link, "https://jobs.test/v1/runs/") || len(r.incidents()) > 0 {
			t.Errorf("the alert was %+v, and these are open: %v", got[0], r.incidents())
		}
	})
}

func TestAHungReceiverIsVisibleAndDelaysNothing(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		r.channel("hung", alerting.ChannelSettings{Default: true})
		r.refuseWith(func(ctx context.Context, name string) error {
			if name == "hung" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		r.answer(func(c job.Call) job.Outcome {
			s := c.PlannedAt.Sub(start)
			if late := time.Since(c.PlannedAt); late != 0 && s > 2*second {
				t.Errorf("a call came %v late", late)
			}
			return job.Outcome{OK: s < 10*second || s >= 1010*second, Permanent: true}
		})
		r.save(def("a", everySecond, plain))
		until(19 * minute)
		r.want("ops", "failed", "recovered")
		if s := r.status("hung"); s.Backlog != 1 || s.FailingSince.IsZero() || !strings.Contains(s.LastError, "deadline") {
			t.Errorf("the hung channel shows %+v", s)
		}
		r.refuseWith(nil)
		until(25 * minute)
		r.want("hung", "failed | 1000 problems from", "recovered | 1000 problems in")
		if s := r.status("hung"); s.Backlog != 0 || !s.FailingSince.IsZero() || s.LastDelivery.IsZero() {
			t.Errorf("the mended channel shows %+v", s)
		}
	})
}

func TestAThousandJobsShareOneSummary(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		r.failWhile(func(s int) bool { return s < 60 })
		var defs []job.Definition
		for i := range 1000 {
			defs = append(defs, def(fmt.Sprint("j", i), fmt.Sprint(10+i%8, " 0,2 9 * * ?"), plain))
		}
		r.save(defs...)
		until(minute + 30*second)
		if n := len(r.incidents()); n != 1000 {
			t.Errorf("%d incidents are open", n)
		}
		until(4 * minute)
		got := r.want("ops", "1000 jobs are in trouble | Job default/j", "1000 jobs have recovered")
		if lines := got[0].Lines; len(lines) != 6 || lines[5] != "And 995 more." {
			t.Errorf("the summary is %q", lines)
		}
	})
}

func TestAFlappingJobIsNotReportedAtEachFlap(t *testing.T) {
	scenario(t, embedded, func(r *rig) {
		r.ops()
		r.failWhile(func(s int) bool { return s < 3600 && s/60%2 == 1 })
		r.save(def("a", "0 * * * * ?", plain))
		until(70 * minute)
		r.want("ops", "failed", "recovered | 1 problem in", "failed", "recovered | 29 problems in")
	})
}

func TestADailyJobIsReportedEachDay(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		r.failWhile(always)
		r.save(def("a", atTen, plain))
		until(24*hour + minute)
		r.want("ops", "failed", "failed | Cause: boom | 2 problems")
	})
}

func TestWhatCountsAsTrouble(t *testing.T) {
	lost := []job.Attempt{{Outcome: job.EndLost}, {Outcome: job.EndSucceeded}}
	for name, test := range map[string]struct {
		run  job.Run
		rare bool
		want []string
	}{
		"a lost attempt, though the retry succeeded": {run: job.Run{State: job.Succeeded, Attempts: lost}, want: []string{"lost an attempt"}},
		"missed fires, each counted":                 {run: job.Run{State: job.Missed, Fires: 7}, want: []string{"missed a run | 7 problems"}},
		"a rare run skipped for overlap":             {run: job.Run{State: job.Skipped, Reason: job.ReasonOverlap}, rare: true, want: []string{"skipped"}},
		"a rare run skipped for a full queue":        {run: job.Run{State: job.Skipped, Reason: job.ReasonQueueFull}, rare: true, want: []string{"skipped"}},
		"not a frequent run skipped":                 {run: job.Run{State: job.Skipped, Reason: job.ReasonOverlap}},
		"not a skip for a pause":                     {run: job.Run{State: job.Skipped, Reason: job.ReasonPaused}, rare: true},
		"not a skip for a deletion":                  {run: job.Run{State: job.Skipped, Reason: job.ReasonDeleted}, rare: true},
		"not a cancellation":                         {run: job.Run{State: job.Canceled}, rare: true},
		"not a success that nobody asked for":        {run: job.Run{State: job.Succeeded}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, aws, func(r *rig) {
				r.ops()
				d := def("a", "manual", plain)
				r.save(d)
				test.run.ID, test.run.PlannedAt, test.run.EndedAt = "1-1", start, start
				// The event comes again, before and after the alert.
				for range 10 {
					r.must(r.alerts.Notice(r.Context(), job.Event{Kind: job.RunEnded, Run: test.run, Job: &d, Rare: test.rare}))
					time.Sleep(second)
				}
				r.want("ops", test.want...)
			})
		})
	}
}

func TestALongRunIsReportedWhileItRuns(t *testing.T) {
	scenario(t, embedded, func(r *rig) {
		r.ops()
		r.answer(func(job.Call) job.Outcome {
			time.Sleep(25 * second)
			return job.Outcome{OK: true}
		})
		r.save(def("a", atTen, job.Alerts{TooLong: job.Duration(5 * second)}))
		until(30 * second)
		r.want("ops", "ran for longer than 5s")
		until(minute)
		r.want("ops", "longer", "recovered")
	})
}

func TestNoSuccessIsReportedButNotWhileAJobRests(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		r.failWhile(never)
		watched := job.Alerts{NoSuccess: job.Duration(10 * minute)}
		paused := def("paused", "manual", watched)
		paused.Paused = true
		r.save(def("late", "0 0/15 * * * ?", watched), def("healthy", "0 0/9 * * * ?", watched), def("finished", "at(2027-01-04T09:01:00)", watched),
			def("deleted", "manual", watched), def("unwatched", "manual", watched), paused)
		r.must(r.Delete(r.Context(), ref("deleted")))
		r.save(def("unwatched", "manual", plain))
		until(18 * minute)
		r.want("ops", "Job default/late has had no success for 10m", "Job default/late has recovered")
		r.must(r.Delete(r.Context(), ref("late")))
		_, err := r.Resume(r.Context(), ref("paused"))
		r.must(err)
		until(27 * minute)
		r.want("ops", "late", "late")
		until(45 * minute)
		r.want("ops", "late", "late", "Job default/paused has had no success")
		r.must(r.Delete(r.Context(), ref("paused")))
		until(47 * minute)
		if r.want("ops", "late", "late", "paused"); len(r.incidents()) > 0 {
			t.Errorf("a deleted job's incident is open: %v", r.incidents())
		}
	})
}

func TestSuccessesAreReportedOnRequestAtTheChannelsPace(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		robot := channel.Channel{DingTalk: &channel.DingTalk{URL: "robot"}}
		r.channel("robot", alerting.ChannelSettings{Channel: robot, Default: true})
		r.failWhile(never)
		d := def("a", everySecond, job.Alerts{OnSuccess: true})
		d.StartAt, d.EndAt = start.Add(10*second), start.Add(69*second)
		r.save(d, def("quiet", everySecond, plain))
		until(25 * second)
		_, err := r.alerts.TestChannel(r.Context(), ref("robot"))
		r.must(err)
		until(3 * minute)
		total, got := 0, r.messages("robot")
		for i, m := range got {
			var s alerting.Summary
			r.must(json.Unmarshal(m.Data, &s))
			for _, success := range s.Successes {
				total += success.Count
			}
			if i > 0 && s.Topic != alerting.TopicTest && m.at-got[i-1].at < robot.MinGap() {
				t.Errorf("messages went at %v and %v", got[i-1].at, m.at)
			}
		}
		if total != 60 {
			t.Errorf("%d successes were reported, want 60", total)
		}
	})
}

func TestARefusalIsRetriedWhenTheServiceAsks(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		r.refuseWith(func(context.Context, string) error {
			return &notify.Error{Err: errors.New("slow down"), RetryAfter: 2 * minute}
		})
		r.failWhile(always)
		r.save(def("a", atTen, plain))
		until(15 * second)
		r.refuseWith(nil)
		until(2 * minute)
		r.want("ops")
		until(2*minute + 15*second)
		r.want("ops", "failed")
	})
}

func TestAFinalRefusalIsRetriedUnlessOthersHaveTheMail(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		mail := &channel.Email{Host: "mail", To: []string{"open@example.com", "closed@example.com"}}
		r.channel("mail", alerting.ChannelSettings{Channel: channel.Channel{Email: mail}, Default: true})
		r.refuseWith(func(_ context.Context, name string) error {
			return &notify.Error{Err: errors.New("refused"), Permanent: true, Partial: name == "mail"}
		})
		r.failWhile(always)
		r.save(def("a", atTen, plain))
		until(hour)
		r.refuseWith(nil)
		r.ops() // saving ends the back-off
		until(hour + second)
		r.want("ops", "failed")
		if s := r.status("mail"); s.Backlog != 0 || s.LastError != "refused" {
			t.Errorf("the mail channel shows %+v", s)
		}
	})
}

func TestWhoHearsAJob(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		r.channel("named", alerting.ChannelSettings{})
		r.channel("gone", alerting.ChannelSettings{})
		r.channel("other/ops", alerting.ChannelSettings{Default: true})
		r.channel("other/all", alerting.ChannelSettings{AllGroups: true})
		_, err := r.Save(r.Context(), def("x", atTen, job.Alerts{Channels: []string{"named", "all"}}), engine.SaveOptions{})
		if faults := problem.All(err); len(faults) != 1 || faults[0].Code != "channel.unknown" || faults[0].Field != "alerts.channels[1]" {
			t.Errorf("naming another group's channel gave %v", err)
		}
		r.failWhile(always)
		r.save(def("a", "10 0 9 * * ?", plain), def("b", "30 0 9 * * ?", job.Alerts{Channels: []string{"named"}}), def("c", "50 0 9 * * ?", job.Alerts{Channels: []string{"gone"}}))
		r.must(r.alerts.DeleteChannel(r.Context(), ref("gone"), anyone))
		until(2 * minute)
		r.want("ops", "default/a", "default/c")
		r.want("named", "default/b")
		r.want("other/all", "default/a", "default/b", "default/c")
		r.want("other/ops")
		r.want("gone")
	})
}

func TestADeletedChannelLeavesNoBacklog(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.ops()
		r.refuseWith(func(context.Context, string) error { return errors.New("down") })
		r.failWhile(always)
		r.save(def("a", atTen, plain))
		until(30 * second)
		r.must(r.alerts.DeleteChannel(r.Context(), ref("ops"), anyone))
		r.refuseWith(nil)
		r.ops()
		until(5 * minute)
		if r.want("ops"); r.status("ops") != (alerting.ChannelStatus{}) {
			t.Errorf("the new channel shows %+v", r.status("ops"))
		}
	})
}

func TestWhatIsNotReportedCostsNextToNothing(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.failWhile(func(s int) bool { return s <= 20 })
		for i := range 20 {
			r.save(def(fmt.Sprint("j", i), everySecond, plain))
		}
		until(30 * second)
		if reads, writes := r.store.reads.Load(), r.store.writes.Load(); reads > 11 || writes > 0 {
			t.Errorf("400 failures with no channel took %d reads and %d writes", reads, writes)
		}
		r.ops()
		r.store.reads.Store(0)
		r.store.writes.Store(0)
		until(90 * second)
		if n := r.store.reads.Load() + r.store.writes.Load(); n > 0 {
			t.Errorf("plain successes took %d operations", n)
		}
	})
}

func TestNoAlertIsLostWhenWritesFail(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			scenario(t, aws, func(r *rig) {
				r.ops()
				r.failWhile(func(s int) bool { return s < 180 })
				r.save(def("a", "10 0-2,10 9 * * ?", plain))
				r.store.shake(rand.New(rand.NewPCG(seed, 0)))
				until(40 * minute)
				got := r.messages("ops")
				titles := make([]string, len(got))
				for i, m := range got {
					titles[i] = m.Title
				}
				want := []string{"Job default/a failed", "Job default/a has recovered"}
				if !slices.Equal(slices.Compact(titles), want) || !strings.HasPrefix(got[len(got)-1].Lines[0], "3 problems") {
					t.Errorf("got %v", got)
				}
			})
		})
	}
}
