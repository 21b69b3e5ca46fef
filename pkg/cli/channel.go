package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errUndelivered = problem.Template{Code: "channel.undelivered", Message: "the test message did not get through: {cause}", Fix: "check the channel with `secondhand channel get {name}`"}

func (a *app) channelCommand() *cobra.Command {
	return a.grouped(noun("channel", "Manage where alerts go", a.setChannelCommand(),
		a.verb("list", "List channels and how they are doing", a.online(a.listChannels), "channel list"),
		a.verb("get NAME", "Show a channel", a.onJob(a.getChannel), "channel get ops"),
		a.verb("test NAME", "Send a test message now", a.onJob(a.testChannel), "channel test billing/ops"),
		a.verb("delete NAME", "Delete a channel with its backlog", a.onJob(a.deleteChannel), "channel delete ops"),
	), "the channel's group")
}

func (a *app) incidentCommand() *cobra.Command {
	return a.grouped(noun("incident", "See which jobs are in trouble",
		a.verb("list", "List open incidents", a.online(a.listIncidents), "incident list"),
	), "only this group")
}

func (a *app) listChannels(ctx context.Context, c *client.Client, _ string) error {
	channels, err := client.Collect(c.Channels(ctx, a.group), 0)
	if err != nil {
		return err
	}
	return table(a, channels, "No channels, so nobody is alerted. Add one with: secondhand channel set NAME --default --webhook URL",
		"CHANNEL KIND HEARS STATE BACKLOG DELIVERED ERROR", func(ch alerting.NamedChannel) []string {
			fault := ""
			if !ch.Status.FailingSince.IsZero() {
				fault = clip(ch.Status.LastError)
			}
			return []string{label(ch.Group, ch.Name), ch.Kind(), hears(ch), channelState(ch.Status), fmt.Sprint(ch.Status.Backlog), a.when(ch.Status.LastDelivery, secondLayout), fault}
		})
}

func hears(ch alerting.NamedChannel) string {
	switch {
	case ch.AllGroups:
		return "all groups"
	case ch.Default:
		return "its group"
	}
	return "jobs that name it"
}

func channelState(s alerting.ChannelStatus) string {
	switch {
	case !s.FailingSince.IsZero():
		return "failing"
	case s.LastDelivery.IsZero():
		return "unused"
	}
	return "ok"
}

func (a *app) getChannel(ctx context.Context, c *client.Client, ref job.Ref) error {
	ch, err := c.Channel(ctx, ref.Group, ref.Name)
	if err != nil {
		return err
	}
	settings, err := json.Marshal(ch.Channel)
	if err != nil {
		return err
	}
	return a.show(ch, func(p *page) {
		s := ch.Status
		p.field("Channel", label(ch.Group, ch.Name))
		p.field("Sends to", string(settings))
		p.field("Hears", hears(ch))
		p.field("State", channelState(s))
		p.field("Failing since", a.when(s.FailingSince, secondLayout))
		p.field("Last delivery", a.when(s.LastDelivery, secondLayout))
		p.field("Last error", strings.TrimSpace(a.when(s.LastErrorAt, secondLayout)+"  "+s.LastError))
		p.field("Backlog", fmt.Sprint(s.Backlog))
		p.field("Next try", a.when(s.NextTry, secondLayout))
	})
}

func (a *app) testChannel(ctx context.Context, c *client.Client, ref job.Ref) error {
	delivery, err := c.TestChannel(ctx, ref.Group, ref.Name)
	if err != nil {
		return err
	}
	name := label(ref.Group, ref.Name)
	if !delivery.OK {
		return errUndelivered.At("", problem.Args{"cause": delivery.Error, "name": name})
	}
	return a.say(delivery, "delivered a test message to %s", name)
}

func (a *app) deleteChannel(ctx context.Context, c *client.Client, ref job.Ref) error {
	if err := c.DeleteChannel(ctx, ref.Group, ref.Name); err != nil {
		return err
	}
	return a.sayDeleted("channel", label(ref.Group, ref.Name))
}

func (a *app) listIncidents(ctx context.Context, c *client.Client, _ string) error {
	incidents, err := client.Collect(c.Incidents(ctx, a.group), 0)
	if err != nil {
		return err
	}
	return table(a, incidents, "No open incidents. They are kept for jobs that a channel hears.", "JOB TROUBLE COUNT SINCE LAST RUN DETAIL", func(in alerting.Incident) []string {
		return []string{label(in.Group, in.Job), string(in.Trouble), fmt.Sprint(in.Count), a.when(in.Since, secondLayout), a.when(in.LastAt, secondLayout), string(in.Run), clip(in.Detail)}
	})
}
