package secondhand

import (
	"context"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// Span is the items From through To, both included.
type Span = job.Span

// RangeHandler is the code of a range.
type RangeHandler[A any] struct {
	// Size finds the items as a run starts, if the job gives none. A To below From means that there are none.
	Size func(context.Context, *Run[A]) (Span, error)
	// Chunk works on some items. With Threads, it is called at once for equal parts of a chunk. Each part has
	// its own Key, the first error ends the others' contexts, and their results are joined by newlines.
	Chunk func(context.Context, *Run[A], Span) error
	// Finish, if set, runs once every chunk has succeeded. It reads their results in order, a page at a time.
	Finish func(context.Context, *Run[A], iter.Seq2[ChunkResult, error]) error
}

// ChunkResult is what a chunk gave to SetResult.
type ChunkResult struct {
	Chunk  int64
	Span   Span
	Result string
}

// HandleRange makes w run the task's ranges.
func (t Task[A]) HandleRange(w *Worker, h RangeHandler[A]) {
	w.require(t.name, "Chunk function", h.Chunk != nil)
	do := func(ctx context.Context, run *Run[A], result *work.Result) error {
		switch {
		case run.Shard == work.SizeStep && h.Size == nil:
			return Permanent(lacks(t.name, "Size function, and its job has no total or span"))
		case run.Shard == work.FinishStep && h.Finish == nil:
			return Permanent(lacks(t.name, "Finish function"))
		case run.Shard == work.SizeStep:
			span, err := h.Size(ctx, run)
			result.Span = &span
			return err
		case run.Shard == work.FinishStep:
			return h.Finish(ctx, run, w.results(ctx, run.ID))
		case run.chunk.Threads > 1:
			return h.inThreads(ctx, run)
		}
		return h.Chunk(ctx, run, *run.chunk.Span)
	}
	w.add(t.name, handler{kind: kindRange, do: t.typed(do), sizes: h.Size != nil, finishes: h.Finish != nil})
}

func (h RangeHandler[A]) inThreads(ctx context.Context, run *Run[A]) error {
	parts := split(*run.chunk.Span, run.chunk.Threads)
	results := make([]string, len(parts))
	g, ctx := errgroup.WithContext(ctx)
	for i, span := range parts {
		g.Go(func() (err error) {
			part := newRun(run.chunk, run.Args)
			part.Key = fmt.Sprintf("%s.%d.%d", run.Key, span.From, span.To)
			defer func() {
				if p := recover(); p != nil {
					err = fmt.Errorf("panic: %.1000v\n\n%s", p, debug.Stack())
				}
				results[i] = part.resultText()
			}()
			return h.Chunk(ctx, part, span)
		})
	}
	err := g.Wait()
	run.SetResult(strings.Join(slices.DeleteFunc(results, func(text string) bool { return text == "" }), "\n"))
	return err
}

// split cuts a span that is not empty into up to n parts, whose sizes differ by one at most.
func split(span Span, n int) []Span {
	// One less than the count always fits 64 bits.
	last := uint64(span.To - span.From)
	count := min(uint64(n-1), last) + 1
	parts := make([]Span, count)
	from := span.From
	for i := range count {
		size := last / count
		if i <= last%count {
			size++
		}
		parts[i] = Span{From: from, To: from + int64(size-1)}
		from += int64(size)
	}
	return parts
}

func (w *Worker) results(ctx context.Context, id job.RunID) iter.Seq2[ChunkResult, error] {
	return func(yield func(ChunkResult, error) bool) {
		for try, err := range w.cfg.Scheduler.Tries(ctx, id, client.TryQuery{}) {
			if err != nil {
				yield(ChunkResult{}, fmt.Errorf("read the chunks' results: %w", err))
				return
			}
			if try.Chunk < 0 || try.Ending != job.EndSucceeded {
				continue
			}
			result := ChunkResult{Chunk: try.Chunk, Result: try.Result}
			if try.Span != nil {
				result.Span = *try.Span
			}
			if !yield(result, nil) {
				return
			}
		}
	}
}
