package secondhand

import (
	"cmp"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// The kinds of job that are cut into chunks.
type (
	// Broadcast makes shards that each know their index and the total.
	Broadcast = job.Broadcast
	// Range cuts items into chunks.
	Range = job.Range
	// Dataflow makes shards that each fetch and process.
	Dataflow = job.Dataflow
	// Crowd hands the rows of a CSV file over in batches.
	Crowd = job.Crowd
)

// Job says when and how a task runs. Its fields are those of a job file, and zero leaves each to its default.
type Job struct {
	// Name is the task's name by default.
	Name        string
	Description string
	Author      string
	// Paused creates the job paused. From then on, pausing and resuming are the operator's.
	Paused bool

	// Schedule is cron, a rate or a one-shot. By default the job runs only by hand.
	Schedule       string
	Zone           string
	StartAt, EndAt time.Time
	Jitter         time.Duration

	// At most one kind is set. A range or dataflow handler implies its kind.
	Broadcast *Broadcast
	Range     *Range
	Dataflow  *Dataflow
	Crowd     *Crowd

	// Lanes is the chunks that one worker holds at once, and Threads the goroutines that share a chunk of a range.
	Lanes, Threads int
	// MaxRunning caps the chunks that go at once in the whole fleet.
	MaxRunning int
	// GiveUp is the share of failed chunks, from 0 to 1, at which a run stops.
	GiveUp float64

	// Timeout limits each try. By default there is no limit.
	Timeout time.Duration
	// Retries is 3 by default; new(0) turns them off.
	Retries             *int
	Backoff, MaxBackoff time.Duration
	Overlap             job.Overlap
	CatchUp             job.CatchUp
	MaxLateness         time.Duration
	Pool                *job.Pool

	After, AfterFailure []string
	Alerts              *job.Alerts
}

// Unset gives a number or duration of a Job the scheduler's default instead of an inherited one.
const Unset = -1

// With returns own, with what it leaves at zero taken from j, which is the defaults of a set of jobs.
// Name, Description, After, AfterFailure and the kind are never inherited.
func (j Job) With(own Job) Job {
	inherit(&own.Author, j.Author)
	inherit(&own.Paused, j.Paused)
	inherit(&own.Schedule, j.Schedule)
	inherit(&own.Zone, j.Zone)
	inherit(&own.StartAt, j.StartAt)
	inherit(&own.EndAt, j.EndAt)
	inherit(&own.Jitter, j.Jitter)
	inherit(&own.Lanes, j.Lanes)
	inherit(&own.Threads, j.Threads)
	inherit(&own.MaxRunning, j.MaxRunning)
	inherit(&own.GiveUp, j.GiveUp)
	inherit(&own.Timeout, j.Timeout)
	inherit(&own.Retries, j.Retries)
	inherit(&own.Backoff, j.Backoff)
	inherit(&own.MaxBackoff, j.MaxBackoff)
	inherit(&own.Overlap, j.Overlap)
	inherit(&own.CatchUp, j.CatchUp)
	inherit(&own.MaxLateness, j.MaxLateness)
	inherit(&own.Pool, j.Pool)
	inherit(&own.Alerts, j.Alerts)
	return own
}

func inherit[T comparable](own *T, fallback T) { *own = cmp.Or(*own, fallback) }

func set[T int | float64 | time.Duration](v T) T {
	if v == Unset {
		return 0
	}
	return v
}

func duration(d time.Duration) job.Duration { return job.Duration(set(d)) }

// Declare adds a job that runs the task with args. It is saved when the worker starts. A task may have several jobs.
func (t Task[A]) Declare(w *Worker, j Job, args A) {
	params, err := t.Params(args)
	if err != nil {
		w.faults = append(w.faults, problem.All(err)...)
	}
	j = w.cfg.Defaults.With(j)
	w.declared = append(w.declared, job.Definition{
		Name: cmp.Or(j.Name, t.name), Group: w.cfg.Group, Description: j.Description, Author: j.Author, Paused: j.Paused,
		Timing: job.Timing{Schedule: j.Schedule, Zone: j.Zone, StartAt: j.StartAt, EndAt: j.EndAt, Jitter: duration(j.Jitter)},
		Target: job.Target{Worker: &job.Worker{Task: t.name, Params: params}},
		Kind: job.Kind{
			Broadcast: j.Broadcast, Range: j.Range, Dataflow: j.Dataflow, Crowd: j.Crowd,
			Lanes: set(j.Lanes), Threads: set(j.Threads), MaxRunning: set(j.MaxRunning), GiveUp: set(j.GiveUp),
		},
		Policy: job.Policy{
			Timeout: duration(j.Timeout), Retries: j.Retries, Backoff: duration(j.Backoff), MaxBackoff: duration(j.MaxBackoff),
			Overlap: j.Overlap, CatchUp: j.CatchUp, MaxLateness: duration(j.MaxLateness), Pool: j.Pool,
		},
		Chain:  job.Chain{After: j.After, AfterFailure: j.AfterFailure},
		Alerts: j.Alerts,
	})
}
