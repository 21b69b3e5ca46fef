package outbound

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// maxDrain is how much more of a body is read in the hope of reusing its connection.
	maxDrain = 64 << 10
	// bodyWait bounds the wait for a body once the status, which decides the outcome, is known.
	bodyWait = time.Second
)

// Request is one call.
type Request struct {
	Method string
	// URL's credentials are not sent: put them in Header.
	URL    *url.URL
	Header http.Header
	Body   []byte
	// Keep is how many bytes of the response's body to return.
	Keep int
}

// Response is an answer with the start of its body.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
	// Cut is set when Body is not the whole body.
	Cut bool
}

// Send makes one call, within ctx. It fails only when no status came back; see Response.Err for the rest.
func (c *Client) Send(ctx context.Context, r Request) (Response, error) {
	req := &http.Request{Method: r.Method, URL: r.URL, Header: r.Header, ContentLength: int64(len(r.Body))}
	if r.Header == nil {
		req.Header = http.Header{}
	}
	if len(r.Body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(r.Body))
	}
	resp, err := c.Do(req.WithContext(ctx))
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	defer time.AfterFunc(bodyWait, func() { resp.Body.Close() }).Stop()
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(r.Keep)))
	cut := err != nil
	if !cut {
		more, err := io.CopyN(io.Discard, resp.Body, maxDrain)
		cut = more > 0 || !errors.Is(err, io.EOF)
	}
	return Response{Status: resp.StatusCode, Header: resp.Header, Body: body, Cut: cut}, nil
}

// Err is nil for a 2xx, and otherwise says what came back.
func (r Response) Err() error {
	if r.Status/100 == 2 {
		return nil
	}
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.Status, http.StatusText(r.Status)))
	if location := r.Header.Get("Location"); r.Status/100 == 3 && location != "" {
		return fmt.Errorf("%s: redirects are not followed, and this one leads to %s", status, location)
	}
	return errors.New(status)
}

// Permanent reports whether the status says that the same request will fail again.
func (r Response) Permanent() bool {
	return r.Status/100 == 4 && r.Status != http.StatusRequestTimeout && r.Status != http.StatusTooManyRequests
}

// RetryAfter returns the wait that the response asks for, or zero. The caller bounds it.
func (r Response) RetryAfter(now time.Time) time.Duration {
	text := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return max(0, at.Sub(now))
	}
	return 0
}
