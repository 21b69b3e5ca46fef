// Package awsbell wakes workers on AWS, through one SQS queue for each group.
package awsbell

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/secondhand-scheduler/secondhand/pkg/awsclient"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	// maxRings is SendMessageBatch's limit.
	maxRings = 10
	// validFor is the shortest session that STS gives. An offer has at least leastLeft of it.
	validFor  = 15 * time.Minute
	leastLeft = 5 * time.Minute
	// nameBytes of a hash fit SQS's 80 characters after the longest prefix.
	nameBytes = 9
)

// Lambda refuses a queue that hides a message for less than its function's timeout.
var attributes = map[string]string{"MessageRetentionPeriod": "120", "VisibilityTimeout": "900", "SqsManagedSseEnabled": "true"}

// Bells is a board.Bell. It is safe for concurrent use.
type Bells struct {
	sqs          *sqs.Client
	sts          *sts.Client
	prefix, role string

	urls   sync.Map // group to string
	offers sync.Map // group to work.Bell
}

// New returns bells whose queues' names start with prefix, of up to 62 characters.
// Workers get sessions of the role with that ARN; with an empty one, nothing is offered.
func New(cfg aws.Config, prefix, role string) *Bells {
	cfg = awsclient.Tune(cfg, 8)
	return &Bells{sqs: sqs.NewFromConfig(cfg), sts: sts.NewFromConfig(cfg), prefix: prefix, role: role}
}

// Ring wakes n of a group's idle workers, and at most ten.
func (b *Bells) Ring(ctx context.Context, group string, n int) error {
	if n <= 0 {
		return nil
	}
	url, err := b.queue(ctx, group)
	if err != nil {
		return err
	}
	entries := make([]types.SendMessageBatchRequestEntry, min(n, maxRings))
	for i := range entries {
		entries[i] = types.SendMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), MessageBody: new("sync")}
	}
	out, err := b.sqs.SendMessageBatch(ctx, &sqs.SendMessageBatchInput{QueueUrl: &url, Entries: entries})
	if _, deleted := errors.AsType[*types.QueueDoesNotExist](err); deleted {
		b.urls.Delete(group)
	}
	if err == nil && len(out.Failed) > 0 {
		err = fmt.Errorf("SQS refused %d of %d messages: %s", len(out.Failed), len(entries), aws.ToString(out.Failed[0].Code))
	}
	if err != nil {
		return fmt.Errorf("ring the workers of %s: %w", group, err)
	}
	return nil
}

// Offer returns the group's queue, with credentials that can only take messages from it.
func (b *Bells) Offer(ctx context.Context, group string) (*work.Bell, error) {
	if b.role == "" {
		return nil, nil
	}
	if kept, ok := b.offers.Load(group); ok && time.Until(kept.(work.Bell).ExpiresAt) > leastLeft {
		return new(kept.(work.Bell)), nil
	}
	url, err := b.queue(ctx, group)
	if err != nil {
		return nil, err
	}
	// The role's ARN is arn:PARTITION:iam::ACCOUNT:role/NAME.
	role, region := strings.SplitN(b.role, ":", 6), b.sqs.Options().Region
	queue := fmt.Sprintf("arn:%s:sqs:%s:%s:%s%s", role[1], region, role[4], b.prefix, digest(group))
	out, err := b.sts.AssumeRole(ctx, &sts.AssumeRoleInput{
		RoleArn:         &b.role,
		RoleSessionName: new("workers-" + digest(group)),
		DurationSeconds: new(int32(validFor / time.Second)),
		Policy:          new(fmt.Sprintf(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["sqs:ReceiveMessage","sqs:DeleteMessage"],"Resource":%q}]}`, queue)),
	})
	if err != nil {
		return nil, fmt.Errorf("get credentials for the workers of %s: %w", group, err)
	}
	c := out.Credentials
	offer := work.Bell{
		QueueURL: url, Region: region, ExpiresAt: aws.ToTime(c.Expiration),
		AccessKeyID: aws.ToString(c.AccessKeyId), SecretAccessKey: aws.ToString(c.SecretAccessKey), SessionToken: aws.ToString(c.SessionToken),
	}
	b.offers.Store(group, offer)
	return &offer, nil
}

// queue returns the URL of a group's queue. Creating one that exists, with the same attributes, only finds it.
func (b *Bells) queue(ctx context.Context, group string) (string, error) {
	if url, ok := b.urls.Load(group); ok {
		return url.(string), nil
	}
	out, err := b.sqs.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new(b.prefix + digest(group)), Attributes: attributes})
	if err != nil {
		return "", fmt.Errorf("make the queue of %s: %w", group, err)
	}
	b.urls.Store(group, aws.ToString(out.QueueUrl))
	return aws.ToString(out.QueueUrl), nil
}

// digest stands for a group's name, which may be long or in any script.
func digest(group string) string {
	sum := sha256.Sum256([]byte(group))
	return hex.EncodeToString(sum[:nameBytes])
}
