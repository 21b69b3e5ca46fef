package sqlite

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// logPages is how far the write-ahead log grows before it is copied into the database.
	// A long log copies a busy page once for many commits, but is slower to recover after a crash.
	logPages = 32 << 20 / pageSize
	// logCheckInterval is the least time between looks at the log's length.
	logCheckInterval = 100 * time.Millisecond
	// restartWait is how long writes may wait for readers to leave the log.
	restartWait = 100 * time.Millisecond
)

// checkpointer keeps the write-ahead log short. SQLite's own checkpoints would stall a commit for the
// whole copy, and never restart the log while reads overlap. So the bulk is copied in the background,
// and the writer then copies the rest and restarts the log.
type checkpointer struct {
	writer, copier *conn
	copying        sync.WaitGroup
	copied         chan struct{} // nil unless a copy has begun
	checked        time.Time
	stuckAt        int64 // the log's length when a long read last kept it from restarting
}

// advance runs on the writer's goroutine, between transactions.
func (k *checkpointer) advance() {
	select {
	case <-k.copied:
		k.copied = nil
		warn(k.restart())
	default:
		if k.copied == nil && time.Since(k.checked) >= logCheckInterval {
			k.checked = time.Now()
			warn(k.copyIfLong())
		}
	}
}

func (k *checkpointer) copyIfLong() error {
	_, pages, err := checkpoint(k.writer, "NOOP")
	if pages < k.stuckAt {
		k.stuckAt = 0
	}
	if err != nil || pages < k.stuckAt+logPages {
		return err
	}
	copied := make(chan struct{})
	k.copied, k.stuckAt = copied, pages
	k.copying.Go(func() {
		defer close(copied)
		_, _, err := checkpoint(k.copier, "PASSIVE")
		warn(err)
	})
	return nil
}

func (k *checkpointer) restart() error {
	busy, _, err := checkpoint(k.copier, "RESTART")
	if err == nil && !busy {
		k.stuckAt = 0
	}
	return err
}

func checkpoint(c *conn, mode string) (busy bool, pages int64, err error) {
	err = c.query("PRAGMA wal_checkpoint("+mode+")", 1, func(r row) { busy, pages = r.integer(0) != 0, r.integer(1) })
	return busy, pages, err
}

// warn only logs, since the commits are safe in the log and the next checkpoint tries again.
func warn(err error) {
	if err != nil {
		slog.Warn("cannot checkpoint the database", "error", err)
	}
}
