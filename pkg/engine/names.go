package engine

import (
	"context"
	"errors"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var errNoJob = problem.Template{Kind: problem.NotFound, Code: "job.not_found", Message: `group "{group}" has no job named "{name}"`, Fix: "list the jobs with `secondhand job list`"}

// names lists jobs by group and name. A name is written before its head and deleted after it,
// so one that points at no living head is free.
var names = store.Shards{Name: "name", Count: 8}

// groupPrefix ends in a character that sorts before all that a name can hold.
func groupPrefix(group string) string { return group + " " }

func nameKey(ref job.Ref) store.Key {
	sort := groupPrefix(ref.Group) + ref.Name
	return store.Key{Partition: names.Partition(hashOf(sort)), Sort: sort}
}

// named is a name and the head it points at. Either may be missing.
type named struct {
	name store.Record[job.ID]
	head *headRecord
	// stale is set if the name points at a job that has moved to another.
	stale bool
}

func (e *Engine) lookUp(ctx context.Context, ref job.Ref) (n named, err error) {
	if n.name, err = store.Get[job.ID](ctx, e.store, nameKey(ref)); err != nil || !n.name.Exists() {
		return named{name: n.name, head: &headRecord{}}, err
	}
	if n.head, err = e.head(ctx, n.name.Value); err == nil && n.head.Value.exists() && !n.head.Value.answersTo(n.name.Key) {
		n.head, n.stale = &headRecord{}, true
	}
	return n, err
}

func (h *head) answersTo(name store.Key) bool {
	return h.exists() && nameKey(h.current().spec.Job.Ref()) == name
}

func noJob(ref job.Ref) error {
	return errNoJob.At("name", problem.Args{"group": ref.Group, "name": ref.Name})
}

// find is lookUp for a job that must exist.
func (e *Engine) find(ctx context.Context, ref job.Ref) (named, error) {
	if len(job.CheckName("", ref.Group))+len(job.CheckName("", ref.Name)) > 0 {
		return named{}, noJob(ref)
	}
	n, err := e.lookUp(ctx, ref)
	if err == nil && !n.head.Value.exists() {
		err = noJob(ref)
	}
	return n, err
}

// needsID reports whether a job of this name would be a new one.
func (n named) needsID() bool { return !n.name.Exists() || n.stale || n.head.Value.Deleted }

// register points a free name at id. If another writer is first, n gets that one's job.
func (e *Engine) register(ctx context.Context, n *named, id job.ID) error {
	n.name.Value, n.stale = id, false
	err := store.Save(ctx, e.store, &n.name)
	n.head = &headRecord{Meta: store.Meta{Key: headKey(id)}}
	if errors.Is(err, store.ErrConflict) {
		n.head, err = e.head(ctx, n.name.Value)
	}
	return err
}

// release deletes a name if it still points at a job that no longer has it.
func (e *Engine) release(ctx context.Context, ref job.Ref, id job.ID) error {
	name, err := store.Get[job.ID](ctx, e.store, nameKey(ref))
	if err != nil || name.Value != id {
		return err
	}
	return store.Remove(ctx, e.store, name.Meta)
}
