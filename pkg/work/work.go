// Package work is the protocol between the scheduler and workers: one batched call claims, renews and finishes chunks.
package work

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// Times and limits of the protocol.
const (
	// LeaseTime is how long a chunk stays a worker's after the Sync that gave or renewed it was sent.
	LeaseTime = 10 * time.Second
	// RenewEvery is how often a worker that holds chunks must sync, and IdleEvery one that holds none.
	RenewEvery = 2 * time.Second
	IdleEvery  = 20 * time.Second
	// MaxLeases bounds each of Free, Held and Done in one Sync.
	MaxLeases = 1000
	// MaxResult bounds a result, an error and a checkpoint, and MaxLog the log text of one try in one Sync.
	MaxResult = 8 << 10
	MaxLog    = 64 << 10
)

// Syncer is the scheduler as a worker sees it.
type Syncer interface {
	// Sync is safe to repeat. A worker makes one at a time, and may abandon one that waits.
	Sync(ctx context.Context, group string, req Request) (Reply, error)
}

// Request is a worker's whole state.
type Request struct {
	// Worker is unique to the process.
	Worker string   `json:"worker"`
	Tasks  []string `json:"tasks,omitempty"`
	// Free is how many more chunks it will take.
	Free int `json:"free,omitempty"`
	// Held lists every chunk that it is working on. A lease that is in neither Held nor Done is given out again.
	Held []Progress `json:"held,omitempty"`
	Done []Result   `json:"done,omitempty"`
	// Wait lets the scheduler hold the call until there is work, if nothing is Held or Done.
	Wait job.Duration `json:"wait,omitempty"`
	// Leaving takes the worker off the list of live ones.
	Leaving bool `json:"leaving,omitempty"`
	Load    Load `json:"load,omitzero" required:"false"`
}

// Load is how busy a worker's machine is. The shares are from 0 to 1.
type Load struct {
	CPU     float64 `json:"cpu,omitempty"`
	Memory  float64 `json:"memory,omitempty"`
	Network float64 `json:"network,omitempty"`
	// Limited says why the worker takes less than it could.
	Limited string `json:"limited,omitempty"`
}

// Reply is what the scheduler says back.
type Reply struct {
	Assigned []Assignment `json:"assigned,omitempty"`
	// Revoked are held leases to stop at once. They need no result.
	Revoked []Lease `json:"revoked,omitempty"`
	// Yield are held shards of a dataflow to release after the batch in hand.
	Yield []Lease `json:"yield,omitempty"`
	// Retry, if set, is when work that is held back may be ready.
	Retry job.Duration `json:"retry,omitempty"`
	// Bell is set where the scheduler does not hold calls. An idle worker waits there instead.
	Bell *Bell `json:"bell,omitempty"`
}

// Bell is a group's SQS queue, with short-lived credentials for it. A message only says to sync.
type Bell struct {
	QueueURL        string    `json:"queue_url"`
	Region          string    `json:"region"`
	AccessKeyID     string    `json:"access_key_id"`
	SecretAccessKey string    `json:"secret_access_key"`
	SessionToken    string    `json:"session_token"`
	ExpiresAt       time.Time `json:"expires_at"`
}

// The chunk numbers of a range's first and last steps. Its items' chunks count from zero.
const (
	SizeStep   int64 = -1
	FinishStep int64 = -2
)

// Lease names one try of one chunk.
type Lease struct {
	// Board is the run, or the first of the runs that retried it by hand.
	Board job.RunID `json:"board"`
	Chunk int64     `json:"chunk"`
	Try   int       `json:"try"`
}

// Assignment is a chunk to work on. A stand-alone run is chunk 0 of 1.
type Assignment struct {
	Lease
	Task      string             `json:"task,omitempty"`
	Job       string             `json:"job"`
	Group     string             `json:"group"`
	Run       job.RunID          `json:"run"`
	PlannedAt time.Time          `json:"planned_at"`
	Params    string             `json:"params,omitempty"`
	Parents   []job.ParentResult `json:"parents,omitempty"`
	// Key is the same for every try of the chunk.
	Key    string `json:"key"`
	Chunks int64  `json:"chunks"`
	// Timeout limits the try; zero means none.
	Timeout job.Duration `json:"timeout,omitempty"`

	// Span and Threads are set for a chunk of a range.
	Span    *job.Span `json:"span,omitempty"`
	Threads int       `json:"threads,omitempty"`
	// Results is set for the FinishStep: the chunks' results in order, less the empty ones, up to MaxResults bytes.
	// MoreResults says that the rest are only in the run's tries.
	Results     []ChunkResult `json:"results,omitempty"`
	MoreResults bool          `json:"more_results,omitempty"`
	// Dataflow is set for a shard of one, with its last stored checkpoint.
	Dataflow   *job.Dataflow `json:"dataflow,omitempty"`
	Checkpoint string        `json:"checkpoint,omitempty"`
	// Rows is a batch of a crowd file. On a retry it holds only the rows that failed.
	Rows  []Row `json:"rows,omitempty"`
	Merge bool  `json:"merge,omitempty"`
}

// MaxResults bounds Assignment.Results.
const MaxResults = 256 << 10

// ChunkResult is what a chunk that succeeded gave back.
type ChunkResult struct {
	Chunk  int64  `json:"chunk"`
	Result string `json:"result"`
}

// Row is one receiver of a crowd file.
type Row struct {
	// Number counts the file's usable rows from zero, and Line is where the row is in the file.
	Number int64 `json:"number"`
	Line   int64 `json:"line"`
	// Key is the same on every retry.
	Key       string            `json:"key,omitempty"`
	Receiver  string            `json:"receiver"`
	Variables map[string]string `json:"variables"`
}

// RowFailure is a row that its receiver could not take.
type RowFailure struct {
	Number int64  `json:"number"`
	Reason string `json:"reason,omitempty"`
}

// Progress renews a lease.
type Progress struct {
	Lease
	// Note is the handler's word on how far it is.
	Note       string  `json:"note,omitempty"`
	Checkpoint *string `json:"checkpoint,omitempty"`
	// Log is the text logged since the last Sync that was answered. LogPart counts such texts, so that a repeat adds nothing.
	Log     string `json:"log,omitempty"`
	LogPart int    `json:"log_part,omitempty"`
}

// Result ends a try.
type Result struct {
	Progress
	// Ending is succeeded, failed, timed_out or Released.
	Ending    job.Ending `json:"ending" enum:"succeeded,failed,timed_out,released"`
	Result    string     `json:"result,omitempty"`
	Error     string     `json:"error,omitempty"`
	Permanent bool       `json:"permanent,omitempty"`
	// Span answers a SizeStep.
	Span *job.Span `json:"span,omitempty"`
	// FailedRows, with a success, fails only those rows of a batch.
	FailedRows []RowFailure `json:"failed_rows,omitempty"`
}

// Released ends a try that a worker gives back unfinished. It goes to another at once, and uses up no retry.
const Released job.Ending = "released"

// Try is the record of one try of a chunk.
type Try struct {
	Chunk      int64        `json:"chunk"`
	Try        int          `json:"try"`
	Span       *job.Span    `json:"span,omitempty"`
	Worker     string       `json:"worker"`
	StartedAt  time.Time    `json:"started_at"`
	EndedAt    time.Time    `json:"ended_at,omitzero" required:"false"`
	Ending     job.Ending   `json:"outcome,omitempty" doc:"Absent while it runs."`
	Note       string       `json:"note,omitempty"`
	Result     string       `json:"result,omitempty"`
	Error      string       `json:"error,omitempty"`
	FailedRows []RowFailure `json:"failed_rows,omitempty"`
}

// Status is how far a run's chunks are.
type Status struct {
	// Chunks is zero until a range has been sized.
	Chunks  int64 `json:"chunks"`
	Done    int64 `json:"done"`
	Failed  int64 `json:"failed"`
	Running []Try `json:"running"`
	// Rate is chunks a second, and Left the time that the rest will take at that rate.
	Rate       float64      `json:"rate"`
	Left       job.Duration `json:"left,omitempty"`
	Open       bool         `json:"open"`
	Paused     bool         `json:"paused,omitempty"`
	MaxRunning int          `json:"max_running"`
	Rows       *RowCounts   `json:"rows,omitempty"`
}

// RowCounts tallies a crowd file's rows. Skipped ones had no usable receiver, and are not in Total.
type RowCounts struct {
	Total   int64 `json:"total"`
	Done    int64 `json:"done"`
	Failed  int64 `json:"failed"`
	Skipped int64 `json:"skipped"`
}

// Steering changes a run that is under way. A nil field stays as it is.
type Steering struct {
	Paused     *bool `json:"paused,omitempty"`
	MaxRunning *int  `json:"max_running,omitempty"`
}

// LogPart is some of what a handler logged.
type LogPart struct {
	Chunk int64  `json:"chunk"`
	Try   int    `json:"try"`
	Text  string `json:"text"`
}

// Worker is a live worker.
type Worker struct {
	Name   string    `json:"name"`
	Group  string    `json:"group"`
	Tasks  []string  `json:"tasks"`
	Held   int       `json:"held"`
	Load   Load      `json:"load"`
	SeenAt time.Time `json:"seen_at"`
}
