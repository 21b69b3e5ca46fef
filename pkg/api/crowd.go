package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/board"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

var (
	errFileNamed = problem.Template{Kind: problem.Conflict, Code: "crowd.in_use", Message: `the job "{job}" uses this file`, Fix: "give that job another file, or delete it first"}
	errFileRead  = problem.Template{Kind: problem.Conflict, Code: "crowd.in_use", Message: "run {id} may still be reading this file", Fix: "wait for it to end, or cancel it"}
	errNotCrowd  = problem.Template{Kind: problem.NotFound, Code: "run.no_rows", Message: "run {id} has no crowd file", Fix: "give the run of a crowd job"}
)

func (s *server) crowdRoutes() {
	const tag, files, uploads = "Crowd files", groupPath + "/crowd-files", groupPath + "/crowd-uploads"
	handle(s, route{id: "add-crowd-file", at: "POST " + files, need: access.EditJobs, status: http.StatusCreated, streams: "text/csv", tag: tag, summary: "Upload and check a crowd file",
		doc: "On AWS, a file over 4 MB needs a direct upload."}, s.addCrowdFile)
	handle(s, route{id: "begin-crowd-upload", at: "POST " + uploads, need: access.EditJobs, tag: tag, summary: "Get an address for a direct upload",
		doc: "The answer is empty where files are sent through the API."}, s.beginCrowdUpload)
	handle(s, route{id: "check-crowd-upload", at: "POST " + uploads + "/{id}/check", need: access.EditJobs, status: http.StatusCreated, tag: tag, summary: "Check a direct upload, and make it a crowd file"}, s.checkCrowdUpload)
	handle(s, route{id: "list-crowd-files", at: "GET " + files, need: access.View, tag: tag, summary: "List a group's crowd files"}, s.listCrowdFiles)
	handle(s, route{id: "get-crowd-file", at: "GET " + files + "/{ref}", need: access.View, tag: tag, summary: "Get what a crowd file holds"}, s.getCrowdFile)
	handle(s, route{id: "delete-crowd-file", at: "DELETE " + files + "/{ref}", need: access.EditJobs, tag: tag, summary: "Delete a crowd file that nothing uses"}, s.deleteCrowdFile)
	handle(s, route{id: "get-failed-rows", at: "GET /v1/runs/{id}/failed-rows", need: access.View, tag: tag, summary: "Get a run's failed and skipped rows as CSV, part by part"}, s.getFailedRows)
}

// crowdStream is a request whose body is read as it comes.
type crowdStream struct {
	GroupPath
	wire.CrowdOptions
	request    *http.Request
	connection *http.ResponseController
}

func (in *crowdStream) Resolve(ctx huma.Context) []error {
	r, w := humago.Unwrap(ctx)
	in.request, in.connection = r, http.NewResponseController(w)
	return nil
}

// Read puts the server's deadlines off for as long as the file keeps coming.
func (in *crowdStream) Read(p []byte) (int, error) {
	if in.request.Body == nil {
		return 0, io.EOF
	}
	_ = in.connection.SetReadDeadline(time.Now().Add(bodyTimeout))
	_ = in.connection.SetWriteDeadline(time.Now().Add(5 * bodyTimeout))
	n, err := in.request.Body.Read(p)
	if errors.Is(err, io.EOF) {
		_ = in.connection.SetReadDeadline(time.Time{})
	} else if err != nil {
		err = errCutShort.At("", nil)
	}
	return n, err
}

func (s *server) addCrowdFile(ctx context.Context, _ access.Principal, in *crowdStream) (*reply[wire.CrowdFile], error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	if in.request.ContentLength > sheet.MaxBytes {
		return nil, sheet.ErrTooLarge.At("", nil)
	}
	return answer(s.Files.Add(ctx, in.Group, in, in.CrowdOptions))
}

func (s *server) beginCrowdUpload(ctx context.Context, _ access.Principal, in *GroupPath) (*reply[wire.CrowdUpload], error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	return answer(s.Files.BeginUpload(ctx, in.Group))
}

func (s *server) checkCrowdUpload(ctx context.Context, _ access.Principal, in *struct {
	GroupPath
	ID string `path:"id"`
	wire.CrowdOptions
}) (*reply[wire.CrowdFile], error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	return answer(s.Files.AddUploaded(ctx, in.Group, in.ID, in.CrowdOptions))
}

func (s *server) listCrowdFiles(ctx context.Context, _ access.Principal, in *struct {
	GroupPath
	Cursor string `query:"cursor" maxLength:"2048" doc:"The next_cursor of the page before."`
}) (*reply[job.Page[wire.CrowdFile]], error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	return answer(s.Files.List(ctx, in.Group, in.Cursor))
}

type crowdPath struct {
	GroupPath
	Ref string `path:"ref"`
}

func (s *server) getCrowdFile(ctx context.Context, _ access.Principal, in *crowdPath) (*reply[wire.CrowdFile], error) {
	return answer(s.Files.File(ctx, in.Group, in.Ref))
}

func (s *server) deleteCrowdFile(ctx context.Context, _ access.Principal, in *crowdPath) (*noContent, error) {
	if _, err := s.Files.File(ctx, in.Group, in.Ref); err != nil {
		return nil, err
	}
	scope := engine.Scope{Groups: []string{in.Group}}
	if err := s.checkNoJobNames(ctx, scope, in.Ref); err != nil {
		return nil, err
	}
	if err := s.checkNoRunReads(ctx, scope, in.Ref); err != nil {
		return nil, err
	}
	return nil, s.Files.Delete(ctx, in.Group, in.Ref)
}

func (s *server) checkNoJobNames(ctx context.Context, scope engine.Scope, ref string) error {
	for q := (engine.JobQuery{Scope: scope, Limit: engine.MaxPage}); ; {
		page, err := s.Engine.Jobs(ctx, q)
		for _, j := range page.Items {
			if j.Crowd != nil && j.Crowd.File == ref {
				return errFileNamed.At("ref", problem.Args{"job": j.Name})
			}
		}
		if q.Cursor = page.Next; err != nil || q.Cursor == "" {
			return err
		}
	}
}

// checkNoRunReads covers a run whose job has been given another file since it began.
func (s *server) checkNoRunReads(ctx context.Context, scope engine.Scope, ref string) error {
	for q := (engine.RunQuery{Scope: scope, State: job.Running, Limit: engine.MaxPage}); ; {
		page, err := s.Engine.Runs(ctx, q)
		for _, run := range page.Items {
			if file, err := s.runFile(ctx, run); file == ref {
				return errFileRead.At("ref", problem.Args{"id": string(run.ID)})
			} else if err != nil && problem.All(err) == nil {
				return err
			}
		}
		if q.Cursor = page.Next; err != nil || q.Cursor == "" {
			return err
		}
	}
}

// runFile returns the crowd file that a run's board was cut from.
func (s *server) runFile(ctx context.Context, run job.Run) (string, error) {
	file, err := s.Boards.File(ctx, run)
	if err == nil && file == "" {
		err = errNotCrowd.At("id", problem.Args{"id": string(run.ID)})
	}
	return file, err
}

func (s *server) getFailedRows(ctx context.Context, p access.Principal, in *struct {
	ID     job.RunID `path:"id"`
	Cursor string    `query:"cursor" maxLength:"2048" doc:"The next_cursor of the part before."`
}) (*reply[wire.CrowdReport], error) {
	run, err := s.viewRun(ctx, p, in.ID)
	if err != nil {
		return nil, err
	}
	if err := p.Check(access.View, run.Group); err != nil {
		return nil, err
	}
	ref, err := s.runFile(ctx, run)
	if err != nil {
		return nil, err
	}
	return answer(s.Files.Report(ctx, run.Group, ref, func(cursor string) (job.Page[work.Try], error) {
		return s.Boards.Tries(ctx, run, board.TryQuery{Failed: true, Cursor: cursor, Limit: 100})
	}, in.Cursor))
}
