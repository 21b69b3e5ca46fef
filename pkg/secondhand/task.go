package secondhand

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

var (
	errKind = problem.Template{Code: "task.kind", Message: "{job} is a {got} job, but the task {task} has a {want} handler", Fix: "change the job's kind or the handler"}
	errArgs = problem.Template{Code: "task.args", Message: "the arguments do not fit the task {task}: {cause}", Fix: "change the job's params or the task's type"}
)

// Task is a named piece of code with arguments of type A. They travel as JSON, or as they are if A is string.
type Task[A any] struct{ name string }

// NoArgs is the argument type of a task that takes none.
type NoArgs = struct{}

// NewTask names a task. Jobs refer to it by that name.
func NewTask[A any](name string) Task[A] { return Task[A]{name} }

// Name returns the task's name.
func (t Task[A]) Name() string { return t.name }

// Handle makes w run the task's stand-alone runs and broadcast shards. An error fails the try, which is then retried.
func (t Task[A]) Handle(w *Worker, handle func(context.Context, *Run[A]) error) {
	w.require(t.name, "handler", handle != nil)
	w.add(t.name, handler{kind: kindWhole, do: t.typed(func(ctx context.Context, run *Run[A], _ *work.Result) error {
		return handle(ctx, run)
	})})
}

// Params returns args as the text of a job's or a run's params.
func (t Task[A]) Params(args A) (string, error) {
	if text, ok := any(&args).(*string); ok {
		return *text, nil
	}
	data, err := json.Marshal(args)
	if err != nil {
		return "", t.badArgs(err)
	}
	return string(data), nil
}

// RunNow starts a job of this task outside its schedule, with other arguments. It does not wait for the run.
func (t Task[A]) RunNow(ctx context.Context, c *client.Client, ref job.Ref, args A) (job.Run, error) {
	params, err := t.Params(args)
	if err != nil {
		return job.Run{}, err
	}
	return c.RunNow(ctx, ref, client.RunOptions{Params: &params})
}

func (t Task[A]) decode(params string) (args A, err error) {
	if text, ok := any(&args).(*string); ok {
		*text = params
		return args, nil
	}
	if strings.TrimSpace(params) == "" {
		return args, nil
	}
	if err := json.Unmarshal([]byte(params), new(A)); err != nil {
		return args, Permanent(t.badArgs(err))
	}
	// A misspelt field must not pass for an unset one. It is worth a retry, since a newer worker may know it.
	strict := json.NewDecoder(strings.NewReader(params))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&args); err != nil {
		return args, t.badArgs(err)
	}
	return args, nil
}

func (t Task[A]) badArgs(cause error) *problem.Error {
	return errArgs.At("params", problem.Args{"task": t.name, "cause": cause.Error()})
}

// handler is a task's code with its argument type hidden.
type handler struct {
	kind kind
	do   func(context.Context, *runner.Chunk) (work.Result, error)
	// sizes and finishes say which optional steps a range has.
	sizes, finishes bool
}

func (t Task[A]) typed(do func(context.Context, *Run[A], *work.Result) error) func(context.Context, *runner.Chunk) (work.Result, error) {
	return func(ctx context.Context, c *runner.Chunk) (result work.Result, err error) {
		args, err := t.decode(c.Params)
		if err != nil {
			return result, err
		}
		run := newRun(c, args)
		err = do(ctx, run, &result)
		result.Result = run.resultText()
		return result, err
	}
}

// kind is the sort of handler that a job needs.
type kind string

const (
	kindWhole    kind = "stand-alone or broadcast"
	kindRange    kind = "range"
	kindDataflow kind = "dataflow"
	kindCrowd    kind = "crowd"
)

func kindOfChunk(a work.Assignment) kind {
	return kindOf(a.Span != nil || a.Chunk < 0, a.Dataflow != nil, len(a.Rows) > 0)
}

func kindOf(isRange, isDataflow, isCrowd bool) kind {
	switch {
	case isRange:
		return kindRange
	case isDataflow:
		return kindDataflow
	case isCrowd:
		return kindCrowd
	}
	return kindWhole
}
