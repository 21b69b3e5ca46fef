package sqlite

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

func receiveAt(t *testing.T, q *Queue, now time.Time, want int) []delivery {
	t.Helper()
	received, _, err := q.receive(queue.Fast, now)
	if err != nil || len(received) != want {
		t.Fatalf("in %v: got %d messages and error %v, want %d", time.Until(now), len(received), err, want)
	}
	return received
}

func TestMessageDiesAfterFiveReceives(t *testing.T) {
	for _, test := range []struct {
		name    string
		settles bool
		waits   []time.Duration
	}{
		{"its handler fails", true, []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second, 0}},
		{"its process dies", false, slices.Repeat([]time.Duration{16 * time.Minute}, 5)},
	} {
		t.Run(test.name, func(t *testing.T) {
			db, _ := open(t, newPath(t))
			q := db.Queue()
			check(t, q.Send(t.Context(), queue.Message{Lane: queue.Fast, Body: "m"}))
			now := time.Now()
			for _, wait := range test.waits {
				d := receiveAt(t, q, now, 1)[0]
				if test.settles {
					check(t, q.settle(d, false, now))
				}
				now = now.Add(wait)
				receiveAt(t, q, now.Add(-time.Millisecond), 0)
			}
			receiveAt(t, q, now, 0)
			for i, age := range []time.Duration{14*24*time.Hour - time.Second, 14 * 24 * time.Hour} {
				_, err := db.Purge(t.Context(), now.Add(age))
				check(t, err)
				if dead, err := q.Dead(t.Context(), 9); err != nil || len(dead) != 1-i {
					t.Errorf("after %v: got dead %v and error %v, want %d", age, dead, err, 1-i)
				}
			}
		})
	}
}

func TestDelayIsCappedAndReceivesAreSmall(t *testing.T) {
	db, _ := open(t, newPath(t))
	q, before := db.Queue(), time.Now()
	check(t, q.Send(t.Context(), slices.Repeat([]queue.Message{{Lane: queue.Fast, Body: "m", At: before.Add(time.Hour)}}, 13)...))
	receiveAt(t, q, before.Add(queue.MaxDelay-time.Millisecond), 0)
	for _, want := range []int{10, 3, 0} {
		receiveAt(t, q, time.Now().Add(queue.MaxDelay), want)
	}
}

func TestIdlePollDoesNotWaitForTheWriter(t *testing.T) {
	db, _ := open(t, newPath(t))
	check(t, db.writes.do(t.Context(), func(*conn) error {
		_, _, err := db.Queue().receive(queue.Fast, time.Now()) // a write here would deadlock
		return err
	}))
}

func TestConsumeDrains(t *testing.T) {
	db, _ := open(t, newPath(t))
	q := db.Queue()
	check(t, q.Send(t.Context(), queue.Message{Lane: queue.Fast, Body: "in flight"}))
	ctx, stop := context.WithCancel(t.Context())
	q.Consume(ctx, t.Context(), queue.Fast, func(work context.Context, _ string) error {
		stop()
		time.Sleep(2 * pollInterval)
		return q.Send(work, queue.Message{Lane: queue.Fast, Body: "after the stop"})
	})
	if left := receiveAt(t, q, time.Now().Add(time.Hour), 1)[0]; left.body != "after the stop" || left.receives != 1 {
		t.Errorf("got %+v, want only the later message, never received before", left)
	}
}
