package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

var _ work.Syncer = (*Client)(nil)

// Sync claims, renews and finishes a worker's chunks. It tries once, since a lease counts from when its call was
// sent and the worker's next call says all of this again.
func (c *Client) Sync(ctx context.Context, group string, req work.Request) (work.Reply, error) {
	return call[work.Reply](ctx, c, request{method: http.MethodPost, path: inGroup(group, "sync"), body: req, once: true})
}

// Workers returns a group's live workers.
func (c *Client) Workers(ctx context.Context, group string) ([]work.Worker, error) {
	return Collect(list[work.Worker](ctx, c, inGroup(group, "workers")), 0)
}

// Progress returns how far the chunks of a run are. A run that has not been posted to workers is not found.
func (c *Client) Progress(ctx context.Context, id job.RunID) (work.Status, error) {
	return call[work.Status](ctx, c, request{method: http.MethodGet, path: v1("runs", string(id), "progress")})
}

// Steer pauses or resumes a run's chunks, or changes how many go at once.
func (c *Client) Steer(ctx context.Context, id job.RunID, change work.Steering) (work.Status, error) {
	return call[work.Status](ctx, c, request{method: http.MethodPost, path: v1("runs", string(id), "steer"), body: change})
}

// TryQuery selects tries. The zero value selects them all.
type TryQuery struct {
	// Failed selects only the last try of each chunk that failed for good.
	Failed bool
}

// Tries yields the ended tries of a run's chunks, by chunk and then try.
func (c *Client) Tries(ctx context.Context, id job.RunID, q TryQuery) iter.Seq2[work.Try, error] {
	return follow("", func(cursor string) (job.Page[work.Try], error) {
		return page[work.Try](ctx, c, v1("runs", string(id), "tries"), query("failed", boolParam(q.Failed), "cursor", cursor, "limit", "500"))
	})
}

// WorkerLogs yields what the handlers of a run have logged.
func (c *Client) WorkerLogs(ctx context.Context, id job.RunID) iter.Seq2[work.LogPart, error] {
	return list[work.LogPart](ctx, c, v1("runs", string(id), "worker-logs"))
}
