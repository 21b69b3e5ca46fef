package storetest

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// maxLag is how long an index may take to show a write.
const maxLag = 10 * time.Second

// selections are asked of a partition that holds the sort keys b, d, dd, f and h.
var selections = []struct {
	store.Range
	want string
}{
	{store.Range{Limit: 9}, "b d dd f h"},
	{store.Range{Limit: math.MaxInt}, "b d dd f h"},
	{store.Range{Limit: 5}, "b d dd f h"},
	{store.Range{Limit: 2}, "b d"},
	{store.Range{Limit: 9, Descending: true}, "h f dd d b"},
	{store.Range{Limit: 1, Descending: true}, "h"},
	{store.Range{Limit: 9, From: "d"}, "d dd f h"},
	{store.Range{Limit: 9, From: "d", Descending: true}, "h f dd d"},
	{store.Range{Limit: 9, Through: "d"}, "b d"},
	{store.Range{Limit: 9, Through: "d", Descending: true}, "d b"},
	{store.Range{Limit: 9, From: "d", Through: "f"}, "d dd f"},
	{store.Range{Limit: 9, From: "c", Through: "g"}, "d dd f"},
	{store.Range{Limit: 2, From: "c", Through: "g", Descending: true}, "f dd"},
	{store.Range{Limit: 9, From: "d", Through: "d"}, "d"},
	{store.Range{Limit: 9, From: "f", Through: "d"}, ""},
	{store.Range{Limit: 9, From: "f", Through: "d", Descending: true}, ""},
	{store.Range{Limit: 9, From: "i"}, ""},
	{store.Range{Limit: 9, Through: "a"}, ""},
}

// fill stores an item for each sort key, listed under the same key in every index,
// between two partitions that must stay out of the results.
func (f fixture) fill(sorts ...string) map[string]store.Item {
	items := map[string]store.Item{}
	for _, key := range []store.Key{{Partition: f.partition[:len(f.partition)-1], Sort: "e"}, {Partition: f.partition + "d", Sort: "e"}} {
		item := f.item("e", "neighbour")
		item.Key, item.Index = key, [store.Indexes]store.Key{key, key, key}
		f.put(item, store.Absent)
	}
	for _, sort := range sorts {
		item := f.full(sort)
		item.Index = [store.Indexes]store.Key{item.Key, item.Key, item.Key}
		items[sort] = f.put(item, store.Absent)
	}
	return items
}

func (f fixture) wantRange(r store.Range, items map[string]store.Item, sorts []string) {
	f.Helper()
	r.Partition = f.partition
	found, err := f.store.Range(f.Context(), r)
	var got []string
	for _, item := range found {
		got = append(got, item.Key.Sort)
		f.wantSame(item, items[item.Key.Sort])
	}
	if err != nil || !slices.Equal(got, sorts) {
		f.Errorf("range %+v: got %q and error %v, want %q", r, got, err, sorts)
	}
}

// lookup reads an index until done accepts the entries or the index has had time to catch up.
func (f fixture) lookup(index store.Index, r store.Range, done func([]store.Entry) bool) []store.Entry {
	f.Helper()
	for deadline := time.Now().Add(maxLag); ; time.Sleep(20 * time.Millisecond) {
		got, err := f.store.Lookup(f.Context(), index, r)
		if err != nil {
			f.Fatalf("lookup %+v in index %d: %v", r, index, err)
		}
		if done(got) || time.Now().After(deadline) {
			return got
		}
	}
}

func (f fixture) wantEntries(index store.Index, r store.Range, want ...store.Entry) {
	f.Helper()
	matches := func(got []store.Entry) bool { return slices.Equal(got, want) }
	if got := f.lookup(index, r, matches); !matches(got) {
		f.Fatalf("lookup %+v in index %d: got %q, want %q", r, index, got, want)
	}
}

func (f fixture) entries(sorts []string) []store.Entry {
	var entries []store.Entry
	for _, sort := range sorts {
		entries = append(entries, store.Entry{Sort: sort, Item: f.key(sort)})
	}
	return entries
}

func rangeSelects(f fixture) {
	f.wantRange(store.Range{Limit: 9}, nil, nil)
	items := f.fill("f", "b", "h", "gone", "dd", "d")
	f.delete(f.key("gone"), store.Any)
	for _, s := range selections {
		f.wantRange(s.Range, items, strings.Fields(s.want))
	}
}

func lookupSelects(f fixture) {
	f.fill("f", "b", "h", "dd", "d")
	for index := range store.Index(store.Indexes) {
		for _, s := range selections {
			s.Partition = f.partition
			f.wantEntries(index, s.Range, f.entries(strings.Fields(s.want))...)
		}
	}
}

func byteOrder(f fixture) {
	// Numeric, caseless, normalised and UTF-16 orders each differ from this one.
	sorts := []string{" ", "01", "1", "10", "9", "Z", "a", "a\x00", "a\x00b", "a ", "e\u0301", "z", "é", "中", "\uff5e", "😀", "\U0010ffff", "\U0010ffffz"}
	backward := slices.Clone(sorts)
	slices.Reverse(backward)
	items := f.fill(backward...)
	f.wantRange(store.Range{Limit: 99}, items, sorts)
	f.wantRange(store.Range{Limit: 99, Descending: true}, items, backward)
	f.wantRange(store.Range{Limit: 99, From: "é", Through: "\uff5e"}, items, []string{"é", "中", "\uff5e"})
	f.wantEntries(store.Work, store.Range{Partition: f.partition, Limit: 99}, f.entries(sorts)...)
}

// largeRange crosses the page that DynamoDB ends at 1 MB.
func largeRange(f fixture) {
	items := map[string]store.Item{}
	sorts := strings.Fields("a b c d e f g h i")
	for _, sort := range sorts {
		items[sort] = f.put(f.item(sort, strings.Repeat(sort, 300<<10)), store.Absent)
	}
	f.wantRange(store.Range{Limit: 99}, items, sorts)
	f.wantRange(store.Range{Limit: 6}, items, sorts[:6])
	f.wantRange(store.Range{Limit: 6, Through: "h", Descending: true}, items, strings.Fields("h g f e d c"))
}

func entriesFollow(f fixture) {
	here := store.Range{Partition: f.partition + "#here", Limit: 9}
	there := store.Range{Partition: f.partition + "#there", Limit: 9}
	at := func(r store.Range, sort string) store.Key { return store.Key{Partition: r.Partition, Sort: sort} }
	entry := func(sort string) store.Entry { return store.Entry{Sort: sort, Item: f.key("a")} }
	for index := range store.Index(store.Indexes) {
		listed := func(key store.Key) store.Item {
			item := f.item("a", "x")
			item.Index[index] = key
			return item
		}
		f.put(listed(at(here, "1")), store.Absent)
		f.wantEntries(index, here, entry("1"))
		f.wantEntries((index+1)%store.Indexes, here)
		f.wantEntries((index+2)%store.Indexes, here)

		kept := f.put(listed(at(here, "1")), store.Any)
		f.wantConflict(f.store.Put(f.Context(), listed(at(here, "lost")), store.Absent), kept)
		f.wantEntries(index, here, entry("1"))

		f.put(listed(at(here, "2")), kept.Version)
		f.wantEntries(index, here, entry("2"))

		f.put(listed(at(there, "2")), store.Any)
		f.wantEntries(index, there, entry("2"))
		f.wantEntries(index, here)

		f.put(listed(store.Key{}), store.Any)
		f.wantEntries(index, there)

		f.put(listed(at(here, "3")), store.Any)
		f.wantEntries(index, here, entry("3"))
		f.delete(f.key("a"), store.Any)
		f.wantEntries(index, here)
	}
}

// equalSortKeys asks for no order among equal keys, because DynamoDB promises none.
func equalSortKeys(f fixture) {
	var want []store.Entry
	for i := range 6 {
		item := f.item(fmt.Sprint(i%2), "x")
		item.Key.Partition += fmt.Sprint(i / 2)
		item.Index[store.ByState] = f.key("same")
		f.put(item, store.Absent)
		want = append(want, store.Entry{Sort: "same", Item: item.Key})
	}
	check := func(limit, count int) {
		f.Helper()
		matches := func(got []store.Entry) bool {
			missing := slices.DeleteFunc(slices.Clone(want), func(e store.Entry) bool { return slices.Contains(got, e) })
			return len(got) == count && len(missing) == len(want)-count
		}
		r := store.Range{Partition: f.partition, From: "same", Through: "same", Limit: limit}
		if got := f.lookup(store.ByState, r, matches); !matches(got) {
			f.Fatalf("limit %d: got %q, want %d of %q", limit, got, count, want)
		}
	}
	check(9, 6)
	check(4, 4)
	f.delete(want[0].Item, store.Any)
	want = want[1:]
	check(9, 5)
}
