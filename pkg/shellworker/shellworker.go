// Package shellworker is a worker whose tasks are the shell commands that its own configuration names.
package shellworker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/admission"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/bell"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

// streamPause is the wait of a streaming dataflow after an empty fetch.
const streamPause = time.Second

// Worker runs the tasks of a Config that came from Load.
type Worker struct {
	Config
	Syncer work.Syncer
	// Log is slog.Default() if nil.
	Log *slog.Logger
}

// Run works until ctx ends, and then drains. Once abort ends, running commands are killed and their chunks released.
func (w Worker) Run(ctx, abort context.Context) error {
	if errNoShell != nil {
		return errNoShell
	}
	cfg := runner.Config{
		Syncer: w.Syncer, Group: w.Group, Tasks: w.Names(), Slots: w.Slots, Grace: time.Duration(w.Grace), WaitForBell: bell.Wait, Log: w.Log,
		Handle: func(ctx context.Context, c *runner.Chunk) work.Result {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(abort, cancel)()
			result, err := w.handle(ctx, c)
			switch {
			case err == nil:
			case abort.Err() != nil:
				result = work.Result{Ending: work.Released}
			default:
				result.Ending, result.Error = job.EndFailed, err.Error()
			}
			return result
		},
	}
	if w.Admission != nil {
		cfg.Admit = admission.New(*w.Admission).Admit
	}
	return runner.Run(ctx, cfg)
}

func (w Worker) handle(ctx context.Context, c *runner.Chunk) (work.Result, error) {
	task, known := w.Tasks[c.Task]
	switch {
	case !known:
		return work.Result{}, fmt.Errorf("this worker's file does not name the task %q", c.Task)
	case strings.ContainsRune(c.Params, 0):
		return work.Result{Permanent: true}, errors.New("the params hold a NUL byte, which no environment variable can")
	case c.Dataflow != nil:
		return task.flow(ctx, c)
	}
	answer, err := task.execute(ctx, c.Assignment, c)
	result := work.Result{Ending: job.EndSucceeded, Result: job.Clip(answer, work.MaxResult)}
	switch {
	case err != nil:
	case c.Chunk == work.SizeStep:
		result.Span, err = readSpan(answer)
	default:
		result.FailedRows, err = target.FailedRows(answer, c.Rows)
	}
	return result, err
}

// readSpan reads the answer to a range's size step.
func readSpan(answer string) (*job.Span, error) {
	var said struct{ Total, From, To *int64 }
	switch err := json.Unmarshal([]byte(answer), &said); {
	case err == nil && said.Total != nil && *said.Total >= 0 && said.From == nil && said.To == nil:
		return &job.Span{To: *said.Total - 1}, nil
	case err == nil && said.Total == nil && said.From != nil && said.To != nil:
		return &job.Span{From: *said.From, To: *said.To}, nil
	}
	return nil, fmt.Errorf(`the size step wrote %.100q to $%s; write {"total":N} or {"from":A,"to":B}, or give the job a total`, answer, resultVariable)
}

// flow runs the command once for each fetch of a dataflow. Its answer is the new checkpoint, and none means an empty fetch.
func (t Task) flow(ctx context.Context, c *runner.Chunk) (work.Result, error) {
	for a := c.Assignment; ; {
		answer, err := t.execute(ctx, a, c)
		var pause <-chan time.Time
		switch {
		case err != nil:
			return work.Result{}, err
		case answer != "":
			if err := c.SaveCheckpoint(ctx, answer); err != nil {
				return work.Result{}, err
			}
			a.Checkpoint = answer
		case !a.Dataflow.Streaming:
			return work.Result{Ending: job.EndSucceeded}, nil
		default:
			pause = time.After(streamPause)
		}
		if pause != nil {
			select {
			case <-pause:
			case <-c.Yielding():
			case <-ctx.Done():
				return work.Result{}, context.Cause(ctx)
			}
		}
		select {
		case <-c.Yielding():
			return work.Result{Ending: work.Released}, nil
		default:
		}
	}
}
