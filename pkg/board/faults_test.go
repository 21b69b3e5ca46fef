package board_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/board"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds of faults to run")

var errFault = errors.New("injected fault")

// cloud is the store and queue. While it has dice, writes fail before or after they land, and messages vanish or double.
type cloud struct {
	store.Store
	queue queue.Sender

	mu   sync.Mutex
	dice *rand.Rand
}

func (c *cloud) misbehave(dice *rand.Rand) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dice = dice
}

func (c *cloud) strikes() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dice != nil && c.dice.IntN(20) == 0
}

func (c *cloud) Put(ctx context.Context, item store.Item, expect store.Version) error {
	if c.strikes() {
		return errFault
	}
	err := c.Store.Put(ctx, item, expect)
	if c.strikes() {
		return errFault
	} else if c.strikes() {
		time.Sleep(300 * time.Millisecond)
		return c.Store.Put(ctx, item, expect)
	}
	return err
}

func (c *cloud) Send(ctx context.Context, messages ...queue.Message) error {
	if c.strikes() {
		return nil
	} else if c.strikes() {
		messages = append(messages, messages...)
	}
	return c.queue.Send(ctx, messages...)
}

// Workers die, come back, drain and join at random, on a faulty store and queue. Every chunk must be done, and none begin again once it is.
func TestSeededWorkerFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			scenario(t, func(r *rig) {
				dice := rand.New(rand.NewPCG(seed, 0))
				handle := func(ctx context.Context, c *runner.Chunk) work.Result {
					if (c.Chunk+int64(c.Try)+int64(seed))%7 == 0 {
						return failed
					}
					return taking(time.Duration(c.Chunk%5)*700*time.Millisecond)(ctx, c)
				}
				d := workerJob([]job.Kind{chunks(60), {Crowd: &job.Crowd{File: "600", Batch: 10}}, {Broadcast: &job.Broadcast{Shards: 60}}, {Dataflow: &job.Dataflow{Shards: 60}}}[seed%4])
				d.Retries = new(50)
				workers := []*worker{r.worker("w", handle)}
				run := r.start(d)
				r.cloud.misbehave(rand.New(rand.NewPCG(seed, 1)))
				for i := range 12 {
					time.Sleep(time.Duration(dice.IntN(6000)) * time.Millisecond)
					switch w := workers[dice.IntN(len(workers))]; dice.IntN(4) {
					case 0:
						w.drain()
					case 1, 2:
						w.setCut(!w.isCut())
					default:
						workers = append(workers, r.worker(fmt.Sprint("w", i), handle))
					}
				}
				r.cloud.misbehave(nil)
				r.worker("last", handle)
				r.equal("state", r.ended(run).State, job.Succeeded)

				page, err := r.Boards.Tries(r.ctx, run, board.TryQuery{Limit: 500})
				r.must(err)
				done := map[int64]int{}
				for _, try := range page.Items {
					if done[try.Chunk] != 0 {
						r.Errorf("chunk %d has a try after its success", try.Chunk)
					}
					if try.Ending == job.EndSucceeded {
						done[try.Chunk] = try.Try
					}
				}
				r.equal("chunks done, by the records and the count", []int{len(done), int(r.status(run).Done)}, []int{60, 60})
				seen := map[work.Lease]bool{}
				for _, b := range r.begun() {
					if seen[b.Lease] || b.Try > done[b.Chunk] || !strings.HasSuffix(b.Key, fmt.Sprint(".", b.Chunk)) {
						r.Errorf("%+v began twice, after its chunk was done, or with the key %s", b.Lease, b.Key)
					}
					seen[b.Lease] = true
				}
			})
		})
	}
}
