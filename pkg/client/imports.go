package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// Import is the steps of an import from one source. Each is safe to repeat.
type Import struct {
	c      *Client
	source string
}

// Import returns the steps for the source of that name.
func (c *Client) Import(source string) Import { return Import{c, source} }

func (i Import) post(step string, body any) request {
	return request{method: http.MethodPost, path: v1("imports", i.source, step), body: body}
}

// Links yields the jobs that earlier imports brought.
func (i Import) Links(ctx context.Context) iter.Seq2[wire.ImportLink, error] {
	return list[wire.ImportLink](ctx, i.c, v1("imports", i.source, "jobs"))
}

// Groups brings the groups, and keeps the source's ids free. It comes first.
func (i Import) Groups(ctx context.Context, in wire.ImportGroups) (wire.Imported, error) {
	return call[wire.Imported](ctx, i.c, i.post("groups", in))
}

// Jobs brings some jobs.
func (i Import) Jobs(ctx context.Context, in wire.ImportJobs) (wire.Imported, error) {
	return call[wire.Imported](ctx, i.c, i.post("jobs", in))
}

// Code brings the GLUE versions that Jobs asked for.
func (i Import) Code(ctx context.Context, in wire.ImportCode) error {
	return i.c.do(ctx, i.post("code", in), nil)
}

// Users brings some users.
func (i Import) Users(ctx context.Context, in wire.ImportUsers) (wire.Imported, error) {
	return call[wire.Imported](ctx, i.c, i.post("users", in))
}

// Reports brings some daily reports.
func (i Import) Reports(ctx context.Context, in wire.ImportReports) error {
	return i.c.do(ctx, i.post("reports", in), nil)
}

// Resume resumes those of some jobs that were running in the source.
func (i Import) Resume(ctx context.Context, in wire.ImportResume) (wire.Imported, error) {
	return call[wire.Imported](ctx, i.c, i.post("resume", in))
}
