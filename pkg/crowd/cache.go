package crowd

import "sync"

// cache holds values that never change, and drops the oldest to make room.
type cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
	order   []K
	limit   int
}

// entry's lock makes the batches of one page wait for a single read.
type entry[V any] struct {
	sync.Mutex
	value  V
	loaded bool
}

func newCache[K comparable, V any](limit int) *cache[K, V] {
	return &cache[K, V]{entries: map[K]*entry[V]{}, limit: limit}
}

// get does not keep a failure, which may be only one caller's context ending.
func (c *cache[K, V]) get(key K, load func() (V, error)) (_ V, err error) {
	c.mu.Lock()
	e := c.entries[key]
	if e == nil {
		if len(c.order) == c.limit {
			delete(c.entries, c.order[0])
			c.order = c.order[1:]
		}
		e = new(entry[V])
		c.entries[key], c.order = e, append(c.order, key)
	}
	c.mu.Unlock()

	e.Lock()
	defer e.Unlock()
	if !e.loaded {
		e.value, err = load()
		e.loaded = err == nil
	}
	return e.value, err
}
