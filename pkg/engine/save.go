package engine

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
)

// MaxApply is the most jobs that one Apply takes.
const MaxApply = 10_000

var (
	errTooMany  = problem.Template{Kind: problem.TooLarge, Code: "apply.too_many", Message: "{count} jobs are too many to apply at once", Fix: "split them into parts of at most {limit}"}
	errTwice    = problem.Template{Code: "apply.duplicate", Message: "{job} is defined twice; the first is {first}", Fix: "rename or remove one"}
	errNoFire   = problem.Template{Code: "schedule.ended", Message: `"{schedule}" never fires between now and the job's end`, Fix: "choose a time to come, check the zone, start_at and end_at, or use the schedule manual"}
	errExists   = problem.Template{Kind: problem.Conflict, Code: "job.exists", Message: "{job} already exists with another definition", Fix: "edit it, or choose another name"}
	errRevision = problem.Template{Kind: problem.Conflict, Code: "job.changed", Message: "{job} is at revision {actual}, not {expected}", Fix: "get it again and repeat your change"}
)

// SaveOptions guards a save. Neither guard stands in the way of repeating one that succeeded.
type SaveOptions struct {
	// CreateOnly refuses to change an existing job.
	CreateOnly bool
	// Revision, unless zero, is the revision that the job must be at.
	Revision int
	// ID, unless zero, is the job to save, which may get a new name or group. A new job takes it from NewID or an import.
	ID job.ID
	// AllowEnded accepts a schedule that has no fire left.
	AllowEnded bool
}

// draft is a checked definition on its way into the store.
type draft struct {
	named
	SaveOptions
	job     job.Definition
	checked millis
	change  job.Change
	faults  problem.List
	// height is the length of the longest chain that ends with the job.
	height int
}

// Save creates a job or replaces its definition. Saving an equal definition changes nothing.
func (e *Engine) Save(ctx context.Context, d job.Definition, opt SaveOptions) (job.Saved, error) {
	saved, err := e.saveAll(ctx, []*draft{{job: d, SaveOptions: opt}}, false, func(_ int, faults problem.List) problem.List { return faults })
	if err != nil {
		return job.Saved{}, err
	}
	return saved[0], nil
}

// Apply saves all the definitions, or none if any has a problem. After a fault part-way, repeating it finishes the work.
func (e *Engine) Apply(ctx context.Context, defs []job.Definition, dryRun bool) ([]job.Saved, error) {
	drafts := make([]*draft, len(defs))
	for i, d := range defs {
		drafts[i] = &draft{job: d}
	}
	return e.applyDrafts(ctx, drafts, dryRun)
}

func (e *Engine) applyDrafts(ctx context.Context, drafts []*draft, dryRun bool) ([]job.Saved, error) {
	if len(drafts) > MaxApply {
		return nil, errTooMany.At("jobs", problem.Args{"count": strconv.Itoa(len(drafts)), "limit": strconv.Itoa(MaxApply)})
	}
	return e.saveAll(ctx, drafts, dryRun, func(i int, faults problem.List) problem.List { return faults.Under(appliedField(i)) })
}

func appliedField(i int) string { return fmt.Sprintf("jobs[%d]", i) }

func (e *Engine) saveAll(ctx context.Context, drafts []*draft, dryRun bool, place func(int, problem.List) problem.List) ([]job.Saved, error) {
	err := e.checkAll(ctx, drafts)
	faults := func() (all problem.List) {
		for i, dr := range drafts {
			all = append(all, place(i, dr.faults)...)
		}
		return all
	}
	if err = cmp.Or(err, faults().Err()); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(drafts, (*draft).relinks) {
		unlock, err := e.lockChains(ctx)
		if err != nil {
			return nil, err
		}
		defer unlock()
		if err := cmp.Or(e.checkLinks(ctx, drafts), faults().Err()); err != nil {
			return nil, err
		}
	}

	if dryRun {
		err = fanout.Each(width, drafts, func(_ int, dr *draft) error { return e.rehearse(dr) })
	} else {
		err = e.commitInOrder(ctx, drafts)
	}
	if err != nil {
		return nil, err
	}
	saved := make([]job.Saved, len(drafts))
	for i, dr := range drafts {
		saved[i] = job.Saved{Change: dr.change, Job: dr.head.Value.view(e.now())}
	}
	return saved, nil
}

func (e *Engine) checkAll(ctx context.Context, drafts []*draft) error {
	err := fanout.Each(width, drafts, func(_ int, dr *draft) error {
		dr.job, dr.checked = dr.job.WithDefaults(), e.now()
		err := e.check(ctx, dr)
		if dr.faults = problem.All(err); dr.faults != nil {
			err = nil
		}
		return err
	})
	seen := map[job.Ref]int{}
	for i, dr := range drafts {
		ref := dr.job.Ref()
		if first, twice := seen[ref]; twice && ref.Name != "" {
			dr.faults = append(dr.faults, errTwice.At("name", problem.Args{"job": ref.String(), "first": appliedField(first)}))
		} else {
			seen[ref] = i
		}
	}
	return err
}

// aim points a draft that has an ID at that job, whose name may be another.
func (e *Engine) aim(ctx context.Context, dr *draft) (err error) {
	if h := &dr.head.Value; dr.ID == 0 || h.ID == dr.ID && h.exists() {
		return nil
	} else if h.exists() {
		return errExists.At("name", problem.Args{"job": dr.job.Ref().String()})
	}
	if dr.ID < 0 {
		return noID(dr.ID)
	}
	if dr.head, err = e.head(ctx, dr.ID); err != nil || !dr.head.Exists() {
		return err
	}
	if dr.head.Value.Deleted {
		return noID(dr.ID)
	}
	return e.checkChildless(ctx, &dr.head.Value) // they know it by its old name
}

func (e *Engine) check(ctx context.Context, dr *draft) error {
	err := dr.job.Check().Err()
	if err == nil {
		err = e.cfg.Targets.Check(ctx, dr.job)
	}
	if err == nil && e.cfg.Observer != nil {
		err = e.cfg.Observer.Check(ctx, dr.job)
	}
	if err != nil {
		return err
	}
	if dr.named, err = e.lookUp(ctx, dr.job.Ref()); err != nil {
		return err
	}
	if err := e.aim(ctx, dr); err != nil {
		return err
	}
	h := &dr.head.Value
	if dr.change, err = dr.compare(h); err != nil {
		return err
	}
	// A job that has had its last fire can still be saved, so that its file still applies.
	if dr.AllowEnded || h.exists() && h.current().spec.Job.Timing == dr.job.Timing {
		return nil
	}
	calendar, err := dr.job.Calendar(dr.checked.time())
	if err == nil && calendar.Kind() != schedule.Manual && finished(calendar, dr.checked) {
		err = errNoFire.At("schedule", problem.Args{"schedule": dr.job.Schedule})
	}
	return err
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
