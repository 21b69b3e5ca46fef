package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
)

// Each task's argument is how long an item waits.
var (
	taskClock = secondhand.NewTask[time.Duration]("clock")
	taskWait  = secondhand.NewTask[time.Duration]("wait")
	taskIdle  = secondhand.NewTask[time.Duration]("idle")
)

// beWorker is this program under -worker.
func beWorker() error {
	w, err := secondhand.NewWorker(secondhand.Config{})
	if err != nil {
		return err
	}
	type run = secondhand.Run[time.Duration]
	type handler = secondhand.RangeHandler[time.Duration]
	taskClock.HandleRange(w, handler{Chunk: func(_ context.Context, r *run, _ job.Span) error {
		r.SetResult(time.Now().Format(time.RFC3339Nano))
		return nil
	}})
	taskWait.HandleRange(w, handler{Chunk: func(_ context.Context, r *run, items job.Span) error {
		for range items.To - items.From + 1 {
			time.Sleep(r.Args)
		}
		return nil
	}})
	taskIdle.HandleCrowd(w, func(context.Context, *run, *secondhand.Batch) error { return nil })
	return w.Run(context.Background())
}

// crew is a server and its worker processes.
type crew struct {
	*server
	data    string
	workers []*exec.Cmd
}

// withCrew lends a new server with one worker.
func withCrew(ctx context.Context, o options, use func(*crew) error) (err error) {
	c := &crew{}
	if c.data, err = os.MkdirTemp(o.dir, "secondhand-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(c.data)
	if c.server, err = startServer(ctx, o.binary, c.data); err != nil {
		return err
	}
	defer func() {
		for _, w := range c.workers {
			_ = w.Process.Signal(syscall.SIGTERM) // if it has already gone, Wait says how
			err = errors.Join(err, w.Wait())
		}
		err = errors.Join(err, c.stop())
	}()
	if err := c.grow(ctx, 1); err != nil {
		return err
	}
	return use(c)
}

// grow adds workers until n are live.
func (c *crew) grow(ctx context.Context, n int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for len(c.workers) < n {
		w := exec.Command(self, "-worker")
		w.Env, w.Stderr = c.workerEnv, os.Stderr
		if err := w.Start(); err != nil {
			return err
		}
		c.workers = append(c.workers, w)
	}
	return await(ctx, "the workers", func() (bool, error) {
		live, err := c.client.Workers(ctx, job.DefaultGroup)
		return len(live) == n, err
	})
}

// start saves a job and runs it, and says when the run was asked for.
func (c *crew) start(ctx context.Context, name string, task secondhand.Task[time.Duration], wait time.Duration, kind job.Kind) (job.RunID, time.Time, error) {
	d := job.Definition{Name: name, Group: job.DefaultGroup, Target: job.Target{Worker: &job.Worker{Task: task.Name()}}, Kind: kind}
	if _, err := c.client.CreateJob(ctx, d); err != nil {
		return "", time.Time{}, err
	}
	asked := time.Now()
	run, err := task.RunNow(ctx, c.client, d.Ref(), wait)
	return run.ID, asked, err
}

// time runs a job, and times it from the request until the API shows its success.
func (c *crew) time(ctx context.Context, name string, task secondhand.Task[time.Duration], wait time.Duration, kind job.Kind) (job.RunID, time.Duration, error) {
	id, asked, err := c.start(ctx, name, task, wait, kind)
	if err == nil {
		err = c.awaitEnd(ctx, id, job.Succeeded)
	}
	return id, time.Since(asked), err
}

func (c *crew) awaitEnd(ctx context.Context, id job.RunID, want job.State) error {
	return await(ctx, "a run's end", func() (bool, error) {
		run, err := c.client.Run(ctx, id)
		if err == nil && run.State.Final() && run.State != want {
			err = fmt.Errorf("%s: %w: the run %s: %s", run.Job, errUnsound, run.State, run.Message)
		}
		return run.State == want, err
	})
}

// firstResult returns the result of the run's first chunk, once it has one.
func (c *crew) firstResult(ctx context.Context, id job.RunID) (result string, err error) {
	err = await(ctx, "the first chunk", func() (bool, error) {
		tries, err := client.Collect(c.client.Tries(ctx, id, client.TryQuery{}), 1)
		if faults := problem.All(err); len(faults) > 0 && faults[0].Kind == problem.NotFound {
			return false, nil // the run has not begun
		}
		if len(tries) > 0 {
			result = tries[0].Result
		}
		return len(tries) > 0, err
	})
	return result, err
}

// await looks often, since its return stops a clock.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	for {
		ok, err := done()
		if err == nil && !ok {
			err = sleep(ctx, 10*time.Millisecond)
		}
		if err != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
		if ok {
			return nil
		}
	}
}
