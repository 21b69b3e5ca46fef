package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

var errDown = errors.New("connection refused")

// fake is a scheduler with a list of chunks to give. It fails the test on a request that breaks the protocol.
type fake struct {
	t *testing.T

	mu      sync.Mutex
	pending []work.Assignment
	// next is added to the next reply, and always to every one.
	next, always work.Reply
	// fault fails calls after they have been recorded, as a lost reply does.
	fault   error
	latency time.Duration
	hasty   bool
	inCall  bool
	calls   []work.Request
}

func (f *fake) Sync(ctx context.Context, _ string, req work.Request) (work.Reply, error) {
	var body bytes.Buffer
	enc := json.NewEncoder(&body)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(req); err != nil || body.Len() > 900<<10 {
		f.t.Errorf("a request has %d bytes (%v)", body.Len(), err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.inCall {
		f.t.Error("two calls at once")
	}
	f.inCall, f.calls = true, append(f.calls, req)
	defer func() { f.inCall = false }()
	pause := func(d time.Duration) {
		f.mu.Unlock()
		sleep(ctx, d)
		f.mu.Lock()
	}
	if f.latency > 0 {
		pause(f.latency)
	}
	holds := f.fault == nil && !f.hasty && f.always.Bell == nil
	for end := time.Now().Add(req.Wait.Std()); holds && len(f.pending) == 0 && time.Now().Before(end) && ctx.Err() == nil; {
		pause(10 * time.Millisecond)
	}
	if err := errors.Join(f.fault, ctx.Err()); err != nil {
		return work.Reply{}, err
	}
	n := min(req.Free, len(f.pending))
	reply := f.next
	reply.Assigned = slices.Concat(reply.Assigned, f.always.Assigned, f.pending[:n])
	reply.Bell, reply.Retry = f.always.Bell, max(reply.Retry, f.always.Retry)
	f.pending, f.next = f.pending[n:], work.Reply{}
	return reply, nil
}

func (f *fake) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) requests() []work.Request {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

func (f *fake) results() (all []work.Result) {
	for _, req := range f.requests() {
		all = append(all, req.Done...)
	}
	return all
}

// only returns the one result that was sent.
func (f *fake) only(want job.Ending) work.Result {
	f.t.Helper()
	all := f.results()
	if len(all) != 1 || all[0].Ending != want {
		f.t.Fatalf("the results are %+v; want one that %s", all, want)
	}
	return all[0]
}

func chunks(n int) (all []work.Assignment) {
	for i := range n {
		all = append(all, work.Assignment{Lease: work.Lease{Board: "b", Chunk: int64(i), Try: 1}})
	}
	return all
}

// start runs a worker. stop drains it and returns its error.
func (f *fake) start(cfg Config) (stop func() error) {
	cfg.Syncer, cfg.Log = f, slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(f.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, cfg) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	f.t.Cleanup(func() { _ = stop() })
	synctest.Wait()
	return stop
}

func scenario(t *testing.T, pending int, test func(*testing.T, *fake)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &fake{t: t, pending: chunks(pending)}) })
}

var succeeded = work.Result{Ending: job.EndSucceeded}

func taking(d time.Duration) func(context.Context, *Chunk) work.Result {
	return func(ctx context.Context, _ *Chunk) work.Result {
		sleep(ctx, d)
		return succeeded
	}
}

// stopped is a handler that runs until its context ends, and says why.
func stopped(causes chan<- error) func(context.Context, *Chunk) work.Result {
	return func(ctx context.Context, _ *Chunk) work.Result {
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return succeeded
	}
}

func wantCause(t *testing.T, causes <-chan error, want error) {
	t.Helper()
	synctest.Wait()
	var got error
	select {
	case got = <-causes:
	default:
	}
	if !errors.Is(got, want) {
		t.Fatalf("the context's cause is %v; want %v", got, want)
	}
}
