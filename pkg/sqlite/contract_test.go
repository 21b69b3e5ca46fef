package sqlite

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/queue/queuetest"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/store/storetest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newPath has characters that mean something in a URI.
func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "a b?c#d%20é.db") }

func open(t testing.TB, path string) (*DB, *Table) {
	t.Helper()
	db, err := Open(path)
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	table, err := db.Table("main")
	check(t, err)
	return db, table
}

func TestStoreContract(t *testing.T) {
	_, table := open(t, newPath(t))
	storetest.Run(t, func(*testing.T) store.Store { return table })
}

type oneContext struct{ *Queue }

func (q oneContext) Consume(ctx context.Context, lane queue.Lane, handle queue.Handler) {
	q.Queue.Consume(ctx, ctx, lane, handle)
}

func TestQueueContract(t *testing.T) {
	t.Parallel()
	queuetest.Run(t, func(t *testing.T) queuetest.Queue {
		db, _ := open(t, newPath(t))
		return oneContext{db.Queue()}
	})
}
