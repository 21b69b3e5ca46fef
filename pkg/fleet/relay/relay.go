// Package relay reaches XXL-JOB executors through the relay function, with many calls to an invocation.
package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/secondhand-scheduler/secondhand/pkg/awsclient"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
)

const (
	// gather is how long a call waits for company. The calls of one second wake together.
	gather = 5 * time.Millisecond
	// maxLanes is how many executors get a batch of their own, where a silent one holds up no other's replies. The rest share one.
	maxLanes = 8
	// maxWeight keeps an event and its answer within Lambda's 6 MB, and a batch within the relay's connections.
	maxWeight = 4 << 20
	// startTime allows for a cold start.
	startTime = 5 * time.Second
)

// Client is a fleet.Link.
type Client struct {
	lambda   *lambda.Client
	function string
	token    func(context.Context) (string, error)

	mu sync.Mutex
	// open has the batches that are still gathering, by executor.
	open map[string]*batch
}

// New returns a client of the named function. token is asked for each invocation.
func New(cfg aws.Config, client *outbound.Client, function string, token func(context.Context) (string, error)) *Client {
	// A resend by the SDK or by net/http could start a run twice.
	cfg.Retryer, cfg.RetryMaxAttempts, cfg.HTTPClient = func() aws.Retryer { return aws.NopRetryer{} }, 0, client
	return &Client{lambda: lambda.NewFromConfig(cfg), function: function, token: token, open: map[string]*batch{}}
}

type batch struct {
	calls   []call
	weight  int
	timeout time.Duration
}

type call struct {
	link.Request
	abandoned func() error
	reply     chan link.Reply
}

// Send implements fleet.Link.
func (c *Client) Send(ctx context.Context, r link.Request) link.Reply {
	if err := ctx.Err(); err != nil {
		return link.Failure(link.Unsent, err)
	}
	reply := make(chan link.Reply, 1)
	c.join(call{Request: r, abandoned: ctx.Err, reply: reply})
	select {
	case answer := <-reply:
		return answer
	case <-ctx.Done():
		return link.Failure(link.Silent, fmt.Errorf("no answer from the relay: %w", context.Cause(ctx)))
	}
}

func (c *Client) join(next call) {
	// JSON takes up to six bytes for one.
	weight := len(next.Body) + 6*(next.Keep.Head+next.Keep.Tail+link.MaxMessage) + 4<<10
	c.mu.Lock()
	defer c.mu.Unlock()
	lane := next.Address
	if c.open[lane] == nil && len(c.open) >= maxLanes {
		lane = ""
	}
	b := c.open[lane]
	if b == nil || b.weight+weight > maxWeight {
		b = &batch{}
		c.open[lane] = b
		time.AfterFunc(gather, func() { c.flush(lane, b) })
	}
	b.calls, b.weight, b.timeout = append(b.calls, next), b.weight+weight, max(b.timeout, next.Timeout)
}

func (c *Client) flush(lane string, b *batch) {
	c.mu.Lock()
	if c.open[lane] == b {
		delete(c.open, lane)
	}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), b.timeout+startTime)
	defer cancel()
	replies, fault, err := c.deliver(ctx, b)
	for i, waiting := range b.calls {
		if err != nil {
			waiting.reply <- link.Failure(fault, fmt.Errorf("the relay failed: %w", err))
		} else {
			waiting.reply <- replies[i]
		}
	}
}

// deliver invokes the relay, and again only if Lambda throttled it, since nothing has run then. It drops abandoned calls from b.
func (c *Client) deliver(ctx context.Context, b *batch) ([]link.Reply, link.Fault, error) {
	token, err := c.token(ctx)
	if err != nil {
		return nil, link.Unsent, err
	}
	for attempt := 1; ; attempt++ {
		if b.calls = slices.DeleteFunc(b.calls, func(c call) bool { return c.abandoned() != nil }); len(b.calls) == 0 {
			return nil, "", nil
		}
		event := link.Batch{Token: token}
		for _, waiting := range b.calls {
			event.Requests = append(event.Requests, waiting.Request)
		}
		replies, err := c.invoke(ctx, event)
		_, throttled := errors.AsType[*types.TooManyRequestsException](err)
		if !throttled || attempt == awsclient.MaxAttempts || awsclient.Pause(ctx, attempt) != nil {
			return replies, faultOf(err), err
		}
	}
}

func (c *Client) invoke(ctx context.Context, event link.Batch) (replies []link.Reply, err error) {
	payload, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	result, err := c.lambda.Invoke(ctx, &lambda.InvokeInput{FunctionName: &c.function, InvocationType: types.InvocationTypeRequestResponse, Payload: payload})
	if err != nil {
		return nil, err
	}
	if result.FunctionError != nil || json.Unmarshal(result.Payload, &replies) != nil || len(replies) != len(event.Requests) {
		return nil, fmt.Errorf("it answered %.200q", result.Payload)
	}
	return replies, nil
}

// faultOf says Unsent only where the function cannot have run.
func faultOf(err error) link.Fault {
	op, _ := errors.AsType[*net.OpError](err)
	answer, _ := errors.AsType[*smithyhttp.ResponseError](err)
	// A function in a VPC is not ready while Lambda remakes the network interface that it took back after weeks of rest.
	_, notReady := errors.AsType[*types.ResourceNotReadyException](err)
	refused := answer != nil && answer.HTTPStatusCode() >= http.StatusBadRequest && answer.HTTPStatusCode() < http.StatusInternalServerError
	if refused || notReady || op != nil && op.Op == "dial" {
		return link.Unsent
	}
	return link.Silent
}
