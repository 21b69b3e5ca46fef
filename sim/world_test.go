package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// maxSkew bounds each clock's error, so two clocks differ by under a second.
	maxSkew = 450 * time.Millisecond
	// The limits of the tick and API functions.
	tickTimeout = 2 * time.Minute
	apiTimeout  = 29 * time.Second
	// quietTicks without a message mean that the system has settled, which it must within longestSettling.
	quietTicks      = 3
	longestSettling = 3 * time.Hour
)

var pace = engine.LambdaPace

// world is one installation: its table, queues, processes, targets and users.
type world struct {
	scenario
	ctx   context.Context
	tasks sync.WaitGroup
	// observer reads the table with no faults and no delay.
	observer *engine.Engine
	table    *memory.Store
	index    *memory.Store

	mu        sync.Mutex
	processes []*process
	lanes     map[queue.Lane]*lane
	indexed   map[store.Key]*indexed
	// busy counts messages and accepted work that are under way, and stirred is when it last changed.
	busy    int
	stirred time.Time
	journal
}

// process is one engine with its own clock and caches.
type process struct {
	*engine.Engine
	number  int
	skew    time.Duration
	ctx     context.Context
	kill    context.CancelFunc
	crashed bool
}

// actor is what an operation is made for: one message, tick or request, in one process.
type actor struct {
	*process
	name string
	dice dice
	// life ends with a crash or at the deadline. The engine may go on running, but nothing it does takes effect.
	life  context.Context
	began time.Time
	hops  int
}

type actorKey struct{}

func actorOf(ctx context.Context) *actor {
	a, _ := ctx.Value(actorKey{}).(*actor)
	return a
}

func (a *actor) dead() bool { return a.life.Err() != nil }

// killed reports whether the actor's process crashed or its deadline came, rather than the world ending.
func (a *actor) killed() bool { return a.crashed || errors.Is(a.life.Err(), context.DeadlineExceeded) }

func (a *actor) context() context.Context { return context.WithValue(a.life, actorKey{}, a) }

// simulate plays a scenario to its end. It must be called in a synctest bubble.
func simulate(s scenario, trace func(string)) *world {
	time.Sleep(time.Until(s.start.Add(-prelude)))
	ctx, stop := context.WithCancel(context.Background())
	w := &world{
		scenario: s, ctx: ctx, table: memory.NewStore(), index: memory.NewStore(), journal: newJournal(trace),
		lanes: map[queue.Lane]*lane{queue.Fast: {}, queue.Slow: {}}, indexed: map[store.Key]*indexed{},
	}
	w.beats = []time.Time{time.Now()} // the first gap begins with the installation
	w.observer = w.open(engine.Config{Store: w.table})
	for i := range s.processes {
		w.processes = append(w.processes, w.boot(i))
	}
	w.tasks.Go(w.tick)
	w.tasks.Go(w.sabotage)
	w.play()
	w.settle()
	w.mu.Lock()
	stop()
	w.mu.Unlock()
	w.tasks.Wait()
	return w
}

func (w *world) open(cfg engine.Config) *engine.Engine {
	cfg.Pace, cfg.Log = pace, slog.New(slog.DiscardHandler)
	e := engine.New(cfg)
	if err := e.Open(context.Background()); err != nil {
		panic(err)
	}
	return e
}

func (w *world) boot(number int) *process {
	p := &process{number: number, skew: w.dice.of("skew").n(int64(number)).span(-w.skew, w.skew)}
	p.ctx, p.kill = context.WithCancel(w.ctx)
	p.Engine = w.open(engine.Config{Store: faultyStore{w}, Queue: faultyQueue{w}, Targets: targets{w}, Now: p.now})
	return p
}

func (p *process) now() time.Time { return time.Now().Add(p.skew) }

// crash kills a process with all its invocations, and starts another in its place.
func (w *world) crash(p *process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.ctx.Err() == nil {
		w.logf("process %d crashes", p.number)
		w.count["crashes"]++
		p.crashed = true
		p.kill()
		w.processes[p.number] = w.boot(p.number)
	}
}

// invoke runs a function in some process, and reports whether it lived to return.
func (w *world) invoke(name string, d dice, timeout time.Duration, function func(*actor)) bool {
	if w.blackout.holds(time.Now()) {
		return false
	}
	w.mu.Lock()
	p := pick(d.of("process"), w.processes...)
	w.mu.Unlock()
	life, end := context.WithTimeout(p.ctx, timeout)
	defer end()
	function(&actor{process: p, name: name, dice: d, life: life, began: time.Now()})
	return life.Err() == nil
}

// strikes decides whether a fault happens. None does once the scenario is over.
func (w *world) strikes(fault string, d dice, p float64) bool {
	if p == 0 || !d.of(fault).chance(p) || !time.Now().Before(w.end) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count[fault]++
	return true
}

// after runs a task later, unless the world has ended by then.
func (w *world) after(wait time.Duration, task func()) {
	time.AfterFunc(wait, func() {
		w.mu.Lock()
		live := w.ctx.Err() == nil
		if live {
			w.tasks.Add(1)
		}
		w.mu.Unlock()
		if live {
			defer w.tasks.Done()
			task()
		}
	})
}

func sleep(ctx context.Context, wait time.Duration) bool {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// tick is EventBridge: once a minute, anywhere in the minute, or twice, or not at all.
func (w *world) tick() {
	for ok := true; ok; ok = sleep(w.ctx, pace.Tick) {
		minute := w.dice.of("tick").now()
		copies := w.tickers
		if w.strikes("missing ticks", minute, w.missingTicks) {
			continue
		} else if w.strikes("doubled ticks", minute, w.doubledTicks) {
			copies++
		}
		var late time.Duration
		if w.strikes("late ticks", minute, w.lateTicks) {
			late = minute.span(0, 65*time.Second)
		}
		for i := range copies {
			d := minute.n(int64(i))
			w.after(late+d.span(0, 50*time.Millisecond), func() {
				w.invoke("tick", d, tickTimeout, func(a *actor) { _ = a.Tick(a.context()) }) // the next tick is the retry
			})
		}
	}
}

// sabotage makes the crashes that come at a time rather than at a write.
func (w *world) sabotage() {
	kill := func(at time.Time, number int) {
		w.after(time.Until(at), func() {
			w.mu.Lock()
			p := w.processes[number]
			w.mu.Unlock()
			w.crash(p)
		})
	}
	for i := range w.kills {
		d := w.dice.of("kill").n(int64(i))
		kill(w.start.Add(d.span(0, w.end.Sub(w.start))), d.of("victim").between(0, w.scenario.processes-1))
	}
	if !w.blackout.from.IsZero() {
		for number := range w.scenario.processes {
			kill(w.blackout.from, number)
		}
	}
}

// stir notes that work has begun or ended. The caller holds the lock.
func (w *world) stir(change int) { w.busy, w.stirred = w.busy+change, time.Now() }

func (w *world) settle() {
	time.Sleep(time.Until(w.end))
	for began := time.Now(); ; {
		time.Sleep(pace.Tick)
		w.mu.Lock()
		quiet := w.busy == 0 && min(time.Since(w.stirred), time.Since(began)) >= quietTicks*pace.Tick
		endless := !quiet && time.Since(began) > longestSettling
		if endless {
			w.breach(everyRunEnds, "still busy %s after the last fault", longestSettling)
		}
		w.mu.Unlock()
		if quiet || endless {
			return
		}
	}
}

// period is a stretch of true time.
type period struct{ from, to time.Time }

func (p period) holds(t time.Time) bool { return !t.Before(p.from) && t.Before(p.to) }

// journal is what happened, as seen from outside the engine.
type journal struct {
	calls []*call
	// beats are the times of the ticks that reached the table.
	beats     []time.Time
	lives     map[job.ID]*life
	requests  []*request
	sightings map[job.RunID]*sighting
	breaches  []string
	// count tallies faults and outcomes, to show what the seeds covered.
	count map[string]int
	// digest sums up every operation and its instant.
	digest dice
	trace  func(string)
}

func newJournal(trace func(string)) journal {
	return journal{lives: map[job.ID]*life{}, sightings: map[job.RunID]*sighting{}, count: map[string]int{}, trace: trace}
}

func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }

func (j *journal) logf(format string, args ...any) {
	if j.trace != nil {
		j.trace(clock(time.Now()) + " " + fmt.Sprintf(format, args...))
	}
}

func (j *journal) breach(p promise, format string, args ...any) {
	j.breaches = append(j.breaches, string(p)+": "+fmt.Sprintf(format, args...))
}
