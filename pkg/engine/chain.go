package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// MaxChain is the most jobs that can follow one another. It also ends a cycle, should one ever be stored.
const MaxChain = 128

// arrival is a parent's part in starting a child.
type arrival struct {
	Result job.ParentResult `cbor:"1,keyasint"`
	Ended  millis           `cbor:"2,keyasint"`
	Depth  int              `cbor:"3,keyasint"`
}

// join collects the successes of a child's parents for one planned time, by parent.
type join map[string]arrival

// startChildren starts the jobs that follow a run that has ended.
func (e *Engine) startChildren(ctx context.Context, h *head, r *run, s *spec) error {
	if len(h.Children)+len(s.Job.Children()) == 0 || r.State != job.Succeeded && r.State != job.Failed {
		return nil
	}
	a := arrival{job.ParentResult{Job: s.Job.Name, Group: s.Job.Group, Run: r.Key.id(), State: r.State}, r.Ended, r.Depth}
	if len(r.Attempts) > 0 {
		a.Result.Result, a.Result.Error = r.last().Response, r.last().Error
	}
	// Parents meet on the schedule's time, whatever the jitter of each.
	planned := r.Key.Planned
	if origin := r.root().origin(); origin == job.FromSchedule || origin == job.FromBackfill {
		planned = planned.add(-s.calendar.Offset)
	}
	if r.State == job.Succeeded {
		err := fanout.Each(width, s.Job.Children(), func(_ int, id job.ID) error {
			child, err := e.head(ctx, id)
			if err != nil || !child.Value.exists() {
				return err
			}
			return e.startChild(ctx, &child.Value, planned, []arrival{a})
		})
		if err != nil {
			return err
		}
	}
	return fanout.Each(width, h.Children, func(_ int, id job.ID) error {
		child, err := e.head(ctx, id)
		if err != nil || !child.Value.exists() || child.Value.paused() {
			return err
		}
		if c := child.Value.current().spec; c.calendar.Ended(planned.time()) || planned.time().Before(c.Job.StartAt) {
			return nil
		}
		arrivals, err := e.arrive(ctx, &child.Value, planned, a)
		if err != nil || len(arrivals) == 0 {
			return err
		}
		return e.startChild(ctx, &child.Value, planned, arrivals)
	})
}

// arrive returns the parents' runs that start a child now that this one has ended, or none.
func (e *Engine) arrive(ctx context.Context, child *head, planned second, a arrival) ([]arrival, error) {
	d := &child.current().spec.Job
	parent, awaited := job.Ref{Group: a.Result.Group, Name: a.Result.Job}, d.Refs(d.After)
	if a.Result.State == job.Failed {
		awaited = slices.DeleteFunc(d.Refs(d.AfterFailure), func(ref job.Ref) bool { return ref != parent })
	}
	if !slices.Contains(awaited, parent) {
		return nil, nil
	}
	if len(awaited) == 1 {
		return []arrival{a}, nil
	}
	key := store.Key{Partition: "join#" + pad(int64(child.ID)), Sort: planned.key()}
	r, err := store.Update(ctx, e.store, key, func(r *store.Record[join]) error {
		if known, ok := r.Value[parent.String()]; ok && known.Ended >= a.Ended {
			return store.ErrUnchanged
		}
		next := join{parent.String(): a}
		for _, ref := range awaited {
			if known, ok := r.Value[ref.String()]; ok && ref != parent {
				next[ref.String()] = known
			}
		}
		r.Value, r.Expires = next, e.cfg.Now().Add(e.cfg.Retention)
		return nil
	})
	var arrivals []arrival
	for _, ref := range awaited {
		known, ok := r.Value[ref.String()]
		if !ok || err != nil {
			return nil, err
		}
		arrivals = append(arrivals, known)
	}
	return arrivals, nil
}

// startChild makes the one run that these parents' runs start, however often it is called.
func (e *Engine) startChild(ctx context.Context, child *head, planned second, arrivals []arrival) error {
	s := child.current().spec
	var ids []string
	var results []job.ParentResult
	for _, a := range arrivals {
		ids, results = append(ids, string(a.Result.Run)), append(results, a.Result)
	}
	slices.Sort(ids)
	seed := e.newRun(child, runKey{Job: child.ID, Planned: planned, Tag: tagOf(job.FromParent, hashOf(ids...))}, s)
	seed.Parents = results
	seed.Depth = 1 + slices.MaxFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.Depth, b.Depth) }).Depth
	if seed.Depth >= MaxChain {
		seed.end(job.Missed, job.ReasonTooDeep, e.now())
	}
	_, err := e.sow(ctx, child, seed)
	return err
}
