package fleet

import (
	"context"
	"maps"
	"sync"
	"time"
)

const (
	// fresh is how long a read serves, counted from before it began.
	fresh    = time.Second
	readTime = 10 * time.Second
)

// cache lets all the calls of one second share one read. The zero value is ready.
type cache[T any] struct {
	mu      sync.Mutex
	reads   map[string]*reading[T]
	sweepAt int
}

type reading[T any] struct {
	began time.Time
	done  chan struct{}
	value T
	err   error
}

// The wall clock is used, since the monotonic one may stand still while a Lambda is frozen.
func (r *reading[T]) stale(now time.Time) bool { return now.Round(0).Sub(r.began).Abs() >= fresh }

func (c *cache[T]) get(ctx context.Context, key string, now time.Time, read func(context.Context, string) (T, error)) (value T, err error) {
	r, mine := c.join(key, now)
	if mine {
		// Others wait for this read, so it must not end with its caller.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTime)
		defer cancel()
		if r.value, r.err = read(ctx, key); r.err != nil {
			c.forget(key)
		}
		close(r.done)
	}
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (c *cache[T]) join(key string, now time.Time) (r *reading[T], mine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r = c.reads[key]; r != nil && !r.stale(now) {
		return r, false
	}
	if c.reads == nil {
		c.reads = map[string]*reading[T]{}
	}
	if len(c.reads) >= c.sweepAt {
		maps.DeleteFunc(c.reads, func(_ string, r *reading[T]) bool { return r.stale(now) })
		c.sweepAt = 2*len(c.reads) + 16
	}
	r = &reading[T]{began: now, done: make(chan struct{})}
	c.reads[key] = r
	return r, true
}

func (c *cache[T]) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.reads, key)
}
