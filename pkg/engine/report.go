package engine

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// MaxReportDays is the longest report.
const MaxReportDays = 366

var errReportRange = problem.Template{Code: "report.range", Message: "{from} to {to} is not a range that can be reported", Fix: "put the earlier day first, and ask for at most 366 days"}

// tally is the counts of one period, by group.
type tally map[string]job.Counts

// period is a size of report item. Each is recounted from the one below and never added to,
// since an addition that is resent counts twice.
type period struct {
	name string
	span time.Duration
}

var (
	byMinute = period{"minute", time.Minute}
	byHour   = period{"hour", time.Hour}
	byDay    = period{"day", day}
)

func (p period) key(start second) store.Key {
	return store.Key{Partition: "report#" + p.name, Sort: start.key()}
}

func (p period) within(from, through second) store.Range {
	return store.Range{Partition: p.key(0).Partition, From: from.key(), Through: through.key(), Limit: 400}
}

// recount brings the reports for some minutes, given in order, into line with their slots.
func (e *Engine) recount(ctx context.Context, starts []second) error {
	// Older slots are expiring, and a recount would lose their runs.
	intact := e.now().second().add(-e.cfg.Retention - day)
	starts = slices.DeleteFunc(starts, func(s second) bool { return s < intact })
	levels := []period{byMinute, byHour, byDay}
	for level, p := range levels {
		for i := range starts {
			starts[i] = starts[i].floor(p.span)
		}
		starts = slices.Compact(starts)
		err := parallel(starts, func(_ int, start second) error {
			through := start.add(p.span) - 1
			// The item is read before its sources, so a stale count loses the write.
			_, err := store.Update(ctx, e.store, p.key(start), func(r *store.Record[tally]) (err error) {
				if p == byMinute {
					r.Expires = start.add(e.cfg.Retention + 3*day).time()
					r.Value, err = e.countSlots(ctx, start, min(through, e.now().second().add(skew)))
				} else {
					r.Value, err = e.sum(ctx, levels[level-1].within(start, through))
				}
				return err
			})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) sum(ctx context.Context, r store.Range) (tally, error) {
	total := tally{}
	return total, store.Each(ctx, e.store, r, func(part store.Record[tally]) error {
		for group, counts := range part.Value {
			total[group] = total[group].Plus(counts)
		}
		return nil
	})
}

func (e *Engine) countSlots(ctx context.Context, from, through second) (tally, error) {
	total := tally{}
	items := slots.Items(ctx, e.store, store.Range{From: from.key(), Through: through.key() + store.Top, Limit: 50})
	for entries, err := range bySecond(items) {
		if err != nil {
			return nil, err
		}
		for _, en := range entries {
			state := en.State
			if !en.Done {
				if en.planned.millis().add(e.cfg.Pace.Overdue) > e.now() && state == "" {
					continue
				}
				state = job.Running
			}
			counts := total[en.Group]
			counts.Count(state, max(en.Fires, 1))
			total[en.Group] = counts
		}
	}
	return total, nil
}

// bySecond turns slots in time order into each second's runs, once each, in the order of their keys.
func bySecond(items iter.Seq2[store.Item, error]) iter.Seq2[[]entry, error] {
	return func(yield func([]entry, error) bool) {
		var entries []entry
		flush := func() bool {
			slices.SortFunc(entries, func(a, b entry) int {
				if order := a.run().compare(b.run()); order != 0 {
					return order
				}
				return b.rank() - a.rank()
			})
			runs := slices.CompactFunc(entries, func(a, b entry) bool { return a.run() == b.run() })
			entries = entries[:0]
			return len(runs) == 0 || yield(runs, nil)
		}
		for item, err := range items {
			var r slotRecord
			if err == nil {
				r, err = store.Decode[slot](item)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if len(entries) > 0 && entries[0].planned != slotID(item.Key.Sort).planned() && !flush() {
				return
			}
			for _, en := range dated(&r) {
				if !en.Done || en.State != "" {
					entries = append(entries, en)
				}
			}
		}
		flush()
	}
}

// rank orders two slots' notes on one run: the higher knows more.
func (en *entry) rank() int {
	if en.Done {
		return 1
	}
	return 0
}

// Report returns the counts of each UTC day from one time to another, oldest first. It trails the runs by up to a tick.
func (e *Engine) Report(ctx context.Context, scope Scope, from, to time.Time) ([]job.DayReport, error) {
	first, last := secondOf(from.UTC().Truncate(day)), secondOf(to.UTC().Truncate(day))
	if first > last || last >= first.add(MaxReportDays*day) {
		return nil, errReportRange.At("from", problem.Args{"from": from.Format(time.DateOnly), "to": to.Format(time.DateOnly)})
	}
	stored, err := store.List[tally](ctx, e.store, byDay.within(first, last))
	if err != nil {
		return nil, err
	}
	tallies := map[second]tally{}
	for _, r := range stored {
		tallies[second(digits(r.Key.Sort))] = r.Value
	}
	var days []job.DayReport
	for start := first; start <= last; start = start.add(day) {
		report := job.DayReport{Day: time.Unix(int64(start), 0).UTC().Format(time.DateOnly), Groups: tally{}}
		maps.Copy(report.Groups, tallies[start])
		maps.DeleteFunc(report.Groups, func(group string, _ job.Counts) bool { return !scope.has(group) })
		for _, counts := range report.Groups {
			report.Counts = report.Plus(counts)
		}
		days = append(days, report)
	}
	return days, nil
}
