package secondhand

import (
	"context"
	"slices"
	"sync"

	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

type (
	// Row is one receiver of a crowd file. Its Key is the same on every retry.
	Row = work.Row
	// Merged is rows whose variables are equal.
	Merged = work.Merged
)

// Batch is some rows of a crowd file. On a retry it holds only those that failed.
type Batch struct {
	Rows []Row

	merge   bool
	mu      sync.Mutex
	reasons map[int64]string
}

// Groups returns the rows grouped by their variables if the job has Merge, and otherwise each row alone.
func (b *Batch) Groups() []Merged {
	if b.merge {
		return work.Merge(b.Rows)
	}
	groups := make([]Merged, len(b.Rows))
	for i, row := range b.Rows {
		groups[i] = Merged{Variables: row.Variables, Rows: b.Rows[i : i+1 : i+1]}
	}
	return groups
}

// Fail fails some of the batch's rows and not the rest. It is safe for concurrent use.
func (b *Batch) Fail(reason string, rows ...Row) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, row := range rows {
		b.reasons[row.Number] = reason
	}
}

// HandleCrowd makes w run the task's crowd files. An error fails the whole batch; Batch.Fail fails single rows.
func (t Task[A]) HandleCrowd(w *Worker, handle func(context.Context, *Run[A], *Batch) error) {
	w.require(t.name, "handler", handle != nil)
	w.add(t.name, handler{kind: kindCrowd, do: t.typed(func(ctx context.Context, run *Run[A], result *work.Result) error {
		// The handler may reorder or cut its own slice.
		b := &Batch{Rows: slices.Clone(run.chunk.Rows), merge: run.chunk.Merge, reasons: map[int64]string{}}
		err := handle(ctx, run, b)
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, row := range run.chunk.Rows {
			if reason, failed := b.reasons[row.Number]; failed {
				result.FailedRows = append(result.FailedRows, work.RowFailure{Number: row.Number, Reason: reason})
			}
		}
		return err
	})})
}
