package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// maxUnsent bounds the log text that one chunk keeps for later calls.
const maxUnsent = 1 << 20

// Why a chunk's context ended, as context.Cause gives it.
var (
	ErrRevoked   = errors.New("the scheduler took the chunk back")
	ErrLeaseLost = errors.New("the lease could not be renewed")
	ErrTimedOut  = errors.New("the try timed out")
	ErrDrained   = errors.New("the worker is stopping")
)

var errCheckpoint = problem.Template{Code: "checkpoint.invalid", Message: "a checkpoint is UTF-8 text of at most {limit} bytes, and this one of {size} is not", Fix: "store a position, such as the last id"}

// Chunk is a try in hand. Its methods are safe for concurrent use.
type Chunk struct {
	work.Assignment

	r        *runner
	ctx      context.Context
	cancel   context.CancelCauseFunc
	yielding chan struct{}
	expiry   *time.Timer

	running bool
	result  *work.Result
	// closed is set once the scheduler is to hear no more of the chunk.
	closed bool

	note       string
	checkpoint string
	// checkpoints counts those saved, and stored is the last that the scheduler has. onStore is closed when it moves.
	checkpoints, stored int
	onStore             chan struct{}

	// part is log text number parts, which is repeated as it is until a call is answered.
	part    string
	parts   int
	unsent  []byte
	dropped int
}

// Write adds to the log that is stored with the run. Text that comes faster than it can be sent is dropped, with a note.
func (c *Chunk) Write(p []byte) (int, error) {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	if c.closed || c.result != nil {
		return len(p), nil
	}
	before, keep := len(c.unsent), 0
	if c.dropped == 0 {
		keep = min(len(p), max(maxUnsent-before, 0))
	}
	c.unsent = append(c.unsent, p[:keep]...)
	c.dropped += len(p) - keep
	if before < work.MaxLog && len(c.unsent) >= work.MaxLog {
		c.r.syncNow()
	}
	return len(p), nil
}

// Note says how far the handler is. The latest goes with the next Sync.
func (c *Chunk) Note(text string) {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	c.note = clip(text, maxNote)
}

// SaveCheckpoint returns once the scheduler has stored the checkpoint for later tries.
func (c *Chunk) SaveCheckpoint(ctx context.Context, checkpoint string) error {
	if len(checkpoint) > work.MaxResult || !utf8.ValidString(checkpoint) {
		return errCheckpoint.At("checkpoint", problem.Args{"limit": strconv.Itoa(work.MaxResult), "size": strconv.Itoa(len(checkpoint))})
	}
	c.r.mu.Lock()
	c.checkpoint = checkpoint
	c.checkpoints++
	mine := c.checkpoints
	c.r.syncNow()
	for c.stored < mine {
		if c.onStore == nil {
			c.onStore = make(chan struct{})
		}
		moved := c.onStore
		c.r.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
		c.r.mu.Lock()
	}
	c.r.mu.Unlock()
	return nil
}

// Yielding is closed when the handler should stop at its next safe point and return work.Released.
func (c *Chunk) Yielding() <-chan struct{} { return c.yielding }

// From here on, all but run and expire are called with the runner's lock held.

func (r *runner) start(alive context.Context, a work.Assignment, expiry time.Time) {
	c := &Chunk{Assignment: a, r: r, yielding: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(alive))
	c.expiry = time.AfterFunc(time.Until(expiry), c.expire)
	r.chunks[a.Lease] = c
	if r.leaving {
		c.end(work.Result{Ending: work.Released}, ErrDrained)
		return
	}
	c.running = true
	r.handlers.Go(c.run)
}

func (c *Chunk) run() {
	ctx := c.ctx
	timedOut := work.Result{Ending: job.EndTimedOut}
	if limit := time.Duration(c.Timeout); limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, ErrTimedOut)
		defer cancel()
		timedOut.Error = "timed out after " + limit.String()
		// A handler that ignores its context keeps its slot, but not the chunk.
		defer time.AfterFunc(limit+stopTime, func() {
			c.r.mu.Lock()
			defer c.r.mu.Unlock()
			c.end(timedOut, ErrTimedOut)
		}).Stop()
	}
	result := work.Result{Ending: job.EndFailed, Error: "the handler ended its goroutine"}
	defer func() {
		if p := recover(); p != nil {
			result.Error = fmt.Sprintf("panic: %.1000v\n\n%s", p, debug.Stack())
		} else if errors.Is(context.Cause(ctx), ErrTimedOut) {
			result = timedOut
		}
		result = clipResult(result)
		c.r.mu.Lock()
		defer c.r.mu.Unlock()
		c.running = false
		c.end(result, nil)
		if c.closed {
			delete(c.r.chunks, c.Lease)
			c.r.syncNow()
		}
	}()
	result = c.r.Handle(ctx, c)
}

func (c *Chunk) expire() {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	if c.result == nil {
		c.close(ErrLeaseLost)
	}
}

// end settles the result, unless there is one already.
func (c *Chunk) end(result work.Result, cause error) {
	if c.closed || c.result != nil {
		return
	}
	c.result = &result
	c.expiry.Stop()
	c.cancel(cause)
	c.r.syncNow()
}

func (c *Chunk) close(cause error) {
	c.closed = true
	c.expiry.Stop()
	c.cancel(cause)
	if !c.running && c.r.chunks[c.Lease] == c {
		delete(c.r.chunks, c.Lease)
	}
}

func (c *Chunk) yield() {
	select {
	case <-c.yielding:
	default:
		close(c.yielding)
	}
}

func (c *Chunk) progress() work.Progress {
	if c.part == "" && len(c.unsent) > 0 {
		if c.dropped > 0 && len(c.unsent) < maxUnsent {
			c.unsent, c.dropped = fmt.Appendf(c.unsent, "\n[%d bytes of log were dropped]\n", c.dropped), 0
		}
		n := wholeRunes(c.unsent[:min(len(c.unsent), work.MaxLog)])
		if n == 0 && c.result != nil {
			n = len(c.unsent)
		}
		if n > 0 {
			c.part, c.unsent = strings.ToValidUTF8(string(c.unsent[:n]), "?"), c.unsent[n:]
			c.parts++
		}
	}
	p := work.Progress{Lease: c.Lease, Note: c.note}
	if c.part != "" {
		p.Log, p.LogPart = c.part, c.parts
	}
	if c.stored < c.checkpoints {
		p.Checkpoint = new(c.checkpoint)
	}
	return p
}

func (c *Chunk) answered(rep report, expiry time.Time) {
	if c.closed {
		return
	}
	if rep.log {
		c.part = ""
	}
	if rep.checkpoint > c.stored {
		c.stored = rep.checkpoint
		if c.onStore != nil {
			close(c.onStore)
			c.onStore = nil
		}
	}
	if rep.done {
		c.close(nil)
	} else if c.result == nil {
		c.expiry.Reset(time.Until(expiry))
	}
}
