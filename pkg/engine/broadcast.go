package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// spread is a broadcast's account of its shards. Each shard is a run of its own, with its own retries,
// under the broadcast's place in line and seat in the pool.
type spread struct {
	Total int `cbor:"1,keyasint"`
	// Left are the shards that have not ended, and Failed those that ended other than in success.
	Left   []int `cbor:"2,keyasint,omitempty"`
	Failed []int `cbor:"3,keyasint,omitempty"`
	// Sown is set once every shard has a slot.
	Sown bool `cbor:"4,keyasint,omitempty"`
}

func (r *run) spreading() bool { return r.accepted() && r.Spread != nil }

// plan returns the shards for a claimed broadcast: one for each executor, or those that its retry is to redo.
func (e *Engine) plan(ctx context.Context, h *head, r *run, s *spec) (spread, error) {
	if r.Redo != nil {
		return spread{Total: r.Redo.Total, Left: r.Redo.Failed}, nil
	}
	total, err := e.cfg.Executors.Count(ctx, e.callOf(h, r, s))
	plan := spread{Total: min(total, job.MaxShards)}
	for index := range plan.Total {
		plan.Left = append(plan.Left, index)
	}
	return plan, err
}

// fanOut turns a claim into a broadcast, ahead of its second so that the shards are on time.
func (w *worker) fanOut(ctx context.Context, h *head, r *runRecord, s *spec) error {
	mine := w.unsure.owner
	plan, err := w.plan(ctx, h, &r.Value, s)
	if err != nil {
		return err
	}
	if plan.Total == 0 {
		w.sleep(ctx, r.Value.due(), nil)
	}
	err = w.changeRun(ctx, r, func(r *run) bool {
		if !r.ownedBy(mine) || r.Spread != nil {
			return false
		}
		if plan.Total == 0 {
			r.finish(job.EndFailed, job.Outcome{Error: "the group has no executor"}, s.Job.Policy, w.now())
		} else {
			r.Spread, r.last().Accepted, r.last().Supervised = &plan, true, true
		}
		return true
	})
	if err != nil {
		return err
	}
	if w.unsure = (claim{}); !r.Value.spreading() {
		return nil
	}
	return w.sowShards(ctx, h, r)
}

func (e *Engine) sowShards(ctx context.Context, h *head, r *runRecord) error {
	whole := r.Value
	var entries []entry
	for _, index := range whole.Spread.Left {
		en := h.entry(whole.Key.shard(index))
		en.Seed = &run{
			Key: en.run(), Spec: whole.Spec, State: job.Queued, Keep: whole.Keep, Stops: whole.Stops,
			Root: new(whole.root().shard(index).Tag), Params: whole.Params, Parents: whole.Parents, Workers: whole.Workers, Of: whole.Spread.Total,
		}
		entries = append(entries, en)
	}
	// Every seed carries the run's input, and a slot must fit an item.
	size := slotSize
	if whole.Params != nil || whole.Parents != nil || whole.Workers != nil {
		size = 1
	}
	var records []*slotRecord
	for part := range slices.Chunk(entries, size) {
		records = append(records, newSlot("", part))
	}
	if err := e.open(ctx, records); err != nil {
		return err
	}
	return e.changeSpread(ctx, r, func(_ *run, s *spread) bool {
		first := !s.Sown
		s.Sown = true
		return first
	})
}

// changeSpread changes a copy, so that a failed write leaves r as it was.
func (e *Engine) changeSpread(ctx context.Context, r *runRecord, change func(*run, *spread) bool) error {
	return e.changeRun(ctx, r, func(r *run) bool {
		if !r.spreading() {
			return false
		}
		r.Spread = &spread{r.Spread.Total, slices.Clone(r.Spread.Left), slices.Clone(r.Spread.Failed), r.Spread.Sown}
		return change(r, r.Spread)
	})
}

// tend keeps a broadcast going: it sows the shards if a crash came first, and passes a cancellation on to them.
func (w *worker) tend(ctx context.Context, h *head, r *runRecord) (millis, error) {
	if !r.Value.Spread.Sown {
		return again, w.sowShards(ctx, h, r)
	}
	if r.Value.Cancel == "" {
		return r.Value.lookAgain(w.now()), nil
	}
	return w.poll(), fanout.Each(width, r.Value.Spread.Left, func(_ int, index int) error {
		shard, err := w.loadRun(ctx, h, r.Value.Key.shard(index))
		if err != nil {
			return err
		}
		return w.cancel(ctx, h, shard, r.Value.Cancel)
	})
}

// gather tells a broadcast that one of its shards has ended. The last one ends the broadcast.
func (e *Engine) gather(ctx context.Context, h *head, shard *run, s *spec) error {
	key, index := shard.Key.whole()
	r, err := e.loadRun(ctx, h, key)
	if err != nil {
		return err
	}
	err = e.changeSpread(ctx, r, func(r *run, spread *spread) bool {
		at := slices.Index(spread.Left, index)
		if at < 0 {
			return false
		}
		if spread.Left = slices.Delete(spread.Left, at, at+1); shard.State != job.Succeeded {
			spread.Failed = append(spread.Failed, index)
		}
		if len(spread.Left) > 0 {
			return true
		}
		now := e.now()
		r.touch(r.last().Started, now)
		r.Lag += max(now-shard.Ended, 0) + max(shard.Lag-r.Lag, 0)
		if slices.Sort(spread.Failed); len(spread.Failed) == 0 {
			r.finish(job.EndSucceeded, job.Outcome{}, s.Job.Policy, now)
		} else {
			message := fmt.Sprintf("%d of %d shards did not succeed: %v", len(spread.Failed), spread.Total, spread.Failed)
			r.finish(job.EndFailed, job.Outcome{Error: job.Clip(message, keptError), Permanent: true}, s.Job.Policy, now)
		}
		return true
	})
	if err != nil || r.Value.live() || !r.Value.exists() {
		return err
	}
	return e.watch(ctx, "gathered", h.entry(key))
}

func shardRange(k runKey) store.Range {
	first := k.shard(0).item()
	return store.Prefix(first.Partition, first.Sort[:len(first.Sort)-shardDigits], job.MaxShards)
}

// Shards returns the shards of a broadcast, in order.
func (e *Engine) Shards(ctx context.Context, id job.RunID) ([]job.Run, error) {
	whole, err := e.mustFindRun(ctx, id)
	if err != nil || whole.Value.Spread == nil {
		return nil, err
	}
	records, err := store.List[run](ctx, e.store, shardRange(whole.Value.Key))
	if err != nil {
		return nil, err
	}
	shards := make([]job.Run, len(records))
	for i := range records {
		if shards[i], err = e.view(ctx, &records[i].Value); err != nil {
			return nil, err
		}
	}
	return shards, nil
}
