package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

var (
	errNoSelection = errors.New("give the ids of runs, or select them with --job, --group, --state, --dead, --since or --until, but not both")
	errNotAgreed   = problem.Template{Code: "command.not_confirmed", Message: "nothing was deleted", Fix: "answer yes, or give --yes"}
)

// runAction is something that can be done to many runs.
type runAction struct {
	verb, did, short string
	act              func(*client.Client, context.Context, []job.RunID) ([]wire.RunResult, error)
	// states are what a selection means when it names none. If there are none either, it means the dead letters.
	states   []job.State
	examples []string
}

func (a *app) controlCommands() []*cobra.Command {
	return []*cobra.Command{
		a.runActionCommand(runAction{verb: "cancel", did: "canceled", short: "Stop runs and their retries", act: (*client.Client).CancelRuns,
			states:   []job.State{job.Running, job.Retrying, job.Queued},
			examples: []string{"run cancel 17-1798898400", "run cancel --job export"}}),
		a.runActionCommand(runAction{verb: "retry", did: "retried", short: "Run failed, canceled, skipped or missed runs again", act: (*client.Client).RetryRuns,
			examples: []string{"run retry 17-1798898400", "run retry --dead --since 2h", "run retry --job export --state missed --dry-run"}}),
		a.runActionCommand(runAction{verb: "discard", did: "discarded", short: "Take failed runs off the dead letters", act: (*client.Client).DiscardRuns,
			examples: []string{"run discard 17-1798898400", "run discard --dead --until 7d"}}),
		a.clearCommand(),
	}
}

func (a *app) runActionCommand(action runAction) *cobra.Command {
	var q client.RunQuery
	var ids []job.RunID
	var dryRun bool
	cmd := a.verb(action.verb+" [ID...]", action.short, a.online(func(ctx context.Context, c *client.Client, _ string) error {
		if len(ids) > 0 {
			return a.actOnRuns(ctx, c, action, ids)
		}
		runs, err := a.selectRuns(ctx, c, action, q)
		if err != nil {
			return err
		}
		if dryRun {
			a.notef("would %s %s", action.verb, counted(len(runs), "run"))
			return table(a, runs, "No runs match.", runHeader, a.runRow)
		}
		for _, r := range runs {
			ids = append(ids, r.ID)
		}
		return a.actOnRuns(ctx, c, action, ids)
	}), action.examples...)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if selects := q != (client.RunQuery{}) || a.group != ""; selects == (len(args) > 0) {
			return errNoSelection
		} else if dryRun && !selects {
			return errors.New("--dry-run shows what a selection holds, and takes no ids")
		}
		for _, id := range args {
			ids = append(ids, job.RunID(id))
		}
		return nil
	}
	taken := "dead letters"
	if action.states != nil {
		taken = "runs that have not ended"
	}
	cmd.Long = cmd.Short + ".\n\nName the runs by id, or select them with flags. Without --state, a selection takes the " + taken + "."
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list the selected runs and change nothing")
	return a.runFilters(cmd, &q)
}

// selectRuns reads the whole selection before anything changes it, and orders it oldest first.
func (a *app) selectRuns(ctx context.Context, c *client.Client, action runAction, q client.RunQuery) ([]job.Run, error) {
	if err := a.resolveQuery(&q); err != nil {
		return nil, err
	}
	states := []job.State{q.State}
	if q.State == "" && !q.Dead && action.states != nil {
		states = action.states
	} else if q.State == "" {
		q.Dead = true
	}
	q.PageSize = maxPage
	runs, seen := []job.Run{}, map[job.RunID]bool{}
	for _, q.State = range states {
		for r, err := range c.Runs(ctx, q) {
			if err != nil {
				return nil, err
			}
			// A run that has been retried is dealt with.
			if !seen[r.ID] && r.RetriedBy == "" {
				runs, seen[r.ID] = append(runs, r), true
			}
		}
	}
	slices.Reverse(runs)
	slices.SortStableFunc(runs, func(a, b job.Run) int { return a.PlannedAt.Compare(b.PlannedAt) })
	return runs, nil
}

func (a *app) actOnRuns(ctx context.Context, c *client.Client, action runAction, ids []job.RunID) error {
	results, cutShort := action.act(c, ctx, ids)
	var refused problem.List
	err := a.show(results, func(p *page) {
		done := 0
		for _, r := range results {
			switch {
			case r.Errors != nil:
				continue
			case r.NewRun != "":
				p.row(string(r.ID), "retried as "+string(r.NewRun))
			case r.Canceling:
				p.row(string(r.ID), "stopping its call")
			default:
				p.row(string(r.ID), action.did)
			}
			done++
		}
		if done == len(ids) {
			p.linef("%s %s", action.did, counted(done, "run"))
		} else {
			p.linef("%s %d of %s", action.did, done, counted(len(ids), "run"))
		}
	})
	for _, r := range results {
		for _, fault := range r.Errors {
			fault.Field = string(r.ID)
			refused = append(refused, fault)
		}
	}
	return cmp.Or(cutShort, err, refused.Err())
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func (a *app) clearCommand() *cobra.Command {
	var q wire.Clear
	var yes bool
	cmd := a.verb("clear", "Delete ended runs by age or count", a.online(func(ctx context.Context, c *client.Client, _ string) error {
		whose := client.RunQuery{Job: q.Job}
		if err := a.resolveQuery(&whose); err != nil {
			return err
		}
		q.Group, q.Job = whose.Group, whose.Job
		if !yes && !a.agrees("Delete "+a.describeClear(q)+"? This cannot be undone.") {
			return errNotAgreed.At("", nil)
		}
		count, err := c.ClearRuns(ctx, q)
		if err != nil {
			if count > 0 {
				a.notef("deleted %s before this failure", counted(count, "run"))
			}
			return err
		}
		return a.say(wire.Cleared{Count: count}, "deleted %s", counted(count, "run"))
	}), "run clear --job ping --keep 100", "run clear --group billing --before 7d", "run clear --all --keep 0 --yes")
	cmd.Long = cmd.Short + ".\n\nLive runs and reports stay. With both --before and --keep, a run goes only if both allow it."
	flags := cmd.Flags()
	flags.StringVar(&q.Job, "job", "", "this job's runs")
	flags.BoolVar(&q.All, "all", false, "the runs of every group")
	flags.Var(value[time.Time]{&q.Before, "time", parseMoment}, "before", "only runs planned before this RFC 3339 time, or older than an age such as 7d")
	flags.Var(value[*int]{&q.Keep, "number", pointer(count(0, math.MaxInt32))}, "keep", "spare this many of each job's newest runs")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask first")
	completeFlag(cmd, "job", a.completeJobs())
	a.grouped(cmd, "this group's runs")
	cmd.MarkFlagsOneRequired("job", "group", "all")
	cmd.MarkFlagsMutuallyExclusive("job", "all")
	cmd.MarkFlagsMutuallyExclusive("group", "all")
	cmd.MarkFlagsOneRequired("before", "keep")
	return cmd
}

func (a *app) describeClear(q wire.Clear) string {
	text := "the ended runs of every job"
	if q.Job != "" {
		text = "the ended runs of " + label(q.Group, q.Job)
	} else if q.Group != "" {
		text += " in the group " + q.Group
	}
	if !q.Before.IsZero() {
		text += " that were planned before " + a.when(q.Before, secondLayout)
	}
	if q.Keep != nil && *q.Keep > 0 {
		text += fmt.Sprintf(", except each job's newest %d", *q.Keep)
	}
	return text
}

// agrees asks a question. No answer at all, as in a script, is a no.
func (a *app) agrees(question string) bool {
	const longestAnswer = 64
	fmt.Fprintf(a.Stderr, "%s [y/N] ", escape(question))
	line, err := bufio.NewReader(io.LimitReader(a.Stdin, longestAnswer)).ReadString('\n')
	if err != nil {
		fmt.Fprintln(a.Stderr)
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line)))
}
