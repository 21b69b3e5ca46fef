package cli

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const logPoll = 500 * time.Millisecond

var errLogByTry = problem.Template{Code: "log.by_try", Message: "the log of a run on workers is kept by chunk and try", Fix: "leave it out, or give --chunk"}

func (a *app) logCommand() *cobra.Command {
	var attempt int
	var follow bool
	var chunk *int64
	cmd := a.verb("log RUN", "Print what the handlers or the executor wrote during a run", a.online(func(ctx context.Context, c *client.Client, id string) error {
		switch r, err := c.Run(ctx, job.RunID(id)); {
		case err != nil:
			return err
		case r.Board != "" && attempt != 0:
			return errLogByTry.At("--attempt", nil)
		case r.Board != "" || chunk != nil:
			return a.printWorkerLog(ctx, c, r, chunk, follow)
		case follow:
			return a.followLog(ctx, c, r.ID)
		}
		return a.printLog(ctx, c, job.RunID(id), attempt, false)
	}), "run log 17-1798898400", "run log 17-1798898400 --follow")
	cmd.Flags().Var(value[int]{&attempt, "number", count(1, math.MaxInt32)}, "attempt", "which attempt's log (default the latest)")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the run ends, through its retries")
	cmd.Flags().Var(value[*int64]{&chunk, "number", pointer(count64(0))}, "chunk", "only this chunk's log, of a run on workers")
	cmd.MarkFlagsMutuallyExclusive("attempt", "follow")
	cmd.MarkFlagsMutuallyExclusive("attempt", "chunk")
	return cmd
}

// printLog prints one attempt's log as far as it goes now, or with wait to its end.
func (a *app) printLog(ctx context.Context, c *client.Client, id job.RunID, attempt int, wait bool) error {
	for line := 1; ; {
		log, err := c.Log(ctx, id, attempt, line)
		if err != nil {
			return err
		}
		idle := log.Next == line
		if !idle || !wait || log.End {
			if err := a.showText(log, log.Text); err != nil {
				return err
			}
		}
		if log.End || idle && !wait {
			return nil
		}
		if attempt, line = log.Attempt, log.Next; idle {
			if err := sleep(ctx, logPoll); err != nil {
				return err
			}
		}
	}
}

// followLog prints the log of the latest attempt and of each that follows, as soon as an executor has it.
func (a *app) followLog(ctx context.Context, c *client.Client, id job.RunID) error {
	for done, printed := 0, false; ; {
		r, err := c.Run(ctx, id)
		if err != nil {
			return err
		}
		if done == 0 {
			done = max(len(r.Attempts)-1, 0)
		}
		switch {
		case r.Board != "":
			return a.printWorkerLog(ctx, c, r, nil, true)
		case r.Shards > 0 || r.State.Final() && done >= len(r.Attempts) && !printed:
			return a.printLog(ctx, c, id, 0, false) // the server says why there is none
		case r.State.Final() && done >= len(r.Attempts):
			return nil
		case done < len(r.Attempts) && r.Attempts[done].Worker != "":
			a.notef("attempt %d on %s", r.Attempts[done].Number, r.Attempts[done].Worker)
			err = a.printLog(ctx, c, id, r.Attempts[done].Number, true)
			done, printed = done+1, true
		case done < len(r.Attempts) && r.Attempts[done].Outcome != "":
			done++
		default:
			err = sleep(ctx, logPoll)
		}
		if err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func writeShards(p *page, shards []job.Run) {
	if len(shards) == 0 {
		return
	}
	p.row()
	p.row("SHARD", "RUN", "STATE", "ATTEMPTS", "WORKER", "MESSAGE")
	for _, r := range shards {
		worker := "-"
		if n := len(r.Attempts); n > 0 && r.Attempts[n-1].Worker != "" {
			worker = r.Attempts[n-1].Worker
		}
		p.row(strconv.Itoa(r.Shard.Index), string(r.ID), string(r.State), strconv.Itoa(len(r.Attempts)), worker, clip(r.Message))
	}
}
