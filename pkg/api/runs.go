package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const defaultReportDays = 7

var (
	errNoRun = problem.Template{Kind: problem.NotFound, Code: "run.not_found", Message: `there is no run for "{id}"`, Fix: "list the runs that are still kept with: secondhand run list"}
	errDay   = problem.Template{Code: "day.invalid", Message: `"{value}" is not a day`, Fix: "write it as 2027-01-04"}
	errOrder = problem.Template{Code: "range.backwards", Message: "from is later than to", Fix: "swap them or remove one"}
)

func (s *server) runRoutes() {
	const tag = "Runs"
	handle(s, route{id: "run-job", at: "POST " + jobPath + "/run", need: access.RunJobs, status: http.StatusAccepted, tag: tag, summary: "Run a job now",
		doc: "Answers once the run is stored, without waiting for it."}, s.runJob)
	handle(s, route{id: "list-runs", at: "GET /v1/runs", need: access.ViewWork, tag: tag, summary: "List runs, newest first"}, s.listRuns)
	handle(s, route{id: "get-run", at: "GET /v1/runs/{id}", need: access.ViewWork, tag: tag, summary: "Get a run with its log"}, s.getRun)
	handle(s, route{id: "get-attempt", at: "GET /v1/attempts/{id}", need: access.ViewWork, tag: tag, summary: "Get the run that an attempt belongs to"}, s.getAttempt)
	handle(s, route{id: "get-daily-report", at: "GET /v1/reports/daily", need: access.View, tag: tag, summary: "Count runs by UTC day"}, s.dailyReport)
}

func showRun(r job.Run) job.Run {
	r.Attempts = orEmpty(r.Attempts)
	return r
}

func (s *server) runJob(ctx context.Context, _ access.Principal, in *struct {
	JobPath
	Key  string `header:"Idempotency-Key" maxLength:"255" doc:"A repeat with the same key within 24 hours returns the same run."`
	Body *wire.RunNow
}) (*reply[job.Run], error) {
	request := engine.RunRequest{Key: in.Key}
	if in.Body != nil {
		request.Params = in.Body.Params
	}
	run, err := s.Engine.RunNow(ctx, job.Ref(in.JobPath), request)
	return answer(showRun(run), err)
}

type runFilter struct {
	Group string    `query:"group" doc:"The default is every group that the caller may view, or, with job, the default group."`
	Job   string    `query:"job" doc:"A job's name."`
	State job.State `query:"state" enum:"queued,running,retrying,succeeded,failed,canceled,skipped,missed"`
	Dead  bool      `query:"dead" doc:"Only dead letters: failed runs that have been neither retried nor discarded."`
	From  string    `query:"from" doc:"The earliest planned time, in RFC 3339."`
	To    string    `query:"to" doc:"The latest planned time, in RFC 3339."`
	Paging
}

func (s *server) listRuns(ctx context.Context, p access.Principal, in *runFilter) (_ *reply[job.Page[job.Run]], err error) {
	q := engine.RunQuery{State: in.State, Dead: in.Dead, Cursor: in.Cursor, Limit: in.Limit}
	if in.Job != "" {
		if faults := job.CheckName("job", in.Job); faults != nil {
			return nil, faults
		}
		in.Group = cmp.Or(in.Group, job.DefaultGroup)
		q.Job = job.Ref{Group: in.Group, Name: in.Job}
	}
	if q.Scope, err = s.scopeOf(ctx, p, access.ViewWork, in.Group); err != nil {
		return nil, err
	}
	if q.From, q.To, err = parseRange(in.From, in.To, timeParam); err != nil {
		return nil, err
	}
	page, err := s.Engine.Runs(ctx, q)
	page.Items = each(page.Items, showRun)
	return answer(page, err)
}

// parseRange reads the parameters from and to. An absent one is the zero time.
func parseRange(fromText, toText string, parse func(field, text string) (time.Time, error)) (from, to time.Time, err error) {
	from, errFrom := parse("from", fromText)
	to, errTo := parse("to", toText)
	faults := slices.Concat(problem.All(errFrom), problem.All(errTo))
	if !to.IsZero() && from.After(to) {
		faults = append(faults, errOrder.At("from", nil))
	}
	return from, to, faults.Err()
}

func (s *server) getRun(ctx context.Context, p access.Principal, in *struct {
	ID job.RunID `path:"id"`
}) (*reply[job.Run], error) {
	run, err := s.Engine.Run(ctx, in.ID)
	return visibleRun(p, string(in.ID), run, err)
}

func (s *server) getAttempt(ctx context.Context, p access.Principal, in *struct {
	ID job.AttemptID `path:"id"`
}) (*reply[job.Run], error) {
	run, err := s.Engine.RunOfAttempt(ctx, in.ID)
	return visibleRun(p, strconv.FormatInt(int64(in.ID), 10), run, err)
}

// visibleRun answers alike for a run that does not exist and one that p may not view, since ids can be guessed.
func visibleRun(p access.Principal, id string, run job.Run, err error) (*reply[job.Run], error) {
	if problem.All(err) != nil || err == nil && !p.Can(access.ViewWork, run.Group) {
		return nil, errNoRun.At("id", problem.Args{"id": id})
	}
	return answer(showRun(run), err)
}

func dayParam(field, text string) (time.Time, error) {
	day, err := time.Parse(time.DateOnly, text)
	if err != nil && text != "" {
		return day, errDay.At(field, problem.Args{"value": text})
	}
	return day, nil
}

func (s *server) dailyReport(ctx context.Context, p access.Principal, in *struct {
	Group string `query:"group" doc:"The default is every group that the caller may view."`
	From  string `query:"from" doc:"The first day, as in 2027-01-04. The default makes seven days."`
	To    string `query:"to" doc:"The last day. The default is today."`
}) (*reply[wire.Report], error) {
	scope, err := s.scope(ctx, p, in.Group)
	if err != nil {
		return nil, err
	}
	from, to, err := parseRange(in.From, cmp.Or(in.To, time.Now().UTC().Format(time.DateOnly)), dayParam)
	if err != nil {
		return nil, err
	}
	if in.From == "" {
		from = to.AddDate(0, 0, 1-defaultReportDays)
	}
	days, err := s.Engine.Report(ctx, scope, from, to)
	return answer(wire.Report{Days: each(days, showDay)}, err)
}

func showDay(day job.DayReport) job.DayReport {
	if day.Groups == nil {
		day.Groups = map[string]job.Counts{}
	}
	return day
}
