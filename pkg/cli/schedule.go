package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/jobfile"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const maxPreview = 100_000

var errNoFires = problem.Template{Code: "schedule.no_fires", Message: `"{value}" never fires after {after}`, Fix: "check its date and year, or give an earlier --after"}

func (a *app) scheduleCommand() *cobra.Command {
	var timing job.Timing
	after, n := time.Now(), 5
	next := a.verb("next EXPR", "Show a schedule in words, with its coming fires; needs no server", func(_ context.Context, expr string) error {
		timing.Schedule = expr
		return a.preview(timing, after, n)
	}, `schedule next "0 0 9 ? * MON" --zone Europe/Berlin`, `schedule next "rate(90 minutes)" --after 2027-01-04T09:00:00Z -n 3 --json`)
	next.Flags().StringVar(&timing.Zone, "zone", "UTC", "IANA time zone")
	next.Flags().Var(value[time.Time]{&after, "time", jobfile.ParseTime}, "after", "show fires after this RFC 3339 time (default now)")
	next.Flags().VarP(value[int]{&n, "number", count(1, maxPreview)}, "count", "n", "how many to show (default 5)")
	return noun("schedule", "Try out a schedule", next)
}

func (a *app) preview(timing job.Timing, after time.Time, n int) error {
	calendar, err := job.Definition{Timing: timing}.Calendar(after)
	if err != nil {
		return err
	}
	zone := calendar.Location()
	preview := wire.Preview{Words: calendar.Words(), Zone: zone.String(), Next: calendar.Upcoming(after, n)}
	// A fixed delay does fire, but at times that only its runs decide.
	if len(preview.Next) == 0 && calendar.Kind() != schedule.Delay {
		return errNoFires.At("schedule", problem.Args{"value": timing.Schedule, "after": after.Format(time.RFC3339)})
	}
	return a.show(preview, func(p *page) {
		p.linef("%s (%s)", preview.Words, preview.Zone)
		for _, t := range preview.Next {
			there, here := t.In(zone).Format("Mon "+secondLayout), a.when(t, "Mon "+secondLayout)
			if here == there {
				p.row(there)
			} else {
				p.row(there, here+" here")
			}
		}
		if len(preview.Next) < n && len(preview.Next) > 0 {
			p.row("Then it ends.")
		}
	})
}
