package main

import (
	"context"
	"errors"
	"log"
	"path/filepath"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/embedded"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/sqlite"
)

// unchecked stands in for the targets while seeding, which calls none.
type unchecked struct{ engine.Targets }

func (unchecked) Check(context.Context, job.Definition) error { return nil }

// seedHistory creates the load's jobs, unscheduled, and gives them about the given number of past runs in all.
func seedHistory(ctx context.Context, data string, l load, runs int) (err error) {
	began := time.Now()
	db, err := sqlite.Open(filepath.Join(data, embedded.DatabaseFile))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	table, err := db.Table("main")
	if err != nil {
		return err
	}
	e := engine.New(engine.Config{Store: table, Queue: db.Queue(), Targets: unchecked{}, Pace: engine.EmbeddedPace})
	if err := e.Open(ctx); err != nil {
		return err
	}
	defs := l.definitions("http://127.0.0.1/")
	refs := make([]job.Ref, len(defs))
	for i := range defs {
		defs[i].Timing, refs[i] = job.Timing{}, defs[i].Ref()
	}
	for batch := range slices.Chunk(defs, applyBatch) {
		if _, err := e.Apply(ctx, batch, false); err != nil {
			return err
		}
	}
	each := (runs + len(refs) - 1) / len(refs)
	if err := engine.SeedHistory(ctx, e, refs, each); err != nil {
		return err
	}
	log.Printf("stored %d past runs in %s", each*len(refs), time.Since(began).Round(time.Second))
	return nil
}
