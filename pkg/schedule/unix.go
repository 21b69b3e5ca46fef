package schedule

import (
	"strings"

	"github.com/robfig/cron/v3"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// starBit is robfig's mark on a field that was written as *.
const starBit = 1 << 63

var unixFields = [5]*field{&minuteField, &hourField, &dayField, &monthField, &unixWeekdayField}

// parseShorthand reads @daily and its kin.
func parseShorthand(text string) (*Schedule, error) {
	if s, ok := readUnix(strings.ToLower(text)); ok {
		return s, nil
	}
	return nil, refuse(errShorthand, problem.Args{"value": text})
}

// parseUnix reads the five fields of a crontab line.
func parseUnix(fields []string) (*Schedule, error) {
	var adapted [5]string
	for i, f := range unixFields {
		var err error
		if adapted[i], err = f.adapt(fields[i]); err != nil {
			return nil, err
		}
	}
	if s, ok := readUnix(strings.Join(adapted[:], " ")); ok {
		return s, nil
	}
	// robfig does not say which field it refused, so offer them one at a time. If four pass, it was the fifth.
	bad := 0
	for ; bad < 4; bad++ {
		if _, ok := readUnix(strings.Repeat("* ", bad) + adapted[bad] + strings.Repeat(" *", 4-bad)); !ok {
			break
		}
	}
	return nil, unixFields[bad].refuse(errUnixValue, fields[bad])
}

// readUnix takes robfig's bit sets. The caller has refused a TZ= prefix, on which robfig can panic.
func readUnix(text string) (*Schedule, bool) {
	parsed, _ := cron.ParseStandard(text)
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, false
	}
	c := &calendar{
		seconds:   spec.Second &^ starBit,
		minutes:   spec.Minute &^ starBit,
		hours:     uint32(spec.Hour),
		days:      uint32(spec.Dom),
		months:    uint16(spec.Month),
		weekdays:  uint8(spec.Dow),
		eitherDay: (spec.Dom|spec.Dow)&starBit == 0,
	}
	if c.eitherDay && (c.days == everyDay || c.weekdays == everyWeekday) {
		c.days, c.weekdays, c.eitherDay = everyDay, everyWeekday, false
	}
	return &Schedule{kind: Cron, calendar: c}, true
}

// adapt readies one field for robfig. It refuses what robfig would read as something else:
// an empty item, "*-5" (as *) and a step longer than the field ("*/90" as hourly).
func (f *field) adapt(text string) (string, error) {
	terms := strings.Split(text, ",")
	for i, term := range terms {
		if term == "" || strings.HasPrefix(term, "*-") || strings.HasPrefix(term, "?-") {
			return "", f.refuse(errUnixValue, text)
		}
		span, stepText, stepped := strings.Cut(term, "/")
		step := 1
		if stepped {
			var err error
			if step, err = f.step(stepText, f.size(), term); err != nil {
				return "", err
			}
		}
		if f == &unixWeekdayField {
			terms[i] = sundayAsZero(term, span, step)
		}
	}
	return strings.Join(terms, ","), nil
}

// sundayAsZero rewrites a term that has Sunday as day 7, which crontab allows and robfig does not.
func sundayAsZero(term, span string, step int) string {
	low, high, ranged := strings.Cut(span, "-")
	if low == "7" {
		if !ranged || high == "7" {
			return "0"
		}
		return "0" + term[1:]
	}
	first, ok := unixWeekdayField.value(low)
	if endsOnSeven := high == "7" || first > 0 && strings.EqualFold(high, "SUN"); !ok || !endsOnSeven {
		return term
	}
	term = low + "-6" + term[len(span):]
	if (7-first)%step == 0 {
		term += ",0"
	}
	return term
}
