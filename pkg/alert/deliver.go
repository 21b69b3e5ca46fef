package alert

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// messagePrefix starts the body of a queue message, and the channel follows.
	messagePrefix = "alert "
	// early is how long before its time a queue may deliver.
	early = 2 * time.Second
	// maxNotes bounds the jobs that one message covers, and maxNamed those that it names.
	maxNotes, maxNamed = 10_000, 5
)

// Owns reports whether a queue message is for Handle.
func Owns(body string) bool { return strings.HasPrefix(body, messagePrefix) }

// Handle sends at most one message to one channel. It is a queue.Handler.
func (s *Service) Handle(ctx context.Context, body string) error {
	channel := job.ParseRef(strings.TrimPrefix(body, messagePrefix), "")
	if !validBox(channel) {
		return s.cfg.Queue.Send(ctx, queue.Message{Lane: queue.Dead, Body: body})
	}
	lease, err := s.takeLease(ctx, channel)
	if err == nil && !lease.IsZero() {
		err = s.deliver(ctx, channel, lease)
	}
	if err != nil {
		return fmt.Errorf("alert channel %s: %w", channel, err)
	}
	return nil
}

// takeLease returns zero unless the outbox is due. A later time has a message of its own, or else the tick's.
func (s *Service) takeLease(ctx context.Context, channel job.Ref) (time.Time, error) {
	r, err := store.Get[outbox](ctx, s.store, outboxKey(channel))
	next := r.Value.next()
	if err != nil || next.IsZero() || time.Until(next) > early {
		return time.Time{}, err
	}
	select {
	case <-time.After(time.Until(next)):
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
	var lease time.Time
	err = s.changeOutbox(ctx, channel, func(o *outbox) bool {
		if lease = (time.Time{}); o.next().IsZero() || o.next().After(now()) {
			return false
		}
		// A test message may have gone since the delivery was queued.
		if o.NotBefore.After(now()) {
			o.Due, o.Lease = o.NotBefore, time.Time{}
			return true
		}
		lease = now().Add(leaseTime)
		o.Due, o.Lease = time.Time{}, lease
		return true
	})
	return lease, err
}

// deliver sends the oldest topic in an outbox. After a fault the lease runs out, and the tick wakes the outbox.
func (s *Service) deliver(ctx context.Context, channel job.Ref, lease time.Time) error {
	release := func(change func(*outbox)) error {
		return s.changeOutbox(ctx, channel, func(o *outbox) bool {
			if !o.Lease.Equal(lease) {
				return false
			}
			o.Lease = time.Time{}
			change(o)
			return true
		})
	}
	notes, err := store.List[note](ctx, s.store, store.Range{Partition: notePartition(channel), Limit: maxNotes})
	if err != nil {
		return err
	}
	prepare := s.channelPost
	if isAlarm(channel) {
		prepare = s.alarmPost
	}
	p, err := prepare(ctx, channel, notes)
	switch {
	case errNoChannel.Matches(err):
		return s.discardOutbox(ctx, channel)
	case err != nil:
		return err
	case len(notes) == 0:
		return release(func(*outbox) {})
	case len(p.notes) == 0:
		// More may lie behind those that were dropped.
		return release(func(o *outbox) { o.arm() })
	}
	b := oldestBatch(p.notes)
	if ripe := b.ripe(); ripe.After(now()) {
		return release(func(o *outbox) { o.Due = ripe })
	}
	summary, err := s.summarise(ctx, b, p.named)
	if err != nil {
		return err
	}
	failure := p.send(b.id(channel), summary)
	if failure != nil {
		s.cfg.Log.Warn("an alert was not delivered", "channel", channel.String(), "error", failure)
	}
	// Retrying for a recipient who will never take it would mail the others for ever.
	if failure != nil && (!notify.Partial(failure) || !notify.Permanent(failure)) {
		b.notes = slices.DeleteFunc(b.notes, func(n noteRecord) bool { return p.patience == 0 || now().Sub(n.Value.posted(b.topic)) < p.patience })
	}
	if err := fanout.Each(width, b.notes, func(_ int, n noteRecord) error { return s.strike(ctx, b.topic, n) }); err != nil {
		return err
	}
	// One more visit finds what is left, or leaves the outbox idle.
	return release(func(o *outbox) { o.Due = o.record(failure, p.gap) })
}

// posting is how one delivery is made, which differs between a channel and an alarm.
type posting struct {
	notes []noteRecord
	// named bounds the jobs that the message names.
	named int
	// gap is the service's rate limit. patience is how long news is tried; zero means until it gets through.
	gap, patience time.Duration
	send          func(id string, summary alerting.Summary) error
}

func (s *Service) channelPost(ctx context.Context, channel job.Ref, notes []noteRecord) (posting, error) {
	c, err := s.findChannel(ctx, channel)
	return posting{notes: notes, named: maxNamed, gap: c.Value.MinGap(), send: func(id string, summary alerting.Summary) error {
		return s.send(ctx, channel, c.Value, id, word(summary), summary)
	}}, err
}

// send makes one try. Addresses in to replace the channel's recipients.
func (s *Service) send(ctx context.Context, channel job.Ref, settings alerting.ChannelSettings, id string, w wording, summary alerting.Summary, to ...string) error {
	m := notify.Message{ID: id, Title: w.title, Lines: w.lines, To: to}
	m.Data, _ = json.Marshal(summary) // plain fields cannot fail
	if s.cfg.PublicURL != "" {
		m.Link = s.cfg.PublicURL + linkPath(summary)
	}
	ctx, cancel := context.WithTimeout(ctx, notify.Timeout+time.Second)
	defer cancel()
	return s.cfg.Sender.Send(ctx, channel.Group, settings.Channel, m)
}

func linkPath(summary alerting.Summary) string {
	switch {
	case summary.Jobs == 1 && summary.Topic == alerting.TopicSuccess:
		return "/v1/runs/" + string(summary.Successes[0].Run)
	case summary.Jobs == 1 && summary.Topic == alerting.TopicTrouble && summary.Incidents[0].Run != "":
		return "/v1/runs/" + string(summary.Incidents[0].Run)
	case summary.Topic == alerting.TopicTrouble:
		return "/v1/incidents"
	}
	return "/"
}

// batch is the notes that have news on one topic, oldest first.
type batch struct {
	topic alerting.Topic
	notes []noteRecord
}

func (b batch) posted(i int) time.Time { return b.notes[i].Value.posted(b.topic) }

func oldestBatch(notes []noteRecord) (oldest batch) {
	for _, topic := range []alerting.Topic{alerting.TopicTrouble, alerting.TopicRecovery, alerting.TopicSuccess} {
		b := batch{topic, slices.DeleteFunc(slices.Clone(notes), func(n noteRecord) bool { return n.Value.posted(topic).IsZero() })}
		slices.SortStableFunc(b.notes, func(x, y noteRecord) int { return x.Value.posted(topic).Compare(y.Value.posted(topic)) })
		if len(b.notes) > 0 && (len(oldest.notes) == 0 || b.posted(0).Before(oldest.posted(0))) {
			oldest = b
		}
	}
	return oldest
}

// ripe returns when the batch has waited long enough for more.
func (b batch) ripe() time.Time {
	first := b.posted(0)
	return first.Add(min(b.posted(len(b.notes)-1).Sub(first)+gather, mostGather))
}

// id stays the same while the batch holds the same news, so that a receiver can drop a repeat.
func (b batch) id(channel job.Ref) string {
	var text strings.Builder
	fmt.Fprintln(&text, channel, b.topic)
	for i, n := range b.notes {
		fmt.Fprintln(&text, n.Key.Sort, b.posted(i).UnixNano())
		if b.topic == alerting.TopicSuccess {
			fmt.Fprintln(&text, n.Value.Success.Count)
		}
	}
	return fmt.Sprintf("alert-%016x", hash(text.String()))
}

func (s *Service) summarise(ctx context.Context, b batch, named int) (alerting.Summary, error) {
	summary := alerting.Summary{Topic: b.topic, Jobs: len(b.notes)}
	for _, r := range b.notes[:min(len(b.notes), named)] {
		n, ref := r.Value, refOf(r.Key.Sort)
		switch b.topic {
		case alerting.TopicSuccess:
			summary.Successes = append(summary.Successes, alerting.Success{Group: ref.Group, Job: ref.Name, Run: n.Success.Run, Count: n.Success.Count})
		case alerting.TopicRecovery:
			summary.Incidents = append(summary.Incidents, n.Recovery.View)
		default:
			// Further trouble is counted only in the incident.
			live, err := store.Get[incident](ctx, s.store, incidentKey(ref))
			if err != nil {
				return summary, err
			}
			view := n.Trouble.View
			if live.Value.Open {
				view = live.Value.View
			}
			summary.Incidents = append(summary.Incidents, view)
		}
	}
	return summary, nil
}
