package store

import (
	"context"
	"fmt"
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
