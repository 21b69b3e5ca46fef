package schedule

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// maxPeriodDays keeps a period well inside a time.Duration.
const maxPeriodDays = 36500

var unitSeconds = map[string]int64{"second": 1, "minute": 60, "hour": 3600, "day": secondsPerDay}

// parseDuration reads the "90s" of "@every 90s".
func parseDuration(kind Kind, text string) (*Schedule, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return nil, refuse(errDuration, problem.Args{"value": text})
	}
	if d%time.Second != 0 {
		return nil, badPeriod(text)
	}
	return periodic(kind, int64(d/time.Second), text)
}

// parseAmount reads the "5 minutes" of "rate(5 minutes)".
func parseAmount(kind Kind, text string) (*Schedule, error) {
	count, unit, _ := strings.Cut(strings.ToLower(text), " ")
	seconds, known := unitSeconds[strings.TrimSuffix(unit, "s")]
	// A count past 40 bits is clipped: the product cannot overflow, and periodic refuses it.
	n, err := strconv.ParseInt(count, 10, 40)
	if !known || errors.Is(err, strconv.ErrSyntax) {
		return nil, refuse(errAmount, problem.Args{"value": text})
	}
	return periodic(kind, n*seconds, text)
}

func periodic(kind Kind, seconds int64, text string) (*Schedule, error) {
	if seconds < 1 || seconds > maxPeriodDays*secondsPerDay {
		return nil, badPeriod(text)
	}
	return &Schedule{kind: kind, period: seconds}, nil
}

func badPeriod(text string) error {
	return refuse(errPeriod, problem.Args{"value": text, "max": strconv.Itoa(maxPeriodDays)})
}

// looksLikeDate reports whether text starts with a year and a hyphen, which no cron does.
func looksLikeDate(text string) bool {
	year, _, cut := strings.Cut(text, "-")
	_, numeric := number(year)
	return cut && numeric && len(year) == 4
}

// parseAt reads a time on the clock of loc, unless it carries an offset of its own.
func parseAt(text string, loc *time.Location) (*Schedule, error) {
	wall, err := time.Parse("2006-01-02T15:04:05", strings.ToUpper(text))
	if err != nil {
		return parseInstant(text)
	}
	return &Schedule{kind: Once, first: firstReading(roundUp(wall), loc)}, nil
}

func parseInstant(text string) (*Schedule, error) {
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil {
		return nil, refuse(errInstant, problem.Args{"value": text})
	}
	return &Schedule{kind: Once, first: roundUp(t)}, nil
}

// roundUp moves a fraction to the next second, since a fire is never early.
func roundUp(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
