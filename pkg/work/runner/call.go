package runner

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// textBudget bounds the texts of one request. With the leases, which always go, it stays under 900 KB.
const textBudget = 700 << 10

// call is a request, and what an answer to it settles.
type call struct {
	work.Request
	sent    time.Time
	reports []report
	// more is set if something was left for the next call.
	more bool
	// last is set on the call that ends a drain.
	last bool
}

type report struct {
	chunk      *Chunk
	checkpoint int
	log, done  bool
}

func (r *runner) prepare(leaving bool, retry time.Duration) *call {
	c := &call{Request: work.Request{Worker: r.Name, Tasks: r.Tasks}}
	slots := r.Slots
	if r.Admit != nil {
		slots, c.Load = r.Admit(r.Slots)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.wake:
	default:
	}
	c.sent = time.Now()
	busy, budget := 0, textBudget
	for _, chunk := range r.chunks {
		done := false
		if !chunk.closed {
			done = c.add(chunk, &budget)
		}
		if !done || chunk.running {
			busy++
		}
	}
	if leaving {
		// It says so from the start of a drain, so that no broadcast counts on it.
		c.Leaving, c.last = true, len(c.Held) == 0
		return c
	}
	c.Free = max(min(slots, r.Slots)-busy, 0)
	if len(c.reports) == 0 && c.Free > 0 && !r.UntilIdle {
		c.Wait = job.Duration(longPoll)
		if retry > 0 {
			c.Wait = min(c.Wait, job.Duration(retry))
		}
	}
	return c
}

// add lists a chunk, and reports whether its result went. A result waits until the rest of its log has gone.
func (c *call) add(chunk *Chunk, budget *int) bool {
	p := chunk.progress()
	rep := report{chunk: chunk, checkpoint: chunk.checkpoints, log: p.Log != ""}
	size := progressSize(p)
	if result := chunk.result; result != nil && len(chunk.unsent) == 0 && (p.Log == "" || len(result.FailedRows) == 0) {
		rep.done = true
		size += resultSize(result)
	}
	if size > *budget && *budget < textBudget {
		p, rep, size = work.Progress{Lease: chunk.Lease}, report{chunk: chunk}, 0
		c.more = true
	}
	*budget -= size
	c.reports = append(c.reports, rep)
	if rep.done {
		result := *chunk.result
		result.Progress = p
		c.Done = append(c.Done, result)
		return true
	}
	c.more = c.more || chunk.result != nil || len(chunk.unsent) >= work.MaxLog
	c.Held = append(c.Held, p)
	return false
}

// accept applies a reply, and reports whether the worker is left idle.
func (r *runner) accept(alive context.Context, c *call, reply work.Reply) (idle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	expiry := c.sent.Add(work.LeaseTime)
	// Assignments come first, so that one which this call finished is still known, and is not run again.
	for _, a := range reply.Assigned {
		if r.chunks[a.Lease] == nil && time.Now().Before(expiry) {
			r.start(alive, a, expiry)
		}
	}
	for _, lease := range reply.Revoked {
		if chunk := r.chunks[lease]; chunk != nil {
			chunk.close(ErrRevoked)
		}
	}
	for _, lease := range reply.Yield {
		if chunk := r.chunks[lease]; chunk != nil {
			chunk.yield()
		}
	}
	for _, rep := range c.reports {
		rep.chunk.answered(rep, expiry)
	}
	idle = len(reply.Assigned) == 0
	for _, chunk := range r.chunks {
		idle = idle && chunk.closed
	}
	if c.more || idle && r.leaving {
		r.syncNow()
	}
	return idle
}
