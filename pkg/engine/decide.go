package engine

import (
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// verdict is what to do with the oldest fire that a job owes. The zero value is to wait.
type verdict struct {
	state  job.State
	reason job.Reason
}

// trust is how long past its last sign of life a run counts as going. A skip is for good, and so needs proof.
// A replacement must be prompt, so those jobs give a sign each second.
var trust = map[job.Overlap]time.Duration{job.OverlapSkip: 0, job.OverlapReplace: 2 * cancelCheck, job.OverlapQueue: lease + skew}

// decide judges a fire by its job's rules. It touches nothing.
func decide(f fire, ahead front, outages []outage, now millis) verdict {
	v := judge(f, ahead, outages, now)
	// Until the planned second the run ahead may yet end, so only a start can be settled early.
	if v.state != job.Running && now < f.at.millis() {
		return verdict{}
	}
	return v
}

func judge(f fire, ahead front, outages []outage, now millis) verdict {
	p := f.era.spec.Job.Policy
	catchingUp, missed := f.caught(outages)
	switch {
	case f.era.Mode == dropped || missed:
		return verdict{job.Missed, job.ReasonOutage}
	case f.era.Mode == stopped:
		return verdict{job.Skipped, job.ReasonPaused}
	case (&run{Key: runKey{Planned: f.at}}).tooLate(p, now):
		return verdict{job.Missed, job.ReasonTooLate}
	case p.Overlap == job.OverlapAllow:
		return verdict{state: job.Running}
	}

	collides := !catchingUp && ahead.run.overlaps(f.at, now, trust[p.Overlap])
	switch {
	case collides && p.Overlap == job.OverlapSkip:
		return verdict{job.Skipped, job.ReasonOverlap}
	case len(ahead.line) == 0:
		return verdict{state: job.Running}
	case !collides:
		return verdict{}
	case len(ahead.line) > MaxQueued:
		return verdict{job.Skipped, job.ReasonQueueFull}
	}
	return verdict{job.Queued, job.ReasonOverlap}
}

// caught reports whether the fire fell in an outage, and if so whether its job's catch-up rule leaves it out.
func (f fire) caught(outages []outage) (inOutage, missed bool) {
	for _, o := range outages {
		if f.at > o.From && f.at <= o.Through {
			return true, f.head.count(f.at-1, o.Through) > caughtUp(f.era.spec.Job.CatchUp)
		}
	}
	return false, false
}

// admission judges a run that no schedule planned and that wants a place in line: it gets one, waits, or is skipped.
func admission(h *head, key runKey, rule job.Overlap, ahead front, now millis) (wait bool, refusal job.Reason) {
	busy, full := len(ahead.line) > 0, len(ahead.line) > MaxQueued
	switch key.origin() {
	case job.FromBackfill, job.FromRetry:
		// These come in bulk, so they take only the gaps that the schedule leaves.
		_, owed := h.owedBy(now)
		return busy || owed, ""
	case job.FromParent:
		if !busy {
			break
		}
		// It collides if the run that is going has outlasted the gap to the last in line. So a slow child
		// sheds runs, and a backlog of quick ones does not.
		gap := key.Planned - ahead.line[len(ahead.line)-1].Run.Planned
		if gap <= 0 || !ahead.run.overlaps(ahead.run.Key.Planned+gap, now, lease+skew) {
			return full, ""
		}
		if rule == job.OverlapSkip {
			return false, job.ReasonOverlap
		}
	}
	if full {
		return false, job.ReasonQueueFull
	}
	return false, ""
}
