package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	runHeader   = "RUN JOB STATE PLANNED LATE TOOK ATTEMPTS MESSAGE"
	defaultRuns = 50
	firstPoll   = 50 * time.Millisecond
	longestPoll = 2 * time.Second
)

var errRunEnded = problem.Template{Code: "run.unsuccessful", Message: "run {id} ended as {state}"}

func (a *app) runCommand() *cobra.Command {
	cmd := noun("run", "Look at, steer, cancel, retry and clear runs", append(a.controlCommands(), a.listRunsCommand(), a.logCommand(),
		a.verb("get ID", "Show a run with the log of its attempts", a.online(a.getRun), "run get 17-1798898400"))...)
	cmd.AddCommand(a.chunkCommands()...)
	cmd.Long = cmd.Short + `. To start one, use "secondhand job run".`
	return cmd
}

func (a *app) listRunsCommand() *cobra.Command {
	var q client.RunQuery
	limit := defaultRuns
	cmd := a.verb("list", "List runs, newest first", a.online(func(ctx context.Context, c *client.Client, _ string) error {
		if err := a.resolveQuery(&q); err != nil {
			return err
		}
		q.PageSize = min(cmp.Or(limit, maxPage), maxPage)
		runs, err := client.Collect(c.Runs(ctx, q), limit)
		if err != nil {
			return err
		}
		hint := "No runs match. Start one with: secondhand job run JOB"
		if q.Dead {
			hint = "No dead letters match."
		}
		return table(a, runs, hint, runHeader, a.runRow)
	}), "run list --job ping", "run list --dead", "run list --state failed --since 2h -n 200 --json")
	cmd.Flags().VarP(value[int]{&limit, "number", count(0, math.MaxInt32)}, "limit", "n", "how many to list, or 0 for all (default 50)")
	return a.runFilters(cmd, &q)
}

// runFilters gives cmd the flags that select runs. Its action must call resolveQuery.
func (a *app) runFilters(cmd *cobra.Command, q *client.RunQuery) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&q.Job, "job", "", "only this job's runs")
	flags.Var(value[job.State]{&q.State, "state", parseText[job.State]}, "state", "only runs in this state, such as succeeded, failed, skipped or missed")
	flags.BoolVar(&q.Dead, "dead", false, "only dead letters: failed runs that have been neither retried nor discarded")
	flags.Var(value[time.Time]{&q.From, "time", parseMoment}, "since", "only runs planned from this RFC 3339 time, or an age such as 2h")
	flags.Var(value[time.Time]{&q.To, "time", parseMoment}, "until", "only runs planned up to this RFC 3339 time or age")
	completeFlag(cmd, "job", a.completeJobs())
	completeFlag(cmd, "state", choices("queued running retrying succeeded failed canceled skipped missed"))
	return a.grouped(cmd, "only this group's runs")
}

// resolveQuery sets the group from --group, or from a job written as GROUP/NAME.
func (a *app) resolveQuery(q *client.RunQuery) error {
	if q.Group = a.group; q.Job == "" {
		return nil
	}
	ref, err := a.ref(q.Job)
	q.Group, q.Job = ref.Group, ref.Name
	return err
}

func (a *app) runRow(r job.Run) []string {
	message := r.Message
	if r.Fires > 1 {
		message = fmt.Sprintf("%d fires: %s", r.Fires, message)
	}
	return []string{string(r.ID), label(r.Group, r.Job), string(r.State), a.when(r.PlannedAt, secondLayout),
		cmp.Or(between(r.PlannedAt, r.StartedAt), "-"), cmp.Or(between(r.StartedAt, r.EndedAt), "-"), strconv.Itoa(len(r.Attempts)), cmp.Or(clip(message), "-")}
}

func (a *app) getRun(ctx context.Context, c *client.Client, id string) error {
	r, err := c.Run(ctx, job.RunID(id))
	if err != nil {
		return err
	}
	return a.showRun(ctx, c, r)
}

func (a *app) showRun(ctx context.Context, c *client.Client, r job.Run) (err error) {
	whole := struct {
		job.Run
		ShardRuns []job.Run    `json:"shard_runs,omitempty"`
		Progress  *work.Status `json:"progress,omitempty"`
	}{Run: r}
	if whole.Progress, err = progressOf(ctx, c, r); err != nil {
		return err
	}
	if r.Shards > 0 {
		if whole.ShardRuns, err = client.Collect(c.Shards(ctx, r.ID), 0); err != nil {
			return err
		}
	}
	return a.show(whole, func(p *page) {
		p.field("Run", string(r.ID))
		p.field("Job", fmt.Sprintf("%s, revision %d", label(r.Group, r.Job), r.Revision))
		p.field("State", string(r.State))
		p.field("Message", r.Message)
		if r.Canceling {
			p.field("Canceling", "its call is being stopped")
		}
		if r.DeadLetter {
			p.field("Dead letter", "until: secondhand run retry (or discard) "+string(r.ID))
		}
		p.field("Origin", string(r.Origin))
		if s := r.Shard; s != nil {
			p.field("Shard", fmt.Sprintf("index %d of %d in %s", s.Index, s.Total, s.Of))
		}
		p.field("Retry of", string(r.RetryOf))
		p.field("Retried by", string(r.RetriedBy))
		p.field("Planned", a.when(r.PlannedAt, secondLayout))
		if r.Fires > 1 {
			p.field("Stands for", fmt.Sprintf("%d fires, through %s", r.Fires, a.when(r.PlannedThrough, secondLayout)))
		}
		if r.Params != nil {
			p.field("Params", cmp.Or(*r.Params, "(empty)"))
		}
		p.field("Next retry", a.when(r.RetryAt, secondLayout))
		for _, parent := range r.Parents {
			p.row()
			p.field("Parent", fmt.Sprintf("%s, whose run %s %s", label(parent.Group, parent.Job), parent.Run, parent.State))
			p.field("Error", parent.Error)
			p.field("Result", parent.Result)
		}
		for _, attempt := range r.Attempts {
			a.writeAttempt(p, attempt)
		}
		writeShards(p, whole.ShardRuns)
		a.writeProgress(p, whole.Progress)
	})
}

func (a *app) writeAttempt(p *page, attempt job.Attempt) {
	p.row()
	p.field("Attempt "+strconv.Itoa(attempt.Number), cmp.Or(string(attempt.Outcome), "running"))
	p.field("Started", a.when(attempt.StartedAt, milliLayout))
	p.field("Worker", attempt.Worker)
	p.field("Dispatch", attempt.Dispatch)
	p.field("Last heard", a.when(attempt.HeardAt, milliLayout))
	p.field("Took", between(attempt.StartedAt, attempt.EndedAt))
	if attempt.Status != 0 {
		p.field("Status", strconv.Itoa(attempt.Status))
	}
	p.field("Error", attempt.Error)
	p.field("Response", attempt.Response)
}

func (a *app) runNowCommand() *cobra.Command {
	var opt client.RunOptions
	var wait bool
	cmd := a.verb("run JOB", "Run a job now", a.onJob(func(ctx context.Context, c *client.Client, ref job.Ref) error {
		r, err := c.RunNow(ctx, ref, opt)
		switch {
		case err != nil:
			return err
		case wait:
			return a.await(ctx, c, r)
		}
		return a.say(r, "run %s of %s is %s; follow it with: secondhand run get %[1]s", r.ID, label(r.Group, r.Job), r.State)
	}), "job run ping --wait", `job run report --params '{"month":"2027-01"}' --key report-2027-01`)
	cmd.Flags().Var(value[*string]{&opt.Params, "text", pointer(parseText[string])}, "params", "replace the target's body or params for this run")
	cmd.Flags().StringVar(&opt.Key, "key", "", "idempotency key: a repeat within 24 hours returns the same run")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the run to end, retries included, and fail unless it succeeds")
	return cmd
}

func (a *app) await(ctx context.Context, c *client.Client, r job.Run) (err error) {
	a.notef("waiting for run %s", r.ID)
	for pause := firstPoll; !r.State.Final(); pause = min(2*pause, longestPoll) {
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		if r, err = c.Run(ctx, r.ID); err != nil {
			return err
		}
	}
	if err := a.showRun(ctx, c, r); err != nil || r.State == job.Succeeded {
		return err
	}
	return errRunEnded.At("", problem.Args{"id": string(r.ID), "state": string(r.State)})
}

func (a *app) reportCommand() *cobra.Command {
	var q client.ReportQuery
	cmd := a.verb("report", "Count runs by UTC day and outcome, overall and by group", a.online(func(ctx context.Context, c *client.Client, _ string) error {
		q.Group = a.group
		days, err := c.DailyReport(ctx, q)
		if err != nil {
			return err
		}
		return a.show(days, func(p *page) {
			p.row("DAY", "GROUP", "SUCCEEDED", "FAILED", "CANCELED", "SKIPPED", "MISSED", "RUNNING")
			for _, d := range days {
				writeCounts(p, d.Day, cmp.Or(q.Group, "(all)"), d.Counts)
				for _, group := range slices.Sorted(maps.Keys(d.Groups)) {
					if group != q.Group {
						writeCounts(p, d.Day, group, d.Groups[group])
					}
				}
			}
		})
	}), "report", "report --from 2027-01-01 --to 2027-01-31 --group billing")
	cmd.Flags().Var(value[time.Time]{&q.From, "date", parseDay}, "from", "first day (default six days before the last)")
	cmd.Flags().Var(value[time.Time]{&q.To, "date", parseDay}, "to", "last day (default today)")
	return a.grouped(cmd, "count only this group's runs")
}

func writeCounts(p *page, day, group string, c job.Counts) {
	row := []string{day, group}
	for _, n := range []int{c.Succeeded, c.Failed, c.Canceled, c.Skipped, c.Missed, c.Running} {
		row = append(row, strconv.Itoa(n))
	}
	p.row(row...)
}
