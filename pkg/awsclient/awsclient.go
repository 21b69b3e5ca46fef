// Package awsclient tunes AWS clients for the punctual path. The SDK's defaults keep ten idle connections,
// wait for an answer without limit, sleep for seconds when throttled, and stop retrying in a wide fan-out.
package awsclient

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

// MaxAttempts is how often a request is tried. The waits between them come to 2.3 s at most.
const MaxAttempts = 8

const (
	attemptTimeout = 3 * time.Second
	firstBackoff   = 25 * time.Millisecond
	maxBackoff     = 750 * time.Millisecond
)

// Tune returns cfg with at most the given number of connections, all kept open, a deadline
// on each attempt, and quick retries. Use it only for requests that are safe to repeat.
func Tune(cfg aws.Config, connections int) aws.Config {
	client, ok := cfg.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		client = awshttp.NewBuildableClient()
	}
	cfg.HTTPClient = &bounded{
		slots:   make(chan struct{}, connections),
		timeout: attemptTimeout,
		next: client.WithTransportOptions(func(t *http.Transport) {
			t.MaxConnsPerHost, t.MaxIdleConnsPerHost, t.MaxIdleConns = connections, connections, connections
		}),
	}
	cfg.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts = MaxAttempts
			o.RateLimiter = ratelimit.None
			o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return backoff(attempt), nil })
		})
	}
	return cfg
}

func backoff(attempt int) time.Duration {
	return rand.N(min(firstBackoff<<min(attempt-1, MaxAttempts), maxBackoff))
}

// Pause waits after a failed attempt, counted from 1, for the resends that the SDK leaves to its caller.
func Pause(ctx context.Context, attempt int) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(backoff(attempt)):
		return nil
	}
}

// bounded starts an attempt's clock only when it has a connection's worth of room, so a backlog causes no retries.
type bounded struct {
	next    aws.HTTPClient
	slots   chan struct{}
	timeout time.Duration
}

func (b *bounded) Do(req *http.Request) (*http.Response, error) {
	select {
	case b.slots <- struct{}{}:
		defer func() { <-b.slots }()
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	ctx, cancel := context.WithTimeout(req.Context(), b.timeout)
	defer cancel()
	resp, err := b.next.Do(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	// Read the body here, where the SDK takes a stall for a connection fault and retries it.
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}
