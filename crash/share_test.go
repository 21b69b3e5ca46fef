//go:build crash

package crash

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestTwoProcessesShareTheWorkAndCoverForEachOther(t *testing.T) {
	t.Parallel()
	s := newSite(t, t.TempDir())
	// They race to make the data folder.
	victim, survivor := s.launch(), s.launch()
	survivor.awaitReady()
	s.current.Store(victim.awaitReady())
	s.startLoad(mixedLoad(200))
	stopWriter := s.startWriter()
	s.awaitWrites()

	owners := map[uint16]*server{}
	var made map[*server]int
	shared := eventually(250*time.Millisecond, func() bool {
		for _, p := range []*server{victim, survivor} {
			for _, port := range p.ports() {
				owners[port] = p
			}
		}
		made = map[*server]int{}
		calls := s.receiver.calls()
		for _, c := range calls {
			made[owners[c.port]]++
		}
		return min(made[victim], made[survivor]) >= max(len(calls)/5, 500)
	})
	t.Logf("the processes made %d and %d calls; %d more are of unknown origin", made[victim], made[survivor], made[nil])
	if !shared {
		t.Error("each should have made a fifth")
	}

	victim.kill()
	killed := time.Now()
	s.current.Store(survivor)
	s.awaitWrites()
	s.awaitFiring()
	stopWriter()
	s.audit().logRecovery(s, killed)
}

// ports returns the local ports of the process's open IPv4 connections.
func (p *server) ports() (ports []uint16) {
	folder := fmt.Sprint("/proc/", p.cmd.Process.Pid)
	files, err := os.ReadDir(filepath.Join(folder, "fd"))
	p.site.check(err)
	open := map[string]bool{}
	for _, file := range files {
		if link, err := os.Readlink(filepath.Join(folder, "fd", file.Name())); err == nil {
			open[link] = true
		}
	}
	table, err := os.ReadFile(filepath.Join(folder, "net", "tcp"))
	p.site.check(err)
	for line := range strings.Lines(string(table)) {
		// The second field is the local ADDRESS:PORT in hex, and the tenth the socket's inode.
		if fields := strings.Fields(line); open["socket:["+fields[9]+"]"] {
			_, hex, _ := strings.Cut(fields[1], ":")
			port, err := strconv.ParseUint(hex, 16, 16)
			p.site.check(err)
			ports = append(ports, uint16(port))
		}
	}
	return ports
}
