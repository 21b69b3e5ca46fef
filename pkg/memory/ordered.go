package memory

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// ordered keeps the entries of each partition sorted.
type ordered map[string][]*store.Entry

func compare(a, b *store.Entry) int {
	return cmp.Or(
		strings.Compare(a.Sort, b.Sort),
		strings.Compare(a.Item.Partition, b.Item.Partition),
		strings.Compare(a.Item.Sort, b.Item.Sort),
	)
}

// move changes where an item is listed. A zero key means nowhere.
func (o ordered) move(item, from, to store.Key) {
	if from == to {
		return
	}
	if from != (store.Key{}) {
		entries := o[from.Partition]
		i, _ := slices.BinarySearchFunc(entries, &store.Entry{Sort: from.Sort, Item: item}, compare)
		o[from.Partition] = slices.Delete(entries, i, i+1)
		if len(entries) == 1 {
			delete(o, from.Partition)
		}
	}
	if to != (store.Key{}) {
		entry := &store.Entry{Sort: to.Sort, Item: item}
		i, _ := slices.BinarySearchFunc(o[to.Partition], entry, compare)
		o[to.Partition] = slices.Insert(o[to.Partition], i, entry)
	}
}

func (o ordered) scan(r store.Range) []store.Entry {
	entries := o[r.Partition]
	entries = entries[sort.Search(len(entries), func(i int) bool { return entries[i].Sort >= r.From }):]
	if r.Through != "" {
		entries = entries[:sort.Search(len(entries), func(i int) bool { return entries[i].Sort > r.Through })]
	}
	found := make([]store.Entry, min(r.Limit, len(entries)))
	for i := range found {
		if r.Descending {
			found[i] = *entries[len(entries)-1-i]
		} else {
			found[i] = *entries[i]
		}
	}
	return found
}
