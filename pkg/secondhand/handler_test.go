package secondhand_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand/secondhandtest"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

type (
	run   = secondhand.Run[Region]
	span  = secondhand.Span
	input = secondhandtest.Input
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nothing(context.Context, *run) error { return nil }

func chunkHandler(chunk func(context.Context, *run, span) error) *secondhandtest.Kit {
	kit := secondhandtest.New()
	settle.HandleRange(kit.Worker, secondhand.RangeHandler[Region]{Chunk: chunk})
	return kit
}

func TestWhatAHandlerIsGivenAndWhatFailsIt(t *testing.T) {
	for name, tc := range map[string]struct {
		params    string
		in        input
		err       error
		text      string
		permanent bool
	}{
		"no params are zero arguments":         {},
		"params that do not parse":             {params: `{"code":7}`, text: "do not fit the task settle", permanent: true},
		"text after the params":                {params: `{} {}`, text: "do not fit", permanent: true},
		"a field that may be a newer worker's": {params: `{"cod":"eu"}`, text: `unknown field "cod"`},
		"a chunk of another kind":              {in: input{Size: true}, text: "is a range job", permanent: true},
		"a wrapped permanent error":            {err: fmt.Errorf("pay: %w", secondhand.Permanent(errors.New("closed"))), text: "pay: closed", permanent: true},
		"a release that nobody asked for":      {err: secondhand.ErrReleased, text: "gave the work back"},
	} {
		t.Run(name, func(t *testing.T) {
			kit := secondhandtest.New()
			settle.Handle(kit.Worker, func(context.Context, *run) error { return tc.err })
			out, err := secondhandtest.Try(t.Context(), kit, secondhand.NewTask[string](settle.Name()), tc.params, tc.in)
			check(t, err)
			if (out.Ending == job.EndSucceeded) != (tc.text == "") || !strings.Contains(out.Error, tc.text) || out.Permanent != tc.permanent {
				t.Errorf("got %+v; want %q and permanent %v", out, tc.text, tc.permanent)
			}
		})
	}
}

func TestThreadsCoverAChunkOnceWithKeysOfTheirOwn(t *testing.T) {
	for _, tc := range []struct {
		whole          span
		threads, parts int
	}{
		{span{From: 0, To: 999}, 1, 1}, {span{From: 0, To: 999}, 7, 7}, {span{From: 5, To: 5}, 4, 1}, {span{From: -1, To: 1}, 1024, 3},
		{span{From: math.MaxInt64 - 9, To: math.MaxInt64}, 4, 4}, {span{From: math.MinInt64, To: math.MaxInt64}, 2, 2},
	} {
		var (
			mu    sync.Mutex
			parts []span
			keys  = map[string]bool{}
		)
		kit := chunkHandler(func(_ context.Context, r *run, part span) error {
			mu.Lock()
			defer mu.Unlock()
			parts, keys[r.Key] = append(parts, part), true
			return nil
		})
		must(secondhandtest.Try(t.Context(), kit, settle, Region{}, input{Span: &tc.whole, Threads: tc.threads}))
		slices.SortFunc(parts, func(a, b span) int { return cmp.Compare(a.From, b.From) })
		next, even := tc.whole.From, true
		for _, p := range parts {
			even = even && p.From == next && p.To >= p.From && uint64(parts[0].To-parts[0].From)-uint64(p.To-p.From) <= 1
			next = p.To + 1
		}
		if !even || next-1 != tc.whole.To || len(parts) != tc.parts || len(keys) != tc.parts {
			t.Errorf("%v in %d threads gave %v with the keys %v", tc.whole, tc.threads, parts, keys)
		}
	}
}

func TestFourThreadsWaitAQuarterAsLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kit := chunkHandler(func(_ context.Context, _ *run, part span) error {
			time.Sleep(time.Duration(part.To-part.From+1) * time.Second)
			return nil
		})
		began := time.Now()
		must(secondhandtest.Try(t.Context(), kit, settle, Region{}, input{Span: &span{From: 1, To: 100}, Threads: 4}))
		if took := time.Since(began); took != 25*time.Second {
			t.Errorf("100 waits of a second took %v", took)
		}
	})
}

func TestAPanicInOneThreadStopsTheOthers(t *testing.T) {
	kit := chunkHandler(func(ctx context.Context, _ *run, part span) error {
		if part.From == 2 {
			panic("boom")
		}
		<-ctx.Done()
		return ctx.Err()
	})
	out := must(secondhandtest.Try(t.Context(), kit, settle, Region{}, input{Span: &span{From: 1, To: 4}, Threads: 4}))
	if !strings.HasPrefix(out.Error, "panic: boom") || !strings.Contains(out.Error, "handler_test.go") {
		t.Errorf("got %+v", out)
	}
}

func TestAStreamOutlastsEmptyFetchesAndStopsBetweenBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, drain := context.WithCancel(t.Context())
		defer drain()
		fetches := 0
		kit := secondhandtest.New()
		secondhand.HandleDataflow(kit.Worker, settle, secondhand.DataflowHandler[Region, int]{
			Fetch: func(context.Context, *run, string) ([]int, string, error) {
				fetches++
				return make([]int, fetches/30), fmt.Sprint(fetches), nil
			},
			Process: func(context.Context, *run, []int) error {
				drain()
				time.Sleep(time.Millisecond)
				return nil
			},
		})
		began := time.Now()
		out := must(secondhandtest.Try(ctx, kit, settle, Region{}, input{Dataflow: &secondhand.Dataflow{Streaming: true}}))
		if took := time.Since(began).Truncate(time.Second); out.Ending != work.Released || out.Checkpoint != "30" || took != 29*time.Second {
			t.Errorf("got %+v after %v", out, took)
		}
	})
}

func TestMistakesInDeclarationsAreNamed(t *testing.T) {
	sized := secondhand.RangeHandler[Region]{Chunk: summing.Chunk}
	for want, setup := range map[string]func(*secondhand.Worker){
		"has no handlers":  func(*secondhand.Worker) {},
		"has two handlers": func(w *secondhand.Worker) { settle.Handle(w, nothing); settle.Handle(w, nothing) },
		"has no Chunk":     func(w *secondhand.Worker) { settle.HandleRange(w, secondhand.RangeHandler[Region]{}) },
		"other has no handler": func(w *secondhand.Worker) {
			settle.Handle(w, nothing)
			secondhand.NewTask[int]("other").Declare(w, secondhand.Job{}, 1)
		},
		"unsupported type": func(w *secondhand.Worker) { secondhand.NewTask[func()]("f").Declare(w, secondhand.Job{}, nil) },
		"declared twice": func(w *secondhand.Worker) {
			settle.Handle(w, nothing)
			settle.Declare(w, secondhand.Job{}, Region{})
			settle.Declare(w, secondhand.Job{}, Region{})
		},
		"settle.zone": func(w *secondhand.Worker) {
			settle.Handle(w, nothing)
			settle.Declare(w, secondhand.Job{Zone: "Mars/Base"}, Region{})
		},
		"is a range job": func(w *secondhand.Worker) {
			settle.Handle(w, nothing)
			settle.Declare(w, secondhand.Job{Range: &secondhand.Range{Total: 5}}, Region{})
		},
		"has no Size": func(w *secondhand.Worker) {
			settle.HandleRange(w, sized)
			settle.Declare(w, secondhand.Job{}, Region{})
		},
	} {
		w := secondhandtest.New().Worker
		setup(w)
		if err := w.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

// lateScheduler is down until a time, and then has no jobs.
type lateScheduler struct {
	secondhand.Scheduler
	up      time.Time
	applied []job.Definition
}

func (s *lateScheduler) Job(context.Context, job.Ref) (job.Job, error) {
	if time.Now().Before(s.up) {
		return job.Job{}, errors.New("connection refused")
	}
	return job.Job{}, &problem.Error{Kind: problem.NotFound}
}

func (s *lateScheduler) Apply(_ context.Context, defs []job.Definition, _ bool) (wire.Applied, error) {
	s.applied = append(s.applied, defs...)
	return wire.Applied{}, nil
}

func TestRegisteringWaitsForTheScheduler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late := &lateScheduler{up: time.Now().Add(time.Minute)}
		w := must(secondhand.NewWorker(secondhand.Config{Scheduler: late, Log: slog.New(slog.DiscardHandler)}))
		settle.Handle(w, nothing)
		settle.Declare(w, secondhand.Job{Paused: true}, Region{})
		check(t, w.Register(t.Context()))
		if len(late.applied) != 1 || !late.applied[0].Paused {
			t.Errorf("applied %+v", late.applied)
		}
	})
}

func TestAMissingSettingIsNamed(t *testing.T) {
	t.Setenv("SECONDHAND_URL", "http://127.0.0.1:1")
	t.Setenv("SECONDHAND_API_KEY", "")
	if _, err := secondhand.NewWorker(secondhand.Config{}); err == nil || !strings.Contains(err.Error(), "SECONDHAND_API_KEY is not set") {
		t.Errorf("got %v", err)
	}
}

func TestTheSDKDoesNotImportTheServer(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "./secondhandtest").Output()
	check(t, err)
	for _, heavy := range []string{"sqlite", "huma", "pkg/engine", "pkg/store", "dynamodb"} {
		if strings.Contains(string(deps), heavy) {
			t.Errorf("the SDK imports %s", heavy)
		}
	}
}
