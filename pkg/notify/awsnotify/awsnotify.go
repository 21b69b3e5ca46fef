// Package awsnotify carries alerts through SNS and SES.
package awsnotify

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"
	sestypes "github.com/aws/aws-sdk-go-v2/service/sesv2/types"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	snstypes "github.com/aws/aws-sdk-go-v2/service/sns/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
)

// topicARN leaves out FIFO topics, which cannot deliver to people.
var topicARN = regexp.MustCompile(`^arn:aws[a-z-]*:sns:([a-z0-9-]+):\d{12}:[\w-]{1,256}$`)

// Client is a notify.AWS.
type Client struct {
	sns     *sns.Client
	ses     *sesv2.Client
	topics  []string
	regions map[string]string
}

// New returns a client for the topics that the deployer allows, given as ARNs. Blank ones are ignored.
// It makes no request. Sending needs sns:Publish, or ses:SendEmail and ses:SendRawEmail.
func New(cfg aws.Config, topics []string) (*Client, error) {
	// The caller retries, at the channel's pace.
	cfg.Retryer, cfg.RetryMaxAttempts = func() aws.Retryer { return aws.NopRetryer{} }, 0
	c := &Client{sns: sns.NewFromConfig(cfg), ses: sesv2.NewFromConfig(cfg), regions: map[string]string{}}
	for _, topic := range topics {
		if topic = strings.TrimSpace(topic); topic == "" {
			continue
		}
		parts := topicARN.FindStringSubmatch(topic)
		if parts == nil {
			return nil, fmt.Errorf("%q is not the ARN of a standard SNS topic, as in arn:aws:sns:us-east-1:123456789012:alerts", topic)
		}
		c.topics, c.regions[topic] = append(c.topics, topic), parts[1]
	}
	return c, nil
}

// Topics implements notify.AWS.
func (c *Client) Topics() []string { return c.topics }

// Publish implements notify.AWS. A topic is reached only in its own region.
func (c *Client) Publish(ctx context.Context, topic, subject, body string) error {
	_, err := c.sns.Publish(ctx, &sns.PublishInput{TopicArn: &topic, Subject: &subject, Message: &body},
		func(o *sns.Options) { o.Region = c.regions[topic] })
	return judge("SNS", err)
}

// SendMail implements notify.AWS. SES takes the sender, with its display name, from the message's header.
func (c *Client) SendMail(ctx context.Context, _ string, to []string, mime []byte) error {
	_, err := c.ses.SendEmail(ctx, &sesv2.SendEmailInput{
		Destination: &sestypes.Destination{ToAddresses: to},
		Content:     &sestypes.EmailContent{Raw: &sestypes.RawMessage{Data: mime}},
	})
	return judge("SES", err)
}

func judge(service string, err error) error {
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	fault, named := errors.AsType[smithy.APIError](err)
	if !answered || !named {
		return err
	}
	resp := outbound.Response{Status: answer.HTTPStatusCode(), Header: answer.Response.Header}
	// Some throttles come as a 400.
	_, kmsThrottled := errors.AsType[*snstypes.KMSThrottlingException](err)
	passing := kmsThrottled || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
	return &notify.Error{
		Err:        fmt.Errorf("%s answered %s: %s", service, fault.ErrorCode(), fault.ErrorMessage()),
		Permanent:  resp.Permanent() && !passing,
		RetryAfter: resp.RetryAfter(time.Now()),
	}
}
