package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// The tests of package api drive every method against the real server. These cover what lies in between.

var (
	ctx  = context.Background()
	ping = job.Ref{Name: "ping"}
)

const notFound = `404 {"errors":[{"code":"job.not_found","field":"name","line":1,"message":"no such job"}]}`

// script answers requests in turn with "STATUS BODY", or with a broken connection for "".
type script struct {
	answers  []string
	requests []*http.Request
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := s.answers[min(len(s.requests), len(s.answers)-1)]
	s.requests = append(s.requests, r)
	if answer == "" {
		return nil, io.ErrUnexpectedEOF
	}
	resp := &http.Response{Body: io.NopCloser(strings.NewReader(answer[3:]))}
	_, err := fmt.Sscan(answer[:3], &resp.StatusCode)
	return resp, err
}

func scripted(t *testing.T, answers ...string) (*client.Client, *script) {
	s := &script{answers: answers}
	c, err := client.New(client.Config{URL: "http://127.0.0.1/prod/", Token: "key\n", HTTP: &http.Client{Transport: s}})
	if err != nil {
		t.Fatal(err)
	}
	return c, s
}

func errOf[T any](_ T, err error) error { return err }

func TestRetries(t *testing.T) {
	get := func(c *client.Client) error { return errOf(c.Job(ctx, ping)) }
	remove := func(c *client.Client) error { return c.DeleteJob(ctx, ping) }
	for _, row := range []struct {
		name    string
		call    func(*client.Client) error
		answers []string
		tries   int
		ok      bool
	}{
		{"a read outlasts faults and a gateway's throttle", get, []string{"", "503 down", `429 {"message":"Too Many Requests"}`, "200 {}"}, 4, true},
		{"it gives up after four tries", get, []string{"502"}, 4, false},
		{"a refusal is final", get, []string{notFound}, 1, false},
		{"an answer that is not JSON is final", get, []string{"200 <html>"}, 1, false},
		{"a delete whose answer was lost succeeds", remove, []string{"", notFound}, 2, true},
		{"a delete of nothing fails", remove, []string{notFound}, 1, false},
		{"a key is never made twice", func(c *client.Client) error { return errOf(c.CreateKey(ctx, account.NewKey{})) }, []string{""}, 1, false},
		{"a signing key is never rotated twice", func(c *client.Client) error { return errOf(c.RotateSigningKey(ctx, "a")) }, []string{"503"}, 1, false},
		{"a name that is a path is not sent", func(c *client.Client) error { return c.DeleteJob(ctx, job.Ref{Group: "a", Name: ".."}) }, nil, 0, false},
		{"an oversized body is not sent", func(c *client.Client) error {
			return c.SetSecret(ctx, "a", "b", strings.Repeat("x", wire.MaxApplyBody))
		}, nil, 0, false},
	} {
		t.Run(row.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, s := scripted(t, row.answers...)
				if err := row.call(c); (err == nil) != row.ok || len(s.requests) != row.tries {
					t.Errorf("got %v after %d tries", err, len(s.requests))
				}
			})
		})
	}
}

func TestRunNowKeepsItsKeyAcrossTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s := scripted(t, "", "202 {}")
		for _, opt := range []client.RunOptions{{}, {}, {Key: "mine"}} {
			if _, err := c.RunNow(ctx, ping, opt); err != nil {
				t.Fatal(err)
			}
		}
		key := func(i int) string { return s.requests[i].Header.Get("Idempotency-Key") }
		if key(0) == "" || key(1) != key(0) || key(2) == key(0) || key(3) != "mine" {
			t.Errorf("keys = %q, %q, %q, %q", key(0), key(1), key(2), key(3))
		}
	})
}

func TestErrors(t *testing.T) {
	c, _ := scripted(t, notFound, `500 {"errors":[{"code":"server.fault","message":"sorry"}]}`, `400 {"errors":[null]}`)
	if got := problem.All(c.Health(ctx)); len(got) != 1 || got[0].Kind != problem.NotFound || got[0].Field != "name" || got[0].Line != 0 {
		t.Errorf("a refusal gave %+v", got)
	}
	for _, want := range []client.StatusError{{Status: 500, Message: "sorry"}, {Status: 400}} {
		err := c.Health(ctx)
		if got, ok := errors.AsType[*client.StatusError](err); !ok || *got != want || problem.All(err) != nil {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestAddress(t *testing.T) {
	c, s := scripted(t, "200 {}")
	_, err := c.Job(ctx, job.Ref{Name: "a/b?c"})
	if r := s.requests[0]; err != nil || r.URL.String() != "http://127.0.0.1/prod/v1/groups/default/jobs/a%2Fb%3Fc" || r.Header.Get("Authorization") != "Bearer key" {
		t.Errorf("sent %v with %v: %v", r.URL, r.Header, err)
	}
	for _, bad := range []string{"", "localhost:8080", "ftp://127.0.0.1", "http://", "http://127.0.0.1?a", "http://me:hunter2@127.0.0.1"} {
		if _, err := client.New(client.Config{URL: bad}); problem.All(err) == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("New(%q) gave %v", bad, err)
		}
	}
}

func TestListsFollowCursorsPastEmptyPages(t *testing.T) {
	pages := []string{`200 {"items":[{"id":"a"}],"next_cursor":"1"}`, `200 {"items":[],"next_cursor":"2"}`, `200 {"items":[{"id":"b"},{"id":"c"}]}`}
	c, s := scripted(t, pages...)
	runs, err := client.Collect(c.Runs(ctx, client.RunQuery{State: job.Failed}), 0)
	if err != nil || !slices.EqualFunc(runs, []job.RunID{"a", "b", "c"}, func(r job.Run, id job.RunID) bool { return r.ID == id }) {
		t.Errorf("runs = %v, %v", runs, err)
	}
	if got := s.requests[2].URL.RawQuery; got != "cursor=2&state=failed" {
		t.Errorf("the last page was asked for with %q", got)
	}

	c, s = scripted(t, pages...)
	if runs, _ := client.Collect(c.Runs(ctx, client.RunQuery{}), 1); len(runs) != 1 || len(s.requests) != 1 {
		t.Errorf("stopping at one gave %d runs from %d requests", len(runs), len(s.requests))
	}
	c, _ = scripted(t, pages[0], notFound)
	if _, err := client.Collect(c.Runs(ctx, client.RunQuery{}), 0); err == nil {
		t.Error("a failed page was taken for the end")
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("followed with %q", r.Header.Get("Authorization"))
	}))
	defer elsewhere.Close()
	server := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer server.Close()
	c, err := client.New(client.Config{URL: server.URL, Token: "key", HTTP: server.Client()})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Me(ctx); err == nil || !strings.Contains(err.Error(), elsewhere.URL) {
		t.Errorf("got %v, want an error that names the new address", err)
	}
}
