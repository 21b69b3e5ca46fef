package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// made reports whether a run may have come of a request. One that was refused may have made runs on an earlier try.
func (q *request) made(r *record) bool {
	switch {
	case q.ref != r.spec.ref():
		return false
	case q.verb == runNow:
		return r.Origin == job.FromManual && *r.Params == q.key
	case q.verb == retry:
		return r.Origin == job.FromRetry && r.RetryOf == q.subject
	case q.verb != backfill || r.Origin != job.FromBackfill:
		return false
	case q.backfill.ID != "" && !q.refused:
		return strings.HasSuffix(string(r.ID), q.backfill.ID)
	}
	return !r.PlannedAt.Before(q.asked.From) && !r.PlannedAt.After(q.asked.To) && r.life.stopped(q.period)
}

// checkOrigin checks that somebody asked for a run that no schedule or parent did.
func (o *oracle) checkOrigin(r *record) {
	if r.Origin != job.FromSchedule && r.Origin != job.FromParent && !slices.ContainsFunc(o.requests, func(q *request) bool { return q.made(r) }) {
		o.breach(accountedFor, "nobody asked for run %s", r.ID)
	}
}

func (o *oracle) checkRequest(q *request) {
	switch {
	case q.refused:
	case q.verb == backfill:
		o.checkBackfill(q)
	case q.verb == cancel:
		// An attempt that is under way can still succeed, but none may follow it.
		r := o.byID[q.subject]
		if r == nil || len(r.Attempts) > len(q.run.Attempts) || r.State != job.Canceled && r.State != job.Succeeded {
			o.breach(acknowledged, "run %s went on after it was canceled at %s", q.subject, clock(q.to))
		} else if o.calm() && r.ended.After(q.to.Add(3*time.Second)) {
			o.breach(onTime, "run %s took until %s to notice its cancellation at %s", r.ID, clock(r.ended), clock(q.to))
		}
	default:
		made := slices.DeleteFunc(slices.Clone(o.byJob[q.run.JobID]), func(r *record) bool { return !q.made(r) })
		if len(made) != 1 || made[0].ID != q.run.ID {
			o.breach(acknowledged, "%s was answered with %s, and made %d runs", q.verb, q.run.ID, len(made))
		}
	}
}

func (o *oracle) checkBackfill(q *request) {
	b, planned, whole := q.backfill, false, !q.withdrawn
	for _, l := range o.lives {
		if l.states[0].ref() != q.ref {
			continue
		}
		whole = whole && !l.stopped(period{q.from, never})
		for _, sp := range l.specs {
			fires := o.firesIn(sp, q.asked.From, q.asked.To)
			left := slices.DeleteFunc(slices.Clone(fires), func(t time.Time) bool { return !slices.ContainsFunc(b.Times, t.Equal) })
			planned = planned || len(left) == len(b.Times) && len(fires) == len(left)+b.Covered && (b.Covered == 0 || !q.asked.Rerun)
		}
	}
	if !planned {
		o.breach(accountedFor, "backfill %s of %s holds times that no definition plans: %v", b.ID, q.ref, b.Times)
	}
	for _, t := range b.Times {
		if whole && !slices.ContainsFunc(o.runs, func(r *record) bool { return r.PlannedAt.Equal(t) && q.made(r) }) {
			o.breach(acknowledged, "backfill %s of %s has no run for %s", b.ID, q.ref, clock(t))
		}
	}
}

// checkChain checks that a child ran once for each end of its parents, and for nothing else.
func (o *oracle) checkChain(l *life) {
	chain, want := l.states[0].chain, job.Succeeded
	parents := chain.After
	if chain.AfterFailure != nil {
		parents, want = chain.AfterFailure, job.Failed
	}
	if parents == nil {
		return
	}
	starts := map[string]int{}
	started := map[int64]bool{}
	for _, r := range o.byJob[l.id] {
		if r.Origin != job.FromParent {
			continue
		}
		var names, ids []string
		for _, given := range r.Parents {
			if p := o.byID[given.Run]; p != nil && p.State == want && p.PlannedAt.Equal(r.PlannedAt) && p.ended.Before(r.born) {
				names, ids = append(names, p.Job), append(ids, string(p.ID))
			}
		}
		key := strings.Join(ids, " ")
		if starts[key]++; starts[key] > 1 || !slices.Equal(names, parents) {
			o.breach(chainedOnce, "run %s is a repeat, or has the wrong parents: %v", r.ID, r.Parents)
		}
		started[r.PlannedAt.Unix()] = true
	}

	// A child that is paused when its parent's end is seen to does not start, and a fault can put that off.
	listening := func(p *record) bool {
		until := never
		if o.calm() {
			until = p.ended.Add(5 * time.Second)
		}
		at := l.statesAt(p.PlannedAt)
		return p.PlannedAt.After(l.certain(0).from) && !slices.ContainsFunc(at, state.off) && !l.stopped(period{p.PlannedAt, until})
	}
	arrived := map[int64][]string{}
	for _, p := range o.runs {
		if p.State != want || !slices.Contains(parents, p.Job) || !listening(p) {
			continue
		}
		second := p.PlannedAt.Unix()
		if !slices.Contains(arrived[second], p.Job) {
			arrived[second] = append(arrived[second], p.Job)
		}
		if len(parents) == 1 && starts[string(p.ID)] == 0 || len(arrived[second]) == len(parents) && !started[second] {
			o.breach(chainedOnce, "run %s did not start its child", p.ID)
		}
	}
}
