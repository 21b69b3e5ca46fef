package main

import (
	"slices"
	"testing"
	"time"
)

func TestJudge(t *testing.T) {
	l := load{jobs: 2, period: 2, start: 100, measured: 102, end: 104}
	const ms = time.Millisecond
	clean := []arrival{{fire{0, 100}, 900 * ms}, {fire{1, 101}, ms}, {fire{0, 102}, 2 * ms}, {fire{1, 103}, 3 * ms}}
	with := func(keep int, more ...arrival) []arrival { return slices.Concat(clean[:keep], more) }
	for _, c := range []struct {
		name     string
		arrivals []arrival
		want     [4]int // missed, doubled, early, unplanned
	}{
		{"every fire once", clean, [4]int{}},
		{"one never comes", with(3), [4]int{1, 0, 0, 0}},
		{"a repeat does not hide a miss", with(3, clean[0]), [4]int{1, 1, 0, 0}},
		{"one is early", with(3, arrival{fire{1, 103}, -ms}), [4]int{0, 0, 1, 0}},
		{"off its phase, and after the end", with(4, arrival{fire{0, 101}, 0}, arrival{fire{0, 104}, 0}), [4]int{0, 0, 0, 2}},
	} {
		r := l.judge(c.arrivals)
		r.Reported = r.Due
		if got := [4]int{r.Missed, r.Doubled, r.Early, r.Unplanned}; got != c.want || r.sound() != (c.want == [4]int{}) {
			t.Errorf("%s: got %v and sound=%v, want %v", c.name, got, r.sound(), c.want)
		}
	}
	if r := l.judge(clean); r.Max != 3 || r.Timed != 2 || r.sound() {
		t.Errorf("got %+v, want the warm-up left out of lateness, and an empty daily report to fail", r)
	}
}

func TestTheJobsAreDueWhenTheLoadSaysSo(t *testing.T) {
	for _, o := range []options{{rate: 2, period: 1}, {rate: 2, period: 5}, {rate: 2, period: 5, burst: true}, {rate: 1, period: 60}} {
		o.duration = 67 * time.Second
		now := time.Unix(1_800_000_003, 0)
		l, fires := newLoad(o, now), 0
		for i, d := range l.definitions("http://127.0.0.1/") {
			calendar, err := d.Calendar(now)
			if err != nil {
				t.Fatal(err)
			}
			for _, planned := range calendar.Upcoming(now, 1000) {
				if fires++; !l.isDue(fire{i, planned.Unix()}) {
					t.Errorf("%+v: job %d fires at %s, which the load does not expect", o, i, planned)
				}
			}
		}
		if want := l.due(l.start); fires != want {
			t.Errorf("%+v: %d fires, want %d", o, fires, want)
		}
	}
}
