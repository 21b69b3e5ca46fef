// Package awsworker runs a worker's handlers as a Lambda function on its group's queue. Deploy it with
// the template in infra/worker.
package awsworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

const (
	// windDown is the time that an invocation keeps, after the grace time, to give its chunks back.
	windDown = 10 * time.Second
	// startTime bounds the wait for a scheduler that is down, which is billed.
	startTime = 30 * time.Second
)

var errNoBell = errors.New("the scheduler offers no queue; a Lambda worker needs one that runs on AWS")

// Start serves invocations and never returns. Each works until nothing is left to claim, and drains before its
// deadline. setup gives the worker its handlers and jobs, and is called again after an invocation that failed.
//
// Without cfg.Key, the key is read from the secret that SECONDHAND_API_KEY_SECRET names. cfg.Name is not used.
func Start(cfg secondhand.Config, setup func(*secondhand.Worker)) {
	lambda.Start(newFunction(cfg, setup).invoke)
}

// function is one instance, which Lambda invokes one call at a time.
type function struct {
	cfg   secondhand.Config
	setup func(*secondhand.Worker)

	// These are set once the jobs are registered.
	worker    *secondhand.Worker
	scheduler secondhand.Scheduler
}

func newFunction(cfg secondhand.Config, setup func(*secondhand.Worker)) *function {
	cfg.Name, cfg.UntilIdle = "", true
	cfg.Group = cmp.Or(cfg.Group, os.Getenv("SECONDHAND_GROUP"), job.DefaultGroup)
	cfg.Grace = cmp.Or(cfg.Grace, runner.DefaultGrace)
	return &function{cfg: cfg, setup: setup}
}

// invoke takes the template's registration, or else a ring, whose content does not matter.
func (f *function) invoke(ctx context.Context, event cfn.Event) error {
	if event.RequestType != "" {
		_, err := cfn.LambdaWrap(f.deploy)(ctx, event)
		return err
	}
	err := f.work(ctx)
	if err != nil {
		f.worker = nil // The key may have been replaced.
	}
	return err
}

func (f *function) work(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok {
		drain := max(f.cfg.Grace, 0) + windDown
		if time.Until(deadline) <= drain {
			return fmt.Errorf("the function's timeout leaves no time to work before a drain of %v; raise it, or lower Grace", drain)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-drain))
		defer cancel()
	}
	if f.worker == nil {
		if err := f.start(ctx); err != nil {
			return err
		}
	}
	return f.worker.Work(ctx)
}

// deploy registers the jobs and tells CloudFormation the group's queue. A stack's deletion leaves both.
func (f *function) deploy(ctx context.Context, event cfn.Event) (id string, data map[string]any, err error) {
	id = "registration"
	if event.RequestType == cfn.RequestDelete {
		return id, nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*startTime)
	defer cancel()
	if err := f.start(ctx); err != nil {
		return id, nil, err
	}
	// A worker with no tasks is given nothing but the bell.
	reply, err := f.scheduler.Sync(ctx, f.cfg.Group, work.Request{Worker: "deploy"})
	if err == nil {
		_, err = f.scheduler.Sync(ctx, f.cfg.Group, work.Request{Worker: "deploy", Leaving: true})
	}
	if err != nil || reply.Bell == nil {
		return id, nil, cmp.Or(err, errNoBell)
	}
	return id, map[string]any{"QueueName": path.Base(reply.Bell.QueueURL)}, nil
}

// start is left to an invocation, where its errors can reach CloudFormation.
func (f *function) start(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	cfg := f.cfg
	if secret := os.Getenv("SECONDHAND_API_KEY_SECRET"); secret != "" && cfg.Key == "" && cfg.Scheduler == nil {
		if cfg.Key, err = readSecret(ctx, secret); err != nil {
			return fmt.Errorf("read the key from %s: %w", secret, err)
		}
	}
	if cfg.Scheduler == nil {
		if cfg.Scheduler, err = secondhand.NewClient(cfg.URL, cfg.Key); err != nil {
			return err
		}
	}
	worker, err := secondhand.NewWorker(cfg)
	if err != nil {
		return err
	}
	f.setup(worker)
	if err := worker.Register(ctx); err != nil {
		return err
	}
	f.worker, f.scheduler = worker, cfg.Scheduler
	return nil
}

func readSecret(ctx context.Context, id string) (string, error) {
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return "", err
	}
	out, err := secretsmanager.NewFromConfig(cfg).GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.SecretString), nil
}
