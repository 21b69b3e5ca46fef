package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Top sorts after any text that follows a prefix in a key.
const Top = "\U0010FFFF"

// After returns the least Sort key above sort, for the next page. Keys hold no NUL.
func After(sort string) string { return sort + "\x01" }

// Prefix selects the Sort keys that start with prefix.
func Prefix(partition, prefix string, limit int) Range {
	return Range{Partition: partition, From: prefix, Through: prefix + Top, Limit: limit}
}

// List reads a range of records.
func List[T any](ctx context.Context, s Store, r Range) ([]Record[T], error) {
	items, err := s.Range(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", r.Partition, err)
	}
	records := make([]Record[T], len(items))
	for i, item := range items {
		if records[i], err = Decode[T](item); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Each visits all the records of an ascending range, reading r.Limit at a time.
func Each[T any](ctx context.Context, s Store, r Range, visit func(Record[T]) error) error {
	for {
		page, err := List[T](ctx, s, r)
		if err != nil {
			return err
		}
		for _, record := range page {
			if err := visit(record); err != nil {
				return err
			}
		}
		if len(page) < r.Limit {
			return nil
		}
		r.From = After(page[len(page)-1].Key.Sort)
	}
}

// Shards spreads one ordered list over several partitions, since one takes only 1,000 writes a second.
type Shards struct {
	Name  string
	Count int
}

// Partition returns the partition that a hash falls in.
func (s Shards) Partition(hash uint64) string {
	return s.Name + "#" + strconv.FormatUint(hash%uint64(s.Count), 10)
}

// Range reads r from every shard as one list. It ignores r.Partition.
func (s Shards) Range(ctx context.Context, st Store, r Range) ([]Item, error) {
	return merge(ctx, s, r, st.Range, func(item Item) string { return item.Key.Sort })
}

// Lookup is Range on an index.
func (s Shards) Lookup(ctx context.Context, st Store, index Index, r Range) ([]Entry, error) {
	read := func(ctx context.Context, r Range) ([]Entry, error) { return st.Lookup(ctx, index, r) }
	return merge(ctx, s, r, read, func(e Entry) string { return e.Sort })
}

func merge[T any](ctx context.Context, s Shards, r Range, read func(context.Context, Range) ([]T, error), sort func(T) string) ([]T, error) {
	parts := make([][]T, s.Count)
	var g errgroup.Group
	for i := range parts {
		g.Go(func() (err error) {
			r := r
			r.Partition = s.Partition(uint64(i))
			parts[i], err = read(ctx, r)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, fmt.Errorf("read %s: %w", s.Name, err)
	}
	all := slices.Concat(parts...)
	slices.SortFunc(all, func(a, b T) int { return strings.Compare(sort(a), sort(b)) })
	if r.Descending {
		slices.Reverse(all)
	}
	return all[:min(len(all), r.Limit)], nil
}
