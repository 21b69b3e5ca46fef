//go:build unix

package shellworker_test

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/cli"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/embedded"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	asProgram = "SECONDHAND_TEST_AS_PROGRAM"
	key       = "a-key-that-no-command-may-ever-see"
	patience  = 30 * time.Second
)

// TestMain lets the test binary stand for the program, so that a worker is a real process.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(cli.Run(context.Background(), os.Args[1:], cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv, Zone: time.UTC}))
	}
	m.Run()
}

// site is a scheduler, and the folder in which its workers' commands run.
type site struct {
	*testing.T
	api      *client.Client
	url, dir string
}

func newSite(t *testing.T) site {
	t.Parallel()
	s := site{T: t, dir: t.TempDir()}
	server, err := embedded.Start(context.Background(), embedded.Config{Data: t.TempDir(), Listen: "127.0.0.1:0", Root: access.Root{APIKey: key, AdminPassword: key}, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	s.check(err)
	t.Cleanup(func() { s.check(server.Shutdown(context.Background())) })
	s.url = server.URL()
	s.api, err = client.New(client.Config{URL: s.url, Token: key})
	s.check(err)
	return s
}

func (s site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// worker starts a process whose one task, "task", runs script.
func (s site) worker(script, settings string, flags ...string) *exec.Cmd {
	path := filepath.Join(s.dir, "worker.yaml")
	text := settings + "\ntasks:\n  task:\n    env: {OWN: mine}\n    run: |\n      " + strings.ReplaceAll(script, "\n", "\n      ")
	s.check(os.WriteFile(path, []byte(text), 0o600))
	cmd := exec.Command(os.Args[0], append([]string{"worker", "--config", path}, flags...)...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "SECONDHAND_URL="+s.url, "SECONDHAND_API_KEY="+key, "TMPDIR="+s.dir)
	cmd.Stderr = s.Output()
	s.check(cmd.Start())
	s.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd
}

// start runs a job of the task, with no retries.
func (s site) start(d job.Definition, params string) job.RunID {
	s.Helper()
	d.Name, d.Worker, d.Retries = "报表", &job.Worker{Task: "task", Params: params}, new(0)
	_, err := s.api.PutJob(s.Context(), d, 0)
	s.check(err)
	run, err := s.api.RunNow(s.Context(), d.Ref(), client.RunOptions{})
	s.check(err)
	return run.ID
}

func (s site) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

// ended waits for a run, and returns its last attempt.
func (s site) ended(id job.RunID, want job.State) job.Attempt {
	s.Helper()
	var run job.Run
	s.await("the run to end", func() bool {
		var err error
		run, err = s.api.Run(s.Context(), id)
		s.check(err)
		return run.State.Final()
	})
	if run.State != want {
		s.Fatalf("the run became %+v, want %s", run, want)
	}
	return run.Attempts[len(run.Attempts)-1]
}

func (s site) file(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

// lingering is a command whose child holds a named pipe open for as long as it lives.
const lingering = "sleep 100 >pipe &\nwait"

// watchChild waits for lingering's child to start, and returns a wait for its end.
func (s site) watchChild(begin func()) (awaitDeath func()) {
	path := filepath.Join(s.dir, "pipe")
	s.check(syscall.Mkfifo(path, 0o600))
	begin()
	events := make(chan error, 2)
	go func() {
		pipe, err := os.Open(path)
		if events <- err; err == nil {
			defer pipe.Close()
			_, err = io.ReadAll(pipe)
			events <- err
		}
	}()
	next := func(what string) {
		s.Helper()
		select {
		case err := <-events:
			s.check(err)
		case <-time.After(patience):
			s.Fatalf("the command's child did not %s", what)
		}
	}
	next("start")
	return func() { next("die") }
}
