// Package client is a typed client for Secondhand's REST API.
//
// A request that the server refuses returns a problem.List with each Kind set. Any other answer that is not
// a success returns a *StatusError. Requests that are safe to repeat are retried after a network or server fault.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const (
	maxTries     = 4
	firstBackoff = 100 * time.Millisecond
	maxErrorBody = 1 << 20
)

var (
	errURL      = problem.Template{Code: "url.invalid", Message: "the server's address is not an http or https URL with only a host and a path", Fix: "write it as in http://127.0.0.1:8080"}
	errSegment  = problem.Template{Code: "name.invalid", Message: `"{value}" is not a name or an id`, Fix: "give one that a list shows"}
	errTooLarge = problem.Template{Kind: problem.TooLarge, Code: "body.too_large", Message: "the request is over the limit of {limit} bytes", Fix: "send less at a time"}
)

// Config says where the server is and who calls it.
type Config struct {
	// URL is the server's address. It may have a path prefix.
	URL string
	// Token is an API key or a session's token. Only Health, SignIn, Heartbeat and Complete work without one.
	Token string
	// HTTP makes the requests; nil means a client with a two-minute timeout. Redirects are never followed.
	HTTP *http.Client
}

// Client calls one server. It is safe for concurrent use.
type Client struct {
	base  string
	token string
	http  http.Client
}

// New returns a client. It makes no request.
func New(cfg Config) (*Client, error) {
	u, err := url.Parse(cfg.URL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || strings.ContainsAny(cfg.URL, "?#") {
		return nil, errURL.At("url", nil)
	}
	c := &Client{base: strings.TrimRight(u.String(), "/"), token: strings.TrimSpace(cfg.Token), http: http.Client{Timeout: 2 * time.Minute}}
	if cfg.HTTP != nil {
		c.http = *cfg.HTTP
	}
	// net/http would pass the token on to another port or a subdomain, and turn a POST into a GET.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// StatusError is a fault of the server, or an answer from something in front of it.
type StatusError struct {
	Status int
	// Message is the server's own account, or where a redirect leads. It may be empty.
	Message string
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the server answered %d %s: %s", e.Status, http.StatusText(e.Status), e.Message), ": ")
}

// Health returns nil if the server is ready. It tries once.
func (c *Client) Health(ctx context.Context) error {
	_, err := call[wire.Health](ctx, c, request{method: http.MethodGet, path: []string{"healthz"}, once: true})
	return err
}

// OpenAPI returns the API's description.
func (c *Client) OpenAPI(ctx context.Context) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, request{method: http.MethodGet, path: []string{"openapi.json"}})
}

type request struct {
	method string
	path   []string
	query  url.Values
	body   any
	// key is the Idempotency-Key.
	key string
	// once marks a request that is not safe to repeat.
	once bool
}

func v1(segments ...string) []string { return append([]string{"v1"}, segments...) }

func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var out T
	err := c.do(ctx, r, &out)
	return out, err
}

// do sends r, with retries, and decodes the answer into out unless that is nil.
func (c *Client) do(ctx context.Context, r request, out any) error {
	address, err := c.address(r)
	if err != nil {
		return err
	}
	body, err := encode(r.body)
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		answer, err := c.send(ctx, r, address, body)
		switch {
		case err == nil && out == nil:
			return nil
		case err == nil:
			if err := json.Unmarshal(answer, out); err != nil {
				return fmt.Errorf("the answer of %s is not Secondhand's: %w", c.base, err)
			}
			return nil
		case try > 1 && r.method == http.MethodDelete && isNotFound(err):
			return nil // An earlier try went through.
		case r.once || try == maxTries || !transient(err):
			return err
		}
		wait := firstBackoff << (try - 1)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait + rand.N(wait)):
		}
	}
}

func (c *Client) address(r request) (string, error) {
	address := c.base
	for _, segment := range r.path {
		// These would lead to another route.
		if segment == "" || segment == "." || segment == ".." {
			return "", errSegment.At("", problem.Args{"value": segment})
		}
		address += "/" + url.PathEscape(segment)
	}
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	return address, nil
}

func encode(body any) ([]byte, error) {
	if body == nil {
		return nil, nil
	}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(body); err != nil {
		return nil, fmt.Errorf("encode request: %w", err)
	}
	// A server that refuses a body half way can look like a broken connection, so refuse it here.
	if buf.Len() > wire.MaxApplyBody {
		return nil, errTooLarge.At("", problem.Args{"limit": strconv.Itoa(wire.MaxApplyBody)})
	}
	return buf.Bytes(), nil
}

func (c *Client) send(ctx context.Context, r request, address string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, refusal(resp)
	}
	return io.ReadAll(resp.Body)
}

func refusal(resp *http.Response) error {
	if location := resp.Header.Get("Location"); location != "" {
		return &StatusError{resp.StatusCode, fmt.Sprintf("it redirects to %q; if that is your server, use its address", location)}
	}
	var answer wire.Errors
	err := json.NewDecoder(io.LimitReader(resp.Body, maxErrorBody)).Decode(&answer)
	if err != nil || len(answer.Errors) == 0 {
		return &StatusError{Status: resp.StatusCode}
	}
	for _, p := range answer.Errors {
		if p == nil || p.Code == "" {
			return &StatusError{Status: resp.StatusCode}
		}
		// A line counts in JSON that the caller never saw.
		p.Kind, p.Line = wire.Kind(resp.StatusCode), 0
	}
	if resp.StatusCode >= http.StatusInternalServerError {
		return &StatusError{resp.StatusCode, answer.Errors.Error()}
	}
	return answer.Errors
}

// transient reports whether another try may fare better. A 429 that is not a problem is a gateway's throttle.
func transient(err error) bool {
	if s, ok := errors.AsType[*StatusError](err); ok {
		return s.Status >= http.StatusInternalServerError || s.Status == http.StatusTooManyRequests
	}
	return problem.All(err) == nil
}

func isNotFound(err error) bool {
	problems := problem.All(err)
	return len(problems) > 0 && problems[0].Kind == problem.NotFound
}

// query builds a query from names and values in turn, leaving out the empty values.
func query(pairs ...string) url.Values {
	q := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			q.Set(pairs[i], pairs[i+1])
		}
	}
	return q
}

func timeParam(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(layout)
}

func boolParam(on bool) string {
	if !on {
		return ""
	}
	return "true"
}

func intParam(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// inGroup is a path under a group, which is the default one if the name is empty.
func inGroup(group string, rest ...string) []string {
	return append(v1("groups", cmp.Or(group, job.DefaultGroup)), rest...)
}
