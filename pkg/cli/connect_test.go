package cli_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (s shell) noteFiles(pattern string) []string {
	files, err := filepath.Glob(filepath.Join(s.vars["HOME"], ".local/state/secondhand/servers", pattern))
	if err != nil {
		s.t.Fatal(err)
	}
	return files
}

func TestALocalServerNeedsNoKey(t *testing.T) {
	s := newShell(t)
	s.fails(1, "secondhand serve", "job list")
	server := s.serve()
	s.ok("default", "group list")
	for _, url := range []string{server.URL, server.URL + "/", strings.Replace(server.URL, "127.0.0.1", "localhost", 1)} {
		s.with("SECONDHAND_URL", url).ok("default", "group list")
	}
	s.with("SECONDHAND_API_KEY", "wrong").fails(1, "unknown, revoked or expired", "group list")
	s.with("SECONDHAND_URL", "127.0.0.1:1").fails(1, "SECONDHAND_URL: the server's address", "group list")
	if info, err := os.Stat(s.noteFiles("*.json")[0]); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the note is %v, %v; want mode 0600", info, err)
	}

	server.stop()
	if left := s.noteFiles("*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	s.with("SECONDHAND_URL", server.URL).with("SECONDHAND_API_KEY", "k").fails(1, "no answer from "+server.URL+":", "key create k --grant viewer")
}

func TestAKeyFromTheServersEnvironmentIsFoundToo(t *testing.T) {
	s := newShell(t)
	s.with("SECONDHAND_API_KEY", "chosen-by-the-deployer").serve()
	s.ok("default", "group list")
}

func TestSeveralServersAreListed(t *testing.T) {
	s := newShell(t)
	one := s.serve()
	s.serve("--data", one.Data)
	s.ok("created", "group create in-one") // two processes on one folder are one scheduler
	two := s.serve()
	if text := s.fails(1, one.URL, "group list"); !strings.Contains(text, two.URL+" has its data in "+two.Data) {
		t.Errorf("the second server is missing from:\n%s", text)
	}
	s.with("SECONDHAND_URL", one.URL).ok("in-one", "group list")
	s.with("SECONDHAND_URL", two.URL).fails(1, "in-one", "group delete in-one")
}

func TestTheLocalKeyGoesNowhereElse(t *testing.T) {
	s := newShell(t)
	trap := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another server was sent %s", r.URL) })
	other := httptest.NewServer(trap)
	defer other.Close()
	server := s.serve()
	for _, url := range []string{other.URL, server.URL + "/proxy", strings.Replace(server.URL, "http:", "https:", 1)} {
		s.with("SECONDHAND_URL", url).fails(1, "set SECONDHAND_API_KEY", "job list")
	}

	// A killed server leaves its note, and something else takes its port.
	path := s.noteFiles("*.json")[0]
	note, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	server.stop()
	listener, err := net.Listen("tcp", strings.TrimPrefix(server.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	successor := &httptest.Server{Listener: listener, Config: &http.Server{Handler: trap}}
	successor.Start()
	defer successor.Close()
	if err := os.WriteFile(path, note, 0o600); err != nil {
		t.Fatal(err)
	}
	s.fails(1, "no server of yours", "job list")
	if left := s.noteFiles("*"); len(left) > 0 {
		t.Errorf("the stale note stays: %v", left)
	}
}

func TestServeNeedsNoHome(t *testing.T) {
	s := newShell(t).with("HOME", "").with("SECONDHAND_API_KEY", "chosen-by-the-deployer")
	s.with("SECONDHAND_URL", s.serve().URL).ok("default", "group list")
}
