package awsnotify_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/awsnotify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

const topic = "arn:aws:sns:eu-west-1:123456789012:alerts"

var (
	viaSNS = notify.Channel{SNS: &channel.SNS{Topic: topic}}
	viaSES = notify.Channel{Email: &channel.Email{From: "Jobs <jobs@example.com>", To: []string{"Ops <ops@example.com>"}}}
)

func sender(t *testing.T, service http.HandlerFunc) *notify.Sender {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	client, err := awsnotify.New(aws.Config{
		Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	}, []string{"", " " + topic})
	if err != nil {
		t.Fatal(err)
	}
	return notify.New(notify.Config{Client: outbound.New(outbound.Options{}), Secrets: secret.New(memory.NewStore()), AWS: client})
}

func TestSNSGetsWhatItsRulesAllow(t *testing.T) {
	var calls atomic.Int32
	s := sender(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		subject, body := r.FormValue("Subject"), r.FormValue("Message")
		if n := utf8.RuneCountInString(subject); n == 0 || n >= 100 || strings.ContainsFunc(subject, unicode.IsControl) {
			t.Errorf("subject %q", subject)
		}
		if body == "" || len(body) > 256<<10 || !utf8.ValidString(body) {
			t.Errorf("a body of %d bytes", len(body))
		}
		if r.FormValue("TopicArn") != topic || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/sns/") {
			t.Errorf("sent to %s, signed as %s", r.FormValue("TopicArn"), r.Header.Get("Authorization"))
		}
		fmt.Fprint(w, "<PublishResponse><PublishResult><MessageId>1</MessageId></PublishResult></PublishResponse>")
	})
	for _, m := range []notify.Message{{}, {Title: strings.Repeat("界\t\n", 200), Lines: []string{strings.Repeat("界\xff", 100000)}}} {
		if err := s.Send(t.Context(), "billing", viaSNS, m); err != nil {
			t.Error(err)
		}
	}
	err := s.Send(t.Context(), "billing", notify.Channel{SNS: &channel.SNS{Topic: topic + "2"}}, notify.Message{})
	if !notify.Permanent(err) || calls.Load() != 2 {
		t.Errorf("a topic that is not allowed gave %v, after %d calls in all", err, calls.Load())
	}
}

func TestSESGetsAWholeMessage(t *testing.T) {
	type request struct {
		Destination struct{ ToAddresses []string }
		Content     struct{ Raw struct{ Data []byte } }
	}
	sent := make(chan request, 1)
	s := sender(t, func(w http.ResponseWriter, r *http.Request) {
		var in request
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			t.Error(err)
		}
		sent <- in
		fmt.Fprint(w, `{"MessageId":"1"}`)
	})
	if err := s.Send(t.Context(), "billing", viaSES, notify.Message{Title: "failed", Lines: []string{strings.Repeat("界", 2000)}}); err != nil {
		t.Fatal(err)
	}
	in := <-sent
	lines := strings.Split(string(in.Content.Raw.Data), "\r\n")
	unfit := func(line string) bool { return len(line) > 998 || utf8.RuneCountInString(line) != len(line) }
	if !slices.Equal(in.Destination.ToAddresses, []string{"ops@example.com"}) || slices.ContainsFunc(lines, unfit) ||
		!slices.Contains(lines, "Subject: failed") || !slices.Contains(lines, `From: "Jobs" <jobs@example.com>`) {
		t.Errorf("sent to %s:\n%.600s", in.Destination.ToAddresses, in.Content.Raw.Data)
	}
}

func TestFailuresAreJudgedAndNotRetried(t *testing.T) {
	for _, row := range []struct {
		channel   notify.Channel
		status    int
		code      string
		permanent bool
	}{
		{viaSNS, 403, "AuthorizationError", true},
		{viaSNS, 404, "NotFound", true},
		{viaSNS, 400, "Throttling", false},
		{viaSNS, 400, "KMSThrottling", false},
		{viaSNS, 500, "InternalError", false},
		{viaSES, 400, "MessageRejected", true},
		{viaSES, 429, "TooManyRequestsException", false},
	} {
		var calls atomic.Int32
		err := sender(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.WriteHeader(row.status)
			if row.channel.SNS != nil {
				fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>why</Message></Error></ErrorResponse>", row.code)
			} else {
				fmt.Fprintf(w, `{"__type":%q,"message":"why"}`, row.code)
			}
		}).Send(t.Context(), "billing", row.channel, notify.Message{})
		if err == nil || !strings.HasSuffix(err.Error(), row.code+": why") || notify.Permanent(err) != row.permanent || calls.Load() != 1 {
			t.Errorf("%s: got %v (permanent %t) after %d calls", row.code, err, notify.Permanent(err), calls.Load())
		}
	}
}

func TestOnlyStandardTopicARNsCanBeAllowed(t *testing.T) {
	for _, bad := range []string{"alerts", topic + ".fifo", topic + "*"} {
		if _, err := awsnotify.New(aws.Config{}, []string{bad}); err == nil {
			t.Errorf("%s was taken", bad)
		}
	}
}
