package job

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Limits on a definition.
const (
	MaxName        = 128
	MaxDescription = 1 << 10
	// MaxPayload bounds a body or params, in bytes.
	MaxPayload = 64 << 10
	// MaxTimeout leaves a Lambda a minute of its fifteen to record the outcome.
	MaxTimeout = 14 * time.Minute
	MaxRetries = 100
	MaxWait    = 24 * time.Hour
	MaxParents = 20
	MaxPool    = 1000
	// MaxChannels bounds the alert channels that a job names.
	MaxChannels = 20
)

var (
	errName     = problem.Template{Code: "name.invalid", Message: `"{value}" is not a valid name`, Fix: "use letters, digits, and . _ - after the first, in at most {limit} bytes"}
	errNoName   = problem.Template{Code: "name.missing", Message: "a name is required", Fix: "add one, such as nightly-report"}
	errTarget   = problem.Template{Code: "target.count", Message: "a job needs exactly one target, and this has {count}", Fix: "give one of http, lambda, sqs, executor or worker"}
	errRange    = problem.Template{Code: "value.out_of_range", Message: "{value} is out of range", Fix: "use {min} to {max}"}
	errChoice   = problem.Template{Code: "value.unknown", Message: `"{value}" is not known`, Fix: "use one of: {choices}"}
	errSize     = problem.Template{Code: "value.too_large", Message: "{size} bytes is too long", Fix: "keep it within {limit} bytes"}
	errTooMany  = problem.Template{Code: "list.too_long", Message: "{count} are too many", Fix: "give at most {limit}"}
	errRepeated = problem.Template{Code: "list.repeated", Message: `"{value}" is named twice`, Fix: "remove one"}
	errEndFirst = problem.Template{Code: "timing.end_before_start", Message: "the end, {end}, is before the start, {start}", Fix: "swap them or remove one"}
)

var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._-]*$`)

// CheckName checks the name of a job, group, secret or the like.
func CheckName(field, name string) problem.List {
	switch {
	case name == "":
		return problem.List{errNoName.At(field, nil)}
	case len(name) > MaxName || !namePattern.MatchString(name):
		return problem.List{errName.At(field, problem.Args{"value": name, "limit": strconv.Itoa(MaxName)})}
	}
	return nil
}

// CheckSize refuses text of more than limit bytes.
func CheckSize(field, text string, limit int) problem.List {
	if len(text) <= limit {
		return nil
	}
	return problem.List{errSize.At(field, problem.Args{"size": strconv.Itoa(len(text)), "limit": strconv.Itoa(limit)})}
}

// CheckChoice refuses a value that is not one of the choices.
func CheckChoice[T ~string](field string, value T, choices ...T) problem.List {
	if slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, c := range choices {
		names[i] = string(c)
	}
	return problem.List{errChoice.At(field, problem.Args{"value": string(value), "choices": strings.Join(names, ", ")})}
}

// CheckCount refuses a number outside low to high.
func CheckCount(field string, n, low, high int) problem.List {
	if n >= low && n <= high {
		return nil
	}
	return problem.List{errRange.At(field, problem.Args{"value": strconv.Itoa(n), "min": strconv.Itoa(low), "max": strconv.Itoa(high)})}
}

// CheckDuration refuses a duration outside low to high.
func CheckDuration(field string, d Duration, low, high time.Duration) problem.List {
	if d.Std() >= low && d.Std() <= high {
		return nil
	}
	return problem.List{errRange.At(field, problem.Args{"value": d.String(), "min": Duration(low).String(), "max": Duration(high).String()})}
}

// Check returns every fault of d that shows without a clock or a store. The target checks its own fields.
func (d Definition) Check() problem.List {
	d = d.WithDefaults()
	return slices.Concat(
		CheckName("name", d.Name),
		CheckName("group", d.Group),
		CheckSize("description", d.Description, MaxDescription),
		d.Timing.check(),
		CheckSize("author", d.Author, maxLabel),
		d.Target.check(),
		d.checkExecutor(),
		d.checkKind(),
		d.checkTimeout(),
		d.Policy.check(),
		d.checkParents("after", d.After),
		d.checkParents("after_failure", d.AfterFailure),
		d.Alerts.check(),
	)
}

func (t Timing) check() problem.List {
	_, err := t.parse()
	faults := slices.Concat(problem.All(err), CheckDuration("jitter", t.Jitter, 0, MaxWait))
	if !t.EndAt.IsZero() && t.EndAt.Before(t.StartAt) {
		faults = append(faults, errEndFirst.At("end_at", problem.Args{"start": t.StartAt.Format(time.RFC3339), "end": t.EndAt.Format(time.RFC3339)}))
	}
	return faults
}

func (t Target) check() problem.List {
	count := countSet(t.HTTP != nil, t.Lambda != nil, t.SQS != nil, t.Executor != nil, t.Worker != nil)
	if count != 1 {
		return problem.List{errTarget.At("http", problem.Args{"count": strconv.Itoa(count)})}
	}
	return nil
}

func (d Definition) checkTimeout() problem.List {
	if d.Worker != nil {
		return CheckDuration("timeout", d.Timeout, 0, 400*MaxWait)
	}
	return CheckDuration("timeout", d.Timeout, 10*time.Millisecond, MaxTimeout)
}

func (p Policy) check() problem.List {
	faults := slices.Concat(
		CheckCount("retries", *p.Retries, 0, MaxRetries),
		CheckDuration("backoff", p.Backoff, 100*time.Millisecond, MaxWait),
		CheckDuration("max_backoff", p.MaxBackoff, p.Backoff.Std(), MaxWait),
		CheckChoice("overlap", p.Overlap, OverlapSkip, OverlapQueue, OverlapReplace, OverlapAllow),
		CheckChoice("catch_up", p.CatchUp, CatchUpOnce, CatchUpSkip, CatchUpAll),
	)
	if p.Async != nil {
		faults = slices.Concat(faults, CheckDuration("async.heartbeat", p.Async.Heartbeat, time.Second, MaxWait), checkOptional("async.timeout", p.Async.Timeout))
	}
	if p.Pool != nil {
		faults = slices.Concat(faults, CheckName("pool.name", p.Pool.Name), CheckCount("pool.limit", p.Pool.Limit, 1, MaxPool))
	}
	return append(faults, checkOptional("max_lateness", p.MaxLateness)...)
}

// checkOptional checks a limit for which zero means none.
func checkOptional(field string, d Duration) problem.List {
	if d == 0 {
		return nil
	}
	return CheckDuration(field, d, time.Second, 400*MaxWait)
}

func (d Definition) checkParents(field string, names []string) problem.List {
	if len(names) > MaxParents {
		return problem.List{errTooMany.At(field, problem.Args{"count": strconv.Itoa(len(names)), "limit": strconv.Itoa(MaxParents)})}
	}
	var faults problem.List
	refs := d.Refs(names)
	for i, ref := range refs {
		at := fmt.Sprintf("%s[%d]", field, i)
		faults = slices.Concat(faults, CheckName(at, ref.Group), CheckName(at, ref.Name))
		if slices.Index(refs, ref) < i {
			faults = append(faults, errRepeated.At(at, problem.Args{"value": names[i]}))
		}
	}
	return faults
}

func (a *Alerts) check() problem.List {
	if a == nil {
		return nil
	}
	if len(a.Channels) > MaxChannels {
		return problem.List{errTooMany.At("alerts.channels", problem.Args{"count": strconv.Itoa(len(a.Channels)), "limit": strconv.Itoa(MaxChannels)})}
	}
	faults := slices.Concat(checkOptional("alerts.too_long", a.TooLong), checkOptional("alerts.no_success", a.NoSuccess))
	for i, name := range a.Channels {
		faults = append(faults, CheckName(fmt.Sprintf("alerts.channels[%d]", i), name)...)
	}
	return faults
}
