package engine

import (
	"context"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// MaxQueued is how many runs of one job can wait behind the one that is going.
const MaxQueued = 100

// ticket is a run's place in a line. It is void once the run has ended, so leaving costs no write.
type ticket struct {
	Run runKey `cbor:"1,keyasint"`
}

func (r *run) ticket() ticket { return ticket{Run: r.Key} }

// front is the state of a job's line.
type front struct {
	// run is the one whose turn it is. If none is live, it is the last to have ended, or the zero run.
	run run
	// line is the part from the first live ticket on.
	line []ticket
}

// front finds whose turn it is, ending any run ahead that has lapsed. It takes known as read.
func (e *Engine) front(ctx context.Context, h *head, known *runRecord) (front, error) {
	var f front
	for i, t := range h.Line {
		r := known
		if r == nil || r.Value.Key != t.Run {
			var err error
			if r, err = e.loadRun(ctx, h, t.Run); err != nil {
				return f, err
			}
		}
		if r.Value.live() {
			_, changed, err := e.lapse(ctx, h, r)
			if err == nil && changed {
				// Its own slot may have died with its worker, and the sweep can be a minute away.
				err = e.nudge(ctx, h, t.Run)
			}
			if err != nil {
				return f, err
			}
		}
		if f.run = r.Value; f.run.live() && f.run.ticket() == t {
			f.line = h.Line[i:]
			break
		}
	}
	return f, nil
}

// enqueue adds a ticket to the line. While runs wait, void tickets stay: an ended run that finds its own wakes the next.
func (h *head) enqueue(t ticket, alone bool) {
	if alone {
		h.Line = nil
	}
	h.Line = append(slices.Clone(h.Line), t)
}

// hasTurn puts a waiting run in its job's line, and reports whether it is first. It may end the run instead.
func (e *Engine) hasTurn(ctx context.Context, h *headRecord, r *runRecord, rule job.Overlap) (bool, error) {
	if rule == job.OverlapAllow {
		return true, nil
	}
	mine := r.Value.ticket()
	f, err := e.front(ctx, &h.Value, r)
	if err != nil || !r.Value.live() {
		return false, err
	}
	if !slices.Contains(f.line, mine) {
		if wait, refusal := admission(&h.Value, r.Value.Key, rule, f, e.now()); wait {
			return false, nil
		} else if refusal != "" {
			return false, e.changeRun(ctx, r, func(r *run) bool {
				waiting := r.State == job.Queued
				if waiting {
					r.giveUp(job.Skipped, refusal, e.now())
				}
				return waiting
			})
		}
		f.line = append(slices.Clone(f.line), mine)
		h.Value.enqueue(mine, len(f.line) == 1)
		if err := e.saveHead(ctx, h); err != nil {
			return false, err
		}
	}
	ahead := f.line[:slices.Index(f.line, mine)]
	if rule == job.OverlapReplace {
		err = fanout.Each(width, ahead, func(_ int, t ticket) error {
			other, err := e.loadRun(ctx, &h.Value, t.Run)
			if err != nil {
				return err
			}
			return e.cancel(ctx, &h.Value, other, job.ReasonReplaced)
		})
	}
	return len(ahead) == 0, err
}

// passTurn wakes the run that is next in line after one that has ended.
func (e *Engine) passTurn(ctx context.Context, h *headRecord, ended *runRecord) error {
	if !slices.Contains(h.Value.Line, ended.Value.ticket()) {
		return nil
	}
	if len(h.Value.Line) == 1 {
		if owed, ok := h.Value.owedBy(e.now()); ok && !ended.Value.Key.scheduled() {
			return e.nudge(ctx, &h.Value, owed)
		}
		return nil
	}
	f, err := e.front(ctx, &h.Value, ended)
	if err != nil || len(f.line) == 0 {
		return err
	}
	void := append(slices.Clone(h.Value.Line[:len(h.Value.Line)-len(f.line)]), ended.Value.ticket())
	if f.run.State == job.Queued {
		if err := e.nudge(ctx, &h.Value, f.run.Key); err != nil {
			return err
		}
	}
	return e.amendHead(ctx, h, func(h *head) error {
		h.Line = slices.DeleteFunc(h.Line, func(t ticket) bool { return slices.Contains(void, t) })
		return nil
	})
}
