//go:build aws

package localstack

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/secondhand-scheduler/secondhand/pkg/dynamo"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/queue/queuetest"
	"github.com/secondhand-scheduler/secondhand/pkg/sqsqueue"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/store/storetest"
)

func TestStoreContract(t *testing.T) {
	client, name := dynamo.NewClient(awsConfig(t)), "contract-"+rand.Text()
	schema := properties[dynamodb.CreateTableInput](t, "MainTable")
	schema.TableName, schema.SSESpecification = &name, nil // CloudFormation spells encryption differently.
	_, err := client.CreateTable(t.Context(), &schema)
	check(t, err)
	t.Cleanup(func() {
		_, err := client.DeleteTable(context.Background(), &dynamodb.DeleteTableInput{TableName: &name})
		check(t, err)
	})
	check(t, dynamodb.NewTableExistsWaiter(client, func(o *dynamodb.TableExistsWaiterOptions) { o.MinDelay = time.Second }).
		Wait(t.Context(), &dynamodb.DescribeTableInput{TableName: &name}, time.Minute))

	storetest.Run(t, func(*testing.T) store.Store { return dynamo.New(client, name) })
}

func TestQueueContract(t *testing.T) {
	queuetest.Run(t, func(t *testing.T) queuetest.Queue {
		q := polledQueue{t: t, client: sqs.NewFromConfig(awsConfig(t)), urls: map[queue.Lane]string{}}
		for _, lane := range []queue.Lane{queue.Fast, queue.Slow, queue.Dead} {
			made, err := q.client.CreateQueue(t.Context(), &sqs.CreateQueueInput{
				QueueName:  new("contract-" + rand.Text()),
				Attributes: map[string]string{"VisibilityTimeout": "2"},
			})
			check(t, err)
			t.Cleanup(func() {
				_, err := q.client.DeleteQueue(context.Background(), &sqs.DeleteQueueInput{QueueUrl: made.QueueUrl})
				check(t, err)
			})
			q.urls[lane] = *made.QueueUrl
		}
		q.Sender = sqsqueue.New(sqsqueue.NewClient(awsConfig(t)), q.urls)
		return q
	})
}

// polledQueue does the part of Lambda's event source mapping, with one message to an invocation.
type polledQueue struct {
	queue.Sender
	t      *testing.T
	client *sqs.Client
	urls   map[queue.Lane]string
}

func (q polledQueue) Consume(ctx context.Context, lane queue.Lane, handle queue.Handler) {
	invoke := sqsqueue.Handler(handle, slog.New(slog.DiscardHandler))
	report := func(err error) {
		if err != nil && ctx.Err() == nil {
			q.t.Error(err)
		}
	}
	var invocations sync.WaitGroup
	defer invocations.Wait()
	for {
		messages, err := receive(ctx, q.client, q.urls[lane])
		if err != nil {
			report(err)
			return
		}
		for _, m := range messages {
			invocations.Go(func() {
				response, err := invoke(ctx, events.SQSEvent{Records: []events.SQSMessage{{MessageId: *m.MessageId, Body: *m.Body}}})
				if err == nil && len(response.BatchItemFailures) == 0 {
					_, err = q.client.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: new(q.urls[lane]), ReceiptHandle: m.ReceiptHandle})
				}
				report(err)
			})
		}
	}
}
