package awsworker

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// scheduler gives out its chunks at the first chance, and keeps their results.
type scheduler struct {
	secondhand.Scheduler
	chunks []work.Assignment
	done   []work.Result
	bell   *work.Bell
}

func (s *scheduler) Sync(_ context.Context, _ string, req work.Request) (work.Reply, error) {
	reply := work.Reply{Bell: s.bell}
	if req.Free > 0 {
		reply.Assigned, s.chunks = s.chunks, nil
	}
	s.done = append(s.done, req.Done...)
	return reply, nil
}

// endless is a function whose handler works for as long as it is let.
func endless(s *scheduler) *function {
	return newFunction(secondhand.Config{Scheduler: s}, func(w *secondhand.Worker) {
		secondhand.NewTask[secondhand.NoArgs]("endless").Handle(w, func(ctx context.Context, _ *secondhand.Run[secondhand.NoArgs]) error {
			<-ctx.Done()
			return ctx.Err()
		})
	})
}

func invoke(t *testing.T, s *scheduler, timeout time.Duration) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	began := time.Now()
	err := endless(s).invoke(ctx, cfn.Event{})
	return time.Since(began), err
}

func TestAnInvocationEndsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scheduler{}
		if took, err := invoke(t, s, time.Minute); err != nil || took != 0 {
			t.Errorf("with no work it took %v and gave %v, want it to return at once", took, err)
		}
		s.chunks = []work.Assignment{{Lease: work.Lease{Board: "run", Try: 1}, Task: "endless", Chunks: 1}}
		if _, err := invoke(t, s, 30*time.Second); err == nil || !strings.Contains(err.Error(), "timeout") || s.chunks == nil {
			t.Errorf("with no time to work it gave %v, want it to blame the timeout and claim nothing", err)
		}
		took, err := invoke(t, s, time.Minute)
		if err != nil || took != time.Minute-windDown || len(s.done) != 1 || s.done[0].Ending != work.Released {
			t.Errorf("it took %v and gave %v and %+v, want the chunk released %v before the deadline", took, err, s.done, windDown)
		}
	})
}

func TestDeploy(t *testing.T) {
	s := &scheduler{}
	if _, _, err := endless(s).deploy(t.Context(), cfn.Event{RequestType: cfn.RequestCreate}); !errors.Is(err, errNoBell) {
		t.Errorf("an embedded scheduler gave %v, want %v", err, errNoBell)
	}
	if _, _, err := endless(s).deploy(t.Context(), cfn.Event{RequestType: cfn.RequestDelete}); err != nil {
		t.Errorf("the deletion of that stack gave %v", err)
	}
	s.bell = &work.Bell{QueueURL: "https://sqs.example/123456789012/s_bell_0a"}
	if _, data, err := endless(s).deploy(t.Context(), cfn.Event{RequestType: cfn.RequestUpdate}); err != nil || data["QueueName"] != "s_bell_0a" {
		t.Errorf("got %v and error %v, want the queue's name", data, err)
	}
}
