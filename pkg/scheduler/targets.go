package scheduler

import (
	"context"

	"github.com/secondhand-scheduler/secondhand/pkg/board"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// dispatcher hands the attempts of posted jobs to their boards, and the rest to their targets and executors.
type dispatcher struct {
	engine.Executors
	direct engine.Targets
	boards *board.Service
}

func (d dispatcher) Check(ctx context.Context, def job.Definition) error {
	if err := d.boards.Check(ctx, def); err != nil || def.Worker != nil {
		return err
	}
	return d.direct.Check(ctx, def)
}

func (d dispatcher) Call(ctx context.Context, call job.Call) job.Outcome {
	if call.Job.Posted() {
		return d.boards.Call(ctx, call)
	}
	return d.direct.Call(ctx, call)
}

func (d dispatcher) Probe(ctx context.Context, call job.Call) job.Liveness {
	if call.Job.Posted() {
		return d.boards.Probe(ctx, call)
	}
	return d.Executors.Probe(ctx, call)
}

func (d dispatcher) Abort(ctx context.Context, call job.Call) {
	if call.Job.Posted() {
		d.boards.Abort(ctx, call)
	} else {
		d.Executors.Abort(ctx, call)
	}
}

// Salvage closes the board of an attempt that ended without it, as when its process died after posting.
func (d dispatcher) Salvage(ctx context.Context, call job.Call) {
	if call.Job.Posted() {
		d.boards.Abort(ctx, call)
	} else {
		d.Executors.Salvage(ctx, call)
	}
}
