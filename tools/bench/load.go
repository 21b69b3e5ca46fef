package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const namePrefix = "bench-"

// applyRate is the jobs a second that the start allows for.
const applyRate = 1000

// load says when each job is due, by arithmetic of its own, so that it does not share a fault with the scheduler.
type load struct {
	jobs, period int
	burst        bool
	// Jobs fire in the Unix seconds [start, end). Every fire is checked, and lateness counts from measured.
	// The fixed start and end make the number of runs exact.
	start, measured, end int64
}

func newLoad(o options, now time.Time) load {
	l := load{jobs: o.rate * o.period, period: o.period, burst: o.burst}
	l.start = now.Unix() + 4 + int64(l.jobs/applyRate)
	l.measured = l.start + int64(o.warm/time.Second)
	l.end = l.measured + int64(o.duration/time.Second)
	return l
}

func jobName(i int) string { return namePrefix + strconv.Itoa(i) }

// phase is the second of the period in which job i is due.
func (l load) phase(i int) int {
	if l.burst {
		return 0
	}
	return i % l.period
}

func (l load) isDue(f fire) bool {
	return f.job >= 0 && f.job < l.jobs && f.second >= l.start && f.second < l.end && int(f.second%int64(l.period)) == l.phase(f.job)
}

// due counts the fires from a second on.
func (l load) due(from int64) (n int) {
	for second := from; second < l.end; second++ {
		if !l.burst {
			n += l.jobs / l.period
		} else if second%int64(l.period) == 0 {
			n += l.jobs
		}
	}
	return n
}

func (l load) definitions(url string) []job.Definition {
	defs := make([]job.Definition, l.jobs)
	for i := range defs {
		seconds := strconv.Itoa(l.phase(i))
		if l.period < 60 {
			seconds = fmt.Sprintf("%d/%d", l.phase(i), l.period)
		}
		defs[i] = job.Definition{
			Name:   jobName(i),
			Timing: job.Timing{Schedule: seconds + " * * * * ?", StartAt: time.Unix(l.start, 0), EndAt: time.Unix(l.end-1, 0)},
			Target: job.Target{HTTP: &job.HTTP{URL: url}},
		}
	}
	return defs
}
