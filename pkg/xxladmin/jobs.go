package xxladmin

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
)

// shownTimes is how many fires a preview has.
const shownTimes = 5

var (
	errNoJob      = problem.Template{Kind: problem.NotFound, Code: "xxl.job_not_found", Message: "there is no job {id} that runs on executors", Fix: "take the id from /jobinfo/pageList"}
	errNoSchedule = problem.Template{Code: "xxl.no_schedule", Message: "a job of schedule type NONE cannot be started", Fix: "give it a schedule, or trigger it"}
	errNoFire     = problem.Template{Code: "xxl.no_fire", Message: `"{schedule}" has no fire left in the zone {zone}`, Fix: "choose a time to come, and check that the client uses the same zone"}
	errNotGlue    = problem.Template{Code: "xxl.not_glue", Message: "job {id} names a handler and has no source", Fix: "add a job with a GLUE type"}
	errStranger   = problem.Template{Code: "xxl.address_outside_group", Message: `"{address}" is not an executor of the group "{group}"`, Fix: "use addresses from the group's registryList, or leave the list empty"}
)

// findJob returns a job that has an executor as its target. It checks no access.
func (c *call) findJob(id job.ID) (job.Job, error) {
	j, err := c.Scheduler.JobByID(c.ctx, id)
	if isKind(err, problem.NotFound) || err == nil && j.Executor == nil {
		return job.Job{}, errNoJob.At("", problem.Args{"id": strconv.Itoa(int(id))})
	}
	return j, err
}

// job returns a job in whose group the caller may do an action, if the fields read so far are good.
func (c *call) job(action access.Action, id int32) (job.Job, error) {
	if c.faults != nil {
		return job.Job{}, c.faults
	}
	j, err := c.findJob(job.ID(id))
	if err != nil {
		return j, err
	}
	return j, c.who.Check(action, j.Group)
}

// info reads the fields that both adding and updating take.
func (c *call) info() xxl.Info {
	return xxl.Info{
		JobGroup: c.requiredNumber("jobGroup"), JobDesc: c.required(c.alias("jobDesc", "name")), Author: c.required("author"),
		AlarmEmail: c.text("alarmEmail"), ChildJobID: c.text("childJobId"), MisfireStrategy: c.text("misfireStrategy"),
		ScheduleType: c.text("scheduleType"), ScheduleConf: c.text("scheduleConf"), JobCron: c.text("jobCron"),
		ExecutorHandler: c.text("executorHandler"), ExecutorParam: c.text("executorParam"),
		ExecutorRouteStrategy: c.text("executorRouteStrategy"), ExecutorBlockStrategy: c.text("executorBlockStrategy"),
		ExecutorTimeout: c.number("executorTimeout", 0), ExecutorFailRetryCount: c.number("executorFailRetryCount", 0),
	}
}

// define lays info over base, and checks the caller's access to the group and to every linked job.
func (c *call) define(info xxl.Info, base job.Definition) (job.Definition, error) {
	group, err := c.group(access.EditJobs, account.GroupID(info.JobGroup))
	if err != nil {
		return base, err
	}
	d, err := info.Apply(base, group.Name, c.Zone)
	if err != nil {
		return d, err
	}
	if faults := job.CheckCount("childJobId", len(d.Children()), 0, job.MaxChildren); faults != nil {
		return d, faults
	}
	for _, id := range d.Children() {
		child, err := c.Scheduler.JobByID(c.ctx, id)
		if err == nil {
			err = c.who.Check(access.RunJobs, child.Group)
		}
		if err != nil {
			return d, atField("childJobId", err)
		}
	}
	for _, parent := range d.Parents() {
		if err := c.who.Check(access.View, parent.Group); err != nil {
			return d, atField("after", err)
		}
	}
	return d, nil
}

func atField(field string, err error) error {
	for _, fault := range problem.All(err) {
		fault.Field = field
	}
	return err
}

func (c *call) addJob() (any, error) {
	info := c.info()
	info.GlueType, info.GlueSource, info.GlueRemark = c.text("glueType"), c.text("glueSource"), c.text("glueRemark")
	info.TriggerStatus = c.optional("triggerStatus", 0, 0, 1)
	if info.GlueType == "GLUE_SHELL" {
		info.GlueSource = strings.ReplaceAll(info.GlueSource, "\r", "")
	}
	d, err := c.define(info, job.Definition{})
	if err != nil {
		return nil, err
	}
	c.numbering.Lock()
	id, err := c.Scheduler.NewID(c.ctx)
	c.numbering.Unlock()
	if err != nil {
		return nil, err
	}
	d.Name = xxl.JobName(id)
	_, err = c.Scheduler.Save(c.ctx, d, engine.SaveOptions{ID: id, CreateOnly: true, AllowEnded: d.Paused})
	return strconv.Itoa(int(id)), err
}

func (c *call) updateJob() (any, error) {
	info := c.info()
	j, err := c.job(access.EditJobs, c.id())
	if err != nil {
		return nil, err
	}
	was := xxl.InfoOf(j, 0)
	info.GlueType, info.GlueSource, info.GlueRemark = was.GlueType, was.GlueSource, was.GlueRemark
	d, err := c.define(info, j.Definition)
	if err != nil {
		return nil, err
	}
	// A job with no fire to come shows as stopped, so a new schedule must not set it going.
	d.Paused = j.Paused || was.TriggerStatus == 0 && d.Timing != j.Timing
	return nil, c.replace(j, d)
}

func (c *call) replace(j job.Job, d job.Definition) error {
	_, err := c.Scheduler.Save(c.ctx, d, engine.SaveOptions{ID: j.ID, Revision: j.Revision, AllowEnded: d.Paused})
	return err
}

func (c *call) saveCode() (any, error) {
	remark := c.sized("glueRemark", 4, 100)
	if !c.r.Form.Has("glueSource") {
		c.faults = append(c.faults, errMissing.At("glueSource", nil))
	}
	j, err := c.job(access.EditJobs, c.id())
	if err != nil {
		return nil, err
	}
	if j.Executor.Glue == nil {
		return nil, errNotGlue.At("id", problem.Args{"id": strconv.Itoa(int(j.ID))})
	}
	d, executor := j.Definition, *j.Executor
	executor.Glue = &job.Glue{Type: executor.Glue.Type, Source: c.text("glueSource"), Remark: remark}
	d.Executor = &executor
	return nil, c.replace(j, d)
}

func (c *call) removeJob() (any, error) {
	j, err := c.job(access.EditJobs, c.id())
	if err == nil {
		err = c.Scheduler.Delete(c.ctx, j.Ref())
	}
	if isKind(err, problem.NotFound) {
		err = nil
	}
	return nil, err
}

func (c *call) startJob() (any, error) {
	j, err := c.job(access.RunJobs, c.id())
	if err != nil {
		return nil, err
	}
	now := time.Now()
	calendar, err := j.Calendar(now)
	if err != nil {
		return nil, err
	}
	switch _, more := calendar.Next(now); {
	case len(j.Parents()) > 0, calendar.Kind() == schedule.Delay:
	case calendar.Kind() == schedule.Manual:
		return nil, errNoSchedule.At("", nil)
	case !more:
		return nil, errNoFire.At("", problem.Args{"schedule": j.Schedule, "zone": j.Zone})
	}
	_, err = c.Scheduler.Resume(c.ctx, j.Ref())
	return nil, err
}

func (c *call) stopJob() (any, error) {
	j, err := c.job(access.RunJobs, c.id())
	if err == nil {
		_, err = c.Scheduler.Pause(c.ctx, j.Ref())
	}
	return nil, err
}

func (c *call) triggerJob() (any, error) {
	j, err := c.job(access.RunJobs, c.id())
	if err != nil {
		return nil, err
	}
	workers, err := c.ownAddresses(j.Group, xxl.Split(c.text("addressList")))
	if err == nil {
		// As in XXL-JOB, an empty parameter is sent empty.
		_, err = c.Scheduler.RunNow(c.ctx, j.Ref(), engine.RunRequest{Params: new(c.text("executorParam")), Workers: workers})
	}
	return nil, err
}

// ownAddresses returns the asked-for addresses as the group spells them, and refuses any that it does not have.
func (c *call) ownAddresses(group string, asked []string) ([]string, error) {
	if asked == nil {
		return nil, nil
	}
	live, err := c.Scheduler.Fleet.Addresses(c.ctx, group)
	if err != nil {
		return nil, err
	}
	for i, address := range asked {
		at := slices.IndexFunc(live, func(own string) bool { return strings.TrimRight(own, "/") == strings.TrimRight(address, "/") })
		if at < 0 {
			return nil, errStranger.At("addressList", problem.Args{"address": address, "group": group})
		}
		asked[i] = live[at]
	}
	return slices.Compact(slices.Sorted(slices.Values(asked))), nil
}

func (c *call) nextTimes() (any, error) {
	scheduleType, conf := c.text("scheduleType"), c.text("scheduleConf")
	if scheduleType == "" && c.r.Form.Has("cron") {
		scheduleType, conf = "CRON", c.text("cron")
	}
	times := []string{}
	expression, err := xxl.Expression(scheduleType, conf)
	if schedule.ErrNeverFires.Matches(err) {
		return times, nil
	} else if err != nil {
		return nil, err
	}
	s, err := schedule.Parse(expression, c.Zone)
	if err != nil {
		return nil, err
	}
	for at, ok := s.Next(time.Now()); ok && len(times) < shownTimes; at, ok = s.Next(at) {
		times = append(times, at.In(c.location).Format(time.DateTime))
	}
	return times, nil
}
