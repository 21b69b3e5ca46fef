package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
)

type rig struct {
	*Client
	executor          string
	invocations, runs atomic.Int64
}

// newRig starts an executor that echoes its calls, and a Lambda whose first invocation meets a fault, if one is given.
func newRig(t *testing.T, fault func(w http.ResponseWriter, run func() []link.Reply)) *rig {
	r, client := &rig{}, outbound.New(outbound.Options{AllowLoopback: true})
	executor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.runs.Add(1)
		body, _ := io.ReadAll(req.Body)
		_ = json.NewEncoder(w).Encode(map[string]any{"code": 500, "msg": req.Header.Get(link.TokenHeader) + string(body)})
	}))
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var event link.Batch
		if err := json.NewDecoder(req.Body).Decode(&event); err != nil {
			t.Error(err)
		}
		run := func() []link.Reply { return event.Send(req.Context(), client) }
		if r.invocations.Add(1) == 1 && fault != nil {
			fault(w, run)
		} else {
			_ = json.NewEncoder(w).Encode(run())
		}
	}))
	t.Cleanup(executor.Close)
	t.Cleanup(service.Close)
	cfg := aws.Config{Region: "us-east-1", BaseEndpoint: &service.URL, Credentials: aws.AnonymousCredentials{}}
	r.Client, r.executor = New(cfg, client, "relay", func(context.Context) (string, error) { return "token", nil }), executor.URL
	return r
}

func (r *rig) run(ctx context.Context, n int) link.Reply {
	return r.Send(ctx, link.Request{Address: r.executor, Verb: link.Run, Body: fmt.Append(nil, n), Timeout: 15 * time.Second})
}

func TestABurstSharesInvocationsAndEachCallGetsItsOwnReply(t *testing.T) {
	const calls = 1000
	r := newRig(t, nil)
	var wg sync.WaitGroup
	for n := range calls {
		wg.Go(func() {
			if reply := r.run(t.Context(), n); reply.Message != fmt.Sprint("token", n) {
				t.Errorf("call %d got %+v", n, reply)
			}
		})
	}
	wg.Wait()
	if r.runs.Load() != calls || r.invocations.Load() > calls/10 {
		t.Errorf("%d calls made %d runs in %d invocations", calls, r.runs.Load(), r.invocations.Load())
	}
}

func TestARunIsNeverSentTwice(t *testing.T) {
	for _, test := range []struct {
		name, exception string
		status          int
		ran             bool
		fault           link.Fault
		runs            int64
	}{
		{"throttling is waited out", "TooManyRequestsException", 429, false, "", 1},
		{"a refusal sent nothing", "AccessDeniedException", 403, false, link.Unsent, 0},
		{"a function that is not ready sent nothing", "ResourceNotReadyException", 502, false, link.Unsent, 0},
		{"a fault of Lambda's may have sent it", "ServiceException", 500, true, link.Silent, 1},
		{"so may a function that died", "", 200, true, link.Silent, 1},
		{"and a broken connection", "", 0, true, link.Silent, 1},
	} {
		r := newRig(t, func(w http.ResponseWriter, run func() []link.Reply) {
			if test.ran {
				run()
			}
			if test.status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("X-Amzn-Errortype", test.exception)
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
			w.WriteHeader(test.status)
			fmt.Fprint(w, "{}")
		})
		if reply := r.run(t.Context(), 1); reply.Fault != test.fault || r.runs.Load() != test.runs {
			t.Errorf("%s: got %+v after %d runs", test.name, reply, r.runs.Load())
		}
	}
}
