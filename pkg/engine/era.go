package engine

import (
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
)

// mode is what becomes of an era's fires.
type mode uint8

const (
	firing mode = iota
	// off has no fires: the job was paused or deleted.
	off
	// stopped fires were still owed when the job was turned off, and are skipped.
	stopped
	// dropped fires fell in a long outage. They get no slots, and are recorded as missed in bulk.
	dropped
)

// era is a stretch of a job's life under one definition. It lasts until the next one begins.
type era struct {
	From second `cbor:"1,keyasint"`
	Spec specID `cbor:"2,keyasint"`
	Mode mode   `cbor:"3,keyasint,omitempty"`
	// At is the next fire of a fixed delay. Once that is taken, the end of its run sets the next.
	At second `cbor:"4,keyasint,omitempty"`

	spec *spec
}

func (e *era) delayed() bool { return e.spec.calendar.Kind() == schedule.Delay }

// next returns the era's first fire in (after, through].
func (e *era) next(after, through second) (second, bool) {
	if e.Mode == off {
		return 0, false
	}
	after = max(after, e.From-1)
	if e.delayed() {
		return e.At, e.At > after && e.At <= through && !e.spec.calendar.Ended(e.At.time())
	}
	t, ok := e.spec.calendar.Next(after.time())
	return secondOf(t), ok && secondOf(t) <= through
}

// count returns the number of the era's fires in (after, through].
func (e *era) count(after, through second) int {
	if _, ok := e.next(after, through); !ok {
		return 0
	}
	if e.delayed() {
		return 1
	}
	return e.spec.calendar.Count(max(after, e.From-1).time(), through.time())
}

// fromEnd returns the nth last of the era's fires in (after, through], of which there are at least n.
func (e *era) fromEnd(after, through second, n int) second {
	for low, high := after+1, through; ; {
		if low >= high {
			return low
		}
		if middle := (low + high + 1) / 2; e.count(middle-1, through) >= n {
			low = middle
		} else {
			high = middle - 1
		}
	}
}

// fire is a planned second with the era that it falls in.
type fire struct {
	at  second
	era *era
	// through is the era's last second.
	through second
	head    *head
}

func (h *head) eraEnd(i int) second {
	if i+1 < len(h.Eras) {
		return h.Eras[i+1].From - 1
	}
	return lastSecond
}

func (h *head) fireAfter(after second) (fire, bool) {
	for i := range h.Eras {
		if at, ok := h.Eras[i].next(after, h.eraEnd(i)); ok {
			return fire{at, &h.Eras[i], h.eraEnd(i), h}, true
		}
	}
	return fire{}, false
}

// owedBy returns the oldest fire that is due and not yet taken.
func (h *head) owedBy(now millis) (runKey, bool) {
	f, ok := h.fireAfter(h.Taken)
	return runKey{Job: h.ID, Planned: f.at}, ok && f.at <= now.second()
}

// count returns the number of fires in (after, through], over all eras.
func (h *head) count(after, through second) (n int) {
	for i := range h.Eras {
		n += h.Eras[i].count(after, min(through, h.eraEnd(i)))
	}
	return n
}

// unqueuedAfter returns the next fire that needs a slot.
func (h *head) unqueuedAfter(after second) (second, bool) {
	f, ok := h.fireAfter(after)
	for ok && f.era.Mode == dropped {
		f, ok = h.fireAfter(f.through)
	}
	return f.at, ok
}

// prune forgets the eras whose fires have all been queued and taken.
func (h *head) prune() {
	for len(h.Eras) > 1 {
		if _, owed := h.Eras[0].next(min(h.Taken, h.Cursor), h.eraEnd(0)); owed {
			return
		}
		h.Eras = h.Eras[1:]
	}
}

// begin starts an era with the next second that is not spoken for.
func (h *head) begin(s *spec, paused bool, now millis) {
	next := era{From: now.second() + 1, Spec: s.id, spec: s}
	if paused {
		next.Mode = off
	}
	if len(h.Eras) == 0 {
		h.Created, h.Taken, h.Cursor = now, next.From-1, next.From-1
	} else {
		last := h.current()
		next.From = max(next.From, h.Taken+1, last.From)
		// The slots of an unchanged timing still serve.
		if last.Mode != next.Mode || last.spec.Job.Timing != s.Job.Timing || last.spec.calendar.Offset != s.calendar.Offset || next.delayed() {
			h.Cursor = min(h.Cursor, next.From-1)
		}
	}
	if next.delayed() {
		next.At = h.firstDelayed(&next)
	}
	if paused && len(h.Eras) > 0 && !h.paused() {
		h.Stops++
		for i := range h.Eras {
			if h.Eras[i].Mode == firing {
				h.Eras[i].Mode = stopped
			}
		}
	}
	h.Eras = append(h.Eras, next)
	h.Revision++
	h.Updated = now
}

// firstDelayed returns the first fire of a new fixed-delay era, or zero if the end of an earlier run will set it.
func (h *head) firstDelayed(next *era) second {
	calendar := next.spec.calendar
	earliest := secondOf(calendar.Earliest(next.From.time()))
	if len(h.Eras) == 0 || !h.current().delayed() {
		return earliest
	}
	last := h.current()
	if _, owed := last.next(h.Taken, next.From-1); owed || last.At <= h.Taken {
		return 0
	}
	return max(earliest, min(last.At, next.From.add(calendar.Period())))
}

// rearm sets a fixed delay's next fire from the end of the run planned at taken, and reports whether it did.
func (h *head) rearm(taken second, ended millis) bool {
	last := h.current()
	if _, owed := h.fireAfter(h.Taken); owed || !last.delayed() || last.At > h.Taken || taken != h.Taken {
		return false
	}
	calendar := last.spec.calendar
	at := max((ended.add(calendar.Period()) + 999).second(), last.From, h.Taken+1)
	last.At = secondOf(calendar.Earliest(at.time()))
	h.Cursor = min(h.Cursor, last.At-1)
	return true
}

// mostMissedSingly is how many unqueued fires of one outage get a record each. More are recorded in bulk.
const mostMissedSingly = 60

// drop marks the unqueued fires that o makes the job miss, when they are many, and reports whether it did.
func (h *head) drop(o outage) bool {
	for i := range h.Eras {
		e := h.Eras[i]
		after, through := max(h.Cursor, h.Taken, o.From, e.From-1), min(o.Through, h.eraEnd(i))
		if e.Mode == off || e.Mode == dropped || after >= through {
			continue
		}
		// The last fire always gets a slot, whose turn is what records the others.
		kept := max(caughtUp(e.spec.Job.CatchUp), 1)
		if e.count(after, through) <= kept+mostMissedSingly {
			continue
		}
		gap, rest := e, e
		gap.From, gap.Mode = after+1, dropped
		rest.From = e.fromEnd(after, through, kept)
		h.Eras = slices.Insert(h.Eras, i+1, gap, rest)
		return true
	}
	return false
}
