package engine

import (
	"context"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// applyBatch is how many saved jobs share their first slots.
const applyBatch = 500

var errDeleted = errors.New("the job was deleted meanwhile")

// commitInOrder saves parents before their children, and queues their fires only once all are linked.
func (e *Engine) commitInOrder(ctx context.Context, drafts []*draft) error {
	levels := map[int][]*draft{}
	for _, dr := range drafts {
		levels[dr.height] = append(levels[dr.height], dr)
	}
	var waiting []*headRecord
	for _, height := range slices.Sorted(maps.Keys(levels)) {
		for batch := range slices.Chunk(levels[height], applyBatch) {
			heads, err := e.commitAll(ctx, batch)
			if err != nil {
				return err
			}
			if waiting = append(waiting, heads...); len(waiting) >= applyBatch && len(levels) == 1 {
				if err := e.queueNear(ctx, waiting); err != nil {
					return err
				}
				waiting = nil
			}
		}
	}
	for batch := range slices.Chunk(waiting, applyBatch) {
		if err := e.queueNear(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) commitAll(ctx context.Context, drafts []*draft) ([]*headRecord, error) {
	ids, count := make([]job.ID, len(drafts)), 0
	for i, dr := range drafts {
		if dr.needsID() && dr.ID == 0 {
			count++
			ids[i] = job.ID(count)
		}
	}
	first, err := e.reserveIDs(ctx, count)
	if err != nil {
		return nil, err
	}
	heads := make([]*headRecord, len(drafts))
	err = fanout.Each(width, drafts, func(i int, dr *draft) error {
		if ids[i] != 0 {
			if err := e.register(ctx, &dr.named, first+ids[i]-1); err != nil {
				return err
			}
		}
		err := e.commit(ctx, dr)
		heads[i] = dr.head
		return err
	})
	return heads, err
}

func (e *Engine) reserveIDs(ctx context.Context, count int) (job.ID, error) {
	if count == 0 {
		return 0, nil
	}
	first, err := store.Next(ctx, e.store, "job", count)
	if err == nil && first+int64(count)-1 > math.MaxInt32 {
		err = errors.New("all job IDs have been used")
	}
	return job.ID(first), err
}

// commit writes the draft's definition and swaps the head to it. If the job is deleted meanwhile, it makes a new one.
func (e *Engine) commit(ctx context.Context, dr *draft) error {
	if dr.ID != 0 {
		return e.commitByID(ctx, dr)
	}
	for {
		if !dr.needsID() {
			if err := e.swap(ctx, dr); !errors.Is(err, errDeleted) {
				return err
			}
		}
		id, err := e.reserveIDs(ctx, 1)
		if err == nil {
			err = e.register(ctx, &dr.named, id)
		}
		if err != nil {
			return err
		}
	}
}

func (e *Engine) commitByID(ctx context.Context, dr *draft) error {
	ref := dr.job.Ref()
	if !dr.name.Exists() || dr.name.Value != dr.ID {
		dr.name.Value = dr.ID
		if err := store.Save(ctx, e.store, &dr.name); errors.Is(err, store.ErrConflict) && dr.name.Value != dr.ID {
			return errExists.At("name", problem.Args{"job": ref.String()})
		} else if err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	former := ref
	if dr.head.Value.exists() {
		former = dr.head.Value.definition().Ref()
	}
	err := e.swap(ctx, dr)
	if errors.Is(err, errDeleted) {
		return noID(dr.ID)
	} else if err != nil || former == ref {
		return err
	}
	return e.release(ctx, former, dr.ID)
}

func (e *Engine) swap(ctx context.Context, dr *draft) error {
	id, plain := dr.name.Value, dr.job
	plain.Paused = false
	if dr.change != job.Unchanged {
		if err := e.prepare(ctx, id, dr.job); err != nil {
			return err
		}
	}
	var written, replaced *spec
	err := e.changeHead(ctx, dr.head, func(h *head) (err error) {
		if written != nil && h.exists() && h.current().Spec == written.id {
			return store.ErrUnchanged // our own write, reported as lost
		}
		if dr.change, err = dr.compare(h); err != nil {
			return err
		}
		if h.Deleted {
			return errDeleted
		}
		if replaced = nil; dr.change == job.Unchanged {
			return store.ErrUnchanged
		}
		now := e.now()
		if h.exists() && reflect.DeepEqual(h.current().spec.Job, plain) {
			h.begin(h.current().spec, dr.job.Paused, now)
			return nil
		}
		if written == nil || written.id.Revision != h.Revision+1 {
			if written, err = e.addSpec(ctx, id, h.Revision+1, plain, dr.since(h, now)); err != nil {
				return err
			}
		}
		if h.exists() {
			replaced = h.current().spec
		}
		// The fire that the check found must not slip into the past while we write.
		if finished(written.calendar, now) {
			now = dr.checked
		}
		h.ID = id
		h.begin(written, dr.job.Paused, now)
		return nil
	})
	if err == nil && replaced != nil {
		e.retireSpec(ctx, id, replaced)
		e.unlink(ctx, id, slices.DeleteFunc(replaced.Job.Parents(), func(ref job.Ref) bool { return slices.Contains(plain.Parents(), ref) }))
	}
	return err
}

// prepare writes the hints that must be there once the definition is. They do no harm if it never is.
func (e *Engine) prepare(ctx context.Context, id job.ID, d job.Definition) error {
	if d.Executor != nil && d.Executor.Glue != nil {
		if err := e.addGlue(ctx, id, *d.Executor.Glue); err != nil {
			return err
		}
	}
	if err := e.link(ctx, id, d.Parents(), true); err != nil || e.cfg.Observer == nil {
		return err
	}
	return e.cfg.Observer.Saving(ctx, d)
}
