package xxlimport

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
)

var errNoExecutor = problem.Template{Code: "import.executor", Message: "an imported job needs an executor", Fix: "add one"}

type jobLink struct {
	wire.ImportLink
	// Theirs and Ours are digests of the job on each side when they last agreed.
	Theirs  string `json:"theirs"`
	Ours    string `json:"ours"`
	Running bool   `json:"running,omitempty"`
	// CodeDue is set from the job's first import until its GLUE history has arrived.
	CodeDue bool `json:"code_due,omitempty"`
	// From is the Unix second that the job was last resumed from.
	From int64 `json:"from,omitempty"`
}

type jobPlan struct {
	outcome
	given wire.ImportJob
	// link is as stored, and next is as it will be.
	link store.Record[jobLink]
	next jobLink
	// ours is zero if the job is not here.
	ours job.Job
	// want is the definition to save.
	want job.Definition
}

func (p *jobPlan) saves() bool { return p.item.Change == job.Created || p.item.Change == job.Updated }

// ourDigest leaves out whether the job is paused, which is no edit.
func ourDigest(d job.Definition) string {
	d.Paused = false
	return digest(d.WithDefaults())
}

// theirDigest also leaves out a fixed rate's phase, which XXL-JOB shifts by itself.
func theirDigest(d job.Definition) string {
	d.StartAt = time.Time{}
	return ourDigest(d)
}

// Jobs brings new jobs, paused, and changes to those that have not been edited here.
// A job that the engine refuses is skipped with a notice.
func (im Importer) Jobs(ctx context.Context, in wire.ImportJobs) (none wire.Imported, _ error) {
	if err := im.checkJobs(ctx, in); err != nil {
		return none, err
	}
	plans, batch := make([]*jobPlan, len(in.Jobs)), map[job.ID]*jobPlan{}
	err := fanout.Each(width, in.Jobs, func(i int, given wire.ImportJob) (err error) {
		plans[i], err = im.place(ctx, given, in.DryRun)
		return err
	})
	if err != nil {
		return none, err
	}
	for _, p := range plans {
		batch[p.given.ID] = p
	}
	err = fanout.Each(width, plans, func(_ int, p *jobPlan) error {
		if p.item.Change == wire.Skipped {
			return nil
		}
		err := im.translate(ctx, p, batch, in.DryRun)
		if err == nil {
			p.merge()
		}
		return err
	})
	if err == nil {
		err = im.saveJobs(ctx, plans, in.DryRun)
	}
	if err == nil && !in.DryRun {
		err = fanout.Each(width, in.Gone, func(_ int, id job.ID) error { return im.markGone(ctx, id) })
	}
	return results(plans), err
}

func (im Importer) checkJobs(ctx context.Context, in wire.ImportJobs) error {
	groups := make([]string, len(in.Jobs))
	for i, j := range in.Jobs {
		if groups[i] = j.Job.Ref().Group; j.Job.Executor == nil {
			return errNoExecutor.At(fmt.Sprintf("jobs[%d].job.executor", i), nil)
		}
		if err := j.Job.Check().Under(fmt.Sprintf("jobs[%d].job", i)).Err(); err != nil {
			return err
		}
	}
	if err := checkIDs("jobs", in.Jobs, func(j wire.ImportJob) int32 { return int32(j.ID) }); err != nil || in.DryRun {
		return err
	}
	return im.Access.CheckGroups(ctx, groups, func(i int) string { return fmt.Sprintf("jobs[%d].job.group", i) })
}

// linked returns the link of a source's job, and the job here, which is zero if there is none.
func (im Importer) linked(ctx context.Context, id job.ID) (store.Record[jobLink], job.Job, error) {
	link, err := store.Get[jobLink](ctx, im.Store, im.key("jobs", int32(id)))
	if err != nil || !link.Exists() {
		return link, job.Job{}, err
	}
	ours, err := im.Engine.JobByID(ctx, link.Value.ID)
	if isMissing(err) {
		err = nil
	}
	return link, ours, err
}

// place finds the job here, or an id for it. In a dry run a new id is zero.
func (im Importer) place(ctx context.Context, given wire.ImportJob, dryRun bool) (p *jobPlan, err error) {
	p = &jobPlan{given: given, outcome: outcome{subject: fmt.Sprintf("job %d", given.ID), item: wire.ImportedItem{SourceID: int32(given.ID), Running: given.Running}}}
	if p.link, p.ours, err = im.linked(ctx, given.ID); err != nil {
		return nil, err
	}
	p.next = p.link.Value
	p.next.SourceID, p.next.ID, p.next.Added, p.next.Running = given.ID, cmp.Or(p.next.ID, given.ID), given.Added, given.Running
	if p.ours.ID != 0 {
		return p, nil
	}
	taken, err := im.Engine.IDsTaken(ctx, []job.ID{p.next.ID})
	switch {
	case err != nil || !taken[0]:
	case p.link.Exists():
		p.next.ID = 0
		p.skipf("deleted_here", "it was deleted here, and stays deleted")
	case dryRun:
		p.next.ID = 0
		p.notef("new_id", "its id is taken here, so it gets a new one")
	default:
		p.next.ID, err = im.Engine.NewID(ctx)
		p.notef("new_id", "its id is taken here, so it is now job %d", p.next.ID)
	}
	return p, err
}

// translate gives the job our name and ids, and leaves out alarm addresses that would be refused.
func (im Importer) translate(ctx context.Context, p *jobPlan, batch map[job.ID]*jobPlan, dryRun bool) error {
	p.want = p.given.Job.WithDefaults()
	if p.want.Name = cmp.Or(p.ours.Name, xxl.JobName(p.next.ID)); p.next.ID == 0 {
		p.want.Name = fmt.Sprintf("xxl-new-%d", p.given.ID)
	}
	p.want.Executor.Children = nil
	for _, child := range p.given.Job.Children() {
		id, coming := job.ID(0), false
		if sibling := batch[child]; sibling != nil {
			id, coming = sibling.next.ID, !sibling.link.Exists()
		} else if link, ours, err := im.linked(ctx, child); err != nil {
			return err
		} else {
			id, coming = ours.ID, !link.Exists()
		}
		if id != 0 {
			p.want.Executor.Children = append(p.want.Executor.Children, id)
		} else if !dryRun || !coming {
			p.notef("child_dropped", "its child %d is not here", child)
		}
	}
	if p.want.Alerts == nil {
		return nil
	}
	given := p.want.Alerts.Email
	p.want.Alerts.Email = nil
	for _, address := range given {
		kept := p.want.Alerts.Email
		p.want.Alerts.Email = append(kept, address)
		err := im.Alerts.Check(ctx, p.want)
		if faults := problem.All(err); faults != nil {
			p.want.Alerts.Email = kept
			p.notef("address_dropped", "no alarm goes to %s: %s", address, faults[0].Message)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// merge decides between the two sides.
func (p *jobPlan) merge() {
	was, exists := p.link.Value, p.ours.ID != 0
	p.want.Paused = !exists || p.ours.Paused
	// A job that fires here keeps its phase, and so does one that the source has stopped.
	if exists && p.want.Schedule == p.ours.Schedule && (!p.ours.Paused || p.want.StartAt.IsZero()) {
		p.want.StartAt = p.ours.StartAt
	}
	theirs, ours, wanted := theirDigest(p.given.Job), ourDigest(p.ours.Definition), ourDigest(p.want)
	shown, edited := p.ours.Definition, exists && ours != was.Ours && ours != wanted
	switch {
	case !exists:
		p.item.Change, shown = job.Created, p.want
	case edited && theirs != was.Theirs:
		p.skipf(Conflict, "%s is left as it is here", p.ours.Ref())
	case edited || ours == wanted && (theirs == was.Theirs || ours != was.Ours):
		p.item.Change = job.Unchanged
	default:
		p.item.Change, shown = job.Updated, p.want
	}
	if !edited {
		p.next.Theirs, p.next.Ours = theirs, wanted
	}
	// The source's history replaces ours, so it comes only with a new job, or to finish one that has not been saved since.
	unfinished := was.CodeDue && p.item.Change == job.Unchanged && p.ours.Revision == 1
	p.next.CodeDue = p.given.History != "" && (!exists || unfinished)
	if p.item.WantsCode = p.next.CodeDue; exists && was.CodeDue && !unfinished {
		p.notef("version_dropped", "its first import was cut short and it has changed since, so the rest of its GLUE history is not brought")
	}
	if was.Running && !p.given.Running && p.ours.Paused && was.From == 0 {
		p.notef("stopped_since", "it has stopped in XXL-JOB since the last import, so resume leaves it paused")
	}
	p.next.Group = shown.Group
	p.item.ID, p.item.Group, p.item.Name, p.item.Schedule = int32(p.next.ID), shown.Group, shown.Name, shown.Schedule
	p.item.Next = fireAfter(shown, time.Now())
}

// fireAfter returns zero if there is none.
func fireAfter(d job.Definition, t time.Time) time.Time {
	if calendar, err := d.Calendar(t); err == nil {
		if next, ok := calendar.Next(t); ok {
			return next.UTC()
		}
	}
	return time.Time{}
}

// saveJobs links a new job before making it, so that a repeat does not take it for a stranger's,
// and moves any other link only after the job, so that a repeat does not take the change for done.
func (im Importer) saveJobs(ctx context.Context, plans []*jobPlan, dryRun bool) error {
	relink := func(newOnly bool) error {
		return fanout.Each(width, plans, func(_ int, p *jobPlan) error {
			if dryRun || p.next == p.link.Value || p.next.ID == 0 || newOnly && p.item.Change != job.Created {
				return nil
			}
			p.link.Value = p.next
			return store.Save(ctx, im.Store, &p.link)
		})
	}
	if err := relink(true); err != nil {
		return err
	}
	for {
		saving := slices.DeleteFunc(slices.Clone(plans), func(p *jobPlan) bool { return !p.saves() })
		jobs := make([]engine.Imported, len(saving))
		for i, p := range saving {
			jobs[i] = engine.Imported{ID: p.next.ID, Job: p.want, Revision: p.ours.Revision}
		}
		_, err := im.Engine.Import(ctx, jobs, dryRun)
		if err == nil {
			return relink(false)
		}
		faults := problem.All(err)
		if faults == nil {
			return err
		}
		for _, fault := range faults {
			var i int
			if _, unplaced := fmt.Sscanf(fault.Field, "jobs[%d]", &i); unplaced != nil {
				return err
			}
			p := saving[i]
			p.next.Theirs, p.next.Ours, p.next.Group = p.link.Value.Theirs, p.link.Value.Ours, cmp.Or(p.ours.Group, p.next.Group)
			p.item.ID = int32(p.ours.ID)
			p.skipf("not_imported", "%s", fault.Message)
		}
	}
}

func (im Importer) markGone(ctx context.Context, id job.ID) error {
	_, err := store.Update(ctx, im.Store, im.key("jobs", int32(id)), func(r *store.Record[jobLink]) error {
		if !r.Value.Running {
			return store.ErrUnchanged
		}
		r.Value.Running = false
		return nil
	})
	return err
}
