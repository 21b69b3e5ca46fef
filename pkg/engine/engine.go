// Package engine is the scheduler: it plans fires, runs them and keeps their records, on any store and queue.
//
// A job's head orders its fires, and swapping it claims one. A slot lists the runs of one second and
// stays open until they have ended, so the sweep finds whatever a crash drops. Messages only wake slots:
// any of them may come twice, late or never.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Format is the version of the stored data that this code reads and writes.
const Format = 1

// DefaultRetention is how long ended runs are kept unless Config says otherwise.
const DefaultRetention = 30 * day

// Targets calls and checks what jobs point at.
type Targets interface {
	// Call makes exactly one call, and returns soon after ctx ends.
	Call(ctx context.Context, call job.Call) job.Outcome
	// Check returns a problem.List for a target that can never be called.
	Check(ctx context.Context, d job.Definition) error
}

// Executors looks after supervised attempts, which XXL-JOB executors or workers accept and send no heartbeats for.
// The attempts themselves go through Targets.
type Executors interface {
	// Count returns how many executors a broadcast would reach.
	Count(ctx context.Context, call job.Call) (int, error)
	// Probe asks call.Worker whether it is still at work.
	Probe(ctx context.Context, call job.Call) job.Liveness
	// Abort tells call.Worker to stop. A failure is not repeated.
	Abort(ctx context.Context, call job.Call)
	// Salvage clears up after an attempt that did not succeed, as by copying its log. It is called at least once for each.
	Salvage(ctx context.Context, call job.Call)
}

// Observer hears of jobs and runs, for alerts. A failed call is repeated.
type Observer interface {
	// Check returns problems with a definition's alerts.
	Check(ctx context.Context, d job.Definition) error
	// Saving is called before a checked definition is stored, which may yet fail.
	Saving(ctx context.Context, d job.Definition) error
	// Notice must be quick, and must have stored what it needs when it returns.
	Notice(ctx context.Context, event job.Event) error
}

// Pace fits the engine to how often and how reliably it is ticked.
type Pace struct {
	// Tick is how often Engine.Tick must be called.
	Tick time.Duration
	// Ahead is how far a tick makes sure that fires are queued.
	Ahead time.Duration
	// Refill is the step to which that is rounded up, so that one cursor write serves many runs.
	Refill time.Duration
	// Outage is the gap between ticks beyond which catch-up rules apply.
	Outage time.Duration
	// Overdue is how long a slot may go unattended before the sweep sends it again.
	Overdue time.Duration
}

var (
	// LambdaPace outlasts one lost tick, and keeps Ahead plus Refill within SQS's 15 minutes.
	LambdaPace = Pace{Tick: time.Minute, Ahead: 4 * time.Minute, Refill: 10 * time.Minute, Outage: 3 * time.Minute, Overdue: 15 * time.Second}
	// EmbeddedPace is for a process that ticks itself, and calls Beat every second.
	EmbeddedPace = Pace{Tick: 5 * time.Second, Ahead: 40 * time.Second, Refill: 2 * time.Minute, Outage: 61 * time.Second, Overdue: 3 * time.Second}
)

// Config is what an Engine works with.
type Config struct {
	Store store.Store
	Queue queue.Sender
	// Targets may be nil in a process that only ticks.
	Targets Targets
	// Executors may be nil where no job has an executor as its target.
	Executors Executors
	// Observer may be nil.
	Observer Observer
	Pace     Pace
	// Retention is how long ended runs are kept. Zero means DefaultRetention.
	Retention time.Duration
	// Log defaults to slog.Default().
	Log *slog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
}

// Engine is one process's view of the scheduler. Any number of them can share a store and queue.
type Engine struct {
	cfg          Config
	store        store.Store
	installation string
	specs        specCache
	pulse        pulseCache
	refilling    turnstile
	pooling      [16]turnstile
	rush         rush
	draining     chan struct{}
	drain        func()
}

// New returns an engine. Call Open before anything else.
func New(cfg Config) *Engine {
	cfg.Retention = cmp.Or(cfg.Retention, DefaultRetention)
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	e := &Engine{cfg: cfg, store: cfg.Store, refilling: newTurnstile(), draining: make(chan struct{})}
	e.pulse.turnstile = newTurnstile()
	for i := range e.pooling {
		e.pooling[i] = newTurnstile()
	}
	e.drain = sync.OnceFunc(func() { close(e.draining) })
	return e
}

type stamp struct {
	Format       int    `json:"format"`
	Installation string `json:"installation"`
}

var stampKey = store.Key{Partition: "system", Sort: "format"}

// Open stamps a new store with its format, and refuses one that a newer release wrote.
func (e *Engine) Open(ctx context.Context) error {
	var fresh bool
	r, err := store.Update(ctx, e.store, stampKey, func(r *store.Record[stamp]) error {
		if fresh = !r.Exists(); !fresh {
			return store.ErrUnchanged
		}
		r.Value = stamp{Format: Format, Installation: rand.Text()[:12]}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the data's format: %w", err)
	}
	if r.Value.Format > Format {
		return fmt.Errorf("the data has format version %d, and this release reads up to version %d; run a newer release", r.Value.Format, Format)
	}
	if e.installation = r.Value.Installation; !fresh {
		return nil
	}
	// An outage can begin before the first tick.
	return e.Beat(ctx)
}

// Drain makes handlers take no new work. They return once their calls have ended.
func (e *Engine) Drain() { e.drain() }

// width is how many store operations a bulk step has in flight: enough to batch, too few to crowd out claims.
const width = 128

// turnstile is a mutex whose wait can be given up.
type turnstile chan struct{}

func newTurnstile() turnstile { return make(turnstile, 1) }

func (t turnstile) enter(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turnstile) leave() { <-t }
