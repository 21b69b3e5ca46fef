package storetest

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

func missingItem(f fixture) {
	f.put(f.item("neighbour", "x"), store.Absent)
	f.wantStored(absent(f.key("neigh")))
	f.wantStored(absent(store.Key{Partition: f.partition + "neigh", Sort: "bour"}))
}

// full is an item with every field set.
func (f fixture) full(sort string) store.Item {
	item := f.item(sort, "\x00\xff binary \x80")
	item.Expires = time.Now().Add(time.Hour).Truncate(time.Second)
	item.Index = [store.Indexes]store.Key{f.key("work"), f.key("state"), f.key("owner")}
	return item
}

func roundTrip(f fixture) {
	longest := store.Key{
		Partition: f.partition + strings.Repeat("p", store.MaxKey-len(f.partition)),
		Sort:      strings.Repeat("s", store.MaxKey),
	}
	for name, change := range map[string]func(*store.Item){
		"every field":     func(*store.Item) {},
		"no data":         func(i *store.Item) { i.Data = nil },
		"no expiry":       func(i *store.Item) { i.Expires = time.Time{} },
		"far expiry":      func(i *store.Item) { i.Expires = time.Date(2200, 1, 2, 3, 4, 5, 0, time.FixedZone("", 3600)) },
		"already expired": func(i *store.Item) { i.Expires = i.Expires.Add(-2 * time.Hour) },
		"one index":       func(i *store.Item) { i.Index = [store.Indexes]store.Key{store.ByState: f.key("s")} },
		"largest version": func(i *store.Item) { i.Version = math.MaxInt64 },
		"quoted key":      func(i *store.Item) { i.Key.Sort = `'"; -- %_\ :v #n` },
		"largest item": func(i *store.Item) {
			i.Key, i.Index = longest, [store.Indexes]store.Key{longest, longest, longest}
			i.Data = make([]byte, store.MaxData)
		},
	} {
		item := f.full(name)
		change(&item)
		f.wantStored(f.put(item, store.Absent))
	}
}

func putReplaces(f fixture) {
	first := f.put(f.full("a"), store.Absent)
	bare := f.put(f.item("a", ""), first.Version)
	f.wantStored(bare)
	f.wantStored(f.put(f.full("a"), bare.Version))
}

func dataIsCopied(f fixture) {
	item := f.put(f.item("a", "kept"), store.Absent)
	clear(item.Data)
	got, err := f.store.Get(f.Context(), item.Key)
	if err != nil {
		f.Fatal(err)
	}
	clear(got.Data)
	item.Data = []byte("kept")
	f.wantStored(item)
}

func conditionalPut(f fixture) {
	f.wantConflict(f.store.Put(f.Context(), f.item("a", "no"), store.NewVersion()), absent(f.key("a")))
	f.wantStored(absent(f.key("a")))

	first := f.put(f.item("a", "first"), store.Absent)
	second := f.put(f.full("a"), first.Version)
	for _, stale := range []store.Version{store.Absent, first.Version} {
		f.wantConflict(f.store.Put(f.Context(), f.item("a", "no"), stale), second)
		f.wantStored(second)
	}

	f.wantStored(f.put(f.item("a", "over an item"), store.Any))
	f.wantStored(f.put(f.item("b", "over nothing"), store.Any))
}

func resentPut(f fixture) {
	first := f.put(f.item("a", "first"), store.Absent)
	f.wantStored(f.put(first, store.Absent))
	second := f.put(f.item("a", "second"), first.Version)
	f.wantStored(f.put(second, first.Version))
	f.wantConflict(f.store.Put(f.Context(), first, store.Absent), second)
}

func conditionalDelete(f fixture) {
	item := f.put(f.full("a"), store.Absent)
	other := f.put(f.item("b", "x"), store.Absent)
	for _, stale := range []store.Version{store.Absent, store.NewVersion()} {
		f.wantConflict(f.store.Delete(f.Context(), item.Key, stale), item)
		f.wantStored(item)
	}
	// The first removes it, and the rest find it missing.
	for _, expect := range []store.Version{item.Version, item.Version, store.Absent, store.Any} {
		f.delete(item.Key, expect)
		f.wantStored(absent(item.Key))
	}
	f.wantStored(other)
	f.delete(other.Key, store.Any)
	f.wantStored(absent(other.Key))
	f.wantStored(f.put(f.item("a", "again"), store.Absent))
}

// together runs n calls at once and waits for them.
func together(n int, call func(i int)) {
	var calls sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		calls.Go(func() {
			<-start
			call(i)
		})
	}
	close(start)
	calls.Wait()
}

func racingWriters(f fixture) {
	const writers = 50
	expect := store.Absent
	for _, round := range []string{"create", "replace"} {
		items, errs := make([]store.Item, writers), make([]error, writers)
		together(writers, func(i int) {
			items[i] = f.item("a", strconv.Itoa(i))
			errs[i] = f.store.Put(f.Context(), items[i], expect)
		})
		winner := slices.Index(errs, nil)
		if winner < 0 {
			f.Fatalf("%s: nobody won: %v", round, errs)
		}
		for _, err := range slices.Delete(errs, winner, winner+1) {
			f.wantConflict(err, items[winner])
		}
		f.wantStored(items[winner])
		expect = items[winner].Version
	}
}

func racingUpdates(f fixture) {
	const writers = 12
	together(writers, func(i int) {
		_, err := store.Update(f.Context(), f.store, f.key("set"), func(r *store.Record[uint]) error {
			r.Value |= 1 << i
			return nil
		})
		if err != nil {
			f.Error(err)
		}
	})
	got, err := store.Get[uint](f.Context(), f.store, f.key("set"))
	if err != nil || got.Value != 1<<writers-1 {
		f.Errorf("got bits %b and error %v, want all %d set", got.Value, err, writers)
	}
}

// concurrentCallers mixes hits, misses, repeated keys and conflicts, which an adapter may put in one batch.
func concurrentCallers(f fixture) {
	shared := f.put(f.full("shared"), store.Absent)
	together(120, func(i int) {
		item := f.item(strconv.Itoa(i), "data "+strconv.Itoa(i))
		f.wantStored(absent(item.Key))
		if i%4 == 0 {
			f.wantStored(shared)
			f.wantConflict(f.store.Put(f.Context(), f.item("shared", "no"), store.Absent), shared)
		}
		if err := f.store.Put(f.Context(), item, store.Absent); err != nil {
			f.Error(err)
		}
		f.wantStored(item)
	})
}

func refusals(f fixture) {
	refused := func(what string, err error) {
		f.Helper()
		if err == nil || errors.Is(err, store.ErrConflict) {
			f.Errorf("%s: got error %v, want a refusal", what, err)
		}
	}
	kept := f.put(f.item("a", "kept"), store.Absent)
	big := f.item("a", strings.Repeat("x", store.MaxData+1))
	refused("put of oversized data", f.store.Put(f.Context(), big, store.Any))

	long := strings.Repeat("é", store.MaxKey/2) + "x" // the limit counts bytes
	for name, key := range map[string]store.Key{
		"an empty partition":     {Sort: "a"},
		"an empty sort key":      f.key(""),
		"an oversized partition": {Partition: long, Sort: "a"},
		"an oversized sort key":  f.key(long),
	} {
		_, err := f.store.Get(f.Context(), key)
		refused("get with "+name, err)
		refused("delete with "+name, f.store.Delete(f.Context(), key, store.Any))
		item := f.item("a", "no")
		item.Index[store.ByOwner] = key
		refused("index entry with "+name, f.store.Put(f.Context(), item, store.Any))
		item = f.item("a", "no")
		item.Key = key
		refused("put with "+name, f.store.Put(f.Context(), item, store.Any))
	}
	for name, r := range map[string]store.Range{
		"no limit":         {Partition: f.partition},
		"a negative limit": {Partition: f.partition, Limit: -1},
		"no partition":     {Limit: 1},
	} {
		_, err := f.store.Range(f.Context(), r)
		refused("range with "+name, err)
		_, err = f.store.Lookup(f.Context(), store.Work, r)
		refused("lookup with "+name, err)
	}
	f.wantStored(kept)
}
