package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// asProgram makes the test binary the program itself, which saves building it.
const asProgram = "SECONDHAND_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// machine is a user with a home, a server and a receiver.
type machine struct {
	*testing.T
	home, receiver string
	// release lets the calls of /hold return.
	release func()

	mu    sync.Mutex
	calls []call
}

type call struct {
	job, path   string
	planned, at time.Time
	header      http.Header
	body        []byte
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	held := make(chan struct{})
	m := &machine{T: t, home: t.TempDir(), release: sync.OnceFunc(func() { close(held) })}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := call{job: r.Header.Get("Secondhand-Job"), path: r.URL.Path, at: time.Now(), header: r.Header}
		c.body, _ = io.ReadAll(r.Body)
		c.planned, _ = time.Parse(time.RFC3339, r.Header.Get("Secondhand-Planned-At"))
		if c.planned.IsZero() || c.at.Before(c.planned) {
			t.Errorf("%s was called at %s for %s", c.job, c.at, c.planned)
		}
		m.mu.Lock()
		m.calls = append(m.calls, c)
		m.mu.Unlock()
		switch c.path {
		case "/hold":
			<-held
		case "/fail":
			w.WriteHeader(http.StatusInternalServerError)
		case "/accept":
			w.WriteHeader(http.StatusAccepted)
		case "/echo":
			_, _ = w.Write(c.body)
		}
	}))
	t.Cleanup(receiver.Close)
	t.Cleanup(m.release)
	m.receiver = receiver.URL
	return m
}

func (m *machine) check(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	m.check(err)
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Env = m.home, []string{asProgram + "=1", "HOME=" + m.home, "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + m.home}
	return cmd
}

// run runs a command that must succeed.
func (m *machine) run(line string, more ...string) string {
	m.Helper()
	cmd := m.command(append(strings.Fields(line), more...)...)
	cmd.Stderr = m.Output()
	out, err := cmd.Output()
	if err != nil {
		m.Fatalf("%s: %v\n%s", line, err, out)
	}
	return string(out)
}

func result[T any](m *machine, line string) (value T) {
	m.Helper()
	m.check(json.Unmarshal([]byte(m.run(line+" --json")), &value))
	return value
}

// write saves jobs.yaml, with the receiver's address for URL.
func (m *machine) write(text string) {
	m.check(os.WriteFile(filepath.Join(m.home, "jobs.yaml"), []byte(strings.ReplaceAll(text, "URL", m.receiver)), 0o600))
}

func (m *machine) await(what string, done func() bool) {
	m.Helper()
	for deadline := time.Now().Add(25 * time.Second); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (m *machine) callsOf(name string) []call {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.calls), func(c call) bool { return c.job != name })
}

// awaitFire returns a job's first call that was planned at t or later.
func (m *machine) awaitFire(name string, t time.Time) (found call) {
	m.Helper()
	m.await("a call of "+name, func() bool {
		return slices.ContainsFunc(m.callsOf(name), func(c call) bool { found = c; return !c.planned.Before(t) })
	})
	return found
}

// settledRuns returns a job's runs, once none is live.
func (m *machine) settledRuns(name string) (runs []job.Run) {
	m.Helper()
	m.await("the runs of "+name+" to end", func() bool {
		runs = result[[]job.Run](m, "run list --job "+name)
		return !slices.ContainsFunc(runs, func(r job.Run) bool { return !r.State.Final() })
	})
	return runs
}

type server struct {
	m   *machine
	cmd *exec.Cmd
	log string
}

// serve starts the server in a folder of its own, on a new port each time.
func (m *machine) serve(flags ...string) server {
	m.Helper()
	s := server{m, m.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...), filepath.Join(m.TempDir(), "log")}
	log, err := os.Create(s.log)
	m.check(err)
	defer log.Close()
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = filepath.Join(m.home, "srv"), log, log
	m.check(os.MkdirAll(s.cmd.Dir, 0o700))
	m.check(s.cmd.Start())
	m.Cleanup(func() {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		m.Log(s.output())
	})
	s.awaitOutput("job list\n")
	return s
}

func (s server) output() string {
	text, err := os.ReadFile(s.log)
	s.m.check(err)
	return string(text)
}

func (s server) awaitOutput(text string) {
	s.m.Helper()
	s.m.await("the server to print "+text, func() bool { return strings.Contains(s.output(), text) })
}

// terminate sends SIGTERM, and returns once the server has taken it.
func (s server) terminate() {
	s.m.check(s.cmd.Process.Signal(syscall.SIGTERM))
	s.awaitOutput("Stopping")
}
