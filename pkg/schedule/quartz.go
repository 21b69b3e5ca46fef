package schedule

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// parseEventBridge reads the inside of cron(…): Quartz with no seconds and a required year.
func parseEventBridge(text string) (*Schedule, error) {
	fields := strings.Fields(text)
	if len(fields) != 6 {
		return nil, refuse(errEventBridgeFields, problem.Args{"value": text, "count": strconv.Itoa(len(fields))})
	}
	return parseQuartz(append([]string{"0"}, fields...), false)
}

// parseQuartz reads six or seven fields. With orSpring the ? may be left out, and a date must match both day fields.
func parseQuartz(fields []string, orSpring bool) (*Schedule, error) {
	day, weekday := fields[3], fields[5]
	seconds, secondsErr := secondField.list(fields[0])
	minutes, minutesErr := minuteField.list(fields[1])
	hours, hoursErr := hourField.list(fields[2])
	months, monthsErr := monthField.list(fields[4])
	c := &calendar{seconds: seconds[0], minutes: minutes[0], hours: uint32(hours[0]), months: uint16(months[0] << 1)}
	err := cmp.Or(secondsErr, minutesErr, hoursErr, c.setDays(day), monthsErr,
		checkDayFields(day, weekday, orSpring), c.setWeekdays(weekday))
	if err != nil {
		return nil, err
	}
	if len(fields) == 7 && fields[6] != "*" {
		years, err := yearField.list(fields[6])
		if err != nil {
			return nil, err
		}
		c.years = &years
	}
	return &Schedule{kind: Cron, calendar: c}, nil
}

func checkDayFields(day, weekday string, orSpring bool) error {
	switch {
	case (day == "?") != (weekday == "?"):
		return nil
	case day == "?" || !orSpring:
		return refuse(errDayFields, problem.Args{"day": day, "weekday": weekday})
	}
	for term := range strings.SplitSeq(weekday, ",") {
		// A step with no range runs to the end of the week, on which the dialects differ too.
		span, _, stepped := strings.Cut(term, "/")
		span, _, _ = strings.Cut(span, "#")
		if strings.ContainsAny(span, "0123456789") || strings.EqualFold(span, "L") || stepped && !strings.Contains(span, "-") {
			return refuse(errAmbiguousWeekday, problem.Args{"value": weekday})
		}
	}
	return nil
}

func (c *calendar) setDays(text string) error {
	if text == "?" || text == "*" {
		c.days = everyDay
		return nil
	}
	var plain valueSet
	for term := range strings.SplitSeq(text, ",") {
		if !strings.ContainsAny(term, "LWlw") {
			if err := dayField.addTerm(&plain, term, text); err != nil {
				return err
			}
		} else if !c.addMovingDay(strings.ToUpper(term)) {
			return dayField.refuse(errMonthDay, term)
		}
	}
	c.days = uint32(plain[0] << 1)
	return nil
}

// addMovingDay reads L, L-3, 15W, LW or L-3W.
func (c *calendar) addMovingDay(term string) bool {
	term, nearest := strings.CutSuffix(term, "W")
	if day, ok := dayField.value(term); ok {
		c.nearest |= 1 << day
		return true
	}
	if term == "L" {
		term = "L-0"
	}
	term, last := strings.CutPrefix(term, "L-")
	offset, ok := number(term)
	switch {
	case !last || !ok || offset > 30:
		return false
	case nearest:
		c.nearestFromEnd |= 1 << offset
	default:
		c.daysFromEnd |= 1 << offset
	}
	return true
}

func (c *calendar) setWeekdays(text string) error {
	switch text {
	case "?":
		text = "*"
	case "L", "l":
		text = "SAT" // Quartz: the last day of the week
	}
	if !strings.ContainsAny(text, "#Ll") { // no weekday has an L in its name
		set, err := weekdayField.list(text)
		c.weekdays = uint8(set[0])
		return err
	}
	name, last := strings.CutSuffix(strings.ToUpper(text), "L")
	c.nth = lastOfMonth
	if !last {
		var week string
		name, week, _ = strings.Cut(name, "#")
		n, ok := number(week)
		if !ok || n < 1 || n > 5 {
			return weekdayField.refuse(errNthWeekday, text)
		}
		c.nth = int8(n)
	}
	weekday, ok := weekdayField.value(name)
	if !ok {
		return weekdayField.refuse(errNthWeekday, text)
	}
	c.weekdays = 1 << (weekday - 1)
	return nil
}
