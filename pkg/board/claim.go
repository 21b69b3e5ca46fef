package board

import (
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	// courtesy is how long a retry is left for another worker than the one that had it.
	courtesy = 2500 * time.Millisecond
	// shareTime is how long shards are left for the workers that were live when the run began.
	shareTime = 5 * time.Second
	// burst is how much unused time a rate can make up for.
	burst = 100 * time.Millisecond
	// rowsPerSync keeps a reply with the rows of a crowd within a Lambda's.
	rowsPerSync = 4000
)

func (b *board) held(worker string) (n int) {
	for i := range b.Leases {
		if b.Leases[i].Worker == worker {
			n++
		}
	}
	return n
}

// claim leases up to n chunks to a worker. If it holds some back for a time, retry is when that is over.
func (b *board) claim(worker string, n int, d *job.Definition, now instant) (leased []lease, retry instant) {
	if !b.Open || b.Paused || b.givenUp(d) {
		return nil, 0
	}
	if n = min(n, b.Limit-len(b.Leases)); d.Lanes > 0 && d.Worker == nil {
		n = min(n, d.Lanes-len(b.Leases)) // the scheduler's own callers count as one
	} else if d.Lanes > 0 {
		n = min(n, d.Lanes-b.held(worker))
	}
	if d.Crowd != nil {
		n = min(n, max(rowsPerSync/int(b.Size), 1))
	}
	for ; n > 0; n-- {
		if now < b.Paced {
			return leased, b.Paced
		}
		t, ready := b.nextTurn(worker, d, now)
		if ready > now || t.Try == 0 {
			return leased, ready
		}
		if d.Crowd != nil && d.Crowd.Rate > 0 {
			b.Paced = max(b.Paced, now.add(-burst)).add(time.Duration(b.rows(t)) * time.Second / time.Duration(d.Crowd.Rate))
		}
		t.Worker, t.At, b.Stirred, b.StartBy = worker, now, now, 0
		l := lease{turn: t, Until: now.add(work.LeaseTime + leaseSlack)}
		b.Leases, leased = append(b.Leases, l), append(leased, l)
	}
	return leased, 0
}

// nextTurn takes a retry that is ready, or else a new chunk. With neither, it returns when there may be one.
func (b *board) nextTurn(worker string, d *job.Definition, now instant) (_ turn, ready instant) {
	later := func(t instant) {
		if ready == 0 || t < ready {
			ready = t
		}
	}
	for i, t := range b.Waiting {
		if t.Worker == worker && d.Worker != nil {
			t.At = t.At.add(courtesy)
		}
		if t.At <= now {
			b.Waiting = slices.Delete(b.Waiting, i, i+1)
			return t, 0
		}
		later(t.At)
	}
	switch {
	case b.Next == b.Chunks || len(b.Waiting) >= mostWaiting:
	case b.Share > 0 && b.Taken[worker] >= b.Share && now < b.Opened.add(shareTime):
		later(b.Opened.add(shareTime))
	default:
		if b.Next++; b.Share > 0 && b.Taken == nil {
			b.Taken = map[string]int{worker: 1}
		} else if b.Share > 0 {
			b.Taken[worker]++
		}
		return turn{Chunk: b.Next - 1, Try: 1}, 0
	}
	return turn{}, ready
}

// readyAt returns when some worker can next claim a chunk, or zero if none is pending.
func (b *board) readyAt(d *job.Definition) instant {
	if !b.Open || b.Paused || b.givenUp(d) || !b.pending() {
		return 0
	}
	ready := b.Opened
	if b.Redo == nil && (b.Next == b.Chunks || len(b.Waiting) >= mostWaiting) {
		ready = slices.MinFunc(b.Waiting, func(x, y turn) int { return int(x.At - y.At) }).At
	}
	return max(ready, b.Paced, b.Opened)
}

// balance asks for one shard of a dataflow back from a worker that holds two more than this one.
func (b *board) balance(worker string) bool {
	if b.pending() || slices.ContainsFunc(b.Leases, func(l lease) bool { return l.Yield }) {
		return false
	}
	counts := map[string]int{}
	for i := range b.Leases {
		counts[b.Leases[i].Worker]++
	}
	for i := range b.Leases {
		if l := &b.Leases[i]; counts[l.Worker] >= counts[worker]+2 {
			l.Yield = true
			return true
		}
	}
	return false
}
