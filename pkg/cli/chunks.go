package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	tryHeader    = "CHUNK TRY ITEMS WORKER STARTED TOOK OUTCOME MESSAGE"
	defaultTries = 100
	// shownRunning is how many of its running chunks a run is shown with.
	shownRunning = 10
)

func (a *app) chunkCommands() []*cobra.Command {
	pausing := func(paused bool) func(context.Context, string) error {
		return a.steering(func() work.Steering { return work.Steering{Paused: &paused} })
	}
	var most int
	limit := a.verb("limit RUN", "Change how many of a run's chunks go at once", a.steering(func() work.Steering { return work.Steering{MaxRunning: &most} }),
		"run limit 17-1798898400 --max-running 20")
	limit.Flags().Var(value[int]{&most, "number", count(1, job.MaxRunning)}, "max-running", "chunks at once in the whole fleet")
	must(limit.MarkFlagRequired("max-running"))
	return []*cobra.Command{
		a.verb("watch RUN", "Show a run's progress until it ends, and fail unless it succeeds", a.online(a.watchRun), "run watch 17-1798898400"),
		a.verb("pause RUN", "Give out no more of a run's chunks", pausing(true), "run pause 17-1798898400"),
		a.verb("resume RUN", "Give out a paused run's chunks again", pausing(false), "run resume 17-1798898400"),
		limit, a.triesCommand(),
	}
}

func (a *app) steering(change func() work.Steering) func(context.Context, string) error {
	return a.online(func(ctx context.Context, c *client.Client, id string) error {
		status, err := c.Steer(ctx, job.RunID(id), change())
		if err != nil {
			return err
		}
		if status.Paused {
			return a.say(status, "run %s is paused, with %s still running", id, counted(len(status.Running), "chunk"))
		}
		return a.say(status, "run %s goes on, with up to %s at once", id, counted(status.MaxRunning, "chunk"))
	})
}

func (a *app) triesCommand() *cobra.Command {
	var q client.TryQuery
	limit := defaultTries
	cmd := a.verb("chunks RUN", "List who tried each of a run's chunks, and how it went", a.online(func(ctx context.Context, c *client.Client, id string) error {
		tries, err := client.Collect(c.Tries(ctx, job.RunID(id), q), limit)
		if err != nil {
			return err
		}
		hint := "No try has ended yet."
		if q.Failed {
			hint = "No chunk has failed for good."
		}
		if err = table(a, tries, hint, tryHeader, a.tryRow); err == nil && limit > 0 && len(tries) == limit {
			a.notef("These are the first %d. List all with: -n 0", limit)
		}
		return err
	}), "run chunks 17-1798898400", "run chunks 17-1798898400 --failed -n 0 --json")
	cmd.Flags().BoolVar(&q.Failed, "failed", false, "only the last try of each chunk that failed for good")
	cmd.Flags().VarP(value[int]{&limit, "number", count(0, math.MaxInt32)}, "limit", "n", "how many tries to list, or 0 for all (default 100)")
	return cmd
}

func (a *app) tryRow(t work.Try) []string {
	message := cmp.Or(t.Error, t.Result, t.Note)
	if n := len(t.FailedRows); n > 0 {
		message = counted(n, "row") + " failed: " + t.FailedRows[0].Reason
	}
	return []string{chunkName(t.Chunk), strconv.Itoa(t.Try), describeSpan(t.Span), t.Worker, a.when(t.StartedAt, milliLayout),
		cmp.Or(between(t.StartedAt, t.EndedAt), "-"), cmp.Or(string(t.Ending), "running"), cmp.Or(clip(message), "-")}
}

func chunkName(chunk int64) string {
	switch chunk {
	case work.SizeStep:
		return "size"
	case work.FinishStep:
		return "finish"
	}
	return strconv.FormatInt(chunk, 10)
}

func isNotFound(err error) bool {
	faults := problem.All(err)
	return faults != nil && faults[0].Kind == problem.NotFound
}

// progressOf returns nil for a run that has no chunks, or none yet.
func progressOf(ctx context.Context, c *client.Client, r job.Run) (*work.Status, error) {
	if r.Board == "" {
		return nil, nil
	}
	status, err := c.Progress(ctx, r.ID)
	if isNotFound(err) {
		return nil, nil
	}
	return &status, err
}

func (a *app) writeProgress(p *page, status *work.Status) {
	if status == nil {
		return
	}
	p.row()
	p.field("Progress", describeProgress(*status))
	if status.Open {
		p.field("Max running", strconv.Itoa(status.MaxRunning))
	}
	if len(status.Running) == 0 {
		return
	}
	p.row()
	p.row(strings.Fields(tryHeader)...)
	for _, t := range status.Running[:min(len(status.Running), shownRunning)] {
		p.row(a.tryRow(t)...)
	}
	if more := len(status.Running) - shownRunning; more > 0 {
		p.linef("… and %d more", more)
	}
}

func (a *app) workersCommand() *cobra.Command {
	return a.verb("workers NAME", "List a group's live workers", a.online(func(ctx context.Context, c *client.Client, group string) error {
		// The client would take an empty group for the default one.
		if err := job.CheckName("group", group).Err(); err != nil {
			return err
		}
		workers, err := c.Workers(ctx, group)
		if err != nil {
			return err
		}
		share := func(part float64) string {
			if part == 0 {
				return "-"
			}
			return fmt.Sprintf("%.0f%%", 100*part)
		}
		return table(a, workers, "No live workers. See: secondhand worker --help", "WORKER TASKS CHUNKS CPU MEMORY NETWORK SEEN LIMITED", func(w work.Worker) []string {
			return []string{w.Name, clip(strings.Join(w.Tasks, ",")), strconv.Itoa(w.Held), share(w.Load.CPU), share(w.Load.Memory), share(w.Load.Network),
				a.when(w.SeenAt, secondLayout), cmp.Or(clip(w.Load.Limited), "-")}
		})
	}), "group workers default")
}
