package api

import (
	"context"
	"slices"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errNoVersion   = problem.Template{Kind: problem.NotFound, Code: "code.version_not_found", Message: `the job "{job}" has no version {number}`, Fix: "list those that are kept with: secondhand job code list {job}"}
	errNotExecutor = problem.Template{Kind: problem.Conflict, Code: "code.not_executor", Message: `the job "{job}" no longer runs on executors`, Fix: "give it an executor target first"}
)

func (s *server) codeRoutes() {
	const tag, path = "Executors", jobPath + "/code"
	handle(s, route{id: "list-code", at: "GET " + path, need: access.View, tag: tag, summary: "List the versions of a job's GLUE source, newest first",
		doc: "Leaves out the sources, which together would not fit a reply."}, s.listCode)
	handle(s, route{id: "get-code", at: "GET " + path + "/{number}", need: access.View, tag: tag, summary: "Get one version with its source"}, s.getCode)
	handle(s, route{id: "roll-back-code", at: "POST " + path + "/{number}/rollback", need: access.EditJobs, tag: tag, summary: "Save an earlier version as the newest",
		doc: "A repeat changes nothing."}, s.rollBackCode)
}

type versionPath struct {
	JobPath
	Number int `path:"number"`
}

func (s *server) versions(ctx context.Context, path JobPath) (job.Job, []job.GlueVersion, error) {
	j, err := s.Engine.Job(ctx, job.Ref(path))
	if err != nil {
		return j, nil, err
	}
	versions, err := s.Engine.GlueVersions(ctx, j.ID)
	return j, versions, err
}

func (s *server) version(ctx context.Context, in *versionPath) (job.Job, job.GlueVersion, error) {
	j, versions, err := s.versions(ctx, in.JobPath)
	if err != nil {
		return j, job.GlueVersion{}, err
	}
	i := slices.IndexFunc(versions, func(v job.GlueVersion) bool { return v.Number == in.Number })
	if i < 0 {
		return j, job.GlueVersion{}, errNoVersion.At("number", problem.Args{"job": j.Ref().String(), "number": strconv.Itoa(in.Number)})
	}
	return j, versions[i], nil
}

func (s *server) listCode(ctx context.Context, _ access.Principal, in *JobPath) (*reply[job.Page[job.GlueVersion]], error) {
	_, versions, err := s.versions(ctx, *in)
	return answer(job.Page[job.GlueVersion]{Items: each(versions, func(v job.GlueVersion) job.GlueVersion {
		v.Source = ""
		return v
	})}, err)
}

func (s *server) getCode(ctx context.Context, _ access.Principal, in *versionPath) (*reply[job.GlueVersion], error) {
	_, version, err := s.version(ctx, in)
	return answer(version, err)
}

func (s *server) rollBackCode(ctx context.Context, p access.Principal, in *versionPath) (*creation[job.Saved], error) {
	j, version, err := s.version(ctx, in)
	if err != nil {
		return nil, err
	}
	if j.Executor == nil {
		return nil, errNotExecutor.At("", problem.Args{"job": j.Ref().String()})
	}
	executor := *j.Executor // the engine's own may be cached
	executor.Glue, j.Executor = &version.Glue, &executor
	return s.saveJob(ctx, p, j.Definition, engine.SaveOptions{Revision: j.Revision})
}
