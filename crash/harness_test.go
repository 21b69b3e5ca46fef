//go:build crash

// Package crash puts the real binary through kills, a full disk, a second process and hanging targets,
// and then accounts for every fire. It needs Linux; run it with make test-crash.
package crash

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
)

// patience bounds every wait. Only a fault should reach it, however slow the machine.
const patience = 6 * time.Minute

var binary = flag.String("binary", "", "the program to test; the default is to build it")

func TestMain(m *testing.M) {
	flag.Parse()
	if *binary == "" {
		folder, err := os.MkdirTemp("", "secondhand-crash")
		if err != nil {
			log.Fatal(err)
		}
		defer os.RemoveAll(folder)
		*binary = filepath.Join(folder, "secondhand")
		if out, err := exec.Command("go", "build", "-o", *binary, "../cmd/secondhand").CombinedOutput(); err != nil {
			log.Panicf("build the program: %v\n%s", err, out)
		}
	}
	m.Run()
}

// site is a data folder, the receiver that its jobs call, and what was asked of its servers.
type site struct {
	*testing.T
	data, key string
	receiver  *receiver
	// current is the server that requests go to.
	current atomic.Pointer[server]
	plan    plan
	acks    acks
}

func newSite(t *testing.T, folder string) *site {
	return &site{T: t, data: filepath.Join(folder, "data"), key: access.GenerateRoot().APIKey, receiver: newReceiver(t)}
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) api() *client.Client { return s.current.Load().client }

// eventually reports whether done came true within our patience.
func eventually(interval time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(interval) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (s *site) await(what string, done func() bool) {
	s.Helper()
	if !eventually(200*time.Millisecond, done) {
		s.Fatalf("gave up waiting for %s; the server's log ends:\n%s", what, s.current.Load().tail())
	}
}

// server is one process.
type server struct {
	site *site
	cmd  *exec.Cmd
	log  string
	// ready is closed once url and client are set.
	ready  chan struct{}
	url    string
	client *client.Client
	// life ends when the process has.
	life context.Context
}

// launch starts a process, and does not wait for it to be ready.
func (s *site) launch() *server {
	s.Helper()
	home := s.TempDir()
	p := &server{site: s, log: filepath.Join(home, "log"), ready: make(chan struct{})}
	p.cmd = exec.Command(*binary, "serve", "--json", "--data", s.data, "--listen", "127.0.0.1:0")
	p.cmd.Env = []string{"HOME=" + home, "SECONDHAND_API_KEY=" + s.key}
	stderr, err := os.Create(p.log)
	s.check(err)
	defer stderr.Close()
	p.cmd.Stderr = stderr
	stdout, err := p.cmd.StdoutPipe()
	s.check(err)
	s.check(p.cmd.Start())

	var ended context.CancelFunc
	p.life, ended = context.WithCancel(context.Background())
	go func() {
		defer ended()
		var address struct{ URL string }
		err := json.NewDecoder(stdout).Decode(&address)
		if err == nil {
			p.url = address.URL
			p.client, err = client.New(client.Config{URL: address.URL, Token: s.key})
		}
		if err == nil {
			s.current.Store(p)
			close(p.ready)
		}
		_ = p.cmd.Wait() // ProcessState says how it ended
	}()
	s.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.life.Done()
	})
	return p
}

// started waits until the process is ready or has ended, and reports which.
func (p *server) started() bool {
	p.site.Helper()
	select {
	case <-p.ready:
		return true
	case <-p.life.Done():
	case <-time.After(patience):
		p.site.Fatalf("the server neither started nor ended; its log ends:\n%s", p.tail())
	}
	return false
}

func (p *server) awaitReady() *server {
	p.site.Helper()
	if !p.started() {
		p.site.Fatalf("the server did not start (%s); its log ends:\n%s", p.cmd.ProcessState, p.tail())
	}
	return p
}

// kill sends SIGKILL, and fails the test if the process had ended by itself.
func (p *server) kill() {
	p.site.Helper()
	_ = p.cmd.Process.Kill()
	if <-p.life.Done(); p.cmd.ProcessState.Exited() {
		p.site.Fatalf("the server ended by itself (%s); its log ends:\n%s", p.cmd.ProcessState, p.tail())
	}
}

func (p *server) logLines() []string {
	text, err := os.ReadFile(p.log)
	p.site.check(err)
	return slices.Collect(strings.Lines(string(text)))
}

func (p *server) tail() string {
	lines := p.logLines()
	return strings.Join(lines[max(len(lines)-15, 0):], "")
}

// spread describes some durations.
func spread(spans []time.Duration) string {
	if len(spans) == 0 {
		return "none"
	}
	slices.Sort(spans)
	at := func(percent int) time.Duration { return spans[(len(spans)-1)*percent/100].Round(time.Millisecond) }
	return fmt.Sprintf("median %s, p99 %s, most %s (of %d)", at(50), at(99), at(100), len(spans))
}
