package store

import (
	"context"
	"errors"
	"time"
)

// Lease is a lock that ends by itself. The zero value is not held.
type Lease struct{ meta Meta }

// Acquire takes the named lock for a time, by conditional write. Losing it to another holder is no error.
func Acquire(ctx context.Context, s Store, name string, now time.Time, term time.Duration) (Lease, error) {
	r := Record[time.Time]{Meta: Meta{Key: Key{"lease#" + name, "lease"}}}
	// The first try assumes that there is no holder; the second takes over from one whose time is up.
	for range 2 {
		r.Value = now.Add(term)
		err := Save(ctx, s, &r)
		if err == nil {
			return Lease{r.Meta}, nil
		}
		if !errors.Is(err, ErrConflict) {
			return Lease{}, err
		}
		if r.Value.After(now) {
			break
		}
	}
	return Lease{}, nil
}

// Held reports whether Acquire got the lock.
func (l Lease) Held() bool { return l.meta.Exists() }

// Release frees the lock, unless another holder has taken it over.
func (l Lease) Release(ctx context.Context, s Store) error {
	return Remove(ctx, s, l.meta)
}
