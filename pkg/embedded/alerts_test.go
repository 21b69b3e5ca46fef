package embedded

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
)

func TestAFailedRunReachesAWebhook(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/hook" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	}))
	defer receiver.Close()
	_, c, _ := start(t, Config{Data: t.TempDir(), PublicURL: "https://jobs.invalid/"})
	_, err := c.SetChannel(t.Context(), "", "ops", alerting.ChannelSettings{Channel: channel.Channel{Webhook: &channel.Webhook{URL: receiver.URL + "/hook"}}})
	check(t, err)
	d := job.Definition{Name: "broken", Target: job.Target{HTTP: &job.HTTP{URL: receiver.URL}}, Alerts: &job.Alerts{Channels: []string{"ops"}}}
	_, err = c.PutJob(t.Context(), d, 0)
	check(t, err)
	run, err := c.RunNow(t.Context(), d.Ref(), client.RunOptions{})
	check(t, err)

	select {
	case body := <-posts:
		for _, want := range []string{"Job default/broken failed", "https://jobs.invalid/v1/runs/" + string(run.ID), `"trouble":"failed"`} {
			if !strings.Contains(body, want) {
				t.Errorf("the alert lacks %s: %s", want, body)
			}
		}
	case <-time.After(time.Minute):
		t.Fatal("no alert came")
	}
	open, err := client.Collect(c.Incidents(t.Context(), ""), 0)
	if err != nil || len(open) != 1 || open[0].Run != run.ID {
		t.Errorf("the open incidents are %v, %v", open, err)
	}
}

func TestABadPublicURLIsRefused(t *testing.T) {
	for _, text := range []string{"jobs.invalid", "ftp://jobs.invalid", "https://me:pw@jobs.invalid", "https://jobs.invalid/?a"} {
		if _, err := Start(t.Context(), Config{Data: t.TempDir(), Listen: "127.0.0.1:0", PublicURL: text}); !errPublicURL.Matches(err) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
