package api

import (
	"context"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/alert"
	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

func (s *server) channelRoutes() {
	const tag, path = "Alerts", groupPath + "/channels/{name}"
	handle(s, route{id: "list-channels", at: "GET /v1/channels", need: access.View, tag: tag, summary: "List alert channels and how they are doing"}, s.listChannels)
	handle(s, route{id: "get-channel", at: "GET " + path, need: access.View, tag: tag, summary: "Get a channel"}, s.getChannel)
	handle(s, route{id: "put-channel", at: "PUT " + path, need: access.EditGroup, tag: tag, summary: "Create or replace a channel",
		doc: "One that hears all groups takes an administrator of all groups."}, s.putChannel)
	handle(s, route{id: "delete-channel", at: "DELETE " + path, need: access.EditGroup, tag: tag, summary: "Delete a channel",
		doc: "Its backlog goes too. Jobs that name it fall back to the default channels."}, s.deleteChannel)
	handle(s, route{id: "test-channel", at: "POST " + path + "/test", need: access.EditGroup, tag: tag, summary: "Send a test message",
		doc: "The answer is 200 either way, and says whether the message got through."}, s.testChannel)
	handle(s, route{id: "get-alarms", at: "GET " + jobPath + "/alarms", need: access.View, tag: tag, summary: "See how mail to a job's own addresses is doing"}, s.getAlarms)
	handle(s, route{id: "list-incidents", at: "GET /v1/incidents", need: access.View, tag: tag, summary: "List the jobs that are in trouble"}, s.listIncidents)
}

// ChannelPath is the parameters that name a channel.
type ChannelPath struct {
	Group string `path:"group"`
	Name  string `path:"name"`
}

// guardAllGroups keeps a channel that hears all groups from anyone who does not administer them all.
func guardAllGroups(p access.Principal) alert.Guard {
	return func(settings alerting.ChannelSettings) error {
		if !settings.AllGroups {
			return nil
		}
		return p.Check(access.EditGroup, account.AllGroups)
	}
}

func (s *server) listChannels(ctx context.Context, p access.Principal, in *struct {
	Group string `query:"group"`
}) (*reply[job.Page[alerting.NamedChannel]], error) {
	scope, err := s.scope(ctx, p, in.Group)
	if err != nil {
		return nil, err
	}
	channels, err := s.Alerts.Channels(ctx, scope)
	return answer(job.Page[alerting.NamedChannel]{Items: channels}, err)
}

func (s *server) getChannel(ctx context.Context, _ access.Principal, in *ChannelPath) (*reply[alerting.NamedChannel], error) {
	return answer(s.Alerts.Channel(ctx, job.Ref(*in)))
}

func (s *server) putChannel(ctx context.Context, p access.Principal, in *struct {
	ChannelPath
	Body alerting.ChannelSettings
}) (*reply[alerting.NamedChannel], error) {
	guard := guardAllGroups(p)
	if err := guard(in.Body); err != nil {
		return nil, err
	}
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	return answer(s.Alerts.SetChannel(ctx, job.Ref(in.ChannelPath), in.Body, guard))
}

func (s *server) deleteChannel(ctx context.Context, p access.Principal, in *ChannelPath) (*noContent, error) {
	return nil, s.Alerts.DeleteChannel(ctx, job.Ref(*in), guardAllGroups(p))
}

func (s *server) testChannel(ctx context.Context, _ access.Principal, in *ChannelPath) (*reply[alerting.Delivery], error) {
	return answer(s.Alerts.TestChannel(ctx, job.Ref(*in)))
}

func (s *server) listIncidents(ctx context.Context, p access.Principal, in *struct {
	Paging
	Group string `query:"group"`
}) (*reply[job.Page[alerting.Incident]], error) {
	scope, err := s.scope(ctx, p, in.Group)
	if err != nil {
		return nil, err
	}
	return answer(s.Alerts.Incidents(ctx, scope, in.Cursor, in.Limit))
}

func (s *server) getAlarms(ctx context.Context, _ access.Principal, in *JobPath) (*reply[alerting.Alarms], error) {
	j, err := s.Engine.Job(ctx, job.Ref(*in))
	if err != nil {
		return nil, err
	}
	return answer(s.Alerts.Alarms(ctx, j.Definition))
}
