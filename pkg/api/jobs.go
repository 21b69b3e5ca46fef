package api

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

var errNotPath = problem.Template{Code: "job.path_mismatch", Message: `the body says "{body}" and the path says "{path}"`, Fix: "make them agree; to rename or move a job, create the new one and delete the old"}

const jobPath = "/v1/groups/{group}/jobs/{name}"

func (s *server) jobRoutes() {
	const tag = "Jobs"
	handle(s, route{id: "create-job", at: "POST /v1/jobs", need: access.Work, creates: true, tag: tag, summary: "Create a job",
		doc: "A repeat changes nothing. A different job of the same name is a conflict."}, s.createJob)
	handle(s, route{id: "list-jobs", at: "GET /v1/jobs", need: access.View, tag: tag, summary: "List jobs by group and name"}, s.listJobs)
	handle(s, route{id: "apply-jobs", at: "POST /v1/jobs/apply", need: access.Work, maxBody: wire.MaxApplyBody, tag: tag, summary: "Create or replace many jobs",
		doc: "If one job is bad, none is saved."}, s.applyJobs)
	handle(s, route{id: "get-job", at: "GET " + jobPath, need: access.ViewWork, tag: tag, summary: "Get a job"}, s.getJob)
	handle(s, route{id: "put-job", at: "PUT " + jobPath, need: access.Work, creates: true, tag: tag, summary: "Create or replace a job",
		doc: "Takes a definition, or a job as it was read. With a revision, a job that has changed since is a conflict."}, s.putJob)
	handle(s, route{id: "delete-job", at: "DELETE " + jobPath, need: access.EditJobs, tag: tag, summary: "Delete a job"}, s.deleteJob)
	handle(s, route{id: "pause-job", at: "POST " + jobPath + "/pause", need: access.RunJobs, tag: tag, summary: "Pause a job"}, onJob(s.Engine.Pause))
	handle(s, route{id: "resume-job", at: "POST " + jobPath + "/resume", need: access.RunJobs, tag: tag, summary: "Resume a job"}, onJob(s.Engine.Resume))
}

// JobPath is the parameters that name a job.
type JobPath struct {
	Group string `path:"group"`
	Name  string `path:"name"`
}

func showJob(j job.Job) job.Job {
	j.Next = orEmpty(j.Next)
	return j
}

func onJob(act func(context.Context, job.Ref) (job.Job, error)) func(context.Context, access.Principal, *JobPath) (*reply[job.Job], error) {
	return func(ctx context.Context, _ access.Principal, in *JobPath) (*reply[job.Job], error) {
		j, err := act(ctx, job.Ref(*in))
		return answer(showJob(j), err)
	}
}

func (s *server) deleteJob(ctx context.Context, _ access.Principal, in *JobPath) (*noContent, error) {
	return nil, s.Engine.Delete(ctx, job.Ref(*in))
}

func (s *server) listJobs(ctx context.Context, p access.Principal, in *struct {
	Group string `query:"group" doc:"The default is every group that the caller may view."`
	Paging
}) (*reply[job.Page[job.Job]], error) {
	scope, err := s.scope(ctx, p, in.Group)
	if err != nil {
		return nil, err
	}
	page, err := s.Engine.Jobs(ctx, engine.JobQuery{Scope: scope, Cursor: in.Cursor, Limit: in.Limit})
	page.Items = each(page.Items, showJob)
	return answer(page, err)
}

func (s *server) createJob(ctx context.Context, p access.Principal, in *struct{ Body job.Definition }) (*creation[job.Saved], error) {
	return s.saveJob(ctx, p, in.Body, engine.SaveOptions{CreateOnly: true})
}

// jobUpdate is a whole job, so that whatever GET returns can be sent back. Only its definition and revision count.
type jobUpdate struct{ job.Job }

func (jobUpdate) TransformSchema(_ huma.Registry, s *huma.Schema) *huma.Schema {
	for _, derived := range s.Required {
		s.Properties[derived].ReadOnly = derived != "revision"
	}
	s.Required = nil
	s.Properties["revision"].Description = "When set, the job must still be at this revision."
	return s
}

func (s *server) putJob(ctx context.Context, p access.Principal, in *struct {
	JobPath
	Body jobUpdate
}) (*creation[job.Saved], error) {
	d := in.Body.Definition
	faults := slices.Concat(
		matchPath("group", d.Group, in.Group),
		matchPath("name", d.Name, in.Name),
		job.CheckCount("revision", in.Body.Revision, 0, math.MaxInt32),
	)
	if faults != nil {
		return nil, faults
	}
	d.Group, d.Name = in.Group, in.Name
	return s.saveJob(ctx, p, d, engine.SaveOptions{Revision: in.Body.Revision})
}

func matchPath(field, body, path string) problem.List {
	if body == "" || body == path {
		return nil
	}
	return problem.List{errNotPath.At(field, problem.Args{"body": body, "path": path})}
}

func (s *server) saveJob(ctx context.Context, p access.Principal, d job.Definition, opt engine.SaveOptions) (*creation[job.Saved], error) {
	if err := s.checkJobGroups(ctx, p, []job.Definition{d}, func(int) string { return "" }); err != nil {
		return nil, err
	}
	saved, err := s.Engine.Save(ctx, d, opt)
	saved.Job = showJob(saved.Job)
	return answerCreation(saved, saved.Change == job.Created, err)
}

// checkJobGroups checks that p may edit each job's group, and only then that it exists, so as not to tell which do.
// prefix starts the fields of a job.
func (s *server) checkJobGroups(ctx context.Context, p access.Principal, defs []job.Definition, prefix func(i int) string) error {
	field := func(i int) string { return prefix(i) + "group" }
	groups := each(defs, func(d job.Definition) string { return d.Ref().Group })
	for i, group := range groups {
		if err := p.Check(access.Work, group); err != nil {
			return problem.All(err).Under(field(i))
		}
		d := defs[i]
		if err := cmp.Or(checkParents(p, prefix(i)+"after", d.Refs(d.After)), checkParents(p, prefix(i)+"after_failure", d.Refs(d.AfterFailure))); err != nil {
			return err
		}
	}
	if err := s.checkWorkerJobs(ctx, p, defs, prefix); err != nil {
		return err
	}
	if err := s.checkChildren(ctx, p, defs, prefix); err != nil {
		return err
	}
	return s.Access.CheckGroups(ctx, groups, field)
}

// checkParents keeps a job from being sent the results of jobs that its author may not view.
func checkParents(p access.Principal, field string, parents []job.Ref) error {
	for i, parent := range parents {
		if err := p.Check(access.ViewWork, parent.Group); err != nil {
			return problem.All(err).Under(fmt.Sprintf("%s[%d]", field, i))
		}
	}
	return nil
}

func (s *server) applyJobs(ctx context.Context, p access.Principal, in *struct{ Body wire.Apply }) (*reply[wire.Applied], error) {
	if err := s.checkJobGroups(ctx, p, in.Body.Jobs, func(i int) string { return fmt.Sprintf("jobs[%d].", i) }); err != nil {
		return nil, err
	}
	saved, err := s.Engine.Apply(ctx, in.Body.Jobs, in.Body.DryRun)
	return answer(wire.Applied{DryRun: in.Body.DryRun, Jobs: each(saved, summarize)}, err)
}

func summarize(saved job.Saved) wire.AppliedJob {
	j := saved.Job
	summary := wire.AppliedJob{Change: saved.Change, ID: j.ID, Group: j.Group, Name: j.Name, Revision: j.Revision, Status: j.Status, ScheduleWords: j.ScheduleWords}
	if len(j.Next) > 0 {
		summary.NextAt = j.Next[0]
	}
	return summary
}
