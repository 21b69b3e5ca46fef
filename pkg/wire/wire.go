// Package wire holds what the REST API and its client share beyond the types of packages job and account.
package wire

import (
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// Limits on a request body, in bytes.
const (
	MaxBody = 1 << 20
	// MaxApplyBody stays under the 6 MB that a Lambda can be sent.
	MaxApplyBody = 5 << 20
	// MaxSyncBody is as much, for a worker's results and logs.
	MaxSyncBody = MaxApplyBody
)

// Health is the answer of a server that is ready.
type Health struct {
	Status string `json:"status" enum:"ok"`
}

// Apply saves many jobs, or none if one is bad.
type Apply struct {
	Jobs   []job.Definition `json:"jobs" maxItems:"10000"`
	DryRun bool             `json:"dry_run,omitempty" doc:"Report the changes without making them."`
}

// Applied is what an Apply did, in the order of its jobs.
type Applied struct {
	DryRun bool         `json:"dry_run"`
	Jobs   []AppliedJob `json:"jobs"`
}

// AppliedJob leaves out the definition, so that the answer for 10,000 jobs fits a Lambda's reply.
type AppliedJob struct {
	Change        job.Change `json:"change" enum:"created,updated,unchanged"`
	ID            job.ID     `json:"id,omitempty"`
	Group         string     `json:"group"`
	Name          string     `json:"name"`
	Revision      int        `json:"revision"`
	Status        job.Status `json:"status" enum:"scheduled,manual,chained,paused,finished"`
	ScheduleWords string     `json:"schedule_words"`
	NextAt        time.Time  `json:"next_at,omitzero" required:"false"`
}

// RunNow starts a run outside the schedule.
type RunNow struct {
	Params *string `json:"params,omitempty" doc:"Replaces the target's body or params for this run."`
}

// Report tallies runs by UTC day, oldest first.
type Report struct {
	Days []job.DayReport `json:"days"`
}

// Preview is a schedule in words, with its coming fires.
type Preview struct {
	Words string      `json:"words"`
	Zone  string      `json:"zone"`
	Next  []time.Time `json:"next" doc:"In UTC. Fewer than asked for when the schedule ends."`
}

// NewGroup asks for a group.
type NewGroup struct {
	Name  string `json:"name"`
	Title string `json:"title,omitempty"`
}

// GroupChange edits a group.
type GroupChange struct {
	Title string `json:"title"`
}

// Secret names a stored secret. Its value is never shown.
type Secret struct {
	Name      string    `json:"name"`
	UpdatedAt time.Time `json:"updated_at"`
}

// SecretValue sets a secret.
type SecretValue struct {
	Value string `json:"value" format:"password"`
}

// SigningKey is what a receiver needs to verify a group's HTTP calls.
type SigningKey struct {
	Key string `json:"key" doc:"In the form of Standard Webhooks, whsec_ and base64."`
}

// SignIn asks for a session.
type SignIn struct {
	User     string `json:"user"`
	Password string `json:"password" format:"password"`
}

// PasswordChange changes the caller's own password.
type PasswordChange struct {
	Current string `json:"current_password" format:"password"`
	New     string `json:"new_password" format:"password"`
}
