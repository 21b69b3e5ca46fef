package secondhand

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

// Run is one try of a run, or of one chunk of it. Its methods are safe for concurrent use.
// The handler's context ends if the run is canceled, the try times out, or the worker loses its lease.
type Run[A any] struct {
	Args A

	ID         job.RunID
	Job, Group string
	// PlannedAt is when the run was due, which is the same for every try.
	PlannedAt time.Time
	// Attempt counts the tries of this shard from 1.
	Attempt int
	// Shard counts from 0 to Shards - 1, and a stand-alone run is 0 of 1. It is negative in a range's first and last steps.
	Shard, Shards int64
	// Key is the same on every try of this shard, and on no other.
	Key string
	// Parents are the runs that started this one.
	Parents []job.ParentResult
	// Log's lines are stored with the run.
	Log *slog.Logger

	chunk  *runner.Chunk
	result atomic.Pointer[string]
}

func newRun[A any](c *runner.Chunk, args A) *Run[A] {
	return &Run[A]{
		Args: args, ID: c.Run, Job: c.Job, Group: c.Group, PlannedAt: c.PlannedAt, Attempt: c.Try, Shard: c.Chunk, Shards: c.Chunks,
		Key: c.Key, Parents: c.Parents, Log: slog.New(slog.NewTextHandler(c, nil)), chunk: c,
	}
}

// Progress says how far the handler is, in up to 200 bytes. The latest is sent within two seconds.
func (r *Run[A]) Progress(note string) { r.chunk.Note(note) }

// SetResult sets the text that is stored when the try ends. The first 8 KiB are kept.
func (r *Run[A]) SetResult(text string) { r.result.Store(&text) }

// Stopping is closed when the worker drains. The handler may then finish within the grace time, or return ErrReleased.
func (r *Run[A]) Stopping() <-chan struct{} { return r.chunk.Yielding() }

func (r *Run[A]) resultText() string {
	if text := r.result.Load(); text != nil {
		return *text
	}
	return ""
}

// ErrReleased hands a try to another worker without using up a retry. Before Stopping is closed, it is a failure.
var ErrReleased = errors.New("the handler gave the work back")

// Permanent marks an error that no retry would mend. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func failure(c *runner.Chunk, err error) work.Result {
	if errors.Is(err, ErrReleased) && yielding(c) {
		return work.Result{Ending: work.Released}
	}
	_, permanent := errors.AsType[permanentError](err)
	return work.Result{Ending: job.EndFailed, Error: err.Error(), Permanent: permanent}
}

func yielding(c *runner.Chunk) bool {
	select {
	case <-c.Yielding():
		return true
	default:
		return false
	}
}
