// Package sqsqueue is the delay queue on SQS: a sender, and the Lambda handler for what arrives.
package sqsqueue

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/secondhand-scheduler/secondhand/pkg/awsclient"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

const (
	// maxEntries and maxBytes are SendMessageBatch's limits. maxBytes also bounds one message.
	maxEntries = 10
	maxBytes   = 1 << 20
	// connections bounds the requests of a Sender.
	connections = 16
	// parallel bounds those of one Send, so that a large one leaves room for others.
	parallel = 8
)

// Client is the part of SQS that a Sender uses.
type Client interface {
	SendMessageBatch(context.Context, *sqs.SendMessageBatchInput, ...func(*sqs.Options)) (*sqs.SendMessageBatchOutput, error)
}

// NewClient returns a client for a Sender. It never retries, because the SDK would resend a stale delay.
func NewClient(cfg aws.Config) *sqs.Client {
	return sqs.NewFromConfig(awsclient.Tune(cfg, connections), func(o *sqs.Options) { o.Retryer = aws.NopRetryer{} })
}

// Sender is a queue.Sender. It is safe for concurrent use.
type Sender struct {
	client Client
	urls   map[queue.Lane]string
	slots  chan struct{}
}

// New returns a sender to the standard queue at each lane's URL.
func New(client Client, urls map[queue.Lane]string) *Sender {
	return &Sender{client: client, urls: urls, slots: make(chan struct{}, connections)}
}

// Send implements queue.Sender. If one message can never be sent, it sends none.
func (s *Sender) Send(ctx context.Context, messages ...queue.Message) error {
	for _, m := range messages {
		if s.urls[m.Lane] == "" {
			return fmt.Errorf("there is no lane %q", m.Lane)
		}
		if m.Body == "" || len(m.Body) > maxBytes {
			return fmt.Errorf("a message has %d bytes; SQS takes 1 to %d", len(m.Body), maxBytes)
		}
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallel)
	for _, batch := range pack(messages) {
		g.Go(func() error {
			if err := s.deliver(ctx, batch); err != nil {
				return fmt.Errorf("send to the %s queue: %w", batch[0].Lane, err)
			}
			return nil
		})
	}
	return g.Wait()
}

// pack splits messages into batches of one lane, in the order of their first messages.
func pack(messages []queue.Message) [][]queue.Message {
	type filling struct{ index, bytes int }
	var batches [][]queue.Message
	last := map[queue.Lane]filling{}
	for _, m := range messages {
		f, ok := last[m.Lane]
		if !ok || len(batches[f.index]) == maxEntries || f.bytes+len(m.Body) > maxBytes {
			f = filling{index: len(batches)}
			batches = append(batches, nil)
		}
		batches[f.index] = append(batches[f.index], m)
		last[m.Lane] = filling{f.index, f.bytes + len(m.Body)}
	}
	return batches
}

// deliver resends until SQS has stored the whole batch. A successful request can still list failed entries.
func (s *Sender) deliver(ctx context.Context, batch []queue.Message) error {
	for attempt := 1; ; attempt++ {
		out, err := s.request(ctx, batch)
		switch {
		case err == nil && len(out.Failed) == 0:
			return nil
		case err == nil:
			first := out.Failed[0]
			err = fmt.Errorf("SQS refused %d of %d messages: %s: %s", len(out.Failed), len(batch), aws.ToString(first.Code), aws.ToString(first.Message))
			batch = onlyFailed(batch, out.Failed)
		case !retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool():
			return err
		}
		if attempt == awsclient.MaxAttempts || len(batch) == 0 {
			return err
		}
		if err := awsclient.Pause(ctx, attempt); err != nil {
			return err
		}
	}
}

// request works out the delays after any wait for a connection, since SQS counts them from arrival.
func (s *Sender) request(ctx context.Context, batch []queue.Message) (*sqs.SendMessageBatchOutput, error) {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	entries := make([]types.SendMessageBatchRequestEntry, len(batch))
	for i, m := range batch {
		delay := min(max(time.Until(m.At), 0), queue.MaxDelay)
		entries[i] = types.SendMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), MessageBody: &m.Body, DelaySeconds: int32(delay / time.Second)}
	}
	return s.client.SendMessageBatch(ctx, &sqs.SendMessageBatchInput{QueueUrl: new(s.urls[batch[0].Lane]), Entries: entries})
}

func onlyFailed(batch []queue.Message, failed []types.BatchResultErrorEntry) []queue.Message {
	var again []queue.Message
	for i, m := range batch {
		if slices.ContainsFunc(failed, func(f types.BatchResultErrorEntry) bool { return aws.ToString(f.Id) == strconv.Itoa(i) }) {
			again = append(again, m)
		}
	}
	return again
}
