// Package secondhand is the Go SDK: declare a task and its job beside the handler, and run a worker.
//
//	var settle = secondhand.NewTask[Region]("settle")
//
//	w, err := secondhand.NewWorker(secondhand.Config{})
//	settle.Handle(w, func(ctx context.Context, run *secondhand.Run[Region]) error { ... })
//	settle.Declare(w, secondhand.Job{Schedule: "0 0 2 * * ?"}, Region{Code: "eu"})
//	err = w.Run(ctx)
//
// A chunk runs at least once. Make its effects happen once by recording Run.Key with them.
package secondhand

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/bell"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

const (
	envURL   = "SECONDHAND_URL"
	envKey   = "SECONDHAND_API_KEY"
	envGroup = "SECONDHAND_GROUP"
)

var (
	errUnset     = problem.Template{Code: "worker.unset", Message: "{env} is not set", Fix: "set it, or give the value in code"}
	errNoTasks   = problem.Template{Code: "worker.no_tasks", Message: "the worker has no handlers", Fix: "call a task's Handle before Run"}
	errTaskTwice = problem.Template{Code: "task.duplicate", Message: "the task {task} has two handlers", Fix: "rename or remove one"}
	errNoHandler = problem.Template{Code: "task.no_handler", Message: "the task {task} has no {what}", Fix: "give it one"}
)

// Scheduler is what a worker needs of the server. A *client.Client is one.
type Scheduler interface {
	work.Syncer
	Job(context.Context, job.Ref) (job.Job, error)
	Apply(ctx context.Context, defs []job.Definition, dryRun bool) (wire.Applied, error)
	Tries(context.Context, job.RunID, client.TryQuery) iter.Seq2[work.Try, error]
}

// Config sets a worker up. The zero value reads the environment.
type Config struct {
	// URL and Key default to SECONDHAND_URL and SECONDHAND_API_KEY. The key needs the role worker in the group.
	URL, Key string
	// Scheduler, if set, is used instead of URL and Key.
	Scheduler Scheduler
	// Group defaults to SECONDHAND_GROUP, and then to the group named default.
	Group string
	// Name must be unique among running workers. The default is host-pid-random.
	Name string
	// Defaults fills in what each declared job leaves unset, as Job.With does.
	Defaults Job
	// Slots is how many chunks the worker holds at once, of all jobs. The default is 256.
	Slots int
	// Grace is how long running chunks may go on once the worker is told to stop. The default is 25s; negative means none.
	Grace time.Duration
	// Log takes the worker's own messages. The default is slog.Default().
	Log *slog.Logger

	// Admit, if set, lowers Slots under load.
	Admit func(slots int) (int, work.Load)
	// WaitForBell is how an idle worker waits when the scheduler is on AWS. The default waits on the group's SQS queue.
	WaitForBell func(context.Context, work.Bell) error
	// UntilIdle makes the worker return once it holds nothing and gets nothing.
	UntilIdle bool
}

// Worker runs handlers. Give it all its handlers and jobs first; mistakes in them are returned when it starts.
type Worker struct {
	cfg      Config
	handlers map[string]handler
	declared []job.Definition
	faults   problem.List
}

// NewClient returns a client for the whole API. An empty url or key is read from SECONDHAND_URL or SECONDHAND_API_KEY.
func NewClient(url, key string) (*client.Client, error) {
	url, key = cmp.Or(url, os.Getenv(envURL)), cmp.Or(key, os.Getenv(envKey))
	switch {
	case url == "":
		return nil, errUnset.At("url", problem.Args{"env": envURL})
	case key == "":
		return nil, errUnset.At("key", problem.Args{"env": envKey})
	}
	return client.New(client.Config{URL: url, Token: key})
}

// NewWorker returns a worker with no handlers. It makes no request, and a worker never opens a port.
func NewWorker(cfg Config) (*Worker, error) {
	if cfg.Scheduler == nil {
		c, err := NewClient(cfg.URL, cfg.Key)
		if err != nil {
			return nil, err
		}
		cfg.Scheduler = c
	}
	cfg.Group = cmp.Or(cfg.Group, os.Getenv(envGroup), job.DefaultGroup)
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	if cfg.WaitForBell == nil {
		cfg.WaitForBell = bell.Wait
	}
	return &Worker{cfg: cfg, handlers: map[string]handler{}}, nil
}

// Run registers the declared jobs and works until ctx ends or SIGTERM or SIGINT comes. It then drains and returns nil.
// A second signal ends the process at once.
func (w *Worker) Run(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)
	err := w.Register(ctx)
	if err == nil {
		return w.Work(ctx)
	}
	if ctx.Err() != nil && problem.All(err) == nil {
		return nil // It was stopped while it waited for the scheduler.
	}
	return err
}

// Work is Run without registering and without signals. It may be called again once it has returned.
func (w *Worker) Work(ctx context.Context) error {
	if err := w.check(); err != nil {
		return err
	}
	return runner.Run(ctx, runner.Config{
		Syncer: w.cfg.Scheduler, Group: w.cfg.Group, Name: w.cfg.Name, Tasks: slices.Sorted(maps.Keys(w.handlers)),
		Slots: w.cfg.Slots, Grace: w.cfg.Grace, Log: w.cfg.Log, Handle: w.handle,
		Admit: w.cfg.Admit, WaitForBell: w.cfg.WaitForBell, UntilIdle: w.cfg.UntilIdle,
	})
}

func (w *Worker) check() error {
	if len(w.handlers) == 0 && len(w.faults) == 0 {
		return errNoTasks.At("", nil)
	}
	return w.faults.Err()
}

func (w *Worker) add(task string, h handler) {
	w.faults = append(w.faults, job.CheckName("task", task)...)
	if _, twice := w.handlers[task]; twice {
		w.faults = append(w.faults, errTaskTwice.At("task", problem.Args{"task": task}))
	}
	w.handlers[task] = h
}

func (w *Worker) require(task, what string, given bool) {
	if !given {
		w.faults = append(w.faults, lacks(task, what))
	}
}

func lacks(task, what string) *problem.Error {
	return errNoHandler.At("task", problem.Args{"task": task, "what": what})
}

func (w *Worker) handle(ctx context.Context, c *runner.Chunk) work.Result {
	h, known := w.handlers[c.Task]
	if !known {
		return failure(c, lacks(c.Task, "handler in this worker"))
	}
	if got := kindOfChunk(c.Assignment); got != h.kind {
		return failure(c, Permanent(mismatch(c.Job, c.Task, got, h.kind)))
	}
	result, err := h.do(ctx, c)
	if err != nil {
		failed := failure(c, err)
		failed.Result = result.Result
		return failed
	}
	result.Ending = job.EndSucceeded
	return result
}

func mismatch(name, task string, got, want kind) *problem.Error {
	return errKind.At("", problem.Args{"job": name, "task": task, "got": string(got), "want": string(want)})
}
