package api

import (
	"context"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const groupPath = "/v1/groups/{group}"

func (s *server) groupRoutes() {
	const tag = "Groups"
	handle(s, route{id: "create-group", at: "POST /v1/groups", need: access.ManageGroups, creates: true, tag: tag, summary: "Create a group", doc: "A repeat changes nothing."}, s.createGroup)
	handle(s, route{id: "list-groups", at: "GET /v1/groups", need: access.UseAccount, tag: tag, summary: "List the groups that the caller may view"}, s.listGroups)
	handle(s, route{id: "get-group", at: "GET " + groupPath, need: access.View, tag: tag, summary: "Get a group"}, s.getGroup)
	handle(s, route{id: "put-group", at: "PUT " + groupPath, need: access.EditGroup, tag: tag, summary: "Change a group's title"}, s.putGroup)
	handle(s, route{id: "delete-group", at: "DELETE " + groupPath, need: access.ManageGroups, tag: tag, summary: "Delete a group",
		doc: "Refused while it has jobs. Its channels, its executor settings, its secrets, its signing key and all grants on it go too."}, s.deleteGroup)
}

// GroupPath is the parameter that names a group.
type GroupPath struct {
	Group string `path:"group"`
}

func (s *server) createGroup(ctx context.Context, _ access.Principal, in *struct{ Body wire.NewGroup }) (*creation[account.Group], error) {
	return answerCreation(s.Access.CreateGroup(ctx, in.Body.Name, in.Body.Title))
}

func (s *server) listGroups(ctx context.Context, p access.Principal, _ *struct{}) (*reply[job.Page[account.Group]], error) {
	groups, err := s.Access.Groups(ctx, p)
	return answer(job.Page[account.Group]{Items: groups}, err)
}

func (s *server) getGroup(ctx context.Context, _ access.Principal, in *GroupPath) (*reply[account.Group], error) {
	return answer(s.Access.Group(ctx, in.Group))
}

func (s *server) putGroup(ctx context.Context, _ access.Principal, in *struct {
	GroupPath
	Body wire.GroupChange
}) (*reply[account.Group], error) {
	return answer(s.Access.SetGroupTitle(ctx, in.Group, in.Body.Title))
}

func (s *server) deleteGroup(ctx context.Context, _ access.Principal, in *GroupPath) (*noContent, error) {
	parts := scheduler.Scheduler{Engine: s.Engine, Alerts: s.Alerts, Fleet: s.Fleet, Files: s.Files}
	return nil, s.Access.DeleteGroup(ctx, in.Group, func() error { return parts.ReleaseGroup(ctx, in.Group, s.Secrets) })
}
