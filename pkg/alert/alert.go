// Package alert tells people of jobs' trouble, in few messages.
//
// A job's trouble is counted in its incident. When that opens or closes, a note goes in the outbox of each
// channel that hears the job. An outbox holds one note for each job, and is sent as summaries by slow-lane messages.
package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// width is how many store operations a bulk step has in flight.
	width = 32
	// pageSize is how many items a range reads at a time.
	pageSize = 500
	// maxText bounds the errors that are stored.
	maxText = 300
)

// Jobs reads jobs and their runs. *engine.Engine has it.
type Jobs interface {
	Job(ctx context.Context, ref job.Ref) (job.Job, error)
	Runs(ctx context.Context, q engine.RunQuery) (job.Page[job.Run], error)
}

// Sender checks channels and sends to them. *notify.Sender has it.
type Sender interface {
	Check(ctx context.Context, group string, c notify.Channel) error
	Send(ctx context.Context, group string, c notify.Channel, m notify.Message) error
}

// Config is what a Service works with.
type Config struct {
	// Store and Queue are the engine's.
	Store store.Store
	Queue queue.Sender
	Jobs  Jobs
	// Sender may be nil in a process that only ticks.
	Sender Sender
	Pace   engine.Pace
	// PublicURL is where people reach the API. Without it, messages have no link.
	PublicURL string
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Service is one process's view of the alerts. It is an engine.Observer.
type Service struct {
	cfg   Config
	store store.Store
	cache channelCache
}

// New returns a service.
func New(cfg Config) *Service {
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	return &Service{cfg: cfg, store: cfg.Store, cache: channelCache{turn: make(chan struct{}, 1)}}
}

// Tick looks for recoveries and overdue successes, and wakes the outboxes whose message was lost. It sends no alert.
func (s *Service) Tick(ctx context.Context) error {
	// What does not fit waits for the next tick, which this one must not hold up.
	bounded, cancel := context.WithTimeout(ctx, s.cfg.Pace.Tick/2)
	defer cancel()
	var g errgroup.Group
	g.Go(func() error { return s.wakeOverdue(bounded) })
	g.Go(func() error { return s.visit(bounded, openIncidents, "", s.review) })
	g.Go(func() error { return s.visit(bounded, dueWatches, dueBy(now()), s.checkWatch) })
	err := g.Wait()
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		s.cfg.Log.Warn("some alert checks wait for the next tick")
	} else if err != nil {
		return fmt.Errorf("check alerts: %w", err)
	}
	return nil
}

// visit calls do for each item in a part of the Work index. The order is random, so that short ticks starve none.
func (s *Service) visit(ctx context.Context, list store.Shards, through string, do func(context.Context, store.Key) error) error {
	var keys []store.Key
	for entry, err := range list.Entries(ctx, s.store, store.Work, store.Range{Through: through, Limit: pageSize}) {
		if err != nil {
			return err
		}
		keys = append(keys, entry.Item)
	}
	rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return fanout.Each(width, keys, func(_ int, key store.Key) error { return do(ctx, key) })
}

func now() time.Time { return time.Now().UTC() }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// sortKey orders jobs and channels by group and name: a space sorts before all that a name can hold.
func sortKey(ref job.Ref) string { return ref.Group + " " + ref.Name }

func refOf(sort string) job.Ref {
	group, name, _ := strings.Cut(sort, " ")
	return job.Ref{Group: group, Name: name}
}

// dueEntry is an item's place in a list by time.
func dueEntry(list store.Shards, due time.Time, ref job.Ref) store.Key {
	return store.Key{Partition: list.Partition(hash(sortKey(ref))), Sort: fmt.Sprintf("%011d %s", due.Unix(), sortKey(ref))}
}

func dueBy(t time.Time) string { return fmt.Sprintf("%011d %s", t.Unix(), store.Top) }

func hash(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}

// clip makes text one short line.
func clip(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
