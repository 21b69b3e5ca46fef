package engine

import (
	"context"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// poolQueue is how many runs wait for a pool in order. Further ones wait for a place among those.
	poolQueue = 200
	// poolAudit is how often a full pool is checked for seats that a crash left behind.
	poolAudit = 10 * time.Second
)

// pool is a line of attempts, of which the first few may run.
type pool struct {
	Seats   []seat `cbor:"1,keyasint"`
	Audited millis `cbor:"2,keyasint,omitempty"`
}

// seat belongs to an attempt, not a worker, so whoever starts the attempt can use it.
type seat struct {
	_       struct{} `cbor:",toarray"`
	Run     runKey
	Attempt int
	Limit   int
}

// spent reports whether the seat's attempt of r has ended or will never be made.
func (s seat) spent(r *run) bool {
	return !r.live() || len(r.Attempts) >= s.Attempt && r.Attempts[s.Attempt-1].Ending != ""
}

// admitted returns how many of the seats, from the first, may run. Where limits differ, the lowest holds.
func admitted(seats []seat) int {
	limit := len(seats)
	for place, s := range seats {
		if limit = min(limit, s.Limit); place >= limit {
			return place
		}
	}
	return len(seats)
}

// changePool takes this process's writers one at a time, since all but one would lose the race.
func (e *Engine) changePool(ctx context.Context, d *job.Definition, change func(*pool) bool) error {
	key := store.Key{Partition: "pool#" + d.Group, Sort: d.Pool.Name}
	gate := e.pooling[hashOf(key.Partition, key.Sort)%uint64(len(e.pooling))]
	if err := gate.enter(ctx); err != nil {
		return err
	}
	defer gate.leave()
	_, err := store.Update(ctx, e.store, key, func(r *store.Record[pool]) error {
		if !change(&r.Value) {
			return store.ErrUnchanged
		}
		return nil
	})
	return err
}

// seated puts a run's next attempt in line for its pool, and reports whether it may start.
func (e *Engine) seated(ctx context.Context, r *runRecord, d *job.Definition) (bool, error) {
	if d.Pool == nil {
		return true, nil
	}
	mine := seat{Run: r.Value.Key, Attempt: len(r.Value.Attempts) + 1, Limit: d.Pool.Limit}
	var free bool
	var suspects []seat
	err := e.changePool(ctx, d, func(p *pool) (changed bool) {
		place := slices.Index(p.Seats, mine)
		if place < 0 {
			if place = len(p.Seats); place < mine.Limit+poolQueue {
				p.Seats, changed = append(p.Seats, mine), true
			}
		}
		going := admitted(p.Seats)
		if free, suspects = place < going, nil; !free && e.now() > p.Audited.add(poolAudit) {
			suspects, p.Audited, changed = slices.Clone(p.Seats[:going]), e.now(), true
		}
		return changed
	})
	if err != nil || free {
		return err == nil, err
	}
	if err := e.audit(ctx, d, suspects); err != nil {
		return false, err
	}
	return false, e.changeRun(ctx, r, func(r *run) bool {
		news := r.State == job.Queued && r.Reason != job.ReasonPoolFull
		if news && !r.Waited {
			r.Waited, r.Lag = true, e.now()-r.due()
		}
		if news {
			r.Reason = job.ReasonPoolFull
		}
		return news
	})
}

func (e *Engine) audit(ctx context.Context, d *job.Definition, seats []seat) error {
	spent := make([]seat, len(seats))
	err := fanout.Each(width, seats, func(i int, s seat) error {
		r, err := e.findRun(ctx, s.Run)
		if err == nil && s.spent(&r.Value) {
			spent[i] = s
		}
		return err
	})
	if err != nil || len(seats) == 0 {
		return err
	}
	return e.vacate(ctx, d, func(s seat) bool { return slices.Contains(spent, s) })
}

// leavePool gives up the seats of a run's ended attempts.
func (e *Engine) leavePool(ctx context.Context, r *run, d *job.Definition) error {
	if d.Pool == nil || r.Key.isShard() {
		return nil
	}
	return e.vacate(ctx, d, func(s seat) bool { return s.Run == r.Key && s.spent(r) })
}

// vacate removes seats, and wakes the runs that can start because of it.
func (e *Engine) vacate(ctx context.Context, d *job.Definition, spent func(seat) bool) error {
	var woken []seat
	err := e.changePool(ctx, d, func(p *pool) bool {
		going := len(slices.DeleteFunc(slices.Clone(p.Seats[:admitted(p.Seats)]), spent))
		kept := slices.DeleteFunc(slices.Clone(p.Seats), spent)
		woken = kept[going:admitted(kept)]
		changed := len(kept) < len(p.Seats)
		p.Seats = kept
		return changed
	})
	if err != nil {
		return err
	}
	return fanout.Each(width, woken, func(_ int, s seat) error { return e.nudgeJob(ctx, s.Run) })
}
