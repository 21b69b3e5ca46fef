package engine

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// MaxKeep is the most runs of a job that Clear can be asked to keep.
	MaxKeep = 100_000
	// clearBudget and clearJobs bound one pass.
	clearBudget = 5000
	clearJobs   = 100
)

// ClearRequest selects ended runs to remove. With neither Before nor Keep it takes them all.
type ClearRequest struct {
	Scope Scope
	// Job is the job to clear; zero means all in the scope.
	Job job.Ref
	// Before spares the runs planned then or later.
	Before time.Time
	// Keep spares this many of each job's newest runs.
	Keep   int
	Cursor string
}

// Cleared is the result of one pass. Repeat the request with Next as its cursor until that is empty.
type Cleared struct {
	Count int
	Next  string
}

// Clear removes history. Live runs and reports stay.
func (e *Engine) Clear(ctx context.Context, req ClearRequest) (Cleared, error) {
	if err := job.CheckCount("keep", req.Keep, 0, MaxKeep).Err(); err != nil {
		return Cleared{}, err
	}
	cursor, err := base64.RawURLEncoding.DecodeString(req.Cursor)
	if err != nil || len(cursor) > store.MaxKey || !utf8.Valid(cursor) {
		return Cleared{}, problem.BadCursor.At("cursor", nil)
	}
	name, below, _ := strings.Cut(string(cursor), "\n")
	jobs, err := e.jobsToClear(ctx, req, name)
	if err != nil {
		return Cleared{}, err
	}
	var done Cleared
	budget := clearBudget
	for i, j := range jobs {
		if j.Key.Sort != name {
			below = ""
		}
		if i < clearJobs && budget > 0 {
			var count int
			count, below, err = e.clearJob(ctx, j.Value, req, below, &budget)
			if done.Count += count; err != nil {
				return done, err
			} else if below == "" {
				continue
			}
		}
		done.Next = base64.RawURLEncoding.EncodeToString([]byte(j.Key.Sort + "\n" + below))
		break
	}
	return done, nil
}

func (e *Engine) jobsToClear(ctx context.Context, req ClearRequest, from string) ([]store.Record[job.ID], error) {
	if req.Job == (job.Ref{}) {
		return e.names(ctx, req.Scope, from, clearJobs+1)
	}
	if !req.Scope.has(req.Job.Group) {
		return nil, noJob(req.Job)
	}
	n, err := e.find(ctx, req.Job)
	return []store.Record[job.ID]{n.name}, err
}

// clearJob clears a job's runs from a sort key down, and returns where to go on if the budget ran out.
func (e *Engine) clearJob(ctx context.Context, id job.ID, req ClearRequest, from string, budget *int) (count int, next string, err error) {
	r := store.Range{Through: from, Descending: true, Limit: 500}
	keep := req.Keep
	if from != "" {
		keep = 0
	} else if keep == 0 && !req.Before.IsZero() {
		r.Through = secondOf(req.Before).key() + store.Top
	}
	var doomed []*runRecord
	for item, err := range (store.Shards{Name: runPartition(id), Count: 1}).Items(ctx, e.store, r) {
		if err != nil {
			return 0, "", err
		}
		if *budget <= 0 {
			next = item.Key.Sort
			break
		}
		r, err := store.Decode[run](item)
		if err != nil {
			return 0, "", err
		}
		if keep > 0 {
			if e.visible(&r) {
				keep--
			}
			continue
		}
		*budget--
		if e.visible(&r) && !r.Value.live() && (req.Before.IsZero() || r.Value.Key.Planned.time().Before(req.Before)) {
			doomed = append(doomed, &r)
		}
	}

	// The head may hold the claim of either of the newest scheduled runs, for a worker that read it a moment ago.
	claimed := make([]bool, len(doomed))
	for i, found := 0, 0; i < len(doomed) && found < 2; i++ {
		if claimed[i] = doomed[i].Value.Key.scheduled(); claimed[i] {
			found++
		}
	}
	return len(doomed), next, fanout.Each(width, doomed, func(i int, r *runRecord) error { return e.erase(ctx, r, claimed[i]) })
}

// erase deletes a run. Where a claim or a repeated request could take its absence for work to do, it leaves a blank.
func (e *Engine) erase(ctx context.Context, r *runRecord, claimed bool) error {
	v := r.Value
	if v.Spread != nil {
		err := store.Each(ctx, e.store, shardRange(v.Key), func(shard runRecord) error { return e.erase(ctx, &shard, false) })
		if err != nil {
			return err
		}
	}
	risk := v.Ended.add(day + time.Hour)
	if v.Key.scheduled() {
		risk = v.Ended.add(time.Hour)
	}
	if !claimed && e.now() > risk {
		return e.store.Delete(ctx, r.Key, store.Any)
	}
	blank := runRecord{Meta: store.Meta{Key: r.Key, Version: store.Any, Expires: r.Expires}}
	blank.Value = run{Key: v.Key, Spec: v.Spec, State: v.State, Ended: v.Ended, Keep: v.Keep, Stops: v.Stops, Place: v.Place, Fires: v.Fires, Cleared: true}
	if !claimed {
		blank.Expires = risk.time()
	}
	if err := store.Save(ctx, e.store, &blank); !errors.Is(err, store.ErrConflict) {
		return err
	}
	return nil
}
