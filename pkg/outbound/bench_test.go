//go:build unix

package outbound

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const receiverVariable = "SECONDHAND_TEST_RECEIVER"

// TestMain can act as the benchmark's receiver, a process of its own so that its CPU is not counted as the client's.
func TestMain(m *testing.M) {
	if os.Getenv(receiverVariable) == "" {
		os.Exit(m.Run())
	}
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived := time.Now().UnixNano()
		length, _ := time.ParseDuration(r.URL.RawQuery)
		time.Sleep(length)
		fmt.Fprint(w, arrived)
	}))
	fmt.Println(s.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startReceiver(b *testing.B) string {
	cmd := exec.CommandContext(b.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), receiverVariable+"=1")
	_, _ = cmd.StdinPipe() // it closes if this process dies, which ends the receiver
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		b.Fatal(err)
	}
	return strings.TrimSpace(line)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkBurst releases many calls to one host at once, and reports how long they took to arrive.
func BenchmarkBurst(b *testing.B) {
	for _, c := range []struct {
		calls  int
		length time.Duration
	}{{1000, 0}, {10_000, 0}, {1000, 50 * time.Millisecond}} {
		b.Run(fmt.Sprintf("%d_calls_of_%v", c.calls, c.length), func(b *testing.B) {
			to := parse(b, startReceiver(b)+"/?"+c.length.String())
			client := New(Options{AllowLoopback: true})
			defer client.Close()
			var dials atomic.Int32
			dial := client.pool.transport.DialContext
			client.pool.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				dials.Add(1)
				return dial(ctx, network, address)
			}
			var delays []time.Duration
			cpu := cpuTime(b)
			for b.Loop() {
				delays = append(delays, release(b, client, Request{Method: http.MethodPost, URL: to, Body: []byte("{}"), Keep: 100}, c.calls)...)
			}
			b.ReportMetric(float64((cpuTime(b)-cpu).Microseconds())/float64(len(delays)), "cpu-µs/call")
			slices.Sort(delays)
			b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(float64(dials.Load()), "conns")
		})
	}
}

func release(b *testing.B, client *Client, r Request, calls int) []time.Duration {
	delays, start := make([]time.Duration, calls), time.Now()
	var wg sync.WaitGroup
	for i := range delays {
		wg.Go(func() {
			resp, err := client.Send(b.Context(), r)
			if err != nil {
				b.Error(err)
			}
			arrived, _ := strconv.ParseInt(string(resp.Body), 10, 64)
			delays[i] = time.Unix(0, arrived).Sub(start)
		})
	}
	wg.Wait()
	return delays
}
