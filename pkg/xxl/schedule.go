package xxl

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
)

// The schedule types.
const (
	none    = "NONE"
	cron    = "CRON"
	fixRate = "FIX_RATE"
)

var (
	errNotQuartz = problem.Template{Code: "xxl.cron", Message: `"{value}" is not a Quartz cron`, Fix: `write six or seven fields, from seconds on, with ? in exactly one day field, as in "0 0 9 * * ?"`}
	errRate      = problem.Template{Code: "xxl.rate", Message: `"{value}" is not a fixed rate`, Fix: "write a whole number of seconds, from 1 up"}
)

// Expression returns the Secondhand schedule for a schedule type and its conf, once it has checked them.
func Expression(scheduleType, conf string) (string, error) {
	switch scheduleType {
	case none:
		return "manual", nil
	case fixRate:
		seconds, err := strconv.ParseInt(strings.TrimSpace(conf), 10, 32)
		if err != nil || seconds < 1 {
			return "", errRate.At("scheduleConf", problem.Args{"value": conf})
		}
		return "@every " + job.Duration(time.Duration(seconds)*time.Second).String(), nil
	case cron:
		return strings.TrimSpace(conf), checkQuartz(conf)
	}
	return "", job.CheckChoice("scheduleType", scheduleType, none, cron, fixRate)
}

// checkQuartz refuses the other dialects that the schedule package reads.
func checkQuartz(text string) error {
	f := strings.Fields(text)
	if len(f) < 6 || len(f) > 7 || (f[3] == "?") == (f[5] == "?") || strings.Contains(text, "(") {
		return errNotQuartz.At("scheduleConf", problem.Args{"value": text})
	}
	_, err := schedule.Parse(text, "")
	faults := problem.All(err)
	for _, fault := range faults {
		fault.Field = "scheduleConf"
	}
	return faults.Err()
}

// scheduleOf shows a form that XXL-JOB lacks, such as a five-field cron or a fixed delay, as CRON with its own text.
func scheduleOf(t job.Timing) (scheduleType, conf string) {
	s, err := schedule.Parse(t.Schedule, t.Zone)
	switch {
	case err == nil && s.Kind() == schedule.Manual:
		return none, ""
	case err == nil && s.Kind() == schedule.Rate:
		return fixRate, strconv.FormatInt(int64(s.Period()/time.Second), 10)
	}
	return cron, t.Schedule
}

func (i Info) timing(t job.Timing, was Info, zone string) (job.Timing, problem.List) {
	if was.ScheduleType != "" && i.ScheduleType == was.ScheduleType && (i.ScheduleType == none || i.ScheduleConf == was.ScheduleConf) {
		return t, nil
	}
	// Only a cron's zone is sure to have been chosen: any other may be the default.
	if was.ScheduleType != cron {
		t.Zone = ""
	}
	var err error
	t.Zone = cmp.Or(t.Zone, zone)
	t.Schedule, err = Expression(i.ScheduleType, i.ScheduleConf)
	return t, problem.All(err)
}
