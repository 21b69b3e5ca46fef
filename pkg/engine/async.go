package engine

import (
	"context"
	"crypto/subtle"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// keptError is how much of a reported error goes in the log.
const keptError = 1 << 10

var (
	errToken       = problem.Template{Kind: problem.Unauthenticated, Code: "attempt.token_invalid", Message: "the token is not that of any attempt", Fix: "send the token that came with the call, unchanged"}
	errAttemptOver = problem.Template{Kind: problem.Conflict, Code: "attempt.ended", Message: "attempt {number} of run {id} has already ended as {outcome}", Fix: "stop working on it"}
)

// token is the secret by which a target speaks for the attempt with the given number.
func (r *run) token(number int) string {
	return string(r.Key.id()) + "." + strconv.Itoa(number) + "." + strconv.FormatUint(uint64(r.Attempts[number-1].Owner), 36)
}

// delegated is an attempt that a token names.
type delegated struct {
	run    *runRecord
	number int
	policy job.Policy
}

func (e *Engine) attemptOfToken(ctx context.Context, token string) (delegated, error) {
	id, rest, _ := strings.Cut(token, ".")
	number, _, _ := strings.Cut(rest, ".")
	d := delegated{number: int(digits(number))}
	var err error
	if d.run, err = e.mustFindRun(ctx, job.RunID(id)); errNoRun.Matches(err) {
		return d, errToken.At("", nil)
	} else if err != nil {
		return d, err
	}
	r := &d.run.Value
	if d.number < 1 || d.number > len(r.Attempts) || r.Attempts[d.number-1].Owner == 0 ||
		subtle.ConstantTimeCompare([]byte(token), []byte(r.token(d.number))) != 1 {
		return d, errToken.At("", nil)
	}
	s, err := e.spec(ctx, r.Key.Job, r.Spec)
	if err != nil {
		return d, err
	}
	if d.policy = s.Job.Policy; d.policy.Async == nil {
		return d, errToken.At("", nil)
	}
	return d, nil
}

// report changes the attempt if it is still running, and returns how it has ended, if it has.
func (e *Engine) report(ctx context.Context, d delegated, change func(*run)) (job.Ending, error) {
	mine := d.run.Value.Attempts[d.number-1].Owner
	err := e.changeRun(ctx, d.run, func(r *run) bool {
		owned := r.ownedBy(mine)
		if owned {
			change(r)
		}
		return owned
	})
	if err != nil {
		return "", err
	}
	if d.number > len(d.run.Value.Attempts) {
		return "", errToken.At("", nil)
	}
	return d.run.Value.Attempts[d.number-1].Ending, nil
}

func (d delegated) over(ending job.Ending) error {
	return errAttemptOver.At("", problem.Args{"number": strconv.Itoa(d.number), "id": string(d.run.Value.Key.id()), "outcome": string(ending)})
}

// Heartbeat keeps an accepted attempt alive. A Conflict tells the target that the attempt has ended.
func (e *Engine) Heartbeat(ctx context.Context, token string) error {
	d, err := e.attemptOfToken(ctx, token)
	if err != nil {
		return err
	}
	ending, err := e.report(ctx, d, func(r *run) { r.accept(e.now()) })
	if err == nil && ending != "" {
		return d.over(ending)
	}
	return err
}

// Complete ends an accepted attempt with its result. It may come before the call has returned, and may be repeated.
func (e *Engine) Complete(ctx context.Context, token string, report job.Report) error {
	if err := slices.Concat(job.CheckSize("result", report.Result, job.MaxPayload), job.CheckSize("error", report.Error, job.MaxPayload)).Err(); err != nil {
		return err
	}
	d, err := e.attemptOfToken(ctx, token)
	if err != nil {
		return err
	}
	want, outcome := job.EndSucceeded, job.Outcome{Response: job.Clip(report.Result, keptResult), Permanent: report.Permanent}
	if !report.OK {
		if want, outcome.Error = job.EndFailed, job.Clip(report.Error, keptError); outcome.Error == "" {
			outcome.Error = "the target reported a failure"
		}
	}
	ending, err := e.report(ctx, d, func(r *run) {
		now := e.now()
		r.touch(r.last().Started, now)
		outcome.Status = r.last().Status
		r.finish(want, outcome, d.policy, now)
	})
	switch {
	case err != nil:
		return err
	case ending != want:
		return d.over(ending)
	}
	return e.nudgeJob(ctx, d.run.Value.Key)
}
