// Package awstarget calls the Lambda functions and SQS queues that the deployer allows.
package awstarget

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/singleflight"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
)

var errSecret = problem.Template{Code: "secret.not_supported", Message: "secrets are filled in only for http targets", Fix: "let the receiver read the secret itself"}

// Options says what jobs may call. An entry of a list is a name or an ARN, and may end in *. Blank ones are ignored.
type Options struct {
	// Client is required. Sharing the HTTP targets' client keeps all calls under one cap on connections.
	Client *outbound.Client
	// Account is the ID of the account that bare names are in. Without it, a name never matches an allowed ARN,
	// nor an ARN an allowed name.
	Account string
	// Functions and Queues are the allow-lists. Empty allows none.
	Functions, Queues []string
	// DenyFunctions and DenyQueues name the scheduler's own, and beat the allow-lists.
	DenyFunctions, DenyQueues []string
}

// Caller is a target.Caller for Lambda and SQS targets.
type Caller struct {
	lambda            *lambda.Client
	sqs               *sqs.Client
	functions, queues access

	queueURLs sync.Map // resource to *string
	lookups   singleflight.Group
}

// New fails if an entry of a list is malformed. It makes no request.
// Calls need lambda:InvokeFunction, sqs:GetQueueUrl and sqs:SendMessage; checks need nothing.
func New(cfg aws.Config, opt Options) (*Caller, error) {
	home := resource{region: cfg.Region, account: opt.Account}
	functions, functionsErr := newAccess(functionKind, home, opt.Functions, opt.DenyFunctions)
	queues, queuesErr := newAccess(queueKind, home, opt.Queues, opt.DenyQueues)
	if err := errors.Join(functionsErr, queuesErr); err != nil {
		return nil, err
	}
	// A retry by the SDK would call the target twice in one attempt.
	cfg.Retryer, cfg.RetryMaxAttempts = func() aws.Retryer { return aws.NopRetryer{} }, 0
	cfg.HTTPClient = shortBodies{opt.Client}
	return &Caller{lambda: lambda.NewFromConfig(cfg), sqs: sqs.NewFromConfig(cfg), functions: functions, queues: queues}, nil
}

// Call implements target.Caller. It checks the lists again, as they may have changed since the job was saved.
func (c *Caller) Call(ctx context.Context, call target.Request) job.Outcome {
	if call.Job.Lambda != nil {
		return c.invoke(ctx, call)
	}
	return c.send(ctx, call)
}

// Check implements target.Caller.
func (c *Caller) Check(_ context.Context, d job.Definition) error {
	if d.Lambda != nil {
		_, faults := c.functions.resolve(d.Lambda.Function)
		return append(faults, checkPayload("lambda.params", d.Lambda.Params)...).Err()
	}
	_, faults := c.queues.resolve(d.SQS.Queue)
	faults = append(faults, checkPayload("sqs.body", d.SQS.Body)...)
	return append(faults, checkMessage("sqs.body", d.SQS.Body)...).Err()
}

func checkPayload(field, text string) problem.List {
	if secret.Mentioned(text) {
		return problem.List{errSecret.At(field, nil)}
	}
	return job.CheckSize(field, text, job.MaxPayload)
}

func refusal(err error) job.Outcome { return job.Outcome{Error: err.Error(), Permanent: true} }

// failure words an error of the SDK, and judges it as an HTTP target's status would be.
func failure(err error) job.Outcome {
	out := job.Outcome{Error: err.Error()}
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	fault, named := errors.AsType[smithy.APIError](err)
	if !answered || !named {
		return out
	}
	resp := outbound.Response{Status: answer.HTTPStatusCode(), Header: answer.Response.Header}
	out.Status, out.RetryAfter = resp.Status, resp.RetryAfter(time.Now())
	out.Error = strings.TrimSuffix(fmt.Sprintf("%s: %s", fault.ErrorCode(), fault.ErrorMessage()), ": ")
	// SQS throttles with a 400, and Lambda answers 409 while a function is not yet active.
	_, kmsThrottled := errors.AsType[*sqstypes.KmsThrottled](err)
	passing := kmsThrottled || resp.Status == http.StatusConflict || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
	out.Permanent = resp.Permanent() && !passing
	return out
}
