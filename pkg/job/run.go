package job

import "time"

// State is where a run stands.
type State string

// The live states, then the final ones.
const (
	Queued    State = "queued"
	Running   State = "running"
	Retrying  State = "retrying"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Canceled  State = "canceled"
	Skipped   State = "skipped"
	Missed    State = "missed"
)

// Final reports whether a run in this state has ended.
func (s State) Final() bool { return s != Queued && s != Running && s != Retrying }

// Origin is what started a run.
type Origin string

// The origins.
const (
	FromSchedule Origin = "schedule"
	FromManual   Origin = "manual"
	FromBackfill Origin = "backfill"
	FromParent   Origin = "parent"
	// FromRetry is a retry by hand. It is a new run, since a final state is never undone.
	FromRetry Origin = "retry"
)

// Reason says why a run waits, or ended other than by its target's answer.
type Reason string

// The reasons.
const (
	ReasonOverlap   Reason = "overlap"
	ReasonQueueFull Reason = "queue_full"
	ReasonReplaced  Reason = "replaced"
	ReasonPaused    Reason = "paused"
	ReasonDeleted   Reason = "deleted"
	ReasonOutage    Reason = "outage"
	ReasonTooLate   Reason = "too_late"
	ReasonCanceled  Reason = "canceled"
	ReasonPoolFull  Reason = "pool_full"
	ReasonTooDeep   Reason = "chain_too_deep"
)

var reasonWords = map[Reason]string{
	ReasonOverlap:   "the previous run was still going",
	ReasonQueueFull: "too many runs of this job were already waiting",
	ReasonReplaced:  "a newer run replaced it",
	ReasonPaused:    "the job was paused",
	ReasonDeleted:   "the job was deleted",
	ReasonOutage:    "the scheduler was down",
	ReasonTooLate:   "it was later than the job's max_lateness",
	ReasonCanceled:  "it was canceled by request",
	ReasonPoolFull:  "its pool is full",
	ReasonTooDeep:   "its chain of jobs is too long",
}

// Words gives the reason in English.
func (r Reason) Words() string { return reasonWords[r] }

// RunID names a run. It is made of the job's ID, the planned second and the origin.
type RunID string

// AttemptID numbers an attempt. It is below 2^53, and finds the attempt with no other key.
type AttemptID int64

// Run is one planned fire or request, and what came of it.
type Run struct {
	ID        RunID     `json:"id"`
	JobID     ID        `json:"job_id"`
	Job       string    `json:"job"`
	Group     string    `json:"group"`
	Revision  int       `json:"revision" doc:"The revision of the job that it follows."`
	Origin    Origin    `json:"origin" enum:"schedule,manual,backfill,parent,retry"`
	State     State     `json:"state" enum:"queued,running,retrying,succeeded,failed,canceled,skipped,missed"`
	Reason    Reason    `json:"reason,omitempty"`
	Message   string    `json:"message,omitempty" doc:"The reason in words, or the last attempt's error."`
	PlannedAt time.Time `json:"planned_at"`
	// A long outage is recorded as one missed run for each day.
	Fires          int            `json:"fires,omitempty" doc:"Set when one record stands for several missed fires."`
	PlannedThrough time.Time      `json:"planned_through,omitzero" required:"false" doc:"The last of those fires."`
	Params         *string        `json:"params,omitempty" doc:"Set when the run was given its own parameters."`
	StartedAt      time.Time      `json:"started_at,omitzero" required:"false"`
	EndedAt        time.Time      `json:"ended_at,omitzero" required:"false"`
	RetryAt        time.Time      `json:"retry_at,omitzero" required:"false"`
	Attempts       []Attempt      `json:"attempts" doc:"The run's log."`
	Canceling      bool           `json:"canceling,omitempty" doc:"Set until the running attempt has noticed its cancellation."`
	DeadLetter     bool           `json:"dead_letter,omitempty" doc:"Set on a failed run until it is retried or discarded."`
	Shard          *Shard         `json:"shard,omitempty" doc:"Set on one shard of a broadcast."`
	Shards         int            `json:"shards,omitempty" doc:"Set on a broadcast, whose shards are runs of their own."`
	Board          RunID          `json:"board,omitempty" doc:"Set on a run whose chunks workers claim. A run shares it with its retries by hand."`
	RetryOf        RunID          `json:"retry_of,omitempty"`
	RetriedBy      RunID          `json:"retried_by,omitempty"`
	Parents        []ParentResult `json:"parents,omitempty" doc:"The runs that started this one."`
}

// Shard is a run's part in a broadcast.
type Shard struct {
	Of    RunID `json:"of"`
	Index int   `json:"index"`
	Total int   `json:"total"`
}

// ParentResult is what a chained run is told of a run that started it.
type ParentResult struct {
	Job    string `json:"job"`
	Group  string `json:"group"`
	Run    RunID  `json:"run"`
	State  State  `json:"state"`
	Result string `json:"result,omitempty" doc:"The start of its last response."`
	Error  string `json:"error,omitempty"`
}

// Backfill is a job's fires in a past range, to be run now.
type Backfill struct {
	ID      string      `json:"id,omitempty" doc:"Absent in a dry run, and when there is nothing to run."`
	Times   []time.Time `json:"times" doc:"The planned times that it runs, in order."`
	Covered int         `json:"covered" doc:"Fires of the range that are left out, because a run of theirs succeeded or is going."`
	AtOnce  int         `json:"at_once"`
}

// Report is a target's word on an attempt that it accepted.
type Report struct {
	OK        bool   `json:"ok"`
	Result    string `json:"result,omitempty"`
	Error     string `json:"error,omitempty"`
	Permanent bool   `json:"permanent,omitempty" doc:"Marks a failure that a retry cannot cure."`
}

// Ending is how an attempt ended.
type Ending string

// The endings. An attempt that is still going has none.
const (
	EndSucceeded Ending = "succeeded"
	EndFailed    Ending = "failed"
	EndTimedOut  Ending = "timed_out"
	EndLost      Ending = "lost"
	EndCanceled  Ending = "canceled"
)

// Attempt is one call of a run's target.
type Attempt struct {
	ID        AttemptID `json:"id"`
	Number    int       `json:"number"`
	Outcome   Ending    `json:"outcome,omitempty" enum:"succeeded,failed,timed_out,lost,canceled" doc:"Absent while it runs."`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero" required:"false"`
	Status    int       `json:"status,omitempty" doc:"HTTP status, or an executor's result code."`
	Worker    string    `json:"worker,omitempty" doc:"The executor's address."`
	Dispatch  string    `json:"dispatch,omitempty" doc:"How the executor was chosen, and what it answered."`
	Accepted  bool      `json:"accepted,omitempty" doc:"Set if the target took the attempt over, to report on it later."`
	Error     string    `json:"error,omitempty"`
	Response  string    `json:"response,omitempty" doc:"The start of the response."`
	HeardAt   time.Time `json:"heard_at,omitzero" required:"false" doc:"While an accepted attempt runs, its last sign of life."`
}

// Counts tallies runs. Running includes those that are queued or wait for a retry.
type Counts struct {
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Canceled  int `json:"canceled"`
	Skipped   int `json:"skipped"`
	Missed    int `json:"missed"`
}

// Count adds n runs in a state.
func (c *Counts) Count(s State, n int) {
	switch s {
	case Queued, Running, Retrying:
		c.Running += n
	case Succeeded:
		c.Succeeded += n
	case Failed:
		c.Failed += n
	case Canceled:
		c.Canceled += n
	case Skipped:
		c.Skipped += n
	case Missed:
		c.Missed += n
	}
}

// Plus returns the sum of two tallies.
func (c Counts) Plus(o Counts) Counts {
	return Counts{c.Running + o.Running, c.Succeeded + o.Succeeded, c.Failed + o.Failed, c.Canceled + o.Canceled, c.Skipped + o.Skipped, c.Missed + o.Missed}
}

// DayReport tallies the runs planned on one UTC day.
type DayReport struct {
	Day string `json:"day" format:"date"`
	Counts
	Groups map[string]Counts `json:"groups"`
}
