package awstarget

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
)

const (
	lookupTimeout = 10 * time.Second
	maxFIFOID     = 128
)

var errCharacters = problem.Template{Code: "message.characters", Message: "the message holds a character that SQS refuses", Fix: "use UTF-8 with no control characters but tabs and line breaks, or base64"}

func checkMessage(field, body string) problem.List {
	refused := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF }
	if !utf8.ValidString(body) || strings.ContainsFunc(body, refused) {
		return problem.List{errCharacters.At(field, nil)}
	}
	return nil
}

func (c *Caller) send(ctx context.Context, call target.Request) job.Outcome {
	queue, faults := c.queues.resolve(call.Job.SQS.Queue)
	if faults != nil {
		return refusal(faults)
	}
	in, err := message(call, queue)
	if err != nil {
		return refusal(err)
	}
	if in.QueueUrl, err = c.queueURL(ctx, queue); err != nil {
		return failure(err)
	}
	sent, err := c.sqs.SendMessage(ctx, in, queue.inRegion)
	if err != nil {
		return failure(err)
	}
	return job.Outcome{OK: true, Accepted: true, Response: "message " + aws.ToString(sent.MessageId)}
}

func (r resource) inRegion(o *sqs.Options) { o.Region = r.region }

func message(call target.Request, queue resource) (*sqs.SendMessageInput, error) {
	body := *cmp.Or(call.Params, &call.Job.SQS.Body)
	// SQS takes no empty message, so empty params get the envelope too.
	if body == "" || len(call.Parents) > 0 {
		envelope, err := target.EncodeEnvelope(call)
		if err != nil {
			return nil, err
		}
		body = string(envelope)
	}
	in := &sqs.SendMessageInput{MessageBody: &body, MessageAttributes: map[string]types.MessageAttributeValue{}}
	for name, value := range target.Headers(call) {
		in.MessageAttributes[name] = types.MessageAttributeValue{DataType: new("String"), StringValue: &value}
	}
	if strings.HasSuffix(queue.name, ".fifo") {
		// A job's messages stay in order, and a retry of one that did arrive is dropped.
		in.MessageGroupId, in.MessageDeduplicationId = fifoID(call.Job.Ref().String()), fifoID(call.IdempotencyKey)
		if call.Token != "" {
			// Each attempt must arrive, as only its own token can end it.
			in.MessageDeduplicationId = fifoID(fmt.Sprint(call.IdempotencyKey, "/", call.AttemptID))
		}
	}
	return in, checkMessage("params", body).Err()
}

// fifoID hashes text that SQS would refuse as an id.
func fifoID(text string) *string {
	if len(text) > maxFIFOID || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		text = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	}
	return &text
}

// queueURL asks SQS once for each queue. A URL follows from the name, so it never goes stale.
func (c *Caller) queueURL(ctx context.Context, queue resource) (*string, error) {
	if known, ok := c.queueURLs.Load(queue); ok {
		return known.(*string), nil
	}
	lookup := c.lookups.DoChan(fmt.Sprint(queue), func() (any, error) {
		if known, ok := c.queueURLs.Load(queue); ok {
			return known, nil // a lookup ended since the check above
		}
		// The first caller's cancellation must not fail those who joined it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookupTimeout)
		defer cancel()
		in := &sqs.GetQueueUrlInput{QueueName: &queue.name}
		if queue.account != "" {
			in.QueueOwnerAWSAccountId = &queue.account
		}
		found, err := c.sqs.GetQueueUrl(ctx, in, queue.inRegion)
		if err != nil {
			return nil, err
		}
		c.queueURLs.Store(queue, found.QueueUrl)
		return found.QueueUrl, nil
	})
	select {
	case result := <-lookup:
		url, _ := result.Val.(*string)
		return url, result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
