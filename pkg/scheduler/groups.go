package scheduler

import (
	"context"
	"errors"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

var errGroupInUse = problem.Template{Kind: problem.Conflict, Code: "group.not_empty", Message: `the group "{group}" still has jobs, such as "{job}"`, Fix: "delete its jobs first"}

// ReleaseGroup deletes a group's channels, executor settings and secrets. It refuses while the group has jobs or files.
func (s *Scheduler) ReleaseGroup(ctx context.Context, group string, secrets *secret.Vault) error {
	if s.Files != nil {
		if err := s.Files.CheckEmpty(ctx, group); err != nil {
			return err
		}
	}
	for q := (engine.JobQuery{Scope: engine.Scope{Groups: []string{group}}}); ; {
		page, err := s.Jobs(ctx, q)
		if err != nil {
			return err
		}
		if len(page.Items) > 0 {
			return errGroupInUse.At("group", problem.Args{"group": group, "job": page.Items[0].Name})
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			return errors.Join(s.Alerts.DeleteGroup(ctx, group), s.Fleet.DeleteGroup(ctx, group), secrets.DeleteGroup(ctx, group))
		}
	}
}
