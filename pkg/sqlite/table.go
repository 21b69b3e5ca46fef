package sqlite

import (
	"bytes"
	"context"
	"fmt"
	"regexp"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Table is a store.Store. Its indexes never lag.
type Table struct {
	db  *DB
	sql queries
}

var tableName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// Table returns the named table, and creates it if it is new.
func (db *DB) Table(name string) (*Table, error) {
	if !tableName.MatchString(name) {
		return nil, fmt.Errorf("table name %q must match %s", name, tableName)
	}
	t := &Table{db: db, sql: queriesFor(tablePrefix + name)}
	if err := db.ensure(tablePrefix+name, t.sql.schema); err != nil {
		return nil, fmt.Errorf("open table %s: %w", name, err)
	}
	return t, nil
}

// Get implements store.Store. Concurrent calls share a read transaction, which begins after they all did.
func (t *Table) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if err := key.Check(); err != nil {
		return store.Item{}, err
	}
	item := &store.Item{Meta: store.Meta{Key: key}}
	if err := t.db.gets.do(ctx, func(c *conn) error { return t.load(c, item) }); err != nil {
		return store.Item{}, err
	}
	return *item, nil
}

// load fills in an item that has only its key, if it is stored.
func (t *Table) load(c *conn, item *store.Item) error {
	return c.query(t.sql.get, 1, func(r row) { *item = decode(item.Key, r) }, item.Key.Partition, item.Key.Sort)
}

// Put implements store.Store.
func (t *Table) Put(ctx context.Context, item store.Item, expect store.Version) error {
	if err := item.Check(); err != nil {
		return err
	}
	item.Data = bytes.Clone(item.Data) // the write outlives a cancelled call
	return t.write(ctx, func(c *conn) (*store.ConflictError, error) { return t.put(c, &item, expect) })
}

func (t *Table) put(c *conn, item *store.Item, expect store.Version) (*store.ConflictError, error) {
	values := encode(item)
	// One statement settles the common cases: a new item, or new data under the same index entries.
	var changed int64
	var err error
	switch expect {
	case store.Any:
		changed, err = c.exec(t.sql.upsert, values[:]...)
	case store.Absent:
		changed, err = c.exec(t.sql.insert, values[:]...)
	default:
		changed, err = c.exec(t.sql.swap, append(values[:], int64(expect))...)
	}
	if err != nil || changed > 0 {
		return nil, err
	}
	current := store.Item{Meta: store.Meta{Key: item.Key}}
	if err := t.load(c, &current); err != nil {
		return nil, err
	}
	if current.Version != expect && current.Version != item.Version {
		return &store.ConflictError{Current: current}, nil
	}
	_, err = c.exec(t.sql.upsert, values[:]...)
	return nil, err
}

// Delete implements store.Store.
func (t *Table) Delete(ctx context.Context, key store.Key, expect store.Version) error {
	if err := key.Check(); err != nil {
		return err
	}
	return t.write(ctx, func(c *conn) (*store.ConflictError, error) {
		current := store.Item{Meta: store.Meta{Key: key}}
		if err := t.load(c, &current); err != nil || !current.Exists() {
			return nil, err
		}
		if expect != store.Any && current.Version != expect {
			return &store.ConflictError{Current: current}, nil
		}
		_, err := c.exec(t.sql.remove, key.Partition, key.Sort)
		return nil, err
	})
}

// write reports a conflict only after the commit, since the winner may be in the same transaction.
func (t *Table) write(ctx context.Context, apply func(*conn) (*store.ConflictError, error)) error {
	var lost *store.ConflictError
	err := t.db.writes.do(ctx, func(c *conn) (err error) {
		lost, err = apply(c)
		return err
	})
	if err == nil && lost != nil {
		return lost
	}
	return err
}

// Range implements store.Store.
func (t *Table) Range(ctx context.Context, r store.Range) ([]store.Item, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	var items []store.Item
	err := t.db.scan(ctx, t.sql.ranges[r.Descending], r.Limit, func(found row) {
		items = append(items, decode(store.Key{Partition: r.Partition, Sort: found.text(contentColumns)}, found))
	}, bounds(r)...)
	return items, err
}

// Lookup implements store.Store.
func (t *Table) Lookup(ctx context.Context, index store.Index, r store.Range) ([]store.Entry, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	if index >= store.Indexes {
		return nil, fmt.Errorf("there is no index %d", index)
	}
	var entries []store.Entry
	err := t.db.scan(ctx, t.sql.lookups[index][r.Descending], r.Limit, func(found row) {
		entries = append(entries, store.Entry{Sort: found.text(0), Item: store.Key{Partition: found.text(1), Sort: found.text(2)}})
	}, bounds(r)...)
	return entries, err
}
