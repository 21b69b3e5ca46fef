package cli

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/jobfile"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func (a *app) applyCommand() *cobra.Command {
	var path string
	var dryRun bool
	cmd := a.verb("apply", "Create or update the jobs of a file: all of them, or none", func(ctx context.Context, _ string) error {
		return a.apply(ctx, path, dryRun)
	}, "job apply -f jobs.yaml", "job apply -f - --dry-run < jobs.json")
	cmd.Long = cmd.Short + `.

The smallest file:

  jobs:
    - name: ping
      schedule: "*/5 * * * * ?"
      http:
        url: http://127.0.0.1:9000/ping

Jobs that name no group go to the one of --group. Jobs that the file leaves out stay as they are.`
	cmd.Flags().FuncP("file", "f", "YAML or JSON `file`, or - for standard input", func(name string) error {
		if path != "" {
			return errors.New(`give one file; join several with "---" lines between them`)
		}
		path = name
		return nil
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the file and show the changes without making them")
	must(cmd.MarkFlagRequired("file"))
	must(cmd.MarkFlagFilename("file", "yaml", "yml", "json"))
	return cmd
}

func (a *app) apply(ctx context.Context, path string, dryRun bool) error {
	in, name := a.Stdin, "stdin"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in, name = file, path
	}
	file, err := jobfile.Read(in)
	if err != nil {
		return inFile(name, err)
	}
	for i := range file.Jobs {
		file.Jobs[i].Group = cmp.Or(file.Jobs[i].Group, a.group)
	}
	return a.online(func(ctx context.Context, c *client.Client, _ string) error {
		applied, err := c.Apply(ctx, file.Jobs, dryRun)
		if faults := problem.All(err); len(faults) > 0 && faults[0].Kind != problem.Unauthenticated {
			return inFile(name, file.Locate(err))
		} else if err != nil {
			return err
		}
		if !dryRun {
			a.noteUnmailed(ctx, c, file.Jobs...)
		}
		return a.show(applied, func(p *page) { a.writeApplied(p, applied) })
	})(ctx, "")
}

func inFile(name string, err error) error {
	if faults := problem.All(err); faults != nil {
		return &fileError{name, faults}
	}
	return err
}

func (a *app) writeApplied(p *page, applied wire.Applied) {
	summary, prefix := "%d created, %d updated, %d unchanged", ""
	if applied.DryRun {
		summary, prefix = "dry run, nothing saved: %d to create, %d to update, %d unchanged", "would be "
	}
	tally := map[job.Change]int{}
	for _, j := range applied.Jobs {
		if tally[j.Change]++; j.Change != job.Unchanged {
			p.row(prefix+string(j.Change), label(j.Group, j.Name), clip(j.ScheduleWords), a.outlook(j.Status, j.NextAt))
		}
	}
	p.linef(summary, tally[job.Created], tally[job.Updated], tally[job.Unchanged])
}
