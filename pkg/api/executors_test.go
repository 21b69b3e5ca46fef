package api_test

import (
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func TestNamingAChildTakesTheRightToRunIt(t *testing.T) {
	scenario(t, func(f *fixture) {
		must(f.root.CreateGroup(ctx, "private", ""))
		child := must(f.root.CreateJob(ctx, definition("private", "child", ""))).Job
		d := job.Definition{Name: "parent", Target: job.Target{Executor: &job.Executor{Handler: "h", Children: []job.ID{child.ID}}}}
		blind, viewing := f.client(f.key("default:admin")), f.client(f.key("default:admin", "private:viewer"))
		f.refused(errOf(blind.CreateJob(ctx, d)), problem.Invalid, "chain.child_unknown")
		if field := f.refused(errOf(viewing.Apply(ctx, []job.Definition{d}, true)), problem.Forbidden, "access.denied"); field != "jobs[0].executor.children[0]" {
			t.Errorf("refused at %q", field)
		}
		must(f.client(f.key("default:operator", "private:operator")).CreateJob(ctx, d))

		// A deleted child may stay, but an ID that is yet to be given out cannot be added.
		f.ok(f.root.DeleteJob(ctx, child.Ref()))
		d.Description = "edited"
		must(blind.PutJob(ctx, d, 0))
		d.Executor.Children = append(d.Executor.Children, 999)
		f.refused(errOf(blind.PutJob(ctx, d, 0)), problem.Invalid, "chain.child_unknown")
	})
}

func TestExecutorSettingsGoWithTheirGroup(t *testing.T) {
	scenario(t, func(f *fixture) {
		must(f.root.CreateGroup(ctx, "team", ""))
		if got := must(f.root.SetExecutors(ctx, "team", wire.ExecutorSettings{App: "other"})); got.App != "other" {
			t.Errorf("saved %+v", got)
		}
		f.ok(f.root.DeleteGroup(ctx, "team"))
		f.refused(errOf(f.root.Executors(ctx, "team")), problem.NotFound, "group.not_found")
		must(f.root.CreateGroup(ctx, "team", ""))
		if got := must(f.root.Executors(ctx, "team")); got.App != "team" {
			t.Errorf("a new group of the same name has %+v", got)
		}
	})
}
