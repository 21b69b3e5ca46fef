package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// fleet is a group of executors.
type fleet struct {
	sync.Mutex
	size              int
	answer            job.Liveness
	aborted, salvaged []job.AttemptID
}

func (f *fleet) set(size int, answer job.Liveness) {
	f.Lock()
	defer f.Unlock()
	f.size, f.answer = size, answer
}

func (f *fleet) Count(context.Context, job.Call) (int, error) {
	f.Lock()
	defer f.Unlock()
	return f.size, nil
}

func (f *fleet) Probe(context.Context, job.Call) job.Liveness {
	f.Lock()
	defer f.Unlock()
	return f.answer
}

func (f *fleet) Abort(_ context.Context, c job.Call) {
	f.Lock()
	defer f.Unlock()
	f.aborted = append(f.aborted, c.AttemptID)
}

func (f *fleet) Salvage(_ context.Context, c job.Call) {
	f.Lock()
	defer f.Unlock()
	f.salvaged = append(f.salvaged, c.AttemptID)
}

func executorJob(name, schedule string, route job.Route) job.Definition {
	d := def(name, schedule)
	d.Target = job.Target{Executor: &job.Executor{Handler: "h", Route: route}}
	return d
}

// executing accepts each call, and calls back after a time with the given ending, unless that is empty.
func (r *rig) executing(after time.Duration, ending func(job.Call) job.Ending) {
	r.answerWith(func(_ context.Context, c job.Call) job.Outcome {
		conclude := func() { r.must(r.Conclude(r.ctx, c.AttemptID, ending(c), job.Outcome{Response: "done"})) }
		if ending(c) != "" && after == 0 {
			conclude()
		} else if ending(c) != "" {
			time.AfterFunc(after, conclude)
		}
		return job.Outcome{OK: true, Accepted: true, Worker: fmt.Sprint("worker", c.Attempt), Dispatch: "sent"}
	})
}

func always(ending job.Ending) func(job.Call) job.Ending {
	return func(job.Call) job.Ending { return ending }
}

func TestAnExecutorsResultComesBeforeOrAfterItsAnswer(t *testing.T) {
	for _, after := range []time.Duration{0, 300 * time.Millisecond} {
		scenario(t, func(r *rig) {
			r.executing(after, func(c job.Call) job.Ending {
				return map[int]job.Ending{1: job.EndTimedOut, 2: job.EndSucceeded}[c.Attempt]
			})
			r.save(executorJob("j", atOne, ""))
			r.until(10)
			calls := r.callsOf("j")
			r.must(r.Conclude(r.ctx, calls[1].AttemptID, job.EndFailed, job.Outcome{}))
			r.must(r.Conclude(r.ctx, 12345, job.EndFailed, job.Outcome{}))
			run := r.list(engine.RunQuery{})[0]
			first := run.Attempts[0]
			equal(r, "the run", fmt.Sprintln(run.State, first.Outcome, first.Worker, first.Dispatch, first.Accepted, calls[1].Avoid), "succeeded timed_out worker1 sent true worker1\n")
			equal(r, "logs copied", slices.Compact(r.fleet.salvaged), []job.AttemptID{first.ID})
			r.checkReports()
		})
	}
}

func TestAnExecutorsAttemptIsLostOnlyOnEvidence(t *testing.T) {
	for answer, want := range map[job.Liveness]struct {
		at      float64
		history string
	}{job.Working: {4 * 3600, "1:running"}, job.Gone: {52, "1:failed"}, job.Unreachable: {95, "1:failed"}} {
		scenario(t, func(r *rig) {
			r.fleet.set(1, answer)
			r.executing(0, always(""))
			d := executorJob("j", atOne, "")
			d.Retries = new(0)
			r.save(d)
			r.until(want.at - 10)
			equal(r, "before", r.history("j"), "1:running")
			r.until(want.at)
			equal(r, "after", r.history("j"), want.history)
		})
	}
}

func TestAReplacedAttemptIsKilledOnceBeforeTheNextBegins(t *testing.T) {
	scenario(t, func(r *rig) {
		r.fleet.set(1, job.Working)
		r.answerWith(func(_ context.Context, c job.Call) job.Outcome {
			r.fleet.Lock()
			defer r.fleet.Unlock()
			equal(r, "kills before the call", len(r.fleet.aborted), int(c.PlannedAt.Sub(start).Seconds())/10-1)
			return job.Outcome{OK: true, Accepted: true, Worker: "w"}
		})
		d := executorJob("j", "10,20,30 0 9 * * ?", "")
		d.Overlap = job.OverlapReplace
		r.save(d)
		r.until(60)
		equal(r, "history", r.history("j"), "10:canceled/replaced 20:canceled/replaced 30:running")
		equal(r, "starts", r.startTimes("j"), []int{10, 20, 30})
	})
}

func TestABroadcastRetriesOnlyItsFailedShardAndStartsItsChildOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.fleet.set(5, job.Working)
		r.executing(time.Second, func(c job.Call) job.Ending {
			if c.Shard == 3 && c.Origin == job.FromSchedule && (c.Attempt == 1 || c.PlannedAt.Equal(at(30))) {
				return job.EndFailed
			}
			return job.EndSucceeded
		})
		child := executorJob("child", "", "")
		child.Paused = true
		d := executorJob("j", "1,30 0 9 * * ?", job.RouteBroadcast)
		d.Retries, d.Executor.Children = new(1), []job.ID{r.save(child).Job.ID}
		r.save(d)
		r.until(60)
		equal(r, "history", r.history("j"), "1:succeeded 30:failed")
		equal(r, "starts", r.startTimes("j")[:5], []int{1, 1, 1, 1, 1})
		equal(r, "calls and children", fmt.Sprint(len(r.callsOf("j")), r.planned("child")), "12 [1]")

		failed := r.list(engine.RunQuery{Dead: true})
		shards, err := r.Shards(r.ctx, failed[0].ID)
		r.must(err)
		equal(r, "dead letters and shards", fmt.Sprintln(len(failed), len(shards), shards[3].State, *shards[3].Shard), fmt.Sprintln(1, 5, job.Failed, job.Shard{Of: failed[0].ID, Index: 3, Total: 5}))

		r.fleet.set(2, job.Working)
		_, err = r.Retry(r.ctx, failed[0].ID)
		r.must(err)
		r.checkReports()
		calls := r.callsOf("j")
		equal(r, "the retry by hand", fmt.Sprint(len(calls), calls[12].Shard, calls[12].Shards, r.planned("child")), "13 3 5 [1 30]")
		equal(r, "its key", calls[12].IdempotencyKey, calls[11].IdempotencyKey)
	})
}

func TestABroadcastIsCanceledWholeAndFailsWithNoExecutor(t *testing.T) {
	scenario(t, func(r *rig) {
		r.fleet.set(3, job.Working)
		r.executing(0, always(""))
		d := executorJob("j", "1,30 0 9 * * ?", job.RouteBroadcast)
		d.Retries = new(0)
		r.save(d)
		r.until(5)
		_, err := r.Cancel(r.ctx, r.list(engine.RunQuery{})[0].ID)
		r.must(err)
		r.fleet.set(0, job.Gone)
		r.checkReports()
		equal(r, "history and kills", fmt.Sprint(r.history("j"), " ", len(r.fleet.aborted)), "1:canceled/canceled 30:failed 3")
	})
}

func TestCyclesThroughChildIDsAreRefused(t *testing.T) {
	scenario(t, func(r *rig) {
		a, b := executorJob("a", "", ""), executorJob("b", "", "")
		idB := r.save(b).Job.ID
		a.Executor.Children = []job.ID{idB}
		b.Executor.Children = []job.ID{r.save(a).Job.ID, 99}
		_, err := r.Save(r.ctx, b, engine.SaveOptions{})
		equal(r, "by IDs", faults(err), "executor.children:chain.child_unknown executor.children:chain.cycle")
		a.After = []string{"b"}
		if _, err = r.Save(r.ctx, a, engine.SaveOptions{}); err == nil || !strings.Contains(err.Error(), "default/a → default/b → default/a") {
			r.Errorf("by both kinds of link: got %v", err)
		}
	})
}

func TestAJobKeepsItsIDThroughAnImportAndAMove(t *testing.T) {
	scenario(t, func(r *rig) {
		d := executorJob("old", "*/10 * * * * ?", "")
		d.Paused = true
		r.executing(0, always(job.EndSucceeded))
		_, err := r.Import(r.ctx, []engine.Imported{{ID: 700, Job: d}}, false)
		r.must(err)
		r.must(r.RaiseIDs(r.ctx, 1000))
		equal(r, "the next ID", r.save(def("other", "")).Job.ID, 1001)
		r.until(35)
		_, err = r.ResumeFrom(r.ctx, []job.Ref{ref("old")}, at(20))
		r.must(err)
		r.until(45)

		d.Paused, d.Name = false, "other"
		_, err = r.Save(r.ctx, d, engine.SaveOptions{ID: 700})
		equal(r, "taking another's name", faults(err), "name:job.exists")
		d.Group = "moved"
		_, err = r.Save(r.ctx, d, engine.SaveOptions{ID: 700})
		r.must(err)
		r.until(55)
		_, err = r.Job(r.ctx, ref("old"))
		equal(r, "the old name", faults(err), "name:job.not_found")
		j, err := r.JobByID(r.ctx, 700)
		r.must(err)
		equal(r, "the job and its fires", fmt.Sprint(j.Ref(), r.planned("")), "moved/other [20 30 40 50]")
		equal(r, "runs in the new group", len(r.list(engine.RunQuery{Scope: engine.Scope{Groups: []string{"moved"}}})), 1)
	})
}

func TestThirtyVersionsOfGlueAreKept(t *testing.T) {
	scenario(t, func(r *rig) {
		d := executorJob("j", "", "")
		var id job.ID
		for i := range 70 {
			d.Description, d.Executor.Glue = fmt.Sprint(i), &job.Glue{Type: "shell", Source: fmt.Sprint("echo ", i/2)}
			id = r.save(d).Job.ID
		}
		versions, err := r.GlueVersions(r.ctx, id)
		r.must(err)
		equal(r, "versions", fmt.Sprintln(len(versions), versions[0].Source, versions[29].Source), "30 echo 34 echo 5\n")
	})
}
