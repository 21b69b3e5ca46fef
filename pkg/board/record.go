package board

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	// keptReason keeps the failed rows of a full batch within an item.
	keptReason = 250
	keptNote   = 100
	// mostLogParts bounds the log of one try. Its last part is always kept.
	mostLogParts = 10_000
)

// record is how a try ended.
type record struct {
	Chunk      int64             `cbor:"1,keyasint"`
	Try        int               `cbor:"2,keyasint"`
	Worker     string            `cbor:"3,keyasint"`
	Started    instant           `cbor:"4,keyasint"`
	Ended      instant           `cbor:"5,keyasint"`
	Ending     job.Ending        `cbor:"6,keyasint"`
	Note       string            `cbor:"7,keyasint,omitempty"`
	Result     string            `cbor:"8,keyasint,omitempty"`
	Error      string            `cbor:"9,keyasint,omitempty"`
	Permanent  bool              `cbor:"10,keyasint,omitempty"`
	Span       *job.Span         `cbor:"11,keyasint,omitempty"`
	FailedRows []work.RowFailure `cbor:"12,keyasint,omitempty"`
}

// mark lists a chunk that failed for good, with the try that would redo it.
type mark struct {
	Next    turn          `cbor:"1,keyasint"`
	Attempt job.AttemptID `cbor:"2,keyasint"`
}

// checkpoint is how far a shard of a dataflow has come.
type checkpoint struct {
	Try  int    `cbor:"1,keyasint"`
	Text string `cbor:"2,keyasint"`
}

// tries spreads a board's records, since one partition takes only 1,000 writes a second.
func tries(id job.RunID) store.Shards { return store.Shards{Name: "try#" + string(id), Count: 8} }

func trySort(chunk int64, try int) string { return fmt.Sprintf("%s%07d", chunkSort(chunk), try) }

func tryKey(id job.RunID, chunk int64, try int) store.Key {
	return store.Key{Partition: tries(id).Partition(uint64(chunk)), Sort: trySort(chunk, try)}
}

func chunkKey(kind string, id job.RunID, chunk int64) store.Key {
	return store.Key{Partition: kind + "#" + string(id), Sort: chunkSort(chunk)}
}

func markKey(id job.RunID, chunk int64) store.Key { return chunkKey("failed", id, chunk) }

func logPartition(id job.RunID) string { return "output#" + string(id) }

// end records a try's result unless it has one, and returns the record that stands.
func (s *Service) end(ctx context.Context, b *board, p *posting, l lease, result work.Result) (*record, error) {
	r := store.Record[record]{Meta: store.Meta{Key: tryKey(b.ID, l.Chunk, l.Try), Expires: s.expiry()}, Value: record{
		Chunk: l.Chunk, Try: l.Try, Worker: l.Worker, Started: l.At, Ended: now(), Ending: result.Ending, Permanent: result.Permanent,
		Note: cmp.Or(job.Clip(result.Note, keptNote), l.Note), Result: job.Clip(result.Result, work.MaxResult), Error: job.Clip(result.Error, work.MaxResult),
	}}
	v := &r.Value
	if l.Chunk == work.SizeStep && v.Ending == job.EndSucceeded {
		if v.Span = result.Span; v.Span == nil {
			v.Ending, v.Error, v.Permanent = job.EndFailed, "the job gives no total or span, and its handler found none", true
		}
	}
	if p.Job.Crowd != nil {
		if err := s.noteRows(ctx, b, l.turn, v, result.FailedRows); err != nil {
			return nil, err
		}
	}
	if _, err := store.Create(ctx, s.cfg.Store, &r); err != nil {
		return nil, err
	}

	switch {
	case l.spent(v, &p.Job):
		return v, put(ctx, s.cfg.Store, markKey(b.ID, l.Chunk), s.expiry(), mark{l.after(v), b.Attempt})
	case l.Marked && v.Ending == job.EndSucceeded:
		return v, s.cfg.Store.Delete(ctx, markKey(b.ID, l.Chunk), store.Any)
	}
	return v, nil
}

// rowsLeft returns the rows of a batch that a try is for, or nil for all.
func (s *Service) rowsLeft(ctx context.Context, b *board, t turn) ([]work.RowFailure, error) {
	if t.Rows == 0 {
		return nil, nil
	}
	before, err := store.Get[record](ctx, s.cfg.Store, tryKey(b.ID, t.Chunk, t.Try-1))
	return before.Value.FailedRows, err
}

// noteRows makes a record list the rows that are left after it, unless that is the whole batch or none.
func (s *Service) noteRows(ctx context.Context, b *board, t turn, r *record, failed []work.RowFailure) error {
	left, err := s.rowsLeft(ctx, b, t)
	if r.Ending != job.EndSucceeded {
		for _, row := range left {
			r.FailedRows = append(r.FailedRows, work.RowFailure{Number: row.Number, Reason: cmp.Or(job.Clip(r.Error, keptReason), row.Reason)})
		}
		return err
	}
	span := b.span(t.Chunk)
	for _, row := range failed {
		if row.Number >= span.From && row.Number <= span.To && (left == nil || lists(left, row.Number)) && !lists(r.FailedRows, row.Number) {
			r.FailedRows = append(r.FailedRows, work.RowFailure{Number: row.Number, Reason: job.Clip(row.Reason, keptReason)})
		}
	}
	if len(r.FailedRows) > 0 {
		r.Ending, r.Error = job.EndFailed, fmt.Sprintf("row %d: %s", r.FailedRows[0].Number, r.FailedRows[0].Reason)
	} else if len(failed) > 0 {
		r.Ending, r.Error, r.FailedRows = job.EndFailed, fmt.Sprintf("row %d was reported as failed, and is not in the batch", failed[0].Number), left
	}
	return err
}

func lists(rows []work.RowFailure, number int64) bool {
	return slices.ContainsFunc(rows, func(row work.RowFailure) bool { return row.Number == number })
}

// keep stores the log and checkpoint that come with a lease.
func (s *Service) keep(ctx context.Context, progress work.Progress) error {
	if progress.Log != "" {
		key := store.Key{Partition: logPartition(progress.Board), Sort: fmt.Sprintf("%s%05d", trySort(progress.Chunk, progress.Try), min(max(progress.LogPart, 0), mostLogParts))}
		if err := put(ctx, s.cfg.Store, key, s.expiry(), work.LogPart{Chunk: progress.Chunk, Try: progress.Try, Text: job.Clip(progress.Log, work.MaxLog)}); err != nil {
			return err
		}
	}
	if progress.Checkpoint == nil {
		return nil
	}
	_, err := store.Update(ctx, s.cfg.Store, chunkKey("checkpoint", progress.Board, progress.Chunk), func(r *store.Record[checkpoint]) error {
		if r.Value.Try > progress.Try {
			return store.ErrUnchanged
		}
		r.Value, r.Expires = checkpoint{progress.Try, *progress.Checkpoint}, s.postingExpiry()
		return nil
	})
	return err
}
