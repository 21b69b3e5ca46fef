package sqlite

import (
	"context"
	"sync"
)

// maxBatch bounds a shared transaction, so that the first callers of a burst need not wait for the last.
const maxBatch = 1024

// step is one caller's part of a shared transaction. An error fails every part,
// so outcomes such as a conflict go back through the closure instead.
type step func(*conn) error

type batch struct {
	steps []step
	err   error
	done  chan struct{}
}

// run carries out the steps in one transaction and answers their callers.
func (b *batch) run(c *conn, begin string) {
	b.err = c.transact(begin, b.steps)
	close(b.done)
}

// batcher gathers the steps that arrive during one transaction into the next.
type batcher struct {
	mu      sync.Mutex
	waiting []*batch
	closed  bool
	wake    chan struct{}
}

func newBatcher() *batcher { return &batcher{wake: make(chan struct{}, 1)} }

// do returns when the step's transaction has ended. If ctx ends first, the step may still run.
func (b *batcher) do(ctx context.Context, s step) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	joined := b.join(s)
	if joined == nil {
		return ErrClosed
	}
	select {
	case <-joined.done:
		return joined.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *batcher) join(s step) *batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	if n := len(b.waiting); n == 0 || len(b.waiting[n-1].steps) == maxBatch {
		b.waiting = append(b.waiting, &batch{done: make(chan struct{})})
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
	last := b.waiting[len(b.waiting)-1]
	last.steps = append(last.steps, s)
	return last
}

// batches yields each batch in turn, until close has been called and none is left.
func (b *batcher) batches(yield func(*batch) bool) {
	for range b.wake {
		for next := b.next(); next != nil; next = b.next() {
			if !yield(next) {
				return
			}
		}
	}
}

// filling reports whether the next batch has steps and room for more.
func (b *batcher) filling() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) > 0 && len(b.waiting[0].steps) < maxBatch
}

func (b *batcher) next() *batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		return nil
	}
	next := b.waiting[0]
	b.waiting[0], b.waiting = nil, b.waiting[1:]
	return next
}

func (b *batcher) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	close(b.wake)
}
