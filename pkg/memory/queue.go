package memory

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

const (
	// maxReceives is how many failed deliveries move a message to the dead lane.
	maxReceives = 5
	// firstRetry is the wait after a first failure. It doubles with each further one.
	firstRetry = time.Second
)

// Queue is a queue.Sender that delivers at exactly At. Under synctest, create it inside the bubble.
type Queue struct {
	mu    sync.Mutex
	lanes map[queue.Lane]*readyList
	dead  []string
}

type readyList struct {
	due  []delivery
	wake chan struct{} // holds a token while due is not empty
}

type delivery struct {
	queue.Message
	failures int
}

// NewQueue returns an empty queue.
func NewQueue() *Queue {
	return &Queue{lanes: map[queue.Lane]*readyList{
		queue.Fast: {wake: make(chan struct{}, 1)},
		queue.Slow: {wake: make(chan struct{}, 1)},
	}}
}

// Send implements queue.Sender.
func (q *Queue) Send(ctx context.Context, messages ...queue.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, m := range messages {
		switch {
		case m.Lane == queue.Dead:
			q.bury(m.Body)
		case q.lanes[m.Lane] == nil:
			return fmt.Errorf("there is no lane %q", m.Lane)
		default:
			q.deliverAfter(min(time.Until(m.At), queue.MaxDelay), delivery{Message: m})
		}
	}
	return nil
}

// Consume hands each due message of the Fast or Slow lane to handle, in a goroutine of its own and with ctx.
// It returns when ctx has ended and the handlers have returned. A failed message comes again
// after 1, 2, 4 and 8 seconds, and then moves to the dead lane.
func (q *Queue) Consume(ctx context.Context, lane queue.Lane, handle queue.Handler) {
	ready := q.lanes[lane]
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ready.wake:
			for _, d := range q.take(ready) {
				handlers.Go(func() {
					if handle(ctx, d.Body) != nil {
						q.retry(d)
					}
				})
			}
		}
	}
}

// Dead returns the bodies in the dead lane, oldest first.
func (q *Queue) Dead() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.dead)
}

func (q *Queue) deliverAfter(delay time.Duration, d delivery) {
	time.AfterFunc(delay, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		ready := q.lanes[d.Lane]
		ready.due = append(ready.due, d)
		select {
		case ready.wake <- struct{}{}:
		default:
		}
	})
}

func (q *Queue) take(ready *readyList) []delivery {
	q.mu.Lock()
	defer q.mu.Unlock()
	due := ready.due
	ready.due = nil
	return due
}

func (q *Queue) retry(d delivery) {
	if d.failures++; d.failures == maxReceives {
		q.bury(d.Body)
		return
	}
	q.deliverAfter(firstRetry<<(d.failures-1), d)
}

func (q *Queue) bury(body string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dead = append(q.dead, body)
}
