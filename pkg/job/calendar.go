package job

import (
	"hash/fnv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
)

// Calendar gives a job's planned times: its schedule, moved by its jitter and cut to its start and end.
type Calendar struct {
	*schedule.Schedule
	// Offset is the job's jitter. One offset for all fires keeps their order and spacing.
	Offset     time.Duration
	start, end time.Time
}

func (t Timing) parse() (*schedule.Schedule, error) { return schedule.Parse(t.Schedule, t.Zone) }

// Calendar returns d's planned times. A fixed rate fires at d's start time, or else one period after since.
func (d Definition) Calendar(since time.Time) (*Calendar, error) {
	s, err := d.parse()
	if err != nil {
		return nil, err
	}
	c := &Calendar{start: d.StartAt.Add(time.Second - 1).Truncate(time.Second), end: d.EndAt}
	if d.StartAt.IsZero() {
		c.Schedule = s.From(since.Truncate(time.Second).Add(s.Period()))
	} else {
		c.Schedule = s.From(c.start)
	}
	if seconds := uint64(d.Jitter.Std() / time.Second); seconds > 0 {
		h := fnv.New64a()
		h.Write([]byte(d.Ref().String()))
		c.Offset = time.Duration(h.Sum64()%(seconds+1)) * time.Second
	}
	return c, nil
}

// Next returns the first planned time after the given one, and false if there is none.
func (c *Calendar) Next(after time.Time) (time.Time, bool) {
	next, ok := c.Schedule.Next(c.slot(after))
	next = next.Add(c.Offset)
	return next, ok && !c.Ended(next)
}

// Count returns the number of planned times in (after, through].
func (c *Calendar) Count(after, through time.Time) int {
	if c.Ended(through) {
		through = c.end
	}
	return c.Schedule.Count(c.slot(after), through.Add(-c.Offset))
}

// Upcoming returns up to n planned times after the given one.
func (c *Calendar) Upcoming(after time.Time, n int) []time.Time {
	times := make([]time.Time, 0, n)
	for next, ok := c.Next(after); ok && len(times) < n; next, ok = c.Next(next) {
		times = append(times, next)
	}
	return times
}

// Earliest returns the first time from t on at which the job's start time lets it fire.
func (c *Calendar) Earliest(t time.Time) time.Time {
	return c.slot(t.Add(-time.Second)).Add(time.Second + c.Offset)
}

// Ended reports whether t is past the job's end time.
func (c *Calendar) Ended(t time.Time) bool { return !c.end.IsZero() && t.After(c.end) }

// slot returns where in the bare schedule to search for fires after t.
func (c *Calendar) slot(t time.Time) time.Time {
	if t = t.Add(-c.Offset); t.Before(c.start) {
		return c.start.Add(-time.Second)
	}
	return t
}
