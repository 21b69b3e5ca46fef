package alert_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert"
	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// start is when each test begins.
var start = time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)

// rig is the real engine with alerts, on fakes and a fake clock.
type rig struct {
	*testing.T
	*engine.Engine
	alerts *alert.Service
	store  *faulty

	mu     sync.Mutex
	target func(job.Call) job.Outcome
	// refuse stands for the channels' services.
	refuse func(ctx context.Context, channel string) error
	sent   map[string][]sent
}

type sent struct {
	notify.Message
	at time.Duration
}

func scenario(t *testing.T, pace engine.Pace, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		table, q, log := memory.NewStore(), memory.NewQueue(), slog.New(slog.DiscardHandler)
		r := &rig{T: t, store: &faulty{Store: table, queue: q}, sent: map[string][]sent{}}
		r.alerts = alert.New(alert.Config{Store: r.store, Queue: r.store, Jobs: r, Sender: post{r}, Pace: pace, PublicURL: "https://jobs.test", Log: log})
		r.Engine = engine.New(engine.Config{Store: table, Queue: q, Targets: r, Observer: r.alerts, Pace: pace, Log: log})
		r.must(r.Open(t.Context()))
		ctx, stop := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		defer wg.Wait()
		defer stop()
		wg.Go(func() { q.Consume(ctx, queue.Fast, r.Handle) })
		wg.Go(func() {
			q.Consume(ctx, queue.Slow, func(ctx context.Context, body string) error {
				if !alert.Owns(body) {
					return r.Handle(ctx, body)
				}
				_ = r.alerts.Handle(ctx, body) // as on AWS, redelivery is too slow to count on
				return nil
			})
		})
		wg.Go(func() {
			for ctx.Err() == nil {
				if err := errors.Join(r.Tick(ctx), r.alerts.Tick(ctx)); err != nil && ctx.Err() == nil && !errors.Is(err, errFault) {
					t.Error(err)
				}
				select {
				case <-ctx.Done():
				case <-time.After(pace.Tick):
				}
			}
		})
		time.Sleep(100 * time.Millisecond)
		test(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) Check(context.Context, job.Definition) error { return nil }

func (r *rig) Call(_ context.Context, c job.Call) job.Outcome {
	r.mu.Lock()
	target := r.target
	r.mu.Unlock()
	return target(c)
}

func (r *rig) answer(target func(job.Call) job.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
}

// failWhile fails the runs for whose planned second, counted from start, bad is true.
func (r *rig) failWhile(bad func(second int) bool) {
	r.answer(func(c job.Call) job.Outcome {
		if bad(int(c.PlannedAt.Sub(start).Seconds())) {
			return job.Outcome{Error: "boom", Permanent: true}
		}
		return job.Outcome{OK: true}
	})
}

func always(int) bool { return true }
func never(int) bool  { return false }

func (r *rig) refuseWith(refuse func(ctx context.Context, channel string) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refuse = refuse
}

// post is the Sender. A channel's URL or host is its name.
type post struct{ *rig }

func (post) Check(context.Context, string, notify.Channel) error { return nil }

func (p post) Send(ctx context.Context, _ string, c notify.Channel, m notify.Message) error {
	p.mu.Lock()
	refuse := p.refuse
	p.mu.Unlock()
	var name string
	switch {
	case c.Webhook != nil:
		name = c.Webhook.URL
	case c.Email != nil:
		name = c.Email.Host
	default:
		name = c.DingTalk.URL
	}
	if refuse != nil {
		if err := refuse(ctx, name); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent[name] = append(p.sent[name], sent{m, time.Since(start)})
	return nil
}

func anyone(alerting.ChannelSettings) error { return nil }

func ref(name string) job.Ref { return job.ParseRef(name, job.DefaultGroup) }

func (r *rig) channel(name string, s alerting.ChannelSettings) {
	r.Helper()
	if s.Kind() == "" {
		s.Webhook = &channel.Webhook{URL: name}
	}
	_, err := r.alerts.SetChannel(r.Context(), ref(name), s, anyone)
	r.must(err)
}

// ops adds the default channel that most tests listen to.
func (r *rig) ops() { r.channel("ops", alerting.ChannelSettings{Default: true}) }

func (r *rig) status(name string) alerting.ChannelStatus {
	r.Helper()
	c, err := r.alerts.Channel(r.Context(), ref(name))
	r.must(err)
	return c.Status
}

func def(name, schedule string, alerts job.Alerts) job.Definition {
	return job.Definition{Name: name, Timing: job.Timing{Schedule: schedule}, Target: job.Target{HTTP: &job.HTTP{URL: "http://target.test/"}}, Alerts: &alerts}
}

func (r *rig) save(defs ...job.Definition) {
	r.Helper()
	_, err := r.Apply(r.Context(), defs, false)
	r.must(err)
}

func until(d time.Duration) { time.Sleep(time.Until(start.Add(d))) }

func (r *rig) messages(channel string) []sent {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.sent[channel])
}

// want checks that a channel got one message for each text, which it holds.
func (r *rig) want(channel string, texts ...string) []sent {
	r.Helper()
	got := r.messages(channel)
	var words []string
	for _, m := range got {
		words = append(words, fmt.Sprintf("%v %s | %s", m.at, m.Title, strings.Join(m.Lines, " | ")))
	}
	if !slices.EqualFunc(words, texts, strings.Contains) {
		r.Fatalf("%s got:\n%s\nwant %q", channel, strings.Join(words, "\n"), texts)
	}
	return got
}

func (r *rig) incidents() []alerting.Incident {
	r.Helper()
	var all []alerting.Incident
	for cursor := ""; ; {
		page, err := r.alerts.Incidents(r.Context(), engine.Scope{All: true}, cursor, 0)
		r.must(err)
		if all, cursor = append(all, page.Items...), page.Next; cursor == "" {
			return all
		}
	}
}

var errFault = errors.New("injected fault")

// faulty is the alerts' store and queue. It counts operations, and can fail writes before or after they take effect.
type faulty struct {
	store.Store
	queue         queue.Sender
	reads, writes atomic.Int64

	mu   sync.Mutex
	dice *rand.Rand
}

func (f *faulty) shake(dice *rand.Rand) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dice = dice
}

func (f *faulty) write(do func() error) error {
	f.writes.Add(1)
	roll := -1
	f.mu.Lock()
	if f.dice != nil {
		roll = f.dice.IntN(8)
	}
	f.mu.Unlock()
	switch roll {
	case 0:
		return errFault
	case 1:
		_ = do()
		return errFault
	}
	return do()
}

func (f *faulty) Get(ctx context.Context, key store.Key) (store.Item, error) {
	f.reads.Add(1)
	return f.Store.Get(ctx, key)
}

func (f *faulty) Range(ctx context.Context, r store.Range) ([]store.Item, error) {
	f.reads.Add(1)
	return f.Store.Range(ctx, r)
}

func (f *faulty) Put(ctx context.Context, item store.Item, expect store.Version) error {
	return f.write(func() error { return f.Store.Put(ctx, item, expect) })
}

func (f *faulty) Delete(ctx context.Context, key store.Key, expect store.Version) error {
	return f.write(func() error { return f.Store.Delete(ctx, key, expect) })
}

func (f *faulty) Send(ctx context.Context, messages ...queue.Message) error {
	return f.write(func() error { return f.queue.Send(ctx, messages...) })
}
