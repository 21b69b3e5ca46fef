package api

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errNotWorkerJob = problem.Template{Kind: problem.Forbidden, Code: "access.not_worker_job", Message: "the role worker reaches only jobs that run on workers, and this would be, or would replace, a job {job} with another target", Fix: "use the key of an operator"}

// checkWorkerJobs keeps a caller with only the role worker from writing or replacing a job with another target,
// which could send the group's secrets anywhere.
func (s *server) checkWorkerJobs(ctx context.Context, p access.Principal, defs []job.Definition, prefix func(i int) string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(childReads)
	for i, d := range defs {
		if p.Can(access.EditJobs, d.Ref().Group) {
			continue
		}
		g.Go(func() error {
			args := problem.Args{"job": d.Ref().String()}
			if d.Worker == nil {
				return errNotWorkerJob.At(prefix(i)+"worker", args)
			}
			if faults := slices.Concat(job.CheckName(prefix(i)+"name", d.Name), job.CheckName(prefix(i)+"group", d.Ref().Group)); faults != nil {
				return faults
			}
			switch stored, err := s.Engine.Job(ctx, d.Ref()); {
			case err == nil && stored.Worker == nil:
				return errNotWorkerJob.At(prefix(i)+"name", args)
			case err == nil && stored.Paused && !d.Paused:
				return p.Check(access.RunJobs, stored.Group) // an operator's pause is not a worker's to undo
			case problem.All(err) == nil:
				return err
			}
			return nil
		})
	}
	return g.Wait()
}

// getJob shows a worker only the jobs that it may save.
func (s *server) getJob(ctx context.Context, p access.Principal, in *JobPath) (*reply[job.Job], error) {
	j, err := s.Engine.Job(ctx, job.Ref(*in))
	if err == nil && j.Worker == nil && !p.Can(access.View, in.Group) {
		return nil, errNotWorkerJob.At("name", problem.Args{"job": j.Ref().String()})
	}
	return answer(showJob(j), err)
}
