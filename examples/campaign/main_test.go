package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/embedded"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// The test program stands in for the example's, so that a worker is a process to kill.
func TestMain(m *testing.M) {
	if os.Getenv("CAMPAIGN_AS_PROGRAM") != "" {
		main()
		return
	}
	m.Run()
}

// Of the file's 5,000 rows, one in 500 has no receiver, and one in 250 has a receiver that the gateway refuses.
var wantRows = work.RowCounts{Total: 4990, Done: 4970, Failed: 20, Skipped: 10}

func receiver(row int) string {
	switch {
	case row%500 == 0:
		return ""
	case row%250 == 1:
		return fmt.Sprint("gone", row)
	}
	return fmt.Sprintf("%06d", row)
}

// campaign is a scheduler, a gateway and one run.
type campaign struct {
	*testing.T
	api *client.Client
	env []string
	run job.RunID
	// The gateway closes reached at its 1,200th call, and answers no more until goOn is called.
	reached chan struct{}
	goOn    func()

	mu             sync.Mutex
	calls, repeats int
	// sent holds each message by its key.
	sent map[string]string
}

func (c *campaign) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func start(t *testing.T) *campaign {
	t.Parallel()
	held, goOn := context.WithCancel(t.Context())
	c := &campaign{T: t, reached: make(chan struct{}), goOn: goOn, sent: map[string]string{}}
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, to, text := r.Header.Get("Idempotency-Key"), r.FormValue("to"), r.FormValue("text")
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.calls++; c.calls == 1200 {
			close(c.reached)
			<-held.Done()
		}
		switch {
		case to == "" || strings.HasPrefix(to, "gone"):
			http.Error(w, "no such number", http.StatusUnprocessableEntity)
		case c.sent[key] != "":
			c.repeats++
		default:
			c.sent[key] = to + ": " + text
		}
	}))
	t.Cleanup(gateway.Close)
	root := access.GenerateRoot()
	server, err := embedded.Start(t.Context(), embedded.Config{Data: t.TempDir(), Listen: "127.0.0.1:0", Root: root})
	c.check(err)
	t.Cleanup(func() { c.check(server.Shutdown(context.Background())) })
	c.api, err = secondhand.NewClient(server.URL(), root.APIKey)
	c.check(err)
	c.env = []string{"CAMPAIGN_AS_PROGRAM=1", "GATEWAY_URL=" + gateway.URL, "SECONDHAND_URL=" + server.URL(), "SECONDHAND_API_KEY=" + root.APIKey}

	file, path := []byte("userId,name,coupon\n"), filepath.Join(t.TempDir(), "people.csv")
	for row := range 5000 {
		file = fmt.Appendf(file, "%s,N%d,C%d\n", receiver(row), row, row%7)
	}
	c.check(os.WriteFile(path, file, 0o600))
	id, err := c.program(path).Output()
	c.check(err)
	c.run = job.RunID(strings.TrimSpace(string(id)))
	return c
}

func (c *campaign) program(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.Context(), os.Args[0], args...)
	cmd.Env, cmd.Stderr = c.env, c.Output()
	return cmd
}

func (c *campaign) addWorker() *os.Process {
	cmd := c.program()
	c.check(cmd.Start())
	c.Cleanup(func() { _ = cmd.Wait() })
	return cmd.Process
}

func (c *campaign) awaitRow1200() {
	select {
	case <-c.reached:
	case <-time.After(time.Minute):
		c.Fatal("the gateway did not get 1,200 calls")
	}
}

func (c *campaign) await(what string, done func(work.Status) bool) work.Status {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		status, err := c.api.Progress(c.Context(), c.run)
		c.check(err)
		if done(status) {
			return status
		}
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting for %s, at %+v", what, status)
		}
	}
}

// finish checks the accounts of the ended run, and returns how many messages the gateway dropped as repeats.
func (c *campaign) finish() int {
	run := job.Run{}
	status := c.await("the end", func(s work.Status) bool {
		var err error
		run, err = c.api.Run(c.Context(), c.run)
		c.check(err)
		return !s.Open && run.State.Final()
	})
	if *status.Rows != wantRows || run.State != job.Failed {
		c.Errorf("the run %s with the rows %+v, want a failure with %+v", run.State, *status.Rows, wantRows)
	}
	var report strings.Builder
	c.check(c.api.FailedRows(c.Context(), c.run, &report))
	if text := report.String(); strings.Count(text, "no such number") != 20 || strings.Count(text, "\n") != 1+20+10 {
		c.Errorf("the failed and skipped rows are\n%s", text)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	times := map[string]int{}
	for _, text := range c.sent {
		times[text]++
	}
	for row := range 5000 {
		want := fmt.Sprintf("%s: Hello N%d, your coupon is C%d.", receiver(row), row, row%7)
		if strings.HasPrefix(want, "0") && times[want] != 1 {
			c.Fatalf("%q was sent %d times", want, times[want])
		}
	}
	return c.repeats
}

func TestAKilledWorkerLosesNoRow(t *testing.T) {
	c := start(t)
	first := c.addWorker()
	c.awaitRow1200()
	c.check(first.Kill())
	c.goOn()
	c.addWorker()
	if repeats := c.finish(); repeats == 0 || repeats > 1200 {
		t.Errorf("%d rows were repeated, want only those of the batches in flight", repeats)
	}
}

func TestAPauseLosesAndRepeatsNoRow(t *testing.T) {
	c := start(t)
	c.addWorker()
	c.awaitRow1200()
	pause := func(on bool) {
		_, err := c.api.Steer(t.Context(), c.run, work.Steering{Paused: &on})
		c.check(err)
	}
	pause(true)
	c.goOn()
	idle := func(s work.Status) bool { return len(s.Running) == 0 }
	before := *c.await("the batches in flight", idle).Rows
	time.Sleep(time.Second)
	if after := *c.await("a look", idle).Rows; after != before || after.Done > 3000 {
		t.Errorf("while paused, the rows went from %+v to %+v", before, after)
	}
	pause(false)
	if repeats := c.finish(); repeats != 0 {
		t.Errorf("%d rows were repeated", repeats)
	}
}
