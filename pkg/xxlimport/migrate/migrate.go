// Package migrate is the client's side of an import from XXL-JOB: it translates a snapshot and sends it in batches.
package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/source"
)

// batchBytes keeps a request under Lambda's 6 MB, even once it is quoted in an event.
const batchBytes = 2 << 20

var (
	errOtherSource = problem.Template{Kind: problem.Conflict, Code: "import.other_source", Message: `the jobs imported as "{source}" came from another database`, Fix: "give this one a name of its own with --source"}
	errNoJobs      = problem.Template{Kind: problem.NotFound, Code: "import.no_jobs", Message: `no job of the group "{group}" was imported from "{source}"`, Fix: "check --group and --source"}
)

// Options steer an import.
type Options struct {
	// Source names the database; see client.Client.Import.
	Source string
	// Zone is the XXL-JOB admin's.
	Zone   *time.Location
	DryRun bool
	// Progress, which is required, is told after each batch.
	Progress func(step string, done, total int)
}

// Report is what an import did, or would do.
type Report struct {
	DryRun      bool                `json:"dry_run"`
	Release     string              `json:"release"`
	Groups      []wire.ImportedItem `json:"groups"`
	Jobs        []wire.ImportedItem `json:"jobs"`
	Users       []wire.ImportedItem `json:"users"`
	Days        int                 `json:"days"`
	Notices     []wire.ImportNotice `json:"notices"`
	Differences []Difference        `json:"differences"`
}

// pass is one run through a snapshot.
type pass struct {
	Options
	Report Report
	api    client.Import
	from   *source.Snapshot
	links  []wire.ImportLink
	// groups holds those that are here, by their ids in the source.
	groups map[int32]wire.ImportedItem
}

// Run imports a snapshot. It rehearses the whole import before it stores anything.
func Run(ctx context.Context, c *client.Client, from *source.Snapshot, opt Options) (Report, error) {
	api := c.Import(opt.Source)
	links, err := client.Collect(api.Links(ctx), 0)
	if err != nil {
		return Report{}, err
	}
	if isOtherSource(links, from) {
		return Report{}, errOtherSource.At("", problem.Args{"source": opt.Source})
	}
	run := func(dryRun bool) (Report, error) {
		p := &pass{Options: opt, api: api, from: from, links: links, groups: map[int32]wire.ImportedItem{}}
		p.DryRun = dryRun
		p.Report = Report{DryRun: dryRun, Release: from.Release, Jobs: []wire.ImportedItem{}, Users: []wire.ImportedItem{}, Notices: []wire.ImportNotice{}}
		for _, step := range []func(context.Context) error{p.sendGroups, p.sendJobs, p.sendUsers, p.sendDays} {
			if err := step(ctx); err != nil {
				return Report{}, err
			}
		}
		return p.Report, nil
	}
	if report, err := run(true); err != nil || opt.DryRun {
		return report, err
	}
	return run(false)
}

// isOtherSource reports whether most of the ids that were imported before now belong to jobs made at other times.
func isOtherSource(links []wire.ImportLink, from *source.Snapshot) bool {
	added, votes := map[job.ID]string{}, 0
	for _, link := range links {
		added[link.SourceID] = link.Added
	}
	for _, j := range from.Jobs {
		if was, ok := added[j.ID]; ok && was == string(j.Added) {
			votes--
		} else if ok {
			votes++
		}
	}
	return votes > 0
}

func (p *pass) notef(code, subject, format string, args ...any) {
	p.Report.Notices = append(p.Report.Notices, wire.ImportNotice{Code: code, Subject: subject, Message: fmt.Sprintf(format, args...)})
}

func (p *pass) take(into *[]wire.ImportedItem, answer wire.Imported) {
	*into, p.Report.Notices = append(*into, answer.Items...), append(p.Report.Notices, answer.Notices...)
}

// batches cuts items by count and by size.
func batches[T any](items []T, most int) (all [][]T) {
	start, size := 0, 0
	for i, item := range items {
		encoded, _ := json.Marshal(item) // the client reports one that cannot be encoded
		if size += len(encoded); i > start && (i-start == most || size > batchBytes) {
			all, start, size = append(all, items[start:i]), i, len(encoded)
		}
	}
	if start < len(items) {
		all = append(all, items[start:])
	}
	return all
}

func sendAll[T any](p *pass, what string, items []T, most int, send func([]T) error) error {
	step, done := "importing "+what, 0
	if p.DryRun {
		step = "checking " + what
	}
	for _, batch := range batches(items, most) {
		if err := send(batch); err != nil {
			return err
		}
		done += len(batch)
		p.Progress(step, done, len(items))
	}
	return nil
}

func (p *pass) sendGroups(ctx context.Context) error {
	in := wire.ImportGroups{DryRun: p.DryRun, Groups: []wire.ImportGroup{}}
	for _, j := range p.from.Jobs {
		in.LastJob = max(in.LastJob, j.ID)
	}
	for _, g := range p.from.Groups {
		settings := wire.ExecutorSettings{App: g.App}
		if g.Listed {
			if settings.Addresses = xxl.Split(g.Addresses); settings.Addresses == nil {
				p.notef("value_changed", fmt.Sprintf("group %d", g.ID), "it lists no address, so it uses the executors that register as %s", g.App)
			}
		}
		in.Groups = append(in.Groups, wire.ImportGroup{ID: account.GroupID(g.ID), Title: g.Title, ExecutorSettings: settings})
	}
	answer, err := p.api.Groups(ctx, in)
	p.Report.Groups = []wire.ImportedItem{}
	p.take(&p.Report.Groups, answer)
	for _, g := range answer.Items {
		if g.Name != "" {
			p.groups[g.SourceID] = g
		}
	}
	return err
}

func (p *pass) sendJobs(ctx context.Context) error {
	jobs, history := p.translateJobs()
	err := sendAll(p, "jobs", jobs, wire.MaxImportItems, func(batch []wire.ImportJob) error {
		answer, err := p.api.Jobs(ctx, wire.ImportJobs{DryRun: p.DryRun, Jobs: batch})
		p.take(&p.Report.Jobs, answer)
		return err
	})
	if err != nil {
		return err
	}
	slices.SortFunc(p.Report.Jobs, func(a, b wire.ImportedItem) int { return cmp.Compare(a.SourceID, b.SourceID) })
	p.Report.Differences = p.differences(jobs)
	p.reportStatus()
	gone := p.goneSince(jobs)
	if p.DryRun {
		return nil
	}
	for batch := range slices.Chunk(gone, wire.MaxImportItems) {
		if _, err := p.api.Jobs(ctx, wire.ImportJobs{Gone: batch}); err != nil {
			return err
		}
	}
	return p.sendCode(ctx, history)
}

// reportStatus gives each job its status in the source. The server knows only which jobs to resume, and a manual one is not among them.
func (p *pass) reportStatus() {
	running := map[job.ID]bool{}
	for _, row := range p.from.Jobs {
		running[row.ID] = row.TriggerStatus == 1
	}
	for i, item := range p.Report.Jobs {
		p.Report.Jobs[i].Running = running[job.ID(item.SourceID)]
	}
}

// goneSince returns the jobs of earlier imports that this one does not bring.
func (p *pass) goneSince(jobs []wire.ImportJob) (gone []job.ID) {
	sent := map[job.ID]bool{}
	for _, j := range jobs {
		sent[j.ID] = true
	}
	for _, link := range p.links {
		if !sent[link.SourceID] {
			gone = append(gone, link.SourceID)
			p.notef("gone", subjectOf(link.SourceID), "an earlier import brought it into %s, and this one does not; it is left as it is, and resume passes it over", link.Group)
		}
	}
	return gone
}

// sendCode sends a history too large for one request in rounds, so that no request holds a job twice.
func (p *pass) sendCode(ctx context.Context, history map[job.ID][]job.GlueVersion) error {
	var rounds [job.GlueVersions][]wire.CodePart
	for _, item := range p.Report.Jobs {
		if !item.WantsCode {
			continue
		}
		id, offset := job.ID(item.SourceID), 0
		for round, versions := range batches(history[id], job.GlueVersions) {
			part := wire.CodePart{ID: id, Offset: offset, Versions: versions}
			if offset += len(versions); offset == len(history[id]) {
				part.History = digestOf(history[id])
			}
			rounds[round] = append(rounds[round], part)
		}
	}
	for _, parts := range rounds {
		// Each job may take thirty writes.
		err := sendAll(p, "GLUE history", parts, wire.MaxImportItems/5, func(batch []wire.CodePart) error {
			return p.api.Code(ctx, wire.ImportCode{Parts: batch})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) sendUsers(ctx context.Context) error {
	users := make([]wire.ImportUser, len(p.from.Users))
	for i, u := range p.from.Users {
		users[i] = wire.ImportUser{ID: u.ID, Name: u.Name, Digest: u.Digest, Grants: p.grantsOf(u)}
	}
	return sendAll(p, "users", users, wire.MaxImportUsers, func(batch []wire.ImportUser) error {
		answer, err := p.api.Users(ctx, wire.ImportUsers{DryRun: p.DryRun, Users: batch})
		p.take(&p.Report.Users, answer)
		return err
	})
}

func (p *pass) grantsOf(u source.User) (grants []account.Grant) {
	if u.Admin {
		return []account.Grant{{Group: account.AllGroups, Role: account.Admin}}
	}
	for _, text := range xxl.Split(u.Permission) {
		g, ok := p.groups[idOf[int32](text)]
		if grant := (account.Grant{Group: g.Name, Role: account.Operator}); !ok {
			p.notef("permission_dropped", "user "+u.Name, "there is no group %s", text)
		} else if !slices.Contains(grants, grant) {
			grants = append(grants, grant)
		}
	}
	return grants
}

func (p *pass) sendDays(ctx context.Context) error {
	var days []wire.ImportDay
	for _, d := range p.from.Days {
		start := d.Start.In(time.UTC)
		if start.IsZero() {
			p.notef("not_imported", fmt.Sprintf("report %d", d.ID), "it has no day")
			continue
		}
		days = append(days, wire.ImportDay{Day: start.Format(time.DateOnly), Counts: job.Counts{Running: int(d.Running), Succeeded: int(d.Succeeded), Failed: int(d.Failed)}})
	}
	if p.Report.Days = len(days); p.DryRun {
		return nil
	}
	return sendAll(p, "daily reports", days, wire.MaxImportItems, func(batch []wire.ImportDay) error {
		return p.api.Reports(ctx, wire.ImportReports{Days: batch})
	})
}

// Resume resumes the imported jobs of a group that were running in the source, with their first fires at or after from.
func Resume(ctx context.Context, c *client.Client, sourceName, group string, from time.Time) (all wire.Imported, _ error) {
	api := c.Import(sourceName)
	var ids []job.ID
	for link, err := range api.Links(ctx) {
		if err != nil {
			return all, err
		}
		if link.Group == group {
			ids = append(ids, link.SourceID)
		}
	}
	if ids == nil {
		return all, errNoJobs.At("", problem.Args{"group": group, "source": sourceName})
	}
	for batch := range slices.Chunk(ids, wire.MaxImportItems) {
		answer, err := api.Resume(ctx, wire.ImportResume{IDs: batch, From: from})
		if err != nil {
			return all, err
		}
		all.Items, all.Notices = append(all.Items, answer.Items...), append(all.Notices, answer.Notices...)
	}
	return all, nil
}
