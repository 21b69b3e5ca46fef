package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errStrayFlag = problem.Template{Code: "flag.unused", Message: "it has no effect on this kind of channel", Fix: "use it with {kinds}, or leave it out"}

func (a *app) setChannelCommand() *cobra.Command {
	var s alerting.ChannelSettings
	var mail channel.Email
	var signing string
	cmd := a.verb("set NAME", "Create or replace a channel", a.onJob(func(ctx context.Context, c *client.Client, ref job.Ref) error {
		ch, err := c.SetChannel(ctx, ref.Group, ref.Name, s)
		if err != nil {
			return err
		}
		return a.say(ch, "saved channel %s, which hears %s; try it with: secondhand channel test %[1]s", label(ch.Group, ch.Name), hears(ch))
	}), "channel set ops --default --webhook https://example.com/alerts",
		"channel set billing/chat --slack '${secret:slack-url}'",
		"channel set mail --email-from ops@example.com --email-to team@example.com --smtp-host smtp.example.com")

	flags := cmd.Flags()
	kinds := []string{"email-from"}
	kind := func(name, usage string, set func(string)) {
		kinds = append(kinds, name)
		flags.Func(name, usage, func(text string) error { set(text); return nil })
	}
	kind("webhook", "`URL` that takes signed JSON", func(url string) { s.Webhook = &channel.Webhook{URL: url} })
	kind("sns", "`ARN` of an SNS topic", func(arn string) { s.SNS = &channel.SNS{Topic: arn} })
	kind("slack", "incoming webhook's `URL`, as ${secret:NAME}", func(url string) { s.Slack = &channel.Slack{URL: url} })
	kind("dingtalk", "robot's `URL`, as ${secret:NAME}", func(url string) { s.DingTalk = &channel.DingTalk{URL: url} })
	kind("wecom", "robot's `URL`, as ${secret:NAME}", func(url string) { s.WeCom = &channel.WeCom{URL: url} })
	kind("feishu", "bot's `URL`, as ${secret:NAME}", func(url string) { s.Feishu = &channel.Feishu{URL: url} })
	flags.StringVar(&signing, "signing-secret", "", "DingTalk's or Feishu's `secret`, as ${secret:NAME}")
	flags.StringVar(&mail.From, "email-from", "", "sender's `address`")
	flags.StringSliceVar(&mail.To, "email-to", nil, "recipient's `address`; repeat for more")
	flags.StringVar(&mail.Host, "smtp-host", "", "SMTP `server`; without it, mail goes through SES")
	flags.IntVar(&mail.Port, "smtp-port", 0, "SMTP `port` (default by --smtp-tls)")
	flags.StringVar((*string)(&mail.TLS), "smtp-tls", "", "`mode`: starttls, implicit or none")
	flags.StringVar(&mail.Username, "smtp-user", "", "SMTP user's `name`")
	flags.StringVar(&mail.Password, "smtp-password", "", "SMTP `password`, as ${secret:NAME}")
	flags.BoolVar(&s.Default, "default", false, "hear the group's jobs that name no channel")
	flags.BoolVar(&s.AllGroups, "all-groups", false, "hear every job of every group")
	cmd.MarkFlagsOneRequired(kinds...)
	cmd.MarkFlagsMutuallyExclusive(kinds...)

	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("email-from") {
			s.Email = &mail
		}
		for _, name := range []string{"email-to", "smtp-host", "smtp-port", "smtp-tls", "smtp-user", "smtp-password"} {
			if s.Email == nil && flags.Changed(name) {
				return errStrayFlag.At("--"+name, problem.Args{"kinds": "--email-from"})
			}
		}
		switch {
		case s.DingTalk != nil:
			s.DingTalk.Secret = signing
		case s.Feishu != nil:
			s.Feishu.Secret = signing
		case signing != "":
			return errStrayFlag.At("--signing-secret", problem.Args{"kinds": "--dingtalk or --feishu"})
		}
		return nil
	}
	return cmd
}
