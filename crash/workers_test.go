//go:build crash

package crash

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// journalEnv makes this program a worker, which appends what it does to the file that it names.
const journalEnv = "CRASH_WORKER_JOURNAL"

func init() {
	if path := os.Getenv(journalEnv); path != "" {
		log.Fatal("the worker ended: ", beWorker(path))
	}
}

// entry is a handler's own word that it began on some items, or got through them.
type entry struct {
	job.Span
	Chunk, Chunks int64
	Try, PID      int
	Through       bool
}

func beWorker(path string) error {
	journal, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	w, err := secondhand.NewWorker(secondhand.Config{})
	if err != nil {
		return err
	}
	type run = secondhand.Run[string]
	cover := func(_ context.Context, r *run, items job.Span) error {
		e := entry{Span: items, Chunk: r.Shard, Chunks: r.Shards, Try: r.Attempt, PID: os.Getpid()}
		began := json.NewEncoder(journal).Encode(e)
		time.Sleep(150 * time.Millisecond)
		e.Through = true
		return errors.Join(began, json.NewEncoder(journal).Encode(e))
	}
	secondhand.NewTask[string]("range").HandleRange(w, secondhand.RangeHandler[string]{Chunk: cover})
	// A shard covers its share of 1 to 900, unless the params list it as SHARD/TRY.
	secondhand.NewTask[string]("share").Handle(w, func(ctx context.Context, r *run) error {
		if slices.Contains(strings.Fields(r.Args), strconv.FormatInt(r.Shard, 10)+"/"+strconv.Itoa(r.Attempt)) {
			return errors.New("told to fail")
		}
		return cover(ctx, r, job.Span{From: 900*r.Shard/r.Shards + 1, To: 900 * (r.Shard + 1) / r.Shards})
	})
	secondhand.HandleDataflow(w, secondhand.NewTask[string]("flow"), secondhand.DataflowHandler[string, int64]{
		Fetch: func(_ context.Context, _ *run, checkpoint string) ([]int64, string, error) {
			last, _ := strconv.ParseInt(checkpoint, 10, 64)
			return []int64{last + 1}, strconv.FormatInt(last+1, 10), nil
		},
		Process: func(ctx context.Context, r *run, items []int64) error {
			return cover(ctx, r, job.Span{From: items[0], To: items[0]})
		},
	})
	return w.Run(context.Background())
}

// crew is a server and its living worker processes, oldest first.
type crew struct {
	*site
	journal string
	workers []*exec.Cmd
}

func newCrew(t *testing.T, workers int) *crew {
	t.Parallel()
	c := &crew{site: newSite(t, t.TempDir()), journal: filepath.Join(t.TempDir(), "journal")}
	c.check(os.WriteFile(c.journal, nil, 0o600))
	c.launch().awaitReady()
	for range workers {
		c.add()
	}
	c.await("the workers", func() bool {
		live, err := c.api().Workers(t.Context(), job.DefaultGroup)
		c.check(err)
		return len(live) == workers
	})
	return c
}

func (c *crew) add() {
	cmd := exec.CommandContext(c.Context(), os.Args[0])
	cmd.Env = []string{journalEnv + "=" + c.journal, "SECONDHAND_URL=" + c.current.Load().url, "SECONDHAND_API_KEY=" + c.key}
	cmd.Stderr = c.Output()
	c.check(cmd.Start())
	c.Cleanup(func() { _ = cmd.Wait() })
	c.workers = append(c.workers, cmd)
}

func (c *crew) kill(i int) {
	cmd := c.workers[i]
	c.workers = slices.Delete(c.workers, i, i+1)
	c.check(cmd.Process.Kill())
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		c.Fatalf("a worker ended by itself: %s", cmd.ProcessState)
	}
}

func (c *crew) entries() (all []entry) {
	text, err := os.ReadFile(c.journal)
	c.check(err)
	for line := range strings.Lines(string(text)) {
		if strings.HasSuffix(line, "\n") {
			var e entry
			c.check(json.Unmarshal([]byte(line), &e))
			all = append(all, e)
		}
	}
	return all
}

func workerJob(name, task, params string, kind job.Kind, retries int) job.Definition {
	return job.Definition{Name: name, Target: job.Target{Worker: &job.Worker{Task: task, Params: params}}, Kind: kind, Policy: job.Policy{Retries: &retries}}
}

// start saves some jobs and runs the first.
func (c *crew) start(defs ...job.Definition) job.RunID {
	_, err := c.api().Apply(c.Context(), defs, false)
	c.check(err)
	run, err := c.api().RunNow(c.Context(), defs[0].WithDefaults().Ref(), client.RunOptions{})
	c.check(err)
	return run.ID
}

func (c *crew) wantEnd(id job.RunID, want job.State) {
	c.Helper()
	var run job.Run
	c.await("the run's end", func() bool {
		var err error
		run, err = c.api().Run(c.Context(), id)
		c.check(err)
		return run.State.Final()
	})
	if run.State != want {
		c.Fatalf("the run ended as %+v, want %s", run, want)
	}
}

// wantCovered checks that the run succeeds, that the tries recorded as successes got through each of the items
// 1 to last once, and that no try began twice or after its chunk's success. It returns the other tries.
func (c *crew) wantCovered(id job.RunID, last, chunks int64) (others []work.Try) {
	c.Helper()
	c.wantEnd(id, job.Succeeded)
	finishedBy := map[int64]int{}
	for try, err := range c.api().Tries(c.Context(), id, client.TryQuery{}) {
		c.check(err)
		if finishedBy[try.Chunk] != 0 {
			c.Errorf("a finished chunk has a later record: %+v", try)
		} else if try.Ending == job.EndSucceeded {
			finishedBy[try.Chunk] = try.Try
		} else {
			others = append(others, try)
		}
	}
	seen, times := map[entry]bool{}, make([]int, last)
	for _, e := range c.entries() {
		if e.PID = 0; seen[e] || e.Try > finishedBy[e.Chunk] || e.Chunks != chunks {
			c.Errorf("%+v came twice, or after try %d had finished it, or is not one of %d", e, finishedBy[e.Chunk], chunks)
		}
		seen[e] = true
		for item := e.From; e.Through && e.Try == finishedBy[e.Chunk] && item <= e.To; item++ {
			times[item-1]++
		}
	}
	if i := slices.IndexFunc(times, func(n int) bool { return n != 1 }); i >= 0 {
		c.Errorf("item %d was covered %d times", i+1, times[i])
	}
	return others
}

func rangeTo(last int64) *job.Range { return &job.Range{From: new(int64(1)), To: &last, Size: 10} }

func TestWorkersKilledAndAddedAtRandomCoverEveryItem(t *testing.T) {
	const kills = 30
	c := newCrew(t, 3)
	id := c.start(workerJob("items", "range", "", job.Kind{Range: rangeTo(9995), Lanes: 4}, kills))
	for range kills {
		time.Sleep(rand.N(600 * time.Millisecond))
		c.kill(rand.N(len(c.workers)))
		for want := 2 + rand.N(3); len(c.workers) < want; {
			c.add()
		}
	}
	lost := c.wantCovered(id, 9995, 1000)
	if c.Logf("%d kills lost %d tries", kills, len(lost)); len(lost) == 0 {
		t.Error("no kill met a chunk")
	}
}

func TestARangeOutlivesTheWorkerThatBeganIt(t *testing.T) {
	c := newCrew(t, 3)
	id := c.start(workerJob("items", "range", "", job.Kind{Range: rangeTo(1000)}, 3))
	c.await("some chunks", func() bool { return len(c.entries()) >= 20 })
	first := c.entries()[0].PID
	c.kill(slices.IndexFunc(c.workers, func(w *exec.Cmd) bool { return w.Process.Pid == first }))
	c.wantCovered(id, 1000, 100)
}

func TestABroadcastCoversForAWorkerThatJustDied(t *testing.T) {
	c := newCrew(t, 3)
	c.kill(0)
	c.wantCovered(c.start(workerJob("all", "share", "", job.Kind{Broadcast: &job.Broadcast{}}, 3)), 900, 3)
}

func TestABroadcastRetriesAFailedShardAndThenStartsItsChildOnce(t *testing.T) {
	c := newCrew(t, 3)
	family := func(name, fails string) job.RunID {
		child := workerJob(name+"-child", "none", "", job.Kind{}, 0)
		child.After = []string{name}
		return c.start(workerJob(name, "share", fails, job.Kind{Broadcast: &job.Broadcast{Shards: 5}}, 1), child)
	}
	if failed := c.wantCovered(family("mended", "3/1"), 900, 5); len(failed) != 1 || failed[0].Chunk != 3 {
		t.Errorf("the tries that did not succeed are %+v, want one of shard 3", failed)
	}
	c.wantEnd(family("broken", "3/1 3/2"), job.Failed)
	children := func(name string) int {
		runs, err := client.Collect(c.api().Runs(t.Context(), client.RunQuery{Job: name + "-child"}), 0)
		c.check(err)
		return len(slices.DeleteFunc(runs, func(r job.Run) bool { return r.State == job.Skipped }))
	}
	c.await("the child", func() bool { return children("mended") > 0 })
	time.Sleep(2 * time.Second) // for a child that should not come
	if mended, broken := children("mended"), children("broken"); mended != 1 || broken != 0 {
		t.Errorf("a success started %d children and a failure %d, want 1 and 0", mended, broken)
	}
}

func TestDataflowShardsGoOnFromTheirCheckpointsAfterAKill(t *testing.T) {
	c := newCrew(t, 2)
	id := c.start(workerJob("stream", "flow", "", job.Kind{Dataflow: &job.Dataflow{Shards: 10, Streaming: true}}, 3))
	reached := func() []int64 {
		batch := make([]int64, 10)
		for _, e := range c.entries() {
			if step := e.From - batch[e.Chunk]; e.Through && step != 0 && step != 1 {
				t.Fatalf("%+v follows batch %d", e, batch[e.Chunk])
			} else if e.Through {
				batch[e.Chunk] = e.From
			}
		}
		return batch
	}
	c.await("every shard to advance", func() bool { return slices.Min(reached()) >= 3 })
	all := c.entries()
	c.kill(slices.IndexFunc(c.workers, func(w *exec.Cmd) bool { return w.Process.Pid == all[len(all)-1].PID }))
	furthest := slices.Max(reached())
	c.await("every shard to advance again", func() bool { return slices.Min(reached()) > furthest+2 })

	_, err := c.api().CancelRun(t.Context(), id)
	c.check(err)
	c.wantEnd(id, job.Canceled)
	c.await("the shards to stop", func() bool {
		before := len(c.entries())
		time.Sleep(work.RenewEvery)
		return len(c.entries()) == before
	})
}
