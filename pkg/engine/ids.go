package engine

import (
	"context"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var errNoID = problem.Template{Kind: problem.NotFound, Code: "job.id_not_found", Message: "there is no job {id}", Fix: "list the jobs with `secondhand job list`"}

func noID(id job.ID) error { return errNoID.At("id", problem.Args{"id": strconv.Itoa(int(id))}) }

// NewID returns an ID for SaveOptions, for a job whose name is made from it.
func (e *Engine) NewID(ctx context.Context) (job.ID, error) { return e.reserveIDs(ctx, 1) }

// RaiseIDs makes new jobs get IDs above floor, which leaves the lower ones to an import.
func (e *Engine) RaiseIDs(ctx context.Context, floor job.ID) error {
	return store.Raise(ctx, e.store, "job", int64(floor))
}

// IDsTaken reports which IDs belong to a job, living or deleted.
func (e *Engine) IDsTaken(ctx context.Context, ids []job.ID) ([]bool, error) {
	taken := make([]bool, len(ids))
	return taken, fanout.Each(width, ids, func(i int, id job.ID) error {
		item, err := e.store.Get(ctx, headKey(id))
		taken[i] = item.Exists()
		return err
	})
}

// JobByID returns a job. The caller checks access to its group.
func (e *Engine) JobByID(ctx context.Context, id job.ID) (job.Job, error) {
	if id <= 0 {
		return job.Job{}, noID(id)
	}
	h, err := e.head(ctx, id)
	if err != nil {
		return job.Job{}, err
	}
	if !h.Value.exists() {
		return job.Job{}, noID(id)
	}
	return h.Value.view(e.now()), nil
}

// Imported is a definition for the job with a given ID.
type Imported struct {
	ID  job.ID
	Job job.Definition
	// Revision, unless zero, is the revision that the job must be at.
	Revision int
}

// Import is Apply by ID, and takes schedules that have no fire left.
func (e *Engine) Import(ctx context.Context, jobs []Imported, dryRun bool) ([]job.Saved, error) {
	drafts := make([]*draft, len(jobs))
	for i, j := range jobs {
		drafts[i] = &draft{job: j.Job, SaveOptions: SaveOptions{ID: j.ID, Revision: j.Revision, AllowEnded: true}}
	}
	return e.applyDrafts(ctx, drafts, dryRun)
}
