// Package storetest is the contract that every store.Store must pass.
package storetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Run checks the stores that open returns. Each test keeps to partitions of its own,
// so open may return the same table every time, and the table need not be empty.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	for _, test := range []struct {
		name string
		run  func(fixture)
	}{
		{"a missing item has its key and no version", missingItem},
		{"an item comes back as it was put", roundTrip},
		{"a put replaces the whole item", putReplaces},
		{"data is not shared with the caller", dataIsCopied},
		{"a put needs the expected version", conditionalPut},
		{"a resent put does not lose to itself", resentPut},
		{"a delete needs the expected version", conditionalDelete},
		{"one of fifty racing writers wins", racingWriters},
		{"racing updates lose no change", racingUpdates},
		{"concurrent callers each get their own answer", concurrentCallers},
		{"bad input is refused and changes nothing", refusals},
		{"a range obeys bounds, direction and limit", rangeSelects},
		{"keys order by bytes", byteOrder},
		{"a range reads past one megabyte", largeRange},
		{"a lookup obeys bounds, direction and limit", lookupSelects},
		{"index entries follow their item", entriesFollow},
		{"index entries may share a sort key", equalSortKeys},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.run(fixture{T: t, store: open(t), partition: "test#" + rand.Text()})
		})
	}
}

// fixture is one test with its store and its partition.
type fixture struct {
	*testing.T
	store     store.Store
	partition string
}

func (f fixture) key(sort string) store.Key { return store.Key{Partition: f.partition, Sort: sort} }

func (f fixture) item(sort, data string) store.Item {
	return store.Item{Meta: store.Meta{Key: f.key(sort), Version: store.NewVersion()}, Data: []byte(data)}
}

func absent(key store.Key) store.Item { return store.Item{Meta: store.Meta{Key: key}} }

func (f fixture) put(item store.Item, expect store.Version) store.Item {
	f.Helper()
	if err := f.store.Put(f.Context(), item, expect); err != nil {
		f.Fatalf("put %s: %v", describe(item), err)
	}
	return item
}

func (f fixture) delete(key store.Key, expect store.Version) {
	f.Helper()
	if err := f.store.Delete(f.Context(), key, expect); err != nil {
		f.Fatalf("delete %v: %v", key, err)
	}
}

func (f fixture) wantStored(want store.Item) {
	f.Helper()
	got, err := f.store.Get(f.Context(), want.Key)
	if err != nil {
		f.Errorf("get %v: %v", want.Key, err)
		return
	}
	f.wantSame(got, want)
}

func (f fixture) wantSame(got, want store.Item) {
	f.Helper()
	if got.Key != want.Key || got.Version != want.Version || got.Index != want.Index ||
		!got.Expires.Equal(want.Expires) || !bytes.Equal(got.Data, want.Data) {
		f.Errorf("got %s\nwant %s", describe(got), describe(want))
	}
}

func (f fixture) wantConflict(err error, current store.Item) {
	f.Helper()
	lost, ok := errors.AsType[*store.ConflictError](err)
	if !ok || !errors.Is(err, store.ErrConflict) {
		f.Errorf("got error %v, want a conflict", err)
		return
	}
	f.wantSame(lost.Current, current)
}

func describe(item store.Item) string {
	return fmt.Sprintf("%.60q version %d, expires %v, index %.60q, %d bytes %.40q",
		item.Key, item.Version, item.Expires, item.Index, len(item.Data), item.Data)
}
