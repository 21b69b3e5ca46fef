package api

import (
	"context"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport"
)

// ImportPath is the parameter that names the source of an import.
type ImportPath struct {
	Name string `path:"name" doc:"Any name, the same for each import from one database."`
}

type importStep[T any] struct {
	ImportPath
	Body T
}

func (s *server) importRoutes() {
	step := func(name, summary string) route {
		return route{id: "import-" + name, at: "POST /v1/imports/{name}/" + name, need: access.Import, maxBody: wire.MaxApplyBody, tag: "Imports", summary: summary}
	}
	from := func(path ImportPath) xxlimport.Importer {
		return xxlimport.Importer{Source: path.Name, Store: s.Imports, Engine: s.Engine, Access: s.Access, Alerts: s.Alerts, Fleet: s.Fleet}
	}
	handle(s, step("groups", "Import groups, and keep the source's ids free"), func(ctx context.Context, p access.Principal, in *importStep[wire.ImportGroups]) (*reply[wire.Imported], error) {
		return answer(from(in.ImportPath).Groups(ctx, p, in.Body))
	})
	handle(s, step("jobs", "Import jobs, paused"), func(ctx context.Context, _ access.Principal, in *importStep[wire.ImportJobs]) (*reply[wire.Imported], error) {
		return answer(from(in.ImportPath).Jobs(ctx, in.Body))
	})
	handle(s, step("code", "Import GLUE versions"), func(ctx context.Context, _ access.Principal, in *importStep[wire.ImportCode]) (*noContent, error) {
		return nil, from(in.ImportPath).Code(ctx, in.Body)
	})
	handle(s, step("users", "Import users"), func(ctx context.Context, p access.Principal, in *importStep[wire.ImportUsers]) (*reply[wire.Imported], error) {
		return answer(from(in.ImportPath).Users(ctx, p, in.Body))
	})
	handle(s, step("reports", "Import daily reports"), func(ctx context.Context, _ access.Principal, in *importStep[wire.ImportReports]) (*noContent, error) {
		return nil, from(in.ImportPath).Reports(ctx, in.Body)
	})
	handle(s, step("resume", "Resume imported jobs that were running in the source"), func(ctx context.Context, _ access.Principal, in *importStep[wire.ImportResume]) (*reply[wire.Imported], error) {
		return answer(from(in.ImportPath).Resume(ctx, in.Body))
	})
	handle(s, route{id: "list-imported-jobs", at: "GET /v1/imports/{name}/jobs", need: access.Import, tag: "Imports", summary: "List the jobs that came from a source"},
		func(ctx context.Context, _ access.Principal, in *struct {
			ImportPath
			Paging
		}) (*reply[job.Page[wire.ImportLink]], error) {
			return answer(from(in.ImportPath).Links(ctx, in.Cursor, in.Limit))
		})
}
