package xxladmin

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
)

const (
	// maxJobScan bounds the jobs that one request reads.
	maxJobScan = 50_000
	// recentRuns is how far back a job's last scheduled fire is looked for.
	recentRuns = 5
)

var errTooManyJobs = problem.Template{Kind: problem.TooLarge, Code: "xxl.too_many_jobs", Message: "this would read more than {limit} jobs", Fix: "name a jobGroup, or use the REST API, which pages by cursor"}

type jobRow struct {
	xxl.Info
	Name            string  `json:"name"`
	AddTime         *string `json:"addTime"`
	UpdateTime      *string `json:"updateTime"`
	GlueUpdatetime  *string `json:"glueUpdatetime"`
	TriggerLastTime int64   `json:"triggerLastTime"`
	TriggerNextTime int64   `json:"triggerNextTime"`
}

// eachExecutorJob visits the jobs in a scope that have an executor as their target.
func (c *call) eachExecutorJob(scope engine.Scope, visit func([]job.Job) error) error {
	seen := 0
	return eachPage(c.jobPages(scope), func(jobs []job.Job) error {
		if seen += len(jobs); seen > maxJobScan {
			return errTooManyJobs.At("", problem.Args{"limit": strconv.Itoa(maxJobScan)})
		}
		return visit(slices.DeleteFunc(jobs, func(j job.Job) bool { return j.Executor == nil }))
	})
}

func (c *call) jobPages(scope engine.Scope) func(string) (job.Page[job.Job], error) {
	return func(cursor string) (job.Page[job.Job], error) {
		return c.Scheduler.Jobs(c.ctx, engine.JobQuery{Scope: scope, Cursor: cursor, Limit: engine.MaxPage})
	}
}

func (c *call) listJobs() (any, error) {
	w, status := c.window(), c.number("triggerStatus", -1)
	scope, err := c.scope(access.View, c.number("jobGroup", 0))
	if err != nil {
		return nil, err
	}
	rows, total, err := c.findJobs(scope, w, func(j job.Job) bool {
		return c.matches(c.alias("jobDesc", "name"), j.Description) && c.matches("author", j.Author) &&
			c.matches("executorHandler", j.Executor.Handler) && (status < 0 || xxl.TriggerStatus(j) == status)
	})
	return w.page(rows, total), err
}

func (c *call) jobsOfGroup() (any, error) {
	group, err := c.group(access.View, account.GroupID(c.requiredNumber("jobGroup")))
	if err != nil {
		return nil, err
	}
	rows, _, err := c.findJobs(engine.Scope{Groups: []string{group.Name}}, window{length: maxJobScan}, func(job.Job) bool { return true })
	return rows, err
}

// findJobs returns a window of the wanted jobs, highest id first, and how many there are in all.
func (c *call) findJobs(scope engine.Scope, w window, wanted func(job.Job) bool) (rows []jobRow, total int, err error) {
	var best []*job.Job
	trim := func() {
		slices.SortFunc(best, func(a, b *job.Job) int { return cmp.Compare(b.ID, a.ID) })
		best = slices.Delete(best, min(w.end(), len(best)), len(best))
	}
	err = c.eachExecutorJob(scope, func(jobs []job.Job) error {
		for _, j := range jobs {
			if wanted(j) {
				best, total = append(best, &j), total+1
			}
		}
		if len(best) > 2*w.end() {
			trim()
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	trim()
	rows, err = convertAll(within(w, best), c.showJob)
	return rows, total, err
}

func (c *call) showJob(j *job.Job) (jobRow, error) {
	row := jobRow{
		Info: xxl.InfoOf(*j, int32(c.groupID(j.Group))), Name: j.Description,
		AddTime: c.date(j.CreatedAt), UpdateTime: c.date(j.UpdatedAt), GlueUpdatetime: c.date(j.CreatedAt),
	}
	if j.Executor.Glue != nil {
		versions, err := c.Scheduler.GlueVersions(c.ctx, j.ID)
		if err != nil && !isKind(err, problem.NotFound) {
			return row, err
		}
		if len(versions) > 0 {
			row.GlueUpdatetime = c.date(versions[0].SavedAt)
		}
	}
	if row.TriggerStatus == 0 || len(j.Next) == 0 {
		return row, nil
	}
	row.TriggerNextTime = j.Next[0].UnixMilli()
	runs, err := c.Scheduler.Runs(c.ctx, engine.RunQuery{Scope: engine.Scope{Groups: []string{j.Group}}, Job: j.Ref(), Limit: recentRuns})
	if at := slices.IndexFunc(runs.Items, func(r job.Run) bool { return r.Origin == job.FromSchedule }); at >= 0 {
		row.TriggerLastTime = runs.Items[at].PlannedAt.UnixMilli()
	}
	if isKind(err, problem.NotFound) { // deleted since it was listed
		err = nil
	}
	return row, err
}
