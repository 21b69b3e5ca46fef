package dynamo

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/secondhand-scheduler/secondhand/pkg/awsclient"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// maxBatch is BatchGetItem's limit on keys, which must be distinct.
	maxBatch = 100
	// maxReaders bounds the batches in flight. Gets gather only while all are busy, so a lone one never waits.
	maxReaders = 16
)

// readQueue holds the batches that have not been sent. A Get joins only these,
// because a request that began before it could miss a write that it must see.
type readQueue struct {
	mu      sync.Mutex
	waiting []*batch
	readers int
}

// batch is one BatchGetItem. It runs until its last caller has left.
type batch struct {
	ctx     context.Context
	cancel  context.CancelFunc
	callers int                 // guarded by readQueue.mu
	reads   map[store.Key]*read // guarded by readQueue.mu until a reader takes the batch
}

// read is the answer for one key, set before done is closed.
type read struct {
	done chan struct{}
	item store.Item
	err  error
}

// Get implements store.Store. Concurrent calls share requests.
func (t *Table) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if err := key.Check(); err != nil {
		return store.Item{}, err
	}
	b, r := t.join(ctx, key)
	defer t.reads.leave(b)
	select {
	case <-ctx.Done():
		return store.Item{}, ctx.Err()
	case <-r.done:
		item := r.item
		item.Data = bytes.Clone(item.Data) // Other callers may have asked for the same key.
		return item, r.err
	}
}

// join puts key in the newest waiting batch, and starts a reader if there is room for one.
func (t *Table) join(ctx context.Context, key store.Key) (*batch, *read) {
	q := &t.reads
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.waiting); n == 0 || !q.waiting[n-1].takes(key) {
		b := &batch{reads: map[store.Key]*read{}}
		b.ctx, b.cancel = context.WithCancel(context.WithoutCancel(ctx))
		q.waiting = append(q.waiting, b)
		if q.readers < maxReaders {
			q.readers++
			go t.readBatches()
		}
	}
	b := q.waiting[len(q.waiting)-1]
	b.callers++
	if b.reads[key] == nil {
		b.reads[key] = &read{done: make(chan struct{})}
	}
	return b, b.reads[key]
}

func (b *batch) takes(key store.Key) bool {
	return b.callers > 0 && (len(b.reads) < maxBatch || b.reads[key] != nil)
}

func (q *readQueue) leave(b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b.callers--; b.callers == 0 {
		b.cancel()
	}
}

// take hands a reader the oldest waiting batch, or nil to retire it.
func (q *readQueue) take() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.readers--
		return nil
	}
	b := q.waiting[0]
	q.waiting[0], q.waiting = nil, q.waiting[1:]
	return b
}

func (t *Table) readBatches() {
	for b := t.reads.take(); b != nil; b = t.reads.take() {
		if err := t.readBatch(b); err != nil {
			for key := range b.reads {
				b.answer(key, store.Item{}, fmt.Errorf("read table %s: %w", t.name, err))
			}
		}
	}
}

// readBatch answers each key as soon as it is known, so that a throttled partition holds up no other.
func (t *Table) readBatch(b *batch) error {
	for rounds, fruitless := 1, 0; ; rounds++ {
		asked := len(b.reads)
		if err := t.request(b); err != nil || len(b.reads) == 0 {
			return err
		}
		if len(b.reads) == asked {
			if fruitless++; fruitless == awsclient.MaxAttempts {
				return fmt.Errorf("DynamoDB left %d keys unprocessed after %d requests", asked, rounds)
			}
		}
		if err := awsclient.Pause(b.ctx, rounds); err != nil {
			return err
		}
	}
}

// request asks once for the keys that have no answer, and leaves the unprocessed ones in the batch.
func (t *Table) request(b *batch) error {
	keys := make([]attributes, 0, len(b.reads))
	for key := range b.reads {
		keys = append(keys, primary.encode(key))
	}
	out, err := t.client.BatchGetItem(b.ctx, &dynamodb.BatchGetItemInput{
		RequestItems: map[string]types.KeysAndAttributes{t.name: {Keys: keys, ConsistentRead: new(true)}},
	})
	if err != nil {
		return err
	}
	for _, row := range out.Responses[t.name] {
		item, err := decodeItem(row)
		b.answer(item.Key, item, err)
	}
	unprocessed := map[store.Key]bool{}
	for _, key := range out.UnprocessedKeys[t.name].Keys {
		unprocessed[primary.decode(key)] = true
	}
	for key := range b.reads {
		if !unprocessed[key] {
			b.answer(key, missing(key), nil)
		}
	}
	return nil
}

func (b *batch) answer(key store.Key, item store.Item, err error) {
	if r := b.reads[key]; r != nil {
		r.item, r.err = item, err
		close(r.done)
		delete(b.reads, key)
	}
}
