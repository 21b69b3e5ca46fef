package schedule

import (
	"math/bits"
	"time"
)

const (
	secondsPerDay = 24 * 3600

	// The range of the year field.
	minYear = 1970
	maxYear = 2199

	everyHour    = 1<<24 - 1
	everyDay     = 1<<32 - 2
	everyWeekday = 1<<7 - 1

	lastOfMonth = -1 // calendar.nth of "FRIL"
)

// calendar is a cron as bit sets; bit n stands for the value n. It knows nothing of zones.
// Its methods take wall times: a clock reading counted in seconds as if it were UTC.
type calendar struct {
	seconds, minutes uint64
	years            *valueSet // bit 0 is minYear; nil is every year
	hours            uint32
	days             uint32 // 15
	daysFromEnd      uint32 // L-3; L is bit 0
	nearest          uint32 // 15W
	nearestFromEnd   uint32 // L-3W
	months           uint16
	weekdays         uint8 // bit 0 is Sunday
	nth              int8  // the 3 of MON#3, lastOfMonth, or 0 for every week
	eitherDay        bool  // a date needs to match only one of the two day fields
}

// nextBit returns the lowest member of set that is at least from, or 64.
func nextBit(set uint64, from int) int { return bits.TrailingZeros64(set >> from << from) }

func has(set uint64, n int) bool { return set>>n&1 != 0 }

// countBelow returns how many members of set are less than n.
func countBelow(set uint64, n int) int { return bits.OnesCount64(set & (1<<n - 1)) }

func midnight(year int, month time.Month, day int) int64 {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()
}

// nextYear returns the first matching year that is at least year.
func (c *calendar) nextYear(year int) (int, bool) {
	if c.years == nil {
		return year, true
	}
	for year = max(year, minYear); year <= maxYear; year++ {
		if c.years.has(year - minYear) {
			return year, true
		}
	}
	return 0, false
}

// daysIn returns the matching days of one month.
func (c *calendar) daysIn(year int, month time.Month) uint64 {
	if !has(uint64(c.months), int(month)) || c.years != nil && !c.years.has(year-minYear) {
		return 0
	}
	end := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC)
	length := end.Day()
	first := (int(end.Weekday()) + 36 - length) % 7 // the weekday of the 1st
	inMonth := uint64(1)<<(length+1) - 2

	byDate := uint64(c.days) | fromEnd(c.daysFromEnd, length)
	for set := (uint64(c.nearest) | fromEnd(c.nearestFromEnd, length)) & inMonth; set != 0; set &= set - 1 {
		byDate |= 1 << nearestWeekday(bits.TrailingZeros64(set), first, length)
	}

	const sixWeeks = 1 | 1<<7 | 1<<14 | 1<<21 | 1<<28 | 1<<35
	byWeekday := uint64(c.weekdays) * sixWeeks >> first << 1
	switch {
	case c.nth == lastOfMonth:
		byWeekday &= everyWeekday << (length - 6)
	case c.nth > 0:
		byWeekday &= everyWeekday << (7*c.nth - 6)
	}

	if c.eitherDay {
		return (byDate | byWeekday) & inMonth
	}
	return byDate & byWeekday & inMonth
}

// fromEnd turns counts back from the last day into days of the month.
func fromEnd(offsets uint32, length int) uint64 {
	return uint64(bits.Reverse32(offsets) >> (31 - length))
}

// nearestWeekday moves a day off the weekend without leaving the month, whose 1st is on the weekday first.
func nearestWeekday(day, first, length int) int {
	switch weekday := time.Weekday((first + day - 1) % 7); {
	case weekday == time.Saturday && day == 1:
		return 3
	case weekday == time.Saturday:
		return day - 1
	case weekday == time.Sunday && day == length:
		return day - 2
	case weekday == time.Sunday:
		return day + 1
	}
	return day
}

// matchesSomeDate reports whether any day matches. The year field's range holds every layout of a year,
// so a calendar with no years that passes has a match every few decades, and nextWall always ends.
func (c *calendar) matchesSomeDate() bool {
	for year, ok := c.nextYear(minYear); ok && year <= maxYear; year, ok = c.nextYear(year + 1) {
		for month := time.January; month <= time.December; month++ {
			if c.daysIn(year, month) != 0 {
				return true
			}
		}
	}
	return false
}

// nextClock returns the first matching second of the day at or after h:m:s.
func (c *calendar) nextClock(h, m, s int) (int64, bool) {
	hours := uint64(c.hours)
	if has(hours, h) {
		if next := nextBit(c.seconds, s); next < 60 && has(c.minutes, m) {
			return int64(h*3600 + m*60 + next), true
		}
		if next := nextBit(c.minutes, m+1); next < 60 {
			return int64(h*3600 + next*60 + nextBit(c.seconds, 0)), true
		}
	}
	next := nextBit(hours, h+1)
	return int64(next*3600 + nextBit(c.minutes, 0)*60 + nextBit(c.seconds, 0)), next < 24
}

// nextWall returns the first matching wall time at or after from.
func (c *calendar) nextWall(from int64) (int64, bool) {
	t := time.Unix(from, 0).UTC()
	year, month, day := t.Date()
	clock, today := c.nextClock(t.Clock())
	days := c.daysIn(year, month)
	if today && has(days, day) {
		return midnight(year, month, day) + clock, true
	}
	for day = nextBit(days, day+1); day > 31; day = nextBit(c.daysIn(year, month), 1) {
		if month++; month > time.December {
			var ok bool
			if year, ok = c.nextYear(year + 1); !ok {
				return 0, false
			}
			month = time.January
		}
	}
	clock, _ = c.nextClock(0, 0, 0)
	return midnight(year, month, day) + clock, true
}

// countWall returns the number of matching wall times in [from, to).
func (c *calendar) countWall(from, to int64) int {
	if from >= to {
		return 0
	}
	start, end := time.Unix(from, 0).UTC(), time.Unix(to, 0).UTC()
	n := c.earlierInMonth(end) - c.earlierInMonth(start)
	endYear, endMonth, _ := end.Date()
	for year, month, _ := start.Date(); year < endYear || month < endMonth; {
		n += bits.OnesCount64(c.daysIn(year, month)) * c.earlierInDay(24, 0, 0)
		if month++; month > time.December {
			year, month = year+1, time.January
		}
	}
	return n
}

// earlierInMonth counts the matches from the start of t's month up to t, which is left out.
func (c *calendar) earlierInMonth(t time.Time) int {
	year, month, day := t.Date()
	days := c.daysIn(year, month)
	n := countBelow(days, day) * c.earlierInDay(24, 0, 0)
	if has(days, day) {
		n += c.earlierInDay(t.Clock())
	}
	return n
}

// earlierInDay counts the matching times of day before h:m:s.
func (c *calendar) earlierInDay(h, m, s int) int {
	perMinute := bits.OnesCount64(c.seconds)
	n := countBelow(uint64(c.hours), h) * bits.OnesCount64(c.minutes) * perMinute
	if has(uint64(c.hours), h) {
		n += countBelow(c.minutes, m) * perMinute
		if has(c.minutes, m) {
			n += countBelow(c.seconds, s)
		}
	}
	return n
}
