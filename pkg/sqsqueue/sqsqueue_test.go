package sqsqueue

// These tests cover the limits and faults that an emulator lets pass.
// The queue contract runs against one in localstack/.

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/secondhand-scheduler/secondhand/pkg/awsclient"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

// fakeSQS takes a second to answer, and records when each stored message falls due.
type fakeSQS struct {
	mu      sync.Mutex
	batches map[string][]int
	due     map[string][]time.Time
	// fault fails the first request, and refusals says how often to list a body as failed.
	fault    error
	refusals map[string]int
}

func open() (*Sender, *fakeSQS) {
	fake := &fakeSQS{batches: map[string][]int{}, due: map[string][]time.Time{}, refusals: map[string]int{}}
	return New(fake, map[queue.Lane]string{queue.Fast: "fast-url", queue.Slow: "slow-url"}), fake
}

func (f *fakeSQS) SendMessageBatch(_ context.Context, in *sqs.SendMessageBatchInput, _ ...func(*sqs.Options)) (*sqs.SendMessageBatchOutput, error) {
	defer time.Sleep(time.Second)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.batches[*in.QueueUrl] = append(f.batches[*in.QueueUrl], len(in.Entries))
	if err := f.fault; err != nil {
		f.fault = nil
		return nil, err
	}
	out := &sqs.SendMessageBatchOutput{}
	for _, e := range in.Entries {
		body := *e.MessageBody
		if f.refusals[body]--; f.refusals[body] >= 0 {
			out.Failed = append(out.Failed, types.BatchResultErrorEntry{Id: e.Id, Code: new("InternalError")})
			continue
		}
		f.due[body] = append(f.due[body], time.Now().Add(time.Duration(e.DelaySeconds)*time.Second))
	}
	return out, nil
}

func repeat(n int, lane queue.Lane, size int) []queue.Message {
	return slices.Repeat([]queue.Message{{Lane: lane, Body: strings.Repeat("x", size)}}, n)
}

func TestBatches(t *testing.T) {
	for _, test := range []struct {
		name     string
		messages []queue.Message
		want     map[string][]int
		refused  bool
	}{
		{"nothing needs no request", nil, nil, false},
		{"ten to a batch", repeat(23, queue.Fast, 1), map[string][]int{"fast-url": {3, 10, 10}}, false},
		{"a mebibyte to a batch", repeat(5, queue.Fast, 256<<10), map[string][]int{"fast-url": {1, 4}}, false},
		{
			"mixed lanes still fill their batches",
			slices.Repeat(append(repeat(1, queue.Fast, 1), repeat(1, queue.Slow, 1)...), 10),
			map[string][]int{"fast-url": {10}, "slow-url": {10}}, false,
		},
		{"an oversized message stops all", append(repeat(1, queue.Fast, 1), repeat(1, queue.Fast, 1<<20+1)...), nil, true},
		{"an empty message is refused", repeat(1, queue.Fast, 0), nil, true},
		{"an unknown lane is refused", repeat(1, "other", 1), nil, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sender, fake := open()
				err := sender.Send(t.Context(), test.messages...)
				for _, sizes := range fake.batches {
					slices.Sort(sizes)
				}
				if (err != nil) != test.refused || !maps.EqualFunc(fake.batches, test.want, slices.Equal) {
					t.Errorf("got batches %v and error %v, want %v", fake.batches, err, test.want)
				}
			})
		})
	}
}

func TestDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for ahead, want := range map[time.Duration]time.Duration{
			-time.Hour:              0,
			999 * time.Millisecond:  0,
			2999 * time.Millisecond: 2 * time.Second,
			900 * time.Second:       900 * time.Second,
			901 * time.Second:       900 * time.Second,
		} {
			sender, fake := open()
			now := time.Now()
			if err := sender.Send(t.Context(), queue.Message{Lane: queue.Fast, Body: "m", At: now.Add(ahead)}); err != nil {
				t.Fatal(err)
			}
			if got := fake.due["m"][0].Sub(now); got != want {
				t.Errorf("a message for %v from now was delayed %v, want %v", ahead, got, want)
			}
		}
	})
}

func (f *fakeSQS) wantDue(t *testing.T, body string, times int, at time.Time) {
	t.Helper()
	if len(f.due[body]) != times {
		t.Errorf("%s was stored %d times, want %d", body, len(f.due[body]), times)
	}
	for _, due := range f.due[body] {
		if early := at.Sub(due); early < 0 || early >= time.Second {
			t.Errorf("%s falls due %v early, want under a second", body, early)
		}
	}
}

func TestResends(t *testing.T) {
	for _, test := range []struct {
		name         string
		fault        error
		refusals     int
		wantA, wantB int
		wantErr      string
	}{
		{"only the failed entry goes again", nil, 2, 1, 1, ""},
		{"a throttled request goes again", &smithy.GenericAPIError{Code: "RequestThrottled"}, 0, 1, 1, ""},
		{"an entry that keeps failing is an error", nil, awsclient.MaxAttempts, 1, 0, "InternalError"},
		{"a refused request is an error at once", &smithy.GenericAPIError{Code: "AccessDenied"}, 0, 0, 0, "AccessDenied"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sender, fake := open()
				fake.fault, fake.refusals["b"] = test.fault, test.refusals
				at := time.Now().Add(time.Minute)
				err := sender.Send(t.Context(), queue.Message{Lane: queue.Fast, Body: "a", At: at}, queue.Message{Lane: queue.Fast, Body: "b", At: at})
				if (err == nil) != (test.wantErr == "") || (err != nil && !strings.Contains(err.Error(), test.wantErr)) {
					t.Errorf("got error %v, want %q", err, test.wantErr)
				}
				fake.wantDue(t, "a", test.wantA, at)
				fake.wantDue(t, "b", test.wantB, at)
			})
		})
	}
}

func TestWaitingForAConnectionMakesNoMessageLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sender, fake := open()
		start := time.Now()
		at := start.Add(time.Minute)
		var sends sync.WaitGroup
		for range 5 * connections {
			sends.Go(func() {
				if err := sender.Send(t.Context(), queue.Message{Lane: queue.Fast, Body: "m", At: at}); err != nil {
					t.Error(err)
				}
			})
		}
		sends.Wait()
		fake.wantDue(t, "m", 5*connections, at)
		if took := time.Since(start); took != 5*time.Second {
			t.Errorf("took %v, want five rounds of a second", took)
		}
	})
}

func TestHandler(t *testing.T) {
	handler := Handler(func(_ context.Context, body string) error {
		time.Sleep(time.Second)
		switch body {
		case "fails":
			return errors.New("on purpose")
		case "panics":
			panic("on purpose")
		}
		return nil
	}, slog.New(slog.DiscardHandler))

	for bodies, want := range map[string]string{
		"good fine":              `{"batchItemFailures":[]}`,
		"panics good fails fine": `{"batchItemFailures":[{"itemIdentifier":"id-panics"},{"itemIdentifier":"id-fails"}]}`,
	} {
		synctest.Test(t, func(t *testing.T) {
			var event events.SQSEvent
			for body := range strings.FieldsSeq(bodies) {
				event.Records = append(event.Records, events.SQSMessage{MessageId: "id-" + body, Body: body})
			}
			start := time.Now()
			response, err := handler(t.Context(), event)
			got, _ := json.Marshal(response)
			if took := time.Since(start); err != nil || string(got) != want || took != time.Second {
				t.Errorf("%s: got %s and error %v after %v, want %s after 1s", bodies, got, err, took, want)
			}
		})
	}
}
