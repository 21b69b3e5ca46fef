// Package tasks is the example worker's handlers, a range and a crowd file, for any kind of worker.
package tasks

import (
	"context"
	"iter"
	"math/big"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
)

type pace struct {
	// Rest follows each chunk, so that there is time to watch the run.
	Rest job.Duration `json:"rest"`
}

var (
	primes = secondhand.NewTask[pace]("primes")
	greet  = secondhand.NewTask[secondhand.NoArgs]("greet")
)

// Setup gives a worker the handlers and the job named primes.
func Setup(w *secondhand.Worker) {
	primes.HandleRange(w, secondhand.RangeHandler[pace]{Chunk: count, Finish: sum})
	primes.Declare(w, secondhand.Job{Range: &secondhand.Range{Total: 100_000}}, pace{Rest: job.Duration(time.Second)})
	greet.HandleCrowd(w, greetBatch)
}

func count(ctx context.Context, run *secondhand.Run[pace], span secondhand.Span) error {
	found := 0
	for n := span.From; n <= span.To; n++ {
		if big.NewInt(n).ProbablyPrime(0) {
			found++
		}
	}
	run.SetResult(strconv.Itoa(found))
	select {
	case <-time.After(run.Args.Rest.Std()):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func sum(_ context.Context, run *secondhand.Run[pace], results iter.Seq2[secondhand.ChunkResult, error]) error {
	total := 0
	for chunk, err := range results {
		if err != nil {
			return err
		}
		found, err := strconv.Atoi(chunk.Result)
		if err != nil {
			return err
		}
		total += found
	}
	run.SetResult(strconv.Itoa(total))
	return nil
}

func greetBatch(_ context.Context, run *secondhand.Run[secondhand.NoArgs], batch *secondhand.Batch) error {
	for _, row := range batch.Rows {
		if name := row.Variables["name"]; name == "" {
			batch.Fail("the row has no name", row)
		} else {
			run.Log.Info("hello", "receiver", row.Receiver, "name", name)
		}
	}
	return nil
}
