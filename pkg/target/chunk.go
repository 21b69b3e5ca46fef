package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// answerPerRow is how much of an answer is read for each row of a batch, beyond a result's size.
const answerPerRow = 1 << 10

var errAnswerCut = errors.New("the answer is too long or came too slowly, so its failed_rows are unknown")

// Chunk is the part of a run that one call is to do.
type Chunk struct {
	// Shard is absent from a step.
	Shard *Shard `json:"shard,omitempty"`
	// Step is "finish" for the call that follows a range's chunks.
	Step string    `json:"step,omitempty"`
	Span *job.Span `json:"span,omitempty"`
	// Results and MoreResults come with that step.
	Results     []work.ChunkResult `json:"results,omitempty"`
	MoreResults bool               `json:"more_results,omitempty"`
	// A crowd file's batch is in Rows, or in Merged if the job merges.
	Rows   []work.Row `json:"rows,omitempty"`
	Merged []Merged   `json:"merged,omitempty"`
}

// Shard places a chunk in its run. Index counts from zero.
type Shard struct {
	Index int64 `json:"index"`
	Total int64 `json:"total"`
}

// Merged is the rows of a batch that share their variables.
type Merged struct {
	Variables map[string]string `json:"variables"`
	Rows      []Receiver        `json:"rows"`
}

// Receiver is a work.Row without its variables.
type Receiver struct {
	Number   int64  `json:"number"`
	Line     int64  `json:"line"`
	Key      string `json:"key"`
	Receiver string `json:"receiver"`
}

// ChunkOf describes an assignment as a target is told of it.
func ChunkOf(a work.Assignment) *Chunk {
	c := &Chunk{Span: a.Span}
	switch a.Chunk {
	case work.SizeStep:
		c.Step = "size"
	case work.FinishStep:
		c.Step, c.Results, c.MoreResults = "finish", a.Results, a.MoreResults
	default:
		c.Shard = &Shard{a.Chunk, a.Chunks}
	}
	if !a.Merge {
		c.Rows = a.Rows
		return c
	}
	for _, group := range work.Merge(a.Rows) {
		merged := Merged{Variables: group.Variables}
		for _, row := range group.Rows {
			merged.Rows = append(merged.Rows, Receiver{row.Number, row.Line, row.Key, row.Receiver})
		}
		c.Merged = append(c.Merged, merged)
	}
	return c
}

func (c *Chunk) hasRows() bool { return c != nil && len(c.Rows)+len(c.Merged) > 0 }

func (c *Chunk) headers() []header {
	if c == nil {
		return nil
	}
	all := []header{{"Secondhand-Step", c.Step}}
	add := func(name string, n int64) { all = append(all, header{name, strconv.FormatInt(n, 10)}) }
	if c.Shard != nil {
		add("Secondhand-Shard-Index", c.Shard.Index)
		add("Secondhand-Shard-Total", c.Shard.Total)
	}
	if c.Span != nil {
		add("Secondhand-From", c.Span.From)
		add("Secondhand-To", c.Span.To)
	}
	return all
}

// CallChunk makes one try of a chunk, within a.Timeout. params, if set, replaces the job's body or params.
// The result's Progress is left for the caller to fill in.
func (t *Targets) CallChunk(ctx context.Context, d *job.Definition, params *string, a work.Assignment) work.Result {
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(a.Timeout))
		defer cancel()
	}
	out := t.caller(d.Target).Call(ctx, Request{Chunk: ChunkOf(a), Call: job.Call{
		Job: d, Run: a.Run, Attempt: a.Try, PlannedAt: a.PlannedAt, IdempotencyKey: a.Key,
		Params: params, Parents: a.Parents, Keep: work.MaxResult + len(a.Rows)*answerPerRow,
	}})
	result := work.Result{Ending: job.EndFailed, Result: job.Clip(out.Response, work.MaxResult), Error: job.Clip(out.Error, maxError), Permanent: out.Permanent}
	if !out.OK {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			result.Ending = job.EndTimedOut
		}
		return result
	}
	failed, err := FailedRows(out.Response, a.Rows)
	if err != nil {
		result.Error = job.Clip(err.Error(), maxError)
		return result
	}
	result.Ending, result.FailedRows = job.EndSucceeded, failed
	return result
}

// FailedRows reads a receiver's answer to a batch. One that does not start as a JSON object fails no row.
// An object that cannot be read is an error, since taking it for a success could lose rows.
func FailedRows(answer string, batch []work.Row) ([]work.RowFailure, error) {
	answer = strings.TrimLeft(answer, "\uFEFF \t\r\n")
	if len(batch) == 0 || !strings.HasPrefix(answer, "{") {
		return nil, nil
	}
	var said struct {
		FailedRows []struct {
			Number *int64 `json:"number"`
			Reason string `json:"reason"`
		} `json:"failed_rows"`
	}
	if err := json.Unmarshal([]byte(answer), &said); err != nil {
		return nil, fmt.Errorf("read the answer's failed_rows: %w", err)
	}
	pending := make(map[int64]bool, len(batch))
	for _, row := range batch {
		pending[row.Number] = true
	}
	var failed []work.RowFailure
	for _, row := range said.FailedRows {
		if row.Number == nil {
			return nil, errors.New("an entry of the answer's failed_rows has no number")
		}
		first, known := pending[*row.Number]
		if !known {
			return nil, fmt.Errorf("the answer fails row number %d, which is not in the batch", *row.Number)
		}
		if pending[*row.Number] = false; first {
			failed = append(failed, work.RowFailure{Number: *row.Number, Reason: job.Clip(row.Reason, maxError)})
		}
	}
	return failed, nil
}
