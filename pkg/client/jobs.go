package client

import (
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func jobPath(ref job.Ref, rest ...string) []string {
	return append(inGroup(ref.Group, "jobs", ref.Name), rest...)
}

// CreateJob creates a job. An equal job of that name is Unchanged, and a different one is a Conflict.
func (c *Client) CreateJob(ctx context.Context, d job.Definition) (job.Saved, error) {
	return call[job.Saved](ctx, c, request{method: http.MethodPost, path: v1("jobs"), body: d})
}

// PutJob creates or replaces a job. With a revision other than 0, a job that has moved on from it is a Conflict.
func (c *Client) PutJob(ctx context.Context, d job.Definition, revision int) (job.Saved, error) {
	body := struct {
		job.Definition
		Revision int `json:"revision,omitempty"`
	}{d, revision}
	return call[job.Saved](ctx, c, request{method: http.MethodPut, path: jobPath(d.Ref()), body: body})
}

// Apply saves all the jobs, or none if one is bad. Problems have fields such as "jobs[2].zone".
func (c *Client) Apply(ctx context.Context, defs []job.Definition, dryRun bool) (wire.Applied, error) {
	if defs == nil {
		defs = []job.Definition{}
	}
	return call[wire.Applied](ctx, c, request{method: http.MethodPost, path: v1("jobs", "apply"), body: wire.Apply{Jobs: defs, DryRun: dryRun}})
}

// Job returns a job. Here and in every other method, an empty group is the default one, except in filters.
func (c *Client) Job(ctx context.Context, ref job.Ref) (job.Job, error) {
	return call[job.Job](ctx, c, request{method: http.MethodGet, path: jobPath(ref)})
}

// JobQuery selects jobs. The zero value selects all that the caller may see.
type JobQuery struct {
	Group  string
	Cursor string
	// PageSize is how many to ask for at a time: 50 by default, 500 at most.
	PageSize int
}

// JobPage returns one page of jobs, by group and then name.
func (c *Client) JobPage(ctx context.Context, q JobQuery) (job.Page[job.Job], error) {
	return page[job.Job](ctx, c, v1("jobs"), query("group", q.Group, "cursor", q.Cursor, "limit", intParam(q.PageSize)))
}

// Jobs yields every selected job, by group and then name.
func (c *Client) Jobs(ctx context.Context, q JobQuery) iter.Seq2[job.Job, error] {
	return follow(q.Cursor, func(cursor string) (job.Page[job.Job], error) {
		q := q
		q.Cursor = cursor
		return c.JobPage(ctx, q)
	})
}

// PauseJob stops a job from firing.
func (c *Client) PauseJob(ctx context.Context, ref job.Ref) (job.Job, error) {
	return call[job.Job](ctx, c, request{method: http.MethodPost, path: jobPath(ref, "pause")})
}

// ResumeJob lets a paused job fire again.
func (c *Client) ResumeJob(ctx context.Context, ref job.Ref) (job.Job, error) {
	return call[job.Job](ctx, c, request{method: http.MethodPost, path: jobPath(ref, "resume")})
}

// DeleteJob deletes a job.
func (c *Client) DeleteJob(ctx context.Context, ref job.Ref) error {
	return c.do(ctx, request{method: http.MethodDelete, path: jobPath(ref)}, nil)
}

// PreviewQuery asks when a schedule fires.
type PreviewQuery struct {
	Schedule string
	// Zone is UTC by default.
	Zone string
	// After is now by default.
	After time.Time
	// Count is 5 by default, 100 at most.
	Count int
}

// Preview returns a schedule in words, with its coming fires.
func (c *Client) Preview(ctx context.Context, q PreviewQuery) (wire.Preview, error) {
	params := query("schedule", q.Schedule, "zone", q.Zone, "after", timeParam(q.After, time.RFC3339Nano), "count", intParam(q.Count))
	return call[wire.Preview](ctx, c, request{method: http.MethodGet, path: v1("schedules", "preview"), query: params})
}
