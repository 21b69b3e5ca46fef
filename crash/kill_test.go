//go:build crash

package crash

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var seed = flag.Uint64("seed", 1, "chooses the moments of the kills")

func TestAHundredKillsLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	const kills, firstStarts, longestLife = 100, 5, 1500 * time.Millisecond
	random := rand.New(rand.NewPCG(*seed, 0))
	within := func(d time.Duration) time.Duration { return time.Duration(random.Float64() * float64(d)) }

	// Kills that aim at start-up scale to how long one takes here.
	began := time.Now()
	trial := newSite(t, t.TempDir()).launch().awaitReady()
	startUp, unready := time.Since(began), 0
	trial.kill()
	s := newSite(t, t.TempDir())
	killStarting := func() {
		p := s.launch()
		time.Sleep(within(startUp))
		if p.kill(); p.client == nil {
			unready++
		}
	}

	// The first kills meet a data folder that is still being made.
	for range firstStarts {
		killStarting()
	}
	p := s.launch().awaitReady()
	s.startLoad(mixedLoad(250))
	stopWriter := s.startWriter()
	s.awaitWrites()
	for left := kills - firstStarts; left > 0; left-- {
		time.Sleep(within(longestLife))
		p.kill()
		for ; left > 1 && random.IntN(5) == 0; left-- {
			killStarting()
		}
		began = time.Now()
		p = s.launch().awaitReady()
		startUp = time.Since(began)
	}
	stopWriter()
	t.Logf("seed %d: %d kills, %d of them during start-up; %d jobs and %d runs were acknowledged", *seed, kills, unready, len(s.acks.jobs), len(s.acks.runs))

	b := s.audit()
	b.logRecovery(s, began)
	if unready == 0 || len(b.lost()) == 0 {
		t.Errorf("the kills proved too little: %d hit a start-up, and %d attempts were lost", unready, len(b.lost()))
	}
}

// logRecovery reports how long the runs that were owed when a fault ended then took to end.
func (b books) logRecovery(s *site, over time.Time) {
	var waits []time.Duration
	for _, r := range b.runs {
		if r.PlannedAt.Before(over.Add(time.Second)) && r.EndedAt.After(over) {
			waits = append(waits, r.EndedAt.Sub(over))
		}
	}
	s.Logf("from the fault's end to the end of the runs then owed: %s", spread(waits))
}
