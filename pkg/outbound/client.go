// Package outbound is the one HTTP client for addresses that users give.
// It guards what it dials, sends each request at most once, and follows no redirect.
package outbound

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// LambdaConns is a MaxConns that leaves the store, the queue and DNS room in Lambda's 1,024 file descriptors.
const LambdaConns = 700

const maxResponseHeader = 64 << 10

// Options configures a Client. The zero value is safe.
type Options struct {
	// AllowLoopback lets calls reach this machine.
	AllowLoopback bool
	// MaxConns caps open connections, idle ones included; further calls wait. Zero means no cap.
	MaxConns int
	// RootCAs, when set, replaces the system's certificate authorities.
	RootCAs *x509.CertPool
}

// Client makes HTTP/1.1 calls. Share one in a process.
//
// It pools http.ClientConns itself, because http.Transport's pool silently resends a request
// that meets a dropped connection, and cannot cap connections across hosts.
type Client struct {
	guard guard
	gates gates
	pool  pool
}

// New returns a client. It ignores proxy settings in the environment.
func New(opt Options) *Client {
	c := &Client{guard: guard{allowLoopback: opt.AllowLoopback}}
	c.gates.hosts, c.gates.starved = map[origin]*gate{}, shortOfCPU
	c.pool.idle = map[origin][]*conn{}
	c.pool.inUse = make(chan struct{}, cmp.Or(opt.MaxConns, math.MaxInt32))
	c.pool.transport = &http.Transport{
		DialContext:            (&net.Dialer{Control: c.guard.control}).DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: opt.RootCAs, ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxResponseHeader,
	}
	c.pool.transport.Protocols.SetHTTP1(true)
	return c
}

// origin is what connections are shared by.
type origin struct{ scheme, address string }

func originOf(u *url.URL) origin {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return origin{u.Scheme, net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))}
}

// Do sends req once and returns any response, a redirect included. The caller closes its body.
// Errors name the host but never the rest of the URL, which may hold a secret. Most callers want Send.
func (c *Client) Do(req *http.Request) (*http.Response, error) {
	ctx, to := req.Context(), originOf(req.URL)
	g, err := c.gates.enter(ctx, to)
	if err != nil {
		return nil, fmt.Errorf("wait behind other calls to %s: %w", to.address, err)
	}
	conn, err := c.pool.take(ctx, to)
	if err != nil {
		c.gates.leave(g)
		return nil, fmt.Errorf("connect to %s: %w", to.address, err)
	}
	release := func() {
		c.pool.give(conn)
		c.gates.leave(g)
	}
	resp, err := conn.RoundTrip(req)
	if err != nil {
		conn.Close()
		release()
		if errors.Is(err, io.EOF) {
			err = errDropped
		}
		return nil, fmt.Errorf("no answer from %s: %w", to.address, cmp.Or(context.Cause(ctx), err))
	}
	resp.Body = &releasingBody{ReadCloser: resp.Body, release: release}
	return resp, nil
}

var errDropped = errors.New("it closed the connection")

// Close closes the idle connections, which otherwise close by themselves within two seconds.
func (c *Client) Close() { c.pool.trim(0) }

type releasingBody struct {
	io.ReadCloser
	once    sync.Once
	release func()
}

func (b *releasingBody) Close() (err error) {
	b.once.Do(func() {
		err = b.ReadCloser.Close()
		b.release()
	})
	return err
}
