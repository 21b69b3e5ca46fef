package schedule

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// english holds every English phrase of Words.
type english struct{}

func (english) manual() string { return "Only when started by hand" }

func (e english) rate(period time.Duration) string {
	text := e.duration(period)
	if unit, one := strings.CutPrefix(text, "1 "); one && !strings.Contains(unit, " ") {
		text = unit
	}
	return "Every " + text
}

func (e english) delay(period time.Duration) string {
	return e.duration(period) + " after the previous run ends"
}

func (e english) once(local time.Time) string {
	h, m, s := local.Clock()
	return "Once, at " + e.clock(clock{h, m, s}) + local.Format(" on 2 January 2006")
}

func (e english) cron(o outline) string {
	text := e.timeOfDay(o) + e.dates(o)
	switch {
	case o.years.all:
	case o.years.stepped():
		text += " in " + e.steps(o.years, "year", strconv.Itoa)
	default:
		text += " in " + e.list(e.runs(o.years, strconv.Itoa), "and")
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// timeOfDay names the smallest unit that matters and then qualifies it: "at second 5 of every 15th minute".
func (e english) timeOfDay(o outline) string {
	if o.times != nil {
		var times []string
		for _, t := range o.times {
			times = append(times, e.clock(t))
		}
		return "at " + e.list(times, "and")
	}
	units, names := []pattern{o.seconds, o.minutes, o.hours}, []string{"second", "minute", "hour"}
	for units[0].onlyZero() && (len(units) == 3 || o.hours.all || o.hours.cycles) {
		units, names = units[1:], names[1:]
	}
	text, repeats := e.smallestUnit(units[0], names[0])
	for i := 1; i < len(units); i++ {
		p, unit := units[i], names[i]
		window := unit == "hour" && len(p.runs) == 1 && !p.all && (repeats || len(p.values) > 1)
		switch {
		case p.all || window:
			if !repeats {
				text += " of every " + unit
			}
			if window {
				text += fmt.Sprintf(" from %02d:00 through %02d:59", p.runs[0].first, p.runs[0].last)
			}
		case p.cycles:
			text += " of every " + e.ordinal(p.step) + " " + unit
		case p.stepped():
			text += " of " + e.steps(p, unit, strconv.Itoa)
		default:
			text += " of " + e.numbered(p, unit)
		}
		repeats = p.all || p.cycles
	}
	return text
}

// smallestUnit opens the sentence. It reports whether the phrase already runs on through the next larger unit.
func (e english) smallestUnit(p pattern, unit string) (text string, repeats bool) {
	switch {
	case p.all:
		return "every " + unit, true
	case p.cycles:
		return "every " + e.quantity(p.step, unit), true
	case p.stepped():
		return e.steps(p, unit, strconv.Itoa), false
	}
	return "at " + e.numbered(p, unit), false
}

func (e english) dates(o outline) string {
	of, in := " of the month", ""
	if !o.months.all {
		months := e.list(e.runs(o.months, func(n int) string { return time.Month(n).String() }), "and")
		of, in = " of "+months, " in "+months
	}
	switch {
	case o.days.all && o.weekdays.all && o.times != nil:
		return " every day" + in
	case o.days.all && o.weekdays.all:
		return in
	case o.weekdays.all:
		return " on " + e.monthDays(o) + of
	case o.days.all && o.nth != 0:
		return " on " + e.weekdays(o, "and") + of
	case o.days.all:
		return " on " + e.weekdays(o, "and") + in
	case o.eitherDay:
		return " on " + e.monthDays(o) + of + " and on " + e.weekdays(o, "and") + in
	}
	return " on " + e.monthDays(o) + of + " if it falls on " + e.weekdays(o, "or")
}

func (e english) monthDays(o outline) string {
	var parts []string
	if o.days.stepped() {
		parts = append(parts, e.steps(o.days, "day", func(n int) string { return "the " + e.ordinal(n) }))
	} else if parts = e.runs(o.days, e.ordinal); parts != nil {
		parts[0] = "the " + parts[0]
	}
	for _, day := range o.nearest {
		parts = append(parts, "the weekday nearest the "+e.ordinal(day))
	}
	for _, offset := range o.daysFromEnd {
		parts = append(parts, e.dayFromEnd(offset))
	}
	for _, offset := range o.nearestFromEnd {
		if offset == 0 {
			parts = append(parts, "the last weekday")
		} else {
			parts = append(parts, "the weekday nearest "+e.dayFromEnd(offset))
		}
	}
	return e.list(parts, "and")
}

func (e english) dayFromEnd(offset int) string {
	if offset == 0 {
		return "the last day"
	}
	return "the " + e.ordinal(offset+1) + "-to-last day"
}

func (e english) weekdays(o outline, conjunction string) string {
	text := e.list(e.runs(o.weekdays, func(n int) string { return time.Weekday(n % 7).String() }), conjunction)
	switch o.nth {
	case 0:
		return text
	case lastOfMonth:
		return "the last " + text
	}
	return "the " + []string{"first", "second", "third", "fourth", "fifth"}[o.nth-1] + " " + text
}

// steps gives "every 7th minute from 0 through 56".
func (e english) steps(p pattern, unit string, name func(int) string) string {
	return fmt.Sprintf("every %s %s from %s through %s", e.ordinal(p.step), unit, name(p.values[0]), name(p.values[len(p.values)-1]))
}

// numbered gives "minutes 5 and 10 through 20".
func (e english) numbered(p pattern, unit string) string {
	if len(p.values) > 1 {
		unit += "s"
	}
	return unit + " " + e.list(e.runs(p, strconv.Itoa), "and")
}

func (english) runs(p pattern, name func(int) string) []string {
	var parts []string
	for _, r := range p.runs {
		switch r.length {
		case 1:
			parts = append(parts, name(r.first))
		case 2:
			parts = append(parts, name(r.first), name(r.last))
		default:
			parts = append(parts, name(r.first)+" through "+name(r.last))
		}
	}
	return parts
}

func (english) list(parts []string, conjunction string) string {
	last := len(parts) - 1
	if last == 0 {
		return parts[0]
	}
	return strings.Join(parts[:last], ", ") + " " + conjunction + " " + parts[last]
}

func (english) clock(c clock) string {
	if c.second == 0 {
		return fmt.Sprintf("%02d:%02d", c.hour, c.minute)
	}
	return fmt.Sprintf("%02d:%02d:%02d", c.hour, c.minute, c.second)
}

func (e english) duration(d time.Duration) string {
	var parts []string
	seconds := int64(d / time.Second)
	for _, unit := range []string{"day", "hour", "minute", "second"} {
		if n := seconds / unitSeconds[unit]; n > 0 {
			parts = append(parts, e.quantity(int(n), unit))
		}
		seconds %= unitSeconds[unit]
	}
	return e.list(parts, "and")
}

func (english) quantity(n int, unit string) string {
	if n != 1 {
		unit += "s"
	}
	return strconv.Itoa(n) + " " + unit
}

func (english) ordinal(n int) string {
	suffix := "th"
	if n%100/10 != 1 && n%10 >= 1 && n%10 <= 3 {
		suffix = []string{"st", "nd", "rd"}[n%10-1]
	}
	return strconv.Itoa(n) + suffix
}
