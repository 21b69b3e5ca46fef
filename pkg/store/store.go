// Package store is the narrow, DynamoDB-shaped storage seam, and the typed records built on it.
package store

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// MaxData bounds Item.Data, leaving room for keys within DynamoDB's 400 KB.
const MaxData = 384 << 10

// MaxKey bounds each half of a Key in bytes. It is DynamoDB's limit on a sort key.
const MaxKey = 1024

// Key locates an item, or its entry in an index. Neither half may be empty. Sort orders by bytes.
type Key struct{ Partition, Sort string }

// Version is a random token that changes with each write of an item.
type Version uint64

const (
	// Absent is the version of an item that does not exist.
	Absent Version = 0
	// Any makes a write unconditional.
	Any Version = math.MaxUint64
)

// NewVersion returns a fresh token, neither Absent nor Any.
func NewVersion() Version { return Version(rand.Int64N(math.MaxInt64) + 1) }

// Index is one of the table's sparse, keys-only indexes. Each serves several kinds of item.
type Index uint8

const (
	// Work holds what needs attention: due jobs, open slots, dead letters.
	Work Index = iota
	// ByState holds items by state and time.
	ByState
	// ByOwner holds items by the job or user that owns them.
	ByOwner
	// Indexes is the number of indexes.
	Indexes = 3
)

// Meta is everything about an item but its content.
type Meta struct {
	Key     Key
	Version Version
	// Expires is when the store may delete the item, in whole seconds; zero means never.
	// Deletion can be days late, and the item stays readable until then.
	Expires time.Time
	// Index holds the item's entry in each index; a zero Key means none.
	Index [Indexes]Key
}

// Item is a stored value.
type Item struct {
	Meta
	Data []byte
}

// Range selects Sort keys in one partition.
type Range struct {
	Partition string
	// From and Through are inclusive bounds; empty means unbounded. From above Through selects nothing.
	From, Through string
	Descending    bool
	// Limit is the most results to return, and must be positive. Fewer means there are no more.
	Limit int
}

// Entry is a row of an index: its Sort key there, and the item it points to.
type Entry struct {
	Sort string
	Item Key
}

// ErrConflict is matched by a write whose expected version was not the stored one.
var ErrConflict = errors.New("item changed")

// ConflictError carries the item that a write lost to. Its Version is Absent if there is none.
type ConflictError struct{ Current Item }

func (e *ConflictError) Error() string { return ErrConflict.Error() }
func (e *ConflictError) Unwrap() error { return ErrConflict }

// Store is one table. Callers work one item at a time from many goroutines, and the adapter batches.
// A write that returns nil is durable. One that returns any error but a conflict may have been applied.
type Store interface {
	// Get reads consistently. A missing item comes back with its Key and the version Absent.
	Get(ctx context.Context, key Key) (Item, error)
	// Put stores item if the stored version is expect. It also succeeds if the stored version is
	// item.Version, so that a resent write does not lose to itself. Otherwise it returns a *ConflictError.
	Put(ctx context.Context, item Item, expect Version) error
	// Delete removes the item if its version is expect. A missing item is success.
	Delete(ctx context.Context, key Key, expect Version) error
	// Range reads items in order, consistently.
	Range(ctx context.Context, r Range) ([]Item, error)
	// Lookup reads an index in order. It may lag behind writes, so decide on the item itself.
	Lookup(ctx context.Context, index Index, r Range) ([]Entry, error)
}
