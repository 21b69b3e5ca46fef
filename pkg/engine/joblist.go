package engine

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"unicode/utf8"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// The default and the greatest length of a page.
const (
	DefaultPage = 50
	MaxPage     = 500
)

// Scope is the groups that a list may show. The zero value shows nothing.
type Scope struct {
	All    bool
	Groups []string
}

func (s Scope) has(group string) bool { return s.All || slices.Contains(s.Groups, group) }

// JobQuery selects a page of jobs.
type JobQuery struct {
	Scope  Scope
	Cursor string
	// Limit is the page's length; zero means DefaultPage.
	Limit int
}

// Jobs lists jobs by group and name.
func (e *Engine) Jobs(ctx context.Context, q JobQuery) (job.Page[job.Job], error) {
	page := job.Page[job.Job]{Items: []job.Job{}}
	limit := cmp.Or(q.Limit, DefaultPage)
	if err := job.CheckCount("limit", limit, 1, MaxPage).Err(); err != nil {
		return page, err
	}
	from, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || len(from) > store.MaxKey || !utf8.Valid(from) {
		return page, problem.BadCursor.At("cursor", nil)
	}
	found, err := e.names(ctx, q.Scope, string(from), limit+1)
	if err != nil {
		return page, err
	}
	if len(found) > limit {
		page.Next, found = base64.RawURLEncoding.EncodeToString([]byte(found[limit].Key.Sort)), found[:limit]
	}
	heads := make([]*headRecord, len(found))
	err = fanout.Each(width, found, func(i int, name store.Record[job.ID]) (err error) {
		heads[i], err = e.head(ctx, name.Value)
		return err
	})
	if err != nil {
		return page, err
	}
	for i, h := range heads {
		if h.Value.answersTo(found[i].Key) {
			page.Items = append(page.Items, h.Value.view(e.now()))
		}
	}
	return page, nil
}

// names returns up to limit names in a scope, from a sort key on.
func (e *Engine) names(ctx context.Context, scope Scope, from string, limit int) ([]store.Record[job.ID], error) {
	prefixes := []string{""}
	if !scope.All {
		prefixes = nil
		for _, group := range slices.Compact(slices.Sorted(slices.Values(scope.Groups))) {
			prefixes = append(prefixes, groupPrefix(group))
		}
	}
	var found []store.Record[job.ID]
	for _, prefix := range prefixes {
		r := store.Range{From: max(prefix, from), Through: prefix + store.Top, Limit: limit/4 + 4}
		for item, err := range names.Items(ctx, e.store, r) {
			if err != nil {
				return nil, err
			}
			name, err := store.Decode[job.ID](item)
			if found = append(found, name); err != nil || len(found) == limit {
				return found, err
			}
		}
	}
	return found, nil
}
