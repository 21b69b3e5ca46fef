package api

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/board"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// leanSync is the size up to which a sync is decoded without a walk first. Its lists cannot take much memory.
const leanSync = 256 << 10

func (s *server) workerRoutes() {
	const tag, run = "Workers", "/v1/runs/{id}"
	handle(s, route{id: "sync-worker", at: "POST " + groupPath + "/sync", need: access.Work, maxBody: wire.MaxSyncBody, leanBody: leanSync, tag: tag, summary: "Claim, renew and finish a worker's chunks",
		doc: "Safe to repeat. With wait, and nothing held or done, the answer may be held until there is work."}, s.syncWorker)
	handle(s, route{id: "list-workers", at: "GET " + groupPath + "/workers", need: access.ViewWork, tag: tag, summary: "List a group's live workers"}, s.listWorkers)
	handle(s, route{id: "get-run-progress", at: "GET " + run + "/progress", need: access.ViewWork, tag: tag, summary: "Get how far a run's chunks are"}, s.getProgress)
	handle(s, route{id: "steer-run", at: "POST " + run + "/steer", need: access.RunJobs, tag: tag, summary: "Pause or resume a run's chunks, or change how many go at once",
		doc: "Chunks that are running go on. The job is not changed."}, s.steerRun)
	handle(s, route{id: "list-tries", at: "GET " + run + "/tries", need: access.ViewWork, tag: tag, summary: "List the ended tries of a run's chunks, by chunk and then try"}, s.listTries)
	handle(s, route{id: "list-worker-logs", at: "GET " + run + "/worker-logs", need: access.ViewWork, tag: tag, summary: "Read what a run's handlers logged"}, s.listWorkerLogs)
}

// schemaName keeps the protocol's short names, such as Worker and Status, apart from those of other packages.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.PkgPath() == reflect.TypeFor[work.Request]().PkgPath() {
		return "Work" + t.Name()
	}
	return huma.DefaultSchemaNamer(t, hint)
}

// syncRequest keeps a body that does not fit, so that only a bad sync pays for the walk that words its faults.
type syncRequest struct {
	work.Request
	misfit []byte
}

func (r *syncRequest) UnmarshalJSON(body []byte) error {
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.DisallowUnknownFields()
	if dec.Decode(&r.Request) != nil {
		r.misfit = bytes.Clone(body)
	}
	return nil
}

func (syncRequest) TransformSchema(r huma.Registry, s *huma.Schema) *huma.Schema {
	for _, list := range []string{"tasks", "held", "done"} {
		s.Properties[list].MaxItems = new(work.MaxLeases)
	}
	r.SchemaFromRef(s.Properties["done"].Items.Ref).Properties["failed_rows"].MaxItems = new(job.MaxBatch)
	return s
}

func (s *server) syncWorker(ctx context.Context, p access.Principal, in *struct {
	GroupPath
	Body syncRequest
}) (*reply[work.Reply], error) {
	if body := in.Body.misfit; body != nil {
		schemas := s.huma.OpenAPI().Components.Schemas
		if err := checkShape(schemas, schemas.Map()["SyncRequest"], body); err != nil {
			return nil, err
		}
		return nil, errRequest.At("", nil)
	}
	// A grant on one group is proof that it exists, which saves a read.
	if p.Scope(access.Work).All {
		if _, err := s.Access.Group(ctx, in.Group); err != nil {
			return nil, err
		}
	}
	return answer(s.Boards.Sync(ctx, in.Group, in.Body.Request))
}

func (s *server) listWorkers(ctx context.Context, _ access.Principal, in *GroupPath) (*reply[job.Page[work.Worker]], error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	workers, err := s.Boards.Workers(ctx, in.Group)
	return answer(job.Page[work.Worker]{Items: each(workers, func(w work.Worker) work.Worker {
		w.Tasks = orEmpty(w.Tasks)
		return w
	})}, err)
}

// RunPath is the parameter that names a run.
type RunPath struct {
	ID job.RunID `path:"id"`
}

func answerStatus(status work.Status, err error) (*reply[work.Status], error) {
	status.Running = orEmpty(status.Running)
	return answer(status, err)
}

func answerPage[T any](page job.Page[T], err error) (*reply[job.Page[T]], error) {
	page.Items = orEmpty(page.Items)
	return answer(page, err)
}

func (s *server) getProgress(ctx context.Context, p access.Principal, in *RunPath) (*reply[work.Status], error) {
	run, err := s.viewRun(ctx, p, in.ID)
	if err != nil {
		return nil, err
	}
	return answerStatus(s.Boards.Status(ctx, run))
}

func (s *server) steerRun(ctx context.Context, p access.Principal, in *struct {
	RunPath
	Body work.Steering
}) (*reply[work.Status], error) {
	run, err := s.viewRun(ctx, p, in.ID)
	if err != nil {
		return nil, err
	}
	if err := p.Check(access.RunJobs, run.Group); err != nil {
		return nil, err
	}
	return answerStatus(s.Boards.Steer(ctx, run, in.Body))
}

func (s *server) listTries(ctx context.Context, p access.Principal, in *struct {
	RunPath
	Failed bool `query:"failed" doc:"Only the last try of each chunk that failed for good."`
	Paging
}) (*reply[job.Page[work.Try]], error) {
	run, err := s.viewRun(ctx, p, in.ID)
	if err != nil {
		return nil, err
	}
	return answerPage(s.Boards.Tries(ctx, run, board.TryQuery{Failed: in.Failed, Cursor: in.Cursor, Limit: in.Limit}))
}

func (s *server) listWorkerLogs(ctx context.Context, p access.Principal, in *struct {
	RunPath
	Cursor string `query:"cursor" maxLength:"2048" doc:"The next_cursor of the page before."`
}) (*reply[job.Page[work.LogPart]], error) {
	run, err := s.viewRun(ctx, p, in.ID)
	if err != nil {
		return nil, err
	}
	return answerPage(s.Boards.Logs(ctx, run, in.Cursor))
}
