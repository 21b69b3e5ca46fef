package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

var (
	errLogOfShards = problem.Template{Kind: problem.Conflict, Code: "log.broadcast", Message: "run {id} is a broadcast, whose shards each have a log", Fix: "ask for one of those that `secondhand run get {id}` lists"}
	errNoAttempt   = problem.Template{Kind: problem.NotFound, Code: "log.no_attempt", Message: "run {id} has no attempt {number}", Fix: "see its attempts with `secondhand run get {id}`"}
	errNoExecutor  = problem.Template{Kind: problem.NotFound, Code: "log.no_executor", Message: "no executor has taken attempt {number} of run {id}", Fix: "see what became of it with `secondhand run get {id}`"}
)

func (s *server) executorRoutes() {
	const tag = "Executors"
	handle(s, route{id: "get-executors", at: "GET " + groupPath + "/executors", need: access.View, tag: tag, summary: "Get a group's executor settings and live addresses"}, s.getExecutors)
	// Executors share one token, so whoever sets these can run code on any group's.
	handle(s, route{id: "put-executors", at: "PUT " + groupPath + "/executors", need: access.ManageGroups, tag: tag, summary: "Replace a group's executor settings",
		doc: "Takes an administrator of all groups, since the settings can point at any group's executors."}, s.putExecutors)
	handle(s, route{id: "list-shards", at: "GET /v1/runs/{id}/shards", need: access.View, tag: tag, summary: "List the shards of a broadcast"}, s.listShards)
	handle(s, route{id: "get-run-log", at: "GET /v1/runs/{id}/log", need: access.View, tag: tag, summary: "Read what the executor wrote during an attempt"}, s.getLog)
}

func (s *server) getExecutors(ctx context.Context, _ access.Principal, in *GroupPath) (*reply[wire.Executors], error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	settings, err := s.Fleet.Settings(ctx, in.Group)
	if err != nil {
		return nil, err
	}
	live, err := s.Fleet.Addresses(ctx, in.Group)
	return answer(wire.Executors{ExecutorSettings: wire.ExecutorSettings(settings), Live: orEmpty(live)}, err)
}

func (s *server) putExecutors(ctx context.Context, p access.Principal, in *struct {
	GroupPath
	Body wire.ExecutorSettings
}) (*reply[wire.Executors], error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	if err := s.Fleet.SetSettings(ctx, in.Group, fleet.Settings(in.Body)); err != nil {
		return nil, err
	}
	return s.getExecutors(ctx, p, &in.GroupPath)
}

// viewRun returns a run that p may view.
func (s *server) viewRun(ctx context.Context, p access.Principal, id job.RunID) (job.Run, error) {
	run, err := s.Engine.Run(ctx, id)
	_, err = visibleRun(p, string(id), run, err)
	return run, err
}

func (s *server) listShards(ctx context.Context, p access.Principal, in *struct {
	ID job.RunID `path:"id"`
	Paging
}) (*reply[job.Page[job.Run]], error) {
	run, err := s.viewRun(ctx, p, in.ID)
	if err != nil {
		return nil, err
	}
	if err := p.Check(access.View, run.Group); err != nil {
		return nil, err
	}
	from, err := strconv.Atoi(cmp.Or(in.Cursor, "0"))
	if err != nil || from < 0 {
		return nil, problem.BadCursor.At("cursor", nil)
	}
	shards, err := s.Engine.Shards(ctx, run.ID)
	var page job.Page[job.Run]
	if shards = shards[min(from, len(shards)):]; len(shards) > in.Limit {
		shards, page.Next = shards[:in.Limit], strconv.Itoa(from+in.Limit)
	}
	page.Items = each(shards, showRun)
	return answer(page, err)
}

func (s *server) getLog(ctx context.Context, p access.Principal, in *struct {
	ID      job.RunID `path:"id"`
	Attempt int       `query:"attempt" minimum:"1" doc:"An attempt's number. The default is the latest."`
	From    int       `query:"from_line" minimum:"1" maximum:"2147483647" default:"1"`
}) (*reply[wire.Log], error) {
	run, err := s.viewRun(ctx, p, in.ID)
	if err != nil {
		return nil, err
	}
	if err := p.Check(access.View, run.Group); err != nil {
		return nil, err
	}
	number := cmp.Or(in.Attempt, len(run.Attempts), 1)
	args := problem.Args{"id": string(run.ID), "number": strconv.Itoa(number)}
	i := slices.IndexFunc(run.Attempts, func(a job.Attempt) bool { return a.Number == number })
	switch {
	case run.Shards > 0:
		return nil, errLogOfShards.At("id", args)
	case i < 0:
		return nil, errNoAttempt.At("attempt", args)
	case run.Attempts[i].Worker == "":
		return nil, errNoExecutor.At("attempt", args)
	}
	page, err := s.Fleet.Log(ctx, run, run.Attempts[i], in.From)
	return answer(wire.Log{Attempt: number, Text: page.Text, Next: max(in.From, page.To+1), End: page.End}, err)
}
