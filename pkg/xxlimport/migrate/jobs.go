package migrate

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/source"
)

// rateEpoch is the Unix second after which a fixed rate's start is put, so that the start does not move with each fire.
const rateEpoch = 1_577_836_800 // 2020-01-01

func subjectOf(id job.ID) string { return fmt.Sprintf("job %d", id) }

// idOf returns zero for text that is not an id.
func idOf[ID ~int32](text string) ID {
	if ids, _ := xxl.ParseIDs[ID]("", text); len(ids) == 1 {
		return ids[0]
	}
	return 0
}

// translateJobs returns the jobs that can be imported, each after its children, and their GLUE histories.
func (p *pass) translateJobs() ([]wire.ImportJob, map[job.ID][]job.GlueVersion) {
	code := map[job.ID][]source.Code{}
	for _, c := range p.from.Code {
		code[c.Job] = append(code[c.Job], c)
	}
	g := graph{pass: p, nodes: map[job.ID]*node{}}
	history := map[job.ID][]job.GlueVersion{}
	for _, row := range p.from.Jobs {
		j, err := p.translate(row)
		if err != nil {
			p.notef("not_imported", subjectOf(row.ID), "%v", err)
			p.Report.Jobs = append(p.Report.Jobs, wire.ImportedItem{SourceID: int32(row.ID), Change: wire.Skipped})
			continue
		}
		if glue := j.Job.Executor.Glue; glue != nil {
			history[row.ID] = p.historyOf(row, *glue, code[row.ID])
			j.History = digestOf(history[row.ID])
		}
		g.nodes[row.ID] = &node{job: j, children: xxl.Split(row.ChildJobID)}
	}
	for _, row := range p.from.Jobs {
		g.visit(g.nodes[row.ID])
	}
	return g.ordered, history
}

// translate leaves the children to the graph.
func (p *pass) translate(row source.Job) (wire.ImportJob, error) {
	group, ok := p.groups[row.JobGroup]
	if !ok {
		return wire.ImportJob{}, fmt.Errorf("there is no group %d", row.JobGroup)
	}
	info := p.mend(row.Info)
	d, err := info.Apply(job.Definition{}, group.Name, p.Zone.String())
	if err == nil {
		err = d.Check().Err()
	}
	if faults := problem.All(err); faults != nil {
		return wire.ImportJob{}, fmt.Errorf("%s: %s", faults[0].Field, faults[0].Message)
	}
	s, err := schedule.Parse(d.Schedule, d.Zone)
	if err != nil {
		return wire.ImportJob{}, err
	}
	if next := row.Next / 1000; s.Kind() == schedule.Rate && next > rateEpoch {
		d.StartAt = time.Unix(rateEpoch+(next-rateEpoch)%int64(s.Period()/time.Second), 0).UTC()
	}
	running := row.TriggerStatus == 1 && s.Kind() != schedule.Manual
	return wire.ImportJob{ID: row.ID, Job: d, Running: running, Added: job.Clip(string(row.Added), len(time.DateTime))}, nil
}

// mend turns what XXL-JOB tolerates into what it makes of it, and what cannot be kept into the nearest safe thing.
func (p *pass) mend(i xxl.Info) xxl.Info {
	subject := subjectOf(i.ID)
	if plain := tidyCron(i.ScheduleConf); i.ScheduleType == "CRON" && plain != i.ScheduleConf {
		p.notef("value_changed", subject, "%q becomes %q, which is how XXL-JOB reads it", i.ScheduleConf, plain)
		i.ScheduleConf = plain
	}
	if _, err := xxl.Expression(i.ScheduleType, i.ScheduleConf); err != nil {
		p.notef("made_manual", subject, "its schedule was %q: %s", i.ScheduleConf, problem.All(err)[0].Message)
		i.ScheduleType = "NONE"
	}
	if i.MisfireStrategy != "FIRE_ONCE_NOW" {
		i.MisfireStrategy = "DO_NOTHING"
	}
	if i.ExecutorBlockStrategy != "DISCARD_LATER" && i.ExecutorBlockStrategy != "COVER_EARLY" {
		i.ExecutorBlockStrategy = "SERIAL_EXECUTION"
	}
	if i.ExecutorFailRetryCount > job.MaxRetries {
		p.notef("value_changed", subject, "its %d retries become %d", i.ExecutorFailRetryCount, job.MaxRetries)
		i.ExecutorFailRetryCount = job.MaxRetries
	}
	i.ChildJobID = ""
	return i
}

// historyOf ends with the job's own source, which XXL-JOB's history lacks until it is first edited.
func (p *pass) historyOf(row source.Job, current job.Glue, code []source.Code) (versions []job.GlueVersion) {
	for _, c := range code {
		kind, _ := xxl.ParseGlueType(c.Type) // Check refuses the empty type
		glue := job.Glue{Type: kind, Source: c.Source, Remark: c.Remark}
		if faults := glue.Check(""); faults != nil {
			p.notef("version_dropped", subjectOf(row.ID), "its GLUE of %s: %s", c.Saved, faults[0].Message)
			continue
		}
		versions = append(versions, job.GlueVersion{Glue: glue, SavedAt: c.Saved.In(p.Zone)})
	}
	if len(versions) == 0 || versions[len(versions)-1].Glue != current {
		versions = append(versions, job.GlueVersion{Glue: current, SavedAt: row.CodeSaved.In(p.Zone)})
	}
	for i := range versions {
		versions[i].SavedAt = versions[i].SavedAt.UTC()
	}
	return versions[max(len(versions)-job.GlueVersions, 0):]
}

func digestOf(versions []job.GlueVersion) string {
	h := sha256.New()
	for _, v := range versions {
		fmt.Fprintf(h, "%q %d\n", v.Glue, v.SavedAt.Unix())
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:16])
}

type node struct {
	job        wire.ImportJob
	children   []string
	seen, done bool
}

// graph orders jobs by their child links, and cuts the links that lead nowhere or round in a circle.
type graph struct {
	*pass
	nodes   map[job.ID]*node
	ordered []wire.ImportJob
}

func (g *graph) visit(n *node) {
	if n == nil || n.seen {
		return
	}
	n.seen = true
	e, subject := n.job.Job.Executor, subjectOf(n.job.ID)
	for _, text := range n.children {
		switch child := g.nodes[idOf[job.ID](text)]; {
		case len(e.Children) == job.MaxChildren:
			g.notef("child_dropped", subject, "its child %s is past the limit of %d", text, job.MaxChildren)
		case child == nil:
			g.notef("child_dropped", subject, "its child %s is missing or not imported", text)
		case child.seen && !child.done:
			g.notef("child_dropped", subject, "its child %s closes a cycle", text)
		default:
			g.visit(child)
			e.Children = append(e.Children, child.job.ID)
		}
	}
	n.done, g.ordered = true, append(g.ordered, n.job)
}
