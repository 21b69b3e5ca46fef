package notify_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Check dials nothing, so these rows may name any host.
func TestCheck(t *testing.T) {
	f := newFixture(t)
	sender := notify.New(notify.Config{Client: outbound.New(outbound.Options{}), Secrets: f.vault})
	url, word := f.secret("url", "https://chat.example.com/"+token), f.secret("word", token)
	hook := func(url string) notify.Channel { return notify.Channel{Webhook: &channel.Webhook{URL: url}} }
	mail := func(c channel.Email) notify.Channel {
		c.From = "ops@example.com"
		return notify.Channel{Email: &c}
	}
	const host = "mail.example.com"
	for _, row := range []struct {
		name    string
		channel notify.Channel
		want    string
	}{
		{"no kind", notify.Channel{}, " channel.kind"},
		{"two kinds", notify.Channel{Slack: &channel.Slack{URL: url}, WeCom: &channel.WeCom{URL: url}}, " channel.kind"},
		{"a plain webhook", hook("https://example.com/hook?team=a"), ""},
		{"a token as a secret", hook("https://example.com/hook?api_key=" + word), ""},
		{"a token written out", hook("https://example.com/hook?api_key=" + token), "webhook.url channel.literal_credential"},
		{"a password in the URL", hook("https://me:" + token + "@example.com/"), "webhook.url channel.literal_credential"},
		{"no URL", hook(""), "webhook.url channel.url_invalid"},
		{"a secret as the host", hook("https://" + word + "/hook"), "webhook.url channel.url_invalid"},
		{"a secret that is no URL", hook(word), "webhook.url channel.url_invalid"},
		{"a missing secret", hook("${secret:gone}"), "webhook.url secret.unknown"},
		{"this machine", hook("http://127.0.0.1/"), "webhook.url address.loopback"},
		{"Slack written out", notify.Channel{Slack: &channel.Slack{URL: "https://chat.example.com/services/T/B/" + token}}, "slack.url channel.literal_credential"},
		{"WeCom written out", notify.Channel{WeCom: &channel.WeCom{URL: "https://chat.example.com/send?key=" + token}}, "wecom.url channel.literal_credential"},
		{"Feishu's secret written out", notify.Channel{Feishu: &channel.Feishu{URL: url, Secret: token}}, "feishu.secret channel.literal_credential"},
		{"both of DingTalk's at once", notify.Channel{DingTalk: &channel.DingTalk{URL: "https://chat.example.com/send?access_token=" + token, Secret: token}},
			"dingtalk.url channel.literal_credential, dingtalk.secret channel.literal_credential"},
		{"SNS without AWS", notify.Channel{SNS: &channel.SNS{Topic: "t"}}, "sns channel.sns_unavailable"},
		{"SES without AWS", mail(channel.Email{}), "email.host email.ses_unavailable"},
		{"SMTP with a login", mail(channel.Email{Host: host, Username: "u", Password: word}), ""},
		{"a login without a host", mail(channel.Email{Username: "u", Password: word}), "email.host email.host_missing"},
		{"a password written out", mail(channel.Email{Host: host, Username: "u", Password: token}), "email.password channel.literal_credential"},
		{"half a login", mail(channel.Email{Host: host, Username: "u"}), "email.password email.login_incomplete"},
		{"a login in clear", mail(channel.Email{Host: host, TLS: channel.NoTLS, Username: "u", Password: word}), "email.tls email.login_in_clear"},
		{"a port in the host", mail(channel.Email{Host: host + ":25"}), "email.host url.host"},
		{"mail to this machine", mail(channel.Email{Host: "::1"}), "email.host address.loopback"},
		{"a header in an address", mail(channel.Email{Host: host, To: []string{"a@example.com", "b@example.com\r\nBcc: c@example.com"}}), "email.to[1] email.address_invalid"},
		{"two addresses in one", mail(channel.Email{Host: host, To: []string{"a@example.com, b@example.com"}}), "email.to[0] email.address_invalid"},
		{"too many recipients", mail(channel.Email{Host: host, To: slices.Repeat([]string{"a@example.com"}, 51)}), "email.to email.too_many"},
	} {
		err := sender.Check(t.Context(), group, row.channel)
		var got []string
		for _, p := range problem.All(err) {
			got = append(got, p.Field+" "+string(p.Code))
		}
		if strings.Join(got, ", ") != row.want || (err == nil) != (row.want == "") || err != nil && strings.Contains(err.Error(), token) {
			t.Errorf("%s: got %q (%v), want %q", row.name, got, err, row.want)
		}
	}
}

func TestSecretsOfAnotherGroupAreOutOfReach(t *testing.T) {
	f := newFixture(t)
	c := notify.Channel{Slack: &channel.Slack{URL: f.secret("url", "http://127.0.0.1/"+token)}}
	failure{text: `group "other" has no secret`, permanent: true}.check(t, f.Send(t.Context(), "other", c, alert))
}
