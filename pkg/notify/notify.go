// Package notify delivers one message to one channel. Retrying and pacing are the caller's.
package notify

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

// Timeout bounds one Send.
const Timeout = 10 * time.Second

// Channel is one destination.
type Channel = channel.Channel

// Message is one alert. All of it is taken as plain text.
type Message struct {
	// ID stays the same when the message is sent again.
	ID    string
	Title string
	Lines []string
	// Link, if set, leads to the details.
	Link string
	// Data is the structured form, which only a signed webhook gets.
	Data json.RawMessage
	// To, if set, replaces an e-mail channel's recipients.
	To []string
}

// AWS is what SNS and SES channels need. Package awsnotify has it.
type AWS interface {
	// Topics returns the ARNs that the deployer allows.
	Topics() []string
	Publish(ctx context.Context, topic, subject, body string) error
	// SendMail sends a whole MIME message.
	SendMail(ctx context.Context, from string, to []string, mime []byte) error
}

// Config is what a Sender needs.
type Config struct {
	Client  *outbound.Client
	Secrets *secret.Vault
	// AWS is nil where SNS and SES are refused.
	AWS AWS
}

// Sender checks channels and sends to them. It is safe for concurrent use.
type Sender struct{ cfg Config }

// New returns a sender.
func New(cfg Config) *Sender { return &Sender{cfg: cfg} }

// Error is a failed delivery. Every error from Send is one, and its text holds no secret.
type Error struct {
	Err error
	// Permanent is set when sending again cannot help until someone changes something.
	Permanent bool
	// Partial is set when some recipients got the message, whom a repeat would reach again.
	Partial bool
	// RetryAfter is the wait that the service asks for, or zero.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Permanent reports whether err says that sending again cannot help.
func Permanent(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Permanent
}

// Partial reports whether err says that some recipients got the message.
func Partial(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Partial
}

// RetryAfter returns the wait that err asks for, or zero.
func RetryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.RetryAfter
	}
	return 0
}
