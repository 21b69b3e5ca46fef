package api

import (
	"context"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// clearHistory is what clearing takes: the group's admin.
const clearHistory = access.EditGroup

// Nothing is deleted because a key was left out.
var (
	errClearWhose = problem.Template{Code: "clear.scope", Message: "the request does not say whose runs to delete", Fix: "give job or group, or else all"}
	errClearWhich = problem.Template{Code: "clear.bound", Message: "the request does not say which runs to delete", Fix: "give before or keep; a keep of 0 deletes every ended run"}
)

func (s *server) clearRuns(ctx context.Context, p access.Principal, in *struct{ Body wire.Clear }) (*reply[wire.Cleared], error) {
	c := in.Body
	if err := checkClear(c).Err(); err != nil {
		return nil, err
	}
	request, group := engine.ClearRequest{Scope: engine.Scope{All: true}, Before: c.Before, Cursor: c.Cursor}, account.AllGroups
	if c.Keep != nil {
		request.Keep = *c.Keep
	}
	ref := job.Definition{Group: c.Group, Name: c.Job}.Ref()
	if c.Job != "" {
		request.Job = ref
	}
	if !c.All {
		group = ref.Group
	}
	err := p.Check(clearHistory, group)
	if err == nil && !c.All {
		request.Scope, err = s.scope(ctx, p, group)
	}
	if err != nil {
		return nil, err
	}
	cleared, err := s.Engine.Clear(ctx, request)
	return answer(wire.Cleared(cleared), err)
}

func checkClear(c wire.Clear) (faults problem.List) {
	if c.All == (c.Job != "" || c.Group != "") {
		faults = append(faults, errClearWhose.At("", nil))
	}
	if c.Before.IsZero() && c.Keep == nil {
		faults = append(faults, errClearWhich.At("", nil))
	}
	if c.Group != "" {
		faults = append(faults, job.CheckName("group", c.Group)...)
	}
	if c.Job != "" {
		faults = append(faults, job.CheckName("job", c.Job)...)
	}
	return faults
}
