// Package scheduler puts the engine, its targets and the alerts together, in the same way for both back ends.
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert"
	"github.com/secondhand-scheduler/secondhand/pkg/board"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
)

// Config is what a back end provides.
type Config struct {
	Store store.Store
	Queue queue.Sender
	Pace  engine.Pace
	// Retention is how long ended runs are kept. Zero means engine.DefaultRetention.
	Retention time.Duration
	// PublicURL is where people and async targets reach the API, with no final slash.
	PublicURL string
	// Bell, if set, wakes idle workers, and their calls are not held. Files, if set, holds crowd files.
	Bell  board.Bell
	Files Files
	// Outside may be nil in a process that only ticks.
	Outside *Outside
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Files holds crowd files.
type Files interface {
	board.Files
	// CheckEmpty returns a problem if a group has any.
	CheckEmpty(ctx context.Context, group string) error
}

// Outside is what it takes to call targets and to send alerts.
type Outside struct {
	Client  *outbound.Client
	Secrets *secret.Vault
	// AWSTargets serves Lambda and SQS targets, and AWSChannels serves SNS and SES. Nil refuses them.
	AWSTargets  target.Caller
	AWSChannels notify.AWS
	// Executors carries calls to XXL-JOB executors.
	Executors fleet.Link
	// Wrap, if set, stands between the engine and its targets.
	Wrap func(engine.Targets) engine.Targets
}

// Scheduler is an engine with alerts. Call its Tick and Handle, not the engine's.
type Scheduler struct {
	*engine.Engine
	Alerts *alert.Service
	// Files is that of the Config.
	Files Files
	// Fleet and Boards are nil in a process that only ticks.
	Boards *board.Service
	Fleet  *fleet.Service
	// Store is the table that all of them use.
	Store store.Store
}

// Open returns a scheduler whose engine is open.
func Open(ctx context.Context, cfg Config) (*Scheduler, error) {
	s := &Scheduler{Files: cfg.Files, Store: cfg.Store}
	var targets engine.Targets
	var executors engine.Executors
	var sender alert.Sender
	if out := cfg.Outside; out != nil {
		sender = notify.New(notify.Config{Client: out.Client, Secrets: out.Secrets, AWS: out.AWSChannels})
		s.Fleet = fleet.New(fleet.Config{Store: cfg.Store, Client: out.Client, Link: out.Executors, Retention: cmp.Or(cfg.Retention, engine.DefaultRetention), Log: cfg.Log})
		direct := target.New(target.Config{Client: out.Client, Secrets: out.Secrets, AWS: out.AWSTargets, Executors: s.Fleet, PublicURL: cfg.PublicURL})
		s.Boards = board.New(board.Config{
			Store: cfg.Store, Queue: cfg.Queue, Runs: s, Caller: direct, Bell: cfg.Bell, Files: cfg.Files,
			Retention: cmp.Or(cfg.Retention, engine.DefaultRetention), Log: cfg.Log,
		})
		all := dispatcher{s.Fleet, direct, s.Boards}
		targets, executors = all, all
		if out.Wrap != nil {
			targets = out.Wrap(targets)
		}
	}
	s.Alerts = alert.New(alert.Config{Store: cfg.Store, Queue: cfg.Queue, Jobs: s, Sender: sender, Pace: cfg.Pace, PublicURL: cfg.PublicURL, Log: cfg.Log})
	s.Engine = engine.New(engine.Config{Store: cfg.Store, Queue: cfg.Queue, Targets: targets, Executors: executors, Observer: s.Alerts, Pace: cfg.Pace, Retention: cfg.Retention, Log: cfg.Log})
	return s, s.Open(ctx)
}

// Tick makes the engine's pass and the alerts' side by side.
func (s *Scheduler) Tick(ctx context.Context) error {
	var alertErr error
	var wg sync.WaitGroup
	wg.Go(func() { alertErr = s.Alerts.Tick(ctx) })
	err := s.Engine.Tick(ctx)
	wg.Wait()
	return errors.Join(err, alertErr)
}

// Handle takes one message of either lane. It is a queue.Handler.
func (s *Scheduler) Handle(ctx context.Context, body string) error {
	if alert.Owns(body) {
		return s.Alerts.Handle(ctx, body)
	}
	if board.Owns(body) {
		return s.Boards.Handle(ctx, body)
	}
	return s.Engine.Handle(ctx, body)
}

// Drain makes handlers take no new work, and ends the calls that idle workers hold open.
func (s *Scheduler) Drain() {
	s.Engine.Drain()
	s.Boards.Drain()
}
