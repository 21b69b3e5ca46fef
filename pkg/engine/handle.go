package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// earlyDelivery covers the queue's whole seconds and the wake-ups that share a message.
	earlyDelivery = 2 * time.Second
	// gather is how long an entry that must go back to the queue waits for others to share the write.
	gather = 100 * time.Millisecond
	// mostResends bounds how often a failing message is sent anew before the queue's own redelivery takes over.
	mostResends = 6
)

// message is the body of a queue message. It has exactly one of Slot, Partitions and Changed.
type message struct {
	Lane queue.Lane `json:"lane"`
	// Slot wakes a slot's entries in this lane.
	Slot slotID `json:"slot,omitempty"`
	// Partitions asks for a refill of part of the due index.
	Partitions []int `json:"partitions,omitempty"`
	// Changed are jobs whose fires are queued no further than Queued.
	Changed []job.ID `json:"changed,omitempty"`
	Queued  second   `json:"queued,omitempty"`
	Tries   int      `json:"tries,omitempty"`
}

func (m message) at(t time.Time) queue.Message {
	body, _ := json.Marshal(m) // plain fields cannot fail
	return queue.Message{Lane: m.Lane, Body: string(body), At: t}
}

var slotIDPattern = regexp.MustCompile(`^\d{10}[a-z0-9]{1,13}$`)

func parseMessage(body string) (message, error) {
	var m message
	if err := json.Unmarshal([]byte(body), &m); err != nil {
		return m, err
	}
	if m.Lane != queue.Fast && m.Lane != queue.Slow || !slotIDPattern.MatchString(string(m.Slot)) && len(m.Partitions)+len(m.Changed) == 0 {
		return m, errors.New("not a message of this scheduler")
	}
	return m, nil
}

// Handle takes one message of the fast or slow lane. It is a queue.Handler.
func (e *Engine) Handle(ctx context.Context, body string) error {
	m, err := parseMessage(body)
	if err != nil {
		e.cfg.Log.Error("a message goes to the dead-letter queue", "error", err)
		return e.cfg.Queue.Send(ctx, queue.Message{Lane: queue.Dead, Body: body})
	}
	switch {
	case len(m.Partitions) > 0:
		err = e.refillAhead(ctx, m.Partitions)
	case len(m.Changed) > 0:
		err = e.refillChanged(ctx, m)
	default:
		err = e.attend(ctx, m)
	}
	if err == nil || m.Tries >= mostResends {
		return err
	}
	// Redelivery takes as long as the longest call, so send the message anew.
	retry := m
	retry.Tries++
	if e.cfg.Queue.Send(ctx, retry.at(e.cfg.Now().Add(time.Second<<max(m.Tries, 0)))) != nil {
		return err
	}
	e.cfg.Log.Warn("a message will be tried again", "error", err)
	return nil
}

// progress is what a worker made of the entry at an index, which it found with the wake-up seen.
type progress struct {
	index int
	seen  millis
	entry entry
}

// attend works on the entries of a slot that are due in the message's lane.
func (e *Engine) attend(ctx context.Context, m message) error {
	r, err := store.Get[slot](ctx, e.store, m.Slot.key())
	if err != nil {
		return err
	}
	var due []progress
	var later []entry
	for i, en := range dated(&r) {
		switch {
		case en.Done || en.lane() != m.Lane:
		case en.wake() <= e.now().add(earlyDelivery):
			due = append(due, progress{i, en.Wake, en})
		case en.Wake == 0:
			later = append(later, en)
		}
	}
	if len(due) == 0 {
		// A slot's first message comes too early only if a clock is off, and no other would follow it.
		return e.cfg.Queue.Send(ctx, wakeUps(m.Slot, later)...)
	}

	slices.SortStableFunc(due, func(a, b progress) int { return int(a.entry.wake() - b.entry.wake()) })
	results := make(chan progress, len(due))
	go func() {
		for _, p := range due {
			if !e.sleep(ctx, p.entry.wake(), e.draining) {
				results <- p
				continue
			}
			go func() {
				w := worker{Engine: e, entry: p.entry, key: p.entry.run(), lane: m.Lane}
				p.entry = w.work(ctx)
				results <- p
			}()
		}
	}()
	return e.collect(ctx, &r, results, len(due))
}

// collect records workers' results: all in one write, unless some must not wait for the slowest.
func (e *Engine) collect(ctx context.Context, r *slotRecord, results <-chan progress, count int) error {
	var batch []progress
	var flush <-chan time.Time
	var failed error
	for count > 0 {
		select {
		case p := <-results:
			batch = append(batch, p)
			if count--; count > 0 {
				if flush == nil && !p.entry.Done {
					flush = time.After(gather)
				}
				continue
			}
		case <-flush:
		}
		failed = errors.Join(failed, e.record(ctx, r, batch))
		batch, flush = nil, nil
	}
	return failed
}

// record merges results into the slot, and sends the wake-ups that they ask for.
func (e *Engine) record(ctx context.Context, r *slotRecord, batch []progress) error {
	var waiting []entry
	err := e.persist(ctx, func(ctx context.Context) error {
		next := *r
		next.Value.Entries = slices.Clone(r.Value.Entries)
		err := store.Change(ctx, e.store, &next, func(r *slotRecord) error {
			var changed bool
			if waiting, changed = r.Value.merge(batch); !changed {
				return store.ErrUnchanged
			}
			return nil
		})
		if err != nil {
			return err
		}
		*r = next
		return e.cfg.Queue.Send(ctx, wakeUps(slotID(r.Key.Sort), waiting)...)
	})
	if err != nil {
		return fmt.Errorf("record slot %s: %w", r.Key.Sort, err)
	}
	return nil
}

// merge takes in results, and returns the entries whose wake-up is now ours to send.
func (s *slot) merge(batch []progress) (waiting []entry, changed bool) {
	for _, p := range batch {
		if p.index >= len(s.Entries) || s.Entries[p.index].Done {
			continue
		}
		stored := &s.Entries[p.index]
		// Where a duplicate of our message has set a wake-up that is soon enough, one chain of messages will do.
		if !p.entry.Done && stored.Wake != p.seen && stored.Wake < p.entry.Wake {
			continue
		}
		s.Counted = s.Counted && stored.State == p.entry.State && !p.entry.Done
		*stored, changed = p.entry, true
		if !p.entry.Done {
			waiting = append(waiting, p.entry)
		}
	}
	return waiting, changed
}
