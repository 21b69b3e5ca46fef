// Package schedule parses schedule expressions and says when they fire.
//
// Every cron dialect is read into one set of bit masks, so all follow the same rule at a clock change.
package schedule

import (
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Kind is the sort of a schedule.
type Kind uint8

// The kinds.
const (
	Manual Kind = iota // never fires by itself
	Cron               // follows the calendar of its zone
	Rate               // fires at a fixed period of real time
	Once               // fires at one instant
	Delay              // fires one period after the previous run ends
)

// MaxLength is the longest expression that Parse reads, in bytes.
const MaxLength = 1024

// Fires stay within the years that RFC 3339 can write.
const (
	firstSecond = -62135596800 // 0001-01-01T00:00:00Z
	lastSecond  = 253402300799 // 9999-12-31T23:59:59Z
)

// Schedule is a parsed expression in a zone. It is immutable and safe for concurrent use.
type Schedule struct {
	loc      *time.Location
	calendar *calendar // Cron
	period   int64     // Rate and Delay, in seconds
	first    int64     // Once and an anchored Rate, in Unix seconds
	anchored bool
	kind     Kind
}

// Parse reads expr in an IANA zone; the zone "" is UTC.
// An error is a *problem.Error whose Field is "schedule" or "zone".
// A cron that matches no date is refused with ErrNeverFires; a schedule that lies in the past is accepted.
func Parse(expr, zone string) (*Schedule, error) {
	loc, err := loadZone(zone)
	if err != nil {
		return nil, err
	}
	if len(expr) > MaxLength {
		return nil, refuse(errTooLong, problem.Args{"length": strconv.Itoa(len(expr)), "max": strconv.Itoa(MaxLength)})
	}
	text := strings.Join(strings.Fields(expr), " ")
	for _, r := range text {
		if r < ' ' || r > '~' {
			return nil, refuse(errCharacter, problem.Args{"value": strconv.QuoteRune(r)})
		}
	}
	s, err := parseForm(text, loc)
	if err != nil {
		return nil, err
	}
	if s.kind == Cron && !s.calendar.matchesSomeDate() {
		return nil, refuse(ErrNeverFires, problem.Args{"value": text})
	}
	s.loc = loc
	return s, nil
}

// parseForm picks the parser for text, which is printable ASCII with single spaces.
func parseForm(text string, loc *time.Location) (*Schedule, error) {
	lower := strings.ToLower(text)
	word, _, _ := strings.Cut(lower, " ")
	switch {
	case text == "" || lower == "manual":
		return &Schedule{kind: Manual}, nil
	case strings.HasPrefix(lower, "tz=") || strings.HasPrefix(lower, "cron_tz="):
		_, zone, _ := strings.Cut(text[:len(word)], "=")
		return nil, refuse(errZonePrefix, problem.Args{"value": text[:len(word)], "zone": zone})
	case word == "@every":
		return parseDuration(Rate, strings.TrimSpace(lower[len(word):]))
	case word == "@delay":
		return parseDuration(Delay, strings.TrimSpace(lower[len(word):]))
	case text[0] == '@':
		return parseShorthand(text)
	case strings.Contains(text, "("):
		return parseCall(text, loc)
	case looksLikeDate(text):
		return parseInstant(text)
	}
	switch fields := strings.Split(text, " "); len(fields) {
	case 5:
		return parseUnix(fields)
	case 6, 7:
		return parseQuartz(fields, len(fields) == 6)
	default:
		return nil, refuse(errFieldCount, problem.Args{"value": text, "count": strconv.Itoa(len(fields))})
	}
}

// parseCall reads the forms written name(argument).
func parseCall(text string, loc *time.Location) (*Schedule, error) {
	name, arg, _ := strings.Cut(text, "(")
	if arg, closed := strings.CutSuffix(arg, ")"); closed {
		arg = strings.TrimSpace(arg)
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "cron":
			return parseEventBridge(arg)
		case "rate":
			return parseAmount(Rate, arg)
		case "delay":
			return parseAmount(Delay, arg)
		case "at":
			return parseAt(arg, loc)
		}
	}
	return nil, refuse(errForm, problem.Args{"value": text})
}

// From returns a copy of a Rate whose first fire is anchor, less any fraction of a second.
// Other kinds, and any kind given the zero time, are returned unchanged.
func (s *Schedule) From(anchor time.Time) *Schedule {
	if s.kind != Rate || anchor.IsZero() {
		return s
	}
	c := *s
	c.first, c.anchored = unixSecond(anchor), true
	return &c
}

// Next returns the first fire strictly later than after, as a whole second in UTC, or false if there is none.
// A Rate with no anchor fires one period after after. Manual and Delay always return false.
func (s *Schedule) Next(after time.Time) (time.Time, bool) {
	now := unixSecond(after)
	var fire int64
	var ok bool
	switch s.kind {
	case Cron:
		fire, ok = s.calendar.next(now+1, s.loc)
	case Rate:
		fire, ok = s.nextPeriod(now), true
	case Once:
		fire, ok = s.first, s.first > now
	}
	if !ok || fire > lastSecond {
		return time.Time{}, false
	}
	return time.Unix(fire, 0).UTC(), true
}

func (s *Schedule) nextPeriod(now int64) int64 {
	switch {
	case !s.anchored:
		return now + s.period
	case now < s.first:
		return s.first
	}
	return now + s.period - (now-s.first)%s.period
}

// Count returns the number of fires in (after, through]. Its cost follows the months spanned, not the fires.
func (s *Schedule) Count(after, through time.Time) int {
	first, ok := s.Next(after)
	if !ok || first.After(through) {
		return 0
	}
	switch s.kind {
	case Cron:
		return s.calendar.count(first.Unix(), unixSecond(through)+1, s.loc)
	case Rate:
		return 1 + int((unixSecond(through)-first.Unix())/s.period)
	}
	return 1
}

// Kind returns the sort of schedule.
func (s *Schedule) Kind() Kind { return s.kind }

// Period returns the length of a Rate or Delay, and otherwise 0.
func (s *Schedule) Period() time.Duration { return time.Duration(s.period) * time.Second }

// Words describes the schedule in English, as in "At 09:00 on Monday". Times are in its zone, which is not named.
func (s *Schedule) Words() string { return s.describe(english{}) }

// Location returns the schedule's zone.
func (s *Schedule) Location() *time.Location { return s.loc }

func unixSecond(t time.Time) int64 { return min(max(t.Unix(), firstSecond), lastSecond) }
