package board

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	// maxChunks is what a key has digits for.
	maxChunks = 1_000_000_000_000
	// mostWaiting is how many chunks may wait for a retry before no new one begins, which bounds the item.
	mostWaiting = 500
	// leaseSlack covers the difference between two clocks.
	leaseSlack = time.Second
	// abandonAfter is how long a run waits with work that no worker takes.
	abandonAfter = time.Hour
)

var errTooManyChunks = problem.Template{Code: "range.too_many_chunks", Message: "{from} to {to} makes more than a trillion chunks of {size}", Fix: "raise the size"}

// board is the state of a posted run. Its methods touch nothing else. A retry opens the same board again.
type board struct {
	ID    job.RunID `cbor:"-"`
	Group string    `cbor:"1,keyasint"`
	// Attempt is the engine's attempt that the board is working for.
	Attempt job.AttemptID `cbor:"2,keyasint"`
	Open    bool          `cbor:"3,keyasint,omitempty"`
	Paused  bool          `cbor:"4,keyasint,omitempty"`
	Limit   int           `cbor:"5,keyasint"`
	// Steered marks a limit that was set by hand, which a retry keeps.
	Steered bool `cbor:"26,keyasint,omitempty"`

	// Span is cut into Chunks of Size items. Those from Next on have not begun.
	Span   job.Span `cbor:"6,keyasint"`
	Size   int64    `cbor:"7,keyasint"`
	Chunks int64    `cbor:"8,keyasint"`
	Next   int64    `cbor:"9,keyasint"`
	// Finish is set while a range's last step is still to be queued.
	Finish  bool    `cbor:"10,keyasint,omitempty"`
	Leases  []lease `cbor:"11,keyasint,omitempty"`
	Waiting []turn  `cbor:"12,keyasint,omitempty"`
	// Redo, while set, is how far the chunks that failed under an earlier attempt have been queued again.
	Redo *string `cbor:"13,keyasint,omitempty"`

	Done   int64          `cbor:"14,keyasint,omitempty"`
	Failed int64          `cbor:"15,keyasint,omitempty"`
	Rows   work.RowCounts `cbor:"16,keyasint,omitzero"`
	// Opened is when this attempt began, with DoneBefore chunks done. Stirred is when a chunk last began or ended.
	Opened     instant `cbor:"17,keyasint"`
	DoneBefore int64   `cbor:"18,keyasint,omitempty"`
	Stirred    instant `cbor:"19,keyasint"`
	// StartBy, until a chunk begins, is when the job's max_lateness runs out.
	StartBy instant `cbor:"27,keyasint,omitempty"`
	// Paced is when a rate lets the next batch begin.
	Paced instant `cbor:"20,keyasint,omitempty"`
	// Share is how many shards each worker takes at first, and Taken how many each has.
	Share int            `cbor:"21,keyasint,omitempty"`
	Taken map[string]int `cbor:"22,keyasint,omitempty"`
	// Tend is when a message will next come to look after the board.
	Tend instant `cbor:"23,keyasint,omitempty"`

	// Ending and Outcome are for the engine, once the board has closed.
	Ending  job.Ending  `cbor:"24,keyasint,omitempty"`
	Outcome job.Outcome `cbor:"25,keyasint,omitzero"`
}

// turn is a try of a chunk that is yet to end.
type turn struct {
	Chunk int64 `cbor:"1,keyasint"`
	Try   int   `cbor:"2,keyasint"`
	// Failures counts the chunk's failed tries under this attempt.
	Failures int `cbor:"3,keyasint,omitempty"`
	// Rows, unless zero, is how many of a batch's rows are left. The record of the try before lists them.
	Rows int64 `cbor:"4,keyasint,omitempty"`
	// Marked is set if the chunk is on the list of failed ones.
	Marked bool `cbor:"5,keyasint,omitempty"`
	// Worker holds the try. While it waits, Worker had the one before, and At is when it may begin.
	Worker string  `cbor:"6,keyasint,omitempty"`
	At     instant `cbor:"7,keyasint,omitempty"`
}

type lease struct {
	turn
	Until instant `cbor:"8,keyasint"`
	// Heard is set once the worker has shown that it got the lease.
	Heard bool   `cbor:"9,keyasint,omitempty"`
	Yield bool   `cbor:"10,keyasint,omitempty"`
	Note  string `cbor:"11,keyasint,omitempty"`
}

func (b *board) name(t turn) work.Lease { return work.Lease{Board: b.ID, Chunk: t.Chunk, Try: t.Try} }

func (b *board) lease(chunk int64, try int) int {
	return slices.IndexFunc(b.Leases, func(l lease) bool { return l.Chunk == chunk && l.Try == try })
}

// cut fixes the chunks of a span, less its leading items. It works in unsigned numbers, since a span can hold 2^64.
func (b *board) cut(span job.Span, size, skip int64) error {
	last := uint64(span.To) - uint64(span.From)
	if b.Size = size; span.To < span.From || uint64(skip) > last {
		return nil
	}
	if (last-uint64(skip))/uint64(size) >= maxChunks {
		return errTooManyChunks.At("range.size", problem.Args{"from": fmt.Sprint(span.From), "to": fmt.Sprint(span.To), "size": fmt.Sprint(size)})
	}
	b.Span, b.Chunks = job.Span{From: span.From + skip, To: span.To}, int64((last-uint64(skip))/uint64(size))+1
	return nil
}

func (b *board) span(chunk int64) job.Span {
	from := int64(uint64(b.Span.From) + uint64(chunk)*uint64(b.Size))
	return job.Span{From: from, To: from + int64(min(uint64(b.Size-1), uint64(b.Span.To)-uint64(from)))}
}

// rows returns how many rows a try of a batch has.
func (b *board) rows(t turn) int64 {
	if span := b.span(t.Chunk); t.Rows == 0 {
		return span.To - span.From + 1
	}
	return t.Rows
}

// spent reports whether a try that ended so is its chunk's last. The engine retries a run that is one whole.
func (t turn) spent(r *record, d *job.Definition) bool {
	return r.Ending != job.EndSucceeded && r.Ending != work.Released && (r.Permanent || !d.Chunked() || t.Failures >= *d.Retries)
}

// after returns the try that follows t.
func (t turn) after(r *record) turn {
	t.Try, t.Rows = t.Try+1, int64(len(r.FailedRows))
	return t
}

// apply takes in the end of a try, unless that has been done.
func (b *board) apply(r *record, d *job.Definition, now instant) bool {
	at := b.lease(r.Chunk, r.Try)
	if at < 0 {
		return false
	}
	t := b.Leases[at].turn
	b.Leases, b.Stirred = slices.Delete(b.Leases, at, at+1), now
	next := t.after(r)
	if d.Crowd != nil && (r.Ending == job.EndSucceeded || next.Rows > 0) {
		b.Rows.Done += b.rows(t) - next.Rows
	}
	if !d.Chunked() || r.Chunk < 0 || t.spent(r, d) {
		b.Ending, b.Outcome = r.Ending, job.Outcome{Worker: r.Worker, Response: r.Result, Error: r.Error, Permanent: r.Permanent}
	}

	switch {
	case t.spent(r, d):
		if b.Failed++; d.Crowd != nil {
			b.Rows.Failed += b.rows(next)
		}
	case r.Ending != job.EndSucceeded:
		if next.At = now; r.Ending != work.Released {
			next.Failures++
		}
		if r.Ending == job.EndFailed || r.Ending == job.EndTimedOut {
			next.At = now.add(min(d.Backoff.Std()<<min(t.Failures, 16), d.MaxBackoff.Std()))
		}
		b.Waiting = append(b.Waiting, next)
	case r.Chunk == work.SizeStep:
		if err := b.cut(*r.Span, d.Range.Size, d.Range.Skip); err != nil {
			b.close(job.EndFailed, err.Error(), now)
		}
	case r.Chunk >= 0:
		b.Done++
	}
	return true
}

func (b *board) givenUp(d *job.Definition) bool {
	return d.GiveUp > 0 && b.Failed > 0 && float64(b.Failed) >= math.Ceil(d.GiveUp*float64(b.Chunks)-1e-9)
}

// pending reports whether any work is not yet leased.
func (b *board) pending() bool { return len(b.Waiting) > 0 || b.Next < b.Chunks || b.Redo != nil }

// review queues the last step, or closes the board, when its time has come. It reports whether it did.
func (b *board) review(d *job.Definition, now instant) bool {
	switch {
	case !b.Open || len(b.Leases) > 0:
		return false
	case b.StartBy != 0 && now > b.StartBy:
		b.Outcome.Permanent = true
		b.close(job.EndFailed, "no worker took this run within the job's max_lateness", now)
	case b.pending() && !b.givenUp(d):
		if b.Paused || now < max(b.Stirred, b.readyAt(d)).add(abandonAfter) {
			return false
		}
		b.close(job.EndFailed, "no worker took this run's work for an hour", now)
	case b.Failed == 0 && b.Finish:
		b.Finish, b.Waiting = false, []turn{{Chunk: work.FinishStep, Try: 1}}
	case !d.Chunked():
		b.Open, b.Stirred = false, now
	case b.Failed == 0:
		b.close(job.EndSucceeded, "", now)
	default:
		b.close(job.EndFailed, b.failure(d), now)
	}
	b.Outcome.Permanent = b.Outcome.Permanent || d.Chunked() && !b.Open
	return true
}

func (b *board) failure(d *job.Definition) string {
	text := fmt.Sprintf("%d of %d chunks failed", b.Failed, b.Chunks)
	switch {
	case d.Crowd != nil:
		text = fmt.Sprintf("%d of %d rows failed", b.Rows.Failed, b.Rows.Total)
	case b.Chunks == 0:
		text = "the range could not be sized"
	case b.Done == b.Chunks:
		text = "the last step failed"
	}
	if b.pending() {
		text = "gave up after " + text
	}
	return text + "; the last error: " + b.Outcome.Error
}

// close ends the board. What was leased waits again, for a retry.
func (b *board) close(ending job.Ending, reason string, now instant) {
	b.Open, b.Ending, b.Outcome.Error, b.Outcome.Worker, b.Stirred = false, ending, reason, "", now
	for _, l := range b.Leases {
		l.Try++
		b.Waiting = append(b.Waiting, l.turn)
	}
	b.Leases = nil
}

// reopen starts another attempt, which leaves alone the chunks that are done.
func (b *board) reopen(now instant) {
	if b.Open {
		return
	}
	if b.Failed > 0 || b.Redo != nil {
		b.Redo, b.Outcome, b.Ending = new(""), job.Outcome{}, ""
	}
	b.Open, b.Paused, b.Failed, b.Rows.Failed, b.Opened, b.Stirred, b.DoneBefore = true, false, 0, 0, now, now, b.Done
	for i := range b.Waiting {
		b.Waiting[i].Failures, b.Waiting[i].At = 0, 0
	}
}
