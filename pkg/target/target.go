// Package target checks and calls what jobs point at: an HTTP endpoint, a Lambda function, an SQS queue or an XXL-JOB executor.
package target

import (
	"context"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// maxError bounds Outcome.Error, part of which the target chooses.
const maxError = 400

var errNoAWS = problem.Template{Code: "target.unavailable", Message: "this installation does not call AWS services", Fix: "use an http target, or ask the deployer to allow the function or queue"}

// Request is a call with what the installation adds to it.
type Request struct {
	job.Call
	// Callback is where the target may use the call's token. It is empty without a token or a public URL.
	Callback string
	// Chunk is set if the call is for a part of its run.
	Chunk *Chunk
}

// Caller serves some kinds of target.
type Caller interface {
	// Call makes at most one call, within ctx. Targets cuts the outcome's text to size.
	Call(ctx context.Context, call Request) job.Outcome
	// Check returns problems for a target that can never be called.
	Check(ctx context.Context, d job.Definition) error
}

// Config holds what targets need.
type Config struct {
	Client  *outbound.Client
	Secrets *secret.Vault
	// AWS serves Lambda and SQS targets; see package awstarget. Nil refuses them.
	AWS Caller
	// Executors serves executor targets; see package fleet. It may be nil where no job has one.
	Executors Caller
	// PublicURL is where the targets of async jobs reach the API. If it is empty they are sent only their token.
	PublicURL string
}

// Targets hands each job to the caller for its kind of target.
type Targets struct {
	http, aws, executors Caller
	callback             string
}

// New returns the targets of an installation.
func New(c Config) *Targets {
	t := &Targets{http: httpCaller{client: c.Client, secrets: c.Secrets}, aws: c.AWS, executors: c.Executors}
	if t.aws == nil {
		t.aws = noAWS{}
	}
	if c.PublicURL != "" {
		t.callback = strings.TrimRight(c.PublicURL, "/") + wire.CallbackPath
	}
	return t
}

func (t *Targets) caller(target job.Target) Caller {
	switch {
	case target.HTTP != nil:
		return t.http
	case target.Executor != nil:
		return t.executors
	}
	return t.aws
}

// Call makes one attempt, and never reaches the target twice. ctx carries the job's timeout.
func (t *Targets) Call(ctx context.Context, call job.Call) job.Outcome {
	request := Request{Call: call}
	if call.Token != "" {
		request.Callback = t.callback
	}
	out := t.caller(call.Job.Target).Call(ctx, request)
	if call.Token == "" {
		out.Accepted = out.Accepted && call.Job.Executor != nil
	} else {
		// A target that echoes its call would show the token to every viewer of the log.
		hide := strings.NewReplacer(call.Token, secret.Mask)
		out.Error, out.Response = hide.Replace(out.Error), hide.Replace(out.Response)
	}
	out.Error, out.Response = job.Clip(out.Error, maxError), job.Clip(out.Response, call.Keep)
	return out
}

// Check returns a problem.List for a target that can never be called; d has its defaults and one target.
// For an HTTP target it also creates the group's signing key, which the executor can read but not write.
func (t *Targets) Check(ctx context.Context, d job.Definition) error {
	return t.caller(d.Target).Check(ctx, d)
}

type noAWS struct{}

func (n noAWS) Call(ctx context.Context, call Request) job.Outcome {
	return job.Outcome{Error: n.Check(ctx, *call.Job).Error(), Permanent: true}
}

func (noAWS) Check(_ context.Context, d job.Definition) error {
	if d.Lambda != nil {
		return problem.List{errNoAWS.At("lambda.function", nil)}
	}
	return problem.List{errNoAWS.At("sqs.queue", nil)}
}
