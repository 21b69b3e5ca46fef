package board

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// cachedPostings bounds the cache, which is simply emptied when full.
const cachedPostings = 1000

var errNoFiles = problem.Template{Code: "crowd.unavailable", Message: "this installation keeps no crowd files", Fix: "use a range"}

// posting is what an attempt is to do. It never changes, so it stays off the board and is cached.
type posting struct {
	Job       job.Definition
	Run       job.RunID
	PlannedAt time.Time
	Key       string
	Params    *string
	Parents   []job.ParentResult
}

func postingKey(id job.RunID, attempt job.AttemptID) store.Key {
	return store.Key{Partition: boardKey(id).Partition, Sort: strconv.FormatInt(int64(attempt), 10)}
}

func (s *Service) posting(ctx context.Context, b *board) (*posting, error) {
	s.mu.Lock()
	p := s.postings[b.Attempt]
	s.mu.Unlock()
	if p != nil {
		return p, nil
	}
	r, err := store.Get[*posting](ctx, s.cfg.Store, postingKey(b.ID, b.Attempt))
	if err != nil || !r.Exists() {
		return nil, cmp.Or(err, fmt.Errorf("the definition of run %s has expired", b.ID))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.postings) >= cachedPostings {
		clear(s.postings)
	}
	s.postings[b.Attempt] = r.Value
	return r.Value, nil
}

func (s *Service) read(ctx context.Context, id job.RunID) (*board, error) {
	r, err := store.Get[board](ctx, s.cfg.Store, boardKey(id))
	r.Value.ID = id
	return &r.Value, err
}

// Check returns a problem if a range has too many chunks, or a job names a crowd file that its group cannot read.
func (s *Service) Check(ctx context.Context, d job.Definition) error {
	if d.Range != nil {
		span, _ := d.Range.Span()
		return new(board).cut(span, d.Range.Size, d.Range.Skip)
	}
	if d.Crowd == nil {
		return nil
	}
	if s.cfg.Files == nil {
		return errNoFiles.At("crowd", nil)
	}
	return s.cfg.Files.Check(ctx, d.Group, *d.Crowd)
}

// Call posts an attempt. A retry takes up the board of the attempt before, and so redoes only what is not done.
func (s *Service) Call(ctx context.Context, call job.Call) job.Outcome {
	if err := s.post(ctx, call); err != nil {
		return job.Outcome{Error: "post the run: " + err.Error(), Permanent: problem.All(err) != nil}
	}
	return job.Outcome{OK: true, Accepted: true}
}

func (s *Service) post(ctx context.Context, call job.Call) error {
	p := &posting{Job: *call.Job, Run: call.Run, PlannedAt: call.PlannedAt, Key: call.IdempotencyKey, Params: call.Params, Parents: call.Parents}
	fresh, err := s.read(ctx, call.Root)
	if err != nil {
		return err
	}
	if fresh.Attempt == 0 {
		err = s.lay(ctx, fresh, &p.Job)
	} else if old, oldErr := s.posting(ctx, fresh); oldErr != nil {
		err = oldErr
	} else {
		// The chunks are cut already, whatever the job says by now.
		k, was := &p.Job.Kind, old.Job.Kind
		k.Broadcast, k.Range, k.Dataflow, k.Crowd = was.Broadcast, was.Range, was.Dataflow, was.Crowd
	}
	if err != nil {
		return err
	}
	if err := s.storePosting(ctx, postingKey(call.Root, call.AttemptID), p); err != nil {
		return err
	}
	var overtaken bool
	b, err := s.change(ctx, call.Root, func(b *board) bool {
		switch b.Attempt {
		case call.AttemptID:
			return false
		case 0:
			*b = *fresh
		default:
			// The board that appeared meanwhile may be cut from another version of the file.
			if overtaken = fresh.Attempt == 0 && p.Job.Crowd != nil; overtaken {
				return false
			}
		}
		b.reopen(now())
		if b.Group, b.Attempt = p.Job.Group, call.AttemptID; !b.Steered {
			b.Limit = cmp.Or(p.Job.MaxRunning, job.MaxRunning)
		}
		if b.StartBy = 0; call.Origin == job.FromSchedule && p.Job.MaxLateness > 0 {
			b.StartBy = instant(call.PlannedAt.UnixNano()).add(p.Job.MaxLateness.Std())
		}
		b.review(&p.Job, now())
		return true
	})
	if err != nil {
		return err
	} else if overtaken {
		return errors.New("another attempt posted it first")
	}
	return s.publish(ctx, b, p)
}

// postingExpiry outlasts the board's. Tending a board that stays open renews it.
func (s *Service) postingExpiry() time.Time { return s.expiry().Add(7 * 24 * time.Hour) }

// storePosting has its crowd file last as long as the posting.
func (s *Service) storePosting(ctx context.Context, key store.Key, p *posting) error {
	if c := p.Job.Crowd; c != nil {
		if _, err := s.cfg.Files.Pin(ctx, p.Job.Group, *c, s.postingExpiry()); err != nil {
			return err
		}
	}
	return put(ctx, s.cfg.Store, key, s.postingExpiry(), p)
}

// lay cuts a new board's chunks.
func (s *Service) lay(ctx context.Context, b *board, d *job.Definition) (err error) {
	switch {
	case d.Range != nil:
		b.Finish = d.Range.Finish
		if span, given := d.Range.Span(); given {
			return b.cut(span, d.Range.Size, d.Range.Skip)
		}
		b.Waiting = []turn{{Chunk: work.SizeStep, Try: 1}}
		return nil
	case d.Crowd != nil:
		if err := s.Check(ctx, *d); err != nil {
			return err
		}
		// From here on the posting names one fixed version.
		pinned := *d.Crowd
		if pinned.File, err = s.cfg.Files.Pin(ctx, d.Group, pinned, s.postingExpiry()); err != nil {
			return err
		}
		d.Crowd = &pinned
		size := int64(d.Crowd.Batch)
		if d.Crowd.Rate > 0 {
			size = min(size, max(int64(float64(d.Crowd.Rate)*d.Crowd.Linger.Std().Seconds()), 1))
		}
		b.Rows.Total, b.Rows.Skipped, err = s.cfg.Files.Counts(ctx, d.Group, d.Crowd.File)
		return cmp.Or(err, b.cut(job.Span{To: b.Rows.Total - 1}, size, 0))
	case !d.Chunked():
		return b.cut(job.Span{}, 1, 0)
	}

	var shards, live int
	if d.Worker != nil {
		workers, err := s.Workers(ctx, d.Group)
		if err != nil {
			return err
		}
		live = len(slices.DeleteFunc(workers, func(w work.Worker) bool { return !slices.Contains(w.Tasks, d.Worker.Task) }))
	}
	if d.Dataflow != nil {
		shards = d.Dataflow.Shards
	} else if shards = cmp.Or(d.Broadcast.Shards, live); shards == 0 {
		return fmt.Errorf("no worker of group %s has the task %s", d.Group, d.Worker.Task)
	}
	if live > 1 {
		b.Share = (shards + live - 1) / live
	}
	return b.cut(job.Span{To: int64(shards - 1)}, 1, 0)
}

// Probe looks after an attempt's board, in case its own messages were lost.
func (s *Service) Probe(ctx context.Context, call job.Call) job.Liveness {
	b, err := s.tend(ctx, call.Root)
	switch {
	case err != nil:
		// A store that cannot be read says nothing about the workers.
		s.cfg.Log.Warn("a run's board cannot be tended", "run", call.Run, "error", err)
	case b.Attempt != call.AttemptID:
		return job.Gone
	}
	return job.Working
}

// Abort closes an attempt's board. Its workers find out with their next Sync.
func (s *Service) Abort(ctx context.Context, call job.Call) {
	if err := s.abort(ctx, call); err != nil {
		s.cfg.Log.Warn("a run's board stays open", "run", call.Run, "error", err)
	}
}

func (s *Service) abort(ctx context.Context, call job.Call) error {
	b, err := s.read(ctx, call.Root)
	if err != nil || !b.Open || b.Attempt != call.AttemptID {
		return err
	}
	// Nothing new may begin while the running tries are fenced.
	b, err = s.change(ctx, b.ID, func(b *board) bool {
		b.Paused = b.Paused || b.Attempt == call.AttemptID
		return b.Attempt == call.AttemptID
	})
	if err != nil || b.Attempt != call.AttemptID {
		return err
	}
	p, err := s.posting(ctx, b)
	if err != nil {
		return err
	}
	records := make([]*record, len(b.Leases))
	err = fanout.Each(width, b.Leases, func(i int, l lease) (err error) {
		records[i], err = s.end(ctx, b, p, l, work.Result{Ending: work.Released, Error: "the run was stopped"})
		return err
	})
	if err != nil {
		return err
	}
	b, err = s.change(ctx, b.ID, func(b *board) bool {
		if !b.Open || b.Attempt != call.AttemptID {
			return false
		}
		for _, r := range records {
			b.apply(r, &p.Job, now())
		}
		b.close(job.EndCanceled, "the attempt was canceled", now())
		return true
	})
	if err != nil {
		return err
	}
	return s.cfg.Store.Delete(ctx, notice(b, p), store.Any)
}
