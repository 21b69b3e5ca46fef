package sim

import (
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// takesHold is how long after its answer a change may take to apply.
const takesHold = 2 * time.Second

// lostAfter is how long a silent attempt is believed in.
const lostAfter = 14 * time.Second

var never = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

// possible returns the planned times that may follow a state, and certain those that must.
func (l *life) possible(i int) period {
	p := period{l.states[i].from.Add(-maxSkew), never}
	if i+1 < len(l.states) {
		p.to = l.states[i+1].to.Add(takesHold)
	}
	return p
}

func (l *life) certain(i int) period {
	p := period{l.states[i].to.Add(takesHold), never}
	if i+1 < len(l.states) {
		p.to = l.states[i+1].from.Add(-maxSkew)
	}
	return p
}

// statesAt returns the states that a fire planned at t may follow.
func (l *life) statesAt(t time.Time) (states []state) {
	for i, s := range l.states {
		if l.possible(i).holds(t) {
			states = append(states, s)
		}
	}
	return states
}

// stopped reports whether a pause or deletion may have taken hold in a period.
func (l *life) stopped(p period) bool {
	return slices.ContainsFunc(l.states, func(s state) bool { return s.off() && s.from.Before(p.to) && s.to.After(p.from) })
}

func (o *oracle) scheduled(l *life) []*record {
	return slices.DeleteFunc(slices.Clone(o.byJob[l.id]), func(r *record) bool { return r.Origin != job.FromSchedule })
}

func (o *oracle) firesIn(sp *spec, from, through time.Time) (fires []time.Time) {
	for t := from.Add(time.Second - 1).Truncate(time.Second); !t.After(through); t = t.Add(time.Second) {
		if sp.firesAt(t, &o.scenario) {
			fires = append(fires, t)
		}
	}
	return fires
}

// checkFires compares a job's scheduled runs with the fires that its states plan.
func (o *oracle) checkFires(l *life) {
	recorded := map[int64]int{}
	revision := 0
	for _, r := range o.scheduled(l) {
		fires := []time.Time{r.PlannedAt}
		if r.Fires > 0 {
			if fires = o.firesIn(r.spec, r.PlannedAt, r.PlannedThrough); len(fires) != r.Fires {
				o.breach(accountedFor, "run %s claims %d fires and spans %d", r.ID, r.Fires, len(fires))
			}
		}
		for _, t := range fires {
			if recorded[t.Unix()]++; recorded[t.Unix()] > 1 {
				o.breach(accountedFor, "job %d has two records of %s", l.id, clock(t))
			}
			if !slices.ContainsFunc(l.statesAt(t), func(s state) bool { return !s.off() && s.spec == r.spec }) || r.Revision < revision {
				o.breach(changesHold, "run %s follows %s, which was not in force at %s", r.ID, r.spec.label(), clock(t))
			} else if r.spec.kind != delay && !r.spec.firesAt(t, &o.scenario) || t.Before(o.start) || t.After(o.end) {
				o.breach(accountedFor, "run %s at %s was never planned", r.ID, clock(t))
			}
		}
		revision = r.Revision
	}
	for t := o.start; !t.After(o.end); t = t.Add(time.Second) {
		if recorded[t.Unix()] > 0 || t.Before(l.certain(0).from) {
			continue
		}
		silent := false
		for i, s := range l.states {
			silent = silent || l.possible(i).holds(t) && (s.off() || !s.firesAt(t, &o.scenario))
		}
		if !silent {
			o.breach(accountedFor, "job %d has no record of %s", l.id, clock(t))
		}
	}
}

// checkDelays checks that a fixed delay starts, and that each fire comes one period after the last run's end.
func (o *oracle) checkDelays(l *life) {
	runs := o.scheduled(l)
	for i, s := range l.states {
		if s.kind != delay || s.off() {
			continue
		}
		certain, gap := l.certain(i), seconds(s.spec.period).Std()
		// A fire is planned only once the last run's end has been seen to, which a fault can put off past a change.
		owed := func(t time.Time) bool {
			return !t.After(o.end) && t.Before(certain.to) && (o.calm() || i == len(l.states)-1)
		}
		first := len(runs)
		if at := slices.IndexFunc(runs, func(r *record) bool { return !r.PlannedAt.Before(certain.from) }); at >= 0 {
			first = at
		}
		latest := later(certain.from, o.start)
		if first > 0 {
			latest = later(latest, runs[first-1].EndedAt)
		}
		if latest = latest.Add(gap + time.Second); owed(latest) && (first == len(runs) || runs[first].PlannedAt.After(latest)) {
			o.breach(accountedFor, "the fixed delay of job %d has no fire from %s to %s", l.id, clock(certain.from), clock(latest))
		}
		for n := first; n < len(runs) && certain.holds(runs[n].PlannedAt) && runs[n].State.Final(); n++ {
			want := runs[n].EndedAt.Add(gap + time.Second - 1).Truncate(time.Second)
			next := never
			if n+1 < len(runs) {
				next = runs[n+1].PlannedAt
			}
			if !next.Equal(want) && (owed(want) || certain.holds(next)) {
				o.breach(accountedFor, "the fire after %s, which ended at %s, is not at %s", runs[n].ID, clock(runs[n].EndedAt), clock(want))
			}
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// outageAt returns the gap between ticks that holds t, if it is long enough to be an outage.
func (o *oracle) outageAt(t time.Time) (period, bool) {
	for i := 1; i < len(o.beats); i++ {
		gap := period{o.beats[i-1].Add(-maxSkew - time.Second), o.beats[i].Add(maxSkew)}
		if gap.holds(t) && gap.to.Sub(gap.from) > pace.Outage {
			return gap, true
		}
	}
	return period{}, false
}

// checkCatchUp checks that the fires of a long blackout do not all run when the rule says otherwise.
func (o *oracle) checkCatchUp(l *life) {
	// A fire that is under five seconds late runs without asking about outages.
	dark := period{o.blackout.from.Add(2 * time.Second), o.blackout.to.Add(-6 * time.Second)}
	if dark.to.Sub(dark.from) <= pace.Outage || len(o.beats) == 0 || o.beats[0].After(dark.from) {
		return
	}
	ran := 0
	for _, r := range o.scheduled(l) {
		if rule := r.spec.policy.CatchUp; dark.holds(r.PlannedAt) && len(r.Attempts) > 0 && rule != job.CatchUpAll {
			if ran++; rule == job.CatchUpSkip || ran > 1 {
				o.breach(accountedFor, "run %s was caught up against the rule %s", r.ID, rule)
			}
		}
	}
}

// checkEnding checks that a run has ended, and that the reason it gives is true.
func (o *oracle) checkEnding(r *record) {
	if !r.State.Final() {
		o.breach(everyRunEnds, "run %s is still %s", r.ID, r.State)
		return
	}
	p, attempts := r.spec.policy, len(r.Attempts)
	var holds bool
	switch r.Reason {
	case "":
		last := job.Attempt{}
		if attempts > 0 {
			last = r.Attempts[attempts-1]
		}
		permanent := slices.ContainsFunc(r.calls, func(c *call) bool { return c.Attempt == attempts && c.outcome.Permanent })
		holds = r.State == job.Succeeded && last.Outcome == job.EndSucceeded ||
			r.State == job.Failed && last.Outcome != job.EndSucceeded && (attempts == *p.Retries+1 || permanent)
	case job.ReasonPaused, job.ReasonDeleted:
		holds = r.life.stopped(period{o.askedFor(r).Add(-takesHold), r.ended})
	case job.ReasonTooLate:
		// A retry that would come too late is given up at once.
		due := r.EndedAt
		if attempts > 0 {
			due = due.Add(longestBackoff(p, attempts))
		}
		holds = r.Origin == job.FromSchedule && p.MaxLateness > 0 && due.Sub(r.PlannedAt) > p.MaxLateness.Std()-skewed*time.Duration(min(attempts, 1))
	case job.ReasonOutage:
		holds = o.missedInOutage(r)
	case job.ReasonOverlap:
		holds = p.Overlap == job.OverlapSkip && r.State == job.Skipped && slices.ContainsFunc(o.byJob[r.JobID], func(other *record) bool { return o.blocks(other, r) })
	case job.ReasonQueueFull:
		waiting := 0
		for _, other := range o.byJob[r.JobID] {
			if other != r && other.born.Before(r.ended) && other.ended.After(r.PlannedAt) {
				waiting++
			}
		}
		holds = waiting >= 100
	case job.ReasonReplaced:
		holds = slices.ContainsFunc(o.byJob[r.JobID], func(other *record) bool {
			return other != r && other.spec.policy.Overlap == job.OverlapReplace && other.PlannedAt.Before(r.ended.Add(skewed))
		})
	case job.ReasonCanceled:
		holds = slices.ContainsFunc(o.requests, func(q *request) bool { return q.verb == cancel && q.subject == r.ID })
	}
	if !holds {
		o.breach(justified, "run %s, planned at %s, is %s (%s) after %d attempts", r.ID, clock(r.PlannedAt), r.State, r.Reason, attempts)
	}
}

// askedFor returns the earliest time at which a run can have been asked for.
func (o *oracle) askedFor(r *record) time.Time {
	for _, q := range o.requests {
		if q.made(r) {
			return q.from
		}
	}
	return r.PlannedAt
}

func (o *oracle) missedInOutage(r *record) bool {
	gap, down := o.outageAt(r.PlannedAt)
	last := later(r.PlannedAt, r.PlannedThrough)
	if !down || !gap.holds(last) || r.Origin != job.FromSchedule {
		return false
	}
	switch r.spec.policy.CatchUp {
	case job.CatchUpSkip:
		return true
	case job.CatchUpOnce:
		return slices.ContainsFunc(o.scheduled(r.life), func(next *record) bool { return next.PlannedAt.After(last) && gap.holds(next.PlannedAt) })
	}
	return false // no scenario has more fires in an outage than "all" runs
}

func longestBackoff(p job.Policy, failures int) time.Duration {
	return min(p.Backoff.Std()<<(failures-1)*3/2, p.MaxBackoff.Std())
}

// blocks reports whether another run was going at r's planned time, and would have been with no delay of ours.
// A chained run is judged as it arrives: by the gap to the one before it, and believing a lease that has not run out.
func (o *oracle) blocks(other, r *record) bool {
	p := other.spec.policy
	chained, gap := r.Origin == job.FromParent, r.PlannedAt.Sub(other.PlannedAt)
	for _, before := range o.byJob[r.JobID] {
		if chained && before.PlannedAt.Before(r.PlannedAt) && before.born.Before(r.ended) {
			gap = r.PlannedAt.Sub(before.PlannedAt)
		}
	}
	if other == r || p.Overlap == job.OverlapAllow || !chained && gap < -skewed || other.ended.Before(r.PlannedAt.Add(-skewed)) {
		return false
	}
	if p.Pool != nil || p.Overlap != job.OverlapSkip {
		return true // it may have been waiting for the user's other work
	}
	busy := 2 * skewed
	for i, a := range other.Attempts {
		busy += a.EndedAt.Sub(a.StartedAt)
		if a.Outcome == job.EndLost && p.Async != nil {
			busy += p.Async.Heartbeat.Std() + 2*time.Second
		}
		if a.Outcome == job.EndLost && chained {
			busy += lostAfter
		}
		if i+1 < len(other.Attempts) || other.Reason != "" {
			busy += longestBackoff(p, i+1)
		}
	}
	return busy > gap
}
