package alert

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// News waits until none has come for gather, so that a storm shares one message, but no longer than mostGather.
	gather, mostGather = 2 * time.Second, 20 * time.Second
	// leastGap parts a channel's messages where its service would take them faster.
	leastGap = 5 * time.Second
	// A failing channel waits an eighth of the time that it has been failing, within these.
	leastBackoff, mostBackoff = 5 * time.Second, 10 * time.Minute
	// leaseTime outlasts a send with the reads before it and the writes after it.
	leaseTime = notify.Timeout + 50*time.Second
	// keepIdleAlarm is how long an address's status outlasts its last mail.
	keepIdleAlarm = 30 * 24 * time.Hour
)

var dueOutboxes = store.Shards{Name: "outbox", Count: 1}

// outbox paces one channel's messages, and keeps their results.
type outbox struct {
	// Due is when to deliver next; zero means that no news waits.
	Due time.Time `cbor:"1,keyasint"`
	// Lease is when the delivery in hand counts as dead; zero means there is none.
	Lease time.Time `cbor:"2,keyasint"`
	// NotBefore keeps to the service's rate limit.
	NotBefore time.Time              `cbor:"3,keyasint"`
	Status    alerting.ChannelStatus `cbor:"4,keyasint"`
}

func outboxKey(channel job.Ref) store.Key {
	return store.Key{Partition: "outbox#" + channel.String(), Sort: sortKey(channel)}
}

// next returns when the outbox needs attention, or zero for never.
func (o *outbox) next() time.Time {
	if !o.Lease.IsZero() {
		return o.Lease
	}
	return o.Due
}

// arm makes an idle outbox due, and reports whether it was idle.
func (o *outbox) arm() bool {
	if !o.Due.IsZero() {
		return false
	}
	o.Due = later(now().Add(gather), o.NotBefore)
	return true
}

// hurry ends a back-off, and reports whether there was one.
func (o *outbox) hurry() bool {
	soonest := later(now(), o.NotBefore)
	if !o.Due.After(soonest) {
		return false
	}
	o.Due = soonest
	return true
}

// record keeps the result of a send, and returns when the next may follow.
func (o *outbox) record(failure error, gap time.Duration) time.Time {
	at, status := now(), &o.Status
	o.NotBefore = at.Add(max(gap, min(notify.RetryAfter(failure), time.Hour)))
	if failure == nil {
		status.LastDelivery, status.FailingSince = at, time.Time{}
		return later(o.NotBefore, at.Add(leastGap))
	}
	if status.LastError, status.LastErrorAt = clip(failure.Error()), at; status.FailingSince.IsZero() {
		status.FailingSince = at
	}
	// Even a refusal for good is tried again, since someone may mend a secret.
	return later(o.NotBefore, at.Add(min(max(at.Sub(status.FailingSince)/8, leastBackoff), mostBackoff)))
}

// changeOutbox saves what change did, if it reports a change, and queues the delivery that is then due.
func (s *Service) changeOutbox(ctx context.Context, channel job.Ref, change func(*outbox) bool) error {
	var changed bool
	r, err := store.Update(ctx, s.store, outboxKey(channel), func(r *store.Record[outbox]) error {
		if changed = change(&r.Value); !changed {
			return store.ErrUnchanged
		}
		if r.Index[store.Work], r.Expires = (store.Key{}), (time.Time{}); !r.Value.next().IsZero() {
			r.Index[store.Work] = dueEntry(dueOutboxes, r.Value.next(), channel)
		} else if isAlarm(channel) {
			r.Expires = now().Add(keepIdleAlarm)
		}
		return nil
	})
	// A lease's holder queues the next delivery when it has done.
	if err != nil || !changed || r.Value.Due.IsZero() || !r.Value.Lease.IsZero() {
		return err
	}
	return s.wake(ctx, channel, r.Value.Due)
}

func (s *Service) wake(ctx context.Context, channel job.Ref, at time.Time) error {
	return s.cfg.Queue.Send(ctx, queue.Message{Lane: queue.Slow, Body: messagePrefix + channel.String(), At: at})
}

func (s *Service) wakeOverdue(ctx context.Context) error {
	return s.visit(ctx, dueOutboxes, dueBy(now().Add(-s.cfg.Pace.Overdue)), func(ctx context.Context, key store.Key) error {
		return s.wake(ctx, refOf(key.Sort), time.Time{})
	})
}

// discardOutbox drops what a deleted channel leaves. The outbox goes last, so that a tick finishes after a crash.
func (s *Service) discardOutbox(ctx context.Context, channel job.Ref) error {
	for {
		notes, err := s.store.Range(ctx, store.Range{Partition: notePartition(channel), Limit: pageSize})
		if err != nil {
			return err
		}
		if len(notes) == 0 {
			return s.store.Delete(ctx, outboxKey(channel), store.Any)
		}
		if err := fanout.Each(width, notes, func(_ int, n store.Item) error { return s.store.Delete(ctx, n.Key, store.Any) }); err != nil {
			return err
		}
	}
}
