package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// prereadEntries is about how many entries a preread holds in memory at once.
const prereadEntries = 20_000

// reader walks one job's unqueued fires.
type reader struct {
	head *headRecord
	next second
	more bool
}

// preread gives slots to the jobs' fires through a second, and then advances their cursors.
// A crash in between repeats triggers and never loses one.
func (e *Engine) preread(ctx context.Context, heads []*headRecord, through second) error {
	heads = slices.DeleteFunc(slices.Clone(heads), func(h *headRecord) bool { return !h.Value.dueBy(through) })
	// Racing ticks then make the same slots.
	slices.SortFunc(heads, func(a, b *headRecord) int { return cmp.Compare(a.Value.ID, b.Value.ID) })
	readers := make([]reader, len(heads))
	err := fanout.Each(width, heads, func(i int, h *headRecord) error {
		err := e.dropMissed(ctx, h)
		readers[i].head = h
		readers[i].next, readers[i].more = h.Value.unqueuedAfter(h.Value.Cursor)
		return err
	})
	if err != nil {
		return err
	}

	// Earlier seconds go out first, so that a long preread does not starve the fires that fall due meanwhile.
	for batch := nextSlots(readers, through); len(batch) > 0; batch = nextSlots(readers, through) {
		if err := e.open(ctx, batch); err != nil {
			return fmt.Errorf("queue fires: %w", err)
		}
	}

	return fanout.Each(width, heads, func(_ int, h *headRecord) error {
		if !h.Exists() {
			return nil
		}
		revision, at := h.Value.Revision, h.Value.current().At
		return e.amendHead(ctx, h, func(h *head) error {
			// After a change these were the wrong fires, and the head is still in the due index.
			if h.Revision != revision || h.current().At != at || h.Cursor >= through {
				return store.ErrUnchanged
			}
			h.Cursor = through
			return nil
		})
	})
}

func (h *head) dueBy(t second) bool {
	next, ok := h.unqueuedAfter(h.Cursor)
	return ok && next <= t
}

// dropMissed spares a job the slots of a long outage.
func (e *Engine) dropMissed(ctx context.Context, h *headRecord) error {
	next, _ := h.Value.unqueuedAfter(h.Value.Cursor)
	outages, err := e.outagesSince(ctx, next)
	if err != nil {
		return err
	}
	return e.amendHead(ctx, h, func(h *head) error {
		err := store.ErrUnchanged
		for _, o := range outages {
			for h.drop(o) {
				err = nil
			}
		}
		return err
	})
}

// nextSlots packs the fires of the readers' next few seconds.
func nextSlots(readers []reader, through second) []*slotRecord {
	first := through + 1
	for _, r := range readers {
		if r.more {
			first = min(first, r.next)
		}
	}
	last := min(through, first+second(prereadEntries/max(len(readers), 1)))

	type bucket struct {
		planned second
		slow    bool
	}
	buckets := map[bucket][]*head{}
	for i := range readers {
		r := &readers[i]
		for h := &r.head.Value; r.more && r.next <= last; r.next, r.more = h.unqueuedAfter(r.next) {
			b := bucket{r.next, h.Slow > 0}
			buckets[b] = append(buckets[b], h)
		}
	}

	var batch []*slotRecord
	order := slices.SortedFunc(maps.Keys(buckets), func(a, b bucket) int {
		return cmp.Or(cmp.Compare(a.planned, b.planned), cmp.Compare(buckets[a][0].ID, buckets[b][0].ID))
	})
	for _, b := range order {
		for heads := range slices.Chunk(buckets[b], slotSize) {
			entries := make([]entry, len(heads))
			// An edit can bring back a fire that an equal slot has already written off.
			revisions := 0
			for i, h := range heads {
				entries[i] = h.entry(runKey{Job: h.ID, Planned: b.planned})
				revisions += h.Revision
			}
			batch = append(batch, newSlot(strconv.Itoa(revisions)+string(entries[0].lane()), entries))
		}
	}
	return batch
}
