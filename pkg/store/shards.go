package store

import (
	"context"
	"fmt"
	"iter"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// Shards spreads one ordered list over several partitions, since one takes only 1,000 writes a second.
// Sort keys must be unique in the list.
type Shards struct {
	Name  string
	Count int
}

// Partition returns the partition that a hash falls in. A list of one shard is in the partition Name.
func (s Shards) Partition(hash uint64) string {
	if s.Count == 1 {
		return s.Name
	}
	return s.Name + "#" + strconv.FormatUint(hash%uint64(s.Count), 10)
}

// Items yields all of r from every shard in order, reading r.Limit at a time from each. It ignores r.Partition.
func (s Shards) Items(ctx context.Context, st Store, r Range) iter.Seq2[Item, error] {
	return merge(ctx, s, r, st.Range, func(item Item) string { return item.Key.Sort })
}

// Entries is Items on an index.
func (s Shards) Entries(ctx context.Context, st Store, index Index, r Range) iter.Seq2[Entry, error] {
	read := func(ctx context.Context, r Range) ([]Entry, error) { return st.Lookup(ctx, index, r) }
	return merge(ctx, s, r, read, func(e Entry) string { return e.Sort })
}

// pager holds the unread part of one shard's current page.
type pager[T any] struct {
	rest Range
	page []T
	last string
	done bool
}

func (p *pager[T]) fill(ctx context.Context, read func(context.Context, Range) ([]T, error), sort func(T) string) error {
	page, err := read(ctx, p.rest)
	if err != nil {
		return fmt.Errorf("read %s: %w", p.rest.Partition, err)
	}
	p.done = len(page) < p.rest.Limit
	// Bounds are inclusive, so a page starts with the end of the one before.
	if len(page) > 0 && sort(page[0]) == p.last {
		page = page[1:]
	}
	if p.page = page; len(page) == 0 {
		return nil
	}
	if p.last = sort(page[len(page)-1]); p.rest.Descending {
		p.rest.Through = p.last
	} else {
		p.rest.From = p.last
	}
	return nil
}

func merge[T any](ctx context.Context, s Shards, r Range, read func(context.Context, Range) ([]T, error), sort func(T) string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		pagers := make([]pager[T], s.Count)
		var g errgroup.Group
		for i := range pagers {
			p := &pagers[i]
			p.rest = r
			p.rest.Partition, p.rest.Limit = s.Partition(uint64(i)), max(r.Limit, 2)
			g.Go(func() error { return p.fill(ctx, read, sort) })
		}
		err := g.Wait()
		for err == nil {
			var first *pager[T]
			for i := range pagers {
				p := &pagers[i]
				if len(p.page) > 0 && (first == nil || (sort(p.page[0]) < sort(first.page[0])) != r.Descending) {
					first = p
				}
			}
			if first == nil || !yield(first.page[0], nil) {
				return
			}
			if first.page = first.page[1:]; len(first.page) == 0 && !first.done {
				err = first.fill(ctx, read, sort)
			}
		}
		var none T
		yield(none, err)
	}
}
