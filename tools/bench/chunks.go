package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const (
	emptyChunks, emptyLanes = 30_000, 250
	// Each worker gets the same number of waiting chunks, and a thread's items wait a fifth as long.
	waitingChunks, chunkWait = 80, 50 * time.Millisecond
	threadItems              = 200
)

type chunkReport struct {
	FirstChunkMillis float64 `json:"first_chunk_ms"`
	EmptyPerSecond   float64 `json:"empty_chunks_per_second"`
	OneWorker        float64 `json:"one_worker_chunks_per_second"`
	EightWorkers     float64 `json:"eight_workers_chunks_per_second"`
	OneThreadMillis  float64 `json:"one_thread_ms"`
	FourThreadMillis float64 `json:"four_threads_ms"`
	Rows             int     `json:"rows"`
	UploadMillis     float64 `json:"upload_ms"`
	CrowdMillis      float64 `json:"crowd_ms"`
	WorkerPeakMiB    int64   `json:"worker_peak_mib,omitempty"`
	ServerPeakMiB    int64   `json:"server_peak_mib,omitempty"`
}

func (r chunkReport) write(w io.Writer) error {
	memory := "not measured on this system"
	if r.ServerPeakMiB > 0 {
		memory = fmt.Sprintf("the worker's peak is %d MiB, and the server's %d MiB", r.WorkerPeakMiB, r.ServerPeakMiB)
	}
	_, err := fmt.Fprintf(w, `first    %.0f ms from the request to the handler, in a range of a billion
empty    %.0f chunks a second, all %d recorded
workers  eight are %.2f times as fast as one: %.1f against %.1f chunks a second
threads  four are %.2f times as fast as one: %.0f against %.0f ms
crowd    %d rows uploaded and checked in %.1f s, and handled in %.1f s; %s
`, r.FirstChunkMillis, r.EmptyPerSecond, emptyChunks, r.EightWorkers/r.OneWorker, r.EightWorkers, r.OneWorker,
		r.OneThreadMillis/r.FourThreadMillis, r.FourThreadMillis, r.OneThreadMillis, r.Rows, r.UploadMillis/1000, r.CrowdMillis/1000, memory)
	return err
}

// runChunks gives the ranges one server and the crowd another, whose peak memory is then the file's alone.
func runChunks(ctx context.Context, o options) (r chunkReport, err error) {
	if r.Rows = o.rows; r.Rows < 1 {
		return r, errors.New("need -rows of 1 or more")
	}
	err = withCrew(ctx, o, func(c *crew) error {
		for _, measure := range []func(context.Context, *chunkReport) error{c.firstChunk, c.empty, c.threads, c.scaling} {
			if err := measure(ctx, &r); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = withCrew(ctx, o, func(c *crew) error { return c.crowd(ctx, &r) })
	}
	return r, err
}

func (c *crew) firstChunk(ctx context.Context, r *chunkReport) error {
	id, asked, err := c.start(ctx, "billion", taskClock, 0, job.Kind{Range: &job.Range{Total: 1e9}})
	if err != nil {
		return err
	}
	clock, err := c.firstResult(ctx, id)
	if err != nil {
		return err
	}
	began, err := time.Parse(time.RFC3339Nano, clock)
	if err != nil {
		return err
	}
	r.FirstChunkMillis = millis(began.Sub(asked))
	if _, err := c.client.CancelRun(ctx, id); err != nil {
		return err
	}
	return c.awaitEnd(ctx, id, job.Canceled)
}

// timeRange runs a range to its end, and checks that each chunk has one record, of a success.
func (c *crew) timeRange(ctx context.Context, name string, wait time.Duration, kind job.Kind) (time.Duration, error) {
	id, took, err := c.time(ctx, name, taskWait, wait, kind)
	if err != nil {
		return 0, err
	}
	var recorded int64
	for try, err := range c.client.Tries(ctx, id, client.TryQuery{}) {
		if err != nil {
			return 0, err
		}
		if try.Chunk != recorded || try.Ending != job.EndSucceeded {
			return 0, fmt.Errorf("%s: %w: in place of chunk %d's success is %+v", name, errUnsound, recorded, try)
		}
		recorded++
	}
	if want := kind.Range.Total / kind.Range.Size; recorded != want {
		return 0, fmt.Errorf("%s: %w: %d of %d chunks are recorded", name, errUnsound, recorded, want)
	}
	return took, nil
}

func (c *crew) empty(ctx context.Context, r *chunkReport) error {
	took, err := c.timeRange(ctx, "empty", 0, job.Kind{Range: &job.Range{Total: emptyChunks, Size: 1}, Lanes: emptyLanes})
	r.EmptyPerSecond = emptyChunks / took.Seconds()
	return err
}

func (c *crew) threads(ctx context.Context, r *chunkReport) error {
	chunk := &job.Range{Total: threadItems, Size: threadItems}
	one, err := c.timeRange(ctx, "one-thread", chunkWait/5, job.Kind{Range: chunk})
	if err != nil {
		return err
	}
	four, err := c.timeRange(ctx, "four-threads", chunkWait/5, job.Kind{Range: chunk, Threads: 4})
	r.OneThreadMillis, r.FourThreadMillis = millis(one), millis(four)
	return err
}

func (c *crew) scaling(ctx context.Context, r *chunkReport) (err error) {
	rate := func(workers int) (float64, error) {
		if err := c.grow(ctx, workers); err != nil {
			return 0, err
		}
		total := int64(workers * waitingChunks)
		took, err := c.timeRange(ctx, fmt.Sprint("workers-", workers), chunkWait, job.Kind{Range: &job.Range{Total: total, Size: 1}})
		return float64(total) / took.Seconds(), err
	}
	if r.OneWorker, err = rate(1); err == nil {
		r.EightWorkers, err = rate(8)
	}
	return err
}

func (c *crew) crowd(ctx context.Context, r *chunkReport) error {
	people, err := os.Create(filepath.Join(c.data, "people.csv"))
	if err != nil {
		return err
	}
	defer people.Close()
	out := bufio.NewWriter(people)
	fmt.Fprintln(out, "userId,name,coupon")
	for row := range r.Rows {
		fmt.Fprintf(out, "%012d,Name %d,C%d\n", row, row, row%100)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	began := time.Now()
	file, err := c.client.UploadCrowd(ctx, job.DefaultGroup, people, wire.CrowdOptions{Name: "people.csv"})
	if err != nil {
		return err
	}
	r.UploadMillis = millis(time.Since(began))
	id, took, err := c.time(ctx, "crowd", taskIdle, 0, job.Kind{Crowd: &job.Crowd{File: file.Ref}})
	if err != nil {
		return err
	}
	status, err := c.client.Progress(ctx, id)
	if err != nil {
		return err
	}
	if status.Rows.Done != int64(r.Rows) {
		return fmt.Errorf("crowd: %w: %d of %d rows are done", errUnsound, status.Rows.Done, r.Rows)
	}
	worker, workerErr := usageOf(c.workers[0].Process)
	server, serverErr := usageOf(c.cmd.Process)
	r.CrowdMillis, r.WorkerPeakMiB, r.ServerPeakMiB = millis(took), worker.peakKiB>>10, server.peakKiB>>10
	return errors.Join(workerErr, serverErr)
}
