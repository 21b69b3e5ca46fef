package migrate

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Positions in a cron.
const (
	dayField     = 3
	monthField   = 4
	weekdayField = 5
	cronFields   = 7
)

// highestStep is the largest step that can reach a second value, by field.
var highestStep = [cronFields]int{59, 59, 23, 31, 12, 7, 9999}

// Each matches as much of a term as XXL-JOB reads.
var (
	namedMonths   = regexp.MustCompile(`^[A-Z]{3}(-[A-Z]{3}|-.*)?`)
	namedWeekdays = regexp.MustCompile(`^[A-Z]{3}(-[A-Z]{3}|[-#].*|L)?`)
	withSurplus   = regexp.MustCompile(`^(\d+-\d+)[A-Z]|^(\d+)[A-KM-VX-Z]`)
	nearestDay    = regexp.MustCompile(`^\d+W`)
	lastWeekday   = regexp.MustCompile(`^\dL`)
)

// tidyCron rewrites the loose forms that XXL-JOB accepts to what it does with them. Any other cron comes back as it is.
func tidyCron(text string) string {
	given := strings.Fields(strings.ToUpper(text))
	fields := slices.Clone(given[:min(len(given), cronFields)])
	for i, field := range fields {
		terms := strings.FieldsFunc(field, func(r rune) bool { return r == ',' })
		for n, term := range terms {
			terms[n] = tidyTerm(i, term)
		}
		fields[i] = strings.Join(terms, ",")
	}
	if len(given) <= weekdayField || slices.Equal(fields, given) {
		return text
	}
	return strings.Join(fields, " ")
}

func tidyTerm(field int, term string) string {
	span, stepText, _ := strings.Cut(term, "/")
	step, notStepped := strconv.Atoi(stepText)
	first, _, ranged := strings.Cut(span, "-")
	switch {
	case field == monthField && namedMonths.MatchString(term):
		return namedMonths.FindString(term)
	case field == weekdayField && namedWeekdays.MatchString(term):
		return namedWeekdays.FindString(term)
	case field == dayField && nearestDay.MatchString(term):
		return nearestDay.FindString(term)
	case field == weekdayField && lastWeekday.MatchString(term):
		return lastWeekday.FindString(term)
	case withSurplus.MatchString(term):
		return strings.Join(withSurplus.FindStringSubmatch(term)[1:], "")
	// XXL-JOB keeps * and ? as the numbers 99 and 98.
	case term == "99":
		return "*"
	case term[0] == '?' || term == "98" && (field == dayField || field == weekdayField):
		return "?"
	case notStepped == nil && step == 0 && !ranged && span != "":
		return span
	case notStepped == nil && step > highestStep[field] && ranged:
		return first
	}
	return term
}
