package engine

import (
	"cmp"
	"context"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errEnded     = problem.Template{Kind: problem.Conflict, Code: "run.ended", Message: "run {id} has already ended as {state}", Fix: "pause the job to stop further runs"}
	errNoRetry   = problem.Template{Kind: problem.Conflict, Code: "run.not_retryable", Message: "run {id} is {state}", Fix: "only a failed, canceled, skipped or missed run can be retried; use `secondhand job run` for another"}
	errStretch   = problem.Template{Kind: problem.Conflict, Code: "run.stretch", Message: "run {id} stands for many missed fires", Fix: "run them with `secondhand job backfill`"}
	errShard     = problem.Template{Kind: problem.Conflict, Code: "run.shard", Message: "run {id} is one shard of a broadcast", Fix: "retry the broadcast, which redoes only the shards that did not succeed"}
	errJobGone   = problem.Template{Kind: problem.Conflict, Code: "run.job_deleted", Message: "the job of run {id} was deleted", Fix: "create the job again and use `secondhand job run`"}
	errNotFailed = problem.Template{Kind: problem.Conflict, Code: "run.not_failed", Message: "run {id} is {state}", Fix: "only a failed run is a dead letter"}
)

func (r *run) problem(t problem.Template) error {
	return t.At("id", problem.Args{"id": string(r.Key.id()), "state": string(r.State)})
}

// Cancel ends a run with its pending retries. A running call is cut short within a second and a half.
func (e *Engine) Cancel(ctx context.Context, id job.RunID) (job.Run, error) {
	r, err := e.mustFindRun(ctx, id)
	if err != nil {
		return job.Run{}, err
	}
	h, err := e.head(ctx, r.Value.Key.Job)
	if err == nil && h.Exists() {
		err = e.cancel(ctx, &h.Value, r, job.ReasonCanceled)
	}
	if err != nil {
		return job.Run{}, err
	}
	if !r.Value.live() && r.Value.State != job.Canceled {
		return job.Run{}, r.Value.problem(errEnded)
	}
	return e.view(ctx, &r.Value)
}

// cancel applies run.cancel, and wakes the run unless a worker is there to notice.
func (e *Engine) cancel(ctx context.Context, h *head, r *runRecord, reason job.Reason) error {
	if err := e.changeRun(ctx, r, func(r *run) bool { return r.cancel(reason, e.now()) }); err != nil {
		return err
	}
	if r.Value.State != job.Canceled && !r.Value.supervised() {
		return nil
	}
	return e.watch(ctx, "canceled", h.entry(r.Value.Key))
}

// Retry runs a fire again that did not succeed, under the job's current definition. The new run keeps the
// planned time, the input and the idempotency key. A repeat returns the same new run.
func (e *Engine) Retry(ctx context.Context, id job.RunID) (job.Run, error) {
	r, err := e.mustFindRun(ctx, id)
	if err != nil {
		return job.Run{}, err
	}
	old := r.Value
	h, err := e.head(ctx, old.Key.Job)
	switch {
	case err != nil:
		return job.Run{}, err
	case old.Key.isShard():
		return job.Run{}, old.problem(errShard)
	case old.Retried:
		return e.Run(ctx, old.Key.retry().id())
	case !indexed(old.State):
		return job.Run{}, old.problem(errNoRetry)
	case old.Fires > 0:
		return job.Run{}, old.problem(errStretch)
	case !h.Value.exists():
		return job.Run{}, old.problem(errJobGone)
	}
	seed := e.newRun(&h.Value, old.Key.retry(), h.Value.current().spec)
	seed.Params, seed.Parents, seed.Depth = old.Params, old.Parents, old.Depth
	if seed.Workers, seed.Redo = old.Workers, old.Redo; old.Spread != nil {
		seed.Redo = old.Spread
	}
	seed.RetryOf, seed.Root = &old.Key.Tag, cmp.Or(old.Root, &old.Key.Tag)
	fresh, err := e.sow(ctx, &h.Value, seed)
	if err != nil {
		return job.Run{}, err
	}
	err = e.changeRun(ctx, r, func(r *run) bool {
		r.Retried = true
		return true
	})
	if err != nil {
		return job.Run{}, err
	}
	return e.view(ctx, &fresh.Value)
}

// Discard takes a failed run off the dead letters. It stays in the history.
func (e *Engine) Discard(ctx context.Context, id job.RunID) (job.Run, error) {
	r, err := e.mustFindRun(ctx, id)
	if err != nil {
		return job.Run{}, err
	}
	if r.Value.State != job.Failed {
		return job.Run{}, r.Value.problem(errNotFailed)
	}
	err = e.changeRun(ctx, r, func(r *run) bool {
		dead := r.dead()
		r.Discarded = r.Discarded || dead
		return dead
	})
	if err != nil {
		return job.Run{}, err
	}
	return e.view(ctx, &r.Value)
}
