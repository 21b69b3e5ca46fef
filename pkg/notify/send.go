package notify

import (
	"context"
	"errors"
)

// Check returns the channel's problems, with fields such as slack.url. It sends nothing.
func (s *Sender) Check(_ context.Context, _ string, _ Channel) error { return errors.ErrUnsupported }

// Send makes one try, within Timeout.
func (s *Sender) Send(_ context.Context, _ string, _ Channel, _ Message) error {
	return &Error{Err: errors.ErrUnsupported, Permanent: true}
}
