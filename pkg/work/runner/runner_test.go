package runner

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const ms = time.Millisecond

func TestAFinishedChunkClaimsTheNextAtOnce(t *testing.T) {
	scenario(t, 20, func(t *testing.T, f *fake) {
		f.start(Config{Slots: 2, Handle: taking(50 * ms)})
		time.Sleep(500 * ms)
		if n := len(f.results()); n != 20 {
			t.Errorf("two slots finished %d chunks of 50ms in 500ms; want 20", n)
		}
	})
}

func TestResultsThatEndDuringACallShareTheNext(t *testing.T) {
	scenario(t, 50, func(t *testing.T, f *fake) {
		f.latency = 100 * ms
		f.start(Config{Handle: func(_ context.Context, c *Chunk) work.Result {
			time.Sleep(time.Duration(c.Chunk+1) * ms)
			return succeeded
		}})
		time.Sleep(time.Second)
		if calls := f.requests(); len(calls[1].Done) != 1 || len(calls[1].Held) != 49 || len(calls[2].Done) != 49 {
			t.Errorf("the calls carried %d and %d results; want 1 and 49", len(calls[1].Done), len(calls[2].Done))
		}
	})
}

func TestALongChunkIsRenewedAndNotStartedTwice(t *testing.T) {
	scenario(t, 0, func(t *testing.T, f *fake) {
		var starts atomic.Int32
		f.always.Assigned, f.hasty = chunks(1), true
		f.start(Config{Grace: -1, Handle: func(ctx context.Context, c *Chunk) work.Result {
			starts.Add(1)
			c.Note("half way")
			return taking(time.Hour)(ctx, c)
		}})
		time.Sleep(time.Minute)
		calls := f.requests()
		last := calls[len(calls)-1]
		if len(calls) != 31 || starts.Load() != 1 || last.Held[0].Note != "half way" || last.Free != DefaultSlots-1 {
			t.Errorf("%d calls and %d starts, ending with %+v", len(calls), starts.Load(), last)
		}
		f.set(func() { f.always.Assigned = nil })
	})
}

func TestAResultIsResentUntilItIsAnswered(t *testing.T) {
	scenario(t, 1, func(t *testing.T, f *fake) {
		f.start(Config{Handle: taking(time.Second)})
		f.set(func() { f.fault = errDown })
		time.Sleep(time.Minute)
		f.set(func() { f.fault = nil })
		before := len(f.results())
		time.Sleep(time.Minute)
		if after := len(f.results()); before < 50 || before > 70 || after != before+1 {
			t.Errorf("sent %d times in a minute's outage and %d after it; want about 60 and 1", before, after-before)
		}
	})
}

func TestARevokedChunkStopsAndHasNoResult(t *testing.T) {
	scenario(t, 1, func(t *testing.T, f *fake) {
		causes := make(chan error, 1)
		f.start(Config{Handle: stopped(causes)})
		f.set(func() { f.next.Revoked = []work.Lease{chunks(1)[0].Lease} })
		time.Sleep(work.RenewEvery)
		wantCause(t, causes, ErrRevoked)
		if got := f.results(); got != nil {
			t.Errorf("sent %+v", got)
		}
	})
}

func TestALeaseCountsFromWhenItsCallWasSent(t *testing.T) {
	scenario(t, 1, func(t *testing.T, f *fake) {
		causes := make(chan error, 1)
		f.latency = time.Second
		f.start(Config{Handle: stopped(causes)})
		time.Sleep(1500 * ms)
		f.set(func() { f.fault = errDown })
		time.Sleep(work.LeaseTime - 1501*ms)
		wantCause(t, causes, nil)
		time.Sleep(ms)
		wantCause(t, causes, ErrLeaseLost)
		f.set(func() { f.fault = nil })
		time.Sleep(time.Minute)
		if got := f.results(); got != nil {
			t.Errorf("sent %+v", got)
		}
	})
}

func TestOneCallThatHangsDoesNotLoseTheLease(t *testing.T) {
	scenario(t, 1, func(t *testing.T, f *fake) {
		causes := make(chan error, 1)
		f.start(Config{Handle: stopped(causes)})
		f.set(func() { f.latency = time.Hour })
		time.Sleep(work.RenewEvery + ms)
		f.set(func() { f.latency = 0 })
		time.Sleep(time.Minute)
		wantCause(t, causes, nil)
	})
}

func TestWorkAtTheEndOfALongPollKeepsItsLease(t *testing.T) {
	scenario(t, 0, func(_ *testing.T, f *fake) {
		f.start(Config{Handle: taking(time.Minute)})
		time.Sleep(work.IdleEvery - 15*ms)
		f.set(func() { f.pending = chunks(1) })
		time.Sleep(time.Minute + 20*ms)
		f.only(job.EndSucceeded)
	})
}

func TestHowATryFails(t *testing.T) {
	for name, tc := range map[string]struct {
		handle func(context.Context, *Chunk) work.Result
		ending job.Ending
		text   string
	}{
		"a panic carries its stack":                 {func(context.Context, *Chunk) work.Result { panic("boom") }, job.EndFailed, "runner_test.go"},
		"a handler that ends its goroutine fails":   {func(context.Context, *Chunk) work.Result { runtime.Goexit(); return succeeded }, job.EndFailed, "goroutine"},
		"a success after the timeout is not one":    {taking(time.Hour), job.EndTimedOut, "timed out after 1s"},
		"a handler that ignores it still times out": {func(context.Context, *Chunk) work.Result { time.Sleep(5 * time.Second); return succeeded }, job.EndTimedOut, "1s"},
		"a long error is cut between characters": {func(context.Context, *Chunk) work.Result {
			return work.Result{Ending: job.EndFailed, Error: strings.Repeat("错", 1<<20)}
		}, job.EndFailed, "错…"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, 1, func(t *testing.T, f *fake) {
				f.pending[0].Timeout = job.Duration(time.Second)
				f.start(Config{Handle: tc.handle})
				time.Sleep(4 * time.Second)
				if got := f.only(tc.ending).Error; !strings.Contains(got, tc.text) || len(got) > work.MaxResult {
					t.Errorf("the error is %.200q, of %d bytes; want %q in it", got, len(got), tc.text)
				}
			})
		})
	}
}

// storedLogs joins each chunk's log as a scheduler does, and fails if a part changes between repeats.
func storedLogs(t *testing.T, f *fake) map[int64]string {
	parts := map[int64][]string{}
	for _, req := range f.requests() {
		all := req.Held
		for _, r := range req.Done {
			all = append(all, r.Progress)
		}
		for _, p := range all {
			switch known := parts[p.Chunk]; {
			case p.Log == "":
			case p.LogPart == len(known)+1 && len(p.Log) <= work.MaxLog:
				parts[p.Chunk] = append(known, p.Log)
			case p.LogPart != len(known) || known[len(known)-1] != p.Log:
				t.Fatalf("part %d of chunk %d, of %d bytes, neither follows nor repeats part %d", p.LogPart, p.Chunk, len(p.Log), len(known))
			}
		}
	}
	logs := map[int64]string{}
	for chunk, texts := range parts {
		logs[chunk] = strings.Join(texts, "")
	}
	return logs
}

func TestBigLogsAndResultsAllArriveInBoundedCalls(t *testing.T) {
	scenario(t, 20, func(t *testing.T, f *fake) {
		line := strings.Repeat("日志\x01\"", 10_000)
		rows := make([]work.RowFailure, job.MaxBatch)
		for i := range rows {
			rows[i] = work.RowFailure{Number: int64(i), Reason: strings.Repeat("\x00\"", 200)}
		}
		f.start(Config{Handle: func(_ context.Context, c *Chunk) work.Result {
			for range 2 {
				time.Sleep(time.Second)
				_, _ = c.Write([]byte(line))
			}
			if c.Chunk < 3 {
				return work.Result{Ending: job.EndSucceeded, FailedRows: rows}
			}
			return work.Result{Ending: job.EndSucceeded, Result: line}
		}})
		f.set(func() { f.fault = errDown })
		time.Sleep(1200 * ms)
		f.set(func() { f.fault = nil })
		time.Sleep(3 * time.Second)
		logs := storedLogs(t, f)
		for chunk := range int64(20) {
			if logs[chunk] != line+line {
				t.Errorf("chunk %d logged %d bytes; want %d", chunk, len(logs[chunk]), 2*len(line))
			}
		}
		if n := len(f.results()); n != 20 {
			t.Errorf("%d results; want 20", n)
		}
	})
}

func TestAFloodOfLogIsDroppedWithANote(t *testing.T) {
	scenario(t, 1, func(t *testing.T, f *fake) {
		f.start(Config{Handle: func(_ context.Context, c *Chunk) work.Result {
			_, _ = c.Write([]byte(strings.Repeat("x", maxUnsent+7)))
			return succeeded
		}})
		f.only(job.EndSucceeded)
		if got := strings.TrimLeft(storedLogs(t, f)[0], "x"); got != "\n[7 bytes of log were dropped]\n" {
			t.Errorf("the log ends with %q", got)
		}
	})
}

func TestSaveCheckpointReturnsOnceItIsStored(t *testing.T) {
	for name, tc := range map[string]struct {
		checkpoint string
		reply      work.Reply
		want       string
		after      time.Duration
	}{
		"after an outage":       {checkpoint: "42", after: 2 * time.Second},
		"not if it was revoked": {checkpoint: "42", reply: work.Reply{Revoked: []work.Lease{chunks(1)[0].Lease}}, want: ErrRevoked.Error()},
		"not if it is too long": {checkpoint: strings.Repeat("x", work.MaxResult+1), want: "at most 8192 bytes"},
		"not if it is not text": {checkpoint: "\xff", want: "UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, 1, func(t *testing.T, f *fake) {
				saved, began := make(chan error), time.Now()
				f.start(Config{Handle: func(ctx context.Context, c *Chunk) work.Result {
					time.Sleep(ms)
					saved <- c.SaveCheckpoint(ctx, tc.checkpoint)
					return succeeded
				}})
				f.set(func() { f.fault, f.next = errDown, tc.reply })
				defer time.AfterFunc(2*time.Second, func() { f.set(func() { f.fault = nil }) }).Stop()
				err := <-saved
				if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) || time.Since(began) < tc.after {
					t.Errorf("returned %v after %v; want %q", err, time.Since(began), tc.want)
				}
			})
		})
	}
}

func TestADrainFinishesYieldsOrReleasesEachChunk(t *testing.T) {
	scenario(t, 10, func(t *testing.T, f *fake) {
		causes := make(chan error, 1)
		stop := f.start(Config{Slots: 3, Handle: func(ctx context.Context, c *Chunk) work.Result {
			switch c.Chunk {
			case 0:
				<-c.Yielding()
				return work.Result{Ending: work.Released}
			case 1:
				return taking(20*time.Second)(ctx, c)
			}
			return stopped(causes)(ctx, c)
		}})
		began := time.Now()
		if err := stop(); err != nil || time.Since(began) != DefaultGrace {
			t.Errorf("the drain took %v and returned %v", time.Since(began), err)
		}
		wantCause(t, causes, ErrDrained)
		var endings []string
		for _, r := range f.results() {
			endings = append(endings, string(r.Ending))
		}
		calls := f.requests()
		if got := strings.Join(endings, " "); got != "released succeeded released" || len(f.pending) != 7 || !calls[1].Leaving || !calls[len(calls)-1].Leaving {
			t.Errorf("the endings are %q, %d chunks are left, and the last call is %+v", got, len(f.pending), calls[len(calls)-1])
		}
	})
}

func TestADrainEndsWhenTheSchedulerIsDown(t *testing.T) {
	scenario(t, 1, func(t *testing.T, f *fake) {
		stop := f.start(Config{Handle: taking(time.Second)})
		f.set(func() { f.fault = errDown })
		began := time.Now()
		if err := stop(); err == nil || time.Since(began) >= 30*time.Second {
			t.Errorf("the drain took %v and returned %v; want an error within 30s", time.Since(began), err)
		}
	})
}

func TestTheSchedulerCanAskForAChunkBack(t *testing.T) {
	scenario(t, 1, func(_ *testing.T, f *fake) {
		f.start(Config{Handle: func(_ context.Context, c *Chunk) work.Result {
			<-c.Yielding()
			return work.Result{Ending: work.Released}
		}})
		f.set(func() { f.next.Yield = []work.Lease{chunks(1)[0].Lease} })
		time.Sleep(work.RenewEvery)
		f.only(work.Released)
	})
}

func TestAnIdleWorkerNeverSpinsAndLeavesAtOnce(t *testing.T) {
	silent := func(ctx context.Context, _ work.Bell) error { <-ctx.Done(); return ctx.Err() }
	broken := func(context.Context, work.Bell) error { return errDown }
	withBell := func(f *fake) { f.always.Bell = &work.Bell{} }
	for name, tc := range map[string]struct {
		setup func(*fake)
		cfg   Config
		calls int
	}{
		"it long-polls":                      {func(*fake) {}, Config{}, 12},
		"the scheduler does not hold calls":  {func(f *fake) { f.hasty = true }, Config{}, 240},
		"the scheduler is down":              {func(f *fake) { f.fault = errDown }, Config{}, 63},
		"it waits on the bell":               {withBell, Config{WaitForBell: silent}, 3},
		"it polls when it cannot use a bell": {withBell, Config{}, 30},
		"it polls when the bell is broken":   {withBell, Config{WaitForBell: broken}, 30},
		"it leaves the bell for a retry":     {func(f *fake) { withBell(f); f.always.Retry = job.Duration(6 * time.Second) }, Config{WaitForBell: silent}, 10},
		"it is admitted nothing":             {withBell, Config{WaitForBell: silent, Admit: func(int) (int, work.Load) { return 0, work.Load{} }}, 30},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, 0, func(t *testing.T, f *fake) {
				tc.setup(f)
				stop := f.start(tc.cfg)
				time.Sleep(time.Minute - ms)
				if n := len(f.requests()); n != tc.calls {
					t.Errorf("%d calls in a minute; want %d", n, tc.calls)
				}
				began := time.Now()
				if err := stop(); err != nil || time.Since(began) > time.Second {
					t.Errorf("leaving took %v and returned %v", time.Since(began), err)
				}
			})
		})
	}
}

func TestARingBringsWorkAtOnce(t *testing.T) {
	scenario(t, 0, func(_ *testing.T, f *fake) {
		ring := make(chan struct{})
		f.always.Bell = &work.Bell{}
		f.start(Config{Handle: taking(0), WaitForBell: func(ctx context.Context, _ work.Bell) error {
			select {
			case <-ring:
			case <-ctx.Done():
			}
			return nil
		}})
		f.set(func() { f.pending = chunks(1) })
		ring <- struct{}{}
		f.only(job.EndSucceeded)
	})
}

func TestAdmissionLimitsWhatIsHeldAndSaysWhy(t *testing.T) {
	scenario(t, 10, func(t *testing.T, f *fake) {
		f.start(Config{Slots: 8, Handle: taking(time.Minute), Admit: func(slots int) (int, work.Load) { return slots / 4, work.Load{Limited: "cpu"} }})
		time.Sleep(work.RenewEvery)
		if last := f.requests()[1]; len(last.Held) != 2 || last.Free != 0 || last.Load.Limited != "cpu" {
			t.Errorf("the call is %+v", last)
		}
	})
}

func TestUntilIdleWaitsOutAShortRetry(t *testing.T) {
	scenario(t, 0, func(t *testing.T, f *fake) {
		f.next.Retry = job.Duration(300 * ms)
		time.AfterFunc(299*ms, func() { f.set(func() { f.pending = chunks(1) }) })
		began := time.Now()
		err := Run(t.Context(), Config{Syncer: f, UntilIdle: true, Handle: taking(time.Second)})
		f.only(job.EndSucceeded)
		if calls := f.requests(); err != nil || time.Since(began) != 1300*ms || !calls[len(calls)-1].Leaving {
			t.Errorf("returned %v after %v and the calls %+v", err, time.Since(began), calls)
		}
	})
}

func TestARefusedKeyStopsTheHandlersAndIsReturned(t *testing.T) {
	scenario(t, 1, func(t *testing.T, f *fake) {
		refusal := problem.Template{Kind: problem.Unauthenticated, Code: "key.unknown"}.At("", nil)
		time.AfterFunc(time.Second, func() { f.set(func() { f.fault = refusal }) })
		causes := make(chan error, 1)
		if err := Run(t.Context(), Config{Syncer: f, Handle: stopped(causes), Log: slog.New(slog.DiscardHandler)}); !errors.Is(err, refusal) {
			t.Errorf("returned %v", err)
		}
		wantCause(t, causes, ErrDrained)
	})
}
