package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// head is a job's one mutable item. Every claim and edit swaps it, which puts them in one order.
type head struct {
	ID       job.ID `cbor:"1,keyasint"`
	Revision int    `cbor:"2,keyasint"`
	Created  millis `cbor:"3,keyasint"`
	Updated  millis `cbor:"4,keyasint"`
	// Eras says which definition each second follows, back to the oldest fire still owed.
	Eras []era `cbor:"5,keyasint"`
	// Cursor is the second through which fires have slots.
	Cursor second `cbor:"6,keyasint"`
	// Taken is the last fire that became a run. Fires are taken in order.
	Taken second `cbor:"7,keyasint"`
	// Last is the run that the latest claim made. It stands for that run until the run has an item of its own.
	Last *run `cbor:"8,keyasint,omitempty"`
	// Line holds the runs that may not overlap. The first that is live has the job to itself.
	Line []ticket `cbor:"9,keyasint,omitempty"`
	// Slow counts the quick calls still needed before the job returns to the fast lane.
	Slow int `cbor:"10,keyasint,omitempty"`
	// Stops counts pauses and the deletion. A run admitted under a lower count makes no further attempt.
	Stops   int  `cbor:"11,keyasint,omitempty"`
	Deleted bool `cbor:"12,keyasint,omitempty"`
	// Children are the jobs that may run after this one.
	Children []job.ID `cbor:"13,keyasint,omitempty"`
}

type headRecord = store.Record[head]

// dueJobs indexes heads by their first fire that has no slot yet.
var dueJobs = store.Shards{Name: "due", Count: 64}

func headKey(id job.ID) store.Key { return store.Key{Partition: "job#" + pad(int64(id)), Sort: "head"} }

func (e *Engine) head(ctx context.Context, id job.ID) (*headRecord, error) {
	return e.headAt(ctx, headKey(id))
}

func (e *Engine) headAt(ctx context.Context, key store.Key) (*headRecord, error) {
	h, err := store.Get[head](ctx, e.store, key)
	if err != nil {
		return nil, err
	}
	return &h, e.resolve(ctx, &h.Value)
}

// resolve attaches each era's definition.
func (e *Engine) resolve(ctx context.Context, h *head) error {
	for i := range h.Eras {
		era := &h.Eras[i]
		if era.spec != nil {
			continue
		}
		var err error
		era.spec, err = e.spec(ctx, h.ID, era.Spec)
		if errors.Is(err, errNoSpec) && i < len(h.Eras)-1 {
			// Only months of downtime get here, and the era's runs would have expired too.
			era.Mode = off
		} else if err != nil {
			return err
		}
	}
	return nil
}

// changeHead applies change until it wins, keeping the eras resolved and the due index right.
func (e *Engine) changeHead(ctx context.Context, h *headRecord, change func(*head) error) error {
	return store.Change(ctx, e.store, h, func(h *headRecord) error {
		if err := e.resolve(ctx, &h.Value); err != nil {
			return err
		}
		if err := change(&h.Value); err != nil {
			return err
		}
		h.Value.prune()
		h.Index[store.Work] = store.Key{}
		if next, ok := h.Value.unqueuedAfter(h.Value.Cursor); ok {
			h.Index[store.Work] = store.Key{Partition: dueJobs.Partition(uint64(h.Value.ID)), Sort: next.key() + pad(int64(h.Value.ID))}
		}
		if h.Value.Deleted && h.Expires.IsZero() {
			h.Expires = e.afterlife()
		}
		return nil
	})
}

// saveHead swaps a head whose due time has not changed. After a conflict, h is the stored head, resolved.
func (e *Engine) saveHead(ctx context.Context, h *headRecord) error {
	err := store.Save(ctx, e.store, h)
	return cmp.Or(e.resolve(ctx, &h.Value), err)
}

// amendHead is changeHead for a job that must already exist.
func (e *Engine) amendHead(ctx context.Context, h *headRecord, change func(*head) error) error {
	return e.changeHead(ctx, h, func(h *head) error {
		if h.ID == 0 {
			return store.ErrUnchanged
		}
		return change(h)
	})
}

func (h *head) exists() bool { return h.ID != 0 && !h.Deleted }

func (h *head) current() *era { return &h.Eras[len(h.Eras)-1] }

func (h *head) paused() bool { return h.current().Mode == off }

func (h *head) definition() job.Definition {
	d := h.current().spec.Job
	d.Paused = h.paused()
	return d
}

func (h *head) stopReason() job.Reason {
	if h.Deleted {
		return job.ReasonDeleted
	}
	return job.ReasonPaused
}
