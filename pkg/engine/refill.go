package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// refillJobs is the most jobs that one pass prereads. More are fanned out over the queue.
	refillJobs = 20_000
	fanOut     = 4
	// near is how far a change queues fires before it is acknowledged. The rest follow after packDelay,
	// together with those of other changes, so that a burst of changes does not flood the queue.
	near      = 8 * time.Second
	packDelay = 2 * time.Second
)

func allPartitions() []int {
	all := make([]int, dueJobs.Count)
	for i := range all {
		all[i] = i
	}
	return all
}

// refillAhead queues the fires of the partitions' due jobs, up to the next shared boundary.
func (e *Engine) refillAhead(ctx context.Context, partitions []int) error {
	if err := e.refilling.enter(ctx); err != nil {
		return err
	}
	defer e.refilling.leave()
	due := e.now().second().add(e.cfg.Pace.Ahead)
	return e.refill(ctx, partitions, due, due.floor(e.cfg.Pace.Refill).add(e.cfg.Pace.Refill))
}

// refill prereads through a second for the jobs that have an unqueued fire by due.
func (e *Engine) refill(ctx context.Context, partitions []int, due, through second) error {
	ranges := make([]store.Range, len(partitions))
	for i, p := range partitions {
		ranges[i] = store.Range{Partition: dueJobs.Partition(uint64(p)), Through: due.key() + store.Top, Limit: max(refillJobs/len(partitions), 1)}
	}
	for {
		found := make([][]store.Entry, len(ranges))
		err := fanout.Each(width, ranges, func(i int, r store.Range) (err error) {
			found[i], err = e.store.Lookup(ctx, store.Work, r)
			return err
		})
		if err != nil {
			return fmt.Errorf("find due jobs: %w", err)
		}
		more := slices.ContainsFunc(found, func(page []store.Entry) bool { return len(page) == ranges[0].Limit })
		if more && len(partitions) > 1 {
			var messages []queue.Message
			for part := range slices.Chunk(partitions, (len(partitions)+fanOut-1)/fanOut) {
				messages = append(messages, message{Lane: queue.Slow, Partitions: part}.at(time.Time{}))
			}
			return e.cfg.Queue.Send(ctx, messages...)
		}
		if err := e.prereadLeased(ctx, ranges, found, through); err != nil || !more {
			return err
		}
		ranges[0].From = store.After(found[0][len(found[0])-1].Sort)
	}
}

// prereadLeased prereads the jobs found in those partitions that nobody else is working on.
// The leases only save work: two ticks on one partition do no harm.
func (e *Engine) prereadLeased(ctx context.Context, ranges []store.Range, found [][]store.Entry, through second) error {
	leases := make([]store.Lease, len(ranges))
	failed := fanout.Each(width, ranges, func(i int, r store.Range) (err error) {
		if len(found[i]) == 0 {
			return nil
		}
		if leases[i], err = store.Acquire(ctx, e.store, r.Partition, e.cfg.Now(), e.cfg.Pace.Ahead/5); !leases[i].Held() {
			found[i] = nil
		}
		return err
	})

	// One job that cannot be read must not hold up the others.
	entries := slices.Concat(found...)
	heads := make([]*headRecord, len(entries))
	failed = errors.Join(failed, fanout.Each(width, entries, func(i int, en store.Entry) error {
		h, err := e.headAt(ctx, en.Item)
		if err == nil {
			heads[i] = h
		}
		return err
	}))
	failed = errors.Join(failed, e.preread(ctx, slices.DeleteFunc(heads, func(h *headRecord) bool { return h == nil }), through))

	leases = slices.DeleteFunc(leases, func(l store.Lease) bool { return !l.Held() })
	return errors.Join(failed, fanout.Each(width, leases, func(_ int, l store.Lease) error { return l.Release(ctx, e.store) }))
}

// queueNear queues the first fires of changed jobs, which the next tick would be too late for.
func (e *Engine) queueNear(ctx context.Context, heads []*headRecord) error {
	now := e.now()
	m := message{Lane: queue.Fast, Queued: now.second().add(near)}
	if err := e.preread(ctx, heads, m.Queued); err != nil {
		return err
	}
	for _, h := range heads {
		if h.Value.dueBy(e.beforeTick()) {
			m.Changed = append(m.Changed, h.Value.ID)
		}
	}
	if len(m.Changed) == 0 {
		return nil
	}
	return e.cfg.Queue.Send(ctx, m.at(now.add(packDelay).time()))
}

// beforeTick is how far fires must be queued at any time between ticks.
func (e *Engine) beforeTick() second { return e.now().second().add(e.cfg.Pace.Ahead - e.cfg.Pace.Tick) }

// refillChanged carries changed jobs over to the next tick, along with all others that it finds in that state.
func (e *Engine) refillChanged(ctx context.Context, m message) error {
	wait, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	free := e.refilling.enter(wait) == nil
	heads, err := e.stillDue(ctx, m.Changed)
	through := e.now().second().add(e.cfg.Pace.Ahead)
	if free {
		if err == nil && len(heads) > 0 {
			err = e.refill(ctx, allPartitions(), e.beforeTick(), through)
		}
		e.refilling.leave()
	}
	if err == nil && len(heads) > 0 {
		heads, err = e.stillDue(ctx, m.Changed)
	}
	if err != nil || len(heads) == 0 {
		return err
	}
	// The index lags, or another refill is under way. Wait for it while there is time.
	if e.now().second().add(near/2) < m.Queued {
		return e.cfg.Queue.Send(ctx, m.at(e.cfg.Now().Add(packDelay)))
	}
	return e.preread(ctx, heads, through)
}

func (e *Engine) stillDue(ctx context.Context, ids []job.ID) ([]*headRecord, error) {
	heads := make([]*headRecord, len(ids))
	err := fanout.Each(width, ids, func(i int, id job.ID) (err error) {
		heads[i], err = e.head(ctx, id)
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(heads, func(h *headRecord) bool { return !h.Value.dueBy(e.beforeTick()) }), nil
}
