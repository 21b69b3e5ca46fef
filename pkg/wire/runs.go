package wire

import (
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// CallbackPath is where the target of an async job sends /heartbeat and /result.
const CallbackPath = "/v1/callback"

// MaxRunIDs bounds RunIDs, so that a request ends well within API Gateway's 30 seconds.
const MaxRunIDs = 100

// RunIDs names the runs to act on.
type RunIDs struct {
	IDs []job.RunID `json:"ids" maxItems:"100"`
}

// RunResults holds a result for each of RunIDs, in order.
type RunResults struct {
	Results []RunResult `json:"results"`
}

// RunResult is what came of acting on one run of many. It leaves out the log, so that all fit a Lambda's reply.
type RunResult struct {
	ID        job.RunID    `json:"id"`
	NewRun    job.RunID    `json:"new_run,omitempty" doc:"The run that a retry made."`
	State     job.State    `json:"state,omitempty" doc:"The state of the run, or of the new one."`
	Canceling bool         `json:"canceling,omitempty"`
	Errors    problem.List `json:"errors,omitempty" doc:"Set if this run was refused."`
}

// NewBackfill asks for a job's fires in a past range to be run now.
type NewBackfill struct {
	From   time.Time `json:"from" doc:"The earliest planned time."`
	To     time.Time `json:"to" doc:"The latest planned time."`
	AtOnce int       `json:"at_once,omitempty" doc:"How many run together. The default is 1; more needs overlap allow."`
	Rerun  bool      `json:"rerun,omitempty" doc:"Also runs the fires that succeeded."`
	DryRun bool      `json:"dry_run,omitempty" doc:"Lists the fires without running them."`
}

// Clear asks for ended runs to be deleted. It needs job, group or all, and before or keep.
type Clear struct {
	Job    string    `json:"job,omitempty" doc:"A job's name, in group or else the default group."`
	Group  string    `json:"group,omitempty"`
	All    bool      `json:"all,omitempty" doc:"Every job of every group."`
	Before time.Time `json:"before,omitzero" required:"false" doc:"Only runs planned before this."`
	Keep   *int      `json:"keep,omitempty" doc:"Spares this many of each job's newest runs. Alone, 0 clears them all."`
	Cursor string    `json:"cursor,omitempty" doc:"The next_cursor of the pass before."`
}

// Cleared is what one pass of a Clear did.
type Cleared struct {
	Count int    `json:"count"`
	Next  string `json:"next_cursor,omitempty" doc:"Repeat the request with this as cursor. Absent when it is done."`
}

// AttemptResult is a job.Report, under a name of its own in the OpenAPI document.
type AttemptResult job.Report
