package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// Record is an item with its content decoded. The content is CBOR; fields follow their cbor or json tags.
type Record[T any] struct {
	Meta
	Value T
}

// Exists reports whether the record is stored.
func (m Meta) Exists() bool { return m.Version != Absent }

// Expired reports whether the record is only waiting to be deleted.
func (m Meta) Expired(now time.Time) bool { return !m.Expires.IsZero() && !now.Before(m.Expires) }

// Text that is not UTF-8 must not make a stored item unreadable, and times keep their fractions.
var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	decoding = must(cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode())
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Decode turns an item into a record. A missing item gives the zero Value.
func Decode[T any](item Item) (Record[T], error) {
	r := Record[T]{Meta: item.Meta}
	if !item.Exists() {
		return r, nil
	}
	if err := decoding.Unmarshal(item.Data, &r.Value); err != nil {
		return r, fmt.Errorf("decode %v: %w", item.Key, err)
	}
	return r, nil
}

// Get reads a record. A missing one is no error: check Exists.
func Get[T any](ctx context.Context, s Store, key Key) (Record[T], error) {
	item, err := s.Get(ctx, key)
	if err != nil {
		return Record[T]{}, fmt.Errorf("get %v: %w", key, err)
	}
	return Decode[T](item)
}

// Save writes r if the store still holds r.Version, and gives r its new version.
// On ErrConflict it replaces r with the stored record.
func Save[T any](ctx context.Context, s Store, r *Record[T]) error {
	data, err := encoding.Marshal(&r.Value)
	if err != nil {
		return fmt.Errorf("encode %v: %w", r.Key, err)
	}
	item := Item{Meta: r.Meta, Data: data}
	item.Version = NewVersion()
	err = s.Put(ctx, item, r.Version)
	if lost, ok := errors.AsType[*ConflictError](err); ok {
		if *r, err = Decode[T](lost.Current); err != nil {
			return err
		}
		return ErrConflict
	}
	if err != nil {
		return fmt.Errorf("put %v: %w", item.Key, err)
	}
	r.Version = item.Version
	return nil
}

// Create writes r unless its key is taken, in which case r becomes the stored record.
func Create[T any](ctx context.Context, s Store, r *Record[T]) (created bool, err error) {
	r.Version = Absent
	err = Save(ctx, s, r)
	if errors.Is(err, ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// Remove deletes an item unless it has changed since it was read, which is no error.
func Remove(ctx context.Context, s Store, m Meta) error {
	if err := s.Delete(ctx, m.Key, m.Version); !errors.Is(err, ErrConflict) {
		return err
	}
	return nil
}

// ErrUnchanged is returned by a change function that has nothing to write.
var ErrUnchanged = errors.New("nothing to write")

// maxRaces bounds Change. Each lost race is another writer's success, so only a fault gets this far.
const maxRaces = 1000

// Change applies change to r and saves it, starting again from the stored record after each lost race.
// The stored record may already hold an earlier try, so change must be idempotent.
func Change[T any](ctx context.Context, s Store, r *Record[T], change func(*Record[T]) error) error {
	for range maxRaces {
		if err := change(r); errors.Is(err, ErrUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		if err := Save(ctx, s, r); !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return fmt.Errorf("change %v: %w", r.Key, ErrConflict)
}

// Update reads a record, which may be missing, and applies Change.
func Update[T any](ctx context.Context, s Store, key Key, change func(*Record[T]) error) (Record[T], error) {
	r, err := Get[T](ctx, s, key)
	if err != nil {
		return r, err
	}
	err = Change(ctx, s, &r, change)
	return r, err
}
