package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// checkCalls checks each call that a target saw against the log, and files it under its run.
func (o *oracle) checkCalls() {
	slices.SortFunc(o.calls, func(a, b *call) int { return cmp.Or(a.from.Compare(b.from), cmp.Compare(a.Run, b.Run)) })
	keys := map[string]job.RunID{}
	for _, c := range o.calls {
		r := o.byID[c.Run]
		if r == nil || c.Attempt > len(r.Attempts) {
			o.breach(oneCall, "attempt %d of %s was called and is not in the log", c.Attempt, c.Run)
			continue
		}
		if slices.ContainsFunc(r.calls, func(other *call) bool { return other.Attempt == c.Attempt }) {
			o.breach(oneCall, "attempt %d of %s was called twice", c.Attempt, c.Run)
		}
		r.calls = append(r.calls, c)

		root := r
		for o.byID[root.RetryOf] != nil {
			root = o.byID[root.RetryOf]
		}
		if owner, used := keys[c.IdempotencyKey]; used && owner != root.ID || len(root.calls) > 0 && root.calls[0].IdempotencyKey != c.IdempotencyKey {
			o.breach(oneCall, "attempt %d of %s has the wrong idempotency key", c.Attempt, c.Run)
		}
		keys[c.IdempotencyKey] = root.ID
		if c.Job.HTTP.Body != r.spec.label() {
			o.breach(changesHold, "run %s of %s was called with %s", r.ID, r.spec.label(), c.Job.HTTP.Body)
		}
		o.checkTiming(r, c)
	}
}

func (o *oracle) checkTiming(r *record, c *call) {
	p := r.spec.policy
	late := c.from.Add(c.by.skew).Sub(r.PlannedAt)
	switch scheduled := r.Origin == job.FromSchedule; {
	case late < 0 || !c.PlannedAt.Equal(r.PlannedAt):
		o.breach(neverEarly, "run %s was called %s early, for %s", r.ID, -late, clock(c.PlannedAt))
	case scheduled && p.MaxLateness > 0 && late > p.MaxLateness.Std()+time.Millisecond:
		o.breach(accountedFor, "run %s was called %s late, past its limit", r.ID, late)
	case scheduled && o.calm() && c.Attempt == 1 && late > 2*time.Second && o.unhindered(r):
		o.breach(onTime, "run %s was called %s late", r.ID, late)
	}
	if c.to.Sub(c.from) > p.Timeout.Std() {
		o.breach(everyRunEnds, "a call of %s outlasted its timeout", r.ID)
	}
	// A stalled or retried request can carry a claim past a stop that came after it was decided.
	if o.flakyStore() {
		return
	}
	for _, s := range r.life.states {
		if s.off() && c.from.After(s.to.Add(takesHold+o.slack())) && r.Origin == job.FromSchedule && r.PlannedAt.Before(s.from) {
			o.breach(changesHold, "attempt %d of %s was called at %s, after a stop at %s", c.Attempt, r.ID, clock(c.from), clock(s.to))
		}
	}
}

// slack is the time that a claim's requests can take on a table that does not fail.
func (o *oracle) slack() time.Duration {
	if o.resends > 0 {
		return 20*o.latency + 3*time.Second
	}
	return 20 * o.latency
}

// unhindered reports whether a run had no pool and no other run of its job to wait for.
func (o *oracle) unhindered(r *record) bool {
	return r.spec.policy.Pool == nil && !slices.ContainsFunc(o.byJob[r.JobID], func(other *record) bool {
		return other != r && other.PlannedAt.Before(r.StartedAt) && other.ended.After(r.PlannedAt.Add(-skewed))
	})
}

// checkAttempts checks that the log says what the targets did.
func (o *oracle) checkAttempts(r *record) {
	if len(r.Attempts) > *r.spec.policy.Retries+1 {
		o.breach(oneCall, "run %s has %d attempts", r.ID, len(r.Attempts))
	}
	for i, a := range r.Attempts {
		if a.Outcome == "" || i >= len(r.attemptsEnded) {
			o.breach(everyRunEnds, "attempt %d of %s has no outcome", a.Number, r.ID)
			return
		}
		o.count["attempts "+string(a.Outcome)]++
		var c *call
		if at := slices.IndexFunc(r.calls, func(c *call) bool { return c.Attempt == a.Number }); at >= 0 {
			c = r.calls[at]
		}
		switch {
		case c != nil && c.report != nil:
			if want := map[bool]job.Ending{true: job.EndSucceeded, false: job.EndFailed}[c.report.OK]; a.Outcome != want {
				o.breach(acknowledged, "attempt %d of %s was reported as %s and is %s", a.Number, r.ID, want, a.Outcome)
			}
		case a.Outcome == job.EndLost:
			if !o.mayBeLost(r, c, r.attemptsEnded[i]) {
				o.breach(notLost, "attempt %d of %s: %s", a.Number, r.ID, a.Error)
			}
		case c == nil:
			o.breach(oneCall, "attempt %d of %s is %s and was never called", a.Number, r.ID, a.Outcome)
		case !c.explains(a):
			o.breach(oneCall, "attempt %d of %s is %s from %s to %s; its target saw %+v from %s to %s",
				a.Number, r.ID, a.Outcome, clock(a.StartedAt), clock(a.EndedAt), c.outcome, clock(c.from), clock(c.to))
		}
	}
}

// explains reports whether an attempt that was neither lost nor reported on is a true record of the call.
func (c *call) explains(a job.Attempt) bool {
	if c.accepted {
		return a.Outcome == job.EndCanceled || a.Outcome == job.EndTimedOut
	}
	if a.StartedAt.Sub(c.from).Abs() > skewed || a.EndedAt.Sub(c.to).Abs() > skewed+c.to.Sub(c.from)/2 {
		return false
	}
	switch a.Outcome {
	case job.EndSucceeded:
		return c.outcome.OK
	case job.EndFailed:
		return !c.outcome.OK && !c.cut
	case job.EndTimedOut:
		return c.cut && c.to.Sub(c.from) == c.Job.Timeout.Std()
	}
	return c.cut
}

// mayBeLost reports whether there was cause to give up on an attempt, whose call may be nil.
func (o *oracle) mayBeLost(r *record, c *call, at time.Time) bool {
	switch {
	case c == nil:
		return o.flakyStore() || o.count["crashes"]+o.count["invocations cut at their deadline"] > 0
	case c.accepted && at.Sub(later(c.heard, c.from)) > r.spec.policy.Async.Heartbeat.Std():
		return true
	}
	return c.heard.IsZero() && (o.flakyStore() || c.by.killed())
}

// checkLimits checks that no more attempts went at once than a job's overlap rule, pool or backfill allows.
func (o *oracle) checkLimits() {
	type limit struct {
		name string
		most int
	}
	type edge struct {
		at     time.Time
		change int
		run    job.RunID
	}
	edges := map[limit][]edge{}
	for _, r := range o.runs {
		var limits []limit
		if r.spec.policy.Overlap != job.OverlapAllow {
			limits = append(limits, limit{fmt.Sprint("job ", r.JobID), 1})
		}
		if pool := r.spec.policy.Pool; pool != nil {
			limits = append(limits, limit{"the pool of group " + r.Group, pool.Limit})
		}
		if at := slices.IndexFunc(o.requests, func(q *request) bool { return q.verb == backfill && q.made(r) }); at >= 0 && !o.requests[at].refused {
			limits = append(limits, limit{fmt.Sprint("backfill ", o.requests[at].backfill.ID, " of job ", r.JobID), o.requests[at].asked.AtOnce})
		}
		for _, c := range r.calls {
			// A call ends when its process dies. Accepted work counts until its attempt has ended, lost or not.
			end := c.to
			if c.accepted && c.Attempt <= len(r.attemptsEnded) {
				end = r.attemptsEnded[c.Attempt-1]
			}
			for _, l := range limits {
				edges[l] = append(edges[l], edge{c.from, 1, r.ID}, edge{end, -1, r.ID})
			}
		}
	}
	for _, l := range slices.SortedFunc(maps.Keys(edges), func(a, b limit) int { return cmp.Compare(a.name, b.name) }) {
		slices.SortStableFunc(edges[l], func(a, b edge) int { return cmp.Or(a.at.Compare(b.at), a.change-b.change) })
		going := 0
		for _, e := range edges[l] {
			if going += e.change; going > l.most {
				o.breach(noOverlap, "%s had %d attempts going at %s, when %s began", l.name, going, clock(e.at), e.run)
				break
			}
		}
	}
}
