// Package xxl translates between XXL-JOB's jobs and Secondhand's, for the admin form API and the importer.
package xxl

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Bean is the GLUE type of a job that names a handler.
const Bean = "BEAN"

// Info is an XXL-JOB job, with its field names and enum names.
type Info struct {
	ID         job.ID `json:"id"`
	JobGroup   int32  `json:"jobGroup"`
	JobDesc    string `json:"jobDesc"`
	Author     string `json:"author"`
	AlarmEmail string `json:"alarmEmail"`

	ScheduleType    string `json:"scheduleType"`
	ScheduleConf    string `json:"scheduleConf"`
	MisfireStrategy string `json:"misfireStrategy"`
	// JobCron is release 2.2's schedule. It is read only when ScheduleType is empty.
	JobCron string `json:"jobCron"`

	ExecutorRouteStrategy  string `json:"executorRouteStrategy"`
	ExecutorHandler        string `json:"executorHandler"`
	ExecutorParam          string `json:"executorParam"`
	ExecutorBlockStrategy  string `json:"executorBlockStrategy"`
	ExecutorTimeout        int32  `json:"executorTimeout"`
	ExecutorFailRetryCount int32  `json:"executorFailRetryCount"`

	GlueType   string `json:"glueType"`
	GlueSource string `json:"glueSource"`
	GlueRemark string `json:"glueRemark"`
	ChildJobID string `json:"childJobId"`

	// TriggerStatus is 1 for a running job and 0 for a stopped one.
	TriggerStatus int32 `json:"triggerStatus"`
}

// Each enum maps XXL-JOB's names to Secondhand's.
var (
	misfires = map[string]job.CatchUp{"DO_NOTHING": job.CatchUpSkip, "FIRE_ONCE_NOW": job.CatchUpOnce}
	blocks   = map[string]job.Overlap{"SERIAL_EXECUTION": job.OverlapAllow, "DISCARD_LATER": job.OverlapSkip, "COVER_EARLY": job.OverlapReplace}
	routes   = map[string]job.Route{
		"FIRST": job.RouteFirst, "LAST": job.RouteLast, "ROUND": job.RouteRound, "RANDOM": job.RouteRandom,
		"CONSISTENT_HASH": job.RouteHash, "LEAST_FREQUENTLY_USED": job.RouteLFU, "LEAST_RECENTLY_USED": job.RouteLRU,
		"FAILOVER": job.RouteFailover, "BUSYOVER": job.RouteBusyOver, "SHARDING_BROADCAST": job.RouteBroadcast,
	}
	glueTypes = func() map[string]job.GlueType {
		names := map[string]job.GlueType{Bean: ""}
		for _, t := range job.GlueTypes {
			names["GLUE_"+strings.ToUpper(string(t))] = t
		}
		return names
	}()
)

func valueOf[T any](enum map[string]T, field, name string) (T, problem.List) {
	if value, ok := enum[name]; ok {
		return value, nil
	}
	return enum[name], job.CheckChoice(field, name, slices.Sorted(maps.Keys(enum))...)
}

func nameOf[T comparable](enum map[string]T, value T) string {
	for name, v := range enum {
		if v == value {
			return name
		}
	}
	return ""
}

// ParseGlueType reads a name such as GLUE_SHELL. Bean gives the empty type.
func ParseGlueType(name string) (job.GlueType, error) {
	t, faults := valueOf(glueTypes, "glueType", name)
	return t, faults.Err()
}

// InfoOf shows a job as XXL-JOB would. A rule that XXL-JOB lacks shows as the nearest that it has.
func InfoOf(j job.Job, groupID int32) Info {
	d := j.WithDefaults()
	e := cmp.Or(d.Executor, &job.Executor{})
	glue := cmp.Or(e.Glue, &job.Glue{})
	i := Info{
		ID: j.ID, JobGroup: groupID, JobDesc: d.Description, Author: d.Author,
		MisfireStrategy:       cmp.Or(nameOf(misfires, d.CatchUp), "FIRE_ONCE_NOW"),
		ExecutorBlockStrategy: cmp.Or(nameOf(blocks, d.Overlap), "SERIAL_EXECUTION"),
		ExecutorRouteStrategy: nameOf(routes, e.Route), ExecutorHandler: e.Handler, ExecutorParam: e.Params,
		ExecutorTimeout: int32(e.Timeout.Std() / time.Second), ExecutorFailRetryCount: int32(*d.Retries),
		GlueType: nameOf(glueTypes, glue.Type), GlueSource: glue.Source, GlueRemark: glue.Remark,
		ChildJobID: JoinIDs(e.Children), TriggerStatus: TriggerStatus(j),
	}
	if i.ScheduleType, i.ScheduleConf = scheduleOf(d.Timing); i.ScheduleType == cron {
		i.JobCron = i.ScheduleConf
	}
	if d.Alerts != nil {
		i.AlarmEmail = strings.Join(d.Alerts.Email, ",")
	}
	return i
}

// TriggerStatus is 1 for a job that will fire by itself, and 0 for one that XXL-JOB would call stopped.
func TriggerStatus(j job.Job) int32 {
	if j.Status == job.StatusScheduled || j.Status == job.StatusChained {
		return 1
	}
	return 0
}

// Apply lays the row over base, which is zero for a new job, and keeps what XXL-JOB has no field for. A schedule,
// overlap or catch-up rule of base stays if the row says what InfoOf shows for it. A new job is named by JobName,
// and any job is paused unless TriggerStatus is 1. Problems name XXL-JOB's fields; the engine checks the rest.
func (i Info) Apply(base job.Definition, group, zone string) (job.Definition, error) {
	var was Info
	if base.Executor != nil {
		was = InfoOf(job.Job{Definition: base}, 0)
	}
	if i.ScheduleType == "" && i.JobCron != "" {
		i.ScheduleType, i.ScheduleConf = cron, i.JobCron
		i.MisfireStrategy = cmp.Or(i.MisfireStrategy, was.MisfireStrategy, "DO_NOTHING")
	}
	d := base
	d.Name, d.Group, d.Description, d.Author = cmp.Or(d.Name, JobName(i.ID)), group, i.JobDesc, i.Author
	d.Paused, d.Retries = i.TriggerStatus != 1, new(int(max(i.ExecutorFailRetryCount, 0)))
	if from := base.Ref().Group; from != group {
		d.After, d.AfterFailure = qualified(base, d.After), qualified(base, d.AfterFailure)
	}

	var timing, executor problem.List
	d.Timing, timing = i.timing(base.Timing, was, zone)
	d.Executor, executor = i.executor()
	catchUp, misfire := valueOf(misfires, "misfireStrategy", i.MisfireStrategy)
	overlap, block := valueOf(blocks, "executorBlockStrategy", i.ExecutorBlockStrategy)
	if i.MisfireStrategy != was.MisfireStrategy {
		d.CatchUp = catchUp
	}
	if i.ExecutorBlockStrategy != was.ExecutorBlockStrategy {
		d.Overlap = overlap
	}
	if email := Split(i.AlarmEmail); email != nil || d.Alerts != nil {
		alerts := *cmp.Or(d.Alerts, &job.Alerts{})
		alerts.Email, d.Alerts = email, &alerts
	}
	return d, slices.Concat(timing, misfire, block, executor).Err()
}

// qualified spells out the group of each parent, so that a job follows the same ones after a move.
func qualified(d job.Definition, names []string) (full []string) {
	for _, ref := range d.Refs(names) {
		full = append(full, ref.String())
	}
	return full
}

func (i Info) executor() (*job.Executor, problem.List) {
	route, routeFaults := valueOf(routes, "executorRouteStrategy", i.ExecutorRouteStrategy)
	glue, glueFaults := valueOf(glueTypes, "glueType", i.GlueType)
	children, err := ParseIDs[job.ID]("childJobId", i.ChildJobID)
	e := &job.Executor{
		Handler: strings.TrimSpace(i.ExecutorHandler), Params: i.ExecutorParam, Route: route, Children: children,
		Timeout: job.Duration(time.Duration(max(i.ExecutorTimeout, 0)) * time.Second),
	}
	if glue != "" {
		e.Glue = &job.Glue{Type: glue, Source: i.GlueSource, Remark: i.GlueRemark}
	}
	return e, slices.Concat(routeFaults, glueFaults, problem.All(err))
}
