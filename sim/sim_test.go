package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

var (
	seeds   = flag.Int("seeds", 100, "how many seeds to run, counting from 1")
	oneSeed = flag.Int("seed", 0, "run this seed alone, and print what happens in it")
	most    = flag.Int("failures", 5, "how many seeds may fail before the rest are left out")
)

// replayEvery is how often a seed is run twice, to check that it replays.
const replayEvery = 20

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // a world is small, and all garbage at its end
	os.Exit(m.Run())
}

func run(t *testing.T, s scenario, trace func(string)) (w *world) {
	synctest.Test(t, func(*testing.T) {
		w = simulate(s, trace)
		w.judge()
	})
	return w
}

func (w *world) verdict() string { return strings.Join(w.breaches[:min(len(w.breaches), 5)], "\n") }

func TestSeeds(t *testing.T) {
	if *oneSeed != 0 {
		s := scenarioOf(*oneSeed)
		fmt.Printf("%s to %s, skew %s, latency %s, %+v\n", clock(s.start), clock(s.end), s.skew, s.latency, s.faults)
		w := run(t, s, func(line string) { fmt.Println(line) })
		if fmt.Printf("digest %x\n", uint64(w.digest)); len(w.breaches) > 0 {
			t.Error(strings.Join(w.breaches, "\n"))
		}
		return
	}

	var next, failed atomic.Int64
	var mu sync.Mutex
	total := map[string]int{}
	work := func(t *testing.T) {
		t.Parallel()
		for seed := int(next.Add(1)); seed <= *seeds && int(failed.Load()) < *most; seed = int(next.Add(1)) {
			w := run(t, scenarioOf(seed), nil)
			if w.count["seeds"]++; seed%replayEvery == 0 {
				if w.count["seeds replayed"]++; run(t, scenarioOf(seed), nil).digest == w.digest {
					w.count["seeds replayed exactly"]++
				}
			}
			if len(w.breaches) > 0 {
				failed.Add(1)
				t.Errorf("seed %d breaks a promise; replay it with `make sim SEED=%d`\n%s", seed, seed, w.verdict())
			}
			mu.Lock()
			for name, n := range w.count {
				total[name] += n
			}
			mu.Unlock()
		}
	}
	t.Run("workers", func(t *testing.T) {
		for range runtime.GOMAXPROCS(0) {
			t.Run("", work)
		}
	})
	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(total)) {
		fmt.Fprintf(&table, "\n%9d %s", total[name], name)
	}
	t.Log(table.String())
	if replayed, exact := total["seeds replayed"], total["seeds replayed exactly"]; replayed-exact > 1+replayed/50 {
		t.Errorf("only %d of %d seeds replayed exactly", exact, replayed)
	}
}

// everySecond is a calm scenario in which quick jobs fire each second.
func everySecond(jobs, fires int) scenario {
	s := scenario{
		start: time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC), processes: 3, tickers: 3,
		skew: maxSkew, latency: 10 * time.Millisecond, executorTimeout: 15 * time.Minute,
	}
	s.end = s.start.Add(seconds(fires - 1).Std())
	for i := range jobs {
		policy := job.Definition{}.WithDefaults().Policy
		s.jobs = append(s.jobs, &spec{name: fmt.Sprint("job", i), group: "a", kind: cron, period: 1, habit: quick, policy: policy})
	}
	return s
}

func expect(t *testing.T, w *world, want map[string]int) {
	t.Helper()
	if len(w.breaches) > 0 {
		t.Error(w.verdict())
	}
	for name, n := range want {
		if w.count[name] != n {
			t.Errorf("%s: got %d, want %d; all counts: %v", name, w.count[name], n, w.count)
		}
	}
}

func TestThreeSchedulersMakeOneRunOfEachFire(t *testing.T) {
	t.Parallel()
	s := everySecond(100, 100)
	s.faults = faults{repeats: 0.3, indexLag: 1, longestLag: 10 * time.Second}
	w := run(t, s, nil)
	expect(t, w, map[string]int{"runs from schedule": 10_000, "runs succeeded": 10_000, "attempts succeeded": 10_000})
	if len(w.calls) != 10_000 || w.count["repeated messages"] == 0 {
		t.Errorf("got %d calls and %d repeated messages, want 10000 and some", len(w.calls), w.count["repeated messages"])
	}
}

func TestKillsBetweenTakingAFireAndSendingIt(t *testing.T) {
	t.Parallel()
	// Once a fire has been taken in hand, a preread saves its slot before sending it, and a claim swaps the head before the call.
	for _, c := range []struct {
		name, item string
		gap        time.Duration
		lost       int
	}{
		{"to the queue", "slot#", 0, 0},
		{"to the target", "job#", 25 * time.Second, 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			const fires = 600
			s := everySecond(1, fires)
			s.tickers = 1
			var kills int
			var last time.Time
			s.killAfter = func(a *actor, op operation) bool {
				claim := a.name == "executor" && time.Now().After(s.start)
				kill := kills < 20 && strings.HasPrefix(op.key.Partition, c.item) && (c.lost == 0 || claim) && time.Since(last) > c.gap
				if kill {
					kills, last = kills+1, time.Now()
				}
				return kill
			}
			w := run(t, s, nil)
			expect(t, w, map[string]int{"crashes": 20, "runs from schedule": fires})
			if lost := w.count["attempts lost"]; lost < c.lost {
				t.Errorf("%d attempts were lost, want at least %d", lost, c.lost)
			}
		})
	}
}
