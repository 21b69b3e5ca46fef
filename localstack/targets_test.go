//go:build aws

package localstack

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

func function(name, params string) job.Target {
	return job.Target{Lambda: &job.Lambda{Function: name, Params: params}}
}

func TestALambdaTargetIsInvoked(t *testing.T) {
	s := newScenario(t)
	arn := s.outputs["FunctionArn"]
	good := s.save(job.Definition{Name: "good", Timing: everySecond(1), Target: function(arn, `{"name":"Ada"}`)})
	name := arn[strings.LastIndex(arn, ":")+1:]
	bad := s.save(job.Definition{Name: "bad", Timing: everySecond(1), Target: function(name, ""), Policy: job.Policy{Retries: new(0)}})

	run := s.wantStates(good, job.Succeeded)[0]
	want := fmt.Sprintf(`"Hello, Ada, from run %s, planned for %s"`, run.ID, good.StartAt.Format(time.RFC3339))
	if got := strings.TrimSpace(run.Attempts[0].Response); got != want {
		t.Errorf("the function answered %s, want %s", got, want)
	}
	if got := s.wantStates(bad, job.Failed)[0].Message; !strings.Contains(got, "params needs a name") {
		t.Errorf("the failed run says %q, want the function's error", got)
	}
}

func TestAnSQSTargetGetsItsMessage(t *testing.T) {
	s := newScenario(t)
	j := s.save(job.Definition{Name: "post", Timing: everySecond(1), Target: job.Target{SQS: &job.SQS{Queue: s.outputs["QueueArn"], Body: "hello"}}})
	run := s.wantStates(j, job.Succeeded)[0]
	got := drain(t, s.outputs["QueueUrl"], 1)
	if id := aws.ToString(got[0].MessageAttributes["Secondhand-Run"].StringValue); len(got) != 1 || *got[0].Body != "hello" || id != string(run.ID) {
		t.Errorf("got %d messages, the first %q from run %q; want one hello from %s", len(got), *got[0].Body, id, run.ID)
	}
}

func TestOnlyNamedFunctionsAndQueuesMayBeCalled(t *testing.T) {
	s := newScenario(t)
	stack := setting(t, "SECONDHAND_TEST_STACK")
	ownQueue := func(output string) job.Target { return job.Target{SQS: &job.SQS{Queue: path.Base(s.outputs[output])}} }
	for _, test := range []struct {
		target job.Target
		want   problem.Code
	}{
		{function("unnamed", ""), "function.not_allowed"},
		{job.Target{SQS: &job.SQS{Queue: "unnamed"}}, "queue.not_allowed"},
		{function(stack+"-tick", ""), "function.reserved"},
		{function(stack+"-executor", ""), "function.reserved"},
		{function(stack+"-api", ""), "function.reserved"},
		{function(stack+"-relay", ""), "function.reserved"},
		{ownQueue("FastQueueUrl"), "queue.reserved"},
		{ownQueue("SlowQueueUrl"), "queue.reserved"},
		{ownQueue("DeadLetterQueueUrl"), "queue.reserved"},
	} {
		_, err := s.api.CreateJob(t.Context(), job.Definition{Group: s.group, Name: "refused", Target: test.target})
		if !(problem.Template{Code: test.want}).Matches(err) {
			t.Errorf("%+v %+v: got error %v, want %s", test.target.Lambda, test.target.SQS, err, test.want)
		}
	}
	if jobs, err := client.Collect(s.api.Jobs(t.Context(), client.JobQuery{Group: s.group}), 0); err != nil || len(jobs) != 0 {
		t.Errorf("got %d jobs and error %v, want none saved", len(jobs), err)
	}
}

func TestASecretReachesItsTarget(t *testing.T) {
	s := newScenario(t)
	r := s.receiver(nil)
	check(t, s.api.SetSecret(t.Context(), s.group, "token", "open-sesame"))
	j := s.save(job.Definition{Name: "private", Timing: everySecond(1), Target: r.target("${secret:token}")})
	for _, c := range r.wantEachSecond(j.StartAt, j.EndAt) {
		if c.body != "open-sesame" {
			t.Errorf("got the body %q, want the secret", c.body)
		}
	}
	check(t, s.api.DeleteSecret(t.Context(), s.group, "token"))
	if left, err := client.Collect(s.api.Secrets(t.Context(), s.group), 0); err != nil || len(left) != 0 {
		t.Errorf("got the secrets %v and error %v, want none", left, err)
	}
}

func TestOnlyTheGeneratedCredentialsOpenTheAPI(t *testing.T) {
	s := newScenario(t)
	session, err := s.connect("").SignIn(t.Context(), "admin", s.reveal("ShowAdminPassword"))
	check(t, err)
	_, err = s.connect(session.Token).Group(t.Context(), s.group)
	check(t, err)
	for _, token := range []string{"", "wrong"} {
		_, err := s.connect(token).Group(t.Context(), s.group)
		if problems := problem.All(err); len(problems) == 0 || problems[0].Kind != problem.Unauthenticated {
			t.Errorf("with the key %q: got error %v, want a refusal", token, err)
		}
	}
}
