package engine

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// listBudget is how many runs a page reads before it gives a cursor instead, so that its cost has a bound.
const listBudget = 2000

// RunQuery selects a page of runs.
type RunQuery struct {
	Scope Scope
	// Job is the job whose runs are wanted; zero means all.
	Job   job.Ref
	State job.State
	// Dead keeps only dead letters: failed runs that were neither retried nor discarded.
	Dead bool
	// From and To bound the planned time, inclusive; zero means no bound.
	From, To time.Time
	Cursor   string
	// Limit is the page's length; zero means DefaultPage.
	Limit int
}

// listing is a RunQuery made ready. It covers the runs planned from a second on whose keys are below another.
type listing struct {
	*Engine
	RunQuery
	from   second
	before runKey
	head   *head
}

// candidate is a run that may belong in a list. Its record is nil until read.
type candidate struct {
	key    runKey
	record *runRecord
	// passed marks one that is known not to belong, and only moves the cursor.
	passed bool
}

// Runs lists runs, newest first.
func (e *Engine) Runs(ctx context.Context, q RunQuery) (job.Page[job.Run], error) {
	page := job.Page[job.Run]{Items: []job.Run{}}
	l, err := e.listing(ctx, q)
	if err != nil {
		return page, err
	}
	var batch []candidate
	budget := listBudget
	for c, err := range l.candidates(ctx) {
		if err != nil {
			return page, err
		}
		if c.key.compare(l.before) >= 0 {
			continue
		}
		if len(page.Items) == l.Limit || budget <= 0 {
			page.Next = string(l.before.id())
			break
		}
		if l.before, budget = c.key, budget-1; !c.passed {
			batch = append(batch, c)
		}
		if len(page.Items)+len(batch) == l.Limit {
			if page.Items, err = l.read(ctx, page.Items, batch); err != nil {
				return page, err
			}
			batch = nil
		}
	}
	page.Items, err = l.read(ctx, page.Items, batch)
	return page, err
}

func (e *Engine) listing(ctx context.Context, q RunQuery) (*listing, error) {
	q.Limit = cmp.Or(q.Limit, DefaultPage)
	faults := job.CheckCount("limit", q.Limit, 1, MaxPage)
	if q.State != "" {
		faults = append(faults, job.CheckChoice("state", q.State, job.Queued, job.Running, job.Retrying, job.Succeeded, job.Failed, job.Canceled, job.Skipped, job.Missed)...)
	}
	if q.Dead {
		q.State = cmp.Or(q.State, job.Failed)
	}
	l := &listing{Engine: e, RunQuery: q, from: max(secondOf(q.From.Add(time.Second-1)), 0), before: runKey{Planned: e.now().second() + 1}}
	if !q.To.IsZero() {
		l.before.Planned = min(l.before.Planned, secondOf(q.To)+1)
	}
	if q.Cursor != "" {
		if last, ok := parseRunID(job.RunID(q.Cursor)); !ok {
			faults = append(faults, problem.BadCursor.At("cursor", nil))
		} else if last.compare(l.before) < 0 {
			l.before = last
		}
	}
	if err := faults.Err(); err != nil || q.Job == (job.Ref{}) {
		return l, err
	}
	if !q.Scope.has(q.Job.Group) {
		return nil, noJob(q.Job)
	}
	n, err := e.find(ctx, q.Job)
	if err == nil {
		l.head = &n.head.Value
	}
	return l, err
}

// read appends those of a batch that match.
func (l *listing) read(ctx context.Context, runs []job.Run, batch []candidate) ([]job.Run, error) {
	views := make([]job.Run, len(batch))
	err := fanout.Each(width, batch, func(i int, c candidate) (err error) {
		if c.record == nil {
			if c.record, err = l.findRun(ctx, c.key); err != nil {
				return err
			}
		}
		if !l.visible(c.record) || l.State != "" && c.record.Value.State != l.State || l.Dead && !c.record.Value.dead() {
			return nil
		}
		if views[i], err = l.view(ctx, &c.record.Value); errNoRun.Matches(err) {
			return nil
		}
		return err
	})
	return append(runs, slices.DeleteFunc(views, func(v job.Run) bool { return v.ID == "" || !l.Scope.has(v.Group) })...), err
}

// candidates chooses the source that holds the wanted runs most densely.
func (l *listing) candidates(ctx context.Context) iter.Seq2[candidate, error] {
	r := store.Range{From: l.from.key(), Through: l.before.Planned.key() + store.Top, Descending: true, Limit: l.Limit/8 + 2}
	if l.before.Job == 0 {
		r.Through = l.before.Planned.key()
	}
	switch {
	case l.State != "" && !l.State.Final():
		return l.fromSlots(l.openItems(ctx, r))
	case l.State != "" && indexed(l.State) && l.head != nil:
		r.Limit = l.Limit + 2
		return fromIndex(runsByJobState(l.head.ID, l.State).Entries(ctx, l.store, store.ByOwner, r))
	case l.Dead:
		r.Through = l.before.sort()
		return fromIndex(deadLetters.Entries(ctx, l.store, store.Work, r))
	case l.State != "" && indexed(l.State):
		r.Through = l.before.sort()
		return fromIndex(runsByState(l.State).Entries(ctx, l.store, store.ByState, r))
	case l.head != nil:
		r.Limit = l.Limit + 2
		return l.fromJob(ctx, r)
	}
	return l.fromSlots(slots.Items(ctx, l.store, r))
}

func fromIndex(entries iter.Seq2[store.Entry, error]) iter.Seq2[candidate, error] {
	return func(yield func(candidate, error) bool) {
		for en, err := range entries {
			if err != nil {
				yield(candidate{}, err)
				return
			}
			if !yield(candidate{key: runKeyOfSort(en.Sort)}, nil) {
				return
			}
		}
	}
}

// fromJob yields a job's stored runs, and in its place the one that only the head holds.
func (l *listing) fromJob(ctx context.Context, r store.Range) iter.Seq2[candidate, error] {
	return func(yield func(candidate, error) bool) {
		var claim *runRecord
		if last := l.head.Last; last != nil && last.Key.Planned >= l.from {
			claim, _ = l.head.claimed(last.Key, l.now())
		}
		for item, err := range (store.Shards{Name: runPartition(l.head.ID), Count: 1}).Items(ctx, l.store, r) {
			var stored runRecord
			if err == nil {
				stored, err = store.Decode[run](item)
			}
			if claim != nil && claim.Key.Sort >= item.Key.Sort && err == nil {
				if claim.Key != item.Key && !yield(candidate{key: claim.Value.Key, record: claim}, nil) {
					return
				}
				claim = nil
			}
			if !yield(candidate{key: stored.Value.Key, record: &stored}, err) {
				return
			}
		}
		if claim != nil {
			yield(candidate{key: claim.Value.Key, record: claim}, nil)
		}
	}
}

func (l *listing) openItems(ctx context.Context, r store.Range) iter.Seq2[store.Item, error] {
	return func(yield func(store.Item, error) bool) {
		for en, err := range openSlots.Entries(ctx, l.store, store.Work, r) {
			var item store.Item
			if err == nil {
				item, err = l.store.Get(ctx, en.Item)
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

func (l *listing) fromSlots(items iter.Seq2[store.Item, error]) iter.Seq2[candidate, error] {
	return func(yield func(candidate, error) bool) {
		for entries, err := range bySecond(items) {
			if err != nil {
				yield(candidate{}, err)
				return
			}
			for i, en := range slices.Backward(entries) {
				wanted := l.Scope.has(en.Group) && (l.head == nil || en.Job == l.head.ID) && (l.State == "" || !en.Done || en.State == l.State)
				// Passing over an entry reads nothing, so only the last of each second counts against the budget.
				if (wanted || i == 0) && !yield(candidate{key: en.run(), passed: !wanted}, nil) {
					return
				}
			}
		}
	}
}
