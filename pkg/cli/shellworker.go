package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/admission"
	"github.com/secondhand-scheduler/secondhand/pkg/shellworker"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

func (a *app) shellWorkerCommand() *cobra.Command {
	var (
		path  string
		admit bool
	)
	cmd := a.verb("worker", "Run the shell commands that a file names, as tasks", func(ctx context.Context, _ string) error {
		cfg, err := shellworker.Load(path)
		if err != nil {
			return err
		}
		if admit && cfg.Admission == nil {
			cfg.Admission = &admission.Options{}
		}
		return a.runShellWorker(ctx, cfg)
	}, "worker --config worker.yaml", "worker --config worker.yaml --admission")
	cmd.Long = cmd.Short + `.

  group: default
  tasks:
    backup:
      run: ./backup.sh "$SECONDHAND_PARAMS"

A job names a task, and can run nothing else. The command gets the run's details in
SECONDHAND_* variables and as JSON on stdin. Its exit status decides the outcome.

SIGTERM or Ctrl-C lets running commands finish; a second one kills them.`
	cmd.Flags().StringVar(&path, "config", "", "YAML `file` that names the tasks")
	cmd.Flags().BoolVar(&admit, "admission", false, "take less work while CPU, memory or network use is past 90%")
	must(cmd.MarkFlagRequired("config"))
	must(cmd.MarkFlagFilename("config", "yaml", "yml"))
	return cmd
}

func (a *app) runShellWorker(ctx context.Context, cfg shellworker.Config) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)

	log := slog.New(slog.NewTextHandler(a.Stderr, nil))
	log.Info("starting", "group", cfg.Group, "tasks", strings.Join(cfg.Names(), ","), "slots", cfg.Slots)
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	abort, kill := context.WithCancel(context.Background())
	defer kill()
	ended := make(chan error)
	go func() { ended <- shellworker.Worker{Config: cfg, Syncer: c, Log: log}.Run(ctx, abort) }()
	for {
		select {
		case err := <-ended:
			return err
		case <-signals:
			if ctx.Err() != nil {
				kill()
				continue
			}
			log.Info("stopping; a second signal kills running commands", "grace", cmp.Or(time.Duration(cfg.Grace), runner.DefaultGrace))
			drain()
		}
	}
}
