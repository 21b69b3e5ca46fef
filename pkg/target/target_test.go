package target_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
)

const (
	odd      = `p@ss/"w&rd"?#1`
	envelope = `{"job":"报表","group":"default","run":"17-1799053200","attempt":2,"attempt_id":42,"origin":"schedule","planned_at":"2027-01-04T09:00:00Z","idempotency_key":"key-17"`
)

type headers = map[string]string

type readOnly struct{ store.Store }

func (readOnly) Put(context.Context, store.Item, store.Version) error { return errors.New("denied") }

// rig saves jobs as the API does, and calls them as an executor that cannot write secrets.
type rig struct {
	vault         *secret.Vault
	api, executor *target.Targets
}

func newRig(tb testing.TB) rig {
	table, client := memory.NewStore(), outbound.New(outbound.Options{AllowLoopback: true})
	tb.Cleanup(client.Close)
	r := rig{vault: secret.New(table)}
	for name, value := range map[string]string{"odd": odd, "token": "Bearer abc123", "pair": "ann:pw9", "line": "abc\n"} {
		if err := r.vault.Set(tb.Context(), job.DefaultGroup, name, value); err != nil {
			tb.Fatal(err)
		}
	}
	r.api = target.New(target.Config{Client: client, Secrets: r.vault})
	r.executor = target.New(target.Config{Client: client, Secrets: secret.New(readOnly{table}), PublicURL: "https://jobs.example/base/"})
	return r
}

func callOf(to job.Target) job.Call {
	return job.Call{
		Job: new(job.Definition{Name: "报表", Target: to}.WithDefaults()),
		Run: "17-1799053200", Attempt: 2, AttemptID: 42, Origin: job.FromSchedule, IdempotencyKey: "key-17", Keep: 64,
		PlannedAt: time.Date(2027, 1, 4, 17, 0, 0, 0, time.FixedZone("", 8*3600)),
	}
}

// save points spec at a new server, whose address replaces HOST.
func (r rig) save(tb testing.TB, spec job.HTTP, handle http.HandlerFunc) job.Call {
	tb.Helper()
	s := httptest.NewServer(handle)
	tb.Cleanup(s.Close)
	if spec.URL == "" {
		spec.URL = s.URL
	}
	spec.URL = strings.Replace(spec.URL, "HOST", s.Listener.Addr().String(), 1)
	call := callOf(job.Target{HTTP: &spec})
	if err := r.api.Check(tb.Context(), *call.Job); err != nil {
		tb.Fatal(err)
	}
	return call
}

// request returns what a receiver saw, after verifying its signature.
func (r rig) request(t *testing.T, spec job.HTTP, params *string) (*http.Request, string) {
	t.Helper()
	seen, bodies := make(chan *http.Request, 1), make(chan []byte, 1)
	call := r.save(t, spec, func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		seen <- req
		bodies <- body
	})
	call.Params = params
	if out := r.executor.Call(t.Context(), call); !out.OK {
		t.Fatal(out.Error)
	}
	req, body := <-seen, <-bodies
	key, _ := r.vault.SigningKey(t.Context(), job.DefaultGroup)
	receiver, err := standardwebhooks.NewWebhook(key)
	if err == nil {
		err = receiver.Verify(body, req.Header)
	}
	if err != nil || req.ContentLength != int64(len(body)) {
		t.Errorf("signature: %v; Content-Length %d for %d bytes", err, req.ContentLength, len(body))
	}
	return req, string(body)
}

func TestFixedHeaders(t *testing.T) {
	req, _ := newRig(t).request(t, job.HTTP{Headers: headers{"authorization": "${secret:token}"}}, nil)
	for name, want := range (headers{
		"Secondhand-Job": "%E6%8A%A5%E8%A1%A8", "Secondhand-Group": "default", "Secondhand-Run": "17-1799053200",
		"Secondhand-Attempt": "2", "Secondhand-Planned-At": "2027-01-04T09:00:00Z", "Idempotency-Key": "key-17",
		"Webhook-Id": "key-17", "User-Agent": "Secondhand", "Authorization": "Bearer abc123",
	}) {
		if got := req.Header.Get(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestBody(t *testing.T) {
	const jsonType, textType, formType = "application/json", "text/plain; charset=utf-8", "application/x-www-form-urlencoded"
	for _, c := range []struct {
		name              string
		spec              job.HTTP
		params            *string
		body, contentType string
	}{
		{"POST gets the envelope", job.HTTP{}, nil, envelope + "}", jsonType},
		{"GET gets none", job.HTTP{Method: "get"}, nil, "", ""},
		{"the job's text", job.HTTP{Body: "go ${secret:odd}"}, nil, "go " + odd, textType},
		{"a secret in JSON", job.HTTP{Body: `{"k":"${secret:odd}"}`}, nil, `{"k":"p@ss/\"w\u0026rd\"?#1"}`, jsonType},
		{"a secret in a form", job.HTTP{Body: "k=${secret:odd}", Headers: headers{"content-type": formType}}, nil, "k=p%40ss%2F%22w%26rd%22%3F%231", formType},
		{"params replace the body", job.HTTP{Body: "own"}, new("[1]"), "[1]", jsonType},
		{"empty params too", job.HTTP{Body: "own"}, new(""), "", ""},
		{"params cannot read secrets", job.HTTP{}, new("${secret:odd}"), "${secret:odd}", textType},
	} {
		if req, body := newRig(t).request(t, c.spec, c.params); body != c.body || req.Header.Get("Content-Type") != c.contentType {
			t.Errorf("%s: got %q as %q, want %q as %q", c.name, body, req.Header.Get("Content-Type"), c.body, c.contentType)
		}
	}
}

func TestSecretsStayInTheirPartOfTheURL(t *testing.T) {
	r := newRig(t)
	req, _ := r.request(t, job.HTTP{URL: "http://ann:${secret:odd}@HOST/${secret:odd}?k=${secret:odd}&q=中 文#top"}, nil)
	user, password, _ := req.BasicAuth()
	if query := req.URL.Query(); user != "ann" || password != odd || req.URL.Path != "/"+odd || query.Get("k") != odd || query.Get("q") != "中 文" {
		t.Errorf("got %s as %s:%s", req.RequestURI, user, password)
	}
	req, _ = r.request(t, job.HTTP{URL: "http://${secret:pair}@HOST"}, nil)
	if user, password, _ := req.BasicAuth(); user != "ann" || password != "pw9" {
		t.Errorf("got %s:%s", user, password)
	}
}

func TestEnvelopeParams(t *testing.T) {
	for _, c := range []struct {
		own  string
		run  *string
		want string
	}{
		{"", nil, ""},
		{`{"a": 1}`, nil, `,"params":{"a":1}`},
		{"1", new(`say "hi"`), `,"params":"say \"hi\""`},
		{"1", new(""), ""},
	} {
		call := callOf(job.Target{Lambda: &job.Lambda{Params: c.own}})
		call.Params = c.run
		if got, err := target.EncodeEnvelope(target.Request{Call: call}); string(got) != envelope+c.want+"}" {
			t.Errorf("got %s and %v, want it to end in %s", got, err, c.want)
		}
	}
}

func TestOutcome(t *testing.T) {
	answer := func(status int, body string, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if len(header) > 0 {
				w.Header().Set(header[0], header[1])
			}
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	pad := strings.Repeat("x", 61)
	for _, c := range []struct {
		name   string
		handle http.HandlerFunc
		want   job.Outcome
	}{
		{"2xx succeeds", answer(202, "ok"), job.Outcome{OK: true, Status: 202, Response: "ok"}},
		{"4xx is permanent", answer(404, "no"), job.Outcome{Status: 404, Error: "HTTP 404 Not Found", Response: "no", Permanent: true}},
		{"408 is not", answer(408, ""), job.Outcome{Status: 408, Error: "HTTP 408 Request Timeout"}},
		{"429 asks for a wait", answer(429, "", "Retry-After", "7"), job.Outcome{Status: 429, Error: "HTTP 429 Too Many Requests", RetryAfter: 7 * time.Second}},
		{"5xx is retried", answer(503, ""), job.Outcome{Status: 503, Error: "HTTP 503 Service Unavailable"}},
		{"a redirect is named, without secrets", answer(302, "", "Location", "/in?t=abc123"),
			job.Outcome{Status: 302, Error: "HTTP 302 Found: redirects are not followed, and this one leads to /in?t=[secret]"}},
		{"echoed credentials are masked", func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header.Get("Authorization"), " ", r.RequestURI)
		},
			job.Outcome{OK: true, Status: 200, Response: "Basic [secret] /?k=[secret]"}},
		{"half a secret is dropped", answer(200, pad+"abc123"), job.Outcome{OK: true, Status: 200, Response: pad}},
		{"half a character is dropped", answer(200, pad+"xx中"), job.Outcome{OK: true, Status: 200, Response: pad + "xx"}},
		{"binary becomes text", answer(200, "a\xffb"), job.Outcome{OK: true, Status: 200, Response: "a\uFFFDb"}},
	} {
		r := newRig(t)
		call := r.save(t, job.HTTP{URL: "http://${secret:pair}@HOST/?k=${secret:odd}", Headers: headers{"X-Key": "${secret:token}"}}, c.handle)
		if got := r.executor.Call(t.Context(), call); got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", c.name, got, c.want)
		}
	}
}

func TestCallsThatNeverGetAnAnswer(t *testing.T) {
	r, calls := newRig(t), make(chan struct{}, 10)
	call := r.save(t, job.HTTP{URL: "http://HOST/${secret:odd}"}, func(http.ResponseWriter, *http.Request) {
		calls <- struct{}{}
		panic(http.ErrAbortHandler)
	})
	if out := r.executor.Call(t.Context(), call); out.OK || out.Permanent || !strings.HasSuffix(out.Error, "it closed the connection") {
		t.Errorf("dropped: %+v", out)
	}
	guarded := target.New(target.Config{Client: outbound.New(outbound.Options{}), Secrets: r.vault})
	if out := guarded.Call(t.Context(), call); !out.Permanent || !strings.Contains(out.Error, "own machine") {
		t.Errorf("loopback: %+v", out)
	}
	if err := r.vault.Delete(t.Context(), job.DefaultGroup, "odd"); err != nil {
		t.Fatal(err)
	}
	if out := r.api.Call(t.Context(), call); out.OK || !strings.Contains(out.Error, `no secret named "odd"`) {
		t.Errorf("deleted secret: %+v", out)
	}
	if len(calls) != 1 {
		t.Errorf("%d calls arrived, want only the first", len(calls))
	}
}

// Check dials nothing.
func TestCheck(t *testing.T) {
	const good = "https://example.com/"
	for _, c := range []struct {
		spec job.HTTP
		want string
	}{
		{job.HTTP{URL: good, Headers: headers{"User-Agent": "mine"}}, ""},
		{job.HTTP{URL: "https://${secret:token}:@example.com/a@b?c=d@e"}, ""},
		{job.HTTP{}, "http.url url.invalid"},
		{job.HTTP{URL: "example.com/a"}, "http.url url.invalid"},
		{job.HTTP{URL: good + "%zz"}, "http.url url.invalid"},
		{job.HTTP{URL: good + "?a\r\nb"}, "http.url url.invalid"},
		{job.HTTP{URL: "file:///etc/hosts"}, "http.url url.scheme"},
		{job.HTTP{URL: "http://169.254.169.254/"}, "http.url address.forbidden"},
		{job.HTTP{URL: "${secret:odd}"}, "http.url url.secret_host"},
		{job.HTTP{URL: "https://example.com${secret:odd}"}, "http.url url.secret_host"},
		{job.HTTP{URL: "https://ann:hunter2@example.com"}, "http.url url.credentials"},
		{job.HTTP{URL: "https://hunter2@example.com"}, "http.url url.credentials"},
		{job.HTTP{URL: "https://${secret:odd}:hunter2@example.com"}, "http.url url.credentials"},
		{job.HTTP{URL: good + "${secret:nope}"}, "http.url secret.unknown"},
		{job.HTTP{URL: good + strings.Repeat("x", target.MaxURL)}, "http.url value.too_large"},
		{job.HTTP{URL: good, Headers: headers{"A b": "c"}}, "http.headers header.name_invalid"},
		{job.HTTP{URL: good, Headers: headers{"A": "b\r\nC: d"}}, "http.headers.A header.value_invalid"},
		{job.HTTP{URL: good, Headers: headers{"A": "${secret:line}"}}, "http.headers.A header.value_invalid"},
		{job.HTTP{URL: good, Headers: headers{"A": "1", "a": "2"}}, "http.headers.a header.repeated"},
		{job.HTTP{URL: good, Headers: headers{"secondhand-run": "1"}}, "http.headers.secondhand-run header.reserved"},
		{job.HTTP{URL: good, Headers: headers{"A": strings.Repeat("x", target.MaxHeaderBytes)}}, "http.headers header.too_large"},
		{job.HTTP{URL: good, Body: strings.Repeat("x", job.MaxPayload+1)}, "http.body value.too_large"},
		{job.HTTP{URL: good, Method: "CONNECT", Body: "${secret:nope}"}, "http.method value.unknown, http.body secret.unknown"},
	} {
		err := newRig(t).api.Check(t.Context(), *callOf(job.Target{HTTP: &c.spec}).Job)
		var got []string
		for _, p := range problem.All(err) {
			got = append(got, p.Field+" "+string(p.Code))
		}
		if strings.Join(got, ", ") != c.want || (err == nil) != (c.want == "") || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%.80v: got %q (%v), want %s", c.spec, got, err, c.want)
		}
	}
}

func TestAWSTargetsNeedAWS(t *testing.T) {
	r, call := newRig(t), callOf(job.Target{SQS: &job.SQS{Queue: "orders"}})
	if faults := problem.All(r.api.Check(t.Context(), *call.Job)); len(faults) != 1 || faults[0].Field != "sqs.queue" {
		t.Errorf("check: %v", faults)
	}
	if out := r.executor.Call(t.Context(), call); out.OK || !out.Permanent {
		t.Errorf("call: %+v", out)
	}
}

func TestOnlyAnAsyncJobIsAccepted(t *testing.T) {
	const token, callback = "attempt-token", "https://jobs.example/base/v1/callback"
	for _, c := range []struct {
		name, token  string
		status, keep int
		want         job.Outcome
	}{
		{"a 202", token, 202, 400, job.Outcome{OK: true, Accepted: true, Response: "[secret] " + callback + " " + envelope + `,"token":"[secret]","callback":"` + callback + `"}`}},
		{"a 200 is the result", token, 200, len(token), job.Outcome{OK: true, Response: "[secret]"}},
		{"a token cut short is hidden too", token, 202, 9, job.Outcome{OK: true, Accepted: true}},
		{"a plain job's 202 is a success", "", 202, 400, job.Outcome{OK: true, Response: "  " + envelope + "}"}},
	} {
		r := newRig(t)
		call := r.save(t, job.HTTP{}, func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			w.WriteHeader(c.status)
			fmt.Fprintf(w, "%s %s %s", req.Header.Get("Secondhand-Token"), req.Header.Get("Secondhand-Callback"), body)
		})
		call.Token, call.Keep, c.want.Status = c.token, c.keep, c.status
		if got := r.executor.Call(t.Context(), call); got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", c.name, got, c.want)
		}
	}
}

func TestAChainedRunSendsItsParents(t *testing.T) {
	const parents = `,"parents":[{"job":"a","group":"g","run":"1-1","state":"succeeded","result":{"rows":3}},` +
		`{"job":"b","group":"g","run":"2-1","state":"failed","error":"HTTP 500","result":"{\"cut"}]}`
	for _, c := range []struct {
		name string
		spec job.HTTP
		want string
	}{
		{"in the envelope", job.HTTP{}, "application/json " + envelope + parents},
		{"around the job's body", job.HTTP{Body: `{"k":"${secret:pair}"}`}, "application/json " + envelope + `,"params":{"k":"[secret]"}` + parents},
		{"whatever the body's type", job.HTTP{Body: "a,b", Headers: headers{"Content-Type": "text/csv"}}, "application/json " + envelope + `,"params":"a,b"` + parents},
		{"but not with a bare GET", job.HTTP{Method: "GET"}, " "},
	} {
		r := newRig(t)
		call := r.save(t, c.spec, func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			fmt.Fprintf(w, "%s %s", req.Header.Get("Content-Type"), body)
		})
		call.Keep, call.Parents = 1000, []job.ParentResult{
			{Job: "a", Group: "g", Run: "1-1", State: job.Succeeded, Result: `{"rows": 3}`},
			{Job: "b", Group: "g", Run: "2-1", State: job.Failed, Result: `{"cut`, Error: "HTTP 500"},
		}
		if got := r.executor.Call(t.Context(), call).Response; got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}
