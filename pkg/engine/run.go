package engine

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	// lease is how long an attempt is believed in after its last sign of life.
	lease = 12 * time.Second
	// skew is the difference between two clocks that we allow for before calling an attempt lost.
	skew = 2 * time.Second
	// fullAttempts is how many of a run's last attempts keep their response, to bound the item.
	fullAttempts = 10
)

// run is the stored form of a run. Its methods are the run's state machine, and touch nothing else.
type run struct {
	Key      runKey     `cbor:"1,keyasint"`
	Spec     specID     `cbor:"2,keyasint"`
	State    job.State  `cbor:"3,keyasint"`
	Reason   job.Reason `cbor:"4,keyasint,omitempty"`
	Attempts []attempt  `cbor:"5,keyasint,omitempty"`
	// Lag is the part of the time since the planned second that the scheduler lost, and the job did not use.
	Lag     millis `cbor:"6,keyasint,omitempty"`
	RetryAt millis `cbor:"7,keyasint,omitempty"`
	Ended   millis `cbor:"8,keyasint,omitempty"`
	// Keep is the earliest that the run's item can expire.
	Keep second `cbor:"9,keyasint"`
	// Stops is the head's count when the run was admitted.
	Stops  int     `cbor:"10,keyasint,omitempty"`
	Params *string `cbor:"11,keyasint,omitempty"`
	// Waited marks a run that is queued behind the user's own work, so that the wait is no lag.
	Waited bool `cbor:"12,keyasint,omitempty"`
	// Cancel asks the owner of the running attempt to end it, for this reason.
	Cancel job.Reason `cbor:"13,keyasint,omitempty"`
	// Fires and Through are set when the run stands for a stretch of missed fires.
	Fires   int    `cbor:"14,keyasint,omitempty"`
	Through second `cbor:"15,keyasint,omitempty"`
	// RetryOf and Root are the tags of the run that a retry by hand repeats, and of the first in that succession.
	RetryOf   *string            `cbor:"16,keyasint,omitempty"`
	Root      *string            `cbor:"17,keyasint,omitempty"`
	Retried   bool               `cbor:"18,keyasint,omitempty"`
	Discarded bool               `cbor:"19,keyasint,omitempty"`
	Parents   []job.ParentResult `cbor:"20,keyasint,omitempty"`
	// Depth is how many runs of a chain came before.
	Depth int `cbor:"21,keyasint,omitempty"`
	// Place is the run's position in its backfill.
	Place int `cbor:"22,keyasint,omitempty"`
	// Cleared marks the blank that is left of a run removed from the history.
	Cleared bool     `cbor:"23,keyasint,omitempty"`
	Workers []string `cbor:"24,keyasint,omitempty"`
	// Spread is set on a broadcast that has begun, and Redo on the retry of one.
	Spread *spread `cbor:"25,keyasint,omitempty"`
	Redo   *spread `cbor:"26,keyasint,omitempty"`
	// Of is, for a shard, the number of shards in its broadcast.
	Of int `cbor:"27,keyasint,omitempty"`
}

// owner is the random token by which a worker knows its own claim.
type owner uint64

func newOwner() owner { return owner(rand.Uint64() | 1) }

type attempt struct {
	Owner   owner  `cbor:"1,keyasint,omitempty"`
	Started millis `cbor:"2,keyasint"`
	// Seen is the last sign of life, and then the end.
	Seen     millis     `cbor:"3,keyasint"`
	Ending   job.Ending `cbor:"4,keyasint,omitempty"`
	Status   int        `cbor:"5,keyasint,omitempty"`
	Error    string     `cbor:"6,keyasint,omitempty"`
	Response string     `cbor:"7,keyasint,omitempty"`
	// ID is stored only where the run's key does not give it.
	ID job.AttemptID `cbor:"8,keyasint,omitempty"`
	// Accepted is set once the target has taken the attempt over, and is the one to give signs of life.
	Accepted bool `cbor:"9,keyasint,omitempty"`
	// Supervised marks an accepted attempt that gives none, and cannot learn by itself that it was canceled.
	Supervised bool   `cbor:"10,keyasint,omitempty"`
	Watch      watch  `cbor:"11,keyasint,omitempty"`
	Worker     string `cbor:"12,keyasint,omitempty"`
	Dispatch   string `cbor:"13,keyasint,omitempty"`
}

func (r *run) exists() bool { return r.State != "" }

func (r *run) live() bool { return r.exists() && !r.State.Final() }

func (r *run) last() *attempt { return &r.Attempts[len(r.Attempts)-1] }

func (r *run) ownedBy(o owner) bool { return r.State == job.Running && r.last().Owner == o }

// due is when a queued or retrying run may start.
func (r *run) due() millis { return max(r.Key.Planned.millis(), r.RetryAt) }

func (r *run) accepted() bool { return r.State == job.Running && r.last().Accepted }

func (r *run) dead() bool {
	return r.State == job.Failed && !r.Key.isShard() && !r.Retried && !r.Discarded && r.Reason != job.ReasonDeleted
}

// root is the key of the run that this one retries, through any number of retries by hand, or else its own.
func (r *run) root() runKey {
	key := r.Key
	key.Tag = *cmp.Or(r.Root, &key.Tag)
	return key
}

// deadline is when a running attempt is over, unless it gives a sign of life that puts this off.
func (r *run) deadline(p job.Policy) millis {
	a := r.last()
	switch {
	case !a.Accepted:
		return a.Seen.add(lease + skew)
	case a.Supervised && a.Watch.Gone == 0:
		return lastSecond.millis()
	case a.Supervised:
		return max(a.Watch.Gone, a.Seen).add(resultGrace)
	}
	silent := a.Seen.add(p.Async.Heartbeat.Std() + skew)
	if p.Async.Timeout == 0 {
		return silent
	}
	return min(silent, a.Started.add(p.Async.Timeout.Std()))
}

// accept records a sign of life from a target that has taken the running attempt over.
func (r *run) accept(now millis) {
	a := r.last()
	a.Accepted, a.Seen = true, max(a.Seen, now)
	if r.Cancel != "" && !a.Supervised {
		r.endCanceled(now)
	}
}

func (r *run) endCanceled(now millis) {
	a := r.last()
	a.Ending, a.Error, a.Seen = job.EndCanceled, "the attempt was canceled", max(a.Seen, now)
	r.end(job.Canceled, r.Cancel, now)
}

// lookAgain returns when to look at an accepted attempt. Its result wakes the run, so doubling waits will do.
func (r *run) lookAgain(now millis) millis { return now + max(now-r.last().Started, 2000) }

// excuse gives an accepted attempt its time anew after an outage, in which its target had nobody to report to.
func (r *run) excuse(outages []outage) bool {
	if !r.accepted() || len(outages) == 0 || outages[len(outages)-1].Through.millis() <= r.last().Seen {
		return false
	}
	r.last().Seen = outages[len(outages)-1].Through.millis()
	return true
}

// expire ends a running attempt that is past its deadline.
func (r *run) expire(p job.Policy, now millis) {
	a := r.last()
	ending, outcome, over := job.EndLost, job.Outcome{Status: a.Status}, r.deadline(p)
	switch {
	case !a.Accepted:
		outcome.Error = "the process making this attempt stopped reporting; the target may or may not have been called"
		over = a.Seen
	case a.Supervised:
		outcome.Error = "the executor no longer has this attempt, and sent no result"
	case p.Async.Timeout != 0 && over == a.Started.add(p.Async.Timeout.Std()):
		ending, outcome.Error, a.Seen = job.EndTimedOut, "no result within the timeout of "+p.Async.Timeout.String(), over
	default:
		outcome.Error = "the target accepted this attempt, and then sent no heartbeat or result for " + p.Async.Heartbeat.String()
	}
	r.Lag += now - over
	r.finish(ending, outcome, p, now)
}

func (r *run) start(o owner, id job.AttemptID, now millis) {
	now = max(now, r.due())
	switch {
	case r.State == job.Retrying:
		r.Lag += now - r.RetryAt
	case !r.Waited:
		r.Lag = now - r.due()
	}
	if old := len(r.Attempts) - fullAttempts; old >= 0 {
		r.Attempts[old].Response, r.Attempts[old].Dispatch = "", ""
	}
	r.Attempts = append(r.Attempts, attempt{Owner: o, ID: id, Started: now, Seen: now})
	r.State, r.Reason, r.RetryAt = job.Running, "", 0
}

// touch records a sign of life from a call that began at started.
func (r *run) touch(started, now millis) {
	a := r.last()
	r.Lag += started - a.Started
	// The target's heartbeats can overtake the record of the call.
	a.Started, a.Seen = started, max(a.Seen, now, started)
}

// release takes back a claim whose target was never called.
func (r *run) release(now millis) {
	r.Attempts = r.Attempts[:len(r.Attempts)-1]
	if r.State = job.Queued; len(r.Attempts) > 0 {
		r.State, r.RetryAt = job.Retrying, now
	}
	if r.Cancel != "" {
		r.end(job.Canceled, r.Cancel, now)
	}
}

func (r *run) end(state job.State, reason job.Reason, now millis) {
	r.State, r.Reason, r.Ended, r.RetryAt, r.Cancel = state, reason, now, 0, ""
}

// finish ends the running attempt, and decides whether another follows.
func (r *run) finish(ending job.Ending, o job.Outcome, p job.Policy, now millis) {
	a := r.last()
	a.Ending, a.Status, a.Error, a.Response = ending, o.Status, o.Error, o.Response
	if p.Async == nil {
		a.Owner = 0 // otherwise it is in the token, whose holder must learn that the attempt has ended
	}
	switch {
	case ending == job.EndSucceeded:
		r.end(job.Succeeded, "", now)
	case r.Cancel != "":
		r.end(job.Canceled, r.Cancel, now)
	case o.Permanent || len(r.Attempts) > *p.Retries:
		r.end(job.Failed, "", now)
	default:
		r.State, r.RetryAt = job.Retrying, now.add(max(r.retryWait(p), min(o.RetryAfter, job.MaxWait)))
	}
}

// retryWait doubles with each attempt. Its jitter of under a half keeps the waits growing.
func (r *run) retryWait(p job.Policy) time.Duration {
	wait := p.Backoff.Std()
	for n := 1; n < len(r.Attempts) && wait < p.MaxBackoff.Std(); n++ {
		wait *= 2
	}
	jitter := time.Duration(hashOf(string(r.Key.id()), strconv.Itoa(len(r.Attempts))) % uint64(wait/2))
	return min(wait+jitter, p.MaxBackoff.Std())
}

// cancel ends a waiting run, or asks a running one to end. It reports whether that changed anything.
func (r *run) cancel(reason job.Reason, now millis) bool {
	switch {
	case !r.live() || r.Cancel != "":
		return false
	case r.State == job.Running:
		// No worker attends an accepted attempt. Its target finds out with its next heartbeat.
		if r.Cancel = reason; r.accepted() && !r.supervised() {
			r.endCanceled(now)
		}
	default:
		if r.State == job.Retrying {
			r.Lag += max(now-r.RetryAt, 0)
		}
		r.end(job.Canceled, reason, now)
	}
	return true
}

func (r *run) tooLate(p job.Policy, at millis) bool {
	return p.MaxLateness != 0 && r.Key.scheduled() && at > r.Key.Planned.millis().add(p.MaxLateness.Std())
}

// lapse makes the changes that need no worker: losing a silent attempt, and ending a run that may not go on.
// It reports whether it made any.
func (r *run) lapse(h *head, p job.Policy, now millis) bool {
	lost := r.State == job.Running && now > r.deadline(p)
	if lost {
		r.expire(p, now)
	}
	switch {
	case r.State != job.Queued && r.State != job.Retrying:
		return lost
	case r.Stops < h.Stops:
		r.giveUp(job.Skipped, h.stopReason(), now)
	case r.tooLate(p, max(now, r.due())):
		r.giveUp(job.Missed, job.ReasonTooLate, now)
	default:
		return lost
	}
	return true
}

// giveUp ends a waiting run: as failed if an attempt has failed, and otherwise in the given state.
func (r *run) giveUp(state job.State, reason job.Reason, now millis) {
	if len(r.Attempts) > 0 {
		state = job.Failed
		r.Lag += now - r.last().Seen
	}
	r.end(state, reason, now)
}

// overlaps reports whether the run would have been going at t had the scheduler lost no time. Of a running
// attempt it counts only the time until its last sign of life, and then as long as it is trusted.
func (r *run) overlaps(t second, now millis, trust time.Duration) bool {
	var reached millis
	switch {
	case r.accepted(), r.State == job.Queued && r.Waited:
		reached = now + 1
	case r.State == job.Running:
		reached = min(r.last().Seen.add(trust), max(now+1, r.last().Seen))
	case r.State == job.Retrying:
		reached = r.RetryAt
	case r.State.Final() && len(r.Attempts) > 0:
		reached = r.Ended
	}
	return r.Key.Planned <= t && reached-r.Lag > t.millis()
}
