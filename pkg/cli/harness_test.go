package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/cli"
)

// shell is a user's terminal.
type shell struct {
	t     *testing.T
	vars  map[string]string
	stdin string
}

func newShell(t *testing.T) shell {
	t.Parallel()
	return shell{t: t, vars: map[string]string{"HOME": t.TempDir()}}
}

func (s shell) with(name, value string) shell {
	s.vars = maps.Clone(s.vars)
	s.vars[name] = value
	return s
}

func (s shell) piping(text string) shell {
	s.stdin = text
	return s
}

func (s shell) env(stdout, stderr io.Writer) cli.Env {
	return cli.Env{Stdin: strings.NewReader(s.stdin), Stdout: stdout, Stderr: stderr,
		Getenv: func(name string) string { return s.vars[name] }, Zone: time.FixedZone("CET", 3600)}
}

// run splits line at spaces, and adds the further arguments as they are.
func (s shell) run(line string, more ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	code = cli.Run(s.t.Context(), append(strings.Fields(line), more...), s.env(&out, &errs))
	return out.String(), errs.String(), code
}

// ok runs a command that must succeed and print want.
func (s shell) ok(want, line string, more ...string) string {
	s.t.Helper()
	stdout, stderr, code := s.run(line, more...)
	if code != 0 || !strings.Contains(stdout, want) {
		s.t.Fatalf("%s %q exited %d, want 0 and %q:\n%s%s", line, more, code, want, stdout, stderr)
	}
	return stdout
}

// fails runs a command that must exit with a code and complain of want.
func (s shell) fails(wantCode int, want, line string, more ...string) string {
	s.t.Helper()
	stdout, stderr, code := s.run(line, more...)
	if code != wantCode || !strings.Contains(stderr, want) {
		s.t.Fatalf("%s %q exited %d, want %d and %q:\n%s%s", line, more, code, wantCode, want, stdout, stderr)
	}
	return stderr
}

func result[T any](s shell, line string, more ...string) (value T) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.ok("", line+" --json", more...)), &value); err != nil {
		s.t.Fatalf("%s: %v", line, err)
	}
	return value
}

type served struct {
	URL, Data string
	stop      func()
}

// serve runs a server until it is stopped or the test ends.
func (s shell) serve(flags ...string) served {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	out, stdout := io.Pipe()
	exited := make(chan int)
	args := append([]string{"serve", "--json", "--data", s.t.TempDir(), "--listen", "127.0.0.1:0"}, flags...)
	go func() {
		code := cli.Run(ctx, args, s.env(stdout, s.t.Output()))
		stdout.Close()
		exited <- code
	}()
	server := served{stop: sync.OnceFunc(func() {
		cancel()
		if code := <-exited; code != 0 {
			s.t.Errorf("serve exited %d", code)
		}
	})}
	s.t.Cleanup(server.stop)
	if err := json.NewDecoder(out).Decode(&server); err != nil {
		s.t.Fatalf("serve printed no address: %v", err)
	}
	out.Close()
	return server
}
