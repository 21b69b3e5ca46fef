package xxladmin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const (
	// countAhead is how many rows beyond its page a list of runs counts.
	countAhead = 1000
	// A list of runs stops after this many of the engine's pages, or the page that reaches this many broadcasts.
	maxRunPages  = 40
	maxBroadcast = 2000
)

// The values of logStatus that filter.
const (
	onlySucceeded = 1
	onlyFailed    = 2
	onlyRunning   = 3
)

// runRow is one attempt of a run or of a shard.
type runRow struct {
	ID                     job.AttemptID   `json:"id"`
	JobGroup               account.GroupID `json:"jobGroup"`
	JobID                  job.ID          `json:"jobId"`
	ExecutorAddress        string          `json:"executorAddress"`
	ExecutorHandler        string          `json:"executorHandler"`
	ExecutorParam          string          `json:"executorParam"`
	ExecutorShardingParam  *string         `json:"executorShardingParam"`
	ExecutorFailRetryCount int             `json:"executorFailRetryCount"`
	TriggerTime            *string         `json:"triggerTime"`
	TriggerCode            int             `json:"triggerCode"`
	TriggerMsg             string          `json:"triggerMsg"`
	HandleTime             *string         `json:"handleTime"`
	HandleCode             int             `json:"handleCode"`
	HandleMsg              string          `json:"handleMsg"`
	// AlarmStatus is always zero: alerts belong to incidents, not to attempts.
	AlarmStatus int `json:"alarmStatus"`
}

// codes tells the dispatch apart from the execution.
func codes(a job.Attempt) (trigger, handle int) {
	switch {
	case a.Outcome == job.EndSucceeded:
		return codeSuccess, codeSuccess
	case !a.Accepted && a.Outcome == "":
		return 0, 0
	case !a.Accepted:
		return codeFailure, 0
	case a.Outcome == "":
		return codeSuccess, 0
	case a.Outcome == job.EndTimedOut:
		return codeSuccess, codeTimeout
	case a.Outcome == job.EndFailed && a.Status != 0 && a.Status != codeSuccess:
		return codeSuccess, a.Status
	}
	return codeSuccess, codeFailure
}

func hasStatus(a job.Attempt, status int32) bool {
	switch status {
	case onlySucceeded:
		return a.Outcome == job.EndSucceeded
	case onlyFailed:
		return a.Outcome != job.EndSucceeded && a.Outcome != ""
	case onlyRunning:
		return a.Outcome == "" && a.Accepted
	}
	return true
}

func (c *call) showAttempt(j *job.Job, r job.Run, a job.Attempt) runRow {
	row := runRow{
		ID: a.ID, JobGroup: c.groupID(r.Group), JobID: r.JobID, ExecutorAddress: a.Worker,
		ExecutorHandler: j.Executor.Handler, ExecutorParam: *cmp.Or(r.Params, &j.Executor.Params),
		ExecutorFailRetryCount: max(*j.Retries-a.Number+1, 0), TriggerTime: c.date(a.StartedAt),
	}
	if r.Shard != nil {
		row.ExecutorShardingParam = new(fmt.Sprintf("%d/%d", r.Shard.Index, r.Shard.Total))
	}
	dispatch := []string{fmt.Sprintf("run %s (%s), attempt %d", r.ID, r.Origin, a.Number), a.Dispatch}
	row.TriggerCode, row.HandleCode = codes(a)
	if row.HandleCode != 0 {
		row.HandleTime, row.HandleMsg = c.date(a.EndedAt), asHTML(cmp.Or(a.Error, a.Response, r.Reason.Words()))
	} else if !strings.Contains(a.Dispatch, a.Error) {
		dispatch = append(dispatch, a.Error)
	}
	row.TriggerMsg = asHTML(strings.Join(dispatch, "<br>"))
	return row
}

// runScan gathers one page of attempts.
type runScan struct {
	*call
	window window
	status int32
	// jobs holds nil for a job that is deleted, has another target, or has moved out of the caller's sight.
	jobs       map[job.ID]*job.Job
	rows       []runRow
	total      int
	broadcasts int
}

func (c *call) runQuery() (q engine.RunQuery, err error) {
	q.Limit = engine.MaxPage
	if span := c.text("filterTime"); strings.TrimSpace(span) != "" {
		from, to, _ := strings.Cut(span, " - ")
		q.From, q.To = c.parseTime("filterTime", from), c.parseTime("filterTime", to)
	}
	group := c.number("jobGroup", 0)
	if id := c.number("jobId", 0); id > 0 {
		j, err := c.job(access.View, id)
		if err != nil {
			return q, err
		}
		q.Job, group = j.Ref(), 0
	}
	q.Scope, err = c.scope(access.View, group)
	return q, err
}

func (c *call) listRuns() (any, error) {
	s := &runScan{call: c, window: c.window(), status: c.number("logStatus", -1), jobs: map[job.ID]*job.Job{}, rows: []runRow{}}
	q, err := c.runQuery()
	if errNoJob.Matches(err) {
		return s.window.page(s.rows, 0), nil
	} else if err != nil {
		return nil, err
	}
	for pages := 1; ; pages++ {
		runs, err := c.Scheduler.Runs(c.ctx, q)
		if err == nil {
			err = s.add(runs.Items)
		}
		q.Cursor = runs.Next
		if err != nil || q.Cursor == "" || pages == maxRunPages || s.broadcasts >= maxBroadcast || s.total >= s.window.end()+countAhead {
			result := s.window.page(s.rows, s.total)
			result.Partial = q.Cursor != ""
			return result, err
		}
	}
}

func (s *runScan) add(runs []job.Run) error {
	if err := s.loadJobs(runs); err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(r job.Run) bool { return s.jobs[r.JobID] == nil })
	for batch := range slices.Chunk(runs, readers) {
		parts, err := convertAll(batch, func(r job.Run) ([]job.Run, error) {
			if r.Shards == 0 {
				return []job.Run{r}, nil
			}
			return s.Scheduler.Shards(s.ctx, r.ID)
		})
		if err != nil {
			return err
		}
		for i, r := range batch {
			s.broadcasts += min(r.Shards, 1)
			for _, part := range slices.Backward(parts[i]) {
				s.addAttempts(part)
			}
		}
	}
	return nil
}

func (s *runScan) addAttempts(r job.Run) {
	for _, a := range slices.Backward(r.Attempts) {
		if !hasStatus(a, s.status) {
			continue
		}
		if s.total >= s.window.offset && s.total < s.window.end() {
			s.rows = append(s.rows, s.showAttempt(s.jobs[r.JobID], r, a))
		}
		s.total++
	}
}

func (s *runScan) loadJobs(runs []job.Run) error {
	var ids []job.ID
	for _, r := range runs {
		if _, known := s.jobs[r.JobID]; !known {
			s.jobs[r.JobID], ids = nil, append(ids, r.JobID)
		}
	}
	jobs, err := convertAll(ids, func(id job.ID) (*job.Job, error) {
		j, err := s.findJob(id)
		if isKind(err, problem.NotFound) || err == nil && !s.who.Can(access.View, j.Group) {
			return nil, nil
		}
		return &j, err
	})
	for i, id := range ids {
		s.jobs[id] = jobs[i]
	}
	return err
}
