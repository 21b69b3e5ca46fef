package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errKind     = problem.Template{Code: "kind.flag", Message: "--{flag} is for a job of the kind {kinds}", Fix: "leave it out, or give --kind"}
	errItemSpan = problem.Template{Code: "span.syntax", Message: `"{value}" is not a span of ids`, Fix: "write FIRST..LAST, as in 1..5000000"}
	errShare    = problem.Template{Code: "share.invalid", Message: `"{value}" is not a share`, Fix: "write a number from 0 to 1, such as 0.05, or 5%"}
)

// The values of --kind.
const (
	kindAlone     = "stand-alone"
	kindBroadcast = "broadcast"
	kindRange     = "range"
	kindDataflow  = "dataflow"
	kindCrowd     = "crowd"
)

// kindFlags holds what the flags say of how a run is cut into chunks.
type kindFlags struct {
	// chosen is the value of --kind, and implied the kind of a flag that leaves no doubt.
	chosen, implied string
	changes         []func(*job.Kind) error
}

// kindField declares a flag for a field that only some kinds have. in returns nil for the others.
func kindField[T any](f *kindFlags, flags *pflag.FlagSet, name, kinds, usage string, parse func(string) (T, error), in func(*job.Kind) *T) {
	flags.Func(name, kinds+": "+usage, func(text string) error {
		v, err := orZero(parse)(text)
		f.note(name, kinds, text, func(k *job.Kind) bool { return assign(in(k), v) })
		return err
	})
}

func (f *kindFlags) toggle(flags *pflag.FlagSet, name, kind, usage string, in func(*job.Kind) *bool) {
	flags.BoolFunc(name, kind+": "+usage, func(text string) error {
		on, err := strconv.ParseBool(text)
		f.note(name, kind, text, func(k *job.Kind) bool { return assign(in(k), on) })
		return err
	})
}

func assign[T any](field *T, v T) bool {
	if field != nil {
		*field = v
	}
	return field != nil
}

// note keeps a change, which reports whether the job is of a kind that it fits.
func (f *kindFlags) note(name, kinds, text string, change func(*job.Kind) bool) {
	if text != "" && (name == "total" || name == "span" || name == "crowd") {
		f.implied = kinds
	}
	f.changes = append(f.changes, func(k *job.Kind) error {
		if !change(k) {
			return errKind.At("", problem.Args{"flag": name, "kinds": kinds})
		}
		return nil
	})
}

func inRange[T any](field func(*job.Range) *T) func(*job.Kind) *T {
	return func(k *job.Kind) *T { return within(k.Range, field) }
}

func inCrowd[T any](field func(*job.Crowd) *T) func(*job.Kind) *T {
	return func(k *job.Kind) *T { return within(k.Crowd, field) }
}

func within[P, T any](part *P, field func(*P) *T) *T {
	if part == nil {
		return nil
	}
	return field(part)
}

func (f *jobFlags) declareKind(cmd *cobra.Command) {
	type def = *job.Definition
	flags, k := cmd.Flags(), &f.kind
	flags.Func("kind", "`kind` of job: stand-alone (default), broadcast, range, dataflow or crowd", func(text string) error {
		if k.chosen = text; text == "" {
			k.chosen = kindAlone
		}
		return job.CheckChoice("", k.chosen, kindAlone, kindBroadcast, kindRange, kindDataflow, kindCrowd).Err()
	})
	kindField(k, flags, "shards", "broadcast or dataflow", "`number` of shards (default one for each live worker, or 1 for a dataflow)", count(1, job.MaxShards), func(k *job.Kind) *int {
		if k.Broadcast != nil {
			return &k.Broadcast.Shards
		}
		return within(k.Dataflow, func(d *job.Dataflow) *int { return &d.Shards })
	})
	k.toggle(flags, "streaming", kindDataflow, "keep fetching until the run is stopped", func(k *job.Kind) *bool {
		return within(k.Dataflow, func(d *job.Dataflow) *bool { return &d.Streaming })
	})
	k.declareRange(flags)
	k.declareCrowd(flags)
	field(f, flags, "lanes", "`number` of chunks that one worker holds at once (default 1 for a range on workers, else 8)", count(1, job.MaxRunning), func(d def) *int { return &d.Lanes })
	field(f, flags, "threads", "`number` of goroutines that share one chunk of a range (default 1)", count(1, job.MaxThreads), func(d def) *int { return &d.Threads })
	field(f, flags, "max-running", "`number` of chunks that go at once in the whole fleet (default 1000)", count(1, job.MaxRunning), func(d def) *int { return &d.MaxRunning })
	field(f, flags, "give-up", "stop a run once this `share` of its chunks has failed, as in 0.05 or 5%", parseShare, func(d def) *float64 { return &d.GiveUp })
	cmd.MarkFlagsMutuallyExclusive("total", "span")
	completeFlag(cmd, "kind", choices("stand-alone broadcast range dataflow crowd"))
}

func (f *kindFlags) declareRange(flags *pflag.FlagSet) {
	// A total and a span replace each other.
	items := func(name, usage string, parse func(string) (job.Range, error)) {
		flags.Func(name, kindRange+": "+usage, func(text string) error {
			given, err := orZero(parse)(text)
			f.note(name, kindRange, text, func(k *job.Kind) bool {
				if k.Range != nil {
					k.Range.Total, k.Range.From, k.Range.To = given.Total, given.From, given.To
				}
				return k.Range != nil
			})
			return err
		})
	}
	items("total", "the items from 0 up to this `number` (default what the handler finds)", func(text string) (job.Range, error) {
		total, err := count64(1)(text)
		return job.Range{Total: total}, err
	})
	items("span", "the ids `FIRST..LAST`, both included", parseItemSpan)
	kindField(f, flags, "size", kindRange, "`number` of items in a chunk (default 1000)", count64(1), inRange(func(r *job.Range) *int64 { return &r.Size }))
	kindField(f, flags, "skip", kindRange, "`number` of leading items to leave out", count64(0), inRange(func(r *job.Range) *int64 { return &r.Skip }))
	f.toggle(flags, "finish", kindRange, "add a last step, once every chunk has succeeded", inRange(func(r *job.Range) *bool { return &r.Finish }))
}

func (f *kindFlags) declareCrowd(flags *pflag.FlagSet) {
	kindField(f, flags, "crowd", kindCrowd, "`reference` of the uploaded file, or an s3://bucket/key address", parseText[string], inCrowd(func(c *job.Crowd) *string { return &c.File }))
	kindField(f, flags, "receiver", kindCrowd, "`header` of the receivers' column (default userId, or as uploaded)", parseText[string], inCrowd(func(c *job.Crowd) *string { return &c.Receiver }))
	kindField(f, flags, "crowd-encoding", kindCrowd, "`name` of the encoding of a file in S3 that is not Unicode, such as gbk", parseText[string], inCrowd(func(c *job.Crowd) *string { return &c.Encoding }))
	kindField(f, flags, "batch", kindCrowd, "`number` of rows in a batch (default 100)", count(1, job.MaxBatch), inCrowd(func(c *job.Crowd) *int { return &c.Batch }))
	kindField(f, flags, "linger", kindCrowd, "under a rate, a batch holds no more rows than this `duration` allows (default 1s)", parseDuration, inCrowd(func(c *job.Crowd) *job.Duration { return &c.Linger }))
	kindField(f, flags, "rate", kindCrowd, "`number` of rows a second in the whole fleet (default no limit)", count(0, math.MaxInt32), inCrowd(func(c *job.Crowd) *int { return &c.Rate }))
	f.toggle(flags, "merge", kindCrowd, "group a batch's receivers whose variables are equal", inCrowd(func(c *job.Crowd) *bool { return &c.Merge }))
}

func (f *kindFlags) empty() bool { return f.chosen == "" && f.changes == nil }

// choose starts another kind afresh. The same kind keeps what no flag names.
func (f *kindFlags) choose(k *job.Kind) {
	want := f.chosen
	if want == "" {
		want = f.implied
	}
	if want == "" || want == kindOf(*k) {
		return
	}
	*k = map[string]job.Kind{
		kindBroadcast: {Broadcast: &job.Broadcast{}}, kindRange: {Range: &job.Range{}},
		kindDataflow: {Dataflow: &job.Dataflow{}}, kindCrowd: {Crowd: &job.Crowd{}},
	}[want]
}

func (f *kindFlags) apply(k *job.Kind) error {
	for _, change := range f.changes {
		if err := change(k); err != nil {
			return err
		}
	}
	return nil
}

func kindOf(k job.Kind) string {
	switch {
	case k.Broadcast != nil:
		return kindBroadcast
	case k.Range != nil:
		return kindRange
	case k.Dataflow != nil:
		return kindDataflow
	case k.Crowd != nil:
		return kindCrowd
	}
	return kindAlone
}

func count64(low int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < low {
			return 0, errCount.At("", problem.Args{"value": text, "min": fmt.Sprint(low), "max": fmt.Sprint(int64(math.MaxInt64))})
		}
		return n, nil
	}
}

func parseItemSpan(text string) (job.Range, error) {
	first, last, _ := strings.Cut(text, "..")
	from, errFrom := strconv.ParseInt(first, 10, 64)
	to, errTo := strconv.ParseInt(last, 10, 64)
	if errFrom != nil || errTo != nil || to < from {
		return job.Range{}, errItemSpan.At("", problem.Args{"value": text})
	}
	return job.Range{From: &from, To: &to}, nil
}

func parseShare(text string) (float64, error) {
	number := text
	if percent, ok := strings.CutSuffix(text, "%"); ok {
		number = percent + "e-2"
	}
	if share, err := strconv.ParseFloat(number, 64); err == nil && share >= 0 && share <= 1 {
		return share, nil
	}
	return 0, errShare.At("", problem.Args{"value": text})
}

func writeKind(p *page, k job.Kind) {
	number := func(label string, n int64) {
		if n != 0 {
			p.field(label, strconv.FormatInt(n, 10))
		}
	}
	say := func(label, text string, set bool) {
		if set {
			p.field(label, text)
		}
	}
	say("Kind", kindOf(k), k.Chunked())
	switch {
	case k.Broadcast != nil:
		number("Shards", int64(k.Broadcast.Shards))
		say("Shards", "one for each live worker", k.Broadcast.Shards == 0)
	case k.Range != nil:
		span, given := k.Range.Span()
		say("Items", describeSpan(&span), given)
		say("Items", "found by the handler", !given)
		number("Chunk size", k.Range.Size)
		number("Skip", k.Range.Skip)
		say("Last step", "once every chunk has succeeded", k.Range.Finish)
	case k.Dataflow != nil:
		number("Shards", int64(k.Dataflow.Shards))
		say("Streaming", "until the run is stopped", k.Dataflow.Streaming)
	case k.Crowd != nil:
		p.field("File", k.Crowd.File)
		say("Receiver", k.Crowd.Receiver, k.Crowd.Receiver != "")
		say("Encoding", k.Crowd.Encoding, k.Crowd.Encoding != "")
		p.field("Batch", fmt.Sprintf("%s, or %s under a rate", counted(k.Crowd.Batch, "row"), k.Crowd.Linger))
		say("Rate", counted(k.Crowd.Rate, "row")+" a second", k.Crowd.Rate != 0)
		say("Merge", "receivers with equal variables", k.Crowd.Merge)
	}
	number("Lanes", int64(k.Lanes))
	number("Threads", int64(k.Threads))
	number("Max running", int64(k.MaxRunning))
	say("Gives up", fmt.Sprintf("once %.6g%% of the chunks have failed", k.GiveUp*100), k.GiveUp != 0)
}

func describeSpan(span *job.Span) string {
	if span == nil {
		return "-"
	}
	return fmt.Sprintf("%d..%d", span.From, span.To)
}
