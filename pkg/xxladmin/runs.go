package xxladmin

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// clearHistory is what clearing takes, as in the REST API: the group's admin.
const clearHistory = access.EditGroup

var errEnded = problem.Template{Kind: problem.Conflict, Code: "xxl.run_ended", Message: "run {id} has already ended", Fix: "kill one whose handleCode is 0"}

// clearRules is what each type of clearLog spares, from type 1 on.
var clearRules = []struct{ months, keep int }{
	{months: 1}, {months: 3}, {months: 6}, {months: 12}, {keep: 1000}, {keep: 10_000}, {keep: 30_000}, {keep: 100_000}, {},
}

// attempt returns the attempt that a field names. A job can move, so the caller must be able to do the action
// both in the group where it ran and in the one where it is now.
func (c *call) attempt(action access.Action, field string) (job.Run, job.Attempt, error) {
	id := job.AttemptID(c.between(field, 1, math.MaxInt64))
	if c.faults != nil {
		return job.Run{}, job.Attempt{}, c.faults
	}
	r, err := c.Scheduler.RunOfAttempt(c.ctx, id)
	if err == nil {
		err = c.who.Check(action, r.Group)
	}
	if err == nil {
		_, err = c.job(action, int32(r.JobID))
	}
	if err != nil {
		return job.Run{}, job.Attempt{}, err
	}
	return r, r.Attempts[slices.IndexFunc(r.Attempts, func(a job.Attempt) bool { return a.ID == id })], nil
}

type logPage struct {
	FromLineNum int    `json:"fromLineNum"`
	ToLineNum   int    `json:"toLineNum"`
	LogContent  string `json:"logContent"`
	End         bool   `json:"end"`
}

// readLog asks the executor that the attempt went to, whatever executorAddress the caller sends.
func (c *call) readLog() (any, error) {
	from := max(c.number("fromLineNum", 1), 1)
	r, a, err := c.attempt(access.View, "logId")
	if err != nil {
		return nil, err
	}
	log, err := c.Scheduler.Fleet.Log(c.ctx, r, a, int(from))
	return logPage{log.From, log.To, asHTML(log.Text), log.End}, err
}

func (c *call) kill() (any, error) {
	r, a, err := c.attempt(access.RunJobs, "id")
	if err != nil {
		return nil, err
	}
	if a.Outcome != "" {
		return nil, errEnded.At("", problem.Args{"id": strconv.FormatInt(int64(a.ID), 10)})
	}
	_, err = c.Scheduler.Cancel(c.ctx, r.ID)
	return nil, err
}

func (c *call) clearRuns() (any, error) {
	// Nothing is deleted because a field was left out.
	group, id, kind := c.requiredNumber("jobGroup"), c.requiredNumber("jobId"), c.between("type", 1, int64(len(clearRules)))
	scope, err := c.scope(clearHistory, group)
	if err != nil {
		return nil, err
	}
	rule := clearRules[kind-1]
	request := engine.ClearRequest{Scope: scope, Keep: rule.keep}
	if rule.months > 0 {
		request.Before = time.Now().In(c.location).AddDate(0, -rule.months, 0)
	}
	clearAll := func(jobs []job.Job) error {
		_, err := convertAll(jobs, func(j job.Job) (int, error) { return c.clearJob(j.Ref(), request) })
		return err
	}
	if id < 1 {
		return nil, c.eachExecutorJob(scope, clearAll)
	}
	j, err := c.job(clearHistory, id)
	if err != nil {
		return nil, err
	}
	return nil, clearAll([]job.Job{j})
}

func (c *call) clearJob(ref job.Ref, request engine.ClearRequest) (count int, _ error) {
	for request.Job = ref; ; {
		cleared, err := c.Scheduler.Clear(c.ctx, request)
		count += cleared.Count
		if request.Cursor = cleared.Next; err != nil || request.Cursor == "" {
			return count, err
		}
	}
}

type chart struct {
	Days           []string `json:"triggerDayList"`
	Running        []int    `json:"triggerDayCountRunningList"`
	Succeeded      []int    `json:"triggerDayCountSucList"`
	Failed         []int    `json:"triggerDayCountFailList"`
	RunningTotal   int      `json:"triggerCountRunningTotal"`
	SucceededTotal int      `json:"triggerCountSucTotal"`
	FailedTotal    int      `json:"triggerCountFailTotal"`
}

func (c *call) chart() (any, error) {
	from, to := c.parseTime("startDate", c.text("startDate")), c.parseTime("endDate", c.text("endDate"))
	if c.faults != nil {
		return nil, c.faults
	}
	days, err := c.Scheduler.Report(c.ctx, engine.Scope(c.who.Scope(access.View)), from, to)
	var ch chart
	for _, day := range days {
		// XXL-JOB counts a killed or covered run as a failure.
		failed := day.Failed + day.Canceled
		ch.Days = append(ch.Days, day.Day)
		ch.Running, ch.RunningTotal = append(ch.Running, day.Running), ch.RunningTotal+day.Running
		ch.Succeeded, ch.SucceededTotal = append(ch.Succeeded, day.Succeeded), ch.SucceededTotal+day.Succeeded
		ch.Failed, ch.FailedTotal = append(ch.Failed, failed), ch.FailedTotal+failed
	}
	return ch, err
}
