// Package bell is where an idle worker waits when the scheduler is on AWS, so that it holds no Lambda function open.
package bell

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	// longPoll is the longest that SQS holds a request.
	longPoll = 20 * time.Second
	// slack is the time that a request gets beyond its wait.
	slack = 5 * time.Second
)

// connections outlasts each Wait, whose credentials may be new.
var connections = awshttp.NewBuildableClient()

// Wait returns once it has taken a ring off the queue, or after 20 seconds without one. Either way, sync next.
func Wait(ctx context.Context, b work.Bell) error {
	options := sqs.Options{
		Region:      b.Region,
		Credentials: credentials.NewStaticCredentialsProvider(b.AccessKeyID, b.SecretAccessKey, b.SessionToken),
		HTTPClient:  connections,
	}
	if endpoint := os.Getenv("AWS_ENDPOINT_URL"); endpoint != "" {
		options.BaseEndpoint = &endpoint
	}
	client := sqs.New(options)

	// SQS goes on with a poll that its client has dropped, and hides what it finds. So end it before ctx does.
	wait := longPoll
	if deadline, ok := ctx.Deadline(); ok {
		wait = max(min(wait, time.Until(deadline)), time.Second)
	}
	ctx, cancel := context.WithTimeout(ctx, wait+slack)
	defer cancel()
	out, err := client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: &b.QueueURL, WaitTimeSeconds: int32(wait / time.Second), VisibilityTimeout: int32(slack / time.Second)})
	if err != nil {
		return fmt.Errorf("wait on %s: %w", b.QueueURL, err)
	}
	for _, ring := range out.Messages {
		if _, err := client.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: aws.String(b.QueueURL), ReceiptHandle: ring.ReceiptHandle}); err != nil {
			return fmt.Errorf("take a ring off %s: %w", b.QueueURL, err)
		}
	}
	return nil
}
