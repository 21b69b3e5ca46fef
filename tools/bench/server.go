package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
)

// server is the process under test.
type server struct {
	cmd    *exec.Cmd
	client *client.Client
	// ready is the time from its start to its first healthy answer.
	ready time.Duration
	// workerEnv leads a worker to it.
	workerEnv []string
}

func startServer(ctx context.Context, binary, data string) (*server, error) {
	key := access.GenerateRoot().APIKey
	s := &server{cmd: exec.Command(binary, "serve", "--json", "--data", data, "--listen", "127.0.0.1:0")}
	// A state folder of its own keeps the user's commands from finding this server.
	s.cmd.Env = append(os.Environ(), "SECONDHAND_API_KEY="+key, "XDG_STATE_HOME="+data)
	s.cmd.Stderr = os.Stderr
	out, err := s.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	var address struct{ URL string }
	if err = json.NewDecoder(out).Decode(&address); err == nil {
		s.client, err = client.New(client.Config{URL: address.URL, Token: key})
	}
	if err == nil {
		err = s.client.Health(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", binary, err), s.stop())
	}
	s.ready = time.Since(began)
	s.workerEnv = []string{"SECONDHAND_URL=" + address.URL, "SECONDHAND_API_KEY=" + key}
	return s, nil
}

func (s *server) stop() error {
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // if it has already gone, Wait says how
	if err := s.cmd.Wait(); err != nil {
		return fmt.Errorf("the server: %w", err)
	}
	return nil
}

type usage struct {
	cpu                  time.Duration
	residentKiB, peakKiB int64
}

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

var memoryLines = regexp.MustCompile(`VmHWM:\s+(\d+) kB\s+VmRSS:\s+(\d+) kB`)

func (s *server) usageAt(ctx context.Context, t time.Time) (usage, error) {
	if err := sleep(ctx, time.Until(t)); err != nil {
		return usage{}, err
	}
	return usageOf(s.cmd.Process)
}

// usageOf reads a process's usage from Linux's /proc. Elsewhere it is zero.
func usageOf(p *os.Process) (usage, error) {
	if runtime.GOOS != "linux" {
		return usage{}, nil
	}
	folder := fmt.Sprintf("/proc/%d/", p.Pid)
	stat, statErr := os.ReadFile(folder + "stat")
	status, statusErr := os.ReadFile(folder + "status")
	memory := memoryLines.FindStringSubmatch(string(status))
	if memory == nil || statErr != nil {
		return usage{}, errors.Join(errors.New("the process is no longer running"), statErr, statusErr)
	}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	}
	// proc(5) numbers utime 14 and stime 15; field 3 is the first after the name.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	return usage{cpu: time.Duration(number(fields[14-3])+number(fields[15-3])) * clockTick, peakKiB: number(memory[1]), residentKiB: number(memory[2])}, nil
}
