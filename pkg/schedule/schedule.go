// Package schedule parses schedule expressions and says when they fire.
package schedule

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Kind is the sort of a schedule.
type Kind uint8

// The kinds.
const (
	Manual Kind = iota
	Cron
	Rate
	Once
	Delay
)

var (
	errSyntax = problem.Template{Code: "schedule.syntax", Message: `"{value}" is not a schedule`, Fix: "write a cron expression"}
	errZone   = problem.Template{Code: "zone.unknown", Message: `unknown time zone "{value}"`, Fix: "use an IANA name"}
)

// Schedule is a parsed expression in a zone. It is immutable.
type Schedule struct {
	kind   Kind
	expr   string
	loc    *time.Location
	spec   cron.Schedule
	period time.Duration
	anchor time.Time
}

// Parse reads expr in an IANA zone; "" is UTC.
func Parse(expr, zone string) (*Schedule, error) {
	loc, err := time.LoadLocation(zone)
	if err != nil {
		return nil, errZone.At("zone", problem.Args{"value": zone})
	}
	s := &Schedule{expr: expr, loc: loc}
	if expr == "" || expr == "manual" {
		return s, nil
	}
	if !strings.Contains(expr, "=") {
		s.spec, _ = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor).Parse(expr)
	}
	if s.spec == nil {
		return nil, errSyntax.At("schedule", problem.Args{"value": expr})
	}
	s.kind = Cron
	if every, ok := s.spec.(cron.ConstantDelaySchedule); ok {
		s.kind, s.period = Rate, every.Delay
	}
	return s, nil
}

// From returns a copy whose fixed-rate grid starts at anchor.
func (s *Schedule) From(anchor time.Time) *Schedule {
	c := *s
	c.anchor = anchor.Truncate(time.Second).UTC()
	return &c
}

// Next returns the first fire later than after, or false if there is none.
func (s *Schedule) Next(after time.Time) (time.Time, bool) {
	switch {
	case s.kind == Manual:
		return time.Time{}, false
	case s.kind == Rate && after.Before(s.anchor):
		return s.anchor, true
	case s.kind == Rate && !s.anchor.IsZero():
		return s.anchor.Add((after.Sub(s.anchor)/s.period + 1) * s.period), true
	}
	t := s.spec.Next(after.In(s.loc))
	return t.UTC(), !t.IsZero()
}

// Count returns the number of fires in (after, through].
func (s *Schedule) Count(after, through time.Time) int {
	n := 0
	for t, ok := s.Next(after); ok && !t.After(through); t, ok = s.Next(t) {
		n++
	}
	return n
}

// Kind returns the sort of schedule.
func (s *Schedule) Kind() Kind { return s.kind }

// Period returns the length of a Rate or Delay, and otherwise 0.
func (s *Schedule) Period() time.Duration { return s.period }

// Words describes the schedule.
func (s *Schedule) Words() string { return s.expr }

// Location returns the schedule's zone.
func (s *Schedule) Location() *time.Location { return s.loc }
