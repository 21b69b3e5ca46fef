package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// RunOptions adjusts RunNow.
type RunOptions struct {
	// Params, when set, replaces the target's body or params.
	Params *string
	// Key makes a repeat within 24 hours return the same run. The default is a new key for each RunNow.
	Key string
}

// RunNow starts a run outside the schedule, and returns without waiting for it.
func (c *Client) RunNow(ctx context.Context, ref job.Ref, opt RunOptions) (job.Run, error) {
	return call[job.Run](ctx, c, request{method: http.MethodPost, path: jobPath(ref, "run"), body: wire.RunNow{Params: opt.Params}, key: cmp.Or(opt.Key, rand.Text())})
}

// Run returns a run with its log.
func (c *Client) Run(ctx context.Context, id job.RunID) (job.Run, error) {
	return call[job.Run](ctx, c, request{method: http.MethodGet, path: v1("runs", string(id))})
}

// RunOfAttempt returns the run that an attempt belongs to.
func (c *Client) RunOfAttempt(ctx context.Context, id job.AttemptID) (job.Run, error) {
	return call[job.Run](ctx, c, request{method: http.MethodGet, path: v1("attempts", strconv.FormatInt(int64(id), 10))})
}

// RunQuery selects runs. The zero value selects all that the caller may see.
type RunQuery struct {
	Group string
	// Job is a job's name in Group, or in the default group if Group is empty.
	Job   string
	State job.State
	// Dead selects only dead letters.
	Dead bool
	// From and To bound the planned time, inclusively.
	From, To time.Time
	Cursor   string
	// PageSize is how many to ask for at a time: 50 by default, 500 at most.
	PageSize int
}

// RunPage returns one page of runs, newest first. It can be short or empty when more follows.
func (c *Client) RunPage(ctx context.Context, q RunQuery) (job.Page[job.Run], error) {
	return page[job.Run](ctx, c, v1("runs"), query(
		"group", q.Group, "job", q.Job, "state", string(q.State), "dead", boolParam(q.Dead),
		"from", timeParam(q.From, time.RFC3339Nano), "to", timeParam(q.To, time.RFC3339Nano),
		"cursor", q.Cursor, "limit", intParam(q.PageSize),
	))
}

// Runs yields every selected run, newest first.
func (c *Client) Runs(ctx context.Context, q RunQuery) iter.Seq2[job.Run, error] {
	return follow(q.Cursor, func(cursor string) (job.Page[job.Run], error) {
		q := q
		q.Cursor = cursor
		return c.RunPage(ctx, q)
	})
}

// ReportQuery selects days. The zero value is the last seven, for all groups that the caller may see.
type ReportQuery struct {
	Group string
	// From and To stand for their UTC days, inclusively.
	From, To time.Time
}

// DailyReport tallies runs by UTC day, oldest first.
func (c *Client) DailyReport(ctx context.Context, q ReportQuery) ([]job.DayReport, error) {
	params := query("group", q.Group, "from", timeParam(q.From, time.DateOnly), "to", timeParam(q.To, time.DateOnly))
	report, err := call[wire.Report](ctx, c, request{method: http.MethodGet, path: v1("reports", "daily"), query: params})
	return report.Days, err
}
