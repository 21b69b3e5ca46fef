package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/wneessen/go-mail/smtp"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// maxReplies bounds all that a server may say, its certificates included.
const maxReplies = 256 << 10

var (
	errLogin     = problem.Template{Code: "email.login_incomplete", Message: "only one of username and password is given", Fix: "give both or neither"}
	errClearAuth = problem.Template{Code: "email.login_in_clear", Message: "the password would cross the network unencrypted", Fix: "set tls to starttls or implicit"}
)

var smtpPorts = map[channel.TLS]int{channel.StartTLS: 587, channel.ImplicitTLS: 465, channel.NoTLS: 25}

// smtpServer is a channel's server, with the defaults and the password filled in.
type smtpServer struct {
	channel.Email
	client *outbound.Client
}

func (s *setup) smtp(ctx context.Context, c channel.Email) smtpServer {
	if c.TLS == "" && c.Port == smtpPorts[channel.ImplicitTLS] {
		c.TLS = channel.ImplicitTLS
	}
	c.TLS = cmp.Or(c.TLS, channel.StartTLS)
	if s.ok(job.CheckChoice("tls", c.TLS, channel.StartTLS, channel.ImplicitTLS, channel.NoTLS)) {
		c.Port = cmp.Or(c.Port, smtpPorts[c.TLS])
		s.refuse(job.CheckCount("port", c.Port, 1, 65535)...)
	}
	// Hosts follow the same rules as in a URL.
	host := strings.TrimSuffix(net.JoinHostPort(c.Host, ""), ":")
	s.refuse(s.Client.CheckURL("host", &url.URL{Scheme: "https", Host: host})...)
	s.refuse(job.CheckSize("host", c.Host, maxAddress)...)
	s.refuse(job.CheckSize("username", c.Username, maxAddress)...)
	if (c.Username == "") != (c.Password == "") {
		s.refuse(errLogin.At("password", nil))
	}
	if c.Password != "" && c.TLS == channel.NoTLS && c.Host != "localhost" && !net.ParseIP(c.Host).IsLoopback() {
		s.refuse(errClearAuth.At("tls", nil))
	}
	c.Password = s.credential(ctx, "password", c.Password)
	for _, sent := range []string{c.Password, "\x00" + c.Username + "\x00" + c.Password} {
		s.secrets.Hide(base64.StdEncoding.EncodeToString([]byte(sent)))
	}
	return smtpServer{Email: c, client: s.Client}
}

func (s smtpServer) send(ctx context.Context, from string, to []string, mime []byte) error {
	address := net.JoinHostPort(s.Host, strconv.Itoa(s.Port))
	conn, err := s.client.Dial(ctx, address)
	if err != nil {
		return fmt.Errorf("connect to %s: %w", address, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	session, err := s.open(limitedConn{conn, io.LimitReader(conn, maxReplies)})
	if err == nil {
		err = transfer(session, from, to, mime)
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, net.ErrClosed) {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return &Error{Err: fmt.Errorf("mail through %s: %w", address, err), Permanent: Permanent(err) || rejected(err)}
}

// rejected reports whether err is a 5xx reply.
func rejected(err error) bool {
	reply, ok := errors.AsType[*textproto.Error](err)
	return ok && reply.Code/100 == 5
}

type limitedConn struct {
	net.Conn
	limited io.Reader
}

func (c limitedConn) Read(p []byte) (int, error) { return c.limited.Read(p) }

// open greets the server, encrypts and logs in.
func (s smtpServer) open(conn net.Conn) (*smtp.Client, error) {
	if s.TLS == channel.ImplicitTLS {
		conn = tls.Client(conn, s.client.TLSConfig(s.Host))
	}
	session, err := smtp.NewClient(conn, s.Host)
	if err != nil {
		return nil, err
	}
	name, _ := os.Hostname() // some relays refuse "localhost"
	if err := session.Hello(cmp.Or(name, "localhost")); err != nil {
		return nil, err
	}
	if s.TLS == channel.StartTLS {
		if offered, _ := session.Extension("STARTTLS"); !offered {
			return nil, permanent(errors.New("the server does not offer STARTTLS; check the port and tls"))
		}
		if err := session.StartTLS(s.client.TLSConfig(s.Host)); err != nil {
			return nil, fmt.Errorf("start TLS: %w", err)
		}
	}
	if s.Username == "" {
		return session, nil
	}
	// By the address reached, since a name proves nothing.
	if s.TLS == channel.NoTLS && !conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		return nil, errClearAuth.At("email.tls", nil)
	}
	if err := s.logIn(session); err != nil {
		return nil, fmt.Errorf("log in: %w", err)
	}
	return session, nil
}

func (s smtpServer) logIn(session *smtp.Client) error {
	_, offered := session.Extension("AUTH")
	unencrypted := s.TLS == channel.NoTLS
	switch methods := strings.Fields(strings.ToUpper(offered)); {
	case slices.Contains(methods, "PLAIN"):
		return session.Auth(smtp.PlainAuth("", s.Username, s.Password, s.Host, unencrypted))
	case slices.Contains(methods, "LOGIN"):
		return session.Auth(smtp.LoginAuth(s.Username, s.Password, s.Host, unencrypted))
	}
	return permanent(errors.New("the server offers neither PLAIN nor LOGIN"))
}

// transfer sends to every recipient that the server takes, so that one closed mailbox does not silence the rest.
// mail.Client would send to none.
func transfer(session *smtp.Client, from string, to []string, mime []byte) error {
	if err := session.Mail("<" + from + ">"); err != nil {
		return fmt.Errorf("sender %s: %w", from, err)
	}
	var refusals []error
	for _, address := range to {
		if err := session.Rcpt("<" + address + ">"); err != nil {
			refusals = append(refusals, fmt.Errorf("%s: %w", address, err))
		}
	}
	if len(refusals) < len(to) {
		if err := writeData(session, mime); err != nil {
			return fmt.Errorf("send the text: %w", err)
		}
	}
	_ = session.Quit() // the outcome is already known
	if len(refusals) == 0 {
		return nil
	}
	return &Error{
		Err:       fmt.Errorf("sent to %d of %d recipients; %s", len(to)-len(refusals), len(to), errors.Join(refusals...).Error()),
		Partial:   len(refusals) < len(to),
		Permanent: !slices.ContainsFunc(refusals, func(err error) bool { return !rejected(err) }),
	}
}

func writeData(session *smtp.Client, mime []byte) error {
	data, err := session.Data()
	if err != nil {
		return err
	}
	if _, err := data.Write(mime); err != nil {
		return err
	}
	return data.Close()
}
