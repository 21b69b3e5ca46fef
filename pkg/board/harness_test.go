package board_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

var quiet = slog.New(slog.DiscardHandler)

// rig is the real scheduler and real worker loops, on fakes and a fake clock.
type rig struct {
	*testing.T
	*scheduler.Scheduler
	ctx   context.Context
	tasks sync.WaitGroup
	cloud *cloud

	mu    sync.Mutex
	began []begun
}

type begun struct {
	work.Assignment
	worker string
	at     time.Time
}

// numbered is a crowd file whose reference is its number of rows.
type numbered struct{}

func (n numbered) Check(ctx context.Context, group string, c job.Crowd) error {
	_, _, err := n.Counts(ctx, group, c.File)
	return err
}

func (numbered) Pin(_ context.Context, _ string, c job.Crowd, _ time.Time) (string, error) {
	return c.File, nil
}

func (numbered) Counts(_ context.Context, _, ref string) (rows, skipped int64, err error) {
	_, err = fmt.Sscan(ref, &rows)
	return rows, 3, err
}

func (numbered) CheckEmpty(context.Context, string) error { return nil }

func (numbered) Rows(_ context.Context, _, _ string, span job.Span) (rows []work.Row, _ error) {
	for n := span.From; n <= span.To; n++ {
		rows = append(rows, work.Row{Number: n})
	}
	return rows, nil
}

func scenario(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)))
		ctx, stop := context.WithCancel(t.Context())
		q := memory.NewQueue()
		r := &rig{T: t, ctx: ctx, cloud: &cloud{Store: memory.NewStore(), queue: q}}
		var err error
		r.Scheduler, err = scheduler.Open(ctx, scheduler.Config{
			Store: r.cloud, Queue: r.cloud, Pace: engine.LambdaPace, Files: numbered{}, Log: quiet,
			Outside: &scheduler.Outside{Client: outbound.New(outbound.Options{}), Secrets: secret.New(memory.NewStore())},
		})
		r.must(err)
		for _, lane := range []queue.Lane{queue.Fast, queue.Slow} {
			r.tasks.Go(func() { q.Consume(ctx, lane, r.Handle) })
		}
		r.tasks.Go(func() {
			for ; ctx.Err() == nil; nap(ctx, time.Minute) {
				_ = r.Tick(ctx) // it fails only as the test ends
			}
		})
		defer r.tasks.Wait()
		defer stop()
		test(r)
	})
}

func nap(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		r.Errorf("%s:\n got %s\nwant %s", what, g, w)
	}
}

type handler func(context.Context, *runner.Chunk) work.Result

func taking(d time.Duration) handler {
	return func(ctx context.Context, _ *runner.Chunk) work.Result {
		if !nap(ctx, d) {
			return work.Result{Ending: job.EndFailed, Error: "cut short"}
		}
		return work.Result{Ending: job.EndSucceeded}
	}
}

// worker is a worker loop behind a link that can be cut.
type worker struct {
	rig   *rig
	drain func()

	mu  sync.Mutex
	cut bool
}

func (w *worker) setCut(cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cut = cut
}

func (w *worker) isCut() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cut
}

func (w *worker) Sync(ctx context.Context, group string, req work.Request) (work.Reply, error) {
	if !w.isCut() {
		if reply, err := w.rig.Boards.Sync(ctx, group, req); !w.isCut() {
			return reply, err
		}
	}
	return work.Reply{}, fmt.Errorf("%s is cut off", req.Worker)
}

func (r *rig) worker(name string, handle handler) *worker {
	ctx, drain := context.WithCancel(r.ctx)
	w := &worker{rig: r, drain: drain}
	r.tasks.Go(func() {
		// A worker that is cut off cannot say goodbye, which is an error of no interest.
		_ = runner.Run(ctx, runner.Config{
			Syncer: w, Group: job.DefaultGroup, Name: name, Tasks: []string{"task"}, Log: quiet,
			Handle: func(ctx context.Context, c *runner.Chunk) work.Result {
				r.mu.Lock()
				r.began = append(r.began, begun{c.Assignment, name, time.Now()})
				r.mu.Unlock()
				return handle(ctx, c)
			},
		})
	})
	synctest.Wait()
	return w
}

func (r *rig) begun() []begun {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.began)
}

func workerJob(kind job.Kind) job.Definition {
	return job.Definition{Name: "j", Kind: kind, Target: job.Target{Worker: &job.Worker{Task: "task"}}}
}

func (r *rig) start(d job.Definition) job.Run {
	r.Helper()
	_, err := r.Save(r.ctx, d, engine.SaveOptions{})
	r.must(err)
	run, err := r.RunNow(r.ctx, d.Ref(), engine.RunRequest{})
	r.must(err)
	synctest.Wait()
	return run
}

// ended waits for a run to end.
func (r *rig) ended(run job.Run) job.Run {
	r.Helper()
	for began := time.Now(); !run.State.Final(); time.Sleep(100 * time.Millisecond) {
		var err error
		run, err = r.Engine.Run(r.ctx, run.ID)
		r.must(err)
		if time.Since(began) > 5*time.Hour {
			r.Fatalf("run %s does not end: %+v", run.ID, r.status(run))
		}
	}
	return run
}

func (r *rig) status(run job.Run) work.Status {
	r.Helper()
	st, err := r.Boards.Status(r.ctx, run)
	r.must(err)
	return st
}

func (r *rig) steer(run job.Run, to work.Steering) {
	r.Helper()
	_, err := r.Boards.Steer(r.ctx, run, to)
	r.must(err)
}
