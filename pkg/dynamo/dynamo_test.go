package dynamo

// These tests cover what an emulator never does: lag, throttle and leave work undone.
// The store contract runs against one in localstack/.

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const latency = 10 * time.Millisecond

// slowTable holds every key but "missing", with the key as its data. It reads at once and answers after latency.
type slowTable struct {
	Client
	version            atomic.Uint64
	requests, inFlight atomic.Int32
	// skip says whether a request leaves a key unprocessed.
	skip  func(request int32, key store.Key) bool
	pages []*dynamodb.QueryOutput
}

func open() (*Table, *slowTable) {
	fake := &slowTable{skip: func(int32, store.Key) bool { return false }}
	fake.version.Store(1)
	return New(fake, "main"), fake
}

func key(sort string) store.Key { return store.Key{Partition: "p", Sort: sort} }

func row(sort string, version uint64) attributes {
	return encodeItem(store.Item{Meta: store.Meta{Key: key(sort), Version: store.Version(version)}, Data: []byte(sort)})
}

func (s *slowTable) BatchGetItem(ctx context.Context, in *dynamodb.BatchGetItemInput, _ ...func(*dynamodb.Options)) (*dynamodb.BatchGetItemOutput, error) {
	request, asked := s.requests.Add(1), in.RequestItems["main"]
	defer s.inFlight.Add(-1)
	if s.inFlight.Add(1) > maxReaders || len(asked.Keys) > 100 || !*asked.ConsistentRead {
		return nil, errors.New("too many requests or keys, or an inconsistent read")
	}
	var rows, unprocessed []attributes
	seen := map[store.Key]bool{}
	for _, encoded := range asked.Keys {
		k := primary.decode(encoded)
		switch {
		case seen[k]:
			return nil, errors.New("repeated key")
		case s.skip(request, k):
			unprocessed = append(unprocessed, encoded)
		case k.Sort != "missing":
			rows = append(rows, row(k.Sort, s.version.Load()))
		}
		seen[k] = true
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(latency):
	}
	return &dynamodb.BatchGetItemOutput{
		Responses:       map[string][]attributes{"main": rows},
		UnprocessedKeys: map[string]types.KeysAndAttributes{"main": {Keys: unprocessed}},
	}, nil
}

func (s *slowTable) Query(_ context.Context, in *dynamodb.QueryInput, _ ...func(*dynamodb.Options)) (*dynamodb.QueryOutput, error) {
	n := s.requests.Add(1)
	if n > 1 && primary.decode(in.ExclusiveStartKey) != primary.decode(s.pages[n-2].LastEvaluatedKey) {
		return nil, errors.New("the request does not follow the last page")
	}
	page := *s.pages[n-1]
	page.Items = page.Items[:min(len(page.Items), int(*in.Limit))]
	return &page, nil
}

func wantItem(t *testing.T, table *Table, sort string) store.Item {
	t.Helper()
	item, err := table.Get(t.Context(), key(sort))
	if err != nil || string(item.Data) != sort {
		t.Errorf("get %s: got %q and error %v", sort, item.Data, err)
	}
	return item
}

// occupy fills every reader, so that the next Gets gather in one batch.
func occupy(t *testing.T, table *Table, gets *sync.WaitGroup) {
	for range maxReaders {
		gets.Go(func() { wantItem(t, table, "busy") })
		synctest.Wait()
	}
}

func TestALoneGetIsNotDelayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, _ := open()
		start := time.Now()
		wantItem(t, table, "a")
		if took := time.Since(start); took != latency {
			t.Errorf("took %v, want the request's %v", took, latency)
		}
	})
}

func TestConcurrentGetsShareRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, fake := open()
		var gets sync.WaitGroup
		start := time.Now()
		for i := range 1000 {
			gets.Go(func() { clear(wantItem(t, table, strconv.Itoa(i/2)).Data) })
		}
		gets.Wait()
		if n, took := fake.requests.Load(), time.Since(start); n > maxReaders+10 || took > 2*latency {
			t.Errorf("1,000 gets took %d requests and %v, want at most %d and %v", n, took, maxReaders+10, 2*latency)
		}
	})
}

func TestAGetSeesAWriteThatARequestInFlightMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, fake := open()
		var gets sync.WaitGroup
		occupy(t, table, &gets)
		fake.version.Store(2)
		if got := wantItem(t, table, "busy").Version; got != 2 {
			t.Errorf("got version %d, want 2", got)
		}
		gets.Wait()
	})
}

func TestUnprocessedKeysAreResentAndHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, fake := open()
		fake.skip = func(request int32, k store.Key) bool {
			return k.Sort == "never" || (k.Sort == "late" && request < maxReaders+4)
		}
		var gets sync.WaitGroup
		start := time.Now()
		occupy(t, table, &gets)
		gets.Go(func() { wantItem(t, table, "late") })
		gets.Go(func() {
			if _, err := table.Get(t.Context(), key("never")); err == nil || !strings.Contains(err.Error(), "unprocessed") {
				t.Errorf("a key that is never processed: got error %v", err)
			}
		})
		item, err := table.Get(t.Context(), key("missing"))
		if took := time.Since(start); err != nil || item.Exists() || took != 2*latency {
			t.Errorf("a missing key: got %+v and error %v after %v", item, err, took)
		}
		gets.Wait()
	})
}

func TestACallerThatLeavesFailsNoOther(t *testing.T) {
	for name, leavesFirst := range map[string]bool{"before the other joins": true, "after the other joins": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table, _ := open()
				var gets sync.WaitGroup
				occupy(t, table, &gets)
				ctx, cancel := context.WithTimeout(t.Context(), latency/2)
				defer cancel()
				gets.Go(func() {
					if _, err := table.Get(ctx, key("a")); !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("got error %v, want the caller's deadline", err)
					}
				})
				if leavesFirst {
					<-ctx.Done()
				}
				synctest.Wait()
				wantItem(t, table, "a")
				gets.Wait()
			})
		})
	}
}

func TestAKeyThatIsNotTextIsNeverSent(t *testing.T) {
	table, fake := open()
	if _, err := table.Get(t.Context(), key("\xff")); err == nil || fake.requests.Load() != 0 {
		t.Errorf("got error %v after %d requests", err, fake.requests.Load())
	}
}

func TestRangePages(t *testing.T) {
	for _, test := range []struct {
		name     string
		r        store.Range
		want     string
		requests int32
	}{
		{"reads past an empty page to the end", store.Range{Limit: 9}, "a b c d", 4},
		{"stops at the limit", store.Range{Limit: 3}, "a b c", 3},
		{"asks nothing for crossed bounds", store.Range{Limit: 9, From: "b", Through: "a"}, "", 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			table, fake := open()
			fake.pages = []*dynamodb.QueryOutput{
				{Items: []attributes{row("a", 1), row("b", 1)}, LastEvaluatedKey: primary.encode(key("b"))},
				{LastEvaluatedKey: primary.encode(key("bb"))},
				{Items: []attributes{row("c", 1), row("d", 1)}, LastEvaluatedKey: primary.encode(key("d"))},
				{},
			}
			test.r.Partition = "p"
			items, err := table.Range(t.Context(), test.r)
			var got []string
			for _, item := range items {
				got = append(got, item.Key.Sort)
			}
			if n := fake.requests.Load(); err != nil || !slices.Equal(got, strings.Fields(test.want)) || n != test.requests {
				t.Errorf("got %q and error %v in %d requests, want %q in %d", got, err, n, test.want, test.requests)
			}
		})
	}
}

func TestOnlyTheTableIsReadConsistently(t *testing.T) {
	r := store.Range{Partition: "p", Limit: 1}
	if in := queryInput("main", primary, r); in.ConsistentRead == nil || !*in.ConsistentRead {
		t.Error("a range is not read consistently")
	}
	if in := queryInput("main", indexes[store.Work], r); in.ConsistentRead != nil {
		t.Error("a lookup asks for consistency, which DynamoDB refuses on an index")
	}
}
