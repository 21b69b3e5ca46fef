package engine

import (
	"context"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// shownFires is how many coming fires a job is shown with.
const shownFires = 5

var errResumeFrom = problem.Template{Code: "resume.from", Message: "{from} is too far from now", Fix: "give a time from a day ago to a year ahead"}

// Job returns a job.
func (e *Engine) Job(ctx context.Context, ref job.Ref) (job.Job, error) {
	n, err := e.find(ctx, ref)
	if err != nil {
		return job.Job{}, err
	}
	return n.head.Value.view(e.now()), nil
}

// Pause stops a job's fires and pending retries. An attempt that is running goes on.
func (e *Engine) Pause(ctx context.Context, ref job.Ref) (job.Job, error) {
	return e.setPaused(ctx, ref, true)
}

// Resume schedules a paused job again, from now on.
func (e *Engine) Resume(ctx context.Context, ref job.Ref) (job.Job, error) {
	return e.setPaused(ctx, ref, false)
}

func (e *Engine) setPaused(ctx context.Context, ref job.Ref, paused bool) (job.Job, error) {
	n, err := e.find(ctx, ref)
	if err != nil {
		return job.Job{}, err
	}
	err = e.changeHead(ctx, n.head, func(h *head) error {
		if !h.exists() {
			return noJob(ref)
		}
		if h.paused() == paused {
			return store.ErrUnchanged
		}
		h.begin(h.current().spec, paused, e.now())
		return nil
	})
	if err == nil {
		err = e.queueNear(ctx, []*headRecord{n.head})
	}
	if err == nil && paused {
		_, err = e.front(ctx, &n.head.Value, nil) // ends the runs that wait, so that they show as ended
	}
	if err != nil {
		return job.Job{}, err
	}
	return n.head.Value.view(e.now()), nil
}

// ResumeFrom schedules paused jobs again from a given time, which may be up to a day back, so that they take over
// from another scheduler with no fire doubled or missed. Jobs that are not paused stay as they are.
func (e *Engine) ResumeFrom(ctx context.Context, refs []job.Ref, from time.Time) ([]job.Job, error) {
	if gap := e.cfg.Now().Sub(from); gap > day || gap < -MaxReportDays*day {
		return nil, errResumeFrom.At("from", problem.Args{"from": from.Format(time.RFC3339)})
	}
	var jobs []job.Job
	for batch := range slices.Chunk(refs, applyBatch) {
		heads := make([]*headRecord, len(batch))
		err := fanout.Each(width, batch, func(i int, ref job.Ref) error {
			n, err := e.find(ctx, ref)
			if heads[i] = n.head; err != nil {
				return err
			}
			return e.changeHead(ctx, n.head, func(h *head) error {
				if !h.exists() || !h.paused() {
					return store.ErrUnchanged
				}
				h.begin(h.current().spec, false, (secondOf(from.Add(time.Second-1)) - 1).millis())
				h.Updated = e.now()
				return nil
			})
		})
		if err == nil {
			err = e.queueNear(ctx, heads)
		}
		if err != nil {
			return nil, err
		}
		for _, h := range heads {
			jobs = append(jobs, h.Value.view(e.now()))
		}
	}
	return jobs, nil
}

// Delete removes a job and frees its name. Its runs stay until they expire.
func (e *Engine) Delete(ctx context.Context, ref job.Ref) error {
	n, err := e.find(ctx, ref)
	if err != nil {
		return err
	}
	if len(n.head.Value.Children) > 0 {
		unlock, err := e.lockChains(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	err = e.amendHead(ctx, n.head, func(h *head) error {
		if h.Deleted {
			return store.ErrUnchanged
		}
		if err := e.checkChildless(ctx, h); err != nil {
			return err
		}
		h.begin(h.current().spec, true, e.now())
		h.Deleted = true
		h.Stops++ // also for a job that was paused already
		return nil
	})
	if err != nil {
		return err
	}
	last := n.head.Value.current().spec
	e.retireSpec(ctx, n.name.Value, last)
	e.unlink(ctx, n.name.Value, last.Job.Parents())
	if last.Job.Executor != nil {
		if err := e.SetGlueVersions(ctx, n.name.Value, nil); err != nil {
			return err
		}
	}
	return e.release(ctx, ref, n.name.Value)
}

// finished reports whether a schedule has no fire left.
func finished(c *job.Calendar, now millis) bool {
	if c.Kind() == schedule.Delay {
		return c.Ended(c.Earliest(now.time()))
	}
	next, more := c.Next(now.time())
	return !more || secondOf(next) > lastSecond
}

func (h *head) view(now millis) job.Job {
	current := h.current()
	calendar := current.spec.calendar
	j := job.Job{
		ID: h.ID, Definition: h.definition(), Revision: h.Revision, Status: job.StatusScheduled,
		ScheduleWords: calendar.Words(), Next: []time.Time{}, CreatedAt: h.Created.time(), UpdatedAt: h.Updated.time(),
	}
	if calendar.Kind() == schedule.Manual && len(j.Parents()) > 0 {
		j.ScheduleWords = "When the jobs that it follows have ended"
	}
	switch {
	case h.paused():
		j.Status = job.StatusPaused
	case calendar.Kind() == schedule.Manual && len(j.Parents()) > 0:
		j.Status = job.StatusChained
	case calendar.Kind() == schedule.Manual:
		j.Status = job.StatusManual
	case finished(calendar, now), current.delayed() && calendar.Ended(current.At.time()):
		j.Status = job.StatusFinished
	}
	for at, ok := current.next(now.second(), lastSecond); ok && len(j.Next) < shownFires; at, ok = current.next(at, lastSecond) {
		j.Next = append(j.Next, at.time())
	}
	return j
}
