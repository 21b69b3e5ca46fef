package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func (a *app) backfillCommand() *cobra.Command {
	var request wire.NewBackfill
	var key, cancel string
	cmd := a.verb("backfill JOB", "Run a job's fires of a past range", a.onJob(func(ctx context.Context, c *client.Client, ref job.Ref) error {
		if request.From.IsZero() {
			if err := c.CancelBackfill(ctx, ref, cancel); err != nil {
				return err
			}
			return a.say(map[string]string{"canceled": cancel}, "canceled backfill %s; the runs that it has started go on", cancel)
		}
		b, err := c.Backfill(ctx, ref, request, key)
		if err != nil {
			return err
		}
		return a.show(b, func(p *page) { a.writeBackfill(p, b, label(ref.Group, ref.Name), request.DryRun) })
	}), "job backfill export --from 2027-01-01T00:00:00Z --to 2027-01-08T00:00:00Z --dry-run", "job backfill export --from 3d --to 1h --at-once 4", "job backfill export --cancel ID")
	flags := cmd.Flags()
	flags.Var(value[time.Time]{&request.From, "time", parseMoment}, "from", "the earliest planned time, in RFC 3339 or as an age such as 3d")
	flags.Var(value[time.Time]{&request.To, "time", parseMoment}, "to", "the latest planned time or age")
	flags.Var(value[int]{&request.AtOnce, "number", count(1, math.MaxInt32)}, "at-once", "how many run together; more than 1 needs --overlap allow on the job (default 1)")
	flags.BoolVar(&request.Rerun, "rerun", false, "also run the fires that succeeded")
	flags.BoolVar(&request.DryRun, "dry-run", false, "list the fires and run nothing")
	flags.StringVar(&key, "key", "", "idempotency key: a repeat returns the same backfill")
	flags.StringVar(&cancel, "cancel", "", "start no further runs of the backfill with this `id`")
	cmd.MarkFlagsOneRequired("from", "cancel")
	cmd.MarkFlagsRequiredTogether("from", "to")
	for _, other := range []string{"from", "at-once", "rerun", "dry-run", "key"} {
		cmd.MarkFlagsMutuallyExclusive("cancel", other)
	}
	return cmd
}

func (a *app) writeBackfill(p *page, b job.Backfill, name string, dryRun bool) {
	work := fmt.Sprintf("%s of %s, %d at a time", counted(len(b.Times), "fire"), name, b.AtOnce)
	switch {
	case len(b.Times) == 0:
		p.linef("%s has no fire to run in that range", name)
	case dryRun:
		for _, t := range b.Times {
			p.row(a.when(t, secondLayout))
		}
		p.linef("would run %s", work)
	default:
		p.linef("backfill %s runs %s; stop it with: secondhand job backfill %s --cancel %[1]s", b.ID, work, name)
	}
	if b.Covered > 0 {
		p.linef("left out %s whose run succeeded or is going; --rerun takes those that succeeded", counted(b.Covered, "fire"))
	}
}
