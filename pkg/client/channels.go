package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// SetChannel creates or replaces an alert channel of a group.
func (c *Client) SetChannel(ctx context.Context, group, name string, settings alerting.ChannelSettings) (alerting.NamedChannel, error) {
	return call[alerting.NamedChannel](ctx, c, request{method: http.MethodPut, path: inGroup(group, "channels", name), body: settings})
}

// Channel returns a channel and its status.
func (c *Client) Channel(ctx context.Context, group, name string) (alerting.NamedChannel, error) {
	return call[alerting.NamedChannel](ctx, c, request{method: http.MethodGet, path: inGroup(group, "channels", name)})
}

// Channels yields a group's channels. With no group, it yields all that the caller may see.
func (c *Client) Channels(ctx context.Context, group string) iter.Seq2[alerting.NamedChannel, error] {
	return listByGroup[alerting.NamedChannel](ctx, c, "channels", group)
}

// DeleteChannel deletes a channel with its backlog.
func (c *Client) DeleteChannel(ctx context.Context, group, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: inGroup(group, "channels", name)}, nil)
}

// TestChannel sends a message now, and tries once. A message that does not get through is no error: see the Delivery.
func (c *Client) TestChannel(ctx context.Context, group, name string) (alerting.Delivery, error) {
	return call[alerting.Delivery](ctx, c, request{method: http.MethodPost, path: inGroup(group, "channels", name, "test"), once: true})
}

// Incidents yields a group's open incidents. With no group, it yields all that the caller may see.
func (c *Client) Incidents(ctx context.Context, group string) iter.Seq2[alerting.Incident, error] {
	return listByGroup[alerting.Incident](ctx, c, "incidents", group)
}

func listByGroup[T any](ctx context.Context, c *Client, noun, group string) iter.Seq2[T, error] {
	return follow("", func(cursor string) (job.Page[T], error) {
		return page[T](ctx, c, v1(noun), query("group", group, "cursor", cursor))
	})
}

// Alarms returns how mail to the addresses in a job's alerts.email is doing.
func (c *Client) Alarms(ctx context.Context, ref job.Ref) (alerting.Alarms, error) {
	return call[alerting.Alarms](ctx, c, request{method: http.MethodGet, path: jobPath(ref, "alarms")})
}
