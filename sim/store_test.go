package sim

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var (
	errDead      = errors.New("the process is dead")
	errThrottled = errors.New("throttled")
	errNoAnswer  = errors.New("the answer was lost")
)

// operation is one request to the table or the queue.
type operation struct {
	verb string
	key  store.Key
	// writes is set for a request that changes something.
	writes bool
	apply  func(dice) error
}

// identity leaves out the one random part of a key: the nonce of a definition.
func (op operation) identity(a *actor) dice {
	sort := op.key.Sort
	if strings.HasPrefix(op.key.Partition, "spec#") {
		sort, _, _ = strings.Cut(sort, "#")
	}
	return a.dice.of(op.verb).of(op.key.Partition).of(sort).now()
}

// perform carries an operation over an unreliable network, for a process that can die on the way.
func (w *world) perform(ctx context.Context, op operation) (err error) {
	a := actorOf(ctx)
	if a == nil {
		return op.apply(0) // a process is starting
	}
	if a.dead() {
		return errDead
	}
	d := op.identity(a)
	if w.trace != nil && op.writes {
		defer func() { w.logf("    %s in %d: %s %v: %v", a.name, a.number, op.verb, op.key, err) }()
	}
	if err := w.travel(ctx, a, d.of("there")); err != nil {
		return err
	}
	throttling := w.throttling
	if w.brownout.holds(time.Now()) {
		throttling = 0.9
	}
	if w.strikes("throttled requests", d, throttling) {
		return errThrottled
	}
	if !op.writes {
		err = op.apply(d)
		if op.verb == "get" { // the answer can be old by the time that it is acted on
			return errors.Join(err, w.travel(ctx, a, d.of("back")))
		}
		return err
	}

	if w.strikes("crashes before a write", d, w.crashes) {
		w.crash(a.process)
		return errDead
	}
	err = op.apply(d)
	if w.strikes("crashes after a write", d, w.crashes) || err == nil && w.killAfter != nil && w.killAfter(a, op) {
		w.crash(a.process)
	}
	if err := w.travel(ctx, a, d.of("back")); err != nil {
		return err
	}
	if w.strikes("lost answers", d, w.lostAnswers) {
		return errNoAnswer
	}
	if w.strikes("resent writes", d, w.resends) {
		if !sleep(ctx, d.of("resend").span(0, time.Second)) || a.dead() {
			return errNoAnswer
		}
		return op.apply(d.of("resend"))
	}
	return err
}

func (w *world) travel(ctx context.Context, a *actor, d dice) error {
	wait := d.span(w.latency/10, w.latency)
	if w.strikes("stalls", d, w.stalls) {
		sleep(ctx, d.span(time.Second, 20*time.Second))
	} else {
		time.Sleep(wait)
	}
	if a.dead() {
		return errDead
	}
	w.mu.Lock()
	w.digest += d
	w.mu.Unlock()
	return ctx.Err()
}

// faultyStore is DynamoDB on a bad day.
type faultyStore struct{ *world }

func (s faultyStore) Get(ctx context.Context, key store.Key) (item store.Item, err error) {
	err = s.perform(ctx, operation{verb: "get", key: key, apply: func(dice) (err error) {
		item, err = s.table.Get(ctx, key)
		return err
	}})
	return item, err
}

func (s faultyStore) Range(ctx context.Context, r store.Range) (items []store.Item, err error) {
	err = s.perform(ctx, operation{verb: "range", key: store.Key{Partition: r.Partition, Sort: r.From}, apply: func(dice) (err error) {
		items, err = s.table.Range(ctx, r)
		return err
	}})
	return items, err
}

func (s faultyStore) Lookup(ctx context.Context, index store.Index, r store.Range) (entries []store.Entry, err error) {
	err = s.perform(ctx, operation{verb: "lookup", key: store.Key{Partition: r.Partition, Sort: r.From}, apply: func(dice) (err error) {
		entries, err = s.index.Lookup(ctx, index, r)
		return err
	}})
	return entries, err
}

func (s faultyStore) Put(ctx context.Context, item store.Item, expect store.Version) error {
	return s.perform(ctx, operation{verb: "put", key: item.Key, writes: true, apply: func(d dice) error {
		if err := s.table.Put(ctx, item, expect); err != nil || actorOf(ctx) == nil {
			return err
		}
		s.reindex(item.Meta, d)
		s.mu.Lock()
		defer s.mu.Unlock()
		if item.Key.Partition == "system" && actorOf(ctx).name == "tick" {
			s.beats = append(s.beats, actorOf(ctx).began)
		}
		if id, ok := runOfKey(item.Key); ok {
			s.observe(id)
		}
		return nil
	}})
}

func (s faultyStore) Delete(ctx context.Context, key store.Key, expect store.Version) error {
	return s.perform(ctx, operation{verb: "delete", key: key, writes: true, apply: func(d dice) error {
		err := s.table.Delete(ctx, key, expect)
		if err == nil {
			s.reindex(store.Meta{Key: key}, d)
		}
		return err
	}})
}

// runOfKey tells which run an item holds, so that the observer can look at each of its states.
func runOfKey(key store.Key) (job.RunID, bool) {
	number, ok := strings.CutPrefix(key.Partition, "run#")
	if !ok {
		return "", false
	}
	return job.RunID(strings.TrimSuffix(strings.TrimLeft(number, "0")+"-"+key.Sort[:10]+"-"+key.Sort[10:], "-")), true
}

// indexed is an item's latest index entries, and when the index will show them.
type indexed struct {
	entries [store.Indexes]store.Key
	shown   time.Time
}

// reindex copies an item's entries to the index: at once or late, but in order.
func (w *world) reindex(m store.Meta, d dice) {
	w.mu.Lock()
	last := w.indexed[m.Key]
	if last == nil {
		last = &indexed{}
	}
	same := last.entries == m.Index
	w.mu.Unlock()
	if same {
		return
	}
	shown := time.Now()
	if w.strikes("lagging index rows", d, w.indexLag) {
		shown = shown.Add(d.span(0, w.longestLag))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !shown.After(last.shown) {
		shown = last.shown.Add(time.Nanosecond)
	}
	w.indexed[m.Key] = &indexed{m.Index, shown}
	show := func() {
		if err := w.index.Put(context.Background(), store.Item{Meta: store.Meta{Key: m.Key, Version: 1, Index: m.Index}}, store.Any); err != nil {
			panic(err)
		}
	}
	if wait := time.Until(shown); wait > 0 {
		time.AfterFunc(wait, show)
	} else {
		show()
	}
}
