package schedule_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
)

const (
	newYork  = "America/New_York"
	lordHowe = "Australia/Lord_Howe"
	santiago = "America/Santiago"
	havana   = "America/Havana"
)

func parse(t testing.TB, expr, zone string) *schedule.Schedule {
	t.Helper()
	s, err := schedule.Parse(expr, zone)
	if err != nil {
		t.Fatalf("Parse(%q, %q): %v", expr, zone, err)
	}
	return s
}

// utc reads a date, with as much of the time as the row needs.
func utc(t testing.TB, text string) time.Time {
	t.Helper()
	const full = "0000-00-00T00:00:00"
	at, err := time.Parse("2006-01-02T15:04:05", text+full[min(len(text), len(full)):])
	if err != nil {
		t.Fatal(err)
	}
	return at
}

// fireRow lists successive fires in UTC. A final "end" says that none follows.
type fireRow struct{ name, expr, zone, after, want string }

func checkFires(t *testing.T, rows []fireRow) {
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			s := parse(t, row.expr, row.zone)
			start := utc(t, row.after)
			at := start
			for i, text := range strings.Fields(row.want) {
				got, ok := s.Next(at)
				if text == "end" {
					if ok {
						t.Fatalf("%q after %v: got %v, want no fire", row.expr, at, got)
					}
					return
				}
				if want := utc(t, text); !ok || !got.Equal(want) {
					t.Fatalf("%q after %v: got %v, %v, want %v", row.expr, at, got, ok, want)
				}
				if n := s.Count(start, got); n != i+1 {
					t.Errorf("%q through %v: counted %d, want %d", row.expr, got, n, i+1)
				}
				at = got
			}
		})
	}
}

func TestQuartz(t *testing.T) {
	checkFires(t, []fireRow{
		{"a fraction is dropped", "*/5 * * * * ?", "", "2027-01-01T00:00:04.999", "2027-01-01T00:00:05 2027-01-01T00:00:10"},
		{"day 2 is Monday", "0 0 9 ? * 2", "", "2027-01-01", "2027-01-04T09 2027-01-11T09"},
		{"hours are local", "0 30 0 * * ?", "Asia/Shanghai", "2027-01-01", "2027-01-01T16:30"},
		{"case and spacing do not matter", " 0\t0  9 ? jan Monday ", "", "2027-01-01", "2027-01-04T09"},
		{"a step restarts each hour", "0 /25 * * * ?", "", "2027-01-01T00:30", "2027-01-01T00:50 2027-01-01T01"},
		{"a step counts across the wrap", "0 0 21-4/3 * * ?", "", "2027-01-01T12", "2027-01-01T21 2027-01-02 2027-01-02T03 2027-01-02T21"},
		{"days wrap as a cycle of 31", "0 0 0 30-3/2 * ?", "", "2027-04-29", "2027-04-30 2027-05-01 2027-05-03 2027-05-30"},
		{"weekdays wrap", "0 0 0 ? * SAT-MON", "", "2027-01-01", "2027-01-02 2027-01-03 2027-01-04 2027-01-09"},
		{"a step after a name counts", "0 0 0 1 FEB/5 ?", "", "2027-01-01", "2027-02-01 2027-07-01 2027-12-01 2028-02-01"},
		{"last day", "0 0 0 L * ?", "", "2028-01-31", "2028-02-29 2028-03-31 2028-04-30"},
		{"L-30 skips short months", "0 0 0 L-30 * ?", "", "2027-01-01", "2027-03-01 2027-05-01"},
		{"L and W join a list", "0 0 0 5,16W,L * ?", "", "2027-01-01", "2027-01-05 2027-01-15 2027-01-31"},
		{"a Saturday 1st moves to the 3rd", "0 0 0 1W * ?", "", "2027-04-02", "2027-05-03"},
		{"a Sunday month end moves to Friday", "0 0 0 LW * ?", "", "2027-01-01", "2027-01-29 2027-02-26 2027-03-31"},
		{"31W skips short months", "0 0 0 31W * ?", "", "2027-04-01", "2027-05-31 2027-07-30"},
		{"last Friday", "0 0 0 ? * 6L", "", "2027-01-01", "2027-01-29 2027-02-26"},
		{"a bare L is Saturday", "0 0 0 ? * L", "", "2027-01-01", "2027-01-02 2027-01-09"},
		{"a fifth Monday skips months", "0 0 0 ? * MON#5", "", "2027-01-01", "2027-03-29 2027-05-31"},
		{"2100 is no leap year", "0 0 0 29 2 ?", "", "2096-03-01", "2104-02-29"},
		{"a date decades apart", "0 0 0 ? 2 MON#5", newYork, "2017-01-01", "2044-02-29T05 2072-02-29T05 2112-02-29T05"},
		{"years end it", "0 0 0 1 1 ? 2030-2034/4,2199", "", "2027-01-01", "2030-01-01 2034-01-01 2199-01-01 end"},
		{"a past year parses", "0 0 0 * * ? 2001", newYork, "2027-01-01", "end"},
		{"the zero time comes before all", "0 0 0 1 1 ? 1970", "", "0001-01-01", "1970-01-01 end"},
		{"nothing follows 9999", "* * * * * ?", "", "9999-12-31T23:59:58", "9999-12-31T23:59:59 end"},
	})
}

func TestOtherDialects(t *testing.T) {
	checkFires(t, []fireRow{
		{"Spring needs no question mark", "0 0 9 * * MON-FRI", "", "2027-01-01T10", "2027-01-04T09"},
		{"Spring needs both days", "0 0 0 13 * FRI", "", "2027-01-01", "2027-08-13 2028-10-13"},
		{"Spring's nth weekday", "0 0 0 * * FRI#2", "", "2027-01-01", "2027-01-08"},
		{"Unix day 1 is Monday", "0 9 * * 1", "", "2027-01-01", "2027-01-04T09"},
		{"Unix takes either day", "0 0 13 * FRI", "", "2027-01-02", "2027-01-08 2027-01-13 2027-01-15"},
		{"a stepped star restricts the day", "0 0 */10 * FRI", "", "2027-01-02", "2027-01-08 2027-01-11"},
		{"either day rescues 30 February", "0 0 30 2 MON", "", "2027-01-01", "2027-02-01"},
		{"Unix day 7 is Sunday", "0 0 * * 7", "", "2027-01-01", "2027-01-03 2027-01-10"},
		{"a range can end on 7", "0 0 * * 6-7", "", "2027-01-01", "2027-01-02 2027-01-03 2027-01-09"},
		{"a range can end on SUN", "0 0 * * sat-sun", "", "2027-01-01", "2027-01-02 2027-01-03 2027-01-09"},
		{"a step can land on 7", "0 0 * * 1-7/3", "", "2027-01-01", "2027-01-03 2027-01-04 2027-01-07 2027-01-10"},
		{"a step can pass 7", "0 0 * * 2-7/3", "", "2027-01-01", "2027-01-05 2027-01-08 2027-01-12"},
		{"crontab's */60 is hourly", "*/60 * * * *", "", "2027-01-01", "2027-01-01T01 2027-01-01T02"},
		{"@daily is local", "@daily", newYork, "2027-01-01", "2027-01-01T05"},
		{"@weekly is Sunday", "@Weekly", "", "2027-01-01", "2027-01-03"},
		{"EventBridge starts at minutes", "cron(15 10 ? * 6L 2027)", "", "2027-12-01", "2027-12-31T10:15 end"},
		{"a rate with no anchor", "@every 90s", "", "2027-01-01T00:00:00.7", "2027-01-01T00:01:30 2027-01-01T00:03"},
		{"at is local", "at(2027-01-04T09:00:00)", newYork, "2027-01-01", "2027-01-04T14 end"},
		{"an offset beats the zone", "2027-01-04T09:00:00+08:00", newYork, "2027-01-01", "2027-01-04T01 end"},
		{"a one-shot is never early", "2027-01-04T09:00:00.250Z", "", "2027-01-01", "2027-01-04T09:00:01 end"},
		{"a past one-shot parses", "at(2001-01-01T00:00:00)", "", "2027-01-01", "end"},
		{"manual never fires", "manual", "", "2027-01-01", "end"},
		{"a delay is left to the engine", "@delay 30s", "", "2027-01-01", "end"},
	})
}

func TestClockChanges(t *testing.T) {
	checkFires(t, []fireRow{
		{"a gap fires at its end", "0 30 2 * * ?", newYork, "2027-03-13T12", "2027-03-14T07 2027-03-15T06:30"},
		{"from the last second before a gap", "0 30 2 * * ?", newYork, "2027-03-14T06:59:59", "2027-03-14T07"},
		{"a gap months away", "0 30 2 14 3 ? 2027", newYork, "2025-01-01", "2027-03-14T07 end"},
		{"times in a gap share one fire", "0 */30 2,3 * * ?", newYork, "2027-03-14", "2027-03-14T07 2027-03-14T07:30 2027-03-15T06"},
		{"an overlap fires on the first pass", "0 30 1 * * ?", newYork, "2027-11-07", "2027-11-07T05:30 2027-11-08T06:30"},
		{"from inside the second pass", "0 30 1 * * ?", newYork, "2027-11-07T06:10", "2027-11-08T06:30"},
		{"Unix in a gap", "30 2 * * *", newYork, "2027-03-14", "2027-03-14T07"},
		{"Unix in an overlap", "30 1 * * *", newYork, "2027-11-07", "2027-11-07T05:30 2027-11-08T06:30"},
		{"hourly does not bunch", "0 30 * * * ?", newYork, "2027-03-14T06", "2027-03-14T06:30 2027-03-14T07:30"},
		{"hourly is not silent", "30 0-23 * * *", newYork, "2027-11-07T05", "2027-11-07T05:30 2027-11-07T06:30 2027-11-07T07:30"},
		{"every second runs straight on", "* * * * * ?", newYork, "2027-11-07T05:59:58", "2027-11-07T05:59:59 2027-11-07T06"},
		{"a half-hour gap", "0 15 2 * * ?", lordHowe, "2027-10-02", "2027-10-02T15:30 2027-10-03T15:15"},
		{"a half-hour overlap", "0 45 1 * * ?", lordHowe, "2027-04-03", "2027-04-03T14:45 2027-04-04T15:15"},
		{"half-hourly in a half-hour overlap", "0 15,45 * * * ?", lordHowe, "2027-04-03T14:30", "2027-04-03T14:45 2027-04-03T15:15 2027-04-03T15:45"},
		{"a missing midnight", "@daily", santiago, "2024-09-07T12", "2024-09-08T04 2024-09-09T03"},
		{"a repeated midnight", "@daily", havana, "2024-11-02T12", "2024-11-03T04 2024-11-04T05"},
		{"the last hour of a schedule repeats", "0 30 * 6 4 ? 2024", santiago, "2024-04-07T02", "2024-04-07T02:30 2024-04-07T03:30 end"},
		{"a missing day", "0 0 9 * * ?", "Pacific/Apia", "2011-12-29T20", "2011-12-30T10 2011-12-30T19"},
		{"the last day of a far leap year", "0 0 12 * * ?", newYork, "2040-12-30", "2040-12-30T17 2040-12-31T17 2041-01-01T17"},
		{"a zone's last listed change", "0 30 1 * * ?", "America/Metlakatla", "2019-01-20", "2019-01-20T09:30 2019-01-21T10:30"},
		{"at in a gap", "at(2027-03-14T02:30:00)", newYork, "2027-01-01", "2027-03-14T07 end"},
		{"at in an overlap", "at(2027-11-07T01:30:00)", newYork, "2027-01-01", "2027-11-07T05:30 end"},
		{"at in an overlap east of Greenwich", "at(2027-10-31T02:30:00)", "Europe/Berlin", "2027-01-01", "2027-10-31T00:30 end"},
		{"a rate keeps to real time", "rate(1 day)", newYork, "2027-03-13T12", "2027-03-14T12"},
	})
}

func TestKindAndPeriod(t *testing.T) {
	for _, row := range []struct {
		expr   string
		kind   schedule.Kind
		period time.Duration
	}{
		{"", schedule.Manual, 0},
		{"@hourly", schedule.Cron, 0},
		{"at(2027-01-04T09:00:00)", schedule.Once, 0},
		{"@every 1h30m", schedule.Rate, 90 * time.Minute},
		{"rate(1 second)", schedule.Rate, time.Second},
		{"RATE( 2 Days )", schedule.Rate, 48 * time.Hour},
		{"delay(30 seconds)", schedule.Delay, 30 * time.Second},
		{"@delay 2m", schedule.Delay, 2 * time.Minute},
	} {
		s := parse(t, row.expr, newYork)
		if s.Kind() != row.kind || s.Period() != row.period || s.Location().String() != newYork {
			t.Errorf("%q: got %v, %v, %v, want %v, %v", row.expr, s.Kind(), s.Period(), s.Location(), row.kind, row.period)
		}
	}
}

func TestFrom(t *testing.T) {
	rate := parse(t, "@every 7s", "")
	anchored := rate.From(utc(t, "2027-01-01T12:00:00.9"))
	for _, row := range []struct {
		name        string
		s           *schedule.Schedule
		after, want string
	}{
		{"the anchor is the first fire", anchored, "2020-01-01", "2027-01-01T12"},
		{"the next is a period on", anchored, "2027-01-01T12", "2027-01-01T12:00:07"},
		{"a late call stays on the grid", anchored, "2027-01-01T12:01", "2027-01-01T12:01:03"},
		{"the original is unchanged", rate, "2020-01-01", "2020-01-01T00:00:07"},
		{"the zero time is no anchor", rate.From(time.Time{}), "2020-01-01", "2020-01-01T00:00:07"},
		{"a one-shot ignores it", parse(t, "2026-01-01T00:00:00Z", "").From(utc(t, "2027-01-01")), "2020-01-01", "2026-01-01"},
	} {
		if got, _ := row.s.Next(utc(t, row.after)); !got.Equal(utc(t, row.want)) {
			t.Errorf("%s: got %v, want %s", row.name, got, row.want)
		}
	}
}

func TestCountLongSpans(t *testing.T) {
	for _, row := range []struct {
		expr, after, through string
		want                 int
	}{
		{"* * * * * ?", "2027-03-01", "2027-04-01", 31 * 86400},
		{"* * * * * ?", "2000-01-01", "2050-01-01", 18263 * 86400},
		{"* * 1 * * ?", "2027-11-01", "2027-12-01", 30 * 3600},
		{"* * 2 * * ?", "2027-03-01", "2027-04-01", 30*3600 + 1},
		{"0 0 12 29 2 ?", "2001-01-01", "2401-01-01", 97},
		{"@every 1s", "2027-01-01", "2027-01-02", 86400},
		{"* * * * * ?", "2027-01-02", "2027-01-01", 0},
	} {
		if got := parse(t, row.expr, newYork).Count(utc(t, row.after), utc(t, row.through)); got != row.want {
			t.Errorf("%q from %s through %s: got %d, want %d", row.expr, row.after, row.through, got, row.want)
		}
	}
}

var common = []struct{ name, expr, zone string }{
	{"second", "* * * * * ?", ""},
	{"minutes", "*/5 * * * *", "Asia/Shanghai"},
	{"weekdays", "0 0 9 ? * MON-FRI", newYork},
	{"monthly", "0 0 0 LW * ?", "Europe/Berlin"},
	{"rate", "@every 90s", ""},
}

func TestNextDoesNotAllocate(t *testing.T) {
	after := utc(t, "2040-03-10T12")
	for _, row := range common {
		s := parse(t, row.expr, row.zone)
		if n := testing.AllocsPerRun(10, func() { s.Next(after) }); n != 0 {
			t.Errorf("%q: %v allocations", row.expr, n)
		}
	}
}

func BenchmarkNext(b *testing.B) {
	var starts []time.Time
	for _, at := range []string{"2027-01-04T08", "2027-03-13T12", "2027-07-20T23:59:59", "2027-10-01"} {
		starts = append(starts, utc(b, at))
	}
	for _, row := range common {
		b.Run(row.name, func(b *testing.B) {
			s := parse(b, row.expr, row.zone)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				s.Next(starts[i%len(starts)])
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	for _, row := range common {
		b.Run(row.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := schedule.Parse(row.expr, row.zone); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCountMonthOfSeconds(b *testing.B) {
	s, after, through := parse(b, "* * * * * ?", newYork), utc(b, "2027-03-01"), utc(b, "2027-04-01")
	for b.Loop() {
		s.Count(after, through)
	}
}

func ExampleParse() {
	s, err := schedule.Parse("0 30 2 * * ?", "America/New_York")
	if err != nil {
		panic(err)
	}
	next, _ := s.Next(time.Date(2027, time.March, 14, 0, 0, 0, 0, time.UTC))
	fmt.Println(s.Words())
	fmt.Println(next.In(s.Location()))
	// Output:
	// At 02:30 every day
	// 2027-03-14 03:00:00 -0400 EDT
}
