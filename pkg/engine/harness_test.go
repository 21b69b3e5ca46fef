package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var (
	// start is when each test begins, a Monday morning. Tests name seconds by their distance from it.
	start      = time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)
	everything = engine.Scope{All: true}
)

// rig is a scheduler on fakes and a fake clock.
type rig struct {
	*testing.T
	*engine.Engine
	ctx   context.Context
	store *probe
	queue *memory.Queue
	pace  engine.Pace
	stop  func()

	mu     sync.Mutex
	calls  []called
	events []job.Event
	fleet  fleet
	answer func(context.Context, job.Call) job.Outcome
}

type called struct {
	job.Call
	at   time.Time
	lane queue.Lane
}

type laneKey struct{}

func scenario(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		r := &rig{T: t, ctx: t.Context(), queue: memory.NewQueue(), pace: engine.LambdaPace}
		r.store = &probe{Store: memory.NewStore(), queue: r.queue}
		r.boot()
		defer func() { r.stop() }()
		time.Sleep(100 * time.Millisecond)
		test(r)
	})
}

// boot starts a process. Its stop drains it.
func (r *rig) boot() {
	e := engine.New(engine.Config{Store: r.store, Queue: r.store, Targets: r, Executors: &r.fleet, Observer: r, Pace: r.pace, Log: slog.New(slog.DiscardHandler)})
	r.Engine = e
	r.must(e.Open(r.ctx))
	r.must(e.Beat(r.ctx))
	receiving, stopReceiving := context.WithCancel(r.ctx)
	working, interrupt := context.WithCancel(r.ctx)
	var wg sync.WaitGroup
	for _, lane := range []queue.Lane{queue.Fast, queue.Slow} {
		wg.Go(func() {
			r.queue.Consume(receiving, lane, func(_ context.Context, body string) error {
				return e.Handle(context.WithValue(working, laneKey{}, lane), body)
			})
		})
	}
	wg.Go(func() {
		for receiving.Err() == nil {
			_ = e.Tick(receiving) // some tests break the store
			select {
			case <-receiving.Done():
			case <-time.After(r.pace.Tick):
			}
		}
	})
	r.stop = func() {
		stopReceiving()
		e.Drain()
		defer time.AfterFunc(30*time.Second, interrupt).Stop()
		wg.Wait()
		interrupt()
	}
}

func (r *rig) Call(ctx context.Context, c job.Call) job.Outcome {
	r.mu.Lock()
	lane, _ := ctx.Value(laneKey{}).(queue.Lane)
	r.calls = append(r.calls, called{c, time.Now(), lane})
	answer := r.answer
	r.mu.Unlock()
	if time.Now().Before(c.PlannedAt) {
		r.Errorf("run %s was called early, at %s", c.Run, time.Now())
	}
	if answer == nil {
		return job.Outcome{OK: true, Status: 200, Response: "pong"}
	}
	return answer(ctx, c)
}

func (r *rig) Check(context.Context, job.Definition) error { return nil }

func (r *rig) Saving(context.Context, job.Definition) error { return nil }

func (r *rig) Notice(_ context.Context, event job.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
	return nil
}

// heard lists the distinct events as "job:kind:state", with a star for a job that fires rarely.
func (r *rig) heard() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var list []string
	for _, e := range r.events {
		list = append(list, fmt.Sprintf("%s:%s:%s%s", e.Job.Name, e.Kind, e.Run.State, map[bool]string{true: "*"}[e.Rare]))
	}
	return slices.Compact(slices.Sorted(slices.Values(list)))
}

func (r *rig) apply(defs ...job.Definition) {
	r.Helper()
	_, err := r.Apply(r.ctx, defs, false)
	r.must(err)
}

func (r *rig) answerWith(answer func(context.Context, job.Call) job.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func taking(d time.Duration) func(context.Context, job.Call) job.Outcome {
	return func(ctx context.Context, _ job.Call) job.Outcome {
		select {
		case <-time.After(d):
			return job.Outcome{OK: true}
		case <-ctx.Done():
			return job.Outcome{Error: ctx.Err().Error()}
		}
	}
}

func failing(context.Context, job.Call) job.Outcome { return job.Outcome{Status: 500, Error: "boom"} }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func def(name, schedule string) job.Definition {
	return job.Definition{Name: name, Timing: job.Timing{Schedule: schedule}, Target: job.Target{HTTP: &job.HTTP{URL: "http://target.test/" + name}}}
}

func ref(name string) job.Ref { return job.Ref{Group: job.DefaultGroup, Name: name} }

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func at(n float64) time.Time { return start.Add(seconds(n)) }

func (r *rig) until(n float64) { time.Sleep(time.Until(at(n))) }

func (r *rig) save(d job.Definition) job.Saved {
	r.Helper()
	saved, err := r.Save(r.ctx, d, engine.SaveOptions{})
	r.must(err)
	return saved
}

func (r *rig) callsOf(name string) []called {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c called) bool { return name != "" && c.Job.Name != name })
}

// planned lists the planned seconds of a job's calls.
func (r *rig) planned(name string) []int {
	var list []int
	for _, c := range r.callsOf(name) {
		list = append(list, int(c.PlannedAt.Sub(start).Seconds()))
	}
	return list
}

// list follows a query through all its pages, and returns the runs oldest first.
func (r *rig) list(q engine.RunQuery) []job.Run {
	r.Helper()
	if q.Scope.Groups == nil {
		q.Scope = everything
	}
	var runs []job.Run
	for {
		page, err := r.Runs(r.ctx, q)
		r.must(err)
		if runs, q.Cursor = append(runs, page.Items...), page.Next; q.Cursor == "" {
			slices.Reverse(runs)
			return runs
		}
	}
}

// history sums up a job's runs as "second:state" or "second:state/reason".
func (r *rig) history(name string) string {
	r.Helper()
	var words []string
	for _, run := range r.list(engine.RunQuery{Job: ref(name)}) {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%.0f:%s/%s", run.PlannedAt.Sub(start).Seconds(), run.State, run.Reason), "/"))
	}
	return strings.Join(words, " ")
}

// checkReports compares the reports with a recount of the log. The jobs must be at rest.
func (r *rig) checkReports() {
	r.Helper()
	time.Sleep(2 * r.pace.Tick)
	want := map[string]job.Counts{}
	for _, run := range r.list(engine.RunQuery{Limit: engine.MaxPage}) {
		day := run.PlannedAt.Format(time.DateOnly)
		counts := want[day]
		counts.Count(run.State, max(run.Fires, 1))
		want[day] = counts
	}
	days, err := r.Report(r.ctx, everything, start.AddDate(0, 0, -7), time.Now())
	r.must(err)
	for _, d := range days {
		equal(r, "report of "+d.Day, d.Counts, want[d.Day])
	}
}

func equal[T any](r *rig, what string, got, want T) {
	r.Helper()
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		r.Errorf("%s:\n got %s\nwant %s", what, g, w)
	}
}

func span(from, through, step int) []int {
	var list []int
	for n := from; n <= through; n += step {
		list = append(list, n)
	}
	return list
}

// operations counts what the engine asks of the store and queue.
type operations struct{ Gets, Puts, IndexWrites, Deletes, Ranges, Rows, Messages int }

// probe counts operations, and can hold them up.
type probe struct {
	store.Store
	queue queue.Sender

	mu      sync.Mutex
	count   operations
	blocked time.Time
}

func (p *probe) note(count func(*operations)) {
	p.mu.Lock()
	count(&p.count)
	blocked := p.blocked
	p.mu.Unlock()
	time.Sleep(time.Until(blocked))
}

func (p *probe) take() (count operations) {
	p.note(func(o *operations) { count, *o = *o, operations{} })
	return count
}

func (p *probe) blockUntil(t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blocked = t
}

func (p *probe) Get(ctx context.Context, key store.Key) (store.Item, error) {
	p.note(func(o *operations) { o.Gets++ })
	return p.Store.Get(ctx, key)
}

func (p *probe) Put(ctx context.Context, item store.Item, expect store.Version) error {
	old, _ := p.Store.Get(ctx, item.Key)
	p.note(func(o *operations) {
		o.Puts++
		for i, entry := range item.Index {
			for _, key := range []store.Key{entry, old.Index[i]} {
				if entry != old.Index[i] && key != (store.Key{}) {
					o.IndexWrites++
				}
			}
		}
	})
	return p.Store.Put(ctx, item, expect)
}

func (p *probe) Delete(ctx context.Context, key store.Key, expect store.Version) error {
	p.note(func(o *operations) { o.Deletes++ })
	return p.Store.Delete(ctx, key, expect)
}

func (p *probe) Range(ctx context.Context, r store.Range) ([]store.Item, error) {
	items, err := p.Store.Range(ctx, r)
	p.note(func(o *operations) { o.Ranges, o.Rows = o.Ranges+1, o.Rows+len(items) })
	return items, err
}

func (p *probe) Lookup(ctx context.Context, index store.Index, r store.Range) ([]store.Entry, error) {
	entries, err := p.Store.Lookup(ctx, index, r)
	p.note(func(o *operations) { o.Ranges, o.Rows = o.Ranges+1, o.Rows+len(entries) })
	return entries, err
}

func (p *probe) Send(ctx context.Context, messages ...queue.Message) error {
	p.note(func(o *operations) { o.Messages += len(messages) })
	return p.queue.Send(ctx, messages...)
}
