package store

import (
	"fmt"
	"unicode/utf8"
)

// Check refuses a key that DynamoDB would. Every adapter calls it, so that all refuse the same.
func (k Key) Check() error {
	if p, s := len(k.Partition), len(k.Sort); min(p, s) == 0 || max(p, s) > MaxKey {
		return fmt.Errorf("key halves have %d and %d bytes; each must have 1 to %d", p, s, MaxKey)
	}
	// Other bytes would be replaced on the wire, and so name another item.
	if !utf8.ValidString(k.Partition) || !utf8.ValidString(k.Sort) {
		return fmt.Errorf("key %.80q is not UTF-8", k)
	}
	return nil
}

// Check refuses an item that cannot be stored.
func (item Item) Check() error {
	if len(item.Data) > MaxData {
		return fmt.Errorf("item has %d bytes; the most is %d", len(item.Data), MaxData)
	}
	if item.Version == Absent || item.Version == Any {
		return fmt.Errorf("version %d cannot be stored", item.Version)
	}
	for i, key := range item.Index {
		if key == (Key{}) {
			continue
		}
		if err := key.Check(); err != nil {
			return fmt.Errorf("index %d: %w", i, err)
		}
	}
	return item.Key.Check()
}

// Check refuses a range that cannot be read.
func (r Range) Check() error {
	if r.Partition == "" || r.Limit <= 0 {
		return fmt.Errorf("a range needs a partition and a positive limit, not %q and %d", r.Partition, r.Limit)
	}
	return nil
}
