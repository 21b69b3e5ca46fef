// Package source reads an XXL-JOB database of release 2.2 to 3.4, live or from a dump.
package source

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
)

// Snapshot is what an import needs of the database. Each list is in the order of its ids.
type Snapshot struct {
	// Release is the range of releases that have these columns.
	Release string
	Groups  []Group
	Jobs    []Job
	Code    []Code
	Users   []User
	Days    []Day
}

// Group is an executor group.
type Group struct {
	ID         int32
	App, Title string
	// Listed is false for a group whose executors register, where Addresses is only a cache.
	Listed    bool
	Addresses string
}

// Job is a job, with the columns that xxl.Info lacks.
type Job struct {
	xxl.Info
	Added, CodeSaved Clock
	// Next is the next fire in Unix milliseconds, or zero.
	Next int64
}

// Code is one saved version of a job's GLUE.
type Code struct {
	ID                   int32
	Job                  job.ID
	Type, Source, Remark string
	Saved                Clock
}

// User is an account. Its login token is not read.
type User struct {
	ID                       int32
	Name, Digest, Permission string
	Admin                    bool
}

// Day is a daily report.
type Day struct {
	ID                         int32
	Start                      Clock
	Running, Succeeded, Failed int32
}

// Clock is a datetime column, which has no zone.
type Clock string

// In reads the clock in a zone. NULL and MySQL's zero date give the zero time.
func (c Clock) In(zone *time.Location) time.Time {
	t, _ := time.ParseInLocation(time.DateTime, string(c), zone)
	return t
}

type table struct {
	name     string
	required bool
	// columns are those that are read. A table must have all but the optional ones.
	columns, optional []string
	add               func(*Snapshot, *row)
}

const jobTable = "xxl_job_info"

var tables = []table{
	{name: "xxl_job_group", required: true, columns: strings.Fields("id app_name title address_type address_list"), add: func(s *Snapshot, r *row) {
		s.Groups = append(s.Groups, Group{r.id, r.cells["app_name"], r.cells["title"], r.int32("address_type") != 0, r.cells["address_list"]})
	}},
	{name: jobTable, required: true, add: addJob, optional: strings.Fields("job_cron schedule_type schedule_conf misfire_strategy"),
		columns: strings.Fields(`id job_group job_desc add_time author alarm_email job_cron schedule_type schedule_conf misfire_strategy
			executor_route_strategy executor_handler executor_param executor_block_strategy executor_timeout executor_fail_retry_count
			glue_type glue_source glue_remark glue_updatetime child_jobid trigger_status trigger_next_time`)},
	{name: "xxl_job_log_report", columns: strings.Fields("id trigger_day running_count suc_count fail_count"), add: func(s *Snapshot, r *row) {
		s.Days = append(s.Days, Day{r.id, Clock(r.cells["trigger_day"]), r.int32("running_count"), r.int32("suc_count"), r.int32("fail_count")})
	}},
	{name: "xxl_job_logglue", columns: strings.Fields("id job_id glue_type glue_source glue_remark add_time"), add: func(s *Snapshot, r *row) {
		s.Code = append(s.Code, Code{r.id, job.ID(r.int32("job_id")), r.cells["glue_type"], r.cells["glue_source"], r.cells["glue_remark"], Clock(r.cells["add_time"])})
	}},
	{name: "xxl_job_user", columns: strings.Fields("id username password role permission"), add: func(s *Snapshot, r *row) {
		s.Users = append(s.Users, User{r.id, r.cells["username"], r.cells["password"], r.cells["permission"], r.int32("role") == 1})
	}},
}

func addJob(s *Snapshot, r *row) {
	c := r.cells
	info := xxl.Info{
		ID: job.ID(r.id), JobGroup: r.int32("job_group"), JobDesc: c["job_desc"], Author: c["author"], AlarmEmail: c["alarm_email"],
		ScheduleType: c["schedule_type"], ScheduleConf: c["schedule_conf"], MisfireStrategy: c["misfire_strategy"],
		ExecutorRouteStrategy: c["executor_route_strategy"], ExecutorHandler: c["executor_handler"], ExecutorParam: c["executor_param"],
		ExecutorBlockStrategy: c["executor_block_strategy"], ExecutorTimeout: r.int32("executor_timeout"), ExecutorFailRetryCount: r.int32("executor_fail_retry_count"),
		GlueType: c["glue_type"], GlueSource: c["glue_source"], GlueRemark: c["glue_remark"], ChildJobID: c["child_jobid"], TriggerStatus: r.int32("trigger_status"),
	}
	// An upgraded database may have kept job_cron beside the newer columns.
	if _, newer := c["schedule_type"]; !newer {
		info.ScheduleType, info.ScheduleConf, info.MisfireStrategy = "CRON", c["job_cron"], "DO_NOTHING"
	}
	s.Jobs = append(s.Jobs, Job{info, Clock(c["add_time"]), Clock(c["glue_updatetime"]), r.number("trigger_next_time", 64)})
}

func tableNamed(name string) (table, bool) {
	if i := slices.IndexFunc(tables, func(t table) bool { return t.name == name }); i >= 0 {
		return tables[i], true
	}
	return table{}, false
}

// row keeps the first fault met in reading its cells.
type row struct {
	id    int32
	cells map[string]string
	err   error
}

func (r *row) number(column string, bits int) int64 {
	n, err := strconv.ParseInt(cmp.Or(r.cells[column], "0"), 10, bits)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s is not a whole number of %d bits", column, bits)
	}
	return n
}

func (r *row) int32(column string) int32 { return int32(r.number(column, 32)) }

type rowKey struct {
	table string
	id    int32
}

// builder turns the rows of either reader into a Snapshot.
type builder struct {
	snapshot Snapshot
	seen     map[rowKey]bool
}

func newBuilder() *builder { return &builder{seen: map[rowKey]bool{}} }

// open checks a table's columns, and tells the release by them.
func (b *builder) open(t table, has []string) error {
	needed := slices.DeleteFunc(slices.Clone(t.columns), func(column string) bool { return slices.Contains(t.optional, column) })
	switch {
	case t.name != jobTable:
	case slices.Contains(has, "schedule_type"):
		b.snapshot.Release, needed = "2.3 to 3.4", append(needed, "schedule_conf", "misfire_strategy")
	default:
		b.snapshot.Release, needed = "2.2", append(needed, "job_cron")
	}
	for _, column := range needed {
		if !slices.Contains(has, column) {
			return fmt.Errorf("%s has no column %s, so it is not of XXL-JOB 2.2 to 3.4", t.name, column)
		}
	}
	return nil
}

func (b *builder) add(t table, cells map[string]string) error {
	for _, column := range t.columns {
		if !utf8.ValidString(cells[column]) {
			return fmt.Errorf("%s.%s is not UTF-8 text; use the character set utf8mb4", t.name, column)
		}
	}
	r := &row{cells: cells}
	r.id = r.int32("id")
	if r.id < 1 || b.seen[rowKey{t.name, r.id}] {
		return fmt.Errorf("this row of %s has no id of its own from 1 up", t.name)
	}
	b.seen[rowKey{t.name, r.id}] = true
	if t.add(&b.snapshot, r); r.err != nil {
		return fmt.Errorf("%s.%w", t.name, r.err)
	}
	return nil
}

func (b *builder) finish() *Snapshot {
	s := &b.snapshot
	slices.SortFunc(s.Groups, func(x, y Group) int { return cmp.Compare(x.ID, y.ID) })
	slices.SortFunc(s.Jobs, func(x, y Job) int { return cmp.Compare(x.ID, y.ID) })
	slices.SortFunc(s.Code, func(x, y Code) int { return cmp.Compare(x.ID, y.ID) })
	slices.SortFunc(s.Users, func(x, y User) int { return cmp.Compare(x.ID, y.ID) })
	slices.SortFunc(s.Days, func(x, y Day) int { return cmp.Compare(x.ID, y.ID) })
	return s
}
