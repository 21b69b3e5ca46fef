package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Limits on a backfill: the fires in its range, and how many of them run at once.
const (
	MaxBackfill = 10_000
	MaxAtOnce   = 100
)

var (
	errBackfillRange = problem.Template{Code: "backfill.range", Message: "{from} to {to} is not a range in the past", Fix: "give two times from 1971 until now, the earlier first"}
	errBackfillSize  = problem.Template{Code: "backfill.too_many", Message: "the range holds {count} fires", Fix: "backfill at most {limit} at a time"}
	errBackfillKind  = problem.Template{Code: "backfill.no_schedule", Message: `the schedule "{schedule}" has no planned times to fill`, Fix: "use `secondhand job run`, or backfill the job that this one runs after"}
	errBackfillWidth = problem.Template{Code: "backfill.overlap", Message: "the job's overlap rule is {overlap}, so its runs go one at a time", Fix: "leave at_once out, or set overlap to allow"}
	errBackfillKey   = problem.Template{Kind: problem.Conflict, Code: "backfill.key_reused", Message: "this idempotency key was used for backfill {id}, with another range", Fix: "use a new key for a new request"}
	errNoBackfill    = problem.Template{Kind: problem.NotFound, Code: "backfill.not_found", Message: `the job has no backfill "{id}"`, Fix: "take the id from the end of one of its runs' ids"}
)

// BackfillRequest asks for a job's fires in a past range.
type BackfillRequest struct {
	// From and To are inclusive.
	From, To time.Time
	// AtOnce caps the runs that go at the same time; zero means one.
	AtOnce int
	// Rerun includes the fires that already have a run that succeeded or is going.
	Rerun  bool
	DryRun bool
	// Key makes the request safe to repeat.
	Key string
}

// backfill is the plan that its runs follow. The end of each starts the one AtOnce places later.
type backfill struct {
	From, To second
	Times    []second
	Covered  int
	AtOnce   int
	Canceled bool
}

func backfillKey(id job.ID, tag string) store.Key {
	return store.Key{Partition: "backfill#" + pad(int64(id)), Sort: tag}
}

// Backfill runs a job's fires of a past range, in order, under its current definition. Scheduled fires go first.
func (e *Engine) Backfill(ctx context.Context, ref job.Ref, req BackfillRequest) (job.Backfill, error) {
	n, err := e.find(ctx, ref)
	if err != nil {
		return job.Backfill{}, err
	}
	h := &n.head.Value
	tag := tagOf(job.FromBackfill, rand.Uint64())
	if req.Key != "" {
		tag = tagOf(job.FromBackfill, hashOf(req.Key))
	}
	r, err := store.Get[backfill](ctx, e.store, backfillKey(h.ID, tag))
	if err != nil {
		return job.Backfill{}, err
	}
	if !r.Exists() || req.DryRun {
		if r.Value, err = e.planBackfill(ctx, h, req); err != nil || req.DryRun || len(r.Value.Times) == 0 {
			return r.Value.view(""), err
		}
		r.Expires = e.afterlife().Add(MaxReportDays * day)
		if _, err := store.Create(ctx, e.store, &r); err != nil {
			return job.Backfill{}, err
		}
	}
	b := &r.Value
	if b.From != secondOf(req.From.Add(time.Second-1)) || b.To != secondOf(req.To) {
		return job.Backfill{}, errBackfillKey.At("idempotency_key", problem.Args{"id": tag})
	}
	return b.view(tag), fanout.Each(width, b.Times[:min(b.AtOnce, len(b.Times))], func(place int, _ second) error {
		return e.startBackfilled(ctx, h, tag, b, place)
	})
}

func (b *backfill) view(id string) job.Backfill {
	v := job.Backfill{ID: id, Times: make([]time.Time, len(b.Times)), Covered: b.Covered, AtOnce: b.AtOnce}
	for i, t := range b.Times {
		v.Times[i] = t.time()
	}
	return v
}

func (e *Engine) planBackfill(ctx context.Context, h *head, req BackfillRequest) (backfill, error) {
	s := h.current().spec
	b := backfill{From: secondOf(req.From.Add(time.Second - 1)), To: secondOf(req.To), AtOnce: cmp.Or(req.AtOnce, 1)}
	faults := slices.Concat(job.CheckCount("at_once", b.AtOnce, 1, MaxAtOnce), job.CheckSize("idempotency_key", req.Key, maxRequestKey))
	if b.AtOnce > 1 && s.Job.Overlap != job.OverlapAllow {
		faults = append(faults, errBackfillWidth.At("at_once", problem.Args{"overlap": string(s.Job.Overlap)}))
	}
	if req.From.Year() < 1971 || req.From.After(req.To) || b.To > e.now().second().add(skew) {
		faults = append(faults, errBackfillRange.At("from", problem.Args{"from": req.From.Format(time.RFC3339), "to": req.To.Format(time.RFC3339)}))
	}
	if kind := s.calendar.Kind(); kind == schedule.Manual || kind == schedule.Delay {
		faults = append(faults, errBackfillKind.At("name", problem.Args{"schedule": s.Job.Schedule}))
	}
	if faults != nil {
		return b, faults
	}

	// A fixed rate is carried back in whole periods to before the range.
	since, after := s.Since, (b.From - 1).time()
	if period := second(s.calendar.Period() / time.Second); period > 0 {
		since -= (max(since-b.From.add(-s.calendar.Offset), 0)/period + 2) * period
	}
	calendar, err := s.Job.Calendar(time.Unix(int64(since), 0))
	if err != nil {
		return b, err
	}
	count := calendar.Count(after, b.To.time())
	if count > MaxBackfill {
		return b, errBackfillSize.At("from", problem.Args{"count": strconv.Itoa(count), "limit": strconv.Itoa(MaxBackfill)})
	}
	covered := map[second]bool{}
	if !req.Rerun {
		if covered, err = e.covered(ctx, h, b.From, b.To); err != nil {
			return b, err
		}
	}
	for _, t := range calendar.Upcoming(after, count) {
		if covered[secondOf(t)] {
			b.Covered++
		} else {
			b.Times = append(b.Times, secondOf(t))
		}
	}
	return b, nil
}

// covered returns the planned times in a range whose work is done or under way.
func (e *Engine) covered(ctx context.Context, h *head, from, through second) (map[second]bool, error) {
	covered := map[second]bool{}
	if h.Last != nil && h.Last.live() {
		last, err := e.loadRun(ctx, h, h.Last.Key)
		if err != nil {
			return nil, err
		}
		covered[h.Last.Key.Planned] = last.Value.live()
	}
	for f, ok := h.fireAfter(max(h.Taken, from-1)); ok && f.at <= through && len(covered) <= MaxBackfill; f, ok = h.fireAfter(f.at) {
		covered[f.at] = f.era.Mode == firing
	}
	r := store.Range{Partition: runPartition(h.ID), From: from.key(), Through: through.key() + store.Top, Limit: 1000}
	return covered, store.Each(ctx, e.store, r, func(r runRecord) error {
		origin := r.Value.root().origin()
		if (origin == job.FromSchedule || origin == job.FromBackfill) && (r.Value.live() || r.Value.State == job.Succeeded) {
			covered[r.Value.Key.Planned] = true
		}
		return nil
	})
}

func (e *Engine) startBackfilled(ctx context.Context, h *head, tag string, b *backfill, place int) error {
	if b.Canceled || place >= len(b.Times) {
		return nil
	}
	seed := e.newRun(h, runKey{Job: h.ID, Planned: b.Times[place], Tag: tag}, h.current().spec)
	seed.Place = place
	_, err := e.sow(ctx, h, seed)
	return err
}

// continueBackfill starts the run that follows one that has ended. A pause or deletion ends the backfill.
func (e *Engine) continueBackfill(ctx context.Context, h *head, r *run) error {
	if r.Key.origin() != job.FromBackfill || r.Stops < h.Stops {
		return nil
	}
	b, err := store.Get[backfill](ctx, e.store, backfillKey(h.ID, r.Key.Tag))
	if err != nil {
		return err
	}
	return e.startBackfilled(ctx, h, r.Key.Tag, &b.Value, r.Place+b.Value.AtOnce)
}

// CancelBackfill makes a backfill start no further runs.
func (e *Engine) CancelBackfill(ctx context.Context, ref job.Ref, id string) error {
	n, err := e.find(ctx, ref)
	if err != nil {
		return err
	}
	missing := errNoBackfill.At("id", problem.Args{"id": id})
	if job.CheckName("id", id) != nil {
		return missing
	}
	_, err = store.Update(ctx, e.store, backfillKey(n.head.Value.ID, id), func(r *store.Record[backfill]) error {
		if !r.Exists() {
			return missing
		}
		r.Value.Canceled = true
		return nil
	})
	return err
}
