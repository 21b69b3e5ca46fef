package sqlite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

const (
	pollInterval = 50 * time.Millisecond
	// faultPause replaces pollInterval after a failed receive, so that a full disk does not flood the log.
	faultPause = time.Second
	// receiveLimit is the most messages taken at once, which lets processes share a backlog.
	receiveLimit = 10
	// maxHandlers bounds the running handlers of a lane.
	maxHandlers = 4096
	// visibility is how long a received message stays hidden if its process dies. It outlasts any handler.
	visibility = 16 * time.Minute
	// maxReceives is how many deliveries a message gets before it moves to the dead lane.
	maxReceives = 5
	// firstRetry is the wait after a first failure. It doubles with each further one.
	firstRetry = time.Second
)

// Ids are never reused, so that a late handler cannot settle another message.
// The due time is in Unix microseconds; in the dead lane it is when the message got there.
const queueSchema = `
CREATE TABLE IF NOT EXISTS messages (
	id INTEGER PRIMARY KEY AUTOINCREMENT,
	lane TEXT NOT NULL,
	due INTEGER NOT NULL,
	receives INTEGER NOT NULL DEFAULT 0,
	body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS due_messages ON messages (lane, due);`

// Queue is a queue.Sender that behaves like SQS with a dead-letter queue.
type Queue struct {
	db       *DB
	handlers map[queue.Lane]*semaphore.Weighted
}

// delivery is a received message.
type delivery struct {
	id, receives int64
	body         string
}

// DeadMessage is a message in the dead lane.
type DeadMessage struct {
	Body string
	// Since is when it got there.
	Since time.Time
}

func newQueue(db *DB) *Queue {
	return &Queue{db: db, handlers: map[queue.Lane]*semaphore.Weighted{
		queue.Fast: semaphore.NewWeighted(maxHandlers),
		queue.Slow: semaphore.NewWeighted(maxHandlers),
	}}
}

// Queue returns the file's queue.
func (db *DB) Queue() *Queue { return db.queue }

// Send implements queue.Sender. It stores all of the messages or none.
func (q *Queue) Send(ctx context.Context, messages ...queue.Message) error {
	now := time.Now()
	messages = slices.Clone(messages) // the write outlives a cancelled call
	for i, m := range messages {
		switch {
		case m.Lane == queue.Dead:
			messages[i].At = now
		case q.handlers[m.Lane] == nil:
			return fmt.Errorf("there is no lane %q", m.Lane)
		default:
			messages[i].At = now.Add(min(max(m.At.Sub(now), 0), queue.MaxDelay))
		}
	}
	return q.db.writes.do(ctx, func(c *conn) error {
		for _, m := range messages {
			if _, err := c.exec("INSERT INTO messages (lane, due, body) VALUES (?, ?, ?)", string(m.Lane), m.At.UnixMicro(), m.Body); err != nil {
				return err
			}
		}
		return nil
	})
}

// Consume hands the due messages of the Fast or Slow lane to handle, concurrently, until ctx ends.
// It then waits for the handlers. They get the context work, so end that later to bound a drain.
// A failed message comes again after 1, 2, 4 and 8 seconds, and then moves to the dead lane.
// Faults of the database are logged and outlived.
func (q *Queue) Consume(ctx, work context.Context, lane queue.Lane, handle queue.Handler) {
	var running sync.WaitGroup
	defer running.Wait()
	free := q.handlers[lane]
	for free.Acquire(ctx, receiveLimit) == nil {
		received, more, err := q.receive(lane, time.Now())
		free.Release(int64(receiveLimit - len(received)))
		for _, d := range received {
			running.Go(func() {
				defer free.Release(1)
				q.deliver(work, d, handle)
			})
		}
		switch {
		case errors.Is(err, ErrClosed):
			return
		case err != nil:
			slog.Error("cannot receive messages", "lane", lane, "error", err)
			sleep(ctx, faultPause)
		case !more:
			sleep(ctx, pollInterval)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// receive hides and returns messages that are due. It cannot be cancelled, which would leave them hidden.
func (q *Queue) receive(lane queue.Lane, now time.Time) (received []delivery, more bool, err error) {
	ctx, anyDue := context.Background(), false
	err = q.db.scan(ctx, "SELECT 1 FROM messages WHERE lane = ? AND due <= ?", 1, func(row) { anyDue = true }, string(lane), now.UnixMicro())
	if err != nil || !anyDue {
		return nil, false, err
	}
	var due []delivery
	err = q.db.writes.do(ctx, func(c *conn) error {
		err := c.query("SELECT id, receives, body FROM messages WHERE lane = ? AND due <= ? ORDER BY due", receiveLimit,
			func(r row) { due = append(due, delivery{r.integer(0), r.integer(1), r.text(2)}) }, string(lane), now.UnixMicro())
		if err != nil {
			return err
		}
		for _, d := range due {
			if d.receives >= maxReceives {
				err = bury(c, d, now)
			} else {
				d.receives++
				received = append(received, d)
				_, err = c.exec("UPDATE messages SET due = ?, receives = ? WHERE id = ?", now.Add(visibility).UnixMicro(), d.receives, d.id)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, false, err
	}
	return received, len(due) == receiveLimit, nil
}

func (q *Queue) deliver(ctx context.Context, d delivery, handle queue.Handler) {
	failure := handle(ctx, d.body)
	if failure != nil {
		slog.Warn("message failed", "message", d.id, "receives", d.receives, "error", failure)
	}
	if err := q.settle(d, failure == nil, time.Now()); err != nil {
		slog.Error("cannot settle a message, so it will come again", "message", d.id, "after", visibility, "error", err)
	}
}

// settle deletes a handled message, or arranges what follows a failure unless it has been received again.
func (q *Queue) settle(d delivery, handled bool, now time.Time) error {
	return q.db.writes.do(context.Background(), func(c *conn) (err error) {
		switch {
		case handled:
			_, err = c.exec("DELETE FROM messages WHERE id = ?", d.id)
		case d.receives >= maxReceives:
			err = bury(c, d, now)
		default:
			retry := now.Add(firstRetry << (d.receives - 1))
			_, err = c.exec("UPDATE messages SET due = ? WHERE id = ? AND receives = ?", retry.UnixMicro(), d.id, d.receives)
		}
		return err
	})
}

func bury(c *conn, d delivery, now time.Time) error {
	_, err := c.exec("UPDATE messages SET lane = ?, due = ? WHERE id = ?", string(queue.Dead), now.UnixMicro(), d.id)
	return err
}

// Dead returns up to limit messages of the dead lane, newest first.
func (q *Queue) Dead(ctx context.Context, limit int) ([]DeadMessage, error) {
	var dead []DeadMessage
	err := q.db.scan(ctx, "SELECT body, due FROM messages WHERE lane = ? ORDER BY due DESC", limit, func(r row) {
		dead = append(dead, DeadMessage{Body: r.text(0), Since: time.UnixMicro(r.integer(1)).UTC()})
	}, string(queue.Dead))
	return dead, err
}
