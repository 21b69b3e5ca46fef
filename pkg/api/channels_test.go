package api_test

import (
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

func webhook() alerting.ChannelSettings {
	return alerting.ChannelSettings{Channel: channel.Channel{Webhook: &channel.Webhook{URL: "http://127.0.0.1/hook"}}}
}

func TestOnlyAnAdministratorOfAllGroupsTouchesAChannelThatHearsThem(t *testing.T) {
	scenario(t, func(f *fixture) {
		local, everything := f.client(f.key("default:admin", "*:operator")), webhook()
		everything.AllGroups = true
		f.refused(errOf(local.SetChannel(ctx, "", "all", everything)), problem.Forbidden, "access.denied_all_groups")
		must(f.root.SetChannel(ctx, "", "all", everything))
		f.refused(errOf(local.SetChannel(ctx, "", "all", webhook())), problem.Forbidden, "access.denied_all_groups")
		f.refused(local.DeleteChannel(ctx, "", "all"), problem.Forbidden, "access.denied_all_groups")
		f.equal(must(local.Channel(ctx, "", "all")).AllGroups, true)

		f.ok(local.SetSecret(ctx, "", "hook", "one"))
		everything.Webhook.URL += "/${secret:hook}"
		must(f.root.SetChannel(ctx, "", "all", everything))
		f.refused(local.SetSecret(ctx, "", "hook", "two"), problem.Forbidden, "access.denied_all_groups")
		f.refused(local.DeleteSecret(ctx, "", "hook"), problem.Forbidden, "access.denied_all_groups")
	})
}

func TestChannelsStayInTheirGroupAndGoWithIt(t *testing.T) {
	scenario(t, func(f *fixture) {
		must(f.root.CreateGroup(ctx, "team", ""))
		must(f.root.SetChannel(ctx, "team", "ops", webhook()))
		f.equal(len(must(client.Collect(f.root.Channels(ctx, ""), 0))), 1)
		f.equal(len(must(client.Collect(f.client(f.key("default:admin")).Channels(ctx, ""), 0))), 0)
		f.ok(f.root.DeleteGroup(ctx, "team"))
		f.equal(len(must(client.Collect(f.root.Channels(ctx, ""), 0))), 0)
	})
}
