package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
)

const (
	// askTime is what XXL-JOB allows an executor for an answer.
	askTime = 3 * time.Second
	// runTime is longer, because a run may wait behind a burst, or for Groovy to compile.
	runTime = 15 * time.Second
	// maxPassed is how many of the executors that were passed over an attempt's record names.
	maxPassed = 3
)

var errSecret = problem.Template{Code: "executor.secret", Message: "secrets are not filled in for executors", Fix: "keep the secret in the executor's own configuration"}

// runBody has exactly the protocol's fields: older pyxxl fails on any other, and on a missing one.
type runBody struct {
	JobID          job.ID        `json:"jobId"`
	Handler        string        `json:"executorHandler"`
	Params         string        `json:"executorParams"`
	BlockStrategy  string        `json:"executorBlockStrategy"`
	Timeout        int64         `json:"executorTimeout"`
	LogID          job.AttemptID `json:"logId"`
	LogDateTime    int64         `json:"logDateTime"`
	GlueType       string        `json:"glueType"`
	GlueSource     string        `json:"glueSource"`
	GlueUpdatetime int64         `json:"glueUpdatetime"`
	BroadcastIndex int           `json:"broadcastIndex"`
	BroadcastTotal int           `json:"broadcastTotal"`
}

// Check implements target.Caller. A group with no executors is fine: they may come later.
func (f *Service) Check(_ context.Context, d job.Definition) error {
	if secret.Mentioned(d.Executor.Params) {
		return problem.List{errSecret.At("executor.params", nil)}
	}
	return nil
}

// Call implements target.Caller. If the chosen executor does not take the attempt, no other is tried.
func (f *Service) Call(ctx context.Context, request target.Request) job.Outcome {
	call := request.Call
	candidates, err := f.candidates(ctx, call)
	dispatch := fmt.Sprintf("route %s among %d", call.Job.Executor.Route, len(candidates))
	if err == nil && len(candidates) == 0 {
		err = f.whyNone(ctx, call)
	}
	var c choice
	if err == nil {
		c, err = f.choose(ctx, call, candidates)
	}
	if len(c.passed) > 0 {
		dispatch += "; passed over " + strings.Join(c.passed[:min(len(c.passed), maxPassed)], ", ")
	}
	if more := len(c.passed) - maxPassed; more > 0 {
		dispatch += fmt.Sprintf(" and %d more", more)
	}
	if err != nil {
		return job.Outcome{Error: err.Error(), Dispatch: dispatch + "; not sent"}
	}
	reply := f.send(ctx, link.Request{Address: c.address, Verb: link.Run, Timeout: share(ctx, runTime, 0.8)}, bodyOf(call, len(candidates)))
	out := outcomeOf(reply)
	out.Worker, out.Dispatch = c.address, dispatch+"; "+out.Dispatch
	return out
}

func outcomeOf(reply link.Reply) job.Outcome {
	switch {
	case reply.OK():
		return job.Outcome{OK: true, Accepted: true, Dispatch: "accepted"}
	case reply.Fault == link.Silent:
		// A retry could run it twice. Its callback or a probe will tell.
		return job.Outcome{OK: true, Accepted: true, Dispatch: "sent but not answered, so it may be running: " + reply.Message}
	case reply.Fault == link.Dropped:
		return job.Outcome{Error: reply.Message, Dispatch: "sent, but the connection broke"}
	case reply.Fault != "":
		return job.Outcome{Error: reply.Message, Dispatch: "not sent"}
	}
	return job.Outcome{Error: "the executor refused the run: " + reply.Message, Dispatch: "refused: " + reply.Message}
}

// candidates returns the group's executors, narrowed to those that the run asks for.
func (f *Service) candidates(ctx context.Context, call job.Call) ([]string, error) {
	addresses, err := f.Addresses(ctx, call.Job.Ref().Group)
	if len(call.Workers) == 0 {
		return addresses, err
	}
	return slices.DeleteFunc(addresses, func(address string) bool {
		return !slices.ContainsFunc(call.Workers, func(asked string) bool { return sameExecutor(asked, address) })
	}), err
}

func (f *Service) whyNone(ctx context.Context, call job.Call) error {
	group := call.Job.Ref().Group
	if len(call.Workers) > 0 {
		return fmt.Errorf("none of the addresses given for this run is an executor of group %q", group)
	}
	s, err := f.recentSettings(ctx, group)
	if err != nil {
		return err
	}
	return fmt.Errorf("group %q has no executor: none is registered with the app name %q", group, s.App)
}

func bodyOf(call job.Call, executors int) runBody {
	e := call.Job.Executor
	body := runBody{
		JobID: call.JobID, Handler: e.Handler, Params: e.Params, BlockStrategy: blockStrategy(call, executors),
		Timeout: int64((time.Duration(e.Timeout) + time.Second - 1) / time.Second),
		LogID:   call.AttemptID, LogDateTime: call.PlannedAt.UnixMilli(),
		GlueType: "BEAN", BroadcastIndex: call.Shard, BroadcastTotal: max(call.Shards, 1),
	}
	if call.Params != nil {
		body.Params = *call.Params
	}
	if e.Glue != nil {
		body.GlueType, body.GlueSource = "GLUE_"+strings.ToUpper(string(e.Glue.Type)), e.Glue.Source
	}
	body.GlueUpdatetime = codeVersion(body.GlueType, body.GlueSource)
	return body
}

func blockStrategy(call job.Call, executors int) string {
	// A shard that is retried, or whose executor has left, may land beside a sibling, which it must neither kill nor lose to.
	besideSibling := call.Shards > 0 && (call.Attempt > 1 || call.Origin == job.FromRetry || call.Shards > executors)
	switch {
	case !besideSibling && call.Job.Overlap == job.OverlapSkip:
		return "DISCARD_LATER"
	case !besideSibling && call.Job.Overlap == job.OverlapReplace:
		return "COVER_EARLY"
	}
	return "SERIAL_EXECUTION"
}

// codeVersion looks like a time in milliseconds, and changes only with the code: executors kill a job's runs when it does.
func codeVersion(kind, source string) int64 {
	const first, span = 1_000_000_000_000, 500_000_000_000
	sum := sha256.Sum256([]byte(kind + "\n" + source))
	return first + int64(binary.BigEndian.Uint64(sum[:])%span)
}

// ask makes a call whose body is only the job's ID.
func (f *Service) ask(ctx context.Context, verb link.Verb, address string, id job.ID, timeout time.Duration) link.Reply {
	return f.send(ctx, link.Request{Address: address, Verb: verb, Timeout: timeout}, map[string]job.ID{"jobId": id})
}

// Count implements engine.Executors.
func (f *Service) Count(ctx context.Context, call job.Call) (int, error) {
	candidates, err := f.candidates(ctx, call)
	return len(candidates), err
}

// Probe implements engine.Executors.
func (f *Service) Probe(ctx context.Context, call job.Call) job.Liveness {
	reply := f.ask(ctx, link.IdleBeat, call.Worker, call.JobID, askTime)
	switch {
	case reply.OK() || reply.Fault == link.Closed:
		return job.Gone
	case reply.Fault == "":
		// It is busy, or too old to have idleBeat.
		return job.Working
	case f.stillRegisters(ctx, call):
		return job.Working
	}
	return job.Unreachable
}

func (f *Service) stillRegisters(ctx context.Context, call job.Call) bool {
	s, err := f.recentSettings(ctx, call.Job.Ref().Group)
	var addresses []string
	if err == nil {
		addresses, err = f.registered(ctx, s.App)
	}
	if err != nil {
		f.cfg.Log.Warn("cannot read the registry", "run", call.Run, "error", err)
	}
	return slices.ContainsFunc(addresses, func(address string) bool { return sameExecutor(address, call.Worker) })
}

// Abort implements engine.Executors. The protocol can only stop all of a job's runs on an executor.
func (f *Service) Abort(ctx context.Context, call job.Call) {
	if call.Worker == "" {
		return
	}
	// The Go executor refuses to kill an idle job, which is no fault.
	if reply := f.ask(ctx, link.Kill, call.Worker, call.JobID, askTime); reply.Code == 0 && reply.Fault != link.Closed {
		f.cfg.Log.Warn("cannot tell an executor to stop", "run", call.Run, "executor", call.Worker, "error", reply.Message)
	}
}
