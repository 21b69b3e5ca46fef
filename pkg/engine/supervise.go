package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	// probeGap is the least time between asking an executor about an attempt; it grows with the attempt's age.
	probeGap, longestProbeGap = 15 * time.Second, time.Minute
	// mostMisses is how many probes in a row may go unanswered. They outlast an executor's registration.
	mostMisses = 6
	// resultGrace is how long a result can follow an idle executor: Java resends a callback every 30 s.
	resultGrace = 35 * time.Second
	// abortTime is how long one worker has for stopping an attempt before another takes over.
	abortTime = 15 * time.Second
)

// watch is what we know of an attempt that sends no heartbeats.
type watch struct {
	Probed millis `cbor:"1,keyasint,omitempty"`
	Misses int    `cbor:"2,keyasint,omitempty"`
	// Gone is when the executor was found not to have the attempt.
	Gone millis `cbor:"3,keyasint,omitempty"`
	// Aborted is when a worker took on stopping it. A kill hits the whole job, so a second one could hit the next run.
	Aborted millis `cbor:"4,keyasint,omitempty"`
	Aborter owner  `cbor:"5,keyasint,omitempty"`
}

func (r *run) supervised() bool { return r.accepted() && r.last().Supervised }

func (a *attempt) nextProbe() millis {
	from := max(a.Seen, a.Watch.Probed)
	return from.add(min(max((from-a.Started).span()/10, probeGap), longestProbeGap))
}

// probed takes in an executor's answer.
func (a *attempt) probed(answer job.Liveness, now millis) {
	a.Watch.Probed = now
	switch {
	case answer == job.Working:
		a.Seen, a.Watch.Misses = now, 0
	case answer == job.Gone:
		a.Watch.Gone = now
	case a.Watch.Misses+1 >= mostMisses:
		a.Watch.Gone = now.add(-resultGrace)
	default:
		a.Watch.Misses++
	}
}

// supervise stops an executor's attempt if it was canceled, or asks after it when that is due.
func (w *worker) supervise(ctx context.Context, h *head, r *runRecord, s *spec) (millis, error) {
	a, number, now := *r.Value.last(), len(r.Value.Attempts), w.now()
	change := func(change func(*run) bool) error {
		return w.changeRun(ctx, r, func(r *run) bool { return r.supervised() && len(r.Attempts) == number && change(r) })
	}
	switch {
	case h.Deleted && s.Job.Posted() && r.Value.Cancel == "":
		// A dataflow would otherwise stream for ever.
		return again, change(func(r *run) bool { return r.cancel(job.ReasonDeleted, now) })
	case r.Value.Cancel != "":
		var mine bool
		me := newOwner()
		err := change(func(r *run) bool {
			if mine = r.last().Watch.Aborter == me || now > r.last().Watch.Aborted.add(abortTime); mine {
				r.last().Watch.Aborted, r.last().Watch.Aborter = now, me
			}
			return mine
		})
		if err != nil || !r.Value.supervised() {
			return again, err
		} else if !mine {
			return w.poll(), nil
		}
		w.cfg.Executors.Abort(ctx, w.callOf(h, &r.Value, s))
		return again, change(func(r *run) bool {
			r.endCanceled(w.now())
			return true
		})
	case a.Watch.Gone == 0 && now >= a.nextProbe():
		if !w.mayCall(ctx, h, s) {
			return again, nil
		}
		answer := w.cfg.Executors.Probe(ctx, w.callOf(h, &r.Value, s))
		return again, change(func(r *run) bool {
			// Of two workers that asked at once, one counts.
			first := r.last().Watch.Probed == a.Watch.Probed
			if first {
				r.last().probed(answer, w.now())
			}
			return first
		})
	case a.Watch.Gone == 0:
		return min(r.Value.lookAgain(now), a.nextProbe()), nil
	}
	return min(r.Value.lookAgain(now), r.Value.deadline(s.Job.Policy)+1), nil
}

// salvage has the log of an executor's last attempt copied, if that ended badly.
func (e *Engine) salvage(ctx context.Context, h *head, r *run, s *spec) {
	if len(r.Attempts) == 0 || r.last().Ending == job.EndSucceeded {
		return
	}
	if s.Job.Posted() || s.Job.Executor != nil && r.last().Accepted && r.last().Worker != "" {
		e.cfg.Executors.Salvage(ctx, e.callOf(h, r, s))
	}
}

// Conclude ends a supervised attempt with its result, which may come before the dispatch has returned.
// The first result wins. One for an attempt that is unknown, or not supervised, is dropped.
func (e *Engine) Conclude(ctx context.Context, id job.AttemptID, ending job.Ending, outcome job.Outcome) error {
	key, err := e.runOfAttempt(ctx, id)
	if err != nil || id <= 0 || key.Job == 0 {
		return err
	}
	h, err := e.head(ctx, key.Job)
	if err != nil || !h.Exists() {
		return err
	}
	r, err := e.loadRun(ctx, &h.Value, key)
	if err != nil || r.Value.State != job.Running {
		return err
	}
	s, err := e.spec(ctx, key.Job, r.Value.Spec)
	if err != nil || !s.Job.Supervised() {
		return err
	}
	outcome.Response, outcome.Error = job.Clip(outcome.Response, keptResult), job.Clip(outcome.Error, keptError)
	var ended bool
	err = e.changeRun(ctx, r, func(r *run) bool {
		if ended = r.State == job.Running && r.attemptID(len(r.Attempts)-1) == id && r.Spread == nil; ended {
			now := e.now()
			r.touch(r.last().Started, now)
			r.last().Accepted, r.last().Worker = true, cmp.Or(outcome.Worker, r.last().Worker)
			r.finish(ending, outcome, s.Job.Policy, now)
		}
		return ended
	})
	if err != nil || !ended || h.Value.nothingFollows(&r.Value, s) {
		return err
	}
	return e.nudge(ctx, &h.Value, key)
}

// nothingFollows reports whether a run's end leaves only its slot to be sealed, which can wait for the slot's next look.
func (h *head) nothingFollows(r *run, s *spec) bool {
	return r.State == job.Succeeded && r.Key.scheduled() && len(h.Line) <= 1 && len(h.Children)+len(s.Job.Children()) == 0 &&
		s.Job.Pool == nil && !h.current().delayed() && (s.Job.Alerts == nil || !s.Job.Alerts.OnSuccess)
}
