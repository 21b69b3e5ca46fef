package embedded

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
	"github.com/secondhand-scheduler/secondhand/pkg/target/awstarget"
)

var errNoRegion = problem.Template{Code: "serve.no_region", Message: "allowing a function or queue needs an AWS region", Fix: "set AWS_REGION, or a region in your AWS profile"}

func (s *Server) targets(ctx context.Context, cfg Config, vault *secret.Vault) (_ engine.Targets, err error) {
	parts := target.Config{Client: outbound.New(outbound.Options{AllowLoopback: true}), Secrets: vault}
	if len(cfg.Functions)+len(cfg.Queues) > 0 {
		if parts.AWS, err = awsCaller(ctx, awstarget.Options{Client: parts.Client, Functions: cfg.Functions, Queues: cfg.Queues}); err != nil {
			return nil, err
		}
	}
	var targets engine.Targets = target.New(parts)
	// The example jobs outlive the flag that made them.
	if cfg.Demo || s.hasDemo() {
		if s.demo, err = s.startDemoReceiver(targets); err != nil {
			return nil, err
		}
		targets = s.demo
	}
	if cfg.OnCall != nil {
		targets = watched{targets, cfg.OnCall}
	}
	return targets, nil
}

func awsCaller(ctx context.Context, opt awstarget.Options) (target.Caller, error) {
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return nil, errNoRegion.At("", nil)
	}
	return awstarget.New(cfg, opt)
}

// CallReport describes a call that has ended.
type CallReport struct {
	Job       string    `json:"job"`
	Group     string    `json:"group"`
	Attempt   int       `json:"attempt"`
	PlannedAt time.Time `json:"planned_at"`
	StartedAt time.Time `json:"started_at"`
	OK        bool      `json:"ok"`
	Error     string    `json:"error,omitempty"`
}

// watched reports each call.
type watched struct {
	engine.Targets
	report func(CallReport)
}

func (w watched) Call(ctx context.Context, call job.Call) job.Outcome {
	started := time.Now().UTC()
	out := w.Targets.Call(ctx, call)
	w.report(CallReport{Job: call.Job.Name, Group: call.Job.Ref().Group, Attempt: call.Attempt, PlannedAt: call.PlannedAt, StartedAt: started, OK: out.OK, Error: out.Error})
	return out
}
