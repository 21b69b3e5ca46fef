package notify_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http/httptest"
	"net/mail"
	"slices"
	"strings"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
)

type letter struct {
	from      string
	to        []string
	encrypted bool
	data      []byte
}

// mailSession wants a login, and refuses gone@ for good and full@ for now.
type mailSession struct {
	letter
	method   string
	loggedIn bool
	inbox    chan<- letter
}

func (s *mailSession) AuthMechanisms() []string { return []string{s.method} }
func (s *mailSession) Reset()                   { s.to = nil }
func (s *mailSession) Logout() error            { return nil }

func (s *mailSession) Auth(string) (sasl.Server, error) {
	verify := func(_, user, given string) error {
		if s.loggedIn = user == "ops" && given == password; !s.loggedIn {
			return &smtp.SMTPError{Code: 535, Message: "wrong login " + user + " " + given}
		}
		return nil
	}
	if s.method == sasl.Login {
		return &loginServer{verify: verify}, nil
	}
	return sasl.NewPlainServer(verify), nil
}

type loginServer struct {
	verify func(identity, user, password string) error
	user   string
}

func (l *loginServer) Next(answer []byte) ([]byte, bool, error) {
	switch {
	case len(answer) == 0:
		return []byte("Username:"), false, nil
	case l.user == "":
		l.user = string(answer)
		return []byte("Password:"), false, nil
	}
	return nil, true, l.verify("", l.user, string(answer))
}

func (s *mailSession) Mail(from string, _ *smtp.MailOptions) error {
	if s.from = from; !s.loggedIn {
		return &smtp.SMTPError{Code: 530, Message: "log in first"}
	}
	return nil
}

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	if code := map[string]int{"gone@example.com": 550, "full@example.com": 452}[to]; code != 0 {
		return &smtp.SMTPError{Code: code, Message: "not here"}
	}
	s.to = append(s.to, to)
	return nil
}

func (s *mailSession) Data(r io.Reader) (err error) {
	if s.data, err = io.ReadAll(r); err == nil {
		s.inbox <- s.letter
	}
	return err
}

func listen(t *testing.T) (net.Listener, int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

// mailServer starts a server and returns a channel that suits it.
func (f *fixture) mailServer(mode channel.TLS, method string) (notify.Channel, chan letter) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	f.roots.AddCert(certified.Certificate())
	config := &tls.Config{Certificates: certified.TLS.Certificates}

	inbox := make(chan letter, 10)
	server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) {
		_, encrypted := c.TLSConnectionState()
		return &mailSession{letter: letter{encrypted: encrypted}, method: method, inbox: inbox}, nil
	}))
	server.AllowInsecureAuth, server.MaxLineLength, server.ErrorLog = true, 1000, log.New(io.Discard, "", 0)
	listener, port := listen(f.t)
	switch mode {
	case channel.ImplicitTLS:
		listener = tls.NewListener(listener, config)
	case channel.StartTLS:
		server.TLSConfig = config
	}
	go func() { _ = server.Serve(listener) }()
	f.t.Cleanup(func() { server.Close() })
	return notify.Channel{Email: &channel.Email{
		From: "调度 <jobs@example.com>", To: []string{"Ops <ops@example.com>"},
		Host: "127.0.0.1", Port: port, TLS: mode, Username: "ops", Password: f.secret("smtp", password),
	}}, inbox
}

func (l letter) read(t *testing.T) (header mail.Header, subject, body string) {
	t.Helper()
	msg, err := mail.ReadMessage(bytes.NewReader(l.data))
	if err != nil {
		t.Fatal(err)
	}
	if subject, err = new(mime.WordDecoder).DecodeHeader(msg.Header.Get("Subject")); err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(quotedprintable.NewReader(msg.Body))
	if err != nil {
		t.Fatal(err)
	}
	return msg.Header, subject, strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n"))
}

func TestMailArrives(t *testing.T) {
	for _, mode := range []channel.TLS{channel.StartTLS, channel.ImplicitTLS, channel.NoTLS} {
		for _, method := range []string{sasl.Plain, sasl.Login} {
			t.Run(string(mode)+" "+method, func(t *testing.T) {
				f := newFixture(t)
				c, inbox := f.mailServer(mode, method)
				f.mustSend(c, alert)
				got := <-inbox
				if got.encrypted != (mode != channel.NoTLS) || got.from != "jobs@example.com" || !slices.Equal(got.to, []string{"ops@example.com"}) {
					t.Errorf("from %s to %s, encrypted %t", got.from, got.to, got.encrypted)
				}
				header, subject, body := got.read(t)
				if subject != alert.Title || body != "settle failed\nHTTP 500\n第 3 次\n"+link || header.Get("Message-Id") != "<a-1@example.com>" ||
					header.Get("Date") == "" || !strings.HasPrefix(header.Get("Content-Type"), "text/plain") {
					t.Errorf("got\n%s", got.data)
				}
			})
		}
	}
}

func TestMailKeepsTextAsText(t *testing.T) {
	f := newFixture(t)
	c, inbox := f.mailServer(channel.NoTLS, sasl.Plain)
	lines := []string{".", "MAIL FROM:<x@example.com>", strings.Repeat("界", 2000)}
	for title, want := range map[string]string{
		"x\r\nBcc: y@example.com": "x Bcc: y@example.com",
		"=?utf-8?q?a=0Ab?=":       "= ?utf-8?q?a=0Ab?=",
		strings.Repeat("界", 300):  strings.Repeat("界", 199) + "…",
	} {
		f.mustSend(c, notify.Message{Title: title, Lines: lines, To: []string{"dev@example.com"}})
		got := <-inbox
		header, subject, body := got.read(t)
		if subject != want || header.Get("Bcc") != "" || !slices.Equal(got.to, []string{"dev@example.com"}) || !strings.HasSuffix(body, strings.Join(lines, "\n")) {
			t.Errorf("title %q went to %s as\n%.600s", title, got.to, got.data)
		}
	}
}

func TestMailFailures(t *testing.T) {
	to := func(to ...string) func(*fixture, *channel.Email) {
		return func(_ *fixture, c *channel.Email) { c.To = to }
	}
	for _, row := range []struct {
		name    string
		server  channel.TLS
		change  func(*fixture, *channel.Email)
		want    failure
		letters int
	}{
		{"never falls back to clear text", channel.NoTLS, func(_ *fixture, c *channel.Email) { c.TLS = "" }, failure{"does not offer STARTTLS", true, 0}, 0},
		{"verifies the certificate", channel.StartTLS, func(f *fixture, _ *channel.Email) { *f.roots = *x509.NewCertPool() }, failure{"certificate", false, 0}, 0},
		{"a wrong login is final and masked", channel.StartTLS, func(_ *fixture, c *channel.Email) { c.Username = "eve" }, failure{"eve [secret]", true, 0}, 0},
		{"a closed mailbox does not stop the rest", channel.NoTLS, to("gone@example.com", "ops@example.com"), failure{"sent to 1 of 2 recipients; gone@example.com: 550", true, 0}, 1},
		{"a full mailbox is worth another try", channel.NoTLS, to("gone@example.com", "full@example.com"), failure{"sent to 0 of 2", false, 0}, 0},
		{"nobody to send to", channel.NoTLS, to(), failure{"no recipients", true, 0}, 0},
	} {
		t.Run(row.name, func(t *testing.T) {
			f := newFixture(t)
			c, inbox := f.mailServer(row.server, sasl.Plain)
			row.change(f, c.Email)
			row.want.check(t, f.Send(t.Context(), group, c, alert))
			if len(inbox) != row.letters {
				t.Errorf("%d letters arrived, want %d", len(inbox), row.letters)
			}
		})
	}
}

func TestASilentMailServerEndsWithTheContext(t *testing.T) {
	listener, port := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "220 ready\r\n")
			_, _ = conn.Read(make([]byte, 1))
			cancel()
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	c := channel.Email{From: "a@example.com", To: []string{"b@example.com"}, Host: "127.0.0.1", Port: port}
	failure{text: "canceled"}.check(t, newFixture(t).Send(ctx, group, notify.Channel{Email: &c}, alert))
}

func TestTheDialForMailIsGuarded(t *testing.T) {
	listener, _ := listen(t)
	if _, err := outbound.New(outbound.Options{}).Dial(t.Context(), listener.Addr().String()); !outbound.Refused(err) {
		t.Errorf("got %v, want a refusal", err)
	}
}
