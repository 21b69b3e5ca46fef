package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// maxPage is the largest page that the API gives.
const maxPage = 500

func (a *app) jobCommand() *cobra.Command {
	cmd := noun("job", "Create, change and run jobs", append(
		completing(a.completeJobs(),
			a.verb("get JOB", "Show a job and its coming fires", a.onJob(a.getJob), "job get ping", "job get billing/close-month --json"),
			a.editCommand(),
			a.verb("pause JOB", "Stop a job from firing", a.onJob(a.switchJob("paused", (*client.Client).PauseJob)), "job pause ping"),
			a.verb("resume JOB", "Let a paused job fire again", a.onJob(a.switchJob("resumed", (*client.Client).ResumeJob)), "job resume ping"),
			a.verb("delete JOB", "Delete a job", a.onJob(a.deleteJob), "job delete ping"),
			a.runNowCommand(),
			a.backfillCommand()),
		a.createCommand(),
		a.applyCommand(),
		a.codeCommand(),
		a.verb("list", "List jobs", a.online(a.listJobs), "job list", "job list --group billing"),
	)...)
	cmd.Long = cmd.Short + ".\n\nJOB is a name, with --group unless it is in the default group, or GROUP/NAME."
	return a.grouped(cmd, "the job's group")
}

type jobAction func(ctx context.Context, c *client.Client, ref job.Ref) error

// onJob gives an action its connection and the job that the argument names.
func (a *app) onJob(run jobAction) func(context.Context, string) error {
	return a.online(func(ctx context.Context, c *client.Client, name string) error {
		ref, err := a.ref(name)
		if err != nil {
			return err
		}
		return run(ctx, c, ref)
	})
}

func (a *app) createCommand() *cobra.Command {
	var flags jobFlags
	cmd := a.verb("create JOB", "Create a job from flags", a.onJob(func(ctx context.Context, c *client.Client, ref job.Ref) error {
		d := job.Definition{Group: ref.Group, Name: ref.Name}
		if err := flags.apply(&d); err != nil {
			return err
		}
		saved, err := c.CreateJob(ctx, d)
		if err != nil {
			return err
		}
		a.noteUnmailed(ctx, c, saved.Job.Definition)
		return a.sayJob(saved, string(saved.Change), saved.Job)
	}), `job create ping --schedule "*/5 * * * * ?" --url http://127.0.0.1:9000/ping`,
		`job create report --schedule "30 8 * * MON-FRI" --zone Europe/Zurich --function build-report`,
		`job create billing/settle --schedule "0 0 2 * * ?" --handler settleJob --route failover`,
		`job create interest --task add-interest --total 1000000000 --size 5000 --max-running 50`)
	flags.declare(cmd)
	cmd.MarkFlagsOneRequired("url", "function", "queue", "task", "handler", "glue")
	return cmd
}

func (a *app) editCommand() *cobra.Command {
	var flags jobFlags
	var revision int
	cmd := a.verb("edit JOB", "Change what the flags name, and nothing else", a.onJob(func(ctx context.Context, c *client.Client, ref job.Ref) error {
		if flags.empty() {
			return errNoChange.At("", nil)
		}
		j, err := c.Job(ctx, ref)
		if err != nil {
			return err
		}
		if err := flags.apply(&j.Definition); err != nil {
			return err
		}
		saved, err := c.PutJob(ctx, j.Definition, cmp.Or(revision, j.Revision))
		if err != nil {
			return err
		}
		a.noteUnmailed(ctx, c, saved.Job.Definition)
		return a.sayJob(saved, string(saved.Change), saved.Job)
	}), `job edit ping --schedule "@every 10s" --retries 0`, `job edit ping --end-at "" --header X-Old:`)
	cmd.Long = cmd.Short + ".\n\nAn empty value restores the default. If someone else changes the job meanwhile, the edit is refused."
	flags.declare(cmd)
	cmd.Flags().Var(value[int]{&revision, "number", count(1, math.MaxInt32)}, "revision", "refuse unless the job is still at this revision")
	return cmd
}

func (a *app) switchJob(did string, change func(*client.Client, context.Context, job.Ref) (job.Job, error)) jobAction {
	return func(ctx context.Context, c *client.Client, ref job.Ref) error {
		j, err := change(c, ctx, ref)
		if err != nil {
			return err
		}
		return a.sayJob(j, did, j)
	}
}

func (a *app) deleteJob(ctx context.Context, c *client.Client, ref job.Ref) error {
	if err := c.DeleteJob(ctx, ref); err != nil {
		return err
	}
	return a.sayDeleted("job", label(ref.Group, ref.Name))
}

func (a *app) sayJob(result any, did string, j job.Job) error {
	return a.say(result, "%s %s; %s", did, label(j.Group, j.Name), a.outlook(j.Status, first(j.Next)))
}

// outlook says what a job will do next.
func (a *app) outlook(status job.Status, next time.Time) string {
	switch {
	case status == job.StatusPaused:
		return "it will not fire until it is resumed"
	case status == job.StatusManual:
		return "it runs only on request"
	case status == job.StatusChained:
		return "it runs after other jobs"
	case status == job.StatusFinished:
		return "its schedule has ended"
	case next.IsZero():
		return "it is scheduled"
	}
	return "next fire " + a.when(next, secondLayout)
}

func first(times []time.Time) time.Time {
	if len(times) == 0 {
		return time.Time{}
	}
	return times[0]
}

func (a *app) listJobs(ctx context.Context, c *client.Client, _ string) error {
	jobs, err := client.Collect(c.Jobs(ctx, client.JobQuery{Group: a.group, PageSize: maxPage}), 0)
	if err != nil {
		return err
	}
	return table(a, jobs, "No jobs. Add some with: secondhand job apply -f jobs.yaml", "JOB STATUS SCHEDULE ZONE NEXT TARGET", func(j job.Job) []string {
		target, _ := describeTarget(j.Target)
		return []string{label(j.Group, j.Name), string(j.Status), clip(j.ScheduleWords), j.Zone, cmp.Or(a.when(first(j.Next), secondLayout), "-"), clip(target)}
	})
}

func describeTarget(t job.Target) (target, body string) {
	switch {
	case t.HTTP != nil:
		return t.HTTP.Method + " " + t.HTTP.URL, t.HTTP.Body
	case t.Lambda != nil:
		return "function " + t.Lambda.Function, t.Lambda.Params
	case t.SQS != nil:
		return "queue " + t.SQS.Queue, t.SQS.Body
	case t.Worker != nil:
		return "task " + t.Worker.Task, t.Worker.Params
	case t.Executor != nil && t.Executor.Glue != nil:
		return "glue " + string(t.Executor.Glue.Type), t.Executor.Params
	case t.Executor != nil:
		return "handler " + t.Executor.Handler, t.Executor.Params
	}
	return "", ""
}

func (a *app) getJob(ctx context.Context, c *client.Client, ref job.Ref) error {
	j, err := c.Job(ctx, ref)
	if err != nil {
		return err
	}
	alarms, err := a.describeAlarms(ctx, c, j)
	if err != nil {
		return err
	}
	return a.show(j, func(p *page) {
		p.field("Job", label(j.Group, j.Name))
		p.field("ID", fmt.Sprint(j.ID))
		p.field("Description", j.Description)
		p.field("Author", j.Author)
		p.field("Status", string(j.Status))
		a.writeTiming(p, j)
		p.field("After", strings.Join(j.After, ", "))
		p.field("After failure", strings.Join(j.AfterFailure, ", "))
		writeTarget(p, j.Target)
		writeKind(p, j.Kind)
		writePolicy(p, j.WithDefaults().Policy)
		writeAlerts(p, j.Alerts)
		p.field("Alert e-mail", alarms)
		p.field("Revision", strconv.Itoa(j.Revision)+", saved "+a.when(j.UpdatedAt, secondLayout))
	})
}

func (a *app) writeTiming(p *page, j job.Job) {
	p.field("Schedule", j.Schedule+"\n"+j.ScheduleWords)
	p.field("Zone", j.Zone)
	p.field("Starts", a.when(j.StartAt, secondLayout))
	p.field("Ends", a.when(j.EndAt, secondLayout))
	if j.Jitter != 0 {
		p.field("Jitter", "up to "+j.Jitter.String())
	}
	var next string
	for _, t := range j.Next {
		next += a.when(t, secondLayout) + "\n"
	}
	p.field("Next", next)
}

func writeTarget(p *page, t job.Target) {
	target, body := describeTarget(t)
	p.field("Target", target)
	if t.HTTP != nil {
		for _, name := range slices.Sorted(maps.Keys(t.HTTP.Headers)) {
			p.field("Header", name+": "+t.HTTP.Headers[name])
		}
	}
	p.field("Body", body)
	writeExecutor(p, t.Executor)
}

func writePolicy(p *page, policy job.Policy) {
	if policy.Timeout != 0 {
		p.field("Timeout", policy.Timeout.String())
	}
	p.field("Retries", fmt.Sprintf("%d, backing off from %s to %s", *policy.Retries, policy.Backoff, policy.MaxBackoff))
	p.field("Overlap", string(policy.Overlap))
	p.field("Catch-up", string(policy.CatchUp))
	if policy.MaxLateness != 0 {
		p.field("Max lateness", policy.MaxLateness.String())
	}
	if async := policy.Async; async != nil {
		p.field("Async", "lost after "+async.Heartbeat.String()+" of silence")
		if async.Timeout != 0 {
			p.field("Async timeout", async.Timeout.String())
		}
	}
	if pool := policy.Pool; pool != nil {
		p.field("Pool", fmt.Sprintf("%s, %d at once", pool.Name, pool.Limit))
	}
}

func writeAlerts(p *page, alerts *job.Alerts) {
	if alerts == nil {
		return
	}
	p.field("Alerts go to", strings.Join(alerts.Channels, ", "))
	var also string
	if alerts.OnSuccess {
		also += "each success\n"
	}
	if alerts.TooLong != 0 {
		also += "a run longer than " + alerts.TooLong.String() + "\n"
	}
	if alerts.NoSuccess != 0 {
		also += "no success for " + alerts.NoSuccess.String()
	}
	p.field("Alerts also on", also)
}
