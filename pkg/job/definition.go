// Package job is the domain: what a job is, and what becomes of its runs.
package job

import (
	"cmp"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"
)

// DefaultTimeout limits a call. A worker's attempt has no limit unless the job sets one.
const DefaultTimeout = 30 * time.Second

// DefaultGroup holds the jobs that name no group.
const DefaultGroup = "default"

// Definition is everything that a user says about a job.
type Definition struct {
	Name        string `json:"name,omitempty" yaml:"name" doc:"Unique in its group: letters, digits, and . _ - after the first."`
	Group       string `json:"group,omitempty" yaml:"group,omitempty" doc:"The default is the group named default."`
	Description string `json:"description,omitempty" yaml:"description,omitempty"`
	Author      string `json:"author,omitempty" yaml:"author,omitempty" doc:"Who to ask about the job."`
	Paused      bool   `json:"paused,omitempty" yaml:"paused,omitempty"`

	Timing `yaml:",inline"`
	Target `yaml:",inline"`
	Kind   `yaml:",inline"`
	Policy `yaml:",inline"`
	Chain  `yaml:",inline"`

	Alerts *Alerts `json:"alerts,omitempty" yaml:"alerts,omitempty"`
}

// Timing says when a job fires.
type Timing struct {
	Schedule string    `json:"schedule,omitempty" yaml:"schedule,omitempty" doc:"Cron, rate, one-shot, or manual (the default)." example:"*/5 * * * * ?"`
	Zone     string    `json:"zone,omitempty" yaml:"zone,omitempty" doc:"IANA time zone. The default is UTC."`
	StartAt  time.Time `json:"start_at,omitzero" yaml:"start_at,omitempty" required:"false" doc:"Nothing fires before this."`
	EndAt    time.Time `json:"end_at,omitzero" yaml:"end_at,omitempty" required:"false" doc:"Nothing fires after this."`
	Jitter   Duration  `json:"jitter,omitempty" yaml:"jitter,omitempty" doc:"Moves every fire later by one fixed amount up to this, chosen from the job's name."`
}

// Target says what a job calls. Exactly one field is set.
type Target struct {
	HTTP     *HTTP     `json:"http,omitempty" yaml:"http,omitempty"`
	Lambda   *Lambda   `json:"lambda,omitempty" yaml:"lambda,omitempty"`
	SQS      *SQS      `json:"sqs,omitempty" yaml:"sqs,omitempty"`
	Executor *Executor `json:"executor,omitempty" yaml:"executor,omitempty"`
	Worker   *Worker   `json:"worker,omitempty" yaml:"worker,omitempty"`
}

// Payload returns the text that the target is sent, which a run's params replace.
func (t Target) Payload() string {
	switch {
	case t.HTTP != nil:
		return t.HTTP.Body
	case t.Lambda != nil:
		return t.Lambda.Params
	case t.SQS != nil:
		return t.SQS.Body
	case t.Executor != nil:
		return t.Executor.Params
	case t.Worker != nil:
		return t.Worker.Params
	}
	return ""
}

// HTTP is a request. In its URL, header values and body, ${secret:NAME} stands for a secret of the job's group.
type HTTP struct {
	URL     string            `json:"url" yaml:"url"`
	Method  string            `json:"method,omitempty" yaml:"method,omitempty" doc:"The default is POST."`
	Headers map[string]string `json:"headers,omitempty" yaml:"headers,omitempty"`
	Body    string            `json:"body,omitempty" yaml:"body,omitempty" doc:"The default is a JSON description of the run."`
}

// Lambda is a synchronous invocation.
type Lambda struct {
	Function string `json:"function" yaml:"function" doc:"Name or ARN, with a version or alias if wanted."`
	Params   string `json:"params,omitempty" yaml:"params,omitempty" doc:"Passed in the event's params field."`
}

// SQS is a message.
type SQS struct {
	Queue string `json:"queue" yaml:"queue" doc:"Name or ARN."`
	Body  string `json:"body,omitempty" yaml:"body,omitempty" doc:"The default is a JSON description of the run."`
}

// Policy says what happens when runs fail, collide or come late.
type Policy struct {
	Timeout     Duration `json:"timeout,omitempty" yaml:"timeout,omitempty" doc:"Limit on each call. The default is 30s, or none for a worker."`
	Retries     *int     `json:"retries,omitempty" yaml:"retries,omitempty" doc:"Further attempts after a failure. The default is 3."`
	Backoff     Duration `json:"backoff,omitempty" yaml:"backoff,omitempty" doc:"Wait before the first retry, doubled for each later one. The default is 2s."`
	MaxBackoff  Duration `json:"max_backoff,omitempty" yaml:"max_backoff,omitempty" doc:"The default is 10m, or backoff if that is longer."`
	Overlap     Overlap  `json:"overlap,omitempty" yaml:"overlap,omitempty" doc:"When the last run is still going: skip (the default), queue, replace or allow."`
	CatchUp     CatchUp  `json:"catch_up,omitempty" yaml:"catch_up,omitempty" doc:"For the fires of an outage: once (the default), skip or all."`
	MaxLateness Duration `json:"max_lateness,omitempty" yaml:"max_lateness,omitempty" doc:"No attempt of a scheduled run starts later than this. The default is no limit."`
	Async       *Async   `json:"async,omitempty" yaml:"async,omitempty" doc:"Lets the target accept a run and report its result later."`
	Pool        *Pool    `json:"pool,omitempty" yaml:"pool,omitempty"`
}

// Async bounds work that outlasts its call.
type Async struct {
	Heartbeat Duration `json:"heartbeat,omitempty" yaml:"heartbeat,omitempty" doc:"An accepted attempt that is silent for longer is lost. The default is 5m."`
	Timeout   Duration `json:"timeout,omitempty" yaml:"timeout,omitempty" doc:"Limit on the whole attempt. The default is none while heartbeats come."`
}

// Pool caps the attempts that run at once among the jobs of a group that name it.
type Pool struct {
	Name  string `json:"name" yaml:"name"`
	Limit int    `json:"limit" yaml:"limit" doc:"Where the jobs that are running or waiting differ, the lowest holds."`
}

// Chain starts a job from the runs of others, each named as NAME or GROUP/NAME.
type Chain struct {
	After        []string `json:"after,omitempty" yaml:"after,omitempty" doc:"Runs once all these jobs have succeeded for the same planned time."`
	AfterFailure []string `json:"after_failure,omitempty" yaml:"after_failure,omitempty" doc:"Runs when any of these jobs has failed for good."`
}

// Alerts says who hears of a job's trouble. Failed, lost and missed runs are always reported.
type Alerts struct {
	Channels  []string `json:"channels,omitempty" yaml:"channels,omitempty" doc:"Channels of the job's group. The default is those marked default."`
	Email     []string `json:"email,omitempty" yaml:"email,omitempty" doc:"Addresses that are mailed as well, through an e-mail channel."`
	OnSuccess bool     `json:"on_success,omitempty" yaml:"on_success,omitempty" doc:"Reports each success too."`
	TooLong   Duration `json:"too_long,omitempty" yaml:"too_long,omitempty" doc:"Reports a run that takes longer."`
	NoSuccess Duration `json:"no_success,omitempty" yaml:"no_success,omitempty" doc:"Reports going this long without a success."`
}

// Overlap is what a fire does when the job's last run is still going.
type Overlap string

// The overlap rules.
const (
	OverlapSkip    Overlap = "skip"
	OverlapQueue   Overlap = "queue"
	OverlapReplace Overlap = "replace"
	OverlapAllow   Overlap = "allow"
)

// CatchUp is what becomes of the fires planned during an outage.
type CatchUp string

// The catch-up rules.
const (
	CatchUpOnce CatchUp = "once"
	CatchUpSkip CatchUp = "skip"
	CatchUpAll  CatchUp = "all"
)

// Ref names a job.
type Ref struct{ Group, Name string }

// String gives group/name.
func (r Ref) String() string { return r.Group + "/" + r.Name }

// ParseRef reads NAME or GROUP/NAME. A bare name is in the given group.
func ParseRef(text, group string) Ref {
	if own, name, ok := strings.Cut(text, "/"); ok {
		return Ref{own, name}
	}
	return Ref{group, text}
}

// Refs reads the names of other jobs as d gives them.
func (d Definition) Refs(names []string) []Ref {
	refs := make([]Ref, len(names))
	for i, name := range names {
		refs[i] = ParseRef(name, d.Ref().Group)
	}
	return refs
}

// Parents returns every job that can start d.
func (d Definition) Parents() []Ref { return d.Refs(slices.Concat(d.After, d.AfterFailure)) }

// Ref returns the name of the job that d defines.
func (d Definition) Ref() Ref { return Ref{cmp.Or(d.Group, DefaultGroup), d.Name} }

// WithDefaults spells out every default, so that definitions which mean the same compare equal.
func (d Definition) WithDefaults() Definition {
	d.Group = d.Ref().Group
	d.Schedule = cmp.Or(strings.TrimSpace(d.Schedule), "manual")
	d.Zone = cmp.Or(d.Zone, "UTC")
	d.StartAt, d.EndAt = d.StartAt.UTC(), d.EndAt.UTC()
	if d.HTTP != nil {
		h := *d.HTTP
		h.Method = cmp.Or(strings.ToUpper(h.Method), http.MethodPost)
		if len(h.Headers) == 0 {
			h.Headers = nil
		}
		d.HTTP = &h
	}
	if d.Executor != nil {
		e := *d.Executor
		e.Route, e.Children = cmp.Or(Route(strings.ToLower(string(e.Route))), RouteFirst), nilIfEmpty(e.Children)
		d.Executor = &e
	}
	d.Kind = d.kindWithDefaults(d.Worker != nil)
	if d.Worker == nil {
		d.Timeout = cmp.Or(d.Timeout, Duration(DefaultTimeout))
	}
	d.Retries = cmp.Or(d.Retries, new(3))
	d.Backoff = cmp.Or(d.Backoff, Duration(2*time.Second))
	d.MaxBackoff = cmp.Or(d.MaxBackoff, max(d.Backoff, Duration(10*time.Minute)))
	d.Overlap = cmp.Or(Overlap(strings.ToLower(string(d.Overlap))), OverlapSkip)
	d.CatchUp = cmp.Or(CatchUp(strings.ToLower(string(d.CatchUp))), CatchUpOnce)
	if d.Async != nil {
		d.Async = &Async{cmp.Or(d.Async.Heartbeat, Duration(5*time.Minute)), d.Async.Timeout}
	}
	d.After, d.AfterFailure = nilIfEmpty(d.After), nilIfEmpty(d.AfterFailure)
	if d.Alerts != nil {
		a := *d.Alerts
		if a.Channels, a.Email, d.Alerts = nilIfEmpty(a.Channels), nilIfEmpty(a.Email), &a; reflect.ValueOf(a).IsZero() {
			d.Alerts = nil
		}
	}
	return d
}

func nilIfEmpty[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}

// ID numbers a job. It fits 31 bits and is never reused.
type ID int32

// Status is whether a job fires.
type Status string

// The statuses.
const (
	StatusScheduled Status = "scheduled"
	StatusManual    Status = "manual"
	StatusChained   Status = "chained"
	StatusPaused    Status = "paused"
	StatusFinished  Status = "finished"
)

// Job is a stored definition with what follows from it.
type Job struct {
	ID ID `json:"id"`
	Definition
	Revision      int         `json:"revision" doc:"Grows by one with each change."`
	Status        Status      `json:"status" enum:"scheduled,manual,chained,paused,finished"`
	ScheduleWords string      `json:"schedule_words"`
	Next          []time.Time `json:"next" doc:"Up to five coming fires."`
	CreatedAt     time.Time   `json:"created_at"`
	UpdatedAt     time.Time   `json:"updated_at"`
}

// Change is what saving a definition did.
type Change string

// The changes.
const (
	Created   Change = "created"
	Updated   Change = "updated"
	Unchanged Change = "unchanged"
)

// Saved is the result of saving one definition.
type Saved struct {
	Change Change `json:"change" enum:"created,updated,unchanged"`
	Job    Job    `json:"job"`
}

// Page is part of a list. It can be short, even empty, when more follows.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next_cursor,omitempty" doc:"Pass as cursor for the next page. Absent on the last."`
}
