package wire

import (
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// Bounds on a request of an import, so that it ends well within API Gateway's 30 seconds.
const (
	MaxImportItems = 500
	// MaxImportUsers is low because each password is hashed slowly.
	MaxImportUsers = 20
)

// Skipped is the change of something that an import left as it is, for a reason that a notice gives.
const Skipped job.Change = "skipped"

// ImportNotice says how something arrived differently, or why it did not arrive.
type ImportNotice struct {
	Code    string `json:"code"`
	Subject string `json:"subject"`
	Message string `json:"message"`
}

// ImportGroups is all the groups of a source. It opens an import.
type ImportGroups struct {
	DryRun  bool          `json:"dry_run,omitempty"`
	LastJob job.ID        `json:"last_job,omitempty" doc:"The highest job id in the source."`
	Groups  []ImportGroup `json:"groups" maxItems:"1000"`
}

// ImportGroup is a group as its source has it.
type ImportGroup struct {
	ID    account.GroupID `json:"id"`
	Title string          `json:"title,omitempty"`
	ExecutorSettings
}

// ImportJobs is some jobs of a source. A child comes in the same request as its parent, or an earlier one.
type ImportJobs struct {
	DryRun bool        `json:"dry_run,omitempty"`
	Jobs   []ImportJob `json:"jobs,omitempty" maxItems:"500"`
	Gone   []job.ID    `json:"gone,omitempty" maxItems:"500" doc:"Jobs of an earlier import that are no longer to be resumed."`
}

// ImportJob is a job whose own id and children's ids are those of its source.
type ImportJob struct {
	ID      job.ID         `json:"id"`
	Job     job.Definition `json:"job"`
	Running bool           `json:"running,omitempty"`
	Added   string         `json:"added,omitempty" maxLength:"64" doc:"When the source made it, which tells it from another source's job with this id."`
	History string         `json:"history,omitempty" maxLength:"64" doc:"A digest of its GLUE versions."`
}

// ImportCode is the GLUE versions of some jobs, each of which comes at most once.
type ImportCode struct {
	Parts []CodePart `json:"parts" maxItems:"500"`
}

// CodePart is some or all of a job's GLUE versions, oldest first.
type CodePart struct {
	ID       job.ID            `json:"id" doc:"The job's id in the source."`
	Offset   int               `json:"offset,omitempty" doc:"How many versions came in earlier parts."`
	Versions []job.GlueVersion `json:"versions" maxItems:"30"`
	History  string            `json:"history,omitempty" doc:"The job's history, given with its last part."`
}

// ImportUsers is some users of a source.
type ImportUsers struct {
	DryRun bool         `json:"dry_run,omitempty"`
	Users  []ImportUser `json:"users" maxItems:"20"`
}

// ImportUser is a user as its source has it.
type ImportUser struct {
	ID     int32           `json:"id"`
	Name   string          `json:"name"`
	Digest string          `json:"digest,omitempty" doc:"The password's MD5 or SHA-256, in hex."`
	Grants []account.Grant `json:"grants,omitempty"`
}

// ImportReports is some daily reports of a source.
type ImportReports struct {
	Days []ImportDay `json:"days" maxItems:"500"`
}

// ImportDay is one day's counts.
type ImportDay struct {
	Day    string     `json:"day" example:"2027-01-04"`
	Counts job.Counts `json:"counts"`
}

// ImportResume resumes those of some imported jobs that were running in their source.
type ImportResume struct {
	IDs  []job.ID  `json:"ids" maxItems:"500" doc:"The jobs' ids in the source."`
	From time.Time `json:"from"`
}

// Imported is what became of each item of a request, in order.
type Imported struct {
	Items   []ImportedItem `json:"items"`
	Notices []ImportNotice `json:"notices,omitempty"`
}

// ImportedItem is what became of a group, job or user.
type ImportedItem struct {
	SourceID  int32      `json:"source_id"`
	ID        int32      `json:"id,omitempty" doc:"Absent for a user, for what is not here, and in a dry run for what would get a new id."`
	Group     string     `json:"group,omitempty"`
	Name      string     `json:"name,omitempty"`
	Change    job.Change `json:"change" enum:"created,updated,unchanged,skipped"`
	Schedule  string     `json:"schedule,omitempty"`
	Running   bool       `json:"running,omitempty" doc:"Whether the job runs in the source."`
	Next      time.Time  `json:"next,omitzero" required:"false" doc:"The job's next fire, were it not paused."`
	WantsCode bool       `json:"wants_code,omitempty" doc:"Whether the job's GLUE versions are to be sent."`
	CanMail   bool       `json:"can_mail,omitempty" doc:"Whether an e-mail channel serves the group."`
}

// ImportLink ties a job of a source to the one here.
type ImportLink struct {
	SourceID job.ID `json:"source_id"`
	ID       job.ID `json:"id"`
	Group    string `json:"group"`
	Added    string `json:"added,omitempty"`
}
