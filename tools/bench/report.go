package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// sampledJobs is how many jobs have their history compared with the calls.
const sampledJobs = 50

type report struct {
	Jobs      int `json:"jobs"`
	Due       int `json:"due"`
	Missed    int `json:"missed"`
	Doubled   int `json:"doubled"`
	Early     int `json:"early"`
	Unplanned int `json:"unplanned"`
	// Lateness leaves out the warm-up.
	Timed int     `json:"timed"`
	P50   float64 `json:"late_p50_ms"`
	P99   float64 `json:"late_p99_ms"`
	Max   float64 `json:"late_max_ms"`
	audit
	CPUMicrosPerFire int64   `json:"cpu_us_per_fire,omitempty"`
	MemoryMiB        int64   `json:"memory_mib,omitempty"`
	PeakMemoryMiB    int64   `json:"peak_memory_mib,omitempty"`
	ReadyMillis      float64 `json:"start_to_ready_ms"`
	ApplyMillis      float64 `json:"apply_ms"`
}

// audit compares the server's records with the calls.
type audit struct {
	Sampled    int `json:"history_sampled"`
	Unrecorded int `json:"history_unrecorded"`
	// Reported is the daily report's successes on the days of the load.
	Reported int `json:"report_succeeded"`
}

func (r report) sound() bool {
	return r.Missed+r.Doubled+r.Early+r.Unplanned+r.Unrecorded == 0 && r.Reported == r.Due
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()/100) / 10 }

func (l load) judge(arrivals []arrival) report {
	r := report{Jobs: l.jobs, Due: l.due(l.start)}
	fired := make(map[fire]bool, len(arrivals))
	var lateness []time.Duration
	for _, a := range arrivals {
		switch {
		case !l.isDue(a.fire):
			r.Unplanned++
			continue
		case fired[a.fire]:
			r.Doubled++
			continue
		case a.late < 0:
			r.Early++
		}
		if fired[a.fire] = true; a.second >= l.measured {
			lateness = append(lateness, a.late)
		}
	}
	r.Missed, r.Timed = r.Due-len(fired), len(lateness)
	if n := len(lateness); n > 0 {
		slices.Sort(lateness)
		r.P50, r.P99, r.Max = millis(lateness[n/2]), millis(lateness[n*99/100]), millis(lateness[n-1])
	}
	return r
}

func (l load) audit(ctx context.Context, c *client.Client, arrivals []arrival) (a audit, err error) {
	from, to := time.Unix(l.start, 0), time.Unix(l.end-1, 0)
	sampled, recorded := map[int]bool{}, map[fire]bool{}
	for n := range min(sampledJobs, l.jobs) {
		// The added n visits every phase, whatever the stride.
		i := (n*(l.jobs/sampledJobs) + n) % l.jobs
		sampled[i] = true
		for run, err := range c.Runs(ctx, client.RunQuery{Job: jobName(i), From: from, To: to, PageSize: 500}) {
			if err != nil {
				return a, fmt.Errorf("list runs: %w", err)
			}
			recorded[fire{i, run.PlannedAt.Unix()}] = run.State == job.Succeeded
		}
	}
	for _, call := range arrivals {
		if sampled[call.job] {
			if a.Sampled++; !recorded[call.fire] {
				a.Unrecorded++
			}
		}
	}
	days, err := c.DailyReport(ctx, client.ReportQuery{From: from, To: to})
	for _, day := range days {
		a.Reported += day.Succeeded
	}
	return a, err
}

func (r report) write(w io.Writer) error {
	usage := "not measured on this system"
	if r.MemoryMiB > 0 {
		usage = fmt.Sprintf("%d µs of CPU a fire, %d MiB resident, %d MiB at the peak", r.CPUMicrosPerFire, r.MemoryMiB, r.PeakMemoryMiB)
	}
	_, err := fmt.Fprintf(w, `fires     %d due from %d jobs: %d missed, %d doubled, %d early, %d unplanned
lateness  p50 %.1f ms, p99 %.1f ms, max %.1f ms, over the %d fires after the warm-up
history   %d of %d sampled fires recorded
report    %d of %d fires counted as succeeded
usage     %s
start     ready in %.0f ms, jobs applied in %.0f ms
`, r.Due, r.Jobs, r.Missed, r.Doubled, r.Early, r.Unplanned, r.P50, r.P99, r.Max, r.Timed,
		r.Sampled-r.Unrecorded, r.Sampled, r.Reported, r.Due, usage, r.ReadyMillis, r.ApplyMillis)
	return err
}
