package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// sweepSlots is how many slots the sweep takes at a time, and sweepTime when it stops taking more.
	sweepSlots = 1000
	sweepTime  = 30 * time.Second
)

// Tick makes one pass: it records that the scheduler is alive, queues coming fires, resends overdue slots
// and brings the reports up to date. Ticks may come late, twice or at once.
func (e *Engine) Tick(ctx context.Context) error {
	beatErr := e.Beat(ctx)
	var refillErr, sweepErr error
	var wg sync.WaitGroup
	wg.Go(func() { refillErr = e.refillAhead(ctx, allPartitions()) })
	wg.Go(func() { sweepErr = e.sweep(ctx) })
	wg.Wait()
	return errors.Join(beatErr, refillErr, sweepErr)
}

// sweep visits the open slots whose second has come.
func (e *Engine) sweep(ctx context.Context) error {
	began := e.now()
	var page []store.Key
	var failed error
	for en, err := range openSlots.Entries(ctx, e.store, store.Work, store.Range{Through: began.second().key() + store.Top, Limit: 200}) {
		if err != nil {
			return errors.Join(failed, err)
		}
		if page = append(page, en.Item); len(page) < sweepSlots {
			continue
		}
		failed, page = errors.Join(failed, e.sweepPage(ctx, page)), nil
		if e.now() > began.add(sweepTime) {
			break
		}
	}
	if failed = errors.Join(failed, e.sweepPage(ctx, page)); failed != nil {
		return fmt.Errorf("sweep: %w", failed)
	}
	return nil
}

func (e *Engine) sweepPage(ctx context.Context, keys []store.Key) error {
	records := make([]*slotRecord, len(keys))
	failed := fanout.Each(width, keys, func(i int, key store.Key) error {
		r, err := store.Get[slot](ctx, e.store, key)
		if err == nil && r.Index[store.Work] != (store.Key{}) {
			records[i] = &r
		}
		return err
	})

	now := e.now()
	var messages []queue.Message
	var minutes []second
	records = slices.DeleteFunc(records, func(r *slotRecord) bool {
		if r == nil {
			return true
		}
		id, s := slotID(r.Key.Sort), &r.Value
		overdue, open := e.overdue(dated(r), s.Resent, now)
		if open && now < id.planned().millis().add(e.cfg.Pace.Overdue) || s.Counted && len(overdue) == 0 {
			return true
		}
		if len(overdue) > 0 {
			messages, s.Resent = append(messages, wakeUps(id, overdue)...), now
		}
		if !s.Counted {
			minutes, s.Counted = append(minutes, id.planned().floor(time.Minute)), true
		}
		if !open {
			e.retire(r)
		}
		return false
	})
	if err := errors.Join(e.cfg.Queue.Send(ctx, messages...), e.recount(ctx, slices.Compact(minutes))); err != nil {
		return errors.Join(failed, err)
	}
	// A slot that changed since it was read stays uncounted, for the next sweep.
	return errors.Join(failed, fanout.Each(width, records, func(_ int, r *slotRecord) error {
		if err := store.Save(ctx, e.store, r); !errors.Is(err, store.ErrConflict) {
			return err
		}
		return nil
	}))
}

// retire takes a finished slot out of the sweep's way. It outlives its runs, for recounts of their day.
func (e *Engine) retire(r *slotRecord) {
	r.Index[store.Work], r.Expires = store.Key{}, e.cfg.Now().Add(e.cfg.Retention+2*day)
}

// overdue returns the entries that nobody seems to be attending to, and whether any entry is open at all.
func (e *Engine) overdue(entries []entry, resent, now millis) (overdue []entry, open bool) {
	for _, en := range entries {
		open = open || !en.Done
		if !en.Done && now > en.wake().add(e.cfg.Pace.Overdue) && now > resent.add(3*e.cfg.Pace.Overdue) {
			en.Wake = now
			overdue = append(overdue, en)
		}
	}
	return overdue, open
}
