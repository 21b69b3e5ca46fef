package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	batchSize = 10
	// mostHops is where Lambda's loop detection cuts a chain of messages.
	mostHops = 16
	// rampStep is how long a backlog lasts before it earns one more invocation. AWS is quicker.
	rampStep = 5 * time.Second
)

var errPartial = errors.New("part of the batch was refused")

type message struct {
	queue.Message
	dice    dice
	hops    int
	visible time.Time
}

// lane is a queue's visible messages, and the invocations that its poller has going.
type lane struct {
	backlog []message
	running int
}

// faultyQueue is SQS on a bad day.
type faultyQueue struct{ *world }

func (q faultyQueue) Send(ctx context.Context, messages ...queue.Message) error {
	if len(messages) == 0 {
		return nil
	}
	a := actorOf(ctx)
	key := store.Key{Partition: string(messages[0].Lane), Sort: messages[0].Body}
	return q.perform(ctx, operation{verb: "send", key: key, writes: true, apply: func(d dice) (err error) {
		for _, m := range messages {
			d := d.of(m.Body).n(m.At.Unix())
			if q.strikes("refused batch entries", d, q.partialSends) {
				err = errPartial
				continue
			}
			delay := min(max(m.At.Sub(a.now()), 0).Truncate(time.Second), queue.MaxDelay)
			q.enqueue(message{Message: m, dice: d, hops: a.hops + 1}, delay)
		}
		return err
	}})
}

func (w *world) enqueue(m message, delay time.Duration) {
	if w.cutLoops && m.hops > mostHops {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.count["messages cut at 16 hops"]++
		return
	}
	if w.strikes("repeated messages", m.dice, w.repeats) {
		twin := m
		twin.dice = m.dice.of("twin")
		w.deliver(twin, delay+twin.dice.span(0, pick(twin.dice.n(1), time.Millisecond, time.Second, time.Minute)))
	}
	if w.strikes("delayed messages", m.dice, w.delays) {
		delay += m.dice.span(0, pick(m.dice.n(1), 2*time.Second, 20*time.Second, 100*time.Second))
	}
	w.deliver(m, delay)
}

func (w *world) deliver(m message, delay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lanes[m.Lane] == nil {
		w.breach(accountedFor, "a message went to the lane %q: %s", m.Lane, m.Body)
		return
	}
	m.visible = time.Now().Add(delay)
	if w.blackout.holds(m.visible) {
		m.visible = w.blackout.to.Add(m.dice.span(0, 3*time.Second))
	}
	w.stir(1)
	w.after(time.Until(m.visible)+m.dice.span(time.Millisecond, 30*time.Millisecond), func() {
		w.mu.Lock()
		l := w.lanes[m.Lane]
		l.backlog = append(l.backlog, m)
		w.mu.Unlock()
		w.poll(l, m.dice)
	})
}

// poll is Lambda's event source: it hands batches to as many invocations as it has ramped up to.
func (w *world) poll(l *lane, d dice) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(l.backlog) > 0 && w.ctx.Err() == nil {
		if w.pollers > 0 && l.running >= w.pollers+int(time.Since(l.backlog[0].visible)/rampStep) {
			w.count["waits for a poller"]++
			w.after(rampStep+d.span(0, time.Millisecond), func() { w.poll(l, d) })
			return
		}
		size := min(len(l.backlog), batchSize)
		batch := l.backlog[:size:size]
		l.backlog = l.backlog[size:]
		l.running++
		w.mu.Unlock()
		w.execute(batch)
		w.mu.Lock()
		l.running--
		w.stir(-size)
	}
}

// execute is one invocation of the executor. What it fails to handle stays hidden for the visibility timeout.
func (w *world) execute(batch []message) {
	handled := make([]bool, len(batch))
	returned := w.invoke("executor", batch[0].dice, w.executorTimeout, func(invocation *actor) {
		handle := func(i int) {
			a := *invocation
			a.dice, a.hops = batch[i].dice, batch[i].hops
			handled[i] = a.Handle(a.context(), batch[i].Body) == nil
		}
		var wg sync.WaitGroup
		for i := 1; i < len(batch); i++ {
			wg.Go(func() { handle(i) })
		}
		handle(0)
		wg.Wait()
		if errors.Is(invocation.life.Err(), context.DeadlineExceeded) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.count["invocations cut at their deadline"]++
		}
	})
	for i, m := range batch {
		if (!returned || !handled[i]) && w.visibility > 0 {
			m.dice = m.dice.of("again")
			w.deliver(m, w.visibility)
		}
	}
}
