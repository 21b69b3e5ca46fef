package xxlimport

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

var (
	errNotLinked = problem.Template{Kind: problem.NotFound, Code: "import.no_job", Message: "job {id} of the source is not here", Fix: "import it first"}
)

// Links returns a page of the jobs that came from the source, by their ids there.
func (im Importer) Links(ctx context.Context, cursor string, limit int) (job.Page[wire.ImportLink], error) {
	page := job.Page[wire.ImportLink]{Items: []wire.ImportLink{}}
	if _, err := strconv.ParseUint(cursor, 10, 31); cursor != "" && err != nil {
		return page, problem.BadCursor.At("cursor", nil)
	}
	links := im.links("jobs")
	for item, err := range links.Items(ctx, im.Store, store.Range{From: cursor, Limit: limit/links.Count + 2}) {
		if err != nil {
			return page, err
		}
		if len(page.Items) == limit {
			page.Next = item.Key.Sort
			break
		}
		link, err := store.Decode[jobLink](item)
		if err != nil {
			return page, err
		}
		page.Items = append(page.Items, link.Value.ImportLink)
	}
	return page, nil
}

// Code replaces the GLUE versions of imported jobs.
func (im Importer) Code(ctx context.Context, in wire.ImportCode) error {
	if err := checkIDs("parts", in.Parts, func(p wire.CodePart) int32 { return int32(p.ID) }); err != nil {
		return err
	}
	return fanout.Each(width, in.Parts, func(i int, part wire.CodePart) error {
		link, ours, err := im.linked(ctx, part.ID)
		if err != nil {
			return err
		} else if ours.ID == 0 {
			return errNotLinked.At(fmt.Sprintf("parts[%d].id", i), problem.Args{"id": fmt.Sprint(part.ID)})
		}
		var earlier []job.GlueVersion
		if part.Offset != 0 {
			if earlier, err = im.Engine.GlueVersions(ctx, ours.ID); err != nil {
				return err
			}
			slices.Reverse(earlier)
		}
		if faults := job.CheckCount(fmt.Sprintf("parts[%d].offset", i), part.Offset, 0, len(earlier)); faults != nil {
			return faults
		}
		if err := im.Engine.SetGlueVersions(ctx, ours.ID, append(earlier[:part.Offset], part.Versions...)); err != nil {
			return err
		}
		link.Value.CodeDue = part.History == ""
		return store.Save(ctx, im.Store, &link)
	})
}

type resumePlan struct {
	outcome
	link store.Record[jobLink]
	ours job.Job
}

// Resume resumes, from a given second, those of the jobs that were running in the source at the last import.
// A repeat with the same second changes nothing, even for a job that has been paused since.
func (im Importer) Resume(ctx context.Context, in wire.ImportResume) (none wire.Imported, _ error) {
	if err := checkIDs("ids", in.IDs, func(id job.ID) int32 { return int32(id) }); err != nil {
		return none, err
	}
	plans := make([]*resumePlan, len(in.IDs))
	err := fanout.Each(width, in.IDs, func(i int, id job.ID) (err error) {
		plans[i], err = im.planResume(ctx, id, in.From)
		return err
	})
	if err != nil {
		return none, err
	}
	due := slices.DeleteFunc(slices.Clone(plans), func(p *resumePlan) bool { return p.item.Change != job.Updated })
	refs := make([]job.Ref, len(due))
	for i, p := range due {
		refs[i] = p.ours.Ref()
	}
	resumed, err := im.Engine.ResumeFrom(ctx, refs, in.From)
	if err != nil {
		return none, err
	}
	err = fanout.Each(width, due, func(i int, p *resumePlan) error {
		if next := resumed[i].Next; len(next) > 0 {
			p.item.Next = next[0]
		}
		p.link.Value.From = in.From.Unix()
		return store.Save(ctx, im.Store, &p.link)
	})
	return results(plans), err
}

func (im Importer) planResume(ctx context.Context, id job.ID, from time.Time) (p *resumePlan, err error) {
	p = &resumePlan{outcome: outcome{subject: fmt.Sprintf("job %d", id)}}
	if p.link, p.ours, err = im.linked(ctx, id); err != nil {
		return nil, err
	}
	link, ours := p.link.Value, p.ours
	p.item = wire.ImportedItem{SourceID: int32(id), ID: int32(ours.ID), Group: ours.Group, Name: ours.Name, Schedule: ours.Schedule, Running: link.Running, Change: job.Unchanged}
	if !link.Running || !ours.Paused || link.From == from.Unix() {
		return p, nil
	}
	if ours.Group != link.Group {
		p.skipf("moved_here", "it is now in %s; import again, and resume that group", ours.Group)
		return p, nil
	}
	// The engine does not reach back past a job's last change.
	p.item.Change = job.Updated
	if first := fireAfter(ours.Definition, from.Add(-time.Nanosecond)); !first.IsZero() && !first.After(ours.UpdatedAt) {
		p.notef("fires_not_made_up", "it was last saved at %s, and fires only after that; backfill it from %s",
			ours.UpdatedAt.UTC().Format(time.RFC3339), first.Format(time.RFC3339))
	}
	return p, nil
}
