package engine

import (
	"context"
	"errors"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// lead is how long before its second a fire is claimed, which keeps the store off the punctual path.
	lead = 500 * time.Millisecond
	// longestNap is the longest that a worker waits in place. For more it goes back to the queue.
	longestNap = time.Second
	// longestWake keeps a wake-up within the queue's longest delay.
	longestWake = 10 * time.Minute
	// windDown is the time that an invocation keeps for recording an attempt.
	windDown = 20 * time.Second
)

// worker takes one entry of a slot as far as it can go now. Several may work on one run; its claims choose one.
type worker struct {
	*Engine
	entry
	key  runKey
	lane queue.Lane
	// unsure is the latest claim, while it is not known whether its write landed.
	unsure claim
	// leaving sends the entry back to the queue however soon it is due.
	leaving bool
	// rest is a wake-up that an attempt has already worked out, which saves the step that would.
	rest millis
}

type claim struct {
	run   runKey
	owner owner
}

// again asks for the next step at once.
const again millis = 0

// work steps until the entry is done or has to wait, and returns it with its next wake-up.
func (w *worker) work(ctx context.Context) entry {
	for {
		wake, err := w.step(ctx)
		if err != nil && !errors.Is(err, store.ErrConflict) {
			if ctx.Err() == nil {
				w.cfg.Log.Warn("a run is held up", "job", w.key.Job, "run", w.key.id(), "error", err)
			}
			wake = w.poll()
		}
		if w.Done {
			return entry{Job: w.key.Job, Group: w.Group, Tag: w.Tag, State: w.State, Fires: w.Fires, Done: true}
		}
		now := w.now()
		wake, w.rest = max(wake, w.rest), 0
		if w.leaving || wake > now.add(longestNap) || !w.sleep(ctx, wake, w.draining) {
			w.Wake = min(max(wake, now), now.add(longestWake))
			return w.entry
		}
	}
}

// poll returns when to look again at something that gives no notice.
func (w *worker) poll() millis {
	now := w.now()
	if planned := w.key.Planned.millis(); now < planned {
		return planned
	}
	w.Polls++
	return now.add(backoff(w.Polls - 1))
}

func (w *worker) step(ctx context.Context) (millis, error) {
	h, err := w.head(ctx, w.key.Job)
	if err != nil {
		return again, err
	}
	if !h.Exists() {
		w.State, w.Done = "", true
		return again, nil
	}
	if w.unsure != (claim{}) {
		return again, w.resume(ctx, h)
	}
	if w.key.scheduled() && w.key.Planned > h.Value.Taken {
		// An edit since the slot was written may have taken the fire away.
		if f, ok := h.Value.fireAfter(w.key.Planned - 1); !ok || f.at != w.key.Planned {
			w.Done = true
			return again, nil
		}
		return w.take(ctx, h)
	}

	r, err := w.loadRun(ctx, &h.Value, w.key)
	if err == nil && !r.Value.exists() && w.Seed != nil {
		r = unsaved(*w.Seed)
		err = w.keepRun(ctx, &h.Value, r)
	}
	if err != nil {
		return again, err
	}
	w.Seed = nil
	return w.advance(ctx, h, r)
}

// resume goes on with a claim whose write reported an error or a conflict, if it landed after all.
func (w *worker) resume(ctx context.Context, h *headRecord) error {
	r, err := w.loadRun(ctx, &h.Value, w.unsure.run)
	if err != nil {
		return err
	}
	if !r.Value.ownedBy(w.unsure.owner) || r.Value.accepted() {
		w.unsure = claim{}
		return nil
	}
	s, err := w.spec(ctx, w.key.Job, r.Value.Spec)
	if err != nil {
		return err
	}
	return w.attempt(ctx, h, r, s)
}

// advance moves the entry's own run on.
func (w *worker) advance(ctx context.Context, h *headRecord, r *runRecord) (millis, error) {
	var s *spec
	if r.Value.live() {
		var err error
		if s, _, err = w.lapse(ctx, &h.Value, r); err != nil {
			return again, err
		}
	}
	if w.State = r.Value.State; !r.Value.live() {
		return again, w.settle(ctx, h, r)
	}
	if err := w.warn(ctx, &h.Value, &r.Value, w.now()); err != nil {
		return again, err
	}
	limit := h.Value.overrunsAt(&r.Value)
	wake, err := w.proceed(ctx, h, r, s)
	if limit != 0 && !w.Warned {
		wake = min(wake, limit)
	}
	return wake, err
}

// proceed starts a live run's next attempt if it can, and otherwise returns when to look again.
func (w *worker) proceed(ctx context.Context, h *headRecord, r *runRecord, s *spec) (millis, error) {
	switch now := w.now(); {
	case r.Value.Spec != s.id:
		return again, nil
	case r.Value.spreading():
		return w.tend(ctx, &h.Value, r)
	case r.Value.supervised():
		return w.supervise(ctx, &h.Value, r, s)
	case r.Value.accepted():
		return min(r.Value.lookAgain(now), r.Value.deadline(s.Job.Policy)+1), nil
	case r.Value.State == job.Running:
		// Its worker may be acting for another entry, and then nobody else follows the run up.
		return min(w.poll(), r.Value.deadline(s.Job.Policy)+1), nil
	case r.Value.State == job.Retrying:
		if err := w.leavePool(ctx, &r.Value, &s.Job); err != nil {
			return again, err
		}
		w.salvage(ctx, &h.Value, &r.Value, s)
	}
	if w.now() < r.Value.due() {
		w.Slow = w.Slow || h.Value.Slow > 0
		return r.Value.due(), nil
	}
	if !w.mayCall(ctx, &h.Value, s) {
		return again, nil
	}
	number := len(r.Value.Attempts) + 1
	free, err := w.admitted(ctx, h, r, s)
	if err != nil || !r.Value.live() {
		return again, err
	} else if !free {
		return w.poll(), nil
	}

	id, err := w.reserveAttemptID(ctx, w.key, number)
	if err != nil {
		return again, err
	}
	mine := w.newClaim(w.key)
	err = w.changeRun(ctx, r, func(r *run) bool {
		waiting := r.live() && r.State != job.Running && len(r.Attempts)+1 == number
		if waiting {
			r.start(mine, id, w.now())
		}
		return waiting
	})
	if err != nil || !r.Value.ownedBy(mine) {
		return again, err
	}
	return again, w.attempt(ctx, h, r, s)
}

// admitted reports whether a run has its job's turn and a seat in its pool. A shard goes on its broadcast's.
func (e *Engine) admitted(ctx context.Context, h *headRecord, r *runRecord, s *spec) (bool, error) {
	if r.Value.Key.isShard() {
		return true, nil
	}
	if first, err := e.hasTurn(ctx, h, r, s.Job.Overlap); !first || err != nil {
		return false, err
	}
	return e.seated(ctx, r, &s.Job)
}

func (w *worker) newClaim(key runKey) owner {
	w.unsure = claim{key, newOwner()}
	return w.unsure.owner
}

// mayCall reports whether this is the place to call the job's target. If not, the worker is leaving.
func (w *worker) mayCall(ctx context.Context, h *head, s *spec) bool {
	if h.Slow > 0 && w.lane == queue.Fast {
		w.Slow, w.leaving = true, true
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < s.callTimeout().Std()+windDown {
		w.leaving = true
	}
	select {
	case <-w.draining:
		w.leaving = true
	default:
	}
	return !w.leaving
}
