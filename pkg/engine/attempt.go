package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// renewal is how often a long call renews its lease.
	renewal = lease / 3
	// cancelCheck is how often a long call looks whether it was canceled.
	cancelCheck = time.Second
	// keptResponse is how much of a response goes in the log. With it a run's item stays under 1 KB.
	keptResponse = 512
	// keptResult takes its place where the response is a result: for other jobs, or from a target's report.
	keptResult = 8 << 10
)

// The causes for which a call is cut short.
var (
	errTimedOut = errors.New("timed out")
	errCanceled = errors.New("canceled")
	errFenced   = errors.New("lease lost")
)

// attempt calls the target for a run that the worker has claimed, and records the outcome.
func (w *worker) attempt(ctx context.Context, h *headRecord, r *runRecord, s *spec) error {
	if s.Job.Broadcasts() && !r.Value.Key.isShard() {
		return w.fanOut(ctx, &h.Value, r, s)
	}
	mine, number := w.unsure.owner, len(r.Value.Attempts)
	change := func(change func(*run)) func(context.Context) error {
		return func(ctx context.Context) error {
			return w.changeRun(ctx, r, func(r *run) bool {
				owned := r.ownedBy(mine)
				if owned {
					change(r)
				}
				return owned
			})
		}
	}

	inTime := w.sleep(ctx, r.Value.due(), nil)
	if inTime && w.now() > r.Value.last().Seen.add(renewal) {
		// The claim was slow to land, and may have been declared lost meanwhile.
		if err := change(func(r *run) { r.touch(w.now(), w.now()) })(ctx); err != nil || !r.Value.ownedBy(mine) {
			return err
		}
	}
	w.unsure, w.Polls = claim{}, 0
	started := w.now()
	if !inTime || r.Value.Cancel != "" || r.Value.tooLate(s.Job.Policy, started) || started >= r.Value.last().Seen.add(lease) {
		return w.persist(ctx, change(func(r *run) { r.release(w.now()) }))
	}

	ending, outcome := w.call(ctx, &h.Value, r.Value, s, started)
	ended := w.now()
	w.yield(ctx, started)
	err := w.persist(ctx, func(ctx context.Context) error {
		return w.changeRun(ctx, r, func(r *run) bool {
			// An executor's result can come first, and then only the dispatch is news.
			news := outcome.Dispatch+outcome.Worker != "" && len(r.Attempts) >= number
			if news {
				r.Attempts[number-1].Worker, r.Attempts[number-1].Dispatch = outcome.Worker, job.Clip(outcome.Dispatch, keptError)
			}
			if !r.ownedBy(mine) {
				return news
			}
			r.touch(started, ended)
			if a := r.last(); outcome.OK && outcome.Accepted && (s.Job.Async != nil || s.Job.Supervised()) {
				a.Status, a.Response, a.Supervised = outcome.Status, outcome.Response, s.Job.Supervised()
				r.accept(ended)
			} else {
				r.finish(ending, outcome, s.Job.Policy, ended)
			}
			return true
		})
	})
	if ending != job.EndSucceeded {
		w.cfg.Log.Warn("an attempt failed", "job", s.Job.Ref().String(), "run", r.Value.Key.id(), "outcome", ending, "error", outcome.Error)
	}
	if err == nil && r.Value.Key != w.key && r.Value.State == job.Retrying {
		// Its own entry may be between polls, and ours waits for the retry.
		return w.nudge(ctx, &h.Value, r.Value.Key)
	} else if err != nil || r.Value.Key != w.key {
		return err
	}
	w.State = r.Value.State
	quick := (ended - started).span() <= slowCall
	if quick && h.Value.Slow > 0 && !w.key.scheduled() && !w.key.isShard() {
		// No later claim will count this call.
		if err := w.amendHead(ctx, h, func(h *head) error { h.Slow = max(h.Slow-1, 0); return nil }); err != nil {
			return err
		}
	}
	// After a quick call the head in hand is fresh enough to settle by, which saves a read.
	if r.Value.State.Final() && quick {
		return w.settle(ctx, h, r)
	}
	if r.Value.supervised() && r.Value.Cancel == "" {
		w.rest = r.Value.lookAgain(w.now())
	}
	return nil
}

// callOf describes a run's last attempt to its target.
func (e *Engine) callOf(h *head, r *run, s *spec) job.Call {
	call := job.Call{
		Job: &s.Job, Run: r.Key.id(), Attempt: len(r.Attempts), AttemptID: r.attemptID(len(r.Attempts) - 1),
		Origin: r.Key.origin(), PlannedAt: r.Key.Planned.time(), IdempotencyKey: e.installation + "-" + string(r.root().id()),
		Params: r.Params, Parents: r.Parents, Keep: keptResponse,
		JobID: r.Key.Job, Root: r.root().id(), Shards: r.Of, Worker: r.last().Worker, Workers: r.Workers,
	}
	_, call.Shard = r.Key.whole()
	if call.Attempt > 1 {
		call.Avoid = r.Attempts[call.Attempt-2].Worker
	}
	if len(h.Children) > 0 {
		call.Keep = keptResult
	}
	if s.Job.Async != nil {
		call.Token = r.token(call.Attempt)
	}
	return call
}

func (e *Engine) call(ctx context.Context, h *head, r run, s *spec, started millis) (job.Ending, job.Outcome) {
	callCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	callCtx, stop := context.WithTimeoutCause(callCtx, s.callTimeout().Std(), errTimedOut)
	defer stop()

	// Only a call that turns out slow gets a goroutine to keep its lease.
	kept := make(chan struct{})
	e.rush.add(1)
	keeper := time.AfterFunc(slowCall, func() {
		defer close(kept)
		e.rush.add(-1)
		e.keep(callCtx, cancel, r, started, s.Job.Overlap == job.OverlapReplace)
	})
	outcome := e.callTarget(callCtx, e.callOf(h, &r, s))
	cause := context.Cause(callCtx)
	if cancel(nil); keeper.Stop() {
		e.rush.add(-1)
	} else {
		<-kept
	}

	if outcome.OK {
		return job.EndSucceeded, outcome
	} else if cause == nil {
		return job.EndFailed, outcome
	}
	ending, cut := job.EndLost, job.Outcome{Worker: outcome.Worker, Dispatch: outcome.Dispatch, Error: "the scheduler was stopped during the call"}
	switch {
	case errors.Is(cause, errTimedOut):
		ending, cut.Error = job.EndTimedOut, fmt.Sprintf("no answer within the timeout of %s", s.callTimeout())
	case errors.Is(cause, errCanceled):
		ending, cut.Error = job.EndCanceled, "the call was canceled"
	case errors.Is(cause, errFenced):
		cut.Error = "the call was given up because its lease could not be renewed"
	}
	return ending, cut
}

// callTarget turns a panic into a failure, so that it does not take the process's other attempts with it.
func (e *Engine) callTarget(ctx context.Context, call job.Call) (outcome job.Outcome) {
	defer func() {
		if fault := recover(); fault != nil {
			e.cfg.Log.Error("a call panicked", "run", call.Run, "panic", fault, "stack", string(debug.Stack()))
			outcome = job.Outcome{Error: "the scheduler failed while making the call; its log has the details"}
		}
	}()
	return e.cfg.Targets.Call(ctx, call)
}

// keep renews a running attempt's lease until ctx ends, and cuts the call short if it is canceled or fenced.
func (e *Engine) keep(ctx context.Context, cut context.CancelCauseFunc, claimed run, started millis, eager bool) {
	mine := claimed.last().Owner
	fence := time.AfterFunc(e.until(claimed.last().Seen.add(lease)), func() { cut(errFenced) })
	defer fence.Stop()
	if err := e.markSlow(ctx, claimed.Key.Job); err != nil && ctx.Err() == nil {
		e.cfg.Log.Warn("a slow job stays in the fast lane", "job", claimed.Key.Job, "error", err)
	}
	for e.sleep(ctx, e.now().add(cancelCheck), nil) {
		stored, err := store.Get[run](ctx, e.store, claimed.Key.item())
		if err != nil {
			continue
		}
		r := &stored
		if !r.Exists() {
			r = unsaved(claimed)
		}
		err = e.changeRun(ctx, r, func(r *run) bool {
			due := r.ownedBy(mine) && (eager || e.now() >= r.last().Seen.add(renewal))
			if due {
				r.touch(started, e.now())
			}
			return due
		})
		switch {
		case err != nil:
		case !r.Value.ownedBy(mine):
			cut(errFenced)
		case r.Value.Cancel != "":
			cut(errCanceled)
		default:
			fence.Reset(e.until(r.Value.last().Seen.add(lease)))
		}
	}
}

func (e *Engine) markSlow(ctx context.Context, id job.ID) error {
	h, err := e.head(ctx, id)
	if err != nil {
		return err
	}
	return e.amendHead(ctx, h, func(h *head) error {
		if h.Slow > 0 {
			return store.ErrUnchanged
		}
		h.Slow = quickCalls
		return nil
	})
}
