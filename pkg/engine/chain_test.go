package engine_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

func after(name string, parents ...string) job.Definition {
	d := def(name, "")
	d.After = parents
	return d
}

func TestAChildStartsOnceAllItsParentsHaveSucceeded(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(func(_ context.Context, c job.Call) job.Outcome {
			if c.Job.Name == "b" && c.PlannedAt.Minute() == 2 && c.Origin == job.FromSchedule {
				return job.Outcome{Error: "boom", Permanent: true}
			}
			return job.Outcome{OK: true, Response: c.Job.Name + " says hi"}
		})
		a, b, cleanup := def("a", "0 1,2 9 * * ?"), def("b", "0 1,2 9 * * ?"), def("cleanup", "")
		b.Jitter, cleanup.AfterFailure = job.Duration(30*time.Second), []string{"a", "default/b"}
		r.apply(after("last", "both"), after("both", "a", "b"), cleanup, a, b)
		r.until(170)
		equal(r, "both", r.planned("both"), []int{60})
		equal(r, "last", r.planned("last"), []int{60})
		parents := r.callsOf("both")[0].Parents
		equal(r, "results", []string{parents[0].Result, parents[1].Result}, []string{"a says hi", "b says hi"})
		equal(r, "cleanup", fmt.Sprint(r.planned("cleanup"), r.callsOf("cleanup")[0].Parents[0].Error), "[120]boom")

		_, err := r.Retry(r.ctx, r.list(engine.RunQuery{Dead: true})[0].ID)
		r.must(err)
		r.checkReports()
		equal(r, "last, after the retry", r.planned("last"), []int{60, 120})

		equal(r, "deleting a parent", faults(r.Delete(r.ctx, ref("both"))), "name:chain.has_children")
		r.save(def("last", ""))
		r.must(r.Delete(r.ctx, ref("both")))
	})
}

func TestAChainOfAHundredJobs(t *testing.T) {
	scenario(t, func(r *rig) {
		defs := []job.Definition{def("j0", atOne)}
		for i := 1; i <= engine.MaxChain; i++ {
			defs = append(defs, after(fmt.Sprint("j", i), fmt.Sprint("j", i-1)))
		}
		_, err := r.Apply(r.ctx, defs, false)
		equal(r, "one too many", faults(err), "jobs[128].after[0]:chain.too_long")
		r.apply(defs[:100]...)
		r.until(10)
		equal(r, "calls", len(r.callsOf("")), 100)
	})
}

func TestCyclesAreRefusedByName(t *testing.T) {
	scenario(t, func(r *rig) {
		r.apply(def("a", ""), after("b", "a"), after("c", "b"))
		_, err := r.Save(r.ctx, after("a", "c"), engine.SaveOptions{})
		if want := "default/a → default/b → default/c → default/a"; err == nil || !strings.Contains(err.Error(), want) {
			r.Errorf("got %v, want an error with %s", err, want)
		}
		_, err = r.Apply(r.ctx, []job.Definition{after("self", "self"), after("orphan", "a", "nobody")}, false)
		equal(r, "faults", faults(err), "jobs[0].after[0]:chain.cycle jobs[1].after[1]:chain.parent_unknown")

		_, err = r.Apply(r.ctx, []job.Definition{def("one", "0 1 * * *"), def("two", "0 2 * * *"), after("never", "one", "two")}, false)
		equal(r, "parents that never meet", faults(err), "jobs[2].after:chain.never_meets")

		r.save(def("c", ""))
		errs := make([]error, 2)
		var wg sync.WaitGroup
		for i, d := range []job.Definition{after("c", "b"), after("a", "c")} {
			wg.Go(func() { _, errs[i] = r.Save(r.ctx, d, engine.SaveOptions{}) })
		}
		wg.Wait()
		equal(r, "the last two links at once", faults(errs[0])+faults(errs[1]), "after[0]:chain.cycle")
	})
}

func TestACycleThatSlipsThroughEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		pauseAt float64
		calls   int
	}{"at the depth limit": {0, engine.MaxChain}, "at a pause": {2, 5}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.answerWith(taking(220 * time.Millisecond))
				child := r.save(def("b", "")).Job.ID
				a := after("a", "b")
				a.Schedule = atOne
				parent := r.save(a).Job.ID
				r.forceLink(parent, child, "a")

				if tc.pauseAt > 0 {
					r.until(tc.pauseAt)
					_, err := r.Pause(r.ctx, ref("b"))
					r.must(err)
				}
				r.until(300)
				equal(r, "calls", len(r.callsOf("")), tc.calls)
			})
		})
	}
}

// forceLink makes a child follow a parent behind the back of the check.
func (r *rig) forceLink(parent, child job.ID, parentName string) {
	r.stop()
	const children = 13
	_, err := store.Update(r.ctx, r.store, store.Key{Partition: fmt.Sprintf("job#%010d", parent), Sort: "head"}, func(h *store.Record[map[int]any]) error {
		h.Value[children] = []job.ID{child}
		return nil
	})
	r.must(err)
	specs, err := store.List[map[string]any](r.ctx, r.store, store.Range{Partition: fmt.Sprintf("spec#%010d", child), Limit: 1})
	r.must(err)
	specs[0].Value["job"].(map[any]any)["after"] = []string{parentName}
	r.must(store.Save(r.ctx, r.store, &specs[0]))
	r.boot()
}
