package fleet

import (
	"cmp"
	"context"
	"crypto/md5" //nolint:gosec // The ring must match XXL-JOB's, and guards nothing.
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// choice is an executor, with what was said by those that were asked before it.
type choice struct {
	address string
	passed  []string
}

// choose picks one of the candidates, of which there is at least one.
func (f *Service) choose(ctx context.Context, call job.Call, candidates []string) (choice, error) {
	open := slices.DeleteFunc(slices.Clone(candidates), func(address string) bool { return address == call.Avoid })
	if len(open) == 0 {
		open = candidates
	}
	route := call.Job.Executor.Route
	switch {
	case call.Shards > 0:
		i := call.Shard % len(candidates)
		if candidates[i] == call.Avoid {
			i = (i + 1) % len(candidates)
		}
		return choice{address: candidates[i]}, nil
	case route == job.RouteFailover || route == job.RouteBusyOver:
		// The one to avoid is still better than none.
		if len(open) < len(candidates) {
			open = append(open, call.Avoid)
		}
		return f.firstWilling(ctx, call, open)
	case len(open) == 1:
		return choice{address: open[0]}, nil
	}
	switch route {
	case job.RouteLast:
		return choice{address: open[len(open)-1]}, nil
	case job.RouteRandom:
		return choice{address: open[rand.N(len(open))]}, nil
	case job.RouteHash:
		return choice{address: onRing(call.JobID, open)}, nil
	case job.RouteRound, job.RouteLFU, job.RouteLRU:
		address, err := f.takeTurn(ctx, call, candidates, open)
		return choice{address: address}, err
	default:
		return choice{address: open[0]}, nil
	}
}

// firstWilling asks each executor in order whether it is alive, or idle.
func (f *Service) firstWilling(ctx context.Context, call job.Call, addresses []string) (choice, error) {
	verb, none := link.Beat, "no executor answered"
	if call.Job.Executor.Route == job.RouteBusyOver {
		verb, none = link.IdleBeat, "no executor is idle"
	}
	var c choice
	for _, address := range addresses {
		if ctx.Err() != nil {
			break
		}
		// A silent one must leave time for the rest, and for the run.
		reply := f.ask(ctx, verb, address, call.JobID, share(ctx, askTime, 0.25))
		if reply.OK() {
			c.address = address
			return c, nil
		}
		c.passed = append(c.passed, address+" ("+job.Clip(reply.Message, 120)+")")
	}
	return c, errors.New(none)
}

// share returns a part of the time that ctx has left, up to most.
func share(ctx context.Context, most time.Duration, part float64) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(most, time.Duration(float64(time.Until(deadline))*part))
	}
	return most
}

func ringHash(text []byte) uint32 {
	sum := md5.Sum(text) //nolint:gosec // See the import.
	return binary.LittleEndian.Uint32(sum[:])
}

// onRing returns the owner of the first point at or after the job's. Unsigned subtraction wraps round the ring.
func onRing(id job.ID, addresses []string) (owner string) {
	const points = 100
	start, nearest := ringHash(strconv.AppendInt(nil, int64(id), 10)), uint32(math.MaxUint32)
	for _, address := range addresses {
		prefix := slices.Grow([]byte("SHARD-"+address+"-NODE-"), 2)
		for i := range int64(points) {
			if distance := ringHash(strconv.AppendInt(prefix, i, 10)) - start; distance <= nearest {
				owner, nearest = address, distance
			}
		}
	}
	return owner
}

// turnsKept outlasts the gap between a monthly job's runs, and clears up after deleted jobs.
const turnsKept = 45 * 24 * time.Hour

// turns is what the round, LFU and LRU routes remember of a job.
type turns struct {
	Route job.Route `json:"route"`
	Count int64     `json:"count"`
	// Marks has each executor's uses for LFU, and its last turn for LRU. Hashes of the addresses keep the item small.
	Marks map[uint64]int64 `json:"marks,omitempty"`
}

func (f *Service) takeTurn(ctx context.Context, call job.Call, all, open []string) (address string, err error) {
	turn := &f.turns[int(call.JobID)%len(f.turns)]
	turn.Lock()
	defer turn.Unlock()
	key := store.Key{Partition: fmt.Sprint("fleet/turns/", call.JobID), Sort: "turns"}
	_, err = store.Update(ctx, f.cfg.Store, key, func(r *store.Record[turns]) error {
		if route := call.Job.Executor.Route; r.Value.Route != route {
			// Jobs that start together must not all start on the same executor.
			r.Value = turns{Route: route, Count: int64(call.JobID)}
		}
		address, r.Expires = r.Value.take(all, open), f.cfg.Now().Add(turnsKept).Truncate(time.Second)
		return nil
	})
	return address, err
}

// take returns the one among open whose turn it is, and forgets executors that are not among all.
func (t *turns) take(all, open []string) string {
	t.Count++
	next := int(t.Count % int64(len(open)))
	if t.Route == job.RouteRound {
		return open[next]
	}
	t.admit(all)
	// Ties go round.
	address := slices.MinFunc(slices.Concat(open[next:], open[:next]), func(a, b string) int {
		return cmp.Compare(t.Marks[markOf(a)], t.Marks[markOf(b)])
	})
	if t.Route == job.RouteLFU {
		t.Marks[markOf(address)]++
	} else {
		t.Count++
		t.Marks[markOf(address)] = t.Count
	}
	return address
}

// admit gives newcomers a mark. For LFU it is the lowest there is, since from zero they would get every run until they had caught up.
func (t *turns) admit(all []string) {
	marks := make(map[uint64]int64, len(all))
	var fewest int64
	for _, address := range all {
		if mark, known := t.Marks[markOf(address)]; known {
			if len(marks) == 0 || mark < fewest {
				fewest = mark
			}
			marks[markOf(address)] = mark
		}
	}
	for _, address := range all {
		if _, known := marks[markOf(address)]; known {
			continue
		}
		if marks[markOf(address)] = fewest; t.Route == job.RouteLRU {
			t.Count++
			marks[markOf(address)] = t.Count
		}
	}
	t.Marks = marks
}

func markOf(address string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(address))
	return h.Sum64()
}

// sameExecutor allows for Java registering with a final slash, which people leave out.
func sameExecutor(a, b string) bool { return strings.TrimRight(a, "/") == strings.TrimRight(b, "/") }
