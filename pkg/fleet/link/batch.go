package link

import (
	"context"
	"sync"

	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
)

// Batch is the relay function's event. It brings the token, so that the relay needs no AWS service.
type Batch struct {
	Token    string    `json:"token"`
	Requests []Request `json:"requests"`
}

// Send makes all the calls at once, and returns their replies in order.
func (b Batch) Send(ctx context.Context, client *outbound.Client) []Reply {
	replies := make([]Reply, len(b.Requests))
	var wg sync.WaitGroup
	for i, r := range b.Requests {
		wg.Go(func() { replies[i] = Direct{Client: client, Token: b.Token}.Send(ctx, r) })
	}
	wg.Wait()
	return replies
}
