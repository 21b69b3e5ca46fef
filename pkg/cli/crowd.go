package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func (a *app) crowdCommand() *cobra.Command {
	return a.grouped(noun("crowd", "Manage the CSV files of crowd jobs", a.checkCrowdCommand(), a.uploadCrowdCommand(),
		a.verb("list", "List a group's files", a.online(a.listCrowds), "crowd list"),
		a.verb("get REF", "Show what a file holds", a.onJob(a.getCrowd), "crowd get 20270104-k3vq7mw2xa"),
		a.verb("delete REF", "Delete a file that no job uses", a.onJob(a.deleteCrowd), "crowd delete 20270104-k3vq7mw2xa"),
		a.crowdFailuresCommand(),
	), "the file's group")
}

func (a *app) uploadCrowdCommand() *cobra.Command {
	var opts sheet.Options
	return sheetFlags(a.verb("upload FILE", "Upload and check a file, and print the reference that a job gives", a.online(func(ctx context.Context, c *client.Client, path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		stored, err := c.UploadCrowd(ctx, a.group, file, wire.CrowdOptions{Name: strings.ToValidUTF8(filepath.Base(path), "?"), Receiver: opts.Receiver, Encoding: opts.Encoding})
		if err != nil {
			return err
		}
		return a.showCrowd(stored)
	}), "crowd upload people.csv", "crowd upload people.csv --group marketing --receiver phone --encoding gbk"), &opts)
}

func (a *app) showCrowd(file wire.CrowdFile) error {
	return a.show(file, func(p *page) {
		p.field("Reference", file.Ref)
		p.field("Group", file.Group)
		p.field("Name", file.Name)
		p.field("Uploaded", a.when(file.UploadedAt, secondLayout))
		showSheet(p, file.Summary)
	})
}

func (a *app) listCrowds(ctx context.Context, c *client.Client, _ string) error {
	files, err := client.Collect(c.CrowdFiles(ctx, a.group), 0)
	if err != nil {
		return err
	}
	return table(a, files, "No crowd files in this group. Add one with: secondhand crowd upload FILE", "REFERENCE NAME ROWS SKIPPED REPEATS UPLOADED", func(f wire.CrowdFile) []string {
		return []string{f.Ref, clip(f.Name), fmt.Sprint(f.Rows), fmt.Sprint(f.Skipped), fmt.Sprint(f.Repeats), a.when(f.UploadedAt, secondLayout)}
	})
}

func (a *app) getCrowd(ctx context.Context, c *client.Client, ref job.Ref) error {
	file, err := c.CrowdFile(ctx, ref.Group, ref.Name)
	if err != nil {
		return err
	}
	return a.showCrowd(file)
}

func (a *app) deleteCrowd(ctx context.Context, c *client.Client, ref job.Ref) error {
	if err := c.DeleteCrowdFile(ctx, ref.Group, ref.Name); err != nil {
		return err
	}
	return a.sayDeleted("crowd file", label(ref.Group, ref.Name))
}

func (a *app) crowdFailuresCommand() *cobra.Command {
	var path string
	cmd := a.verb("failures RUN", "Download a run's failed and skipped rows, with reasons, as CSV", a.online(func(ctx context.Context, c *client.Client, id string) error {
		if path == "" {
			out := a.Stdout
			if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
				out = escapedLines{out}
			}
			return c.FailedRows(ctx, job.RunID(id), out)
		}
		// A download that fails must leave neither half a list nor a gap where an older one was.
		file, err := os.CreateTemp(filepath.Dir(path), ".failures-*")
		if err != nil {
			return err
		}
		defer os.Remove(file.Name())
		if err := errors.Join(c.FailedRows(ctx, job.RunID(id), file), file.Close()); err != nil {
			return err
		}
		if err := os.Rename(file.Name(), path); err != nil {
			return err
		}
		return a.say(map[string]string{"file": path}, "wrote %s", path)
	}), "crowd failures 12-1799053200 -o failed.csv")
	cmd.Flags().StringVarP(&path, "output", "o", "", "the `file` to write (default standard output)")
	return cmd
}

// escapedLines keeps a terminal from acting on whole lines of CSV.
type escapedLines struct{ w io.Writer }

func (e escapedLines) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		(&page{e.w}).row(strings.TrimRight(line, "\r\n"))
	}
	return len(text), nil
}
