package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/jobfile"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/migrate"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/source"
)

// shownAlike is how many notices of one kind, or jobs of one difference, are shown to people.
const shownAlike = 10

var errNoZone = problem.Template{Code: "zone.missing", Message: "a zone is required", Fix: "give that of the XXL-JOB admin's JVM, such as Asia/Shanghai"}

func (a *app) importCommand() *cobra.Command {
	var opt migrate.Options
	var dsn, dump string
	bring := a.verb("xxl-job", "Import an XXL-JOB database, with its jobs paused", a.online(func(ctx context.Context, c *client.Client, _ string) error {
		snapshot, err := a.readXXL(ctx, dsn, dump)
		if err != nil {
			return err
		}
		a.notef("read %d jobs of XXL-JOB %s", len(snapshot.Jobs), snapshot.Release)
		opt.Progress = a.progress()
		report, err := migrate.Run(ctx, c, snapshot, opt)
		if err != nil {
			return err
		}
		return a.show(report, func(p *page) { a.writeImport(p, report) })
	}), "import xxl-job --zone Asia/Shanghai --dump xxl_job.sql --dry-run", "import xxl-job --zone Asia/Shanghai --mysql 'reader@tcp(127.0.0.1:3306)/xxl_job'")
	bring.Flags().Var(value[*time.Location]{&opt.Zone, "ZONE", parseZone}, "zone", "the IANA time zone that the XXL-JOB admin runs in")
	bring.Flags().StringVar(&dsn, "mysql", "", "USER@tcp(HOST:PORT)/DATABASE; the password is SECONDHAND_MYSQL_PASSWORD, or is asked for")
	bring.Flags().StringVar(&dump, "dump", "", "a file from mysqldump or mariadb-dump; - reads standard input")
	bring.Flags().BoolVar(&opt.DryRun, "dry-run", false, "list each job with its next fire, and store nothing")
	must(bring.MarkFlagRequired("zone"))
	bring.MarkFlagsOneRequired("mysql", "dump")
	bring.MarkFlagsMutuallyExclusive("mysql", "dump")

	var from time.Time
	resume := a.verb("resume", "Resume a group's jobs that were running in XXL-JOB", a.online(func(ctx context.Context, c *client.Client, _ string) error {
		done, err := migrate.Resume(ctx, c, opt.Source, a.group, from)
		if err != nil {
			return err
		}
		return a.show(done, func(p *page) {
			writeNotices(p, done.Notices)
			p.linef("resumed %d of the %d imported jobs of %s from %s", countChanges(done.Items, job.Updated), len(done.Items), a.group, a.when(from, secondLayout))
		})
	}), "import resume --group billing --from 2027-01-04T09:00:00+08:00")
	resume.Flags().StringVar(&a.group, "group", "", "the group, by its name here")
	resume.Flags().Var(value[time.Time]{&from, "TIME", jobfile.ParseTime}, "from", "the first second that is Secondhand's, in RFC 3339")
	must(resume.MarkFlagRequired("group"))
	must(resume.MarkFlagRequired("from"))

	cmd := noun("import", "Move over from XXL-JOB", bring, resume)
	cmd.PersistentFlags().StringVar(&opt.Source, "source", "xxl-job", "a name for the database, when there are several")
	return cmd
}

func parseZone(name string) (*time.Location, error) {
	if name == "" {
		return nil, errNoZone.At("", nil)
	}
	s, err := schedule.Parse("@daily", name)
	if err != nil {
		return nil, err
	}
	return s.Location(), nil
}

func (a *app) readXXL(ctx context.Context, dsn, dump string) (*source.Snapshot, error) {
	if dump == "" {
		db, err := source.ParseDSN(dsn)
		if err != nil {
			return nil, err
		}
		password := a.Getenv("SECONDHAND_MYSQL_PASSWORD")
		if password == "" {
			if password, err = a.readHidden("MySQL password"); err != nil && !errNoInput.Matches(err) {
				return nil, err
			}
		}
		return db.Read(ctx, password)
	}
	in := a.Stdin
	if dump != "-" {
		file, err := os.Open(dump)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	snapshot, err := source.ReadDump(in)
	if faults := problem.All(err); faults != nil {
		return nil, &fileError{dump, faults}
	}
	return snapshot, err
}

// progress reports the end of each step, and a long one about once a second.
func (a *app) progress() func(step string, done, total int) {
	last := time.Now()
	return func(step string, done, total int) {
		if done == total || time.Since(last) >= time.Second {
			a.notef("%s: %d of %d", step, done, total)
			last = time.Now()
		}
	}
}

func countChanges(items []wire.ImportedItem, change job.Change) (n int) {
	for _, item := range items {
		if item.Change == change {
			n++
		}
	}
	return n
}

// writeImport puts the summary last, where a long list leaves it on the screen.
func (a *app) writeImport(p *page, r migrate.Report) {
	if r.DryRun {
		p.row("XXL ID", "JOB", "CHANGE", "IN XXL-JOB", "SCHEDULE", "NEXT FIRE")
		for _, j := range r.Jobs {
			name, state := "-", "stopped"
			if j.Name != "" {
				name = label(j.Group, j.Name)
			}
			if j.Running {
				state = "running"
			}
			// A row that ends early would end its columns for the rows below.
			p.row(fmt.Sprint(j.SourceID), name, string(j.Change), state, cmp.Or(j.Schedule, "-"), cmp.Or(a.when(j.Next, secondLayout), "-"))
		}
		p.row()
	}
	for _, d := range r.Differences {
		p.linef("%s.", d.Message)
		p.linef("  jobs %s%s", xxl.JoinIDs(d.Jobs[:min(len(d.Jobs), shownAlike)]), andMore(len(d.Jobs)))
	}
	p.row()
	writeNotices(p, r.Notices)
	for i, items := range [][]wire.ImportedItem{r.Groups, r.Jobs, r.Users} {
		p.linef("%s: %d created, %d updated, %d unchanged, %d skipped", []string{"groups", "jobs", "users"}[i],
			countChanges(items, job.Created), countChanges(items, job.Updated), countChanges(items, job.Unchanged), countChanges(items, wire.Skipped))
	}
	p.linef("daily reports: %d", r.Days)
	if r.DryRun {
		p.row("This was a dry run: nothing was stored.")
	} else {
		p.row("New jobs are paused. Start a group with: secondhand import resume --group NAME --from TIME")
	}
}

func andMore(count int) string {
	if count <= shownAlike {
		return ""
	}
	return fmt.Sprintf(" … and %d more, which --json lists", count-shownAlike)
}

// writeNotices shows the first few of each kind, and every conflict.
func writeNotices(p *page, notices []wire.ImportNotice) {
	notices = slices.SortedStableFunc(slices.Values(notices), func(a, b wire.ImportNotice) int { return cmp.Compare(a.Code, b.Code) })
	for len(notices) > 0 {
		code := notices[0].Code
		count := 1
		for count < len(notices) && notices[count].Code == code {
			count++
		}
		p.linef("%s (%d)", strings.ReplaceAll(code, "_", " "), count)
		for i, n := range notices[:count] {
			if i == shownAlike && code != xxlimport.Conflict {
				p.linef(" %s", andMore(count))
				break
			}
			p.linef("  %s: %s", n.Subject, n.Message)
		}
		p.row()
		notices = notices[count:]
	}
}
