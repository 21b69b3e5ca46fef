package engine

import (
	"context"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// SeedHistory stores past successful runs of existing jobs, with their slots, for load tests on a full store.
// Each job gets one run a minute, ending the day before yesterday. Reports do not count them.
func SeedHistory(ctx context.Context, e *Engine, jobs []job.Ref, runsEach int) error {
	heads := make([]*head, len(jobs))
	err := fanout.Each(width, jobs, func(i int, ref job.Ref) error {
		n, err := e.find(ctx, ref)
		if err == nil {
			heads[i] = &n.head.Value
		}
		return err
	})
	parts := slices.Collect(slices.Chunk(heads, slotSize))
	for ago := runsEach; ago > 0 && err == nil; ago-- {
		planned := e.now().second().floor(day).add(-day - time.Duration(ago)*time.Minute)
		err = fanout.Each(width, parts, func(_ int, part []*head) error { return e.seedSlot(ctx, part, planned) })
	}
	return err
}

func (e *Engine) seedSlot(ctx context.Context, heads []*head, planned second) error {
	entries := make([]entry, len(heads))
	err := fanout.Each(width, heads, func(i int, h *head) error {
		s := h.current().spec
		r := e.newRun(h, runKey{Job: h.ID, Planned: planned}, s)
		r.start(0, 0, planned.millis())
		r.finish(job.EndSucceeded, job.Outcome{OK: true, Status: 200, Response: "ok"}, s.Job.Policy, planned.millis())
		entries[i] = h.entry(r.Key)
		entries[i].State, entries[i].Done = r.State, true
		return e.keepRun(ctx, h, unsaved(r))
	})
	if err != nil {
		return err
	}
	r := newSlot("", entries)
	e.retire(r)
	_, err = store.Create(ctx, e.store, r)
	return err
}
