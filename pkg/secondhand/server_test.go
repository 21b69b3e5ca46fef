package secondhand_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/embedded"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

var settleRef = job.Ref{Name: "settle"}

// server is an embedded scheduler, an admin's client, and the settings of a worker with only the role worker.
type server struct {
	*client.Client
	t   *testing.T
	cfg secondhand.Config
}

func startServer(t *testing.T) *server {
	quiet := slog.New(slog.DiscardHandler)
	s, err := embedded.Start(t.Context(), embedded.Config{Data: t.TempDir(), Listen: "127.0.0.1:0", Log: quiet})
	check(t, err)
	t.Cleanup(func() { check(t, s.Shutdown(context.Background())) })
	admin := must(secondhand.NewClient(s.URL(), must(embedded.ReadKey(s.Data))))
	key, err := admin.CreateKey(t.Context(), account.NewKey{Name: "worker", Grants: []account.Grant{{Group: job.DefaultGroup, Role: account.Worker}}})
	check(t, err)
	return &server{admin, t, secondhand.Config{URL: s.URL(), Key: key.Token, Group: job.DefaultGroup, Log: quiet}}
}

// work registers a worker's jobs and starts it. stop drains it.
func (s *server) work(setup func(*secondhand.Worker)) (stop func()) {
	w := must(secondhand.NewWorker(s.cfg))
	setup(w)
	check(s.t, w.Register(s.t.Context()))
	ctx, cancel := context.WithCancel(s.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- w.Work(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(s.t, <-ended)
	})
	s.t.Cleanup(stop)
	return stop
}

func (s *server) start() job.RunID {
	r, err := settle.RunNow(s.t.Context(), s.Client, settleRef, Region{"us"})
	check(s.t, err)
	return r.ID
}

func (s *server) await(id job.RunID, want job.State) (r job.Run) {
	s.t.Helper()
	for end := time.Now().Add(30 * time.Second); time.Now().Before(end) && r.EndedAt.IsZero(); time.Sleep(10 * time.Millisecond) {
		r = must(s.Run(s.t.Context(), id))
	}
	if r.State != want {
		s.t.Fatalf("the run is %+v; want it %s", r, want)
	}
	return r
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(30 * time.Second):
		t.Fatal("nothing came")
	}
	return value
}

func TestARetryKeepsItsKeyAndTheLogIsStored(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	seen := make(chan *run, 2)
	s.work(func(w *secondhand.Worker) {
		settle.Declare(w, secondhand.Job{Backoff: time.Second}, Region{"eu"})
		settle.Handle(w, func(_ context.Context, r *run) error {
			seen <- r
			r.Log.Info("settling", "region", r.Args.Code)
			if r.Attempt == 1 {
				return errors.New("not yet")
			}
			return nil
		})
	})
	id := s.start()
	r := s.await(id, job.Succeeded)
	if first, second := <-seen, <-seen; first.Key == "" || first.Key != second.Key || second.Attempt != 2 || !second.PlannedAt.Equal(r.PlannedAt) {
		t.Errorf("the tries were given %+v and %+v", first, second)
	}
	if logs := fmt.Sprint(must(client.Collect(s.WorkerLogs(t.Context(), id), 0))); strings.Count(logs, "msg=settling region=us") != 2 {
		t.Errorf("the log is %s", logs)
	}
}

func TestARangeIsSizedSharedAndFinished(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for range 2 {
		s.work(func(w *secondhand.Worker) {
			settle.HandleRange(w, summing)
			settle.Declare(w, secondhand.Job{Range: &secondhand.Range{Size: 7, Skip: 1}}, Region{})
		})
	}
	if r := s.await(s.start(), job.Succeeded); r.Attempts[0].Response != "5049" {
		t.Errorf("the sum of 2 to 100 is %+v", r.Attempts)
	}
}

func TestADrainedDataflowGoesOnElsewhereFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	processed := make(chan int, 100)
	setup := func(w *secondhand.Worker) {
		settle.Declare(w, secondhand.Job{Retries: new(0)}, Region{})
		secondhand.HandleDataflow(w, settle, secondhand.DataflowHandler[Region, int]{
			Fetch: func(_ context.Context, _ *run, checkpoint string) ([]int, string, error) {
				if at, _ := strconv.Atoi(checkpoint); at < 4 {
					return []int{at}, strconv.Itoa(at + 1), nil
				}
				return nil, "", nil
			},
			Process: func(_ context.Context, r *run, items []int) error {
				if processed <- items[0]; r.Attempt == 1 && items[0] == 1 {
					<-r.Stopping()
				}
				return nil
			},
		})
	}
	stop := s.work(setup)
	id := s.start()
	got := []int{receive(t, processed), receive(t, processed)}
	stop()
	s.work(setup)
	s.await(id, job.Succeeded)
	for len(processed) > 0 {
		got = append(got, <-processed)
	}
	if !slices.Equal(got, []int{0, 1, 2, 3}) {
		t.Errorf("processed %v", got)
	}
}

func TestOnlyACrowdsFailedRowIsTriedAgainWithItsKey(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	file, err := s.UploadCrowd(t.Context(), "", strings.NewReader("userId,city\nu1,Oslo\nu2,Rome\nu3,Oslo\n"), wire.CrowdOptions{})
	check(t, err)
	groups := make(chan []secondhand.Row, 10)
	s.work(func(w *secondhand.Worker) {
		settle.Declare(w, secondhand.Job{Crowd: &secondhand.Crowd{File: file.Ref, Merge: true}, Retries: new(0)}, Region{})
		settle.HandleCrowd(w, func(_ context.Context, r *run, batch *secondhand.Batch) error {
			for _, group := range batch.Groups() {
				if groups <- group.Rows; r.Attempt == 1 && group.Variables["city"] == "Rome" {
					batch.Fail("closed", group.Rows...)
				}
			}
			return nil
		})
	})
	failed := s.await(s.start(), job.Failed)
	s.await(must(s.RetryRun(t.Context(), failed.ID)).ID, job.Succeeded)
	oslo, rome, again := receive(t, groups), receive(t, groups), receive(t, groups)
	if len(oslo) != 2 || again[0].Receiver != "u2" || again[0].Key != rome[0].Key || len(groups) != 0 {
		t.Errorf("the handler got %v, %v, %v and %d more", oslo, rome, again, len(groups))
	}
}

func TestCancelingARunEndsItsHandlersContext(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	events := make(chan error, 2)
	s.work(func(w *secondhand.Worker) {
		settle.Declare(w, secondhand.Job{}, Region{})
		settle.Handle(w, func(ctx context.Context, _ *run) error {
			events <- nil
			<-ctx.Done()
			events <- context.Cause(ctx)
			return ctx.Err()
		})
	})
	id := s.start()
	check(t, receive(t, events))
	must(s.CancelRun(t.Context(), id))
	if cause := receive(t, events); !errors.Is(cause, runner.ErrRevoked) {
		t.Errorf("the context ended with %v", cause)
	}
	s.await(id, job.Canceled)
}

func TestRegisteringKeepsAnOperatorsPause(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.cfg.Defaults = secondhand.Job{Zone: "Asia/Shanghai", Lanes: 4}
	register := func(schedule string) job.Job {
		w := must(secondhand.NewWorker(s.cfg))
		settle.Handle(w, nothing)
		settle.Declare(w, secondhand.Job{Schedule: schedule}, Region{})
		check(t, w.Register(t.Context()))
		return must(s.Job(t.Context(), settleRef))
	}
	register("0 0 2 * * ?")
	paused := must(s.PauseJob(t.Context(), settleRef))
	if same := register("0 0 2 * * ?"); same.Revision != paused.Revision || !same.Paused {
		t.Errorf("a restart made the job %+v", same)
	}
	if changed := register("0 0 3 * * ?"); changed.Schedule != "0 0 3 * * ?" || changed.Zone != "Asia/Shanghai" || !changed.Paused {
		t.Errorf("a new schedule made the job %+v", changed)
	}
}

func TestARefusedKeyIsReturned(t *testing.T) {
	t.Parallel()
	cfg := startServer(t).cfg
	cfg.Key = "wrong"
	w := must(secondhand.NewWorker(cfg))
	settle.Handle(w, nothing)
	settle.Declare(w, secondhand.Job{}, Region{})
	for _, err := range []error{w.Register(t.Context()), w.Work(t.Context())} {
		if problems := problem.All(err); len(problems) != 1 || problems[0].Kind != problem.Unauthenticated {
			t.Errorf("got %v", err)
		}
	}
}

func TestSIGTERMLetsARunFinish(t *testing.T) {
	s := startServer(t)
	w := must(secondhand.NewWorker(s.cfg))
	settle.Declare(w, secondhand.Job{}, Region{})
	settle.Handle(w, func(ctx context.Context, r *run) error {
		if err := must(os.FindProcess(os.Getpid())).Signal(syscall.SIGTERM); err != nil {
			return err
		}
		<-r.Stopping()
		return ctx.Err()
	})
	check(t, w.Register(t.Context()))
	id := s.start()
	check(t, w.Run(t.Context()))
	s.await(id, job.Succeeded)
	if live := must(s.Workers(t.Context(), "")); len(live) != 0 {
		t.Errorf("the live workers are %+v", live)
	}
}
