//go:build unix

package sqlite

import (
	"flag"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var (
	storedRuns = flag.Int("runs", 200_000, "runs stored before BenchmarkFires starts")
	spread     = flag.Duration("spread", 0, "time over which the calls of a second end in BenchmarkFires")
)

const firstSecond = 1_800_000_000

func headItem(job int) store.Item {
	item := store.Item{Data: make([]byte, 200)}
	item.Key, item.Version = store.Key{Partition: fmt.Sprintf("job#%010d", job), Sort: "head"}, store.NewVersion()
	item.Index[store.Work] = store.Key{Partition: fmt.Sprint("due#", job%16), Sort: fmt.Sprint(firstSecond)}
	return item
}

func runKey(job, second int) store.Key {
	return store.Key{Partition: fmt.Sprintf("run#%010d", job), Sort: fmt.Sprint(firstSecond + second)}
}

func runItem(job, second int) store.Item {
	expires := time.Unix(int64(firstSecond+second), 0).Add(30 * 24 * time.Hour)
	return store.Item{Meta: store.Meta{Key: runKey(job, second), Version: store.NewVersion(), Expires: expires}, Data: make([]byte, 120)}
}

// fillHistory stores the heads and their runs, oldest first, through a cache large enough to be quick.
func fillHistory(b *testing.B, path string, jobs, seconds int) {
	db, table := open(b, path)
	check(b, db.writes.do(b.Context(), func(c *conn) (err error) {
		err = c.script("PRAGMA cache_size = -200000")
		for i := -jobs; i < jobs*seconds && err == nil; i++ {
			item := runItem(i%jobs, i/jobs)
			if i < 0 {
				item = headItem(i + jobs)
			}
			_, err = table.put(c, &item, store.Absent)
		}
		return err
	}))
	check(b, db.Close())
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkFires makes the store calls of the engine, with one goroutine for each fire.
// An iteration is one second's fires, without the idle time.
func BenchmarkFires(b *testing.B) {
	for _, jobs := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(jobs, " jobs"), func(b *testing.B) {
			path, second := newPath(b), *storedRuns/jobs
			fillHistory(b, path, jobs, second)
			opening := time.Now()
			_, table := open(b, path)
			opened, start := time.Since(opening), cpuTime(b)
			var slowest time.Duration
			for ; b.Loop(); second++ {
				began := time.Now()
				fireAll(b, table, jobs, second)
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(float64((cpuTime(b)-start).Microseconds())/float64(b.N*jobs), "cpu-µs/fire")
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms/op")
			b.ReportMetric(opened.Seconds()*1000, "open-ms")
		})
	}
}

func fireAll(b *testing.B, table *Table, jobs, second int) {
	var claims, fires sync.WaitGroup
	claims.Add(jobs)
	for job := range jobs {
		fires.Go(func() {
			err := claim(b, table, job, second)
			claims.Done()
			claims.Wait()
			time.Sleep(*spread * time.Duration(job) / time.Duration(jobs))
			if err == nil {
				err = table.Put(b.Context(), runItem(job, second), store.Absent)
			}
			if err != nil {
				b.Error(err)
			}
		})
	}
	fires.Wait()
}

func claim(b *testing.B, table *Table, job, second int) error {
	head, err := table.Get(b.Context(), store.Key{Partition: fmt.Sprintf("job#%010d", job), Sort: "head"})
	if err != nil {
		return err
	}
	previous, err := table.Get(b.Context(), runKey(job, second-1))
	if err != nil {
		return err
	}
	if !previous.Exists() {
		return fmt.Errorf("%v is missing", previous.Key)
	}
	held := head.Version
	head.Version = store.NewVersion()
	head.Data[0]++
	return table.Put(b.Context(), head, held)
}
