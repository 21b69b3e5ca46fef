package sqlite

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

const (
	// purgeLimit is the most rows that a pass deletes from each table, so that other writes barely wait.
	purgeLimit = 500
	// deadRetention is how long the dead lane keeps a message. It is the most that SQS allows.
	deadRetention = 14 * 24 * time.Hour
)

// Purge deletes some of the items that have expired by now, in every table, and of the messages
// that have been dead for 14 days. Call it again while it reports more.
func (db *DB) Purge(ctx context.Context, now time.Time) (more bool, err error) {
	var remain bool
	err = db.writes.do(ctx, func(c *conn) error {
		due := map[string]purge{"messages": {fmt.Sprintf("lane = '%s' AND due <= ?", queue.Dead), now.Add(-deadRetention).UnixMicro()}}
		err := c.query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB '"+tablePrefix+"*'", math.MaxInt,
			func(r row) { due[r.text(0)] = purge{"expires <= ?", now.Unix()} })
		if err != nil {
			return err
		}
		for table, p := range due {
			ids := fmt.Sprintf("SELECT id FROM %q WHERE %s", table, p.condition)
			if _, err := c.exec(fmt.Sprintf("DELETE FROM %q WHERE id IN (%s LIMIT %d)", table, ids, purgeLimit), p.cutoff); err != nil {
				return err
			}
			if err := c.query(ids, 1, func(row) { remain = true }, p.cutoff); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("purge: %w", err)
	}
	return remain, nil
}

// purge selects the rows of a table that may go.
type purge struct {
	condition string
	cutoff    int64
}
