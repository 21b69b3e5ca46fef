package outbound

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// burst starts n calls of one length at once. It returns the most that ran together, and when the last began.
func burst(t *testing.T, gs *gates, n int, length time.Duration) (peak int, last time.Duration) {
	var (
		mu      sync.Mutex
		wg      sync.WaitGroup
		running int
	)
	start := time.Now()
	for range n {
		wg.Go(func() {
			g, err := gs.enter(t.Context(), origin{})
			if err != nil {
				t.Error(err)
				return
			}
			mu.Lock()
			running++
			peak, last = max(peak, running), time.Since(start)
			mu.Unlock()
			time.Sleep(length)
			mu.Lock()
			running--
			mu.Unlock()
			gs.leave(g)
		})
	}
	wg.Wait()
	return peak, last
}

func newGates(starved bool) *gates {
	return &gates{hosts: map[origin]*gate{}, starved: func() bool { return starved }}
}

func TestGatePacesABurst(t *testing.T) {
	for _, c := range []struct {
		name     string
		calls    int
		length   time.Duration
		starved  bool
		peak     int
		lastWait time.Duration
	}{
		{"quick calls share a few connections", 10_000, time.Millisecond, false, gateWidth, 320 * time.Millisecond},
		{"50 ms calls all start promptly", 1000, 50 * time.Millisecond, false, 1000, 64 * time.Millisecond},
		{"200 hanging calls barely delay the next", 201, time.Hour, false, 201, 12 * time.Millisecond},
		{"calls slowed by our own CPU open no more", 10_000, 10 * time.Millisecond, true, gateWidth, 4 * time.Second},
		{"hanging calls give way even without CPU", 201, time.Hour, true, 201, 100 * time.Millisecond},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gs := newGates(c.starved)
				if peak, last := burst(t, gs, c.calls, c.length); peak > c.peak || last > c.lastWait {
					t.Errorf("%d at once and the last began at %v, want at most %d and %v", peak, last, c.peak, c.lastWait)
				}
				time.Sleep(time.Second)
				if len(gs.hosts) != 0 {
					t.Error("the gate outlived its calls")
				}
			})
		})
	}
}

func TestFullGateSparesOtherHostsAndHeedsCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gs, start := newGates(false), time.Now()
		for range gateWidth {
			if _, err := gs.enter(t.Context(), origin{}); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := gs.enter(t.Context(), origin{address: "other"}); err != nil || time.Since(start) > 0 {
			t.Errorf("another host waited %v: %v", time.Since(start), err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), beat/2)
		defer cancel()
		if _, err := gs.enter(ctx, origin{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
		time.Sleep(time.Second)
	})
}
