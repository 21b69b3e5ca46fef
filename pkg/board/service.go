// Package board lets workers share a run with no leader. A run is posted as one item that counts its chunks
// and lists those that are leased, so nothing is stored for a chunk until it begins.
//
// The end of a try is a record put if absent, by its worker or by whoever finds its lease expired. The first
// wins, and the board is then changed to agree with it.
package board

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// Runs is the engine, which is told when a board closes.
type Runs interface {
	Conclude(ctx context.Context, id job.AttemptID, ending job.Ending, outcome job.Outcome) error
}

// Caller makes the calls of chunked HTTP and Lambda jobs.
type Caller interface {
	CallChunk(ctx context.Context, d *job.Definition, params *string, a work.Assignment) work.Result
}

// Bell wakes idle workers where a Sync cannot be held open.
type Bell interface {
	// Ring wakes up to n of a group's workers.
	Ring(ctx context.Context, group string, n int) error
	// Offer says where a group's workers wait.
	Offer(ctx context.Context, group string) (*work.Bell, error)
}

// Files holds crowd files.
type Files interface {
	// Check returns a problem if a group's job cannot have this file.
	Check(ctx context.Context, group string, c job.Crowd) error
	// Pin returns the reference of rows that stay as they are until a time. Given that reference, it keeps them longer.
	Pin(ctx context.Context, group string, c job.Crowd, until time.Time) (ref string, err error)
	// Counts returns a problem if the file is unknown or not ready.
	Counts(ctx context.Context, group, ref string) (rows, skipped int64, err error)
	// Rows returns the rows with the numbers of a span.
	Rows(ctx context.Context, group, ref string, span job.Span) ([]work.Row, error)
}

// Config is what a Service works with. Bell and Files may be nil.
type Config struct {
	Store     store.Store
	Queue     queue.Sender
	Runs      Runs
	Caller    Caller
	Bell      Bell
	Files     Files
	Retention time.Duration
	Log       *slog.Logger
}

// Service is one process's view of the boards.
type Service struct {
	cfg  Config
	seed maphash.Seed
	// gates take this process's writers of a board one at a time, since all but one would lose the race.
	gates    [64]chan struct{}
	draining chan struct{}
	drain    func()

	mu       sync.Mutex
	postings map[job.AttemptID]*posting
	// announced is when each worker's presence was last stored.
	announced map[store.Key]time.Time
	// news is closed when this process posts work.
	news chan struct{}
}

// New returns a Service.
func New(cfg Config) *Service {
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	s := &Service{
		cfg: cfg, seed: maphash.MakeSeed(), draining: make(chan struct{}), news: make(chan struct{}),
		postings: map[job.AttemptID]*posting{}, announced: map[store.Key]time.Time{},
	}
	for i := range s.gates {
		s.gates[i] = make(chan struct{}, 1)
	}
	s.drain = sync.OnceFunc(func() { close(s.draining) })
	return s
}

// Drain ends held Syncs, and makes this process take no further chunks of its own.
func (s *Service) Drain() { s.drain() }

func (s *Service) drained() bool {
	select {
	case <-s.draining:
		return true
	default:
		return false
	}
}

// instant is a time in Unix nanoseconds.
type instant int64

func now() instant { return instant(time.Now().UnixNano()) }

func (i instant) add(d time.Duration) instant { return i + instant(d) }

func (i instant) time() time.Time { return time.Unix(0, int64(i)).UTC().Truncate(time.Millisecond) }

func (s *Service) expiry() time.Time { return time.Now().Add(s.cfg.Retention) }

type boardRecord = store.Record[board]

func boardKey(id job.RunID) store.Key {
	return store.Key{Partition: "board#" + string(id), Sort: "board"}
}

// chunkSort orders a range's two steps before its chunks.
func chunkSort(chunk int64) string { return fmt.Sprintf("%013d", chunk-work.FinishStep) }

// change applies a change, which reports whether there is anything to write. A missing board is the zero value.
func (s *Service) change(ctx context.Context, id job.RunID, change func(*board) bool) (*board, error) {
	gate := s.gates[maphash.String(s.seed, string(id))%uint64(len(s.gates))]
	select {
	case gate <- struct{}{}:
		defer func() { <-gate }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r, err := store.Update(ctx, s.cfg.Store, boardKey(id), func(r *boardRecord) error {
		if r.Value.ID = id; !change(&r.Value) {
			return store.ErrUnchanged
		}
		if r.Expires = (time.Time{}); !r.Value.Open {
			r.Expires = s.expiry()
		}
		return nil
	})
	return &r.Value, err
}

// width is how many store operations one Sync has in flight.
const width = 256

func put[T any](ctx context.Context, s store.Store, key store.Key, expires time.Time, value T) error {
	return store.Save(ctx, s, &store.Record[T]{Meta: store.Meta{Key: key, Version: store.Any, Expires: expires}, Value: value})
}
