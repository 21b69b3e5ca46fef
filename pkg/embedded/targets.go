package embedded

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/awsnotify"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/target/awstarget"
)

var errNoRegion = problem.Template{Code: "serve.no_region", Message: "allowing a function, queue or topic needs an AWS region", Fix: "set AWS_REGION, or a region in your AWS profile"}

func (s *Server) outside(ctx context.Context, cfg Config, vault *secret.Vault) (_ *scheduler.Outside, err error) {
	out := &scheduler.Outside{Client: outbound.New(outbound.Options{AllowLoopback: true}), Secrets: vault}
	out.Executors = link.Direct{Client: out.Client, Token: cfg.XXLToken}
	if len(cfg.Functions)+len(cfg.Queues)+len(cfg.Topics) > 0 {
		if err := addAWS(ctx, cfg, out); err != nil {
			return nil, err
		}
	}
	// The example jobs outlive the flag that made them.
	if cfg.Demo || s.hasDemo() {
		if s.demo, err = s.startDemoReceiver(); err != nil {
			return nil, err
		}
	}
	out.Wrap = func(targets engine.Targets) engine.Targets {
		if s.demo != nil {
			s.demo.Targets, targets = targets, s.demo
		}
		if cfg.OnCall != nil {
			targets = watched{targets, cfg.OnCall}
		}
		return targets
	}
	return out, nil
}

func addAWS(ctx context.Context, cfg Config, out *scheduler.Outside) error {
	account, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return fmt.Errorf("load the AWS configuration: %w", err)
	}
	if account.Region == "" {
		return errNoRegion.At("", nil)
	}
	channels, err := awsnotify.New(account, cfg.Topics)
	if err != nil {
		return err
	}
	out.AWSChannels = onlyTopics{channels}
	out.AWSTargets, err = awstarget.New(account, awstarget.Options{Client: out.Client, Functions: cfg.Functions, Queues: cfg.Queues})
	return err
}

// onlyTopics refuses SES: allowing a function, queue or topic must not let channels send mail as the account.
type onlyTopics struct{ notify.AWS }

func (onlyTopics) SendMail(context.Context, string, []string, []byte) error {
	return &notify.Error{Err: errors.New("SES works only on AWS; give the channel an SMTP host"), Permanent: true}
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
