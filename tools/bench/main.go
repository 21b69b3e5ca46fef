// Command bench measures how punctually the real binary fires HTTP jobs, or with -chunks how fast workers get through big jobs.
// It exits 1 if a fire or chunk was missed, doubled, early or not recorded, and 2 if it could not measure.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
)

// applyBatch keeps each request well within the API's limits.
const applyBatch = 5000

type options struct {
	binary, dir           string
	rate, period, history int
	rows                  int
	burst, json, chunks   bool
	warm, duration, grace time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "bin/secondhand", "the program to measure")
	flag.StringVar(&o.dir, "dir", "", "where to make the temporary data folder (default the system's, which may not be a disk)")
	flag.IntVar(&o.rate, "rate", 1000, "fires a second, on average; there are rate × period jobs")
	flag.IntVar(&o.period, "period", 5, "seconds between a job's fires; it must divide 60")
	flag.IntVar(&o.history, "history", 0, "past runs of the same jobs to store first")
	flag.BoolVar(&o.burst, "burst", false, "all jobs fall due in the same second, not spread over the period")
	flag.DurationVar(&o.warm, "warm", 5*time.Second, "time to let pass before measuring")
	flag.DurationVar(&o.duration, "duration", time.Minute, "time to measure")
	flag.DurationVar(&o.grace, "grace", 30*time.Second, "how long to wait for late calls, and then for their records")
	flag.BoolVar(&o.json, "json", false, "print JSON")
	flag.BoolVar(&o.chunks, "chunks", false, "measure ranges and a crowd file on workers, in place of fires")
	flag.IntVar(&o.rows, "rows", 1_000_000, "rows in the crowd file of -chunks")
	worker := flag.Bool("worker", false, "be one of the workers that -chunks starts")
	flag.Parse()

	var err error
	if *worker {
		err = beWorker()
	} else {
		err = bench(o)
	}
	if err != nil {
		log.Println(err)
		if errors.Is(err, errUnsound) {
			os.Exit(1)
		}
		os.Exit(2)
	}
}

var errUnsound = errors.New("the work is not accounted for")

func bench(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	show := func(r interface{ write(io.Writer) error }, err error) error {
		switch {
		case err != nil:
			return err
		case o.json:
			return json.NewEncoder(os.Stdout).Encode(r)
		}
		return r.write(os.Stdout)
	}
	if o.chunks {
		return show(runChunks(ctx, o))
	}
	r, err := run(ctx, o)
	if err = show(r, err); err == nil && !r.sound() {
		return errUnsound
	}
	return err
}

func run(ctx context.Context, o options) (r report, err error) {
	if o.rate < 1 || o.period < 1 || 60%o.period != 0 || o.warm < 0 || o.duration < time.Duration(o.period)*time.Second {
		return r, errors.New("need a -rate of 1 or more, a -period that divides 60, and a -duration of at least one period")
	}
	data, err := os.MkdirTemp(o.dir, "secondhand-bench-")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(data)
	if o.history > 0 {
		if err := seedHistory(ctx, data, newLoad(o, time.Now()), o.history); err != nil {
			return r, fmt.Errorf("store the history: %w", err)
		}
	}
	calls, err := startReceiver()
	if err != nil {
		return r, err
	}
	defer calls.server.Close()
	srv, err := startServer(ctx, o.binary, data)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, srv.stop()) }()

	l := newLoad(o, time.Now())
	began := time.Now()
	if err := l.apply(ctx, srv.client, calls.url); err != nil {
		return r, err
	}
	applied := time.Since(began)
	if time.Now().Unix() >= l.start {
		return r, fmt.Errorf("applying %d jobs took %s, which ran past their start", l.jobs, applied)
	}
	log.Printf("applied %d jobs in %s; they fire from %s to %s", l.jobs, applied.Round(time.Millisecond), time.Unix(l.start, 0).Format(time.TimeOnly), time.Unix(l.end, 0).Format(time.TimeOnly))

	if r, err = measure(ctx, l, srv, calls, o.grace); err != nil {
		return r, err
	}
	r.ReadyMillis, r.ApplyMillis = millis(srv.ready), millis(applied)
	return r, nil
}

func measure(ctx context.Context, l load, srv *server, calls *receiver, grace time.Duration) (r report, err error) {
	before, err := srv.usageAt(ctx, time.Unix(l.measured, 0).Add(-claimLead))
	if err != nil {
		return r, err
	}
	after, err := srv.usageAt(ctx, time.Unix(l.end, 0))
	if err != nil {
		return r, err
	}
	if err := poll(ctx, grace, func() (bool, error) { return calls.count() >= l.due(l.start), nil }); err != nil {
		return r, err
	}
	var records audit
	if err := poll(ctx, grace, func() (complete bool, err error) {
		records, err = l.audit(ctx, srv.client, calls.arrivals())
		return records.Unrecorded == 0 && records.Reported == l.due(l.start), err
	}); err != nil {
		return r, err
	}
	r = l.judge(calls.arrivals())
	r.audit = records
	r.CPUMicrosPerFire = (after.cpu - before.cpu).Microseconds() / int64(l.due(l.measured))
	r.MemoryMiB, r.PeakMemoryMiB = after.residentKiB>>10, after.peakKiB>>10
	return r, nil
}

// claimLead starts the CPU count just before the first measured second, whose runs are claimed ahead of it.
const claimLead = 500 * time.Millisecond

func (l load) apply(ctx context.Context, c *client.Client, url string) error {
	for batch := range slices.Chunk(l.definitions(url), applyBatch) {
		if _, err := c.Apply(ctx, batch, false); err != nil {
			return fmt.Errorf("apply the jobs: %w", err)
		}
	}
	return nil
}

// poll waits until done, or for the limit, whose passing is no error.
func poll(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(limit); ; {
		if ok, err := done(); ok || err != nil || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
