package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const (
	defaultRuns = 50
	firstPoll   = 50 * time.Millisecond
	longestPoll = 2 * time.Second
)

var errRunEnded = problem.Template{Code: "run.unsuccessful", Message: "run {id} ended as {state}"}

func (a *app) runCommand() *cobra.Command {
	cmd := noun("run", "Look at runs and their logs", a.listRunsCommand(),
		a.verb("get ID", "Show a run with the log of its attempts", a.online(a.getRun), "run get 17-1798898400"))
	cmd.Long = cmd.Short + `. To start one, use "secondhand job run".`
	return cmd
}

func (a *app) listRunsCommand() *cobra.Command {
	var q client.RunQuery
	limit := defaultRuns
	cmd := a.verb("list", "List runs, newest first", a.online(func(ctx context.Context, c *client.Client, _ string) error {
		if q.Group = a.group; q.Job != "" {
			ref, err := a.ref(q.Job)
			if err != nil {
				return err
			}
			q.Group, q.Job = ref.Group, ref.Name
		}
		q.PageSize = min(cmp.Or(limit, maxPage), maxPage)
		runs, err := client.Collect(c.Runs(ctx, q), limit)
		if err != nil {
			return err
		}
		return table(a, runs, "No runs match. Start one with: secondhand job run JOB", "RUN JOB STATE PLANNED LATE TOOK ATTEMPTS MESSAGE", a.runRow)
	}), "run list --job ping", "run list --state failed --since 2h -n 200 --json")
	flags := cmd.Flags()
	flags.StringVar(&q.Job, "job", "", "only this job's runs")
	flags.Var(value[job.State]{&q.State, "state", parseText[job.State]}, "state", "only runs in this state, such as succeeded, failed, skipped or missed")
	flags.Var(value[time.Time]{&q.From, "time", parseMoment}, "since", "only runs planned from this RFC 3339 time, or an age such as 2h")
	flags.Var(value[time.Time]{&q.To, "time", parseMoment}, "until", "only runs planned up to this RFC 3339 time or age")
	flags.VarP(value[int]{&limit, "number", count(0, math.MaxInt32)}, "limit", "n", "how many to list, or 0 for all (default 50)")
	completeFlag(cmd, "job", a.completeJobs())
	completeFlag(cmd, "state", choices("queued running retrying succeeded failed canceled skipped missed"))
	return a.grouped(cmd, "only this group's runs")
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
	return a.showRun(r)
}

func (a *app) showRun(r job.Run) error {
	return a.show(r, func(p *page) {
		p.field("Run", string(r.ID))
		p.field("Job", fmt.Sprintf("%s, revision %d", label(r.Group, r.Job), r.Revision))
		p.field("State", string(r.State))
		p.field("Message", r.Message)
		p.field("Origin", string(r.Origin))
		p.field("Planned", a.when(r.PlannedAt, secondLayout))
		if r.Fires > 1 {
			p.field("Stands for", fmt.Sprintf("%d fires, through %s", r.Fires, a.when(r.PlannedThrough, secondLayout)))
		}
		if r.Params != nil {
			p.field("Params", cmp.Or(*r.Params, "(empty)"))
		}
		p.field("Next retry", a.when(r.RetryAt, secondLayout))
		for _, attempt := range r.Attempts {
			p.row()
			p.field("Attempt "+strconv.Itoa(attempt.Number), cmp.Or(string(attempt.Outcome), "running"))
			p.field("Started", a.when(attempt.StartedAt, milliLayout))
			p.field("Took", between(attempt.StartedAt, attempt.EndedAt))
			if attempt.Status != 0 {
				p.field("Status", strconv.Itoa(attempt.Status))
			}
			p.field("Error", attempt.Error)
			p.field("Response", attempt.Response)
		}
	})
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
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if r, err = c.Run(ctx, r.ID); err != nil {
			return err
		}
	}
	if err := a.showRun(r); err != nil || r.State == job.Succeeded {
		return err
	}
	return errRunEnded.At("", problem.Args{"id": string(r.ID), "state": string(r.State)})
}

func (a *app) reportCommand() *cobra.Command {
	var q client.ReportQuery
	cmd := a.verb("report", "Count runs by UTC day and outcome", a.online(func(ctx context.Context, c *client.Client, _ string) error {
		q.Group = a.group
		days, err := c.DailyReport(ctx, q)
		if err != nil {
			return err
		}
		return table(a, days, "No runs on those days.", "DAY SUCCEEDED FAILED CANCELED SKIPPED MISSED RUNNING", func(d job.DayReport) []string {
			row := []string{d.Day}
			for _, n := range []int{d.Succeeded, d.Failed, d.Canceled, d.Skipped, d.Missed, d.Running} {
				row = append(row, strconv.Itoa(n))
			}
			return row
		})
	}), "report", "report --from 2027-01-01 --to 2027-01-31 --group billing")
	cmd.Flags().Var(value[time.Time]{&q.From, "date", parseDay}, "from", "first day (default six days before the last)")
	cmd.Flags().Var(value[time.Time]{&q.To, "date", parseDay}, "to", "last day (default today)")
	return a.grouped(cmd, "count only this group's runs")
}
