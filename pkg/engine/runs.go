package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// maxRequestKey bounds an idempotency key.
const maxRequestKey = 256

var (
	errNoRun     = problem.Template{Kind: problem.NotFound, Code: "run.not_found", Message: `there is no run "{id}"`, Fix: "list the runs with `secondhand run list`"}
	errNoAttempt = problem.Template{Kind: problem.NotFound, Code: "attempt.not_found", Message: "there is no attempt {id}", Fix: "take the id from a run's log"}
	errKeyReused = problem.Template{Kind: problem.Conflict, Code: "request.key_reused", Message: "this idempotency key was used for run {id}, with other parameters", Fix: "use a new key for a new request"}
)

// RunRequest asks for a run outside the schedule.
type RunRequest struct {
	// Params, when set, replaces the target's body or params.
	Params *string
	// Workers, when set, narrows an executor job to those of its group's addresses.
	Workers []string
	// Key makes the request safe to repeat for a day. Without one, each request makes a run.
	Key string
}

// receipt ties an idempotency key to its run.
type receipt struct {
	Run    runKey `cbor:"1,keyasint"`
	Params string `cbor:"2,keyasint"`
}

func digest(text *string) string {
	if text == nil {
		return ""
	}
	sum := sha256.Sum256([]byte(*text))
	return hex.EncodeToString(sum[:16])
}

// RunNow queues a run, also of a paused job. Unless the job allows overlap, the run waits for its turn.
func (e *Engine) RunNow(ctx context.Context, ref job.Ref, req RunRequest) (job.Run, error) {
	faults := job.CheckSize("idempotency_key", req.Key, maxRequestKey)
	faults = append(faults, job.CheckSize("workers", strings.Join(req.Workers, ","), job.MaxPayload)...)
	if req.Params != nil {
		faults = append(faults, job.CheckSize("params", *req.Params, job.MaxPayload)...)
	}
	if err := faults.Err(); err != nil {
		return job.Run{}, err
	}
	n, err := e.find(ctx, ref)
	if err != nil {
		return job.Run{}, err
	}
	h := &n.head.Value
	key, err := e.keyOfRequest(ctx, h.ID, req)
	if err != nil {
		return job.Run{}, err
	}
	seed := e.newRun(h, key, h.current().spec)
	seed.Params, seed.Workers = req.Params, req.Workers
	r, err := e.sow(ctx, h, seed)
	var s *spec
	if err == nil {
		s, err = e.spec(ctx, h.ID, r.Value.Spec) // a repeat finds the run of an earlier definition
	}
	if err == nil {
		// Joining the line before answering keeps requests in order.
		for racing := true; racing && r.Value.State == job.Queued; racing = errors.Is(err, store.ErrConflict) {
			_, err = e.hasTurn(ctx, n.head, r, s.Job.Overlap)
		}
	}
	if err != nil {
		return job.Run{}, err
	}
	return e.view(ctx, &r.Value)
}

func (e *Engine) keyOfRequest(ctx context.Context, id job.ID, req RunRequest) (runKey, error) {
	// The tag begins with the millisecond, so that the requests of one second are listed in order.
	now, unique := e.now(), rand.Uint64()
	if req.Key != "" {
		unique = hashOf(req.Key)
	}
	key := runKey{Job: id, Planned: now.second(), Tag: tagOf(job.FromManual, uint64(now%1000)<<54|unique>>10)}
	if req.Key == "" {
		return key, nil
	}
	r := store.Record[receipt]{
		Meta:  store.Meta{Key: store.Key{Partition: "receipt#" + pad(int64(id)), Sort: digest(&req.Key)}, Expires: e.cfg.Now().Add(day)},
		Value: receipt{key, digest(req.Params)},
	}
	mine := r
	err := store.Change(ctx, e.store, &r, func(r *store.Record[receipt]) error {
		if r.Exists() && !r.Expired(e.cfg.Now()) {
			return store.ErrUnchanged
		}
		r.Expires, r.Value = mine.Expires, mine.Value
		return nil
	})
	if err == nil && r.Value.Params != mine.Value.Params {
		err = errKeyReused.At("idempotency_key", problem.Args{"id": string(r.Value.Run.id())})
	}
	return r.Value.Run, err
}

// sow makes a run that no schedule plans, unless it exists. Its slot holds a copy, so a crash cannot strand it.
func (e *Engine) sow(ctx context.Context, h *head, seed run) (*runRecord, error) {
	en := h.entry(seed.Key)
	en.Seed = &seed
	if err := e.watch(ctx, "", en); err != nil {
		return nil, err
	}
	r := unsaved(seed)
	return r, e.keepRun(ctx, h, r)
}

// Run returns a run with its log.
func (e *Engine) Run(ctx context.Context, id job.RunID) (job.Run, error) {
	r, err := e.mustFindRun(ctx, id)
	if err != nil {
		return job.Run{}, err
	}
	return e.view(ctx, &r.Value)
}

func (e *Engine) mustFindRun(ctx context.Context, id job.RunID) (*runRecord, error) {
	if key, ok := parseRunID(id); ok {
		if r, err := e.findRun(ctx, key); err != nil || e.visible(r) {
			return r, err
		}
	}
	return nil, errNoRun.At("id", problem.Args{"id": string(id)})
}

func (e *Engine) visible(r *runRecord) bool {
	return r.Value.exists() && !r.Value.Cleared && !r.Expired(e.cfg.Now())
}

// RunOfAttempt returns the run that an attempt belongs to.
func (e *Engine) RunOfAttempt(ctx context.Context, id job.AttemptID) (job.Run, error) {
	key, err := e.runOfAttempt(ctx, id)
	if err != nil {
		return job.Run{}, err
	}
	r, err := e.Run(ctx, key.id())
	if errNoRun.Matches(err) || err == nil && !slices.ContainsFunc(r.Attempts, func(a job.Attempt) bool { return a.ID == id }) {
		return job.Run{}, errNoAttempt.At("id", problem.Args{"id": strconv.FormatInt(int64(id), 10)})
	}
	return r, err
}

func (e *Engine) view(ctx context.Context, r *run) (job.Run, error) {
	s, err := e.spec(ctx, r.Key.Job, r.Spec)
	if errors.Is(err, errNoSpec) {
		return job.Run{}, errNoRun.At("id", problem.Args{"id": string(r.Key.id())})
	} else if err != nil {
		return job.Run{}, err
	}
	v := job.Run{
		ID: r.Key.id(), JobID: r.Key.Job, Job: s.Job.Name, Group: s.Job.Group, Revision: r.Spec.Revision,
		Origin: r.Key.origin(), State: r.State, Reason: r.Reason, Message: r.Reason.Words(),
		PlannedAt: r.Key.Planned.time(), Fires: r.Fires, PlannedThrough: r.Through.time(), Params: r.Params,
		EndedAt: r.Ended.time(), RetryAt: r.RetryAt.time(), Attempts: make([]job.Attempt, len(r.Attempts)),
		Canceling: r.Cancel != "", DeadLetter: r.dead(), Parents: r.Parents,
	}
	if r.RetryOf != nil {
		v.RetryOf = runKey{Job: r.Key.Job, Planned: r.Key.Planned, Tag: *r.RetryOf}.id()
	}
	if whole, index := r.Key.whole(); r.Key.isShard() {
		v.Shard = &job.Shard{Of: whole.id(), Index: index, Total: r.Of}
	} else if r.Spread != nil {
		v.Shards = r.Spread.Total
	}
	if s.Job.Posted() {
		v.Board = r.root().id()
	}
	if r.Retried {
		v.RetriedBy = r.Key.retry().id()
	}
	for i, a := range r.Attempts {
		v.Attempts[i] = job.Attempt{
			ID: r.attemptID(i), Number: i + 1, Outcome: a.Ending, StartedAt: a.Started.time(), Status: a.Status, Error: a.Error, Response: a.Response,
			Worker: a.Worker, Dispatch: a.Dispatch, Accepted: a.Accepted,
		}
		if a.Ending != "" {
			v.Attempts[i].EndedAt = a.Seen.time()
		} else if a.Accepted {
			v.Attempts[i].HeardAt = a.Seen.time()
		}
	}
	if len(r.Attempts) > 0 {
		v.StartedAt = v.Attempts[0].StartedAt
		if v.Message == "" {
			v.Message = r.last().Error
		}
	}
	return v, nil
}
