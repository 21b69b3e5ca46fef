package schedule

import "time"

// language words a schedule. Each is one file, free to order a sentence as it likes;
// the patterns that they all look for are found here.
type language interface {
	manual() string
	cron(o outline) string
	rate(period time.Duration) string
	delay(period time.Duration) string
	once(local time.Time) string
}

func (s *Schedule) describe(l language) string {
	switch s.kind {
	case Cron:
		return l.cron(s.calendar.outline())
	case Rate:
		return l.rate(s.Period())
	case Delay:
		return l.delay(s.Period())
	case Once:
		return l.once(time.Unix(s.first, 0).In(s.loc))
	}
	return l.manual()
}

// maxListed is how many times of day, or evenly spaced values, are named one by one.
const maxListed = 4

// outline is a calendar as the patterns that a person would name.
type outline struct {
	times                   []clock // every time of day, if there are few
	seconds, minutes, hours pattern
	days, months, years     pattern
	weekdays                pattern // 1 is Monday and 7 is Sunday

	daysFromEnd, nearest, nearestFromEnd []int
	nth                                  int
	eitherDay                            bool
}

type clock struct{ hour, minute, second int }

// pattern is the values of one field.
type pattern struct {
	values []int
	all    bool
	step   int   // the distance between the values if it is constant and over 1, else 0
	cycles bool  // the step starts at the field's minimum and also holds from the last value round to the first
	runs   []run // neighbouring values; one may wrap round
}

type run struct{ first, last, length int }

func (p pattern) onlyZero() bool { return len(p.values) == 1 && p.values[0] == 0 }

// stepped reports whether the values are better given by their step than as a list.
func (p pattern) stepped() bool { return p.step > 0 && len(p.values) > maxListed }

func (c *calendar) outline() outline {
	o := outline{
		seconds:        secondField.pattern(members(c.seconds)),
		minutes:        minuteField.pattern(members(c.minutes)),
		hours:          hourField.pattern(members(uint64(c.hours))),
		days:           dayField.pattern(members(uint64(c.days))),
		months:         monthField.pattern(members(uint64(c.months))),
		weekdays:       weekdayField.pattern(members(uint64(c.weekdays&^1 | c.weekdays&1<<7))),
		years:          pattern{all: true},
		daysFromEnd:    members(uint64(c.daysFromEnd)),
		nearest:        members(uint64(c.nearest)),
		nearestFromEnd: members(uint64(c.nearestFromEnd)),
		nth:            int(c.nth),
		eitherDay:      c.eitherDay,
	}
	if c.years != nil {
		var years []int
		for year, ok := c.nextYear(minYear); ok; year, ok = c.nextYear(year + 1) {
			years = append(years, year)
		}
		o.years = yearField.pattern(years)
	}
	if c.earlierInDay(24, 0, 0) <= maxListed {
		for _, h := range o.hours.values {
			for _, m := range o.minutes.values {
				for _, s := range o.seconds.values {
					o.times = append(o.times, clock{h, m, s})
				}
			}
		}
	}
	return o
}

func members(set uint64) []int {
	var values []int
	for n := nextBit(set, 0); n < 64; n = nextBit(set, n+1) {
		values = append(values, n)
	}
	return values
}

func (f *field) pattern(values []int) pattern {
	p := pattern{values: values, all: len(values) == f.size()}
	if len(values) > 1 && values[1]-values[0] > 1 {
		p.step = values[1] - values[0]
	}
	for i, n := range values {
		if i > 0 && n-values[i-1] != p.step {
			p.step = 0
		}
		if i == 0 || n-values[i-1] > 1 {
			p.runs = append(p.runs, run{first: n})
		}
		r := &p.runs[len(p.runs)-1]
		r.last, r.length = n, r.length+1
	}
	p.cycles = p.step*len(values) == f.size() && values[0] == f.min

	// Hours and weekdays read well across their ends: "22:00 through 02:59", "Friday through Monday".
	if end := len(p.runs) - 1; end > 0 && (f == &hourField || f == &weekdayField) {
		head, tail := p.runs[0], p.runs[end]
		if head.first == f.min && tail.last == f.max {
			p.runs[end] = run{tail.first, head.last, tail.length + head.length}
			p.runs = p.runs[1:]
		}
	}
	return p
}
