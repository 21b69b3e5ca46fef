package schedule_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	"pgregory.net/rapid"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
)

// TestMain sets rapid's defaults; flags on the command line still win.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// model is a Quartz cron as plain lists and a predicate, sharing no code with the package.
type model struct {
	expr                    string
	seconds, minutes, hours []int
	date                    func(time.Time) bool
}

// drawField returns a field's text and the values it stands for.
func drawField(t *rapid.T, low, high int, wrap bool) (string, []int) {
	var terms []string
	var values []int
	for range rapid.IntRange(1, 2).Draw(t, "terms") {
		first, last := rapid.IntRange(low, high).Draw(t, "first"), rapid.IntRange(low, high).Draw(t, "last")
		step := rapid.IntRange(1, high).Draw(t, "step")
		if !wrap && last < first {
			first, last = last, first
		}
		term := fmt.Sprintf("%d-%d/%d", first, last, step)
		switch rapid.IntRange(0, 4).Draw(t, "shape") {
		case 0:
			term, last = fmt.Sprint(first), first
		case 1:
			term, first, last, step = "*", low, high, 1
		case 2:
			term, last = fmt.Sprintf("%d/%d", first, step), high
		case 3:
			term, step = fmt.Sprintf("%d-%d", first, last), 1
		}
		terms = append(terms, term)
		for n, i := first, 0; ; n, i = n+1, i+1 {
			if n > high {
				n = low
			}
			if i%step == 0 {
				values = append(values, n)
			}
			if n == last {
				break
			}
		}
	}
	slices.Sort(values)
	return strings.Join(terms, ","), slices.Compact(values)
}

func monthLength(d time.Time) int { return d.AddDate(0, 1, -d.Day()).Day() }

// isNearestWeekday looks outwards from the target day for a Monday to Friday in the same month.
func isNearestWeekday(d time.Time, target int) bool {
	if target < 1 || target > monthLength(d) {
		return false
	}
	for _, shift := range []int{0, -1, 1, -2, 2} {
		try := d.AddDate(0, 0, target+shift-d.Day())
		if try.Month() == d.Month() && try.Weekday() != time.Saturday && try.Weekday() != time.Sunday {
			return try.Day() == d.Day()
		}
	}
	return false
}

// drawDays returns the two day fields and the dates that they match.
func drawDays(t *rapid.T) (day, weekday string, matches func(time.Time) bool) {
	n, w, nth := rapid.IntRange(0, 30).Draw(t, "n"), rapid.IntRange(1, 7).Draw(t, "weekday"), rapid.IntRange(1, 5).Draw(t, "nth")
	onWeekday := func(d time.Time) bool { return int(d.Weekday())+1 == w }
	switch rapid.IntRange(0, 6).Draw(t, "days") {
	case 0:
		text, days := drawField(t, 1, 31, true)
		return text, "?", func(d time.Time) bool { return slices.Contains(days, d.Day()) }
	case 1:
		text, days := drawField(t, 1, 7, true)
		return "?", text, func(d time.Time) bool { return slices.Contains(days, int(d.Weekday())+1) }
	case 2:
		return fmt.Sprintf("L-%d", n), "?", func(d time.Time) bool { return d.Day() == monthLength(d)-n }
	case 3:
		return fmt.Sprintf("%dW", n+1), "?", func(d time.Time) bool { return isNearestWeekday(d, n+1) }
	case 4:
		return fmt.Sprintf("L-%dW", n), "?", func(d time.Time) bool { return isNearestWeekday(d, monthLength(d)-n) }
	case 5:
		return "?", fmt.Sprintf("%dL", w), func(d time.Time) bool { return onWeekday(d) && d.Day()+7 > monthLength(d) }
	}
	return "?", fmt.Sprintf("%d#%d", w, nth), func(d time.Time) bool { return onWeekday(d) && (d.Day()+6)/7 == nth }
}

// drawModel returns a cron that fires on many days, so that it meets clock changes.
func drawModel(t *rapid.T) model {
	first, second := rapid.IntRange(0, 29).Draw(t, "second"), rapid.IntRange(30, 59).Draw(t, "second")
	minuteText, minutes := drawField(t, 0, 59, true)
	hourText, hours := drawField(t, 0, 23, true)
	weekdayText, weekdays := drawField(t, 1, 7, true)
	return model{
		expr:    fmt.Sprintf("%d,%d %s %s ? * %s", first, second, minuteText, hourText, weekdayText),
		seconds: []int{first, second}, minutes: minutes, hours: hours,
		date: func(d time.Time) bool { return slices.Contains(weekdays, int(d.Weekday())+1) },
	}
}

func (m model) matches(wall time.Time) bool {
	return slices.Contains(m.hours, wall.Hour()) && slices.Contains(m.minutes, wall.Minute()) && m.date(wall)
}

// watch reads the clock once a minute and lists the fires in (after, through].
func (m model) watch(after, through time.Time, loc *time.Location) []time.Time {
	var fires []time.Time
	var latest time.Time // the highest reading so far
	for now := after.Truncate(time.Minute).Add(-3 * time.Hour); !now.After(through); now = now.Add(time.Minute) {
		local := now.In(loc)
		wall := time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC)
		if len(m.hours) < 24 && !latest.IsZero() {
			if !wall.After(latest) {
				continue
			}
			for skipped := latest.Add(time.Minute); skipped.Before(wall); skipped = skipped.Add(time.Minute) {
				if m.matches(skipped) {
					fires = append(fires, now)
				}
			}
		}
		latest = wall
		if m.matches(wall) {
			for _, s := range m.seconds {
				fires = append(fires, now.Add(time.Duration(s)*time.Second))
			}
		}
	}
	return slices.DeleteFunc(slices.Compact(fires), func(f time.Time) bool { return !f.After(after) || f.After(through) })
}

// checkAgainst compares Next and Count over (after, through] with a list made by brute force.
func checkAgainst(t *rapid.T, expr string, s *schedule.Schedule, after, through time.Time, want []time.Time) {
	at := after
	for _, fire := range want {
		if got, ok := s.Next(at); !ok || !got.Equal(fire) {
			t.Fatalf("%q in %v after %v: got %v, want %v", expr, s.Location(), at, got, fire)
		}
		at = fire
	}
	if got, ok := s.Next(at); ok && !got.After(through) {
		t.Fatalf("%q in %v after %v: extra fire %v", expr, s.Location(), at, got)
	}
	if got := s.Count(after, through); got != len(want) {
		t.Fatalf("%q in %v from %v through %v: counted %d, want %d", expr, s.Location(), after, through, got, len(want))
	}
}

var changingZones = []string{newYork, lordHowe, santiago, havana, "Europe/Dublin", "Antarctica/Troll", "Pacific/Chatham", "Africa/Casablanca", "America/Nuuk"}

func drawTime(t *rapid.T) time.Time {
	return time.Date(rapid.IntRange(2020, 2060).Draw(t, "year"), 1, rapid.IntRange(1, 366).Draw(t, "day"),
		0, 0, rapid.IntRange(0, 86399).Draw(t, "second"), 0, time.UTC)
}

func TestClockChangesMatchBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t)
		s, err := schedule.Parse(m.expr, rapid.SampledFrom(changingZones).Draw(t, "zone"))
		if err != nil {
			t.Fatal(err)
		}
		change := drawTime(t)
		if _, end := change.In(s.Location()).ZoneBounds(); !end.IsZero() {
			change = end.UTC()
		}
		after := change.Add(-time.Duration(rapid.IntRange(-2*3600, 26*3600).Draw(t, "lead")) * time.Second)
		through := change.Add(time.Duration(rapid.IntRange(0, 26*3600).Draw(t, "tail")) * time.Second)
		checkAgainst(t, m.expr, s, after, through, m.watch(after, through, s.Location()))
	})
}

func TestDatesMatchBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		day, weekday, matches := drawDays(t)
		monthText, months := drawField(t, 1, 12, true)
		year := rapid.IntRange(1971, 2190).Draw(t, "year")
		expr := fmt.Sprintf("0 0 12 %s %s %s %d,%d", day, monthText, weekday, year, year+2)
		var want []time.Time
		after, through := time.Date(year-1, 6, 1, 12, 0, 0, 0, time.UTC), time.Date(year+3, 6, 1, 0, 0, 0, 0, time.UTC)
		for d := after; d.Before(through); d = d.Add(24 * time.Hour) {
			if (d.Year() == year || d.Year() == year+2) && slices.Contains(months, int(d.Month())) && matches(d) {
				want = append(want, d)
			}
		}
		s, err := schedule.Parse(expr, "")
		if want == nil && schedule.ErrNeverFires.Matches(err) {
			return
		}
		if want == nil || err != nil {
			t.Fatalf("%q has %d fires, but Parse returned %v", expr, len(want), err)
		}
		checkAgainst(t, expr, s, after, through, want)
	})
}

func TestUnixAgreesWithRobfigInUTC(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var fields []string
		for _, r := range [][2]int{{0, 59}, {0, 23}, {1, 28}, {1, 12}, {0, 6}} {
			text, _ := drawField(t, r[0], r[1], false)
			fields = append(fields, text)
		}
		expr, after := strings.Join(fields, " "), drawTime(t)
		ours, err := schedule.Parse(expr, "")
		theirs, theirErr := cron.ParseStandard("TZ=UTC " + expr)
		if err := errors.Join(err, theirErr); err != nil {
			t.Fatal(err)
		}
		if got, _ := ours.Next(after); !got.Equal(theirs.Next(after)) {
			t.Fatalf("%q after %v: got %v, want %v", expr, after, got, theirs.Next(after))
		}
	})
}

// Whatever is typed, Parse gives a problem or a schedule that keeps the laws of Next and Count.
func TestLawsHoldForAnyInput(t *testing.T) {
	valid := []string{
		"* * * * * ?", "0 30 2 L,1W 1-6 ? 2030/3", "0 0 1 ? * MON#2", "0 0 0 13 * FRI", "*/5 1-3 1 * 5-7", "cron(0 2 ? * 1L *)",
		"@daily", "@every 7h", "rate(5 minutes)", "@delay 1s", "at(2040-03-11T02:30:00)", "2040-01-01T00:00:00Z",
	}
	pieces := []string{"", "0", "1", "7", "31", "*", "?", ",", "-", "/", "#", "L", "W", " ", "(", ")", "@", "TZ=", "SUN", "99999999999999999999", "\xff"}
	rapid.Check(t, func(t *rapid.T) {
		expr := rapid.SampledFrom(valid).Draw(t, "expr")
		for range rapid.IntRange(0, 2).Draw(t, "edits") {
			i := rapid.IntRange(0, len(expr)).Draw(t, "at")
			j := min(len(expr), i+rapid.IntRange(0, 1).Draw(t, "cut"))
			expr = expr[:i] + rapid.SampledFrom(pieces).Draw(t, "piece") + expr[j:]
		}
		s, err := schedule.Parse(expr, rapid.SampledFrom(changingZones).Draw(t, "zone"))
		if err != nil {
			if p, ok := errors.AsType[*problem.Error](err); !ok || p.Field != "schedule" || p.Fix == "" {
				t.Fatalf("%q: unhelpful error %#v", expr, err)
			}
			return
		}
		if s.Words() == "" {
			t.Fatalf("%q has no words", expr)
		}
		s = s.From(drawTime(t))
		after := drawTime(t).Add(time.Duration(rapid.IntRange(0, 1e9-1).Draw(t, "nanos")))
		next, ok := s.Next(after)
		if !ok {
			if n := s.Count(after, after.AddDate(50, 0, 0)); n != 0 {
				t.Fatalf("%q has ended at %v, yet counts %d", expr, after, n)
			}
			return
		}
		if !next.After(after) || next.Nanosecond() != 0 || next.Location() != time.UTC {
			t.Fatalf("%q after %v: %v is not a later whole second in UTC", expr, after, next)
		}
		if again, _ := s.Next(next.Add(-1)); !again.Equal(next) {
			t.Fatalf("%q: %v seen from afar is %v from close by", expr, next, again)
		}
		end := next.AddDate(0, 0, rapid.IntRange(0, 800).Draw(t, "days"))
		if whole, rest := s.Count(after, end), s.Count(next, end); whole != 1+rest {
			t.Fatalf("%q from %v through %v: counts %d, but %d after the first fire", expr, after, end, whole, rest)
		}
	})
}
