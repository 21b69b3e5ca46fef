package fleethttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
)

type results struct {
	sync.Mutex
	got []string
}

func (r *results) Conclude(_ context.Context, id job.AttemptID, ending job.Ending, out job.Outcome) error {
	if id == 13 {
		return errors.New("the store is down")
	}
	r.Lock()
	defer r.Unlock()
	r.got = append(r.got, fmt.Sprintf("%d %s %d %s|%s", id, ending, out.Status, out.Error, out.Response))
	return nil
}

// post reports whether the request was taken.
func post(t *testing.T, h http.Handler, path, token, body string) bool {
	t.Helper()
	req, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set(link.TokenHeader, token)
	h.ServeHTTP(w, req)
	taken := w.Body.String() == `{"code":200,"msg":null,"content":null,"data":null}`+"\n"
	if w.Code != http.StatusOK || w.Header().Get("Content-Type") != "application/json" || !taken && !strings.HasPrefix(w.Body.String(), `{"code":500,"msg":"`) {
		t.Errorf("%s answered %d %s", path, w.Code, w.Body)
	}
	return taken
}

func TestCallbacks(t *testing.T) {
	for _, test := range []struct {
		name, body string
		taken      bool
		want       []string
	}{
		{"2.2", `[{"logId":1,"logDateTim":5,"executeResult":{"code":200,"msg":null,"content":"x"}}]`, true, []string{"1 succeeded 200 |"}},
		{"2.3 times out", `[{"logId":1,"handleCode":502}]`, true, []string{"1 timed_out 502 the executor reported code 502|"}},
		{"a stack trace", `[{"logId":1,"handleCode":500,"handleMsg":"boom\n at x"}]`, true, []string{"1 failed 500 boom|boom\n at x"}},
		{"pyxxl returns an object", `[{"logId":1,"handleCode":200,"handleMsg":{"n":1},"executeResult":{"code":200,"msg":{"n":1}}}]`, true, []string{`1 succeeded 200 |{"n":1}`}},
		{"a wrapped list", `{"callbackList":[{"logId":1,"handleCode":200}]}`, true, []string{"1 succeeded 200 |"}},
		{"the first of a batch wins", `[{"logId":1,"handleCode":200},{"logId":1,"handleCode":500},{}]`, true, []string{"1 succeeded 200 |"}},
		{"a fault asks for a resend and keeps the rest", `[{"logId":13,"handleCode":200},{"logId":2,"handleCode":200}]`, false, []string{"2 succeeded 200 |"}},
		{"not a list", `{"logId":1}`, false, nil},
		{"too large", `[{"logId":1,"handleMsg":"` + strings.Repeat("x", MaxCallback) + `"}]`, false, nil},
	} {
		var r results
		if taken := post(t, Handler(nil, &r, "token"), "/api/callback", "token", test.body); taken != test.taken || !slices.Equal(r.got, test.want) {
			t.Errorf("%s: got %v, %q; want %v, %q", test.name, taken, r.got, test.taken, test.want)
		}
	}
}

func TestWrongAndBlankTokensAreRefused(t *testing.T) {
	for _, pair := range [][2]string{{"token", "other"}, {"token", ""}, {"", ""}, {" ", " "}} {
		if post(t, Handler(nil, &results{}, pair[0]), "/api/callback", pair[1], "[]") {
			t.Errorf("token %q took %q", pair[0], pair[1])
		}
	}
}

func TestRegistry(t *testing.T) {
	f := fleet.New(fleet.Config{Store: memory.NewStore(), Client: outbound.New(outbound.Options{})})
	for _, step := range []struct {
		path, kind, address string
		taken               bool
		want                string
	}{
		{"/xxl-job-admin//api/registry", "EXECUTOR", "http://a:1/", true, "http://a:1/"},
		{"/api/registry", "ADMIN", "http://b:1/", true, "http://a:1/"},
		{"/api/registry", "", "http://b:1/", false, "http://a:1/"},
		{"/api/registry", "EXECUTOR", "", false, "http://a:1/"},
		{"/api/other", "EXECUTOR", "http://b:1/", false, "http://a:1/"},
		{"/api/registryRemove", "EXECUTOR", "http://a:1/", true, ""},
	} {
		taken := post(t, Handler(f, nil, "token"), step.path, "token", fmt.Sprintf(`{"registryGroup":%q,"registryKey":"app","registryValue":%q}`, step.kind, step.address))
		if got, err := f.Addresses(t.Context(), "app"); err != nil || taken != step.taken || strings.Join(got, " ") != step.want {
			t.Errorf("%+v: got %v, %q, %v", step, taken, got, err)
		}
	}
}
