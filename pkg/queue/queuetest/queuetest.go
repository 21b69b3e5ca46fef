// Package queuetest is the contract that every delay queue must pass.
package queuetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

// Queue is both ends of a queue.
type Queue interface {
	queue.Sender
	// Consume calls handle concurrently with the lane's messages until ctx ends, then waits for those calls.
	// A message whose handler fails must come again within a few seconds.
	Consume(ctx context.Context, lane queue.Lane, handle queue.Handler)
}

// patience is how long a due message may take to arrive.
const patience = 30 * time.Second

// Run checks the queues that open returns. Each must be empty, with all three lanes.
func Run(t *testing.T, open func(t *testing.T) Queue) {
	for _, test := range []struct {
		name string
		run  func(fixture)
	}{
		{"lanes are kept apart", lanesApart},
		{"bodies arrive unchanged", bodiesUnchanged},
		{"one send takes any number of messages", largeSend},
		{"a message is at most a second early", delays},
		{"a failed message comes again", redelivery},
		{"a failing or hanging message holds up no other", noBlocking},
		{"racing consumers lose nothing", racingConsumers},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(fixture{t, open(t)}) })
	}
}

type fixture struct {
	*testing.T
	queue Queue
}

// inbox records when each body was first handled with success.
type inbox struct {
	mu      sync.Mutex
	arrived map[string]time.Time
}

func newInbox() *inbox { return &inbox{arrived: map[string]time.Time{}} }

func (in *inbox) handle(_ context.Context, body string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if _, ok := in.arrived[body]; !ok {
		in.arrived[body] = time.Now()
	}
	return nil
}

func (in *inbox) state(body string) (arrived time.Time, total int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.arrived[body], len(in.arrived)
}

func (f fixture) consume(lane queue.Lane, handle queue.Handler) {
	var consumer sync.WaitGroup
	consumer.Go(func() { f.queue.Consume(f.Context(), lane, handle) })
	f.Cleanup(consumer.Wait)
}

func (f fixture) send(messages ...queue.Message) {
	f.Helper()
	if err := f.queue.Send(f.Context(), messages...); err != nil {
		f.Fatalf("send %d messages: %v", len(messages), err)
	}
}

// wantOnly waits for the messages, and checks that no others came.
func (f fixture) wantOnly(in *inbox, messages ...queue.Message) {
	f.Helper()
	deadline := time.Now().Add(patience)
	for _, m := range messages {
		for at, _ := in.state(m.Body); at.IsZero(); at, _ = in.state(m.Body) {
			if time.Now().After(deadline) {
				f.Fatalf("%.60q did not arrive on the %s lane", m.Body, m.Lane)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	if _, total := in.state(""); total != len(messages) {
		f.Errorf("got %d different bodies, want %d", total, len(messages))
	}
}

func numbered(lane queue.Lane, prefix string, n int) []queue.Message {
	messages := make([]queue.Message, n)
	for i := range messages {
		messages[i] = queue.Message{Lane: lane, Body: fmt.Sprint(prefix, " ", i)}
	}
	return messages
}

func lanesApart(f fixture) {
	fast, slow := numbered(queue.Fast, "fast", 2), numbered(queue.Slow, "slow", 2)
	f.send(slow[0], queue.Message{Lane: queue.Dead, Body: "dead"}, fast[0], slow[1], fast[1])
	fastIn, slowIn := newInbox(), newInbox()
	f.consume(queue.Fast, fastIn.handle)
	f.wantOnly(fastIn, fast...)
	f.consume(queue.Slow, slowIn.handle)
	f.wantOnly(slowIn, slow...)
	f.wantOnly(fastIn, fast...)
}

func bodiesUnchanged(f fixture) {
	var messages []queue.Message
	for _, body := range []string{"007", `{"a":"<&>'\\"}`, " two\nlines\t", "中文 😀"} {
		messages = append(messages, queue.Message{Lane: queue.Fast, Body: body})
	}
	// Together these pass the 1 MiB that SQS takes in one request.
	messages = append(messages, numbered(queue.Fast, strings.Repeat("x", 200<<10), 6)...)
	in := newInbox()
	f.consume(queue.Fast, in.handle)
	f.send(messages...)
	f.wantOnly(in, messages...)
}

func largeSend(f fixture) {
	messages, in := numbered(queue.Slow, "message", 47), newInbox()
	f.send()
	f.send(messages...)
	f.consume(queue.Slow, in.handle)
	f.wantOnly(in, messages...)
}

func delays(f fixture) {
	in := newInbox()
	f.consume(queue.Fast, in.handle)
	now := time.Now()
	distant := queue.Message{Lane: queue.Fast, Body: "past the longest delay", At: now.Add(2 * queue.MaxDelay)}
	later := queue.Message{Lane: queue.Fast, Body: "later", At: now.Add(1900 * time.Millisecond)}
	overdue := queue.Message{Lane: queue.Fast, Body: "overdue", At: now.Add(-time.Hour)}
	f.send(distant, later, overdue)
	f.wantOnly(in, later, overdue)
	if at, _ := in.state(later.Body); later.At.Sub(at) > time.Second {
		f.Errorf("delivered %v early", later.At.Sub(at))
	}
}

var errHandler = errors.New("handler failed on purpose")

func redelivery(f fixture) {
	in := newInbox()
	var calls atomic.Int32
	f.consume(queue.Fast, func(ctx context.Context, body string) error {
		if calls.Add(1) == 1 {
			return errHandler
		}
		return in.handle(ctx, body)
	})
	message := queue.Message{Lane: queue.Fast, Body: "again"}
	f.send(message)
	f.wantOnly(in, message)
}

func noBlocking(f fixture) {
	good, in := numbered(queue.Fast, "good", 15), newInbox()
	f.send(append([]queue.Message{{Lane: queue.Fast, Body: "fails"}, {Lane: queue.Fast, Body: "hangs"}}, good...)...)
	f.consume(queue.Fast, func(ctx context.Context, body string) error {
		switch body {
		case "fails":
			return errHandler
		case "hangs":
			<-f.Context().Done()
			return nil
		}
		return in.handle(ctx, body)
	})
	f.wantOnly(in, good...)
}

func racingConsumers(f fixture) {
	messages, in := numbered(queue.Fast, "message", 200), newInbox()
	for range 4 {
		f.consume(queue.Fast, in.handle)
	}
	var senders sync.WaitGroup
	for i := 0; i < len(messages); i += 20 {
		senders.Go(func() {
			if err := f.queue.Send(f.Context(), messages[i:i+20]...); err != nil {
				f.Error(err)
			}
		})
	}
	senders.Wait()
	f.wantOnly(in, messages...)
}
