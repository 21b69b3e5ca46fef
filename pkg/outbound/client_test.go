package outbound

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type server struct {
	*httptest.Server
	calls, opened atomic.Int32
}

func serve(t *testing.T, handle http.HandlerFunc) *server {
	s := &server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.calls.Add(1)
		handle(w, r)
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.opened.Add(1)
		}
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func parse(tb testing.TB, text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil {
		tb.Fatal(err)
	}
	return u
}

func local(t *testing.T, maxConns int) *Client {
	c := New(Options{AllowLoopback: true, MaxConns: maxConns})
	t.Cleanup(c.Close)
	return c
}

func get(t *testing.T, c *Client, text string) Response {
	t.Helper()
	resp, err := c.Send(t.Context(), Request{Method: http.MethodGet, URL: parse(t, text), Keep: 5})
	if err != nil {
		t.Error(err)
	}
	return resp
}

func quiet(http.ResponseWriter, *http.Request) {}

func TestDroppedRequestIsNotResent(t *testing.T) {
	for _, c := range []struct{ method, body string }{{"GET", ""}, {"DELETE", ""}, {"POST", ""}, {"POST", "{}"}} {
		t.Run(c.method+c.body, func(t *testing.T) {
			var drops atomic.Int32
			s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); r.URL.Path == "/drop" {
					if r.ContentLength != int64(len(c.body)) || string(body) != c.body {
						t.Errorf("got %q with length %d", body, r.ContentLength)
					}
					drops.Add(1)
					panic(http.ErrAbortHandler)
				}
			})
			client, header := local(t, 0), http.Header{"Idempotency-Key": {"k"}}
			get(t, client, s.URL)
			_, err := client.Send(t.Context(), Request{Method: c.method, URL: parse(t, s.URL+"/drop"), Header: header, Body: []byte(c.body)})
			if !errors.Is(err, errDropped) || drops.Load() != 1 || s.opened.Load() != 1 {
				t.Errorf("%d calls on %d connections and %v; want one dropped call on the reused connection", drops.Load(), s.opened.Load(), err)
			}

			// The same server does make the standard client resend.
			for _, path := range []string{"/", "/drop"} {
				req, _ := http.NewRequest(c.method, s.URL+path, strings.NewReader(c.body))
				req.Header = header
				if resp, err := s.Client().Do(req); err == nil {
					resp.Body.Close()
				}
			}
			if got := drops.Load() - 1; got != 2 {
				t.Errorf("the standard client called %d times, want 2", got)
			}
		})
	}
}

func TestLoopbackIsRefusedAfterDNS(t *testing.T) {
	s := serve(t, quiet)
	for _, text := range []string{s.URL, strings.Replace(s.URL, "127.0.0.1", "localhost", 1)} {
		if _, err := New(Options{}).Send(t.Context(), Request{URL: parse(t, text)}); !Refused(err) || s.opened.Load() > 0 {
			t.Errorf("%s: %d connections and %v", text, s.opened.Load(), err)
		}
	}
}

func TestRedirectFailsAndNamesItsLocation(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/next", http.StatusTemporaryRedirect)
	})
	if err := get(t, local(t, 0), s.URL).Err(); err == nil || !strings.Contains(err.Error(), "/next") || s.calls.Load() != 1 {
		t.Errorf("%d calls and %v", s.calls.Load(), err)
	}
}

func TestBodies(t *testing.T) {
	for _, c := range []struct {
		name, want string
		cut        bool
		handle     http.HandlerFunc
	}{
		{"empty", "", false, quiet},
		{"exactly fits", "12345", false, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "12345") }},
		{"longer", "12345", true, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "123456") }},
		{"endless", "xxxxx", true, func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				fmt.Fprint(w, strings.Repeat("x", 4096))
			}
		}},
		{"stalled", "12", true, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "12")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}},
		{"broken off", "12", true, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "12")
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, client := serve(t, c.handle), local(t, 1)
			for range 2 { // the second call shows that the first gave its connection back
				if resp := get(t, client, s.URL); resp.Err() != nil || string(resp.Body) != c.want || resp.Cut != c.cut {
					t.Errorf("got %v, %q, cut %t", resp.Err(), resp.Body, resp.Cut)
				}
			}
		})
	}
}

func (p *pool) idleConns() (conns []*conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		conns = append(conns, idle...)
	}
	return conns
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw that " + what)
		}
	}
}

func TestStaleConnectionsFailNoCall(t *testing.T) {
	t.Parallel()
	s, client := serve(t, quiet), local(t, 0)
	get(t, client, s.URL)
	first := client.pool.idleConns()[0]
	s.CloseClientConnections()
	eventually(t, "the close arrived", func() bool { return first.Err() != nil })
	get(t, client, s.URL)

	// As after a Lambda's thaw: time has passed and no timer has fired.
	client.pool.idleConns()[0].idleSince = time.Now().Add(-time.Minute)
	get(t, client, s.URL)
	if s.opened.Load() != 3 {
		t.Errorf("%d connections, want a new one for each of 3 calls", s.opened.Load())
	}

	last := client.pool.idleConns()[0]
	eventually(t, "the idle connection was closed", func() bool { return last.Err() != nil })
}

func TestHangingCallsDoNotBlockTheirHost(t *testing.T) {
	const hanging = 200
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
	})
	client := local(t, 0)
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for range hanging {
		wg.Go(func() {
			if _, err := client.Send(ctx, Request{URL: parse(t, s.URL+"/hang")}); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the cancellation", err)
			}
		})
	}
	eventually(t, "all hang at once", func() bool { return s.calls.Load() == hanging })
	get(t, client, s.URL)
	cancel()
	wg.Wait()
}

func TestMaxConnsCountsIdleOnesOfOtherHosts(t *testing.T) {
	const limit = 4
	client := local(t, limit)
	var open atomic.Int32
	dial := client.pool.transport.DialContext
	client.pool.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if n := open.Add(1); n > limit {
			t.Errorf("%d connections are open", n)
		}
		conn, err := dial(ctx, network, address)
		return countedConn{conn, sync.OnceFunc(func() { open.Add(-1) })}, err
	}
	for range 3 {
		s := serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Millisecond) })
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { get(t, client, s.URL) })
		}
		wg.Wait()
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func TestTLSIsVerified(t *testing.T) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.ProtoMajor) }))
	s.StartTLS()
	defer s.Close()
	if _, err := local(t, 0).Send(t.Context(), Request{URL: parse(t, s.URL)}); !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("got %v, want an unknown authority", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	if resp := get(t, New(Options{AllowLoopback: true, RootCAs: roots}), s.URL); string(resp.Body) != "1" {
		t.Errorf("got %q, want HTTP version 1", resp.Body)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "120": 2 * time.Minute,
		"Mon, 04 Jan 2027 09:00:30 GMT": 30 * time.Second,
		"Mon, 04 Jan 2027 08:00:00 GMT": 0,
		"99999999999999999999999":       (1<<31 - 1) * time.Second,
	} {
		if got := (Response{Header: http.Header{"Retry-After": {text}}}).RetryAfter(now); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}
