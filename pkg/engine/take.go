package engine

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	// slowCall is the length of call that sends a job to the slow lane, and quickCalls how many bring it back.
	slowCall   = 500 * time.Millisecond
	quickCalls = 10
)

// take turns the job's oldest owed fire into a run. That is the entry's own fire, or one whose message is behind.
func (w *worker) take(ctx context.Context, h *headRecord) (millis, error) {
	f, _ := h.Value.fireAfter(h.Value.Taken)
	if early := w.key.Planned.millis().add(-lead); w.now() < early {
		return early, nil
	}
	if !w.mayCall(ctx, &h.Value, f.era.spec) {
		return again, nil
	}
	last, err := &runRecord{}, error(nil)
	if h.Value.Last != nil {
		if last, err = w.loadRun(ctx, &h.Value, h.Value.Last.Key); err != nil {
			return again, err
		}
	}
	ahead, err := w.front(ctx, &h.Value, last)
	if err != nil {
		return again, err
	}
	outages, err := w.outagesSince(ctx, f.at)
	if err != nil {
		return again, err
	}
	v := decide(f, ahead, outages, w.now())
	if v.state == "" {
		return w.poll(), nil
	}

	next, err := w.admit(ctx, &h.Value, f, v)
	if err != nil {
		return again, err
	}
	// The head is about to forget its last claim.
	if err := w.keepRun(ctx, &h.Value, last); err != nil {
		return again, err
	}
	s := f.era.spec
	if next.live() && s.Job.Overlap != job.OverlapAllow {
		h.Value.enqueue(next.ticket(), len(ahead.line) == 0)
	}
	h.Value.learnPace(&last.Value)
	h.Value.Taken, h.Value.Last = max(f.at, next.Through), &next
	h.Value.prune()
	if err := w.saveHead(ctx, h); err != nil {
		return again, err
	}

	w.Polls = 0
	if next.State == job.Running {
		return again, w.attempt(ctx, h, unsaved(next), s)
	}
	err = w.keepRun(ctx, &h.Value, unsaved(next))
	if err == nil && next.Key != w.key && len(h.Value.Line) == 1 && h.Value.Line[0] == next.ticket() {
		// The fires behind it, ours among them, now wait for its entry.
		err = w.nudge(ctx, &h.Value, next.Key)
	}
	return again, err
}

// admit returns the run that a verdict makes of a fire.
func (w *worker) admit(ctx context.Context, h *head, f fire, v verdict) (run, error) {
	now := w.now()
	r := w.newRun(h, runKey{Job: h.ID, Planned: f.at}, f.era.spec)
	switch {
	case v.state == job.Queued:
		r.Reason, r.Waited, r.Lag = v.reason, true, now-f.at.millis()
	case v.reason == job.ReasonPaused:
		r.end(v.state, h.stopReason(), now)
	case v.state.Final():
		r.end(v.state, v.reason, now)
	case r.Key != w.key && f.era.spec.Job.Overlap == job.OverlapAllow:
		// Calling for another entry would hold up ours, so that run stays queued for its own.
	case f.era.spec.Job.Pool != nil:
		// It needs a seat first, which only a stored run can hold.
	default:
		id, err := w.reserveAttemptID(ctx, r.Key, 1)
		if err != nil {
			return r, err
		}
		r.start(w.newClaim(r.Key), id, now)
	}
	if f.era.Mode == dropped {
		// One record for each day keeps the daily reports exact.
		through := min(f.through, f.at.floor(day).add(day)-1)
		r.Fires, r.Through = f.era.count(f.at-1, through), f.era.fromEnd(f.at-1, through, 1)
	}
	return r, nil
}

// learnPace counts the previous call towards the job's lane. It rides on the claim, and so costs no write.
func (h *head) learnPace(previous *run) {
	if len(previous.Attempts) == 0 {
		return
	}
	a := previous.last()
	switch {
	case (a.Seen-a.Started).span() > slowCall && !a.Accepted:
		h.Slow = quickCalls
	case a.Ending != "" || a.Accepted:
		h.Slow = max(h.Slow-1, 0)
	}
}
