package secret

import (
	"context"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// maxAge is the two seconds in which every change takes hold. Signing keys get no longer,
	// or a receiver that moved to a rotated key at once would refuse calls.
	maxAge      = 2 * time.Second
	readTimeout = 10 * time.Second
)

// cache shares one read among all who ask within maxAge. It is emptied whole, so it holds only what is in use.
type cache[T any] struct {
	mu    sync.Mutex
	since time.Time
	reads map[store.Key]*reading[T]
}

type reading[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func (c *cache[T]) get(ctx context.Context, key store.Key, load func(context.Context) (T, error)) (value T, err error) {
	r := c.join(ctx, key, load)
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func (c *cache[T]) join(ctx context.Context, key store.Key, load func(context.Context) (T, error)) *reading[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	// By the wall clock, since the monotonic one may stand still while a Lambda is frozen.
	if now := time.Now().Round(0); now.Sub(c.since).Abs() >= maxAge {
		c.since, c.reads = now, map[store.Key]*reading[T]{}
	}
	if r, ok := c.reads[key]; ok {
		return r
	}
	r := &reading[T]{done: make(chan struct{})}
	c.reads[key] = r
	go func() {
		defer close(r.done)
		// The first caller's cancellation must not fail those who joined it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		// A miss is not kept, so a secret can be used as soon as it is set.
		if r.value, r.err = load(ctx); r.err != nil {
			c.forget(key)
		}
	}()
	return r
}

func (c *cache[T]) forget(key store.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.reads, key)
}
