// Package fanout does the same work for many items at once, within a bound.
package fanout

import "golang.org/x/sync/errgroup"

// Each calls do for each item, at most width at a time, and returns the first error once all have ended.
func Each[T any](width int, items []T, do func(i int, item T) error) error {
	if len(items) == 1 {
		return do(0, items[0])
	}
	var g errgroup.Group
	g.SetLimit(width)
	for i, item := range items {
		g.Go(func() error { return do(i, item) })
	}
	return g.Wait()
}
