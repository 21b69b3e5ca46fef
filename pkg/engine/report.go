package engine

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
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
		err := fanout.Each(width, starts, func(_ int, start second) error {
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
				if (!en.Done || en.State != "") && !en.run().isShard() {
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

func importedKey(day string) store.Key { return store.Key{Partition: "report#imported", Sort: day} }

// ImportReport keeps another scheduler's counts for a day, in place of any given before. They belong to no group.
func (e *Engine) ImportReport(ctx context.Context, day string, counts job.Counts) error {
	if _, err := time.Parse(time.DateOnly, day); err != nil {
		return errReportRange.At("day", problem.Args{"from": day, "to": day})
	}
	return store.Save(ctx, e.store, &store.Record[job.Counts]{Meta: store.Meta{Key: importedKey(day), Version: store.Any}, Value: counts})
}

// Report returns the counts of each day from one time to another, oldest first. It trails the runs by up to a tick.
// Days are those of from's location, to the nearest hour.
func (e *Engine) Report(ctx context.Context, scope Scope, from, to time.Time) ([]job.DayReport, error) {
	zone := from.Location()
	year, month, date := from.Date()
	dayOf := func(t time.Time) string { return t.In(zone).Format(time.DateOnly) }
	midnight := func(n int) time.Time { return time.Date(year, month, date+n, 0, 0, 0, 0, zone) }
	if to.Before(midnight(0)) || !to.Before(midnight(MaxReportDays)) {
		return nil, errReportRange.At("from", problem.Args{"from": dayOf(from), "to": dayOf(to)})
	}
	var days []job.DayReport
	place := map[string]int{}
	for n := 0; !midnight(n).After(to); n++ {
		name := dayOf(midnight(n).Add(12 * time.Hour))
		place[name], days = n, append(days, job.DayReport{Day: name, Groups: tally{}})
	}

	parts := byHour
	if zone == time.UTC {
		parts = byDay
	}
	err := store.Each(ctx, e.store, parts.within(secondOf(midnight(0)), secondOf(midnight(len(days)))-1), func(r store.Record[tally]) error {
		report := &days[place[dayOf(second(digits(r.Key.Sort)).time())]]
		for group, counts := range r.Value {
			if scope.has(group) {
				report.Counts, report.Groups[group] = report.Plus(counts), report.Groups[group].Plus(counts)
			}
		}
		return nil
	})
	if err != nil || !scope.All {
		return days, err
	}
	imported := store.Range{Partition: importedKey("").Partition, From: days[0].Day, Through: days[len(days)-1].Day, Limit: MaxReportDays + 1}
	return days, store.Each(ctx, e.store, imported, func(r store.Record[job.Counts]) error {
		report := &days[place[r.Key.Sort]]
		report.Counts = report.Plus(r.Value)
		return nil
	})
}
