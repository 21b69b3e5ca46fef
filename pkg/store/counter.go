package store

import "context"

// Next reserves n consecutive numbers of a counter that starts at 1. A fault can skip numbers, never repeat them.
func Next(ctx context.Context, s Store, counter string, n int) (first int64, err error) {
	r, err := Update(ctx, s, Key{"counter", counter}, func(r *Record[int64]) error {
		r.Value += int64(n)
		return nil
	})
	return r.Value - int64(n) + 1, err
}

// Raise makes a counter give only numbers above floor.
func Raise(ctx context.Context, s Store, counter string, floor int64) error {
	_, err := Update(ctx, s, Key{"counter", counter}, func(r *Record[int64]) error {
		if r.Value >= floor {
			return ErrUnchanged
		}
		r.Value = floor
		return nil
	})
	return err
}
