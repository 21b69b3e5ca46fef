package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// childReads is how many children are looked up at once.
const childReads = 32

var errNoChild = problem.Template{Code: "chain.child_unknown", Message: "there is no job {id} that you may see", Fix: "remove it, or take the ID from `secondhand job get`"}

// checkChildren keeps a job from starting one that its author may not run. An ID that is not in use is refused
// too, since a later job of any group may get it. It looks the same as a job that p may not view.
func (s *server) checkChildren(ctx context.Context, p access.Principal, defs []job.Definition, prefix func(i int) string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(childReads)
	seen := map[job.ID]bool{}
	for i, d := range defs {
		// The engine refuses a longer list.
		for n, id := range d.Children()[:min(len(d.Children()), job.MaxChildren)] {
			if seen[id] {
				continue
			}
			if ctx.Err() != nil {
				return cmp.Or(g.Wait(), ctx.Err())
			}
			seen[id] = true
			g.Go(func() error {
				return s.checkChild(ctx, p, d.Ref(), fmt.Sprintf("%sexecutor.children[%d]", prefix(i), n), id)
			})
		}
	}
	return g.Wait()
}

func (s *server) checkChild(ctx context.Context, p access.Principal, parent job.Ref, field string, id job.ID) error {
	child, err := s.Engine.JobByID(ctx, id)
	switch {
	case err == nil && p.Can(access.View, child.Group):
		return problem.All(p.Check(access.RunJobs, child.Group)).Under(field).Err()
	case err != nil && problem.All(err) == nil:
		return err
	case err != nil:
		// A child that was deleted does not stand in the way of an edit: its ID is never used again.
		stored, err := s.Engine.Job(ctx, parent)
		if problem.All(err) == nil && (err != nil || slices.Contains(stored.Children(), id)) {
			return err
		}
	}
	return errNoChild.At(field, problem.Args{"id": fmt.Sprint(id)})
}
