package client

import (
	"context"
	"iter"
	"net/http"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// Executors returns a group's executor settings and live addresses.
func (c *Client) Executors(ctx context.Context, group string) (wire.Executors, error) {
	return call[wire.Executors](ctx, c, request{method: http.MethodGet, path: inGroup(group, "executors")})
}

// SetExecutors replaces a group's executor settings.
func (c *Client) SetExecutors(ctx context.Context, group string, settings wire.ExecutorSettings) (wire.Executors, error) {
	return call[wire.Executors](ctx, c, request{method: http.MethodPut, path: inGroup(group, "executors"), body: settings})
}

// CodeVersions yields the versions of a job's GLUE, newest first and without their sources.
func (c *Client) CodeVersions(ctx context.Context, ref job.Ref) iter.Seq2[job.GlueVersion, error] {
	return list[job.GlueVersion](ctx, c, jobPath(ref, "code"))
}

// Code returns one version of a job's GLUE with its source.
func (c *Client) Code(ctx context.Context, ref job.Ref, number int) (job.GlueVersion, error) {
	return call[job.GlueVersion](ctx, c, request{method: http.MethodGet, path: jobPath(ref, "code", strconv.Itoa(number))})
}

// RollBackCode saves an earlier version of a job's GLUE as the newest.
func (c *Client) RollBackCode(ctx context.Context, ref job.Ref, number int) (job.Saved, error) {
	return call[job.Saved](ctx, c, request{method: http.MethodPost, path: jobPath(ref, "code", strconv.Itoa(number), "rollback")})
}

// Shards yields the shards of a broadcast in order, and nothing for any other run.
func (c *Client) Shards(ctx context.Context, id job.RunID) iter.Seq2[job.Run, error] {
	return list[job.Run](ctx, c, v1("runs", string(id), "shards"))
}

// Log returns part of what the executor wrote during an attempt. Zero means the latest attempt, and the first line.
func (c *Client) Log(ctx context.Context, id job.RunID, attempt, fromLine int) (wire.Log, error) {
	params := query("attempt", intParam(attempt), "from_line", intParam(fromLine))
	return call[wire.Log](ctx, c, request{method: http.MethodGet, path: v1("runs", string(id), "log"), query: params})
}
