package cli

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/jobfile"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errNoChange = problem.Template{Code: "edit.empty", Message: "no flag names a change", Fix: "give one, such as --schedule; --help lists them"}
	errHeader   = problem.Template{Code: "header.syntax", Message: "a header needs a colon", Fix: `write "Name: value", or "Name:" to remove it`}
	errNotHTTP  = problem.Template{Code: "target.not_http", Message: "--method and --header are for an HTTP target", Fix: "leave them out, or give --url"}
)

// jobFlags holds the changes that the flags of create and edit ask for.
type jobFlags struct {
	changes []func(*job.Definition)
	// The target's flags depend on each other, so they are applied together.
	url, function, queue, task, method, body, params *string
	headers                                          [][2]string
	executor                                         executorFlags
	kind                                             kindFlags
}

// field declares a flag that sets one field of the definition.
func field[T any](f *jobFlags, flags *pflag.FlagSet, name, usage string, parse func(string) (T, error), in func(*job.Definition) *T) {
	flags.Func(name, usage, func(text string) error {
		v, err := orZero(parse)(text)
		f.changes = append(f.changes, func(d *job.Definition) { *in(d) = v })
		return err
	})
}

func (f *jobFlags) declare(cmd *cobra.Command) {
	type def = *job.Definition
	flags, text := cmd.Flags(), parseText[string]
	flags.SortFlags = false
	field(f, flags, "schedule", "cron, rate or one-shot `expression` (default manual)", text, func(d def) *string { return &d.Schedule })
	field(f, flags, "zone", "IANA time `zone` (default UTC)", text, func(d def) *string { return &d.Zone })
	field(f, flags, "start-at", "nothing fires before this RFC 3339 `time`", jobfile.ParseTime, func(d def) *time.Time { return &d.StartAt })
	field(f, flags, "end-at", "nothing fires after this RFC 3339 `time`", jobfile.ParseTime, func(d def) *time.Time { return &d.EndAt })
	field(f, flags, "jitter", "move every fire later by a fixed amount up to this `duration`", parseDuration, func(d def) *job.Duration { return &d.Jitter })
	f.declareTarget(cmd)
	f.declareKind(cmd)
	field(f, flags, "timeout", "`duration` allowed for each call or chunk (default 30s, or none on workers)", parseDuration, func(d def) *job.Duration { return &d.Timeout })
	field(f, flags, "retries", "`number` of further attempts after a failure (default 3)", pointer(count(0, job.MaxRetries)), func(d def) **int { return &d.Retries })
	field(f, flags, "backoff", "`duration` before the first retry, doubled for each later one (default 2s)", parseDuration, func(d def) *job.Duration { return &d.Backoff })
	field(f, flags, "max-backoff", "longest `duration` between retries (default 10m)", parseDuration, func(d def) *job.Duration { return &d.MaxBackoff })
	field(f, flags, "overlap", "`rule` when the last run is still going: skip (default), queue, replace or allow", parseText[job.Overlap], func(d def) *job.Overlap { return &d.Overlap })
	field(f, flags, "catch-up", "`rule` for the fires of an outage: once (default), skip or all", parseText[job.CatchUp], func(d def) *job.CatchUp { return &d.CatchUp })
	field(f, flags, "max-lateness", "start no attempt later than this `duration`", parseDuration, func(d def) *job.Duration { return &d.MaxLateness })
	f.declareLife(flags)
	field(f, flags, "description", "`text` about the job", text, func(d def) *string { return &d.Description })
	field(f, flags, "author", "`name` of who to ask about the job", text, func(d def) *string { return &d.Author })
	f.toggle(flags, "paused", "do not fire until resumed", func(d def, paused bool) { d.Paused = paused })
	completeFlag(cmd, "overlap", choices("skip queue replace allow"))
	completeFlag(cmd, "catch-up", choices("once skip all"))
}

func (f *jobFlags) declareTarget(cmd *cobra.Command) {
	flags, text := cmd.Flags(), pointer(parseText[string])
	flags.Var(value[*string]{&f.url, "URL", text}, "url", "call this URL")
	flags.Var(value[*string]{&f.method, "method", text}, "method", "HTTP method (default POST)")
	flags.FuncP("header", "H", "HTTP `header`, as \"Name: value\"; repeat for more", func(header string) error {
		name, content, found := strings.Cut(header, ":")
		if !found {
			return errHeader.At("", nil)
		}
		f.headers = append(f.headers, [2]string{strings.TrimSpace(name), strings.TrimSpace(content)})
		_, err := text(header)
		return err
	})
	flags.Var(value[*string]{&f.function, "name", text}, "function", "invoke this Lambda function")
	flags.Var(value[*string]{&f.queue, "name", text}, "queue", "send to this SQS queue")
	flags.Var(value[*string]{&f.task, "name", text}, "task", "run this task on the group's workers")
	flags.Var(value[*string]{&f.body, "text", text}, "body", "the request's or message's body")
	flags.Var(value[*string]{&f.params, "text", text}, "params", "the arguments of the task, function, handler or source")
	f.executor.declare(cmd)
	cmd.MarkFlagsMutuallyExclusive("url", "function", "queue", "task", "handler", "glue")
	cmd.MarkFlagsMutuallyExclusive("body", "params")
}

func (f *jobFlags) empty() bool {
	return len(f.changes)+len(f.headers) == 0 && f.url == nil && f.function == nil && f.queue == nil && f.method == nil && f.body == nil &&
		f.task == nil && f.params == nil && f.kind.empty() && f.executor.given == ""
}

func (f *jobFlags) apply(d *job.Definition) error {
	f.kind.choose(&d.Kind)
	if err := f.kind.apply(&d.Kind); err != nil {
		return err
	}
	if f.task != nil && d.Worker == nil && d.Timeout == job.Duration(job.DefaultTimeout) {
		d.Timeout = 0 // the default of a call would cut a handler short
	}
	for _, change := range f.changes {
		change(d)
	}
	f.body = cmp.Or(f.body, f.params)
	// Another kind of target starts afresh; the same kind keeps what no flag names.
	switch {
	case f.url != nil && d.HTTP == nil:
		d.Target = job.Target{HTTP: &job.HTTP{}}
	case f.function != nil && d.Lambda == nil:
		d.Target = job.Target{Lambda: &job.Lambda{}}
	case f.queue != nil && d.SQS == nil:
		d.Target = job.Target{SQS: &job.SQS{}}
	case f.task != nil && d.Worker == nil:
		d.Target = job.Target{Worker: &job.Worker{}}
	case f.executor.chosen() && d.Executor == nil:
		d.Target = job.Target{Executor: &job.Executor{}}
	}
	switch {
	case d.HTTP != nil:
		f.applyHTTP(d.HTTP)
	case f.method != nil || f.headers != nil:
		return errNotHTTP.At("", nil)
	case d.Lambda != nil:
		set(&d.Lambda.Function, f.function)
		set(&d.Lambda.Params, f.body)
	case d.SQS != nil:
		set(&d.SQS.Queue, f.queue)
		set(&d.SQS.Body, f.body)
	case d.Worker != nil:
		set(&d.Worker.Task, f.task)
		set(&d.Worker.Params, f.body)
	case d.Executor != nil:
		set(&d.Executor.Params, f.body)
	}
	return f.executor.apply(d.Executor)
}

func (f *jobFlags) applyHTTP(h *job.HTTP) {
	set(&h.URL, f.url)
	set(&h.Method, f.method)
	set(&h.Body, f.body)
	if h.Headers == nil {
		h.Headers = map[string]string{}
	}
	for _, header := range f.headers {
		maps.DeleteFunc(h.Headers, func(name, _ string) bool { return strings.EqualFold(name, header[0]) })
		if header[1] != "" {
			h.Headers[header[0]] = header[1]
		}
	}
}

func set(field, given *string) {
	if given != nil {
		*field = *given
	}
}
