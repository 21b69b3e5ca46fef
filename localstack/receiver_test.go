//go:build aws

package localstack

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// call is a request that a receiver got.
type call struct {
	arrived, planned time.Time
	header           http.Header
	body             string
}

// receiver is an HTTP target on loopback. It fails its scenario on a call that is early or badly signed.
type receiver struct {
	s   *scenario
	url string

	mu  sync.Mutex
	got []call
}

// receiver starts a target that answers with respond or, if that is nil, with 200 and the run's ID.
func (s *scenario) receiver(respond func(http.ResponseWriter, call)) *receiver {
	s.Helper()
	signing, err := s.api.SigningKey(s.Context(), s.group)
	check(s.T, err)
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(signing.Key, "whsec_"))
	check(s.T, err)

	r := &receiver{s: s}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		c := call{arrived: time.Now(), header: req.Header}
		body, _ := io.ReadAll(req.Body) // A cut body fails the signature.
		planned, err := time.Parse(time.RFC3339, req.Header.Get("Secondhand-Planned-At"))
		c.body, c.planned = string(body), planned
		if err != nil || c.arrived.Before(c.planned) {
			s.Errorf("a call planned for %q came at %v", req.Header.Get("Secondhand-Planned-At"), c.arrived)
		}
		if !c.signedWith(key) {
			s.Errorf("the call planned for %v is badly signed", c.planned)
		}
		r.mu.Lock()
		r.got = append(r.got, c)
		r.mu.Unlock()
		if respond == nil {
			_, _ = io.WriteString(w, req.Header.Get("Secondhand-Run"))
			return
		}
		respond(w, c)
	}))
	s.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// signedWith checks the signature as Standard Webhooks tells a receiver to.
func (c call) signedWith(key []byte) bool {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", c.header.Get("Webhook-Id"), c.header.Get("Webhook-Timestamp"), c.body)
	return slices.Contains(strings.Fields(c.header.Get("Webhook-Signature")), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}

// target posts a body to the receiver. An empty one sends the description of the run.
func (r *receiver) target(body string) job.Target {
	return job.Target{HTTP: &job.HTTP{URL: r.url, Body: body}}
}

// calls returns the calls so far that were planned from one time through another.
func (r *receiver) calls(from, through time.Time) []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.got), func(c call) bool { return c.planned.Before(from) || c.planned.After(through) })
}

// wantEachSecond waits for one call for each second from one time through another, and returns them in that order.
func (r *receiver) wantEachSecond(from, through time.Time) []call {
	r.s.Helper()
	want := seconds(from, through)
	if len(want) == 0 {
		r.s.Fatalf("there is no whole second from %v through %v", from, through)
	}
	for deadline := through.Add(patience); len(r.calls(from, through)) < len(want) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	var calls []call
	for _, at := range want {
		got := r.calls(at, at)
		if len(got) != 1 {
			r.s.Errorf("got %d calls planned for %v, want 1", len(got), at)
		}
		calls = append(calls, got...)
	}
	return calls
}

// lateness sums up how long after their seconds the calls came.
func lateness(calls []call) string {
	if len(calls) == 0 {
		return "no calls"
	}
	late := make([]time.Duration, len(calls))
	for i, c := range calls {
		late[i] = c.arrived.Sub(c.planned).Round(time.Millisecond)
	}
	slices.Sort(late)
	return fmt.Sprintf("%d calls, late by p50 %v, p99 %v, at most %v", len(late), late[len(late)/2], late[len(late)*99/100], late[len(late)-1])
}
