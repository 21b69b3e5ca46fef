package engine

import (
	"context"
	"sync"
	"time"
)

const (
	// rushCalls is how many calls at once make a rush.
	rushCalls = 32
	// longestYield is how long a record gives way. It ends before the next second's claims begin.
	longestYield = time.Second - lead - 100*time.Millisecond
)

// rush lets the calls of a busy second go before the records of those that have ended, since both need the CPU
// and only the calls can be late.
type rush struct {
	mu    sync.Mutex
	calls int
	// over is nil outside a rush.
	over chan struct{}
}

// add counts calls that begin, or with a negative n those that end or turn out slow.
func (r *rush) add(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls += n
	if r.calls >= rushCalls && r.over == nil {
		r.over = make(chan struct{})
	} else if r.calls < rushCalls/2 && r.over != nil {
		close(r.over)
		r.over = nil
	}
}

// yield waits until there is no rush, or until its limit has passed for a call that began at started.
func (e *Engine) yield(ctx context.Context, started millis) {
	e.rush.mu.Lock()
	over := e.rush.over
	e.rush.mu.Unlock()
	if over != nil {
		e.sleep(ctx, started.add(longestYield), over)
	}
}
