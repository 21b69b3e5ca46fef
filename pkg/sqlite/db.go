// Package sqlite keeps tables and a delay queue in one SQLite file, which several processes may share.
// Concurrent writes share a transaction, and each returns once that is synced to disk.
package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// pageSize is small because each job's new run dirties an index page of its own, which is logged whole.
	pageSize = 2048
	// busyTimeout is how long a write waits for another process's.
	busyTimeout = 30 * time.Second
	// scanners is the number of connections for ranges, lookups and polls.
	scanners = 3

	// Page caches, in KiB. A reader's is emptied by every commit, so only the writer's is worth much.
	writerCache = 4096
	getterCache = 1024
	readerCache = 256

	// A commit costs as much CPU as a dozen writes. So after one that busyWrites callers shared, with more
	// already waiting, the next begins no sooner than commitGap after it. A lone write never waits.
	busyWrites = 24
	commitGap  = 4 * time.Millisecond
)

// ErrClosed is returned by calls made after Close.
var ErrClosed = errors.New("database is closed")

// DB is an open database file. It is safe for concurrent use.
type DB struct {
	writes, gets *batcher
	scanners     chan *conn
	checkpoints  checkpointer
	queue        *Queue

	conns   []*conn
	serving sync.WaitGroup
	closed  chan struct{}
	close   func() error
}

// Open opens the file at path, or creates it for its owner alone. The folder must exist.
func Open(path string) (*DB, error) {
	db := &DB{writes: newBatcher(), gets: newBatcher(), scanners: make(chan *conn, scanners), closed: make(chan struct{})}
	db.queue = newQueue(db)
	db.close = sync.OnceValue(db.shutDown)
	if err := db.start(path); err != nil {
		return nil, fmt.Errorf("open database %s: %w", path, errors.Join(err, db.closeConns()))
	}
	if err := db.ensure("messages", queueSchema); err != nil {
		return nil, fmt.Errorf("open database %s: %w", path, errors.Join(err, db.Close()))
	}
	return db, nil
}

func (db *DB) start(path string) error {
	if err := create(path); err != nil {
		return err
	}
	// As durable as fsync, and cheaper. It is refused only where the system has no such call.
	_, _ = sqlite.Fdatasync(true)
	open := func(cache int, pragmas ...string) (*conn, error) {
		c, err := connect("file:"+url.PathEscape(path), append([]string{
			fmt.Sprint("busy_timeout = ", busyTimeout.Milliseconds()),
			fmt.Sprint("cache_size = -", cache),
			"synchronous = FULL",
			"fullfsync = ON", // on macOS, fsync alone leaves data in the drive's cache
			"temp_store = MEMORY",
		}, pragmas...)...)
		if err == nil {
			db.conns = append(db.conns, c)
		}
		return c, err
	}
	writer, err := open(writerCache,
		fmt.Sprint("page_size = ", pageSize), "wal_autocheckpoint = 0", fmt.Sprint("journal_size_limit = ", 2*logPages*pageSize))
	if err != nil {
		return err
	}
	if err := useLog(writer); err != nil {
		return err
	}
	copier, err := open(readerCache, fmt.Sprint("busy_timeout = ", restartWait.Milliseconds()))
	if err != nil {
		return err
	}
	getter, err := open(getterCache, "query_only = ON")
	if err != nil {
		return err
	}
	for range scanners {
		c, err := open(readerCache, "query_only = ON")
		if err != nil {
			return err
		}
		db.scanners <- c
	}
	db.checkpoints = checkpointer{writer: writer, copier: copier}
	db.serving.Go(func() { db.serveWrites(writer) })
	db.serving.Go(func() {
		for b := range db.gets.batches {
			b.run(getter, "BEGIN")
		}
	})
	return nil
}

func (db *DB) serveWrites(writer *conn) {
	for b := range db.writes.batches {
		began := time.Now()
		b.run(writer, "BEGIN IMMEDIATE")
		db.checkpoints.advance()
		if len(b.steps) >= busyWrites && db.writes.filling() {
			time.Sleep(commitGap - time.Since(began))
		}
	}
}

// creating keeps this process from locking a new file before create has closed it: closing drops POSIX locks.
var creating sync.Mutex

// create makes the file private before SQLite sees it. The -wal and -shm files inherit its mode.
func create(path string) error {
	creating.Lock()
	defer creating.Unlock()
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

// useLog turns on WAL mode. When two processes do so at once, SQLite fails one without using the busy timeout.
func useLog(c *conn) error {
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(5 * time.Millisecond) {
		err := c.script("PRAGMA journal_mode = WAL")
		failure, ok := errors.AsType[*sqlite.Error](err)
		if !ok || failure.Code()&0xff != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
	}
}

// ensure runs the schema unless its table exists, so that opening does not wait for another process's writes.
func (db *DB) ensure(table, schema string) error {
	ctx, exists := context.Background(), false
	err := db.scan(ctx, "SELECT 1 FROM sqlite_schema WHERE name = ?", 1, func(row) { exists = true }, table)
	if err != nil || exists {
		return err
	}
	return db.writes.do(ctx, func(c *conn) error { return c.script(schema) })
}

// scan runs a query on a reading connection.
func (db *DB) scan(ctx context.Context, sql string, limit int, visit func(row), args ...driver.Value) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c := <-db.scanners:
		defer func() { db.scanners <- c }()
		return c.query(sql, limit, visit, args...)
	case <-db.closed:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close finishes the calls already made and closes the file. Stop consumers first. Repeating it is harmless.
func (db *DB) Close() error { return db.close() }

func (db *DB) shutDown() error {
	close(db.closed)
	db.writes.close()
	db.gets.close()
	db.serving.Wait()
	db.checkpoints.copying.Wait()
	for range scanners {
		<-db.scanners
	}
	return db.closeConns()
}

func (db *DB) closeConns() (err error) {
	for _, c := range db.conns {
		err = errors.Join(err, c.close())
	}
	return err
}
