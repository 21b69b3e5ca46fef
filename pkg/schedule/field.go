package schedule

import (
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// field is one position of a cron.
type field struct {
	name     string
	allowed  string // the values, for error messages
	min, max int
	names    []string // of the values from min up; the first three letters are enough
}

var (
	secondField  = field{name: "second", allowed: "0-59", max: 59}
	minuteField  = field{name: "minute", allowed: "0-59", max: 59}
	hourField    = field{name: "hour", allowed: "0-23", max: 23}
	dayField     = field{name: "day of month", allowed: "1-31", min: 1, max: 31}
	monthField   = field{name: "month", allowed: "1-12 or JAN-DEC", min: 1, max: 12, names: monthNames}
	weekdayField = field{name: "day of week", allowed: "1-7 (1 = Sunday) or SUN-SAT", min: 1, max: 7, names: weekdayNames}
	yearField    = field{name: "year", allowed: "1970-2199", min: minYear, max: maxYear}

	unixWeekdayField = field{name: "day of week", allowed: "0-7 (0 and 7 = Sunday) or SUN-SAT", max: 6, names: weekdayNames}

	monthNames   = strings.Fields("JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER")
	weekdayNames = strings.Fields("SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY")
)

// valueSet holds values of one field; bit 0 is the field's minimum. Only years need more than one word.
type valueSet [4]uint64

func (v *valueSet) add(n int) { v[n/64] |= 1 << (n % 64) }

func (v *valueSet) has(n int) bool { return n >= 0 && n < 64*len(v) && has(v[n/64], n%64) }

// number reads plain digits, with no sign.
func number(text string) (int, bool) {
	if text == "" || text[0] < '0' || text[0] > '9' {
		return 0, false
	}
	n, err := strconv.Atoi(text)
	return n, err == nil
}

func (f *field) size() int { return f.max - f.min + 1 }

// value reads one number or name.
func (f *field) value(text string) (int, bool) {
	if n, ok := number(text); ok {
		return n, f.min <= n && n <= f.max
	}
	for i, name := range f.names {
		if strings.EqualFold(text, name[:3]) || strings.EqualFold(text, name) {
			return f.min + i, true
		}
	}
	return 0, false
}

// list reads a Quartz list of values, ranges and steps.
func (f *field) list(text string) (valueSet, error) {
	var set valueSet
	for term := range strings.SplitSeq(text, ",") {
		if err := f.addTerm(&set, term, text); err != nil {
			return set, err
		}
	}
	return set, nil
}

// addTerm adds one item of list to set.
func (f *field) addTerm(set *valueSet, term, list string) error {
	if term == "" {
		return f.refuse(errValue, list)
	}
	span, stepText, stepped := strings.Cut(term, "/")
	first, last, err := f.bounds(span, stepped, term)
	if err != nil {
		return err
	}
	step := 1
	if stepped {
		if step, err = f.step(stepText, min(f.max, f.size()), term); err != nil {
			return err
		}
	}
	if last < first {
		if f == &yearField {
			return f.refuse(errYearOrder, term)
		}
		last += f.size()
	}
	for n := first; n <= last; n += step {
		set.add((n - f.min) % f.size())
	}
	return nil
}

// bounds reads the part of term before any step.
func (f *field) bounds(span string, stepped bool, term string) (first, last int, err error) {
	if span == "*" || span == "" {
		return f.min, f.max, nil
	}
	low, high, ranged := strings.Cut(span, "-")
	if !ranged {
		high = low
	}
	first, firstOK := f.value(low)
	last, lastOK := f.value(high)
	_, lowNumeric := number(low)
	_, highNumeric := number(high)
	switch {
	case !firstOK || !lastOK:
		return 0, 0, f.refuse(errValue, term)
	case lowNumeric != highNumeric:
		return 0, 0, f.refuse(errMixedRange, term)
	case stepped && !ranged:
		return first, f.max, nil
	}
	return first, last, nil
}

func (f *field) step(text string, limit int, term string) (int, error) {
	n, ok := number(text)
	if !ok || n < 1 || n > limit {
		return 0, refuse(errStep, problem.Args{"part": f.name, "value": term, "max": strconv.Itoa(limit)})
	}
	return n, nil
}

func (f *field) refuse(t problem.Template, value string) error {
	return refuse(t, problem.Args{"part": f.name, "value": value, "allowed": f.allowed})
}
