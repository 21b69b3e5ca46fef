// Package secondhandtest runs handlers through the real worker loop, with no server.
package secondhandtest

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const runID job.RunID = "test-run"

var errNoServer = problem.Template{Code: "kit.no_server", Message: "the test kit saves no jobs", Fix: "check them with Worker.Jobs"}

// Kit holds a worker that has no server.
type Kit struct {
	// Worker takes the handlers under test.
	Worker *secondhand.Worker

	mu        sync.Mutex
	scheduler scheduler
}

// New returns a kit whose worker has no handlers.
func New() *Kit {
	k := &Kit{}
	// NewWorker fails only in making a client, and this needs none.
	k.Worker, _ = secondhand.NewWorker(secondhand.Config{
		Scheduler: &k.scheduler, Group: job.DefaultGroup, UntilIdle: true, Grace: time.Second, Log: slog.New(slog.DiscardHandler),
	})
	return k
}

// Input is what a try is given. The zero value is the first try of a stand-alone run that is due now.
type Input struct {
	PlannedAt     time.Time
	Attempt       int
	Shard, Shards int64
	// Key is made from Shard by default.
	Key     string
	Parents []job.ParentResult
	Timeout time.Duration

	// Span runs a chunk of a range, Size its first step, and Finish its last, which reads Results.
	Span         *secondhand.Span
	Threads      int
	Size, Finish bool
	Results      []secondhand.ChunkResult

	// Dataflow runs a shard of one from Checkpoint.
	Dataflow   *secondhand.Dataflow
	Checkpoint string

	// Rows runs a batch of a crowd file. They are numbered from zero, and given keys if they have none.
	Rows  []secondhand.Row
	Merge bool
}

// Outcome is all that the scheduler would have been told of a try.
type Outcome struct {
	// Ending is succeeded, failed, timed_out or released.
	Ending    job.Ending
	Result    string
	Error     string
	Permanent bool
	// Progress and Checkpoint are the last of each.
	Progress   string
	Checkpoint string
	Log        string
	// Span is what Size found.
	Span       *secondhand.Span
	FailedRows []work.RowFailure
}

// Try runs one try of a task. Ending ctx drains the worker, with a grace time of a second, which is how to stop
// a streaming dataflow. A handler's failure is in the Outcome; an error means that the try could not be run.
func Try[A any](ctx context.Context, k *Kit, task secondhand.Task[A], args A, in Input) (Outcome, error) {
	params, err := task.Params(args)
	if err != nil {
		return Outcome{}, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.scheduler = scheduler{assignment: in.assignment(task.Name(), params), results: in.Results, outcome: Outcome{Checkpoint: in.Checkpoint}}
	if err := k.Worker.Work(ctx); err != nil {
		return Outcome{}, err
	}
	if k.scheduler.outcome.Ending == "" {
		return Outcome{}, fmt.Errorf("the try did not start: %w", context.Cause(ctx))
	}
	return k.scheduler.outcome, nil
}

func (in Input) assignment(task, params string) work.Assignment {
	switch {
	case in.Size:
		in.Shard = work.SizeStep
	case in.Finish:
		in.Shard = work.FinishStep
	}
	a := work.Assignment{
		Lease: work.Lease{Board: runID, Chunk: in.Shard, Try: cmp.Or(in.Attempt, 1)},
		Task:  task, Job: task, Group: job.DefaultGroup, Run: runID, Params: params, Parents: in.Parents,
		PlannedAt: cmp.Or(in.PlannedAt, time.Now().UTC().Truncate(time.Second)),
		Key:       cmp.Or(in.Key, fmt.Sprintf("%s.%d", runID, in.Shard)),
		Chunks:    cmp.Or(in.Shards, max(in.Shard+1, 1)), Timeout: job.Duration(in.Timeout),
		Span: in.Span, Threads: in.Threads, Dataflow: in.Dataflow, Checkpoint: in.Checkpoint, Merge: in.Merge,
	}
	for i, row := range in.Rows {
		row.Number, row.Key = int64(i), cmp.Or(row.Key, fmt.Sprintf("%s.%d", a.Key, i))
		a.Rows = append(a.Rows, row)
	}
	return a
}

// scheduler gives out one assignment, and notes what comes back.
type scheduler struct {
	assignment work.Assignment
	results    []secondhand.ChunkResult
	given      bool
	outcome    Outcome
}

func (s *scheduler) Sync(_ context.Context, _ string, req work.Request) (work.Reply, error) {
	o := &s.outcome
	note := func(p work.Progress) {
		o.Progress, o.Log = p.Note, o.Log+p.Log
		if p.Checkpoint != nil {
			o.Checkpoint = *p.Checkpoint
		}
	}
	for _, p := range req.Held {
		note(p)
	}
	for _, r := range req.Done {
		note(r.Progress)
		o.Ending, o.Result, o.Error, o.Permanent, o.Span, o.FailedRows = r.Ending, r.Result, r.Error, r.Permanent, r.Span, r.FailedRows
	}
	if s.given || req.Free == 0 {
		return work.Reply{}, nil
	}
	s.given = true
	return work.Reply{Assigned: []work.Assignment{s.assignment}}, nil
}

func (s *scheduler) Tries(context.Context, job.RunID, client.TryQuery) iter.Seq2[work.Try, error] {
	return func(yield func(work.Try, error) bool) {
		for _, r := range s.results {
			if !yield(work.Try{Chunk: r.Chunk, Try: 1, Span: &r.Span, Ending: job.EndSucceeded, Result: r.Result}, nil) {
				return
			}
		}
	}
}

func (s *scheduler) Job(context.Context, job.Ref) (job.Job, error) {
	return job.Job{}, errNoServer.At("", nil)
}

func (s *scheduler) Apply(context.Context, []job.Definition, bool) (wire.Applied, error) {
	return wire.Applied{}, errNoServer.At("", nil)
}
