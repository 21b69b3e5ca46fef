//go:build unix

package sqlite

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

func newItem(sort string, size int) store.Item {
	return store.Item{Meta: store.Meta{Key: store.Key{Partition: "p", Sort: sort}, Version: store.NewVersion()}, Data: make([]byte, size)}
}

func count(t *testing.T, table *Table) int {
	t.Helper()
	items, err := table.Range(t.Context(), store.Range{Partition: "p", Limit: 1e6})
	check(t, err)
	return len(items)
}

func fileSize(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return info.Size()
}

func TestFilesArePrivateAndCommitsSynced(t *testing.T) {
	path := newPath(t)
	db, _ := open(t, path)
	for _, suffix := range []string{"", "-wal", "-shm"} {
		info, err := os.Stat(path + suffix)
		check(t, err)
		if info.Mode() != 0o600 {
			t.Errorf("%s has mode %v", info.Name(), info.Mode())
		}
	}
	var got string
	check(t, db.writes.do(t.Context(), func(c *conn) error {
		return c.query("SELECT * FROM pragma_journal_mode, pragma_synchronous, pragma_page_size", 1, func(r row) { got = fmt.Sprint(r) })
	}))
	if want := fmt.Sprintf("[wal 2 %d]", pageSize); got != want {
		t.Errorf("got settings %s, want %s", got, want)
	}
}

func TestOpenNamesTheCause(t *testing.T) {
	other := newPath(t)
	check(t, os.WriteFile(other, []byte(strings.Repeat("some other file\n", 99)), 0o600))
	for path, want := range map[string]string{other: "not a database", filepath.Join(t.TempDir(), "none", "db"): "no such file"} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("open %s: got %v, want the path and %q", path, err, want)
		}
	}
}

func TestTablesAreApart(t *testing.T) {
	db, table := open(t, newPath(t))
	secrets, err := db.Table("secrets")
	check(t, err)
	check(t, secrets.Put(t.Context(), newItem("a", 1), store.Absent))
	if a, b := count(t, table), count(t, secrets); a != 0 || b != 1 {
		t.Errorf("got %d and %d items, want 0 and 1", a, b)
	}
	if _, err := db.Table("a; DROP TABLE messages"); err == nil {
		t.Error("a name with SQL in it was accepted")
	}
}

func TestCallsAfterCloseFail(t *testing.T) {
	db, table := open(t, newPath(t))
	check(t, db.Close())
	item := newItem("a", 1)
	_, getErr := table.Get(t.Context(), item.Key)
	_, rangeErr := table.Range(t.Context(), store.Range{Partition: "p", Limit: 1})
	for _, err := range []error{getErr, rangeErr, table.Put(t.Context(), item, store.Any)} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}
	}
}

func TestQueriesUseAnIndex(t *testing.T) {
	db, table := open(t, newPath(t))
	q := table.sql
	all := []string{q.get, q.swap, q.remove}
	for _, d := range append(q.lookups[:], q.ranges) {
		all = append(all, d[false], d[true])
	}
	for _, sql := range all {
		var plan []string
		check(t, db.scan(t.Context(), "EXPLAIN QUERY PLAN "+sql, 9, func(r row) { plan = append(plan, r.text(3)) }, make(row, 12)...))
		if len(plan) != 1 || !strings.HasPrefix(plan[0], "SEARCH") || !strings.Contains(plan[0], "sort") {
			t.Errorf("%s\nis planned as %q", sql, plan)
		}
	}
}

// putTogether holds the writer until all the puts wait in one batch.
func putTogether(t *testing.T, db *DB, table *Table, items ...store.Item) []error {
	errs := make([]error, len(items))
	var puts sync.WaitGroup
	waiting := func() int {
		db.writes.mu.Lock()
		defer db.writes.mu.Unlock()
		if len(db.writes.waiting) == 0 {
			return 0
		}
		return len(db.writes.waiting[0].steps)
	}
	check(t, db.writes.do(t.Context(), func(*conn) error {
		for i, item := range items {
			puts.Go(func() { errs[i] = table.Put(t.Context(), item, store.Absent) })
		}
		for waiting() < len(items) {
			time.Sleep(time.Millisecond)
		}
		return nil
	}))
	puts.Wait()
	return errs
}

func TestFailedCommitFailsAllItsWrites(t *testing.T) {
	path := newPath(t)
	db, table := open(t, path)
	check(t, table.Put(t.Context(), newItem("before", store.MaxData), store.Absent))

	// A limit on file size stands in for a full disk.
	var usual syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(fileSize(t, path+"-wal")) + 50_000, Max: usual.Max}))
	items := []store.Item{newItem("small", 1), newItem("large", store.MaxData), newItem("small", 2)}
	errs := putTogether(t, db, table, items...)
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))

	for i, err := range errs {
		if err == nil || errors.Is(err, store.ErrConflict) {
			t.Errorf("write %d: got %v, want the commit's error", i, err)
		}
	}
	if got := count(t, table); got != 1 {
		t.Errorf("got %d items after the failure, want 1", got)
	}
	check(t, errors.Join(putTogether(t, db, table, items[:2]...)...))
	if got := count(t, table); got != 3 {
		t.Errorf("got %d items after recovery, want 3", got)
	}
}

func TestLogRestartsUnderConstantReads(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	db, table := open(t, path)
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range scanners {
		readers.Go(func() {
			for db.scan(ctx, "SELECT 1 FROM items_main", 1, func(row) { time.Sleep(5 * time.Millisecond) }) == nil {
				time.Sleep(time.Microsecond)
			}
		})
	}
	for i, longest := 0, int64(0); ; i++ {
		item := newItem("a", 0)
		item.Data = []byte(strings.Repeat(string(rune('a'+i%2)), store.MaxData))
		check(t, table.Put(ctx, item, store.Any))
		c := <-db.scanners
		_, pages, err := checkpoint(c, "NOOP")
		db.scanners <- c
		check(t, err)
		if pages >= 0 && pages < longest {
			return
		}
		if longest = max(longest, pages); longest > 20*logPages {
			t.Fatalf("the log has grown to %d pages", longest)
		}
	}
}

func TestPurge(t *testing.T) {
	db, table := open(t, newPath(t))
	other, err := db.Table("access")
	check(t, err)
	now := time.Unix(firstSecond, 0)
	expiring := func(sort string, after time.Duration) store.Item {
		item := newItem(sort, 1)
		item.Expires, item.Index[store.Work] = now.Add(after), item.Key
		return item
	}
	items := []store.Item{newItem("never", 1), expiring("later", time.Second)}
	for i := range purgeLimit + 1 {
		items = append(items, expiring(fmt.Sprint(i), 0))
	}
	check(t, errors.Join(putTogether(t, db, table, items...)...))
	check(t, other.Put(t.Context(), expiring("old", -time.Hour), store.Absent))
	for _, want := range []int{3, 2} {
		more, err := db.Purge(t.Context(), now)
		if got := count(t, table); err != nil || got != want || more != (want > 2) {
			t.Errorf("got %d items, more %t and error %v, want %d items", got, more, err, want)
		}
	}
	entries, err := table.Lookup(t.Context(), store.Work, store.Range{Partition: "p", Limit: 9})
	if err != nil || len(entries) != 1 || count(t, other) != 0 {
		t.Errorf("got entries %v, error %v and %d other items; want only the later entry", entries, err, count(t, other))
	}
}

// TestMain lets the test binary serve as a second process. That waits for its input to close,
// then adds to a counter for ever and prints each value that was acknowledged.
func TestMain(m *testing.M) {
	path := os.Getenv("SQLITE_TEST_FILE")
	if path == "" {
		os.Exit(m.Run())
	}
	fmt.Println("ready")
	_, _ = os.Stdin.Read(make([]byte, 1))
	db, err := Open(path)
	if err != nil {
		panic(err)
	}
	table, err := db.Table("main")
	for err == nil {
		var r store.Record[int]
		if r, err = store.Update(context.Background(), table, counterKey, func(r *store.Record[int]) error { r.Value++; return nil }); err == nil {
			fmt.Println(r.Value)
			time.Sleep(time.Millisecond)
		}
	}
	panic(err)
}

var counterKey = store.Key{Partition: "p", Sort: "counter"}

func TestProcessesShareANewFileAndSurviveKill(t *testing.T) {
	t.Parallel()
	const processes, each = 4, 20
	path, acknowledged := newPath(t), make(chan int, processes*each)
	gate, start, err := os.Pipe()
	check(t, err)
	defer gate.Close()
	var watchers sync.WaitGroup
	for range processes {
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env, child.Stdin, child.Stderr = append(os.Environ(), "SQLITE_TEST_FILE="+path), gate, os.Stderr
		pipe, err := child.StdoutPipe()
		check(t, err)
		check(t, child.Start())
		out := bufio.NewReader(pipe)
		_, err = out.ReadString('\n')
		check(t, err)
		watchers.Go(func() {
			for range each {
				var value int
				if _, err := fmt.Fscanln(out, &value); err == nil {
					acknowledged <- value
				}
			}
			_, _ = child.Process.Kill(), child.Wait()
		})
	}
	check(t, start.Close())
	watchers.Wait()
	close(acknowledged)

	_, table := open(t, path)
	stored, err := store.Get[int](t.Context(), table, counterKey)
	check(t, err)
	seen := map[int]bool{}
	for value := range acknowledged {
		seen[value] = true
		if value > stored.Value {
			t.Errorf("%d was acknowledged, but %d is stored", value, stored.Value)
		}
	}
	if len(seen) != processes*each {
		t.Errorf("got %d different values, want %d", len(seen), processes*each)
	}
}
