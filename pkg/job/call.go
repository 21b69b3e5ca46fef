package job

import "time"

// Call is one attempt, as it is handed to a target.
type Call struct {
	// Job is shared between calls and must not be changed.
	Job       *Definition
	Run       RunID
	Attempt   int
	AttemptID AttemptID
	Origin    Origin
	PlannedAt time.Time
	// IdempotencyKey is the same for all attempts of a run, and unique across installations.
	IdempotencyKey string
	// Params, when set, replaces the target's body or params. It is sent as it is: secrets are not filled in.
	Params *string
	// Keep is how many bytes of the response to return.
	Keep int
}

// Outcome is a target's answer. The zero value is a failure.
type Outcome struct {
	OK     bool
	Status int
	// Error and Response are valid UTF-8 and hold no secret.
	Error    string
	Response string
	// Permanent marks a failure that a retry cannot cure.
	Permanent bool
	// RetryAfter is the wait that the target asked for.
	RetryAfter time.Duration
}
