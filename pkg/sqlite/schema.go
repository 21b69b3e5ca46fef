package sqlite

import (
	"database/sql/driver"
	"fmt"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// tablePrefix starts the SQL name of every Table.
const tablePrefix = "items_"

// Rows are appended in the order of their creation and found through a narrow index. Clustering them by
// key instead would put whole items in the tree's inner pages, and split pages all over the file.
// The other indexes are partial, so an item pays only for those it is in.
const tableSchema = `
CREATE TABLE IF NOT EXISTS {t} (
	id INTEGER PRIMARY KEY,
	part TEXT NOT NULL, sort TEXT NOT NULL,
	version INTEGER NOT NULL,
	expires INTEGER,
	part0 TEXT, sort0 TEXT, part1 TEXT, sort1 TEXT, part2 TEXT, sort2 TEXT,
	data BLOB
);
CREATE UNIQUE INDEX IF NOT EXISTS key_{t} ON {t} (part, sort);
CREATE INDEX IF NOT EXISTS expiry_{t} ON {t} (expires) WHERE expires IS NOT NULL;
CREATE INDEX IF NOT EXISTS index0_{t} ON {t} (part0, sort0) WHERE part0 IS NOT NULL;
CREATE INDEX IF NOT EXISTS index1_{t} ON {t} (part1, sort1) WHERE part1 IS NOT NULL;
CREATE INDEX IF NOT EXISTS index2_{t} ON {t} (part2, sort2) WHERE part2 IS NOT NULL;`

const (
	// content is the columns that encode writes and decode reads, in their order.
	content = "version, data, expires, part0, sort0, part1, sort1, part2, sort2"
	// contentColumns is how many those are.
	contentColumns = 3 + 2*store.Indexes
)

// queries is the SQL of one table.
type queries struct {
	schema, get, insert, swap, upsert, remove string
	ranges                                    directions
	lookups                                   [store.Indexes]directions
}

// directions holds a query by whether it is descending.
type directions map[bool]string

func queriesFor(table string) queries {
	named := strings.NewReplacer("{t}", table).Replace
	ordered := func(columns, suffix string) directions {
		sql := fmt.Sprintf("SELECT %s FROM %s WHERE part%[3]s = ? AND sort%[3]s BETWEEN ? AND ? ORDER BY sort%[3]s", columns, table, suffix)
		return directions{false: sql, true: sql + " DESC"}
	}
	insert := named("INSERT INTO {t} (" + content + ", part, sort) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO ")
	q := queries{
		schema: named(tableSchema),
		get:    named("SELECT " + content + " FROM {t} WHERE part = ? AND sort = ?"),
		insert: insert + "NOTHING",
		upsert: insert + "UPDATE SET (" + content + ") = (excluded." + strings.ReplaceAll(content, ", ", ", excluded.") + ")",
		// SQLite rewrites the index entries of every column that is set, changed or not. This sets none.
		swap: named(`UPDATE {t} SET version = ?, data = ? WHERE expires IS ?
			AND part0 IS ? AND sort0 IS ? AND part1 IS ? AND sort1 IS ? AND part2 IS ? AND sort2 IS ?
			AND part = ? AND sort = ? AND version = ?`),
		remove: named("DELETE FROM {t} WHERE part = ? AND sort = ?"),
		ranges: ordered(content+", sort", ""),
	}
	for i := range q.lookups {
		q.lookups[i] = ordered(fmt.Sprintf("sort%d, part, sort", i), fmt.Sprint(i))
	}
	return q
}

// encode returns an item's content and then its key.
func encode(item *store.Item) (values [contentColumns + 2]driver.Value) {
	values[0], values[1] = int64(item.Version), item.Data
	if !item.Expires.IsZero() {
		values[2] = item.Expires.Unix()
	}
	for i, key := range item.Index {
		if key != (store.Key{}) {
			values[3+2*i], values[4+2*i] = key.Partition, key.Sort
		}
	}
	values[contentColumns], values[contentColumns+1] = item.Key.Partition, item.Key.Sort
	return values
}

func decode(key store.Key, r row) store.Item {
	item := store.Item{Meta: store.Meta{Key: key, Version: store.Version(r.integer(0))}, Data: r.blob(1)}
	if r[2] != nil {
		item.Expires = time.Unix(r.integer(2), 0).UTC()
	}
	for i := range item.Index {
		item.Index[i] = store.Key{Partition: r.text(3 + 2*i), Sort: r.text(4 + 2*i)}
	}
	return item
}

// bounds returns the arguments of a range or lookup.
func bounds(r store.Range) []driver.Value {
	if r.Through == "" {
		return []driver.Value{r.Partition, r.From, []byte{0}} // SQLite orders a blob after all text
	}
	return []driver.Value{r.Partition, r.From, r.Through}
}
