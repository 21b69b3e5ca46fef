package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// MaxApply is the most jobs that one Apply takes.
const MaxApply = 10_000

// applyBatch is how many saved jobs share their first slots.
const applyBatch = 500

var (
	errTooMany  = problem.Template{Kind: problem.TooLarge, Code: "apply.too_many", Message: "{count} jobs are too many to apply at once", Fix: "split them into parts of at most {limit}"}
	errTwice    = problem.Template{Code: "apply.duplicate", Message: "{job} is defined twice; the first is {first}", Fix: "rename or remove one"}
	errNoFire   = problem.Template{Code: "schedule.ended", Message: `"{schedule}" never fires between now and the job's end`, Fix: "choose a time to come, check the zone, start_at and end_at, or use the schedule manual"}
	errExists   = problem.Template{Kind: problem.Conflict, Code: "job.exists", Message: "{job} already exists with another definition", Fix: "edit it, or choose another name"}
	errRevision = problem.Template{Kind: problem.Conflict, Code: "job.changed", Message: "{job} is at revision {actual}, not {expected}", Fix: "get it again and repeat your change"}

	errDeleted = errors.New("the job was deleted meanwhile")
)

// SaveOptions guards a save. Neither guard stands in the way of repeating one that succeeded.
type SaveOptions struct {
	// CreateOnly refuses to change an existing job.
	CreateOnly bool
	// Revision, unless zero, is the revision that the job must be at.
	Revision int
}

// draft is a checked definition on its way into the store.
type draft struct {
	named
	SaveOptions
	job     job.Definition
	checked millis
	change  job.Change
}

// Save creates a job or replaces its definition. Saving an equal definition changes nothing.
func (e *Engine) Save(ctx context.Context, d job.Definition, opt SaveOptions) (job.Saved, error) {
	dr, err := e.draft(ctx, d, opt)
	if err != nil {
		return job.Saved{}, err
	}
	if err := e.commitAll(ctx, []*draft{dr}); err != nil {
		return job.Saved{}, err
	}
	return job.Saved{Change: dr.change, Job: dr.head.Value.view(e.now())}, nil
}

// Apply saves all the definitions, or none if any has a problem. After a fault part-way, repeating it finishes the work.
func (e *Engine) Apply(ctx context.Context, defs []job.Definition, dryRun bool) ([]job.Saved, error) {
	drafts, err := e.draftAll(ctx, defs)
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(drafts, applyBatch) {
		if dryRun {
			err = parallel(batch, func(_ int, dr *draft) error { return e.rehearse(dr) })
		} else {
			err = e.commitAll(ctx, batch)
		}
		if err != nil {
			return nil, err
		}
	}
	saved := make([]job.Saved, len(drafts))
	for i, dr := range drafts {
		saved[i] = job.Saved{Change: dr.change, Job: dr.head.Value.view(e.now())}
	}
	return saved, nil
}

func (e *Engine) draftAll(ctx context.Context, defs []job.Definition) ([]*draft, error) {
	if len(defs) > MaxApply {
		return nil, errTooMany.At("jobs", problem.Args{"count": strconv.Itoa(len(defs)), "limit": strconv.Itoa(MaxApply)})
	}
	drafts, faults := make([]*draft, len(defs)), make([]problem.List, len(defs))
	err := parallel(defs, func(i int, d job.Definition) (err error) {
		drafts[i], err = e.draft(ctx, d, SaveOptions{})
		if faults[i] = problem.All(err); faults[i] != nil {
			err = nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	field := func(i int) string { return fmt.Sprintf("jobs[%d]", i) }
	seen := map[job.Ref]int{}
	var all problem.List
	for i, d := range defs {
		if first, twice := seen[d.Ref()]; twice && d.Name != "" {
			faults[i] = append(faults[i], errTwice.At("name", problem.Args{"job": d.Ref().String(), "first": field(first)}))
		} else {
			seen[d.Ref()] = i
		}
		all = append(all, faults[i].Under(field(i))...)
	}
	return drafts, all.Err()
}

func (e *Engine) draft(ctx context.Context, d job.Definition, opt SaveOptions) (*draft, error) {
	dr := &draft{job: d.WithDefaults(), SaveOptions: opt, checked: e.now()}
	if err := d.Check().Err(); err != nil {
		return nil, err
	}
	err := e.cfg.Targets.Check(ctx, dr.job)
	if err != nil {
		return nil, err
	}
	if dr.named, err = e.lookUp(ctx, d.Ref()); err != nil {
		return nil, err
	}
	h := &dr.head.Value
	if dr.change, err = dr.compare(h); err != nil {
		return nil, err
	}
	// A job that has had its last fire can still be saved, so that its file still applies.
	if h.exists() && h.current().spec.Job.Timing == dr.job.Timing {
		return dr, nil
	}
	calendar, err := dr.job.Calendar(dr.checked.time())
	if err == nil && calendar.Kind() != schedule.Manual && finished(calendar, dr.checked) {
		err = errNoFire.At("schedule", problem.Args{"schedule": dr.job.Schedule})
	}
	return dr, err
}

// compare says what saving the draft over h would do.
func (dr *draft) compare(h *head) (job.Change, error) {
	args := problem.Args{"job": dr.job.Ref().String()}
	switch {
	case !h.exists() && dr.Revision != 0:
		return "", noJob(dr.job.Ref())
	case !h.exists():
		return job.Created, nil
	case reflect.DeepEqual(h.definition(), dr.job):
		return job.Unchanged, nil
	case dr.CreateOnly:
		return "", errExists.At("name", args)
	case dr.Revision != 0 && dr.Revision != h.Revision:
		args["actual"], args["expected"] = strconv.Itoa(h.Revision), strconv.Itoa(dr.Revision)
		return "", errRevision.At("revision", args)
	}
	return job.Updated, nil
}

// since returns the time from which the draft's fixed rate counts.
func (dr *draft) since(h *head, now millis) second {
	if h.exists() && h.current().spec.Job.Timing == dr.job.Timing {
		return h.current().spec.Since
	}
	return now.second()
}

// rehearse changes only the draft's copy of the head.
func (e *Engine) rehearse(dr *draft) error {
	if dr.change == job.Unchanged {
		return nil
	}
	h := &dr.head.Value
	if !h.exists() {
		*h = head{}
	}
	s := &spec{Job: dr.job, Since: dr.since(h, e.now())}
	if err := s.compile(specID{}); err != nil {
		return err
	}
	h.begin(s, dr.job.Paused, e.now())
	return nil
}

func (e *Engine) commitAll(ctx context.Context, drafts []*draft) error {
	ids, count := make([]job.ID, len(drafts)), 0
	for i, dr := range drafts {
		if dr.needsID() {
			count++
			ids[i] = job.ID(count)
		}
	}
	first, err := e.reserveIDs(ctx, count)
	if err != nil {
		return err
	}
	heads := make([]*headRecord, len(drafts))
	err = parallel(drafts, func(i int, dr *draft) error {
		if ids[i] != 0 {
			if err := e.register(ctx, &dr.named, first+ids[i]-1); err != nil {
				return err
			}
		}
		err := e.commit(ctx, dr)
		heads[i] = dr.head
		return err
	})
	if err != nil {
		return err
	}
	return e.queueNear(ctx, heads)
}

func (e *Engine) reserveIDs(ctx context.Context, count int) (job.ID, error) {
	if count == 0 {
		return 0, nil
	}
	first, err := store.Next(ctx, e.store, "job", count)
	if err == nil && first+int64(count)-1 > math.MaxInt32 {
		err = errors.New("all job IDs have been used")
	}
	return job.ID(first), err
}

// commit writes the draft's definition and swaps the head to it. If the job is deleted meanwhile, it makes a new one.
func (e *Engine) commit(ctx context.Context, dr *draft) error {
	for {
		if !dr.needsID() {
			if err := e.swap(ctx, dr); !errors.Is(err, errDeleted) {
				return err
			}
		}
		id, err := e.reserveIDs(ctx, 1)
		if err == nil {
			err = e.register(ctx, &dr.named, id)
		}
		if err != nil {
			return err
		}
	}
}

func (e *Engine) swap(ctx context.Context, dr *draft) error {
	id, plain := dr.name.Value, dr.job
	plain.Paused = false
	var written, replaced *spec
	err := e.changeHead(ctx, dr.head, func(h *head) (err error) {
		if written != nil && h.exists() && h.current().Spec == written.id {
			return store.ErrUnchanged // our own write, reported as lost
		}
		if dr.change, err = dr.compare(h); err != nil {
			return err
		}
		if h.Deleted {
			return errDeleted
		}
		if replaced = nil; dr.change == job.Unchanged {
			return store.ErrUnchanged
		}
		now := e.now()
		if h.exists() && reflect.DeepEqual(h.current().spec.Job, plain) {
			h.begin(h.current().spec, dr.job.Paused, now)
			return nil
		}
		if written == nil || written.id.Revision != h.Revision+1 {
			if written, err = e.addSpec(ctx, id, h.Revision+1, plain, dr.since(h, now)); err != nil {
				return err
			}
		}
		if h.exists() {
			replaced = h.current().spec
		}
		// The fire that the check found must not slip into the past while we write.
		if finished(written.calendar, now) {
			now = dr.checked
		}
		h.ID = id
		h.begin(written, dr.job.Paused, now)
		return nil
	})
	if err == nil && replaced != nil {
		e.retireSpec(ctx, id, replaced)
	}
	return err
}
