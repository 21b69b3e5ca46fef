package engine

import (
	"context"
	"errors"
	"math/rand/v2"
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
	if !r.Value.ownedBy(w.unsure.owner) {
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
	w.State = r.Value.State
	switch {
	case !r.Value.live():
		return again, w.settle(ctx, h, r)
	case r.Value.Spec != s.id:
		return again, nil
	case r.Value.State == job.Running:
		// Its worker may be acting for another entry, and then nobody else follows the run up.
		return min(w.poll(), r.Value.deadline()+1), nil
	case w.now() < r.Value.due():
		w.Slow = w.Slow || h.Value.Slow > 0
		return r.Value.due(), nil
	case !w.mayCall(ctx, &h.Value, s):
		return again, nil
	}
	if first, err := w.hasTurn(ctx, h, r, s.Job.Overlap); err != nil || !r.Value.live() {
		return again, err
	} else if !first {
		return w.poll(), nil
	}

	number, before := len(r.Value.Attempts)+1, r.Value.ticket()
	id, err := w.reserveAttemptID(ctx, w.key, number)
	if err != nil {
		return again, err
	}
	mine := w.newClaim(w.key)
	err = w.changeRun(ctx, r, func(r *run) bool {
		waiting := r.live() && r.State != job.Running && len(r.Attempts)+1 == number && r.ticket() == before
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

func (w *worker) newClaim(key runKey) owner {
	w.unsure = claim{key, owner(rand.Uint64() | 1)}
	return w.unsure.owner
}

// mayCall reports whether this is the place to call the job's target. If not, the worker is leaving.
func (w *worker) mayCall(ctx context.Context, h *head, s *spec) bool {
	if h.Slow > 0 && w.lane == queue.Fast {
		w.Slow, w.leaving = true, true
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < s.Job.Timeout.Std()+windDown {
		w.leaving = true
	}
	select {
	case <-w.draining:
		w.leaving = true
	default:
	}
	return !w.leaving
}

// settle does what follows the end of the entry's run. Each part can be repeated, since a crash repeats them all.
func (w *worker) settle(ctx context.Context, h *headRecord, r *runRecord) error {
	if err := w.keepRun(ctx, &h.Value, r); err != nil {
		return err
	}
	if r.Value.exists() {
		if err := w.passTurn(ctx, h, r); err != nil {
			return err
		}
		if err := w.rearm(ctx, h, &r.Value); err != nil {
			return err
		}
	}
	w.State, w.Fires, w.Done = r.Value.State, r.Value.Fires, true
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
