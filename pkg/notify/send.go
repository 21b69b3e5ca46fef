package notify

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

const maxErrorText = 500

var (
	errKind    = problem.Template{Code: "channel.kind", Message: "a channel has exactly one kind, and this one has {count}", Fix: "set one of email, sns, webhook, slack, dingtalk, wecom and feishu"}
	errLiteral = problem.Template{Code: "channel.literal_credential", Message: "this holds a credential, which anyone who can read the channel would see", Fix: "store the whole value as a secret of the group, and write ${secret:NAME}"}

	errTimeout = fmt.Errorf("timed out after %s", Timeout)
)

// deliver sends to a channel that has been checked and has its secrets filled in.
type deliver func(context.Context, Message) error

// Check returns the channel's problems, with fields such as slack.url. It sends nothing.
// It reads the secrets as Send would, so that a missing or unfit one shows now.
func (s *Sender) Check(ctx context.Context, group string, c Channel) error {
	if _, err := s.setup(group).open(ctx, c); err != nil || c.Webhook == nil {
		return err
	}
	// Create the signing key now, so that sending only reads it.
	_, err := s.cfg.Secrets.SigningKey(ctx, group)
	return err
}

// Send makes one try, within Timeout. A failure is an *Error.
func (s *Sender) Send(ctx context.Context, group string, c Channel, m Message) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, errTimeout)
	defer cancel()
	setup := s.setup(group)
	send, err := setup.open(ctx, c)
	if err == nil {
		err = send(ctx, m.tidy())
	}
	if err == nil {
		return nil
	}
	if faults := problem.All(err); faults != nil {
		return &Error{Err: faults, Permanent: true}
	}
	// The cause is not wrapped: a service may have echoed a secret into it.
	text := oneLine(setup.secrets.Redact(err.Error(), false))
	return &Error{Err: errors.New(fit(text, ellipsis, maxBytes(maxErrorText))), Permanent: Permanent(err), RetryAfter: RetryAfter(err)}
}

func permanent(err error) error { return &Error{Err: err, Permanent: true} }

// setup checks one channel, and gathers all that is wrong with it.
type setup struct {
	Config
	group   string
	secrets *secret.Filler
	faults  problem.List
	// err is a failure that is not the channel's, such as an unreachable store.
	err error
}

func (s *Sender) setup(group string) *setup {
	return &setup{Config: s.cfg, group: group, secrets: s.cfg.Secrets.Filler(group)}
}

func (s *setup) open(ctx context.Context, c Channel) (deliver, error) {
	var send deliver
	switch {
	case c.Kind() == "":
		return nil, errKind.At("", problem.Args{"count": strconv.Itoa(len(c.Kinds()))})
	case c.Email != nil:
		send = s.email(ctx, *c.Email)
	case c.SNS != nil:
		send = s.sns(*c.SNS)
	case c.Webhook != nil:
		send = s.webhook(ctx, *c.Webhook)
	case c.Slack != nil:
		send = s.slack(ctx, *c.Slack)
	case c.DingTalk != nil:
		send = s.dingTalk(ctx, *c.DingTalk)
	case c.WeCom != nil:
		send = s.weCom(ctx, *c.WeCom)
	case c.Feishu != nil:
		send = s.feishu(ctx, *c.Feishu)
	}
	if s.err != nil {
		return nil, s.err
	}
	return send, s.faults.Under(c.Kind()).Err()
}

// ok records faults, and reports whether there are none.
func (s *setup) ok(faults problem.List) bool {
	s.refuse(faults...)
	return len(faults) == 0
}

func (s *setup) refuse(faults ...*problem.Error) { s.faults = append(s.faults, faults...) }

func (s *setup) fill(ctx context.Context, field, text string, escape secret.Escape) (string, bool) {
	filled, err := s.secrets.Fill(ctx, field, text, escape)
	if err != nil && s.ok(problem.All(err)) {
		s.err = err
	}
	return filled, err == nil
}

// credential returns the value of a field that is empty or one reference, without the line end that a file leaves.
func (s *setup) credential(ctx context.Context, field, text string) string {
	if text != "" && !secret.IsReference(text) {
		s.refuse(errLiteral.At(field, nil))
		return ""
	}
	value, _ := s.fill(ctx, field, text, secret.Verbatim)
	return strings.TrimRight(value, "\r\n")
}
