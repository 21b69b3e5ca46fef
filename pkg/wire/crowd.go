package wire

import (
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
)

// CrowdFile is an uploaded file. It never changes.
type CrowdFile struct {
	Ref        string    `json:"ref" doc:"What a job gives as crowd.file."`
	Group      string    `json:"group"`
	Name       string    `json:"name,omitempty"`
	UploadedAt time.Time `json:"uploaded_at"`
	sheet.Summary
}

// CrowdOptions says how to read an upload.
type CrowdOptions struct {
	Name     string `query:"name" maxLength:"255" doc:"A label for lists, such as the file's name."`
	Receiver string `query:"receiver" maxLength:"255" doc:"The header of the receivers' column. The default is userId."`
	Encoding string `query:"encoding" maxLength:"40" doc:"The encoding of a file that is not Unicode, such as gbk."`
}

// CrowdUpload is where to put a file. It is empty if the file is to be sent through the API.
type CrowdUpload struct {
	ID  string `json:"id,omitempty"`
	URL string `json:"url,omitempty" doc:"Takes the file in one PUT, with no Authorization header, for an hour."`
}

// CrowdReport is a part of the CSV file of a run's failed and skipped rows.
type CrowdReport struct {
	CSV  string `json:"csv" doc:"The parts, joined in order, are the file. One may be empty."`
	Next string `json:"next_cursor,omitempty" doc:"Pass as cursor for the next part. Absent on the last."`
}
