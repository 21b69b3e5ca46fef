package secondhand_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand/secondhandtest"
)

type Region struct {
	Code string `json:"code"`
}

var settle = secondhand.NewTask[Region]("settle")

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleTask_Handle() {
	kit := secondhandtest.New()
	settle.Handle(kit.Worker, func(_ context.Context, run *secondhand.Run[Region]) error {
		if run.Args.Code == "" {
			return secondhand.Permanent(errors.New("no region"))
		}
		run.SetResult(fmt.Sprintf("settled %s, shard %d of %d", run.Args.Code, run.Shard, run.Shards))
		return nil
	})

	out := must(secondhandtest.Try(context.Background(), kit, settle, Region{"eu"}, secondhandtest.Input{Shard: 2, Shards: 4}))
	fmt.Println(out.Ending, out.Result)
	out = must(secondhandtest.Try(context.Background(), kit, settle, Region{}, secondhandtest.Input{}))
	fmt.Println(out.Ending, out.Error, out.Permanent)
	// Output:
	// succeeded settled eu, shard 2 of 4
	// failed no region true
}

func ExampleJob_With() {
	w := secondhandtest.New().Worker
	settle.Handle(w, func(context.Context, *secondhand.Run[Region]) error { return nil })

	nightly := secondhand.Job{Schedule: "0 0 2 * * ?", Zone: "Europe/Berlin", Timeout: time.Minute}
	settle.Declare(w, nightly.With(secondhand.Job{Name: "settle-eu"}), Region{"eu"})
	settle.Declare(w, nightly.With(secondhand.Job{Name: "settle-cn", Zone: "Asia/Shanghai", Timeout: secondhand.Unset}), Region{"cn"})

	for _, d := range must(w.Jobs()) {
		fmt.Println(d.Name, d.Schedule, d.Zone, d.Timeout.Std(), d.Worker.Params)
	}
	// Output:
	// settle-eu 0 0 2 * * ? Europe/Berlin 1m0s {"code":"eu"}
	// settle-cn 0 0 2 * * ? Asia/Shanghai 0s {"code":"cn"}
}

// summing adds up the numbers 1 to 100.
var summing = secondhand.RangeHandler[Region]{
	Size: func(context.Context, *secondhand.Run[Region]) (secondhand.Span, error) {
		return secondhand.Span{From: 1, To: 100}, nil
	},
	Chunk: func(_ context.Context, run *secondhand.Run[Region], span secondhand.Span) error {
		run.SetResult(fmt.Sprint((span.From + span.To) * (span.To - span.From + 1) / 2))
		return nil
	},
	Finish: func(_ context.Context, run *secondhand.Run[Region], results iter.Seq2[secondhand.ChunkResult, error]) error {
		total := 0
		for chunk, err := range results {
			if err != nil {
				return err
			}
			sum, err := strconv.Atoi(chunk.Result)
			if err != nil {
				return err
			}
			total += sum
		}
		run.SetResult(strconv.Itoa(total))
		return nil
	},
}

func ExampleTask_HandleRange() {
	kit := secondhandtest.New()
	settle.HandleRange(kit.Worker, summing)
	try := func(in secondhandtest.Input) secondhandtest.Outcome {
		return must(secondhandtest.Try(context.Background(), kit, settle, Region{}, in))
	}

	fmt.Println(*try(secondhandtest.Input{Size: true}).Span)
	fmt.Printf("%q\n", try(secondhandtest.Input{Span: &secondhand.Span{From: 1, To: 10}, Threads: 2}).Result)
	fmt.Println(try(secondhandtest.Input{Finish: true, Results: []secondhand.ChunkResult{{Result: "55"}, {Result: "155"}}}).Result)
	// Output:
	// {1 100}
	// "15\n40"
	// 210
}

func ExampleHandleDataflow() {
	orders := []string{"a", "b", "c", "d", "e"}
	kit := secondhandtest.New()
	secondhand.HandleDataflow(kit.Worker, settle, secondhand.DataflowHandler[Region, string]{
		Fetch: func(_ context.Context, _ *secondhand.Run[Region], checkpoint string) ([]string, string, error) {
			from, _ := strconv.Atoi(checkpoint)
			to := min(from+2, len(orders))
			return orders[from:to], strconv.Itoa(to), nil
		},
		Process: func(_ context.Context, _ *secondhand.Run[Region], items []string) error {
			fmt.Println(items)
			return nil
		},
	})

	out := must(secondhandtest.Try(context.Background(), kit, settle, Region{}, secondhandtest.Input{Dataflow: &secondhand.Dataflow{}, Checkpoint: "2"}))
	fmt.Println(out.Ending, out.Checkpoint)
	// Output:
	// [c d]
	// [e]
	// succeeded 5
}

func ExampleTask_HandleCrowd() {
	greet := secondhand.NewTask[string]("greet")
	kit := secondhandtest.New()
	greet.HandleCrowd(kit.Worker, func(_ context.Context, run *secondhand.Run[string], batch *secondhand.Batch) error {
		for _, group := range batch.Groups() {
			if group.Variables["city"] == "" {
				batch.Fail("no city", group.Rows...)
				continue
			}
			fmt.Println(run.Args, group.Variables["city"], "to", len(group.Rows))
		}
		return nil
	})

	oslo := map[string]string{"city": "Oslo"}
	rows := []secondhand.Row{{Receiver: "u1", Variables: oslo}, {Receiver: "u2"}, {Receiver: "u3", Variables: oslo}}
	out := must(secondhandtest.Try(context.Background(), kit, greet, "Hello", secondhandtest.Input{Rows: rows, Merge: true}))
	fmt.Println(out.FailedRows)
	// Output:
	// Hello Oslo to 2
	// [{1 no city}]
}
