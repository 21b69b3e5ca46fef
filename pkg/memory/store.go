// Package memory holds a working store and queue for tests and simulations.
// Both can be used inside a testing/synctest bubble.
package memory

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Store is a store.Store. Its indexes never lag, and it never deletes expired items.
type Store struct {
	mu      sync.RWMutex
	items   map[store.Key]store.Item
	order   ordered
	indexes [store.Indexes]ordered
}

// NewStore returns an empty table.
func NewStore() *Store {
	s := &Store{items: map[store.Key]store.Item{}, order: ordered{}}
	for i := range s.indexes {
		s.indexes[i] = ordered{}
	}
	return s
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if err := check(ctx, key.Check()); err != nil {
		return store.Item{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.copyOf(key), nil
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, item store.Item, expect store.Version) error {
	if err := check(ctx, item.Check()); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.items[item.Key]
	if expect != store.Any && old.Version != expect && old.Version != item.Version {
		return &store.ConflictError{Current: s.copyOf(item.Key)}
	}
	item.Data = bytes.Clone(item.Data)
	if !item.Expires.IsZero() {
		item.Expires = time.Unix(item.Expires.Unix(), 0).UTC()
	}
	s.items[item.Key] = item
	s.reorder(item.Key, old.Meta, item.Meta)
	return nil
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key store.Key, expect store.Version) error {
	if err := check(ctx, key.Check()); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.items[key]
	if old.Exists() && expect != store.Any && old.Version != expect {
		return &store.ConflictError{Current: s.copyOf(key)}
	}
	delete(s.items, key)
	s.reorder(key, old.Meta, store.Meta{})
	return nil
}

// Range implements store.Store.
func (s *Store) Range(ctx context.Context, r store.Range) ([]store.Item, error) {
	if err := check(ctx, r.Check()); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var items []store.Item
	for _, entry := range s.order.scan(r) {
		items = append(items, s.copyOf(entry.Item))
	}
	return items, nil
}

// Lookup implements store.Store.
func (s *Store) Lookup(ctx context.Context, index store.Index, r store.Range) ([]store.Entry, error) {
	if err := check(ctx, r.Check()); err != nil {
		return nil, err
	}
	if index >= store.Indexes {
		return nil, fmt.Errorf("there is no index %d", index)
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.indexes[index].scan(r), nil
}

func (s *Store) copyOf(key store.Key) store.Item {
	item := s.items[key]
	item.Key, item.Data = key, bytes.Clone(item.Data)
	return item
}

func (s *Store) reorder(item store.Key, before, after store.Meta) {
	s.order.move(item, before.Key, after.Key)
	for i, index := range s.indexes {
		index.move(item, before.Index[i], after.Index[i])
	}
}

// check fails a call whose context has ended, as a real store would.
func check(ctx context.Context, invalid error) error {
	if invalid != nil {
		return invalid
	}
	return ctx.Err()
}
