package notify

import (
	"bytes"
	"context"
	"fmt"
	netmail "net/mail"
	"regexp"
	"strconv"
	"strings"

	"github.com/wneessen/go-mail"

	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

// MaxRecipients is the most that SES takes for one message.
const MaxRecipients = 50

const maxAddress = 254

var (
	errAddress    = problem.Template{Code: "email.address_invalid", Message: "{value} is not one e-mail address", Fix: "write ops@example.com or Ops <ops@example.com>, with an ASCII address, in at most {limit} bytes"}
	errRecipients = problem.Template{Code: "email.too_many", Message: "{count} recipients are too many", Fix: "give at most {limit}, or use a mailing list"}
	errNobody     = problem.Template{Code: "email.no_recipients", Message: "the alert has no recipients", Fix: "give the channel some"}
	errNoSES      = problem.Template{Code: "email.ses_unavailable", Message: "no SMTP host is given, and this installation cannot send through SES", Fix: "give the SMTP server's host"}
	errNoHost     = problem.Template{Code: "email.host_missing", Message: "port, tls, username and password are for SMTP, and no host is given", Fix: "give the host, or remove them to use SES"}
)

// mailbox leaves out addresses that need quoting or SMTPUTF8, which SES and many servers refuse.
var mailbox = regexp.MustCompile("^[\\w.!#$%&'*+/=?^`{|}~-]+@[A-Za-z0-9.-]+$")

// CheckRecipients returns the faults of a list for Message.To.
func CheckRecipients(field string, to []string) problem.List {
	_, faults := parseRecipients(field, to)
	return faults
}

func parseRecipients(field string, to []string) (addresses []*netmail.Address, faults problem.List) {
	if len(to) > MaxRecipients {
		return nil, problem.List{errRecipients.At(field, problem.Args{"count": strconv.Itoa(len(to)), "limit": strconv.Itoa(MaxRecipients)})}
	}
	for i, text := range to {
		address, fault := parseAddress(fmt.Sprintf("%s[%d]", field, i), text)
		addresses, faults = append(addresses, address), append(faults, fault...)
	}
	return addresses, faults
}

func parseAddress(field, text string) (*netmail.Address, problem.List) {
	if len(text) <= maxAddress && !strings.ContainsAny(text, "\r\n") {
		if address, err := netmail.ParseAddress(text); err == nil && mailbox.MatchString(address.Address) {
			return address, nil
		}
	}
	return nil, problem.List{errAddress.At(field, problem.Args{"value": strconv.Quote(text), "limit": strconv.Itoa(maxAddress)})}
}

// mailer hands over a whole MIME message.
type mailer func(ctx context.Context, from string, to []string, mime []byte) error

func (s *setup) email(ctx context.Context, c channel.Email) deliver {
	from, faults := parseAddress("from", c.From)
	s.refuse(append(faults, CheckRecipients("to", c.To)...)...)
	var send mailer
	switch {
	case c.Host != "":
		send = s.smtp(ctx, c).send
	case c.Port != 0 || c.TLS != "" || c.Username != "" || c.Password != "":
		s.refuse(errNoHost.At("host", nil))
	case s.AWS == nil:
		s.refuse(errNoSES.At("host", nil))
	default:
		send = s.AWS.SendMail
	}
	return func(ctx context.Context, m Message) error {
		if len(m.To) == 0 {
			m.To = c.To
		}
		if len(m.To) == 0 {
			return errNobody.At("email.to", nil)
		}
		to, faults := parseRecipients("to", m.To)
		if len(faults) > 0 {
			return faults
		}
		mime, err := compose(from, to, m)
		if err != nil {
			return permanent(fmt.Errorf("write the mail: %w", err))
		}
		envelope := make([]string, len(to))
		for i, address := range to {
			envelope[i] = address.Address
		}
		return send(ctx, from.Address, envelope, mime)
	}
}

func compose(from *netmail.Address, to []*netmail.Address, m Message) ([]byte, error) {
	msg := mail.NewMsg(mail.WithNoDefaultUserAgent())
	msg.FromMailAddress(from)
	msg.ToMailAddress(to...)
	msg.Subject(m.subject(maxTitle))
	_, domain, _ := strings.Cut(from.Address, "@")
	msg.SetMessageIDWithValue(m.ID + "@" + domain)
	msg.SetGenHeader("Auto-Submitted", "auto-generated") // RFC 3834: no out-of-office replies
	msg.SetBodyString(mail.TypeTextPlain, m.plain(secret.Verbatim, maxBytes(maxText)))
	var out bytes.Buffer
	_, err := msg.WriteTo(&out)
	return out.Bytes(), err
}
