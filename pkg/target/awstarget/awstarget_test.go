package awstarget_test

import (
	"crypto/md5"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
	"github.com/secondhand-scheduler/secondhand/pkg/target/awstarget"
)

const (
	account     = "111111111111"
	functionARN = "arn:aws:lambda:us-east-1:" + account + ":function:"
	queueARN    = "arn:aws:sqs:us-east-1:" + account + ":"
)

type request struct {
	*http.Request
	body string
}

// fake stands for Lambda and SQS. It answers GetQueueUrl itself, and leaves the rest to the test.
type fake struct {
	*target.Targets
	lookups, calls chan request
}

func newFake(t *testing.T, answer func(http.ResponseWriter, request)) fake {
	f := fake{lookups: make(chan request, 100), calls: make(chan request, 100)}
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		req := request{r, string(body)}
		if r.Header.Get("X-Amz-Target") == "AmazonSQS.GetQueueUrl" {
			f.lookups <- req
			fmt.Fprintf(w, `{"QueueUrl":"http://%s/found"}`, r.Host)
			return
		}
		f.calls <- req
		answer(w, req)
	}))
	t.Cleanup(s.Close)
	caller, err := awstarget.New(
		aws.Config{Region: "us-east-1", BaseEndpoint: &s.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""), RetryMaxAttempts: 5},
		awstarget.Options{
			Client: outbound.New(outbound.Options{AllowLoopback: true}), Account: account,
			Functions: []string{"app-*", "arn:aws:lambda:eu-west-1:222222222222:function:far"},
			Queues:    []string{"app-*", "arn:aws:sqs:eu-west-1:222222222222:far"},
		})
	if err != nil {
		t.Fatal(err)
	}
	f.Targets = target.New(target.Config{AWS: caller, PublicURL: "https://jobs.example"})
	return f
}

func function(name string) job.Target { return job.Target{Lambda: &job.Lambda{Function: name}} }
func queue(name string) job.Target    { return job.Target{SQS: &job.SQS{Queue: name}} }

func callOf(to job.Target) job.Call {
	return job.Call{Job: new(job.Definition{Name: "ping", Target: to}.WithDefaults()), Run: "17-1", Attempt: 1, IdempotencyKey: "key-17", Keep: 40}
}

func reply(status int, body string, header ...string) func(http.ResponseWriter, request) {
	return func(w http.ResponseWriter, _ request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func (r request) message() (in sqs.SendMessageInput) {
	if err := json.Unmarshal([]byte(r.body), &in); err != nil {
		panic(err)
	}
	return in
}

func accept(w http.ResponseWriter, r request) {
	fmt.Fprintf(w, `{"MessageId":"m1","MD5OfMessageBody":"%x"}`, md5.Sum([]byte(*r.message().MessageBody)))
}

func TestOutcomesTakeOneCall(t *testing.T) {
	const errorType = "X-Amzn-Errortype"
	fn, q := function("app-a"), queue("app-a")
	for _, c := range []struct {
		name   string
		to     job.Target
		answer func(http.ResponseWriter, request)
		want   job.Outcome
	}{
		{"a return", fn, reply(200, `"done"`), job.Outcome{OK: true, Response: `"done"`}},
		{"a huge return", fn, reply(200, strings.Repeat("1", 6<<20), "Content-Length", fmt.Sprint(6<<20)), job.Outcome{OK: true, Response: strings.Repeat("1", 40)}},
		{"a function error", fn, reply(200, `{"errorMessage":"boom"}`, "X-Amz-Function-Error", "Unhandled"),
			job.Outcome{Error: "the function failed (Unhandled): boom", Response: `{"errorMessage":"boom"}`}},
		{"no such function", fn, reply(404, `{"Message":"gone"}`, errorType, "ResourceNotFoundException"),
			job.Outcome{Status: 404, Error: "ResourceNotFoundException: gone", Permanent: true}},
		{"a throttled function", fn, reply(429, `{"message":"slow"}`, errorType, "TooManyRequestsException", "Retry-After", "3"),
			job.Outcome{Status: 429, Error: "TooManyRequestsException: slow", RetryAfter: 3 * time.Second}},
		{"a pending function", fn, reply(409, `{}`, errorType, "ResourceConflictException"), job.Outcome{Status: 409, Error: "ResourceConflictException"}},
		{"a fault in Lambda", fn, reply(500, `{}`, errorType, "ServiceException"), job.Outcome{Status: 500, Error: "ServiceException"}},
		{"an accepted message", q, accept, job.Outcome{OK: true, Response: "message m1"}},
		{"no such queue", q, reply(400, `{"__type":"com.amazonaws.sqs#QueueDoesNotExist"}`), job.Outcome{Status: 400, Error: "QueueDoesNotExist", Permanent: true}},
		{"a throttled queue", q, reply(400, `{"__type":"com.amazonaws.sqs#RequestThrottled"}`), job.Outcome{Status: 400, Error: "RequestThrottled"}},
		{"a throttled queue key", q, reply(400, `{"__type":"com.amazonaws.sqs#KmsThrottled"}`), job.Outcome{Status: 400, Error: "KmsThrottled"}},
		{"a fault in SQS", q, reply(503, `{"__type":"ServiceUnavailable","message":"busy"}`), job.Outcome{Status: 503, Error: "ServiceUnavailable: busy"}},
	} {
		f := newFake(t, c.answer)
		if got := f.Call(t.Context(), callOf(c.to)); got != c.want || len(f.calls) != 1 {
			t.Errorf("%s: %d calls\n got %+v\nwant %+v", c.name, len(f.calls), got, c.want)
		}
	}
	for _, to := range []job.Target{fn, q} {
		f := newFake(t, func(http.ResponseWriter, request) { panic(http.ErrAbortHandler) })
		if got := f.Call(t.Context(), callOf(to)); got.OK || got.Permanent || len(f.calls) != 1 {
			t.Errorf("a dropped connection: %d calls and %+v", len(f.calls), got)
		}
	}
}

func TestInvokeSendsTheEnvelope(t *testing.T) {
	f, call := newFake(t, reply(200, "null")), callOf(job.Target{Lambda: &job.Lambda{Function: "app-a:live", Params: `{"n":1}`}})
	f.Call(t.Context(), call)
	want, _ := target.EncodeEnvelope(target.Request{Call: call})
	if r := <-f.calls; r.URL.Path != "/2015-03-31/functions/app-a:live/invocations" || r.Header.Get("X-Amz-Invocation-Type") != "RequestResponse" || r.body != string(want) {
		t.Errorf("got %s with %v and %s", r.URL.Path, r.Header, r.body)
	}
}

func TestMessages(t *testing.T) {
	envelope, _ := target.EncodeEnvelope(target.Request{Call: callOf(queue(""))})
	for _, c := range []struct {
		name, job    string
		spec         job.SQS
		params       *string
		body         string
		group, dedup string
	}{
		{"the envelope by default", "ping", job.SQS{Queue: "app-a"}, nil, string(envelope), "", ""},
		{"the job's body", "ping", job.SQS{Queue: queueARN + "app-a", Body: "own"}, nil, "own", "", ""},
		{"params first", "ping", job.SQS{Queue: "app-a", Body: "own"}, new("given"), "given", "", ""},
		{"FIFO ids", "ping", job.SQS{Queue: "app-a.fifo", Body: "own"}, nil, "own", "default/ping", "key-17"},
		{"a name unfit for FIFO is hashed", "报表", job.SQS{Queue: "app-a.fifo", Body: "own"}, nil, "own", "94a2ad33a682092c51ef84635fd34ab940ed3210f7386f52eb630e99d888225e", "key-17"},
	} {
		f, call := newFake(t, accept), callOf(job.Target{SQS: &c.spec})
		call.Job.Name, call.Params = c.job, c.params
		if out := f.Call(t.Context(), call); !out.OK {
			t.Fatalf("%s: %s", c.name, out.Error)
		}
		r := <-f.calls
		in := r.message()
		if *in.MessageBody != c.body || aws.ToString(in.MessageGroupId) != c.group || aws.ToString(in.MessageDeduplicationId) != c.dedup || !strings.HasSuffix(*in.QueueUrl, "/found") {
			t.Errorf("%s: sent %s", c.name, r.body)
		}
		for name, want := range target.Headers(target.Request{Call: call}) {
			if got := aws.ToString(in.MessageAttributes[name].StringValue); got != want {
				t.Errorf("%s: %s is %q, want %q", c.name, name, got, want)
			}
		}
	}
}

func TestOtherRegionsAndAccounts(t *testing.T) {
	f := newFake(t, reply(200, "null"))
	f.Call(t.Context(), callOf(function("arn:aws:lambda:eu-west-1:222222222222:function:far")))
	if auth := (<-f.calls).Header.Get("Authorization"); !strings.Contains(auth, "/eu-west-1/lambda/") {
		t.Errorf("invoked with %s", auth)
	}

	f = newFake(t, accept)
	var wg sync.WaitGroup
	for range 2 {
		for range 10 {
			wg.Go(func() { f.Call(t.Context(), callOf(queue("arn:aws:sqs:eu-west-1:222222222222:far"))) })
		}
		wg.Wait()
	}
	if len(f.lookups) != 1 || len(f.calls) != 20 {
		t.Fatalf("%d lookups for %d messages, want 1 for 20", len(f.lookups), len(f.calls))
	}
	if lookup, sent := <-f.lookups, <-f.calls; !strings.Contains(lookup.body, `"QueueOwnerAWSAccountId":"222222222222"`) || !strings.Contains(sent.Header.Get("Authorization"), "/eu-west-1/sqs/") {
		t.Errorf("looked up %s and sent with %s", lookup.body, sent.Header.Get("Authorization"))
	}
}

func TestRefusedCallsReachNothing(t *testing.T) {
	f, binary := newFake(t, accept), callOf(queue("app-a"))
	binary.Params = new("\x00")
	for _, call := range []job.Call{callOf(function("other")), callOf(queue("other")), binary} {
		if out := f.Call(t.Context(), call); out.OK || !out.Permanent || len(f.calls)+len(f.lookups) > 0 {
			t.Errorf("%d requests and %+v", len(f.calls)+len(f.lookups), out)
		}
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		account, allow string
		to             job.Target
		want           problem.Code
	}{
		{account, "", function("a"), "function.not_allowed"},
		{account, "b, a", function("a"), ""},
		{account, "a", function("ab"), "function.not_allowed"},
		{account, "a", function(functionARN + "a:live"), ""},
		{account, "a", function(account + ":function:a:$LATEST"), ""},
		{account, functionARN + "*", function("a"), ""},
		{account, "a:live", function("a:live"), ""},
		{account, "a:live", function("a"), "function.not_allowed"},
		{account, "a:v*", function("a:v2"), ""},
		{account, "a:*", function("ab:v2"), "function.not_allowed"},
		{account, "*", function("222222222222:function:a"), "function.not_allowed"},
		{account, "*", function("arn:aws:lambda:eu-west-1:" + account + ":function:a"), "function.not_allowed"},
		{"", "a", function(functionARN + "a"), "function.not_allowed"},
		{account, "*", function("own-tick"), "function.reserved"},
		{account, "own-tick", function(functionARN + "own-tick:1"), "function.reserved"},
		{"", functionARN + "*", function(functionARN + "own-tick"), "function.reserved"},
		{account, "*", function(""), "function.invalid"},
		{account, "*", function("a:"), "function.invalid"},
		{account, "*", function("a/../own-tick"), "function.invalid"},
		{account, "*", job.Target{Lambda: &job.Lambda{Function: "a", Params: strings.Repeat("x", job.MaxPayload+1)}}, "value.too_large"},
		{account, "", queue("a"), "queue.not_allowed"},
		{account, "a*", queue(queueARN + "ab.fifo"), ""},
		{account, "*", queue("own-fast"), "queue.reserved"},
		{"", "*", queue("own-fast"), "queue.reserved"},
		{account, "*", queue("https://example.com/111111111111/a"), "queue.invalid"},
		{account, "*", job.Target{SQS: &job.SQS{Queue: "a", Body: "\x1b"}}, "message.characters"},
		{account, "*", job.Target{SQS: &job.SQS{Queue: "a", Body: "${secret:a}"}}, "secret.not_supported"},
	} {
		opt := awstarget.Options{Account: c.account, DenyFunctions: []string{"own-*"}, DenyQueues: []string{queueARN + "own-fast"}}
		if c.to.Lambda != nil {
			opt.Functions = strings.Split(c.allow, ",")
		} else {
			opt.Queues = strings.Split(c.allow, ",")
		}
		caller, err := awstarget.New(aws.Config{Region: "us-east-1"}, opt)
		if err != nil {
			t.Fatal(err)
		}
		var got problem.Code
		if err = caller.Check(t.Context(), *callOf(c.to).Job); err != nil {
			got = problem.All(err)[0].Code
		}
		if got != c.want {
			t.Errorf("account %q allowing %q: got %v, want %q", c.account, c.allow, err, c.want)
		}
	}
}

func TestMalformedListsAreRefused(t *testing.T) {
	for _, entry := range []string{"*-prod", "a b", "arn:aws:lambda:*", "arn:aws:lambda:us-east-1:*:function:a", functionARN, ":live"} {
		if _, err := awstarget.New(aws.Config{}, awstarget.Options{DenyFunctions: []string{entry}}); err == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}

func TestAFunctionAcceptsBySayingSo(t *testing.T) {
	for result, want := range map[string]job.Outcome{
		`{"accepted":true,"t":"tok-1"}`: {OK: true, Accepted: true, Response: `{"accepted":true,"t":"[secret]"}`},
		`{"accepted":12}`:               {OK: true, Response: `{"accepted":12}`},
		`null`:                          {OK: true, Response: `null`},
	} {
		f, call := newFake(t, reply(200, result)), callOf(function("app-a"))
		call.Token = "tok-1"
		if got := f.Call(t.Context(), call); got != want {
			t.Errorf("%s: got %+v, want %+v", result, got, want)
		}
		if event := (<-f.calls).body; !strings.HasSuffix(event, `"token":"tok-1","callback":"https://jobs.example/v1/callback"}`) {
			t.Errorf("the event is %s", event)
		}
	}
}

func TestEachAsyncAttemptGetsThroughAFIFOQueue(t *testing.T) {
	f, call := newFake(t, accept), callOf(job.Target{SQS: &job.SQS{Queue: "app-a.fifo", Body: "own"}})
	call.Token, call.AttemptID, call.Parents = "tok-1", 42, []job.ParentResult{{Job: "a", Result: "3"}}
	if out := f.Call(t.Context(), call); !out.OK || !out.Accepted {
		t.Fatalf("got %+v", out)
	}
	r := <-f.calls
	in := r.message()
	if *in.MessageDeduplicationId != "key-17/42" || aws.ToString(in.MessageAttributes["Secondhand-Token"].StringValue) != "tok-1" ||
		len(in.MessageAttributes) > 10 || !strings.Contains(*in.MessageBody, `"params":"own","parents":[{"job":"a"`) {
		t.Errorf("sent %s", r.body)
	}
}
