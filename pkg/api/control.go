package api

import (
	"context"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

type runAction func(context.Context, job.RunID) (job.Run, error)

func (s *server) controlRoutes() {
	const tag = "Runs"
	s.runActionRoutes("cancel", "Cancel", s.Engine.Cancel, "Stops the running attempt and any retries. A run that has ended otherwise is a conflict.")
	s.runActionRoutes("retry", "Retry", s.Engine.Retry, "Makes a new run of a failed, canceled, skipped or missed one. A repeat gives the same new run.")
	s.runActionRoutes("discard", "Discard", s.Engine.Discard, "Takes a failed run off the dead letters. Its log stays.")
	handle(s, route{id: "start-backfill", at: "POST " + jobPath + "/backfills", need: access.RunJobs, tag: tag, summary: "Run a job's fires of a past range",
		doc: "Answers once the backfill is stored, without waiting for its runs."}, s.startBackfill)
	handle(s, route{id: "cancel-backfill", at: "DELETE " + jobPath + "/backfills/{id}", need: access.RunJobs, tag: tag, summary: "Cancel a backfill",
		doc: "Runs that it has started go on."}, s.cancelBackfill)
	handle(s, route{id: "clear-runs", at: "POST /v1/runs/clear", need: clearHistory, tag: tag, summary: "Delete ended runs by age or count",
		doc: "Makes one bounded pass. Live runs and reports stay."}, s.clearRuns)
	handle(s, route{id: "send-heartbeat", at: "POST " + wire.CallbackPath + "/heartbeat", attempt: true, tag: tag, summary: "Say that an accepted attempt goes on",
		doc: "A conflict means that the attempt has ended, and its work should stop."}, s.heartbeat)
	handle(s, route{id: "send-result", at: "POST " + wire.CallbackPath + "/result", attempt: true, tag: tag, summary: "End an accepted attempt",
		doc: "A repeat of the same result changes nothing."}, s.complete)
}

// runActionRoutes offers an action for one run and for many.
func (s *server) runActionRoutes(verb, title string, act runAction, doc string) {
	one := route{id: verb + "-run", at: "POST /v1/runs/{id}/" + verb, need: access.RunJobs, tag: "Runs", summary: title + " a run", doc: doc}
	handle(s, one, func(ctx context.Context, p access.Principal, in *struct {
		ID job.RunID `path:"id"`
	}) (*reply[job.Run], error) {
		run, err := s.actOnRun(ctx, p, in.ID, act)
		return answer(showRun(run), err)
	})

	many := route{id: verb + "-runs", at: "POST /v1/runs/" + verb, need: access.RunJobs, tag: "Runs", summary: title + " many runs",
		doc: "Takes the runs in order, and gives a result for each. One that is refused does not stop the rest."}
	handle(s, many, func(ctx context.Context, p access.Principal, in *struct{ Body wire.RunIDs }) (*reply[wire.RunResults], error) {
		results := each(in.Body.IDs, func(id job.RunID) wire.RunResult {
			run, err := s.actOnRun(ctx, p, id, act)
			if err != nil {
				return wire.RunResult{ID: id, Errors: s.failure(ctx, many.at, err).Errors.Errors}
			}
			result := wire.RunResult{ID: id, State: run.State, Canceling: run.Canceling}
			if run.ID != id {
				result.NewRun = run.ID
			}
			return result
		})
		return answer(wire.RunResults{Results: results}, nil)
	})
}

// actOnRun reads the run first, since its id does not tell its group.
func (s *server) actOnRun(ctx context.Context, p access.Principal, id job.RunID, act runAction) (job.Run, error) {
	run, err := s.viewRun(ctx, p, id)
	if err != nil {
		return job.Run{}, err
	}
	if err := p.Check(access.RunJobs, run.Group); err != nil {
		return job.Run{}, err
	}
	return act(ctx, id)
}

func (s *server) startBackfill(ctx context.Context, _ access.Principal, in *struct {
	JobPath
	Key  string `header:"Idempotency-Key" maxLength:"255" doc:"A repeat with the same key returns the same backfill."`
	Body wire.NewBackfill
}) (*reply[job.Backfill], error) {
	b := in.Body
	backfill, err := s.Engine.Backfill(ctx, job.Ref(in.JobPath), engine.BackfillRequest{From: b.From, To: b.To, AtOnce: b.AtOnce, Rerun: b.Rerun, DryRun: b.DryRun, Key: in.Key})
	backfill.Times = orEmpty(backfill.Times)
	return answer(backfill, err)
}

func (s *server) cancelBackfill(ctx context.Context, _ access.Principal, in *struct {
	JobPath
	ID string `path:"id" maxLength:"128"`
}) (*noContent, error) {
	return nil, s.Engine.CancelBackfill(ctx, job.Ref(in.JobPath), in.ID)
}

func (s *server) heartbeat(ctx context.Context, _ access.Principal, _ *struct{}) (*noContent, error) {
	return nil, s.Engine.Heartbeat(ctx, attemptToken(ctx))
}

func (s *server) complete(ctx context.Context, _ access.Principal, in *struct{ Body wire.AttemptResult }) (*noContent, error) {
	return nil, s.Engine.Complete(ctx, attemptToken(ctx), job.Report(in.Body))
}
