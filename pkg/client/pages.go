package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

func page[T any](ctx context.Context, c *Client, path []string, q url.Values) (job.Page[T], error) {
	return call[job.Page[T]](ctx, c, request{method: http.MethodGet, path: path, query: q})
}

// follow yields the items of every page from a cursor on, past short and empty pages. An error ends it.
func follow[T any](start string, read func(cursor string) (job.Page[T], error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for cursor := start; ; {
			p, err := read(cursor)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range p.Items {
				if !yield(item, nil) {
					return
				}
			}
			if cursor = p.Next; cursor == "" {
				return
			}
		}
	}
}

// list yields a whole list that takes no filter.
func list[T any](ctx context.Context, c *Client, path []string) iter.Seq2[T, error] {
	return follow("", func(cursor string) (job.Page[T], error) { return page[T](ctx, c, path, query("cursor", cursor)) })
}

// Collect gathers up to limit items of a list, or all of them if limit is 0. The slice is never nil.
func Collect[T any](items iter.Seq2[T, error], limit int) ([]T, error) {
	all := []T{}
	for item, err := range items {
		if err != nil {
			return all, err
		}
		if all = append(all, item); len(all) == limit {
			break
		}
	}
	return all, nil
}
