package alert

import (
	"context"
	"errors"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// note is what one channel has yet to hear of one job. Later news replaces or joins the earlier,
// so a dead channel's backlog grows with its jobs and not with time.
type note struct {
	Trouble  *incidentNews `cbor:"1,keyasint,omitempty"`
	Recovery *incidentNews `cbor:"2,keyasint,omitempty"`
	Success  *successNews  `cbor:"3,keyasint,omitempty"`
	// Changed is that of the latest incident news that it took.
	Changed time.Time `cbor:"4,keyasint"`
}

type incidentNews struct {
	Posted time.Time         `cbor:"1,keyasint"`
	View   alerting.Incident `cbor:"2,keyasint"`
}

type successNews struct {
	Posted time.Time `cbor:"1,keyasint"`
	Run    job.RunID `cbor:"2,keyasint"`
	Count  int       `cbor:"3,keyasint"`
	Seen   seen      `cbor:"4,keyasint"`
}

type noteRecord = store.Record[note]

func notePartition(channel job.Ref) string { return "note#" + channel.String() }

// take adds an incident's news, and reports whether it is new.
func (n *note) take(in incident) bool {
	if !in.Changed.After(n.Changed) {
		return false
	}
	n.Changed = in.Changed
	news := &incidentNews{Posted: now(), View: in.View}
	if in.Open {
		n.Trouble, n.Recovery = news, nil
		return true
	}
	if n.Recovery = news; n.Trouble != nil {
		n.Trouble.View = in.View
	}
	return true
}

// posted returns when the note's news on a topic came, or zero if it has none that can be sent.
func (n note) posted(topic alerting.Topic) time.Time {
	switch {
	case topic == alerting.TopicTrouble && n.Trouble != nil:
		return n.Trouble.Posted
	case topic == alerting.TopicRecovery && n.Recovery != nil && n.Trouble == nil:
		return n.Recovery.Posted
	case topic == alerting.TopicSuccess && n.Success != nil:
		return n.Success.Posted
	}
	return time.Time{}
}

// without returns the note less the news that was sent, which leaves what has come since.
func (n note) without(topic alerting.Topic, sent note) note {
	switch {
	case !n.posted(topic).Equal(sent.posted(topic)):
	case topic == alerting.TopicTrouble:
		n.Trouble = nil
	case topic == alerting.TopicRecovery:
		n.Recovery = nil
	case n.Success.Count == sent.Success.Count:
		n.Success = nil
	default:
		rest := *n.Success
		rest.Posted, rest.Count = now(), rest.Count-sent.Success.Count
		n.Success = &rest
	}
	return n
}

// post changes a job's note in each channel's outbox, and makes sure that the outbox will be sent.
func (s *Service) post(ctx context.Context, channels []job.Ref, about job.Ref, change func(*note) bool) error {
	return fanout.Each(width, channels, func(_ int, channel job.Ref) error {
		_, err := store.Update(ctx, s.store, store.Key{Partition: notePartition(channel), Sort: sortKey(about)}, func(r *noteRecord) error {
			if !change(&r.Value) {
				return store.ErrUnchanged
			}
			return nil
		})
		if err != nil {
			return err
		}
		// The note comes first: a delivery clears Due and then reads the notes, so one side sees the other.
		return s.changeOutbox(ctx, channel, (*outbox).arm)
	})
}

// strike takes the news that was sent out of its note.
func (s *Service) strike(ctx context.Context, topic alerting.Topic, sent noteRecord) error {
	for r := sent; r.Exists(); {
		var err error
		if r.Value = r.Value.without(topic, sent.Value); r.Value == (note{Changed: r.Value.Changed}) {
			err = s.store.Delete(ctx, r.Key, r.Version)
		} else {
			err = store.Save(ctx, s.store, &r)
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if r, err = store.Get[note](ctx, s.store, sent.Key); err != nil {
			return err
		}
	}
	return nil
}
