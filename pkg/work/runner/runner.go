// Package runner is the worker loop: it claims chunks, keeps their leases, and reports how they ended.
package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// Defaults of Config.
const (
	DefaultSlots = 256
	DefaultGrace = 25 * time.Second
)

const (
	// longPoll leaves half of a lease, which counts from when its call was sent, to renew it in.
	longPoll = work.LeaseTime / 2
	// pollGap spaces long polls that come back early with nothing.
	pollGap      = 250 * time.Millisecond
	gatherPolls  = 200
	firstBackoff = 100 * time.Millisecond
	// lastWords is how long after the grace time a worker tries to reach the scheduler.
	lastWords = 3 * time.Second
	// stopTime is how long a handler gets to return once its context has ended.
	stopTime = 2 * time.Second
)

// Config says what a worker does.
type Config struct {
	Syncer work.Syncer
	Group  string
	// Name must be unique to this call of Run. The default is host-pid-random.
	Name  string
	Tasks []string
	// Slots is how many chunks it holds at once: DefaultSlots if zero, and work.MaxLeases at most.
	Slots int
	// Handle does one try. The runner fills in the result's Progress.
	// The context ends on revoke, timeout, a lost lease, or the end of Grace.
	Handle func(context.Context, *Chunk) work.Result
	// Admit, if set, is given Slots before each Sync, and says how many chunks the worker may hold in all.
	Admit func(slots int) (int, work.Load)
	// WaitForBell returns when the bell rings or the context ends. Without it, an idle worker that is offered a bell polls.
	WaitForBell func(context.Context, work.Bell) error
	// UntilIdle makes Run return once it holds nothing and gets nothing, unless work is to be ready within work.LeaseTime.
	UntilIdle bool
	// Grace is how long running chunks may go on in a drain: DefaultGrace if zero, and no time if negative.
	Grace time.Duration
	// Log is slog.Default() if nil.
	Log *slog.Logger
}

type runner struct {
	Config
	// wake asks for a Sync now.
	wake     chan struct{}
	handlers sync.WaitGroup

	// mu guards what follows, and the state of every Chunk.
	mu sync.Mutex
	// chunks holds each chunk until its handler has returned and the scheduler needs no more word of it.
	chunks  map[work.Lease]*Chunk
	leaving bool
}

// Run works until ctx ends, and then drains: it takes nothing new, signals Yielding, waits up to Grace, and
// releases what is left. It outlasts a scheduler that is down. It returns an error if the scheduler refuses
// it, or if it leaves with results that it could not deliver.
func Run(ctx context.Context, cfg Config) error {
	cfg.Group = cmp.Or(cfg.Group, job.DefaultGroup)
	cfg.Name = cmp.Or(cfg.Name, defaultName())
	cfg.Slots = min(cmp.Or(max(cfg.Slots, 0), DefaultSlots), work.MaxLeases)
	cfg.Grace = max(cmp.Or(cfg.Grace, DefaultGrace), 0)
	cfg.Log = cmp.Or(cfg.Log, slog.Default()).With("worker", cfg.Name)
	r := &runner{Config: cfg, wake: make(chan struct{}, 1), chunks: map[work.Lease]*Chunk{}}

	ctx, leave := context.WithCancel(ctx)
	alive, end := context.WithCancel(context.WithoutCancel(ctx))
	var drainer sync.WaitGroup
	drainer.Go(func() { r.drain(ctx, alive, end) })
	err := r.loop(ctx, alive, leave)
	end()
	leave()
	drainer.Wait()
	r.awaitHandlers()
	return err
}

func defaultName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return fmt.Sprintf("%.40s-%d-%s", cmp.Or(host, "worker"), os.Getpid(), strings.ToLower(rand.Text()[:6]))
}

// loop makes one Sync at a time. ctx ends when the drain starts, and alive when its time is up.
func (r *runner) loop(ctx, alive context.Context, leave func()) error {
	var (
		failures int
		retry    time.Duration
	)
	for alive.Err() == nil {
		c := r.prepare(ctx.Err() != nil, retry)
		reply, err := r.send(ctx, alive, c, failures)
		switch {
		case err == nil:
		case refused(err):
			return fmt.Errorf("sync with the scheduler: %w", err)
		case c.Wait > 0 && ctx.Err() != nil:
			continue
		case c.last && len(c.Done) == 0:
			return nil // The scheduler forgets a silent worker by itself.
		default:
			if failures++; failures == 1 {
				r.Log.Warn("cannot reach the scheduler; trying again", "error", err)
			}
			sleep(alive, min(firstBackoff<<min(failures-1, 4), work.RenewEvery/2))
			continue
		}
		if failures > 0 {
			r.Log.Info("reached the scheduler again")
		}
		failures, retry = 0, time.Duration(reply.Retry)
		idle := r.accept(alive, c, reply)
		switch {
		case c.last:
			return nil
		case idle && r.UntilIdle && (retry <= 0 || retry > work.LeaseTime):
			leave()
		default:
			r.rest(ctx, alive, c, reply, idle)
		}
	}
	if n := r.undelivered(); n > 0 {
		return fmt.Errorf("left with the results of %d chunks undelivered; they will run again", n)
	}
	return nil
}

func (r *runner) send(ctx, alive context.Context, c *call, failures int) (work.Reply, error) {
	if c.Wait == 0 {
		ctx = alive
	}
	// A call that hangs leaves time for another within the lease. A slow scheduler gets longer on the next.
	limit := work.LeaseTime / 2
	if failures > 0 {
		limit = work.LeaseTime
	}
	ctx, cancel := context.WithTimeout(ctx, limit+time.Duration(c.Wait))
	defer cancel()
	return r.Syncer.Sync(ctx, r.Group, c.Request)
}

// refused reports whether the same call would fail again.
func refused(err error) bool {
	problems := problem.All(err)
	return len(problems) > 0 && problems[0].Kind != problem.TooMany && problems[0].Kind != problem.Conflict
}

// rest returns when the next Sync is due.
func (r *runner) rest(ctx, alive context.Context, c *call, reply work.Reply, idle bool) {
	retry := time.Duration(reply.Retry)
	sooner := func(d time.Duration) time.Duration {
		if retry > 0 {
			return min(d, retry)
		}
		return d
	}
	pause := sooner(time.Until(c.sent.Add(work.RenewEvery)))
	switch {
	case !idle || c.Free == 0 || r.UntilIdle:
	case reply.Bell != nil && r.WaitForBell != nil && (retry <= 0 || retry > work.RenewEvery):
		waiting, cancel := context.WithTimeout(ctx, sooner(work.IdleEvery))
		defer cancel()
		err := r.WaitForBell(waiting, *reply.Bell)
		if err == nil || waiting.Err() != nil {
			return
		}
		r.Log.Warn("cannot wait on the bell; polling", "error", err)
	case reply.Bell != nil:
	case c.Wait == 0:
		return
	case retry <= 0:
		pause = time.Until(c.sent.Add(pollGap))
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-r.wake:
		r.gather()
	case <-alive.Done():
	}
}

// gather gives chunks that are about to end a moment to share the next Sync, which costs far more than that.
func (r *runner) gather() {
	for range gatherPolls {
		r.mu.Lock()
		running := false
		for _, c := range r.chunks {
			running = running || c.running
		}
		r.mu.Unlock()
		if !running {
			return
		}
		runtime.Gosched()
	}
}

func (r *runner) syncNow() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *runner) drain(ctx, alive context.Context, end func()) {
	<-ctx.Done()
	r.mu.Lock()
	r.leaving = true
	for _, c := range r.chunks {
		c.yield()
	}
	r.mu.Unlock()
	r.syncNow()

	sleep(alive, r.Grace)
	r.mu.Lock()
	for _, c := range r.chunks {
		c.end(work.Result{Ending: work.Released}, ErrDrained)
	}
	r.mu.Unlock()
	sleep(alive, lastWords)
	end()
}

// awaitHandlers lets handlers clean up, but one that ignores its context does not keep the process.
func (r *runner) awaitHandlers() {
	returned := make(chan struct{})
	go func() {
		r.handlers.Wait()
		close(returned)
	}()
	select {
	case <-returned:
	case <-time.After(stopTime):
		r.Log.Warn("leaving handlers that have not returned")
	}
}

func (r *runner) undelivered() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.chunks {
		if !c.closed && c.result != nil && c.result.Ending != work.Released {
			n++
		}
	}
	return n
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
