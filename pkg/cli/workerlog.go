package cli

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// workerLog prints what a run's handlers logged, each part once.
type workerLog struct {
	*app
	// chunk, if set, is the only one to print.
	chunk *int64
	// printed counts each try's parts, and last is the try whose heading stands.
	printed map[work.Lease]int
	last    work.Lease
}

func (a *app) printWorkerLog(ctx context.Context, c *client.Client, r job.Run, chunk *int64, follow bool) error {
	log := workerLog{app: a, chunk: chunk, printed: map[work.Lease]int{}}
	for {
		began, last := time.Now(), !follow || r.State.Final()
		if err := log.pass(ctx, c, r.ID); last || err != nil && !isNotFound(err) {
			return err
		}
		// Any chunk may add to its log, so each pass reads it all. A long one earns the server a long rest.
		err := sleep(ctx, max(logPoll, 4*time.Since(began)))
		if err == nil {
			r, err = c.Run(ctx, r.ID)
		}
		if err != nil {
			return err
		}
	}
}

func (l *workerLog) pass(ctx context.Context, c *client.Client, id job.RunID) error {
	var try work.Lease
	var count int
	for part, err := range c.WorkerLogs(ctx, id) {
		if err != nil || l.chunk != nil && part.Chunk > *l.chunk {
			return err
		}
		if of := (work.Lease{Chunk: part.Chunk, Try: part.Try}); of != try {
			try, count = of, 0
		}
		if count++; count <= l.printed[try] || l.chunk != nil && part.Chunk != *l.chunk {
			continue
		}
		if !l.json && try != l.last {
			(&page{l.Stdout}).linef("==> chunk %s, try %d <==", chunkName(try.Chunk), try.Try)
		}
		l.printed[try], l.last = count, try
		if err := l.showText(part, part.Text); err != nil {
			return err
		}
	}
	return nil
}
