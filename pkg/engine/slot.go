package engine

import (
	"context"
	"slices"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// slotSize is how many entries share a slot, and so a message.
const slotSize = 100

var (
	// slots lists runs by planned second.
	slots = store.Shards{Name: "slot", Count: 16}
	// openSlots indexes the slots that have work or an uncounted change left.
	openSlots = store.Shards{Name: "open", Count: 16}
)

// slot watches over runs of one planned second. Every run is in at least one, which is saved before it.
type slot struct {
	Entries []entry `cbor:"1,keyasint"`
	// Counted is set while the reports agree with the entries.
	Counted bool `cbor:"2,keyasint,omitempty"`
	// Resent is when the sweep last sent the slot.
	Resent millis `cbor:"3,keyasint,omitempty"`
}

type slotRecord = store.Record[slot]

// entry is a slot's note on one run.
type entry struct {
	Job   job.ID `cbor:"1,keyasint"`
	Group string `cbor:"2,keyasint"`
	Tag   string `cbor:"3,keyasint,omitempty"`
	// State is the run's when last seen. Done without a state means that there is no such run.
	State job.State `cbor:"4,keyasint,omitempty"`
	// Done is set once the run has ended and all that follows from it has been seen to.
	Done  bool `cbor:"5,keyasint,omitempty"`
	Fires int  `cbor:"6,keyasint,omitempty"`
	Slow  bool `cbor:"7,keyasint,omitempty"`
	// Wake is when to look at the run again; zero means just before the planned second.
	Wake  millis `cbor:"8,keyasint,omitempty"`
	Polls int    `cbor:"9,keyasint,omitempty"`
	// Seed is the run itself, where no schedule makes it, until it has an item.
	Seed *run `cbor:"10,keyasint,omitempty"`
	// Warned is set once the run has been reported as taking too long.
	Warned bool `cbor:"11,keyasint,omitempty"`

	planned second
}

func (h *head) entry(key runKey) entry {
	return entry{Job: key.Job, Group: h.current().spec.Job.Group, Tag: key.Tag, Slow: h.Slow > 0, planned: key.Planned}
}

func (en *entry) run() runKey { return runKey{Job: en.Job, Planned: en.planned, Tag: en.Tag} }

func (en *entry) lane() queue.Lane {
	if en.Slow {
		return queue.Slow
	}
	return queue.Fast
}

func (en *entry) wake() millis {
	if en.Wake == 0 {
		return en.planned.millis().add(-lead)
	}
	return en.Wake
}

// slotID is a slot's sort key: its second, and a hash of its content.
type slotID string

func (id slotID) planned() second { return second(digits(string(id[:10]))) }

func (id slotID) key() store.Key {
	return store.Key{Partition: slots.Partition(hashOf(string(id))), Sort: string(id)}
}

// newSlot returns a slot for entries of one second. Equal entries and salt give the same slot, so a repeat adds nothing.
func newSlot(salt string, entries []entry) *slotRecord {
	parts := []string{salt}
	for i := range entries {
		parts = append(parts, strconv.Itoa(int(entries[i].Job)), entries[i].Tag)
	}
	id := slotID(entries[0].planned.key() + strconv.FormatUint(hashOf(parts...), 36))
	r := &slotRecord{Meta: store.Meta{Key: id.key()}, Value: slot{Entries: entries}}
	r.Index[store.Work] = store.Key{Partition: openSlots.Partition(hashOf(string(id))), Sort: string(id)}
	return r
}

// dated fills in what the slot's key says about its entries.
func dated(r *slotRecord) []entry {
	planned := slotID(r.Key.Sort).planned()
	for i := range r.Value.Entries {
		r.Value.Entries[i].planned = planned
	}
	return r.Value.Entries
}

// wakeUps returns the messages that wake entries of a slot: one for each lane and second.
func wakeUps(id slotID, entries []entry) []queue.Message {
	var messages []queue.Message
	for i := range entries {
		if entries[i].Done {
			continue
		}
		lane, at := entries[i].lane(), entries[i].wake().time()
		same := slices.IndexFunc(messages, func(m queue.Message) bool { return m.Lane == lane && m.At.Unix() == at.Unix() })
		if same < 0 {
			messages = append(messages, message{Slot: id, Lane: lane}.at(at))
		} else if at.Before(messages[same].At) {
			messages[same].At = at
		}
	}
	return messages
}

// open saves slots and then sends them. The sweep can resend a saved slot, but could not find an unsaved one.
func (e *Engine) open(ctx context.Context, records []*slotRecord) error {
	var messages []queue.Message
	for _, r := range records {
		messages = append(messages, wakeUps(slotID(r.Key.Sort), r.Value.Entries)...)
	}
	err := fanout.Each(width, records, func(_ int, r *slotRecord) error {
		_, err := store.Create(ctx, e.store, r)
		return err
	})
	if err != nil {
		return err
	}
	return e.cfg.Queue.Send(ctx, messages...)
}

// watch opens a slot for one run.
func (e *Engine) watch(ctx context.Context, salt string, en entry) error {
	return e.open(ctx, []*slotRecord{newSlot(salt, []entry{en})})
}

// nudge has a run looked at now, ahead of the slot that already watches it.
func (e *Engine) nudge(ctx context.Context, h *head, key runKey) error {
	return e.watch(ctx, strconv.FormatInt(int64(e.now()), 10), h.entry(key))
}

// nudgeJob is nudge for a caller that has no head.
func (e *Engine) nudgeJob(ctx context.Context, key runKey) error {
	h, err := e.head(ctx, key.Job)
	if err != nil || !h.Exists() {
		return err
	}
	return e.nudge(ctx, &h.Value, key)
}
