package board_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/board"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

var (
	succeeded = work.Result{Ending: job.EndSucceeded}
	failed    = work.Result{Ending: job.EndFailed, Error: "boom"}
)

func chunks(n int64) job.Kind { return job.Kind{Range: &job.Range{Total: n, Size: 1}} }

func TestAStandAloneRunIsRetriedOnAnotherWorker(t *testing.T) {
	scenario(t, func(r *rig) {
		for _, name := range []string{"a", "b"} {
			r.worker(name, func(_ context.Context, c *runner.Chunk) work.Result {
				fmt.Fprintln(c, "try", c.Try)
				if c.Try == 1 {
					return failed
				}
				return work.Result{Ending: job.EndSucceeded, Result: "42"}
			})
		}
		run := r.ended(r.start(workerJob(job.Kind{})))
		first, second := run.Attempts[0], run.Attempts[1]
		r.equal("the run", fmt.Sprintln(run.State, first.Error, second.Response, first.Worker != second.Worker), "succeeded boom 42 true\n")
		r.equal("tries and keys", fmt.Sprint(len(r.begun()), r.begun()[0].Key == r.begun()[1].Key), "2 true")
		logs, err := r.Boards.Logs(r.ctx, run, "")
		r.must(err)
		r.equal("logs", logs.Items, []work.LogPart{{Try: 1, Text: "try 1\n"}, {Try: 2, Text: "try 2\n"}})
	})
}

func TestARunOfHoursIsNotLostAndOneThatNobodyTakesEnds(t *testing.T) {
	scenario(t, func(r *rig) {
		d := workerJob(job.Kind{})
		d.Retries = new(0)
		r.equal("with no worker", r.ended(r.start(d)).Message, "no worker took this run's work for an hour")
		r.worker("a", taking(2*time.Hour))
		r.equal("with one", fmt.Sprint(r.ended(r.start(d)).State, len(r.begun())), "succeeded1")
	})
}

func TestSpans(t *testing.T) {
	for name, tc := range map[string]struct {
		r    job.Range
		want string
	}{
		"a total after a skip": {job.Range{Total: 25, Size: 10, Skip: 3}, "[{3 12} {13 22} {23 24}]"},
		"all of it skipped":    {job.Range{Total: 3, Skip: 3}, "[]"},
		"found by the handler": {job.Range{Size: 4}, "[{-2 1} {2 4}]"},
		"all 64 bits": {
			job.Range{From: new(int64(math.MinInt64)), To: new(int64(math.MaxInt64)), Size: math.MaxInt64},
			"[{-9223372036854775808 -2} {-1 9223372036854775805} {9223372036854775806 9223372036854775807}]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.worker("a", func(context.Context, *runner.Chunk) work.Result {
					return work.Result{Ending: job.EndSucceeded, Span: &job.Span{From: -2, To: 4}, Result: "sum"}
				})
				tc.r.Finish = true
				r.equal("state", r.ended(r.start(workerJob(job.Kind{Range: &tc.r}))).State, job.Succeeded)
				spans, all := []job.Span{}, r.begun()
				for _, b := range all {
					if b.Span != nil {
						spans = append(spans, *b.Span)
					}
				}
				r.equal("spans", spans, tc.want)
				r.equal("the last step", all[len(all)-1].Chunk, work.FinishStep)
				r.equal("the results that it got", len(all[len(all)-1].Results), len(spans))
			})
		})
	}
}

func TestABillionItemsStartAtOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		if _, err := r.Save(r.ctx, workerJob(chunks(math.MaxInt64)), engine.SaveOptions{}); len(problem.All(err)) != 1 {
			r.Errorf("saving a range of 2^63 chunks gave %v", err)
		}
		r.worker("a", taking(time.Minute))
		run := r.start(workerJob(job.Kind{Range: &job.Range{Total: 1e9}}))
		st := r.status(run)
		r.equal("chunks and those running, with no time passed", []int{int(st.Chunks), len(st.Running)}, []int{1e6, 1})
		_, err := r.Cancel(r.ctx, run.ID)
		r.must(err)
		r.equal("state", r.ended(run).State, job.Canceled)
	})
}

func TestACutOffWorkerLosesItsChunkWithinFifteenSeconds(t *testing.T) {
	scenario(t, func(r *rig) {
		var stopped atomic.Int64
		a := r.worker("a", func(ctx context.Context, _ *runner.Chunk) work.Result {
			<-ctx.Done()
			stopped.CompareAndSwap(0, time.Now().UnixNano())
			return succeeded
		})
		run := r.start(workerJob(chunks(100)))
		r.worker("b", taking(10*time.Millisecond))
		time.Sleep(3 * time.Second)
		cut := time.Now()
		a.setCut(true)
		r.equal("state", r.ended(run).State, job.Succeeded)

		all := r.begun()
		moved := all[len(all)-1]
		r.equal("tries, and the last", fmt.Sprintln(len(all), moved.Chunk, moved.Try, moved.worker), "101 0 2 b\n")
		if moved.at.Sub(cut) > 15*time.Second || stopped.Load() > moved.at.UnixNano() {
			r.Errorf("the chunk moved after %s, and its first worker stopped after %s", moved.at.Sub(cut), time.Unix(0, stopped.Load()).Sub(cut))
		}
		late := work.Result{Progress: work.Progress{Lease: all[0].Lease}, Ending: job.EndSucceeded}
		_, err := r.Boards.Sync(r.ctx, job.DefaultGroup, work.Request{Worker: "a", Done: []work.Result{late}})
		r.must(err)
		tries, err := r.Boards.Tries(r.ctx, run, board.TryQuery{Limit: 2})
		r.must(err)
		r.equal("its record", fmt.Sprintln(tries.Items[0].Worker, tries.Items[0].Ending, tries.Items[1].Worker, r.status(run).Done), "a lost b 100\n")
	})
}

func TestAnotherGroupsWorkerCanDoNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		r.worker("a", taking(time.Minute))
		run := r.start(workerJob(chunks(2)))
		lease := r.begun()[0].Lease
		reply, err := r.Boards.Sync(r.ctx, "other", work.Request{
			Worker: "a", Tasks: []string{"task"}, Free: 5, Done: []work.Result{{Progress: work.Progress{Lease: lease}, Ending: job.EndSucceeded}},
		})
		r.must(err)
		r.equal("assigned and done", []int{len(reply.Assigned), int(r.status(run).Done)}, []int{0, 0})
	})
}

func TestARetryByHandRedoesOnlyWhatIsNotDone(t *testing.T) {
	for name, tc := range map[string]struct {
		giveUp  float64
		message string
	}{"after all were tried": {0, "250 of 500 chunks failed"}, "after giving up": {0.1, "gave up after 50 of 500 chunks failed"}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				var mended atomic.Bool
				var done sync.Map
				r.worker("a", func(_ context.Context, c *runner.Chunk) work.Result {
					if c.Chunk%2 == 1 && !mended.Load() {
						return failed
					}
					if _, again := done.LoadOrStore(c.Key, true); again {
						r.Errorf("chunk %d was done twice", c.Chunk)
					}
					return succeeded
				})
				d := workerJob(chunks(500))
				d.Retries, d.GiveUp = new(0), tc.giveUp
				run := r.ended(r.start(d))
				r.equal("message", run.Message, tc.message+"; the last error: boom")
				dead, err := r.Boards.Tries(r.ctx, run, board.TryQuery{Failed: true, Limit: 500})
				r.must(err)
				r.equal("failed chunks listed", len(dead.Items), r.status(run).Failed)

				mended.Store(true)
				retry, err := r.Retry(r.ctx, run.ID)
				r.must(err)
				r.equal("the retry", fmt.Sprint(r.ended(retry).State, r.status(retry).Done, r.status(retry).Failed), "succeeded500 0")
				dead, err = r.Boards.Tries(r.ctx, retry, board.TryQuery{Failed: true})
				r.must(err)
				r.equal("failed chunks left", len(dead.Items), 0)
			})
		})
	}
}

func TestLanesTheCapAndPausing(t *testing.T) {
	scenario(t, func(r *rig) {
		r.worker("a", taking(time.Second))
		d := workerJob(chunks(1000))
		d.Lanes, d.MaxRunning = 3, 5
		run := r.start(d)
		running := func(what string, want int) {
			r.Helper()
			time.Sleep(3500 * time.Millisecond)
			r.equal(what, len(r.status(run).Running), want)
		}
		running("one worker", 3)
		r.worker("b", taking(time.Second))
		running("two under the cap", 5)
		r.steer(run, work.Steering{MaxRunning: new(2)})
		running("a lower cap", 2)
		r.steer(run, work.Steering{Paused: new(true)})
		running("paused", 0)
		r.steer(run, work.Steering{Paused: new(false), MaxRunning: new(100)})
		running("resumed", 6)
		r.equal("the end", fmt.Sprint(r.ended(run).State, len(r.begun())), "succeeded1000")
	})
}

func TestABroadcastsShardMovesFromADeadWorker(t *testing.T) {
	scenario(t, func(r *rig) {
		r.worker("a", taking(time.Millisecond))
		r.worker("b", taking(time.Millisecond))
		dead := r.worker("c", taking(time.Millisecond))
		d := workerJob(job.Kind{Broadcast: &job.Broadcast{}})
		covered := func() (workers []string, shards []int64) {
			for _, b := range r.begun()[len(r.begun())-3:] {
				workers, shards = append(workers, b.worker), append(shards, b.Chunk+10*b.Chunks)
			}
			return slices.Sorted(slices.Values(workers)), slices.Sorted(slices.Values(shards))
		}
		r.ended(r.start(d))
		r.equal("with all alive", fmt.Sprint(covered()), "[a b c] [30 31 32]")
		dead.setCut(true)
		r.equal("state", r.ended(r.start(d)).State, job.Succeeded)
		workers, shards := covered()
		r.equal("with one dead", fmt.Sprint(slices.Contains(workers, "c"), shards), "false [30 31 32]")
	})
}

func TestDataflowShardsAllKeepAdvancing(t *testing.T) {
	scenario(t, func(r *rig) {
		var positions [10]atomic.Int64
		stream := func(ctx context.Context, c *runner.Chunk) work.Result {
			for n, _ := strconv.ParseInt(c.Checkpoint, 10, 64); nap(ctx, time.Second); n++ {
				if c.SaveCheckpoint(ctx, fmt.Sprint(n+1)) != nil {
					break
				}
				if before := positions[c.Chunk].Swap(n + 1); before > n+1 {
					r.Errorf("shard %d went back from %d to %d", c.Chunk, before, n+1)
				}
				select {
				case <-c.Yielding():
					return work.Result{Ending: work.Released}
				default:
				}
			}
			return failed
		}
		a := r.worker("a", stream)
		run := r.start(workerJob(job.Kind{Dataflow: &job.Dataflow{Shards: 10, Streaming: true}}))
		r.worker("b", stream)
		time.Sleep(30 * time.Second)
		onA := slices.DeleteFunc(r.status(run).Running, func(t work.Try) bool { return t.Worker != "a" })
		r.equal("shards left to the first worker", len(onA), 5)

		a.setCut(true)
		time.Sleep(time.Minute)
		for i := range positions {
			if n := positions[i].Load(); n < 60 {
				r.Errorf("shard %d is at %d after 90 s", i, n)
			}
		}
		r.steer(run, work.Steering{Paused: new(true)})
		time.Sleep(5 * time.Second)
		r.equal("running while paused", len(r.status(run).Running), 0)
		r.must(r.Delete(r.ctx, job.Ref{Group: job.DefaultGroup, Name: "j"}))
		r.equal("after the job's deletion", r.ended(run).State, job.Canceled)
	})
}

func TestACrowdRetriesSingleRowsAtItsRate(t *testing.T) {
	scenario(t, func(r *rig) {
		r.worker("a", func(_ context.Context, c *runner.Chunk) work.Result {
			result := succeeded
			for _, row := range c.Rows {
				if row.Number == 7 || row.Number == 8 && c.Try == 1 {
					result.FailedRows = append(result.FailedRows, work.RowFailure{Number: row.Number, Reason: "no such user"})
				}
			}
			return result
		})
		d := workerJob(job.Kind{Crowd: &job.Crowd{File: "1000", Rate: 50}})
		d.Retries = new(2)
		began := time.Now()
		run := r.ended(r.start(d))
		if took := time.Since(began); took < 19*time.Second || took > 22*time.Second {
			r.Errorf("1,000 rows at 50 a second took %s", took)
		}
		r.equal("the run", fmt.Sprintln(run.Message, *r.status(run).Rows), "1 of 1000 rows failed; the last error: row 7: no such user {1000 999 1 3}\n")
		var sizes []int
		for _, b := range r.begun() {
			if b.Chunk == 0 {
				sizes = append(sizes, len(b.Rows))
				r.equal("the key of row 7", slices.ContainsFunc(b.Rows, func(row work.Row) bool { return row.Key == r.begun()[0].Rows[7].Key }), true)
			}
		}
		r.equal("rows in each try of the first batch", sizes, []int{50, 2, 1})
	})
}

func TestABusyWorkerStartsNewWorkPromptly(t *testing.T) {
	scenario(t, func(r *rig) {
		r.worker("a", taking(time.Minute))
		d := workerJob(job.Kind{})
		d.Overlap = job.OverlapAllow
		for n := range 5 {
			r.start(d)
			time.Sleep(250 * time.Millisecond)
			r.equal("runs begun", len(r.begun()), n+1)
		}
	})
}

func TestAWorkerThatComesTooLateGetsNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		d := workerJob(job.Kind{})
		d.Schedule, d.MaxLateness = "1 0 9 * * ?", job.Duration(time.Minute)
		_, err := r.Save(r.ctx, d, engine.SaveOptions{})
		r.must(err)
		time.Sleep(62 * time.Second)
		r.worker("a", taking(time.Second))
		time.Sleep(time.Minute)
		runs, err := r.Runs(r.ctx, engine.RunQuery{Scope: engine.Scope{All: true}})
		r.must(err)
		r.equal("tries and the run", fmt.Sprintln(len(r.begun()), runs.Items[0].Message), "0 no worker took this run within the job's max_lateness\n")
	})
}
