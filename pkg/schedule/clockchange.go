package schedule

import (
	"math"
	"time"
)

// maxShift is longer than any clock change; the largest, across the date line, was a day.
const maxShift = 2 * secondsPerDay

// era is a stretch [start, end) of Unix seconds in which a zone keeps one offset.
type era struct {
	start, end, offset int64
	stopped            int64 // what the previous era's clock read at start
}

// eraAt returns the era that holds t. One that began over maxShift earlier is cut to start there.
// It walks forward, since the start from ZoneBounds is wrong at some zones' last listed change.
func eraAt(t int64, loc *time.Location) era {
	e := era{end: t - maxShift}
	for e.end <= t {
		local := time.Unix(e.end, 0).In(loc)
		_, offset := local.Zone()
		e = era{start: e.end, end: math.MaxInt64, offset: int64(offset), stopped: e.end + e.offset}
		if _, end := local.ZoneBounds(); !end.IsZero() {
			e.end = end.Unix()
		}
		// Past a zone's listed changes Go ends each year after 365 days, a day short in a leap year.
		if e.end <= e.start {
			e.end += secondsPerDay
		}
	}
	return e
}

// owedFrom returns the earliest wall time that can fire at or after the instant t of era e.
//
// This is the clock-change rule. A job for every hour takes the clock as it reads. Any other job carries on
// from where the old clock stopped: it owes the times that a gap jumped over, and not those that repeat.
func (c *calendar) owedFrom(t int64, e era) int64 {
	switch {
	case c.hours == everyHour:
		return t + e.offset
	case t == e.start:
		return e.stopped
	}
	return max(t+e.offset, e.stopped)
}

// next returns the first fire at or after the instant t.
func (c *calendar) next(t int64, loc *time.Location) (int64, bool) {
	for {
		e := eraAt(t, loc)
		wall, ok := c.nextWall(c.owedFrom(t, e))
		fire := max(wall-e.offset, t) // a time in a gap fires at its end
		switch {
		case ok && fire < e.end:
			return fire, true
		case t+maxShift > e.end:
			t = e.end // the clock may go back to times that were not searched
		case ok:
			t = max(e.end, fire-maxShift)
		default:
			return 0, false
		}
	}
}

// count returns the number of fires in the instants [t, to).
func (c *calendar) count(t, to int64, loc *time.Location) int {
	n := 0
	for t < to {
		e := eraAt(t, loc)
		from, now, end := c.owedFrom(t, e), t+e.offset, min(e.end, to)
		if from < now {
			// The times in a gap share one fire with the time that ends it.
			n += min(1, c.countWall(from, now+1))
			from = now + 1
		}
		n += c.countWall(from, end+e.offset)
		t = end
	}
	return n
}

// firstReading returns the first instant at which the clock of loc reads wall or later.
func firstReading(wall int64, loc *time.Location) int64 {
	t := wall - maxShift
	for {
		e := eraAt(t, loc)
		if at := wall - e.offset; at < e.end {
			return max(at, t)
		}
		t = e.end
	}
}
