package job

import (
	"strings"
	"time"
)

// Call is one attempt, as it is handed to a target.
type Call struct {
	// Job is shared between calls and must not be changed.
	Job       *Definition
	JobID     ID
	Run       RunID
	Attempt   int
	AttemptID AttemptID
	Origin    Origin
	PlannedAt time.Time
	// IdempotencyKey is the same for all attempts of a run, and unique across installations.
	IdempotencyKey string
	// Params, when set, replaces the target's body or params. It is sent as it is: secrets are not filled in.
	Params *string
	// Parents are the runs that started a chained run.
	Parents []ParentResult
	// Token lets the target of an async job report on this attempt, and on no other. It is empty for other jobs.
	Token string
	// Shard counts from zero. Shards is zero unless the run is one shard of a broadcast.
	Shard, Shards int
	// Worker is where the attempt went, once it has gone. Avoid is where the attempt before it went.
	Worker, Avoid string
	// Workers, if set, narrows the choice to these of the group's workers.
	Workers []string
	// Root is the run itself, or the first of the runs that it retries by hand.
	Root RunID
	// Keep is how many bytes of the response to return.
	Keep int
}

// Outcome is a target's answer. The zero value is a failure.
type Outcome struct {
	OK bool
	// Accepted, with OK, says that the work goes on and the target will report on it. Only async and executor jobs heed it.
	Accepted bool
	Status   int
	// Error and Response are valid UTF-8 and hold no secret.
	Error    string
	Response string
	// Worker is the address that was chosen, and Dispatch says how, and what came of handing the attempt over.
	Worker, Dispatch string
	// Permanent marks a failure that a retry cannot cure.
	Permanent bool
	// RetryAfter is the wait that the target asked for.
	RetryAfter time.Duration
}

// EventKind is what happened to a run.
type EventKind string

// The kinds of event.
const (
	// RunEnded is sent for a run that did not succeed, that lost an attempt, or whose job asks for successes.
	RunEnded EventKind = "ended"
	// RunOverran is sent for a run that has taken longer than its job's alerts.too_long.
	RunOverran EventKind = "overran"
)

// Event is news of a run. It comes at least once, in no set order.
type Event struct {
	Kind EventKind
	Run  Run
	// Job is the job's current definition. It is shared, and must not be changed.
	Job *Definition
	// Rare is set if the job fires hourly or less often.
	Rare bool
}

// Clip returns text as valid UTF-8 of at most limit bytes.
func Clip(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:limit], ""))
}
