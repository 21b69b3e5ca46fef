//go:build aws

package localstack

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
)

// alertTopic creates the topic that test.sh allows, and a queue that gets its messages.
func (s *scenario) alertTopic() (arn, queueURL string) {
	s.Helper()
	name := setting(s.T, "SECONDHAND_TEST_STACK") + "-alerts"
	topics, queues := sns.NewFromConfig(awsConfig(s.T)), sqs.NewFromConfig(awsConfig(s.T))
	topic, err := topics.CreateTopic(s.Context(), &sns.CreateTopicInput{Name: &name})
	check(s.T, err)
	policy := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"sns.amazonaws.com"},"Action":"sqs:SendMessage","Resource":"*"}]}`
	queue, err := queues.CreateQueue(s.Context(), &sqs.CreateQueueInput{QueueName: &name, Attributes: map[string]string{"Policy": policy}})
	check(s.T, err)
	about, err := queues.GetQueueAttributes(s.Context(), &sqs.GetQueueAttributesInput{QueueUrl: queue.QueueUrl, AttributeNames: []types.QueueAttributeName{"QueueArn"}})
	check(s.T, err)
	_, err = topics.Subscribe(s.Context(), &sns.SubscribeInput{TopicArn: topic.TopicArn, Protocol: new("sqs"), Endpoint: new(about.Attributes["QueueArn"])})
	check(s.T, err)
	return *topic.TopicArn, *queue.QueueUrl
}

func TestAlertsReachAWebhookAndATopic(t *testing.T) {
	s := newScenario(t)
	posts := make(chan call, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A cut body fails the comparison.
		posts <- call{header: r.Header, body: string(body)}
	}))
	defer hook.Close()
	topic, inbox := s.alertTopic()
	set := func(name string, c channel.Channel) error {
		_, err := s.api.SetChannel(t.Context(), s.group, name, alerting.ChannelSettings{Channel: c, Default: true})
		return err
	}
	check(t, set("hook", channel.Channel{Webhook: &channel.Webhook{URL: hook.URL}}))
	check(t, set("topic", channel.Channel{SNS: &channel.SNS{Topic: topic}}))
	if set("other", channel.Channel{SNS: &channel.SNS{Topic: topic + "-other"}}) == nil {
		t.Error("a topic that the stack does not allow was accepted")
	}
	wantPublished := func(text string) {
		t.Helper()
		if got := drain(t, inbox, 1); len(got) != 1 || !strings.Contains(*got[0].Body, text) {
			t.Errorf("the topic got %d messages, the first being %s; want one with %q", len(got), *got[0].Body, text)
		}
	}
	wantBoth := func(text string) {
		t.Helper()
		select {
		case got := <-posts:
			if !strings.Contains(got.body, text) || got.header.Get("Webhook-Signature") == "" {
				t.Errorf("the webhook got %v; want it signed, with %q", got, text)
			}
		case <-time.After(time.Minute + patience): // a recovery takes a tick
			t.Fatalf("the webhook never got %q", text)
		}
		wantPublished(text)
	}
	if delivery, err := s.api.TestChannel(t.Context(), s.group, "topic"); err != nil || !delivery.OK {
		t.Fatalf("the test message gave %+v, %v", delivery, err)
	}
	wantPublished("Test of the channel")

	var calls atomic.Int32
	r := s.receiver(func(w http.ResponseWriter, _ call) {
		if calls.Add(1) <= 4 {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	s.save(job.Definition{Name: "storm", Timing: everySecond(6), Target: r.target(""), Policy: job.Policy{Overlap: job.OverlapQueue}})
	wantBoth("storm failed")
	wantBoth("4 problems in")
	open, err := client.Collect(s.api.Incidents(t.Context(), s.group), 0)
	if err != nil || len(open) > 0 {
		t.Errorf("the open incidents are %v, %v; want none", open, err)
	}
}
