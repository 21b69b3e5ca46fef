package embedded

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

func TestAFailureReportedBeforeTheDispatchReturnsKeepsItsLog(t *testing.T) {
	t.Parallel()
	s, c, _ := start(t, Config{Data: t.TempDir(), XXLToken: "token"})
	tell := func(path, body string) {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL()+path, strings.NewReader(body))
		req.Header.Set(link.TokenHeader, "token")
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Error(err)
			return
		}
		defer resp.Body.Close()
		if answer, _ := io.ReadAll(resp.Body); !strings.HasPrefix(string(answer), `{"code":200`) {
			t.Errorf("%s answered %s", path, answer)
		}
	}
	var logged atomic.Bool
	executor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in struct{ LogID int64 }
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil || r.Header.Get(link.TokenHeader) != "token" {
			t.Errorf("bad call to %s: %v", r.URL, err)
		}
		switch {
		case r.URL.Path == "/run":
			tell("/api/callback", fmt.Sprintf(`[{"logId":%d,"handleCode":500,"handleMsg":"boom"}]`, in.LogID))
			fmt.Fprint(w, `{"code":200}`)
		case logged.CompareAndSwap(false, true):
			fmt.Fprint(w, `{"code":200,"content":{"toLineNum":1,"logContent":"why\n","isEnd":true}}`)
		}
	}))
	defer executor.Close()
	tell("/xxl-job-admin//api/registry", fmt.Sprintf(`{"registryGroup":"EXECUTOR","registryKey":%q,"registryValue":%q}`, job.DefaultGroup, executor.URL))

	d := job.Definition{Name: "j", Target: job.Target{Executor: &job.Executor{Handler: "h"}}, Policy: job.Policy{Retries: new(0)}}
	_, err := c.CreateJob(t.Context(), d)
	check(t, err)
	run, err := c.RunNow(t.Context(), d.Ref(), client.RunOptions{})
	check(t, err)
	var text string
	for deadline := time.Now().Add(10 * time.Second); text == "" && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		// The executor gives its log only once, so this reads the copy.
		if logged.Load() {
			page, _ := c.Log(t.Context(), run.ID, 1, 1)
			text = page.Text
		}
	}
	run, err = c.Run(t.Context(), run.ID)
	check(t, err)
	if text != "why\n" || run.State != job.Failed || run.Attempts[0].Error != "boom" || run.Attempts[0].Worker != executor.URL {
		t.Errorf("got the log %q of %+v", text, run)
	}
}

func TestBadXXLSettingsStopTheStart(t *testing.T) {
	for _, token := range []string{" ", "default_token"} {
		if _, err := Start(t.Context(), Config{Data: t.TempDir(), Listen: "127.0.0.1:0", XXLToken: token}); !errToken.Matches(err) {
			t.Errorf("the token %q gave %v", token, err)
		}
	}
	if _, err := Start(t.Context(), Config{Data: t.TempDir(), Listen: "127.0.0.1:0", XXLZone: "Asia/Nowhere"}); !errZone.Matches(err) {
		t.Errorf("an unknown zone gave %v", err)
	}
}

func TestTheHostsZoneIsNamedOnlyByANameThatFitsItsClock(t *testing.T) {
	london, err := time.LoadLocation("Europe/London")
	check(t, err)
	winter := time.Date(2027, 1, 1, 0, 0, 0, 0, london)
	if got := nameOf(winter, "", "/usr/share/zoneinfo/Europe/London", "UTC"); got != "Europe/London" {
		t.Errorf("a link gave %q", got)
	}
	if got := nameOf(winter, "", "", "Etc/UTC\n", "UTC"); got != "" {
		t.Errorf("an image's stale name gave %q", got)
	}
}
