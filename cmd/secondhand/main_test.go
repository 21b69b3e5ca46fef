package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// takeHold is how soon a change must govern the fires.
const takeHold = 2 * time.Second

func TestJobsFireAndFollowTheirChanges(t *testing.T) {
	m := newMachine(t)
	srv := m.serve()
	const file = `jobs:
  - name: edited
    schedule: "* * * * * ?"
    overlap: queue
    http:
      url: URL/old
  - name: paused
    schedule: "* * * * * ?"
    http:
      url: URL/
  - name: manual
    http:
      url: URL/manual
`
	m.write(strings.Replace(file, "URL/manual", "ftp://files", 1))
	out, err := m.command("job", "apply", "-f", "jobs.yaml").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "jobs.yaml: line 13: jobs[2].http.url") || m.run("job list --json") != "[]\n" {
		t.Fatalf("a file with one bad job gave %v, %s and left %s", err, out, m.run("job list"))
	}

	m.write(file)
	m.run("job apply -f jobs.yaml")
	first := m.awaitFire("paused", time.Time{})
	verifier, err := webhooks.NewWebhook(strings.TrimSpace(m.run("signing-key get")))
	m.check(err)
	m.check(verifier.Verify(first.body, first.header))

	m.run("job pause paused")
	beforeEdit := time.Now()
	m.run("job edit edited --url " + m.receiver + "/new")
	held := time.Now().Add(takeHold)
	m.run("job run manual --wait --params hello")
	if calls := m.callsOf("manual"); len(calls) != 1 || string(calls[0].body) != "hello" {
		t.Errorf("run now made the calls %+v", calls)
	}
	m.awaitFire("edited", held.Add(time.Second))
	m.run("job pause edited")
	time.Sleep(takeHold)
	for _, c := range m.callsOf("edited") {
		if c.planned.Before(beforeEdit) && c.path != "/old" || c.planned.After(held) && c.path != "/new" {
			t.Errorf("the fire of %s called %s; the edit began at %s", c.planned, c.path, beforeEdit)
		}
	}
	for _, c := range m.callsOf("paused") {
		if c.planned.After(held) {
			t.Errorf("a paused job fired at %s", c.planned)
		}
	}

	m.expectEverySecond("edited")
	m.await("the report to count every call", func() bool {
		succeeded := 0
		for _, day := range result[[]job.DayReport](m, "report") {
			succeeded += day.Succeeded
		}
		return succeeded == len(m.callsOf("edited"))+len(m.callsOf("paused"))+1
	})
	srv.expectQuiet()
}

// expectEverySecond checks that a job was called once for each second of an unbroken span, and that its runs say so.
func (m *machine) expectEverySecond(name string) {
	m.Helper()
	runs, calls := m.settledRuns(name), m.callsOf(name)
	for len(runs) > 0 && runs[0].Reason == job.ReasonPaused {
		runs = runs[1:]
	}
	if len(runs) != len(calls) {
		m.Fatalf("%d calls, and these runs:\n%s", len(calls), m.run("run list --job "+name))
	}
	for i, c := range calls {
		r, want := runs[len(runs)-1-i], calls[0].planned.Add(time.Duration(i)*time.Second)
		if !c.planned.Equal(want) || !r.PlannedAt.Equal(want) || r.State != job.Succeeded || c.header.Get("Secondhand-Run") != string(r.ID) {
			m.Errorf("call %d was for %s with the run %+v, want a success for %s", i, c.planned, r, want)
		}
	}
}

// expectQuiet checks that successes logged nothing, and that no secret was printed.
func (s server) expectQuiet() {
	out := s.output()
	if !strings.HasSuffix(out, "job list\n") {
		s.m.Errorf("the server printed more than its addresses")
	}
	for _, name := range []string{"api-key", "admin-password"} {
		path := filepath.Join("srv", "data", name)
		secret, err := os.ReadFile(filepath.Join(s.m.home, path))
		s.m.check(err)
		if !strings.Contains(out, path) || strings.Contains(out, strings.TrimSpace(string(secret))) {
			s.m.Errorf("the server should print where %s is, and not what it holds", name)
		}
	}
}

func TestADrainAndARestartLoseAndDoubleNothing(t *testing.T) {
	m := newMachine(t)
	srv := m.serve()
	m.run("job create tick --overlap queue --url "+m.receiver, "--schedule", "* * * * * ?")
	m.run("job create long --url " + m.receiver + "/hold")
	m.run("job run long")
	m.awaitFire("long", time.Time{})
	m.awaitFire("tick", time.Time{})

	srv.terminate()
	m.expectNoServer()
	time.Sleep(2500 * time.Millisecond) // fires fall due while the call is held
	m.release()
	m.check(srv.cmd.Wait())

	m.serve()
	m.awaitFire("tick", time.Now().Add(time.Second))
	m.run("job pause tick")
	time.Sleep(takeHold)
	m.expectEverySecond("tick")
	if runs := m.settledRuns("long"); len(runs) != 1 || runs[0].State != job.Succeeded || len(m.callsOf("long")) != 1 {
		t.Errorf("the call that was running became %+v", runs)
	}
}

func TestASecondSignalInterruptsCallsAndRecordsThem(t *testing.T) {
	m := newMachine(t)
	srv := m.serve()
	m.run("job create long --retries 0 --timeout 10m --url " + m.receiver + "/hold")
	m.run("job run long")
	m.awaitFire("long", time.Time{})
	srv.terminate()
	m.check(srv.cmd.Process.Signal(os.Interrupt))
	impatient := time.AfterFunc(20*time.Second, func() { _ = srv.cmd.Process.Kill() })
	defer impatient.Stop()
	m.check(srv.cmd.Wait())

	m.serve()
	if runs := result[[]job.Run](m, "run list --job long"); len(runs) != 1 || runs[0].State != job.Failed {
		t.Errorf("the interrupted call became %+v", runs)
	}
}

func TestTheDemoShowsFiresAndAKilledServerIsForgotten(t *testing.T) {
	m := newMachine(t)
	srv := m.serve("--demo")
	srv.awaitOutput("fired demo-heartbeat")
	m.check(srv.cmd.Process.Kill())
	_ = srv.cmd.Wait()
	m.expectNoServer()
}

// expectNoServer checks that commands do not try a port that the server has given up.
func (m *machine) expectNoServer() {
	m.Helper()
	if out, err := m.command("job", "list").CombinedOutput(); err == nil || !strings.Contains(string(out), "no server of yours") {
		m.Errorf("got %v: %s", err, out)
	}
}
