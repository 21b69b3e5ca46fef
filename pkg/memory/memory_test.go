package memory_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/queue/queuetest"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/store/storetest"
)

func TestStoreContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return memory.NewStore() })
}

func TestQueueContract(t *testing.T) {
	queuetest.Run(t, func(*testing.T) queuetest.Queue { return memory.NewQueue() })
}

func TestDeliveryTimes(t *testing.T) {
	const s = time.Second
	for _, test := range []struct {
		name     string
		delay    time.Duration
		result   error
		want     []time.Duration
		wantDead []string
	}{
		{name: "comes at its exact time", delay: 1234 * time.Millisecond, want: []time.Duration{1234 * time.Millisecond}},
		{name: "waits no longer than MaxDelay", delay: time.Hour, want: []time.Duration{queue.MaxDelay}},
		{name: "backs off and then dies", result: errors.New("no"), want: []time.Duration{0, s, 3 * s, 7 * s, 15 * s}, wantDead: []string{"m"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q, start := memory.NewQueue(), time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
				defer cancel()
				if err := q.Send(ctx, queue.Message{Lane: queue.Fast, Body: "m", At: start.Add(test.delay)}); err != nil {
					t.Fatal(err)
				}
				var got []time.Duration
				q.Consume(ctx, queue.Fast, func(context.Context, string) error {
					got = append(got, time.Since(start))
					return test.result
				})
				if !slices.Equal(got, test.want) || !slices.Equal(q.Dead(), test.wantDead) {
					t.Errorf("got deliveries %v and dead %q, want %v and %q", got, q.Dead(), test.want, test.wantDead)
				}
			})
		})
	}
}
