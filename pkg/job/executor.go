package job

import (
	"slices"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Limits on a job that runs on XXL-JOB executors.
const (
	// MaxGlue bounds a job's source in bytes, so that its definition fits one item.
	MaxGlue = 256 << 10
	// GlueVersions is how many versions of the source are kept.
	GlueVersions = 30
	// MaxChildren bounds the jobs that follow one.
	MaxChildren = 100
	// MaxShards bounds a broadcast.
	MaxShards = 1000
	maxLabel  = 1 << 10
)

var (
	errNoHandler = problem.Template{Code: "executor.handler_missing", Message: "an executor needs a handler or glue", Fix: "name the handler as the executor registers it"}
	errOwnAsync  = problem.Template{Code: "executor.async", Message: "an executor always reports its result later", Fix: "remove async, and use executor.timeout"}
)

// Executor is a call to an XXL-JOB executor of the job's group. The job's overlap rule is its block strategy.
type Executor struct {
	Handler  string   `json:"handler,omitempty" yaml:"handler,omitempty"`
	Params   string   `json:"params,omitempty" yaml:"params,omitempty"`
	Route    Route    `json:"route,omitempty" yaml:"route,omitempty" doc:"first (the default), last, round, random, consistent_hash, lfu, lru, failover, busyover or broadcast."`
	Timeout  Duration `json:"timeout,omitempty" yaml:"timeout,omitempty" doc:"Whole seconds, enforced by the executor. The default is none."`
	Glue     *Glue    `json:"glue,omitempty" yaml:"glue,omitempty" doc:"Source for the executor to run in place of a handler."`
	Children []ID     `json:"children,omitempty" yaml:"children,omitempty" doc:"IDs of jobs that each success starts, even when they are paused."`
}

// Route chooses among a group's executors.
type Route string

// The routes.
const (
	RouteFirst     Route = "first"
	RouteLast      Route = "last"
	RouteRound     Route = "round"
	RouteRandom    Route = "random"
	RouteHash      Route = "consistent_hash"
	RouteLFU       Route = "lfu"
	RouteLRU       Route = "lru"
	RouteFailover  Route = "failover"
	RouteBusyOver  Route = "busyover"
	RouteBroadcast Route = "broadcast"
)

// GlueType is the language of a job's source. The protocol's name is GLUE_ and this in upper case.
type GlueType string

// GlueTypes lists the languages.
var GlueTypes = []GlueType{"groovy", "shell", "python", "python2", "php", "nodejs", "powershell"}

// Glue is source that goes to the executor with each run. The scheduler never runs it.
type Glue struct {
	Type   GlueType `json:"type" yaml:"type" doc:"groovy, shell, python, python2, php, nodejs or powershell."`
	Source string   `json:"source,omitempty" yaml:"source,omitempty"`
	Remark string   `json:"remark,omitempty" yaml:"remark,omitempty"`
}

// GlueVersion is a job's source as it was saved once.
type GlueVersion struct {
	Glue
	// Number grows with each version of a job.
	Number  int       `json:"number"`
	SavedAt time.Time `json:"saved_at"`
}

// Broadcasts reports whether each run of the job is one shard for every executor.
func (t Target) Broadcasts() bool { return t.Executor != nil && t.Executor.Route == RouteBroadcast }

// Children returns the jobs that each success starts.
func (t Target) Children() []ID {
	if t.Executor == nil {
		return nil
	}
	return t.Executor.Children
}

func (d Definition) checkExecutor() problem.List {
	e := d.Executor
	if e == nil {
		return nil
	}
	faults := slices.Concat(
		CheckSize("executor.handler", e.Handler, maxLabel),
		CheckSize("executor.params", e.Params, MaxPayload),
		CheckChoice("executor.route", e.Route, RouteFirst, RouteLast, RouteRound, RouteRandom, RouteHash, RouteLFU, RouteLRU, RouteFailover, RouteBusyOver, RouteBroadcast),
		checkOptional("executor.timeout", e.Timeout),
	)
	if e.Glue != nil {
		faults = append(faults, e.Glue.Check("executor.glue")...)
	} else if e.Handler == "" {
		faults = append(faults, errNoHandler.At("executor.handler", nil))
	}
	if len(e.Children) > MaxChildren {
		faults = append(faults, errTooMany.At("executor.children", problem.Args{"count": strconv.Itoa(len(e.Children)), "limit": strconv.Itoa(MaxChildren)}))
	}
	if d.Async != nil {
		faults = append(faults, errOwnAsync.At("async", nil))
	}
	return faults
}

// Check returns the faults of the source, under a field.
func (g Glue) Check(field string) problem.List {
	return slices.Concat(CheckChoice("type", g.Type, GlueTypes...), CheckSize("source", g.Source, MaxGlue), CheckSize("remark", g.Remark, maxLabel)).Under(field)
}

// Liveness is what a worker that sends no heartbeats says when asked about an attempt.
type Liveness uint8

// The answers.
const (
	// Unreachable is no answer either way.
	Unreachable Liveness = iota
	// Working may mean the attempt, or other work of its job.
	Working
	// Gone means that the worker is idle or no longer there, so only a result already on its way can still come.
	Gone
)
