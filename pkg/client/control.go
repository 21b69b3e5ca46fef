package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// CancelRun stops a run and its retries. A call that is under way ends shortly after: see Run.Canceling.
func (c *Client) CancelRun(ctx context.Context, id job.RunID) (job.Run, error) {
	return c.onRun(ctx, "cancel", id)
}

// RetryRun returns a new run of a failed, canceled, skipped or missed one. A repeat returns the same.
func (c *Client) RetryRun(ctx context.Context, id job.RunID) (job.Run, error) {
	return c.onRun(ctx, "retry", id)
}

// DiscardRun takes a failed run off the dead letters.
func (c *Client) DiscardRun(ctx context.Context, id job.RunID) (job.Run, error) {
	return c.onRun(ctx, "discard", id)
}

func (c *Client) onRun(ctx context.Context, verb string, id job.RunID) (job.Run, error) {
	return call[job.Run](ctx, c, request{method: http.MethodPost, path: v1("runs", string(id), verb)})
}

// CancelRuns cancels any number of runs, in order. A run that is refused has Errors in its result.
// With an error come the results so far.
func (c *Client) CancelRuns(ctx context.Context, ids []job.RunID) ([]wire.RunResult, error) {
	return c.onRuns(ctx, "cancel", ids)
}

// RetryRuns is RetryRun for many, with results as for CancelRuns.
func (c *Client) RetryRuns(ctx context.Context, ids []job.RunID) ([]wire.RunResult, error) {
	return c.onRuns(ctx, "retry", ids)
}

// DiscardRuns is DiscardRun for many, with results as for CancelRuns.
func (c *Client) DiscardRuns(ctx context.Context, ids []job.RunID) ([]wire.RunResult, error) {
	return c.onRuns(ctx, "discard", ids)
}

func (c *Client) onRuns(ctx context.Context, verb string, ids []job.RunID) ([]wire.RunResult, error) {
	results := make([]wire.RunResult, 0, len(ids))
	for batch := range slices.Chunk(ids, wire.MaxRunIDs) {
		answer, err := call[wire.RunResults](ctx, c, request{method: http.MethodPost, path: v1("runs", verb), body: wire.RunIDs{IDs: batch}})
		if err != nil {
			return results, err
		}
		results = append(results, answer.Results...)
	}
	return results, nil
}

// Backfill runs a job's fires of a past range, and returns without waiting for them.
// A repeat with the same key returns the same backfill; an empty key means a new one.
func (c *Client) Backfill(ctx context.Context, ref job.Ref, b wire.NewBackfill, key string) (job.Backfill, error) {
	return call[job.Backfill](ctx, c, request{method: http.MethodPost, path: jobPath(ref, "backfills"), body: b, key: cmp.Or(key, rand.Text())})
}

// CancelBackfill keeps a backfill from starting further runs.
func (c *Client) CancelBackfill(ctx context.Context, ref job.Ref, id string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: jobPath(ref, "backfills", id)}, nil)
}

// ClearRuns deletes ended runs, pass after pass until it is done. It returns how many, also with an error.
func (c *Client) ClearRuns(ctx context.Context, q wire.Clear) (count int, err error) {
	for {
		pass, err := call[wire.Cleared](ctx, c, request{method: http.MethodPost, path: v1("runs", "clear"), body: q})
		count += pass.Count
		if q.Cursor = pass.Next; err != nil || q.Cursor == "" {
			return count, err
		}
	}
}

// Heartbeat says that the attempt which was given token goes on. A Conflict means that its work should stop.
// The client's own token is not sent.
func (c *Client) Heartbeat(ctx context.Context, token string) error {
	return c.callBack(ctx, token, "heartbeat", nil)
}

// Complete ends the attempt which was given token. The client's own token is not sent.
func (c *Client) Complete(ctx context.Context, token string, report job.Report) error {
	return c.callBack(ctx, token, "result", report)
}

func (c *Client) callBack(ctx context.Context, token, what string, body any) error {
	attempt := *c
	attempt.token = strings.TrimSpace(token)
	return attempt.do(ctx, request{method: http.MethodPost, path: v1("callback", what), body: body}, nil)
}
