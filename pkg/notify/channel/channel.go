// Package channel describes where alerts go. It holds plain types only, so that clients can import it.
//
// A credential is always a ${secret:NAME} of the channel's group, so a Channel is safe to show.
package channel

import "time"

// The kinds, named as their keys in JSON and YAML.
const (
	KindEmail    = "email"
	KindSNS      = "sns"
	KindWebhook  = "webhook"
	KindSlack    = "slack"
	KindDingTalk = "dingtalk"
	KindWeCom    = "wecom"
	KindFeishu   = "feishu"
)

// Channel is one destination. Exactly one field is set.
type Channel struct {
	Email    *Email    `json:"email,omitempty" yaml:"email,omitempty"`
	SNS      *SNS      `json:"sns,omitempty" yaml:"sns,omitempty"`
	Webhook  *Webhook  `json:"webhook,omitempty" yaml:"webhook,omitempty"`
	Slack    *Slack    `json:"slack,omitempty" yaml:"slack,omitempty"`
	DingTalk *DingTalk `json:"dingtalk,omitempty" yaml:"dingtalk,omitempty"`
	WeCom    *WeCom    `json:"wecom,omitempty" yaml:"wecom,omitempty"`
	Feishu   *Feishu   `json:"feishu,omitempty" yaml:"feishu,omitempty"`
}

// Email is mail through an SMTP server, or through SES when Host is empty.
type Email struct {
	From     string   `json:"from" yaml:"from" doc:"The sender, as in ops@example.com or Ops <ops@example.com>."`
	To       []string `json:"to,omitempty" yaml:"to,omitempty" doc:"Recipients, for alerts that name none of their own."`
	Host     string   `json:"host,omitempty" yaml:"host,omitempty" doc:"The SMTP server. Leave it out to use SES."`
	Port     int      `json:"port,omitempty" yaml:"port,omitempty" doc:"By default 587 for starttls, 465 for implicit and 25 for none."`
	TLS      TLS      `json:"tls,omitempty" yaml:"tls,omitempty" doc:"starttls, implicit or none. By default implicit on port 465, and otherwise starttls."`
	Username string   `json:"username,omitempty" yaml:"username,omitempty"`
	Password string   `json:"password,omitempty" yaml:"password,omitempty" doc:"Written as ${secret:NAME}."`
}

// TLS is how an SMTP connection is encrypted.
type TLS string

// The TLS modes. None of them falls back to another.
const (
	StartTLS    TLS = "starttls"
	ImplicitTLS TLS = "implicit"
	NoTLS       TLS = "none"
)

// SNS is a topic that the deployer named.
type SNS struct {
	Topic string `json:"topic" yaml:"topic" doc:"The topic's ARN."`
}

// Webhook is a JSON POST, signed with the group's signing key.
type Webhook struct {
	URL string `json:"url" yaml:"url" doc:"Write any token in it, or all of it, as ${secret:NAME}."`
}

// Slack is an incoming webhook.
type Slack struct {
	URL string `json:"url" yaml:"url" doc:"Written as ${secret:NAME}."`
}

// DingTalk is a group's custom robot.
type DingTalk struct {
	URL    string `json:"url" yaml:"url" doc:"Written as ${secret:NAME}."`
	Secret string `json:"secret,omitempty" yaml:"secret,omitempty" doc:"The robot's signing secret, if it has one, written as ${secret:NAME}."`
}

// WeCom is a group robot.
type WeCom struct {
	URL string `json:"url" yaml:"url" doc:"Written as ${secret:NAME}."`
}

// Feishu is a group's custom bot, on Feishu or Lark.
type Feishu struct {
	URL    string `json:"url" yaml:"url" doc:"Written as ${secret:NAME}."`
	Secret string `json:"secret,omitempty" yaml:"secret,omitempty" doc:"The bot's signing secret, if it has one, written as ${secret:NAME}."`
}

// Kinds returns the kinds that are set. A valid channel has one.
func (c Channel) Kinds() []string {
	var kinds []string
	add := func(kind string, set bool) {
		if set {
			kinds = append(kinds, kind)
		}
	}
	add(KindEmail, c.Email != nil)
	add(KindSNS, c.SNS != nil)
	add(KindWebhook, c.Webhook != nil)
	add(KindSlack, c.Slack != nil)
	add(KindDingTalk, c.DingTalk != nil)
	add(KindWeCom, c.WeCom != nil)
	add(KindFeishu, c.Feishu != nil)
	return kinds
}

// Kind returns the channel's kind, or "" unless exactly one is set.
func (c Channel) Kind() string {
	if kinds := c.Kinds(); len(kinds) == 1 {
		return kinds[0]
	}
	return ""
}

// MinGap is the least time to leave between two messages, to stay within the service's rate limit.
func (c Channel) MinGap() time.Duration {
	switch c.Kind() {
	case KindDingTalk, KindWeCom:
		// 20 a minute. At exactly 3 s, jitter could put 21 in one minute, and DingTalk then blocks for ten.
		return 3200 * time.Millisecond
	case KindFeishu:
		return 650 * time.Millisecond // 100 a minute, with the same margin
	case KindSlack, KindEmail:
		return time.Second // Slack's limit, and that of the SES sandbox
	case KindSNS:
		return 200 * time.Millisecond // half the rate at which SNS suspends an e-mail subscription
	}
	return 0
}
