package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// settle does what follows the end of the entry's run. Each part can be repeated, since a crash repeats them all.
func (w *worker) settle(ctx context.Context, h *headRecord, record *runRecord) error {
	if err := w.keepRun(ctx, &h.Value, record); err != nil {
		return err
	}
	if r := &record.Value; r.exists() {
		s, err := w.spec(ctx, r.Key.Job, r.Spec)
		if errors.Is(err, errNoSpec) {
			s = h.Value.current().spec
		} else if err != nil {
			return err
		}
		w.Group = s.Job.Group // the job may have moved since the slot was written
		w.salvage(ctx, &h.Value, r, s)
		steps := []func() error{
			func() error { return w.leavePool(ctx, r, &s.Job) },
			func() error { return w.passTurn(ctx, h, record) },
			func() error { return w.rearm(ctx, h, r) },
			func() error { return w.startChildren(ctx, &h.Value, r, s) },
			func() error { return w.continueBackfill(ctx, &h.Value, r) },
			func() error { return w.warn(ctx, &h.Value, r, r.Ended) },
			func() error { return w.announce(ctx, &h.Value, r) },
		}
		if r.Key.isShard() {
			steps = []func() error{func() error { return w.gather(ctx, &h.Value, r, s) }}
		}
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
	}
	w.State, w.Fires, w.Done = record.Value.State, record.Value.Fires, true
	return nil
}

// rearm plans the next fire of a fixed delay.
func (e *Engine) rearm(ctx context.Context, h *headRecord, r *run) error {
	if !r.Key.scheduled() || !h.Value.current().delayed() {
		return nil
	}
	err := e.amendHead(ctx, h, func(h *head) error {
		if !h.rearm(r.Key.Planned, r.Ended) {
			return store.ErrUnchanged
		}
		return nil
	})
	if err != nil {
		return err
	}
	return e.preread(ctx, []*headRecord{h}, e.now().second().add(e.cfg.Pace.Ahead))
}

// overrunsAt returns when a run will have taken too long, or zero if it never will.
func (h *head) overrunsAt(r *run) millis {
	alerts := h.current().spec.Job.Alerts
	if alerts == nil || alerts.TooLong == 0 || r.Key.isShard() || len(r.Attempts) == 0 {
		return 0
	}
	return r.Attempts[0].Started.add(alerts.TooLong.Std()) + 1
}

// warn tells the observer, once for each entry, if the run had taken too long by the given time.
func (w *worker) warn(ctx context.Context, h *head, r *run, at millis) error {
	if limit := h.overrunsAt(r); w.Warned || limit == 0 || at < limit {
		return nil
	}
	err := w.notice(ctx, job.RunOverran, h, r)
	w.Warned = err == nil
	return err
}

// announce tells the observer of an ended run, unless it is a plain success that nobody asked to hear of.
func (e *Engine) announce(ctx context.Context, h *head, r *run) error {
	alerts := h.current().spec.Job.Alerts
	lost := slices.ContainsFunc(r.Attempts, func(a attempt) bool { return a.Ending == job.EndLost })
	if r.State == job.Succeeded && !lost && (alerts == nil || !alerts.OnSuccess) {
		return nil
	}
	return e.notice(ctx, job.RunEnded, h, r)
}

func (e *Engine) notice(ctx context.Context, kind job.EventKind, h *head, r *run) error {
	if e.cfg.Observer == nil {
		return nil
	}
	view, err := e.view(ctx, r)
	if errNoRun.Matches(err) {
		return nil
	} else if err != nil {
		return err
	}
	current := h.current()
	calendar := current.spec.calendar
	slot := view.PlannedAt.Add(-calendar.Offset)
	rare := r.Key.scheduled() && calendar.Schedule.Count(slot.Add(-time.Hour), slot.Add(time.Hour-time.Second)) <= 1
	if period := calendar.Period(); period > 0 {
		rare = r.Key.scheduled() && period >= time.Hour
	}
	return e.cfg.Observer.Notice(ctx, job.Event{Kind: kind, Run: view, Job: &current.spec.Job, Rare: rare})
}
