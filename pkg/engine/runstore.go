package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

type runRecord = store.Record[run]

// indexed reports whether runs in a state are in the indexes. A plain run never is, which keeps it at two writes.
func indexed(s job.State) bool { return s.Final() && s != job.Succeeded }

var deadLetters = store.Shards{Name: "dead", Count: 16}

func runsByState(s job.State) store.Shards { return store.Shards{Name: "run#" + string(s), Count: 16} }

func runsByJobState(id job.ID, s job.State) store.Shards {
	return store.Shards{Name: runPartition(id) + "#" + string(s), Count: 1}
}

func (e *Engine) newRun(h *head, key runKey, s *spec) run {
	return run{Key: key, Spec: s.id, State: job.Queued, Stops: h.Stops, Keep: e.now().second().add(e.cfg.Retention)}
}

// unsaved returns the record of a run that has no item yet.
func unsaved(r run) *runRecord {
	r.Attempts = slices.Clone(r.Attempts)
	return &runRecord{Meta: store.Meta{Key: r.Key.item()}, Value: r}
}

// claimed returns the head's copy of a run, if that may still stand in for a missing item.
func (h *head) claimed(key runKey, now millis) (*runRecord, bool) {
	// Past Keep the item may have expired, and reviving the claim would call the target again.
	if h.Last == nil || h.Last.Key != key || now.second() >= h.Last.Keep {
		return nil, false
	}
	return unsaved(*h.Last), true
}

// loadRun reads a run. The head must have been read first.
func (e *Engine) loadRun(ctx context.Context, h *head, key runKey) (*runRecord, error) {
	r, err := store.Get[run](ctx, e.store, key.item())
	if claim, ok := h.claimed(key, e.now()); ok && err == nil && !r.Exists() {
		return claim, nil
	}
	return &r, err
}

// findRun is loadRun for a caller that has no head.
func (e *Engine) findRun(ctx context.Context, key runKey) (*runRecord, error) {
	r, err := store.Get[run](ctx, e.store, key.item())
	if err != nil || r.Exists() {
		return &r, err
	}
	h, err := store.Get[head](ctx, e.store, headKey(key.Job))
	if err != nil {
		return nil, err
	}
	return e.loadRun(ctx, &h.Value, key)
}

// changeRun applies change until it wins; change reports whether there is anything to write.
// On an error r is left as it was, so the call can be repeated.
func (e *Engine) changeRun(ctx context.Context, r *runRecord, change func(*run) bool) error {
	next := *r
	next.Value.Attempts = slices.Clone(r.Value.Attempts)
	err := store.Change(ctx, e.store, &next, func(r *runRecord) error {
		if !r.Value.exists() || r.Value.Cleared || !change(&r.Value) {
			return store.ErrUnchanged
		}
		e.file(r)
		return nil
	})
	if err != nil {
		return fmt.Errorf("run %s: %w", r.Value.Key.id(), err)
	}
	*r = next
	return nil
}

// file sets a run's expiry and index entries from its state.
func (e *Engine) file(r *runRecord) {
	v := &r.Value
	r.Meta = store.Meta{Key: r.Key, Version: r.Version}
	if v.State.Final() {
		r.Expires = max(v.Keep, v.Ended.second().add(e.cfg.Retention)).time()
	}
	if v.Key.isShard() {
		return
	}
	if v.dead() {
		r.Index[store.Work] = store.Key{Partition: deadLetters.Partition(uint64(v.Key.Job)), Sort: v.Key.sort()}
	}
	if indexed(v.State) {
		r.Index[store.ByState] = store.Key{Partition: runsByState(v.State).Partition(uint64(v.Key.Job)), Sort: v.Key.sort()}
		r.Index[store.ByOwner] = store.Key{Partition: runsByJobState(v.Key.Job, v.State).Name, Sort: v.Key.sort()}
	}
}

// keepRun gives a run an item of its own if it has none.
func (e *Engine) keepRun(ctx context.Context, h *head, r *runRecord) error {
	if r.Exists() || !r.Value.exists() {
		return nil
	}
	// Fires missed in bulk had no slots, and reports and alerts need one.
	if r.Value.Fires > 0 {
		if err := e.watch(ctx, "", h.entry(r.Value.Key)); err != nil {
			return err
		}
	}
	e.file(r)
	_, err := store.Create(ctx, e.store, r)
	return err
}

// lapse applies run.lapse, and returns the run's definition and whether the run changed.
func (e *Engine) lapse(ctx context.Context, h *head, r *runRecord) (s *spec, changed bool, err error) {
	s, err = e.spec(ctx, h.ID, r.Value.Spec)
	expired := errors.Is(err, errNoSpec)
	if err != nil && !expired {
		return nil, false, err
	}
	var outages []outage
	if !expired && r.Value.accepted() && e.now() > r.Value.deadline(s.Job.Policy) {
		if outages, err = e.outagesSince(ctx, r.Value.last().Seen.second()); err != nil {
			return nil, false, err
		}
	}
	err = e.changeRun(ctx, r, func(r *run) bool {
		excused := r.excuse(outages)
		if changed = r.live(); changed && expired {
			r.giveUp(job.Missed, job.ReasonOutage, e.now())
		} else if changed {
			changed = r.Spec == s.id && r.lapse(h, s.Job.Policy, e.now())
		}
		return changed || excused
	})
	return s, changed, err
}
