//go:build aws

// Package localstack tests the AWS back end on an emulator. Run it with `make test-aws`.
package localstack

import (
	"context"
	"net"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setting returns a variable that test.sh sets.
func setting(t *testing.T, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set; run these tests with make test-aws", name)
	}
	return value
}

// endpoint returns the emulator's address, and refuses one that could be a real account.
func endpoint(t *testing.T) *url.URL {
	t.Helper()
	u, err := url.Parse(setting(t, "AWS_ENDPOINT_URL"))
	check(t, err)
	if u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		t.Fatalf("AWS_ENDPOINT_URL must be on loopback, not %s", u)
	}
	return u
}

func awsConfig(t *testing.T) aws.Config {
	t.Helper()
	return aws.Config{
		Region:       setting(t, "AWS_REGION"),
		BaseEndpoint: new(endpoint(t).String()),
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
	}
}

// eventually polls until done returns true, and fails the test at the deadline.
func eventually(t *testing.T, patience time.Duration, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

func receive(ctx context.Context, client *sqs.Client, queueURL string) ([]types.Message, error) {
	out, err := client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl: &queueURL, MaxNumberOfMessages: 10, WaitTimeSeconds: 1, MessageAttributeNames: []string{"All"},
	})
	if err != nil {
		return nil, err
	}
	return out.Messages, nil
}

// drain removes messages from a queue until it has at least n and the queue is empty.
func drain(t *testing.T, queueURL string, n int) []types.Message {
	t.Helper()
	client := sqs.NewFromConfig(awsConfig(t))
	var all []types.Message
	eventually(t, patience, "messages in "+queueURL, func() bool {
		messages, err := receive(t.Context(), client, queueURL)
		check(t, err)
		for _, m := range messages {
			_, err := client.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: &queueURL, ReceiptHandle: m.ReceiptHandle})
			check(t, err)
		}
		all = append(all, messages...)
		return len(all) >= n && len(messages) == 0
	})
	return all
}
