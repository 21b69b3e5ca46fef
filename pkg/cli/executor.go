package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errNoCode = problem.Template{Code: "code.none", Message: `the job "{job}" has no source`, Fix: "give it some with: secondhand job edit {job} --glue FILE"}

func (a *app) executorsCommand() *cobra.Command {
	var app *string
	var addresses *[]string
	cmd := a.verb("executors NAME", "Show or change where a group's XXL-JOB executors are", a.online(func(ctx context.Context, c *client.Client, group string) error {
		// The client would take an empty group for the default one.
		if err := job.CheckName("group", group).Err(); err != nil {
			return err
		}
		e, err := c.Executors(ctx, group)
		if err == nil && (app != nil || addresses != nil) {
			if set(&e.App, app); addresses != nil {
				e.Addresses = *addresses
			}
			e, err = c.SetExecutors(ctx, group, e.ExecutorSettings)
		}
		if err != nil {
			return err
		}
		return a.show(e, func(p *page) {
			p.field("Appname", e.App)
			if len(e.Addresses) > 0 {
				p.field("Listed", strings.Join(e.Live, "\n"))
			} else {
				p.field("Registered", cmp.Or(strings.Join(e.Live, "\n"), "none"))
			}
		})
	}), "group executors billing", "group executors billing --appname billing-executor", "group executors billing --addresses http://10.0.0.5:9999,http://10.0.0.6:9999")
	cmd.Flags().Var(value[*string]{&app, "name", pointer(parseText[string])}, "appname", "what the executors register under; empty for the group's name")
	cmd.Flags().Func("addresses", "use these `URLs`, and not those that register; repeat it, or use commas; empty to go back", func(text string) error {
		addresses = cmp.Or(addresses, new([]string))
		*addresses = append(*addresses, splitList(text)...)
		_, err := parseText[string](text)
		return err
	})
	return cmd
}

func writeExecutor(p *page, e *job.Executor) {
	if e == nil {
		return
	}
	p.field("Route", string(e.Route))
	if e.Timeout != 0 {
		p.field("Executor timeout", e.Timeout.String())
	}
	p.field("Children", strings.Trim(fmt.Sprint(e.Children), "[]"))
}

func (a *app) codeCommand() *cobra.Command {
	var number int
	show := a.verb("show JOB", "Print a job's source", a.onJob(func(ctx context.Context, c *client.Client, ref job.Ref) error {
		return a.showCode(ctx, c, ref, number)
	}), "job code show cleanup", "job code show cleanup --version 3")
	rollback := a.verb("rollback JOB", "Save an earlier version as the newest", a.onJob(func(ctx context.Context, c *client.Client, ref job.Ref) error {
		saved, err := c.RollBackCode(ctx, ref, number)
		if err != nil {
			return err
		}
		return a.say(saved, "%s now runs the source of version %d", label(ref.Group, ref.Name), number)
	}), "job code rollback cleanup --version 3")
	version := value[int]{&number, "number", count(1, math.MaxInt32)}
	show.Flags().Var(version, "version", "the version to print (default the newest)")
	rollback.Flags().Var(version, "version", "the version to go back to")
	must(rollback.MarkFlagRequired("version"))
	return noun("code", "Look at and roll back a job's GLUE source", completing(a.completeJobs(),
		a.verb("list JOB", "List the versions of a job's source, newest first", a.onJob(a.listCode), "job code list cleanup"), show, rollback)...)
}

func (a *app) listCode(ctx context.Context, c *client.Client, ref job.Ref) error {
	versions, err := client.Collect(c.CodeVersions(ctx, ref), 0)
	if err != nil {
		return err
	}
	return table(a, versions, "No source. Add some with: secondhand job edit JOB --glue FILE", "VERSION SAVED TYPE REMARK", func(v job.GlueVersion) []string {
		return []string{strconv.Itoa(v.Number), a.when(v.SavedAt, secondLayout), string(v.Type), clip(v.Remark)}
	})
}

func (a *app) showCode(ctx context.Context, c *client.Client, ref job.Ref, number int) error {
	if number == 0 {
		newest, err := client.Collect(c.CodeVersions(ctx, ref), 1)
		if err != nil {
			return err
		}
		if len(newest) == 0 {
			return errNoCode.At("", problem.Args{"job": label(ref.Group, ref.Name)})
		}
		number = newest[0].Number
	}
	version, err := c.Code(ctx, ref, number)
	if err != nil {
		return err
	}
	return a.showText(version, version.Source)
}

// showText prints value for scripts. For people it prints text, escaped but for its tabs and line ends.
func (a *app) showText(value any, text string) error {
	if a.json {
		return writeJSON(a.Stdout, value)
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		for i, cell := range cells {
			cells[i] = escape(cell)
		}
		out.WriteString(strings.Join(cells, "\t") + "\n")
	}
	_, err := io.WriteString(a.Stdout, out.String())
	return err
}

// describeAlarms says of each of a job's addresses whether mail reaches it.
func (a *app) describeAlarms(ctx context.Context, c *client.Client, j job.Job) (string, error) {
	if a.json || j.Alerts == nil || len(j.Alerts.Email) == 0 {
		return "", nil
	}
	alarms, err := c.Alarms(ctx, j.Ref())
	var text strings.Builder
	for _, alarm := range alarms.Addresses {
		switch text.WriteString(alarm.Address); {
		case !alarms.CanMail:
			text.WriteString(" (" + noMail + ")")
		case !alarm.Status.FailingSince.IsZero():
			text.WriteString(" (failing: " + alarm.Status.LastError + ")")
		}
		text.WriteString("\n")
	}
	return text.String(), err
}

const noMail = "not mailed until the group has an e-mail channel: see secondhand channel set --help"

// noteUnmailed warns of saved jobs whose addresses cannot be mailed yet. The save stands if it cannot tell.
func (a *app) noteUnmailed(ctx context.Context, c *client.Client, defs ...job.Definition) {
	asked := map[string]bool{}
	for _, d := range defs {
		if group := d.Ref().Group; !a.json && !asked[group] && d.Alerts != nil && len(d.Alerts.Email) > 0 {
			asked[group] = true
			if alarms, err := c.Alarms(ctx, d.Ref()); err == nil && !alarms.CanMail {
				a.notef("alert addresses in the group %s are %s", group, noMail)
			}
		}
	}
}
