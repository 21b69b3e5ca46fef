package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errPool = problem.Template{Code: "pool.syntax", Message: `"{value}" is not a pool with its limit`, Fix: "write NAME:LIMIT, as in warehouse:4"}

// declareLife declares the flags for async work, pools, chains and alerts.
func (f *jobFlags) declareLife(flags *pflag.FlagSet) {
	type def = *job.Definition
	f.toggle(flags, "async", "let the target accept a run and report its result later", func(d def, on bool) {
		if !on {
			d.Async = nil
		} else if d.Async == nil {
			d.Async = &job.Async{}
		}
	})
	f.asyncLimit(flags, "heartbeat", "`duration` of silence after which an accepted attempt is lost (default 5m)", func(a *job.Async) *job.Duration { return &a.Heartbeat })
	f.asyncLimit(flags, "async-timeout", "`duration` allowed for the whole of an accepted attempt", func(a *job.Async) *job.Duration { return &a.Timeout })
	field(f, flags, "pool", "share a cap on attempts at once with the group's jobs, as `NAME:LIMIT`", parsePool, func(d def) **job.Pool { return &d.Pool })
	f.list(flags, "after", "run once all these `jobs` have succeeded for the same planned time", func(d def) *[]string { return &d.After })
	f.list(flags, "after-failure", "run when any of these `jobs` has failed for good", func(d def) *[]string { return &d.AfterFailure })
	f.list(flags, "alert-channels", "alert these `channels`, and not the group's default ones", func(d def) *[]string { return &alertsOf(d).Channels })
	f.list(flags, "alert-email", "mail these `addresses` too, through an e-mail channel", func(d def) *[]string { return &alertsOf(d).Email })
	f.toggle(flags, "alert-on-success", "alert on each success too", func(d def, on bool) { alertsOf(d).OnSuccess = on })
	field(f, flags, "alert-too-long", "alert when a run takes longer than this `duration`", parseDuration, func(d def) *job.Duration { return &alertsOf(d).TooLong })
	field(f, flags, "alert-no-success", "alert after this `duration` without a success", parseDuration, func(d def) *job.Duration { return &alertsOf(d).NoSuccess })
}

// alertsOf may leave empty settings, which the server drops.
func alertsOf(d *job.Definition) *job.Alerts {
	if d.Alerts == nil {
		d.Alerts = &job.Alerts{}
	}
	return d.Alerts
}

func (f *jobFlags) toggle(flags *pflag.FlagSet, name, usage string, set func(*job.Definition, bool)) {
	flags.BoolFunc(name, usage, func(text string) error {
		on, err := strconv.ParseBool(text)
		f.changes = append(f.changes, func(d *job.Definition) { set(d, on) })
		return err
	})
}

// asyncLimit declares a flag whose value makes the job async, unless it only restores the default.
func (f *jobFlags) asyncLimit(flags *pflag.FlagSet, name, usage string, in func(*job.Async) *job.Duration) {
	flags.Func(name, usage+"; implies --async", func(text string) error {
		limit, err := orZero(parseDuration)(text)
		f.changes = append(f.changes, func(d *job.Definition) {
			if d.Async == nil && text != "" {
				d.Async = &job.Async{}
			}
			if d.Async != nil {
				*in(d.Async) = limit
			}
		})
		return err
	})
}

// list declares a flag that replaces a list of names with all that its uses give.
func (f *jobFlags) list(flags *pflag.FlagSet, name, usage string, in func(*job.Definition) *[]string) {
	var names []string
	flags.Func(name, usage+"; repeat it, or use commas", func(text string) error {
		names = append(names, splitList(text)...)
		f.changes = append(f.changes, func(d *job.Definition) { *in(d) = names })
		_, err := parseText[string](text)
		return err
	})
}

func parsePool(text string) (*job.Pool, error) {
	name, number, found := strings.Cut(text, ":")
	if !found {
		return nil, errPool.At("", problem.Args{"value": text})
	}
	limit, err := count(1, job.MaxPool)(number)
	return &job.Pool{Name: name, Limit: limit}, err
}
