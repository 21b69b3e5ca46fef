package secondhand

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// DataflowHandler is the code of a dataflow whose items are of type T.
type DataflowHandler[A, T any] struct {
	// Fetch returns the shard's next items, and the checkpoint that follows them. A run starts from an empty
	// checkpoint, and a later try from the last one stored. It is UTF-8 text of at most 8 KiB.
	Fetch func(ctx context.Context, run *Run[A], checkpoint string) (items []T, next string, err error)
	// Process works on what Fetch returned. The checkpoint is stored after it, so a crash repeats at most one batch.
	Process func(ctx context.Context, run *Run[A], items []T) error
	// Idle is how long a streaming shard waits after an empty fetch. The default is 1s.
	Idle time.Duration
}

// HandleDataflow makes w run a task's dataflows. A worker that drains hands its shards on between batches.
func HandleDataflow[A, T any](w *Worker, t Task[A], h DataflowHandler[A, T]) {
	w.require(t.name, "Fetch function", h.Fetch != nil)
	w.require(t.name, "Process function", h.Process != nil)
	w.add(t.name, handler{kind: kindDataflow, do: t.typed(h.flow)})
}

func (h DataflowHandler[A, T]) flow(ctx context.Context, run *Run[A], _ *work.Result) error {
	checkpoint := run.chunk.Checkpoint
	for !yielding(run.chunk) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		items, next, err := h.Fetch(ctx, run, checkpoint)
		if err != nil {
			return fmt.Errorf("fetch: %w", err)
		}
		if len(items) == 0 {
			if !run.chunk.Dataflow.Streaming {
				return nil
			}
			select {
			case <-ctx.Done():
			case <-run.Stopping():
			case <-time.After(cmp.Or(max(h.Idle, 0), time.Second)):
			}
			continue
		}
		if err := h.Process(ctx, run, items); err != nil {
			return fmt.Errorf("process: %w", err)
		}
		if next != checkpoint {
			if err := run.chunk.SaveCheckpoint(ctx, next); err != nil {
				return fmt.Errorf("store the checkpoint: %w", err)
			}
			checkpoint = next
		}
	}
	return ErrReleased
}
