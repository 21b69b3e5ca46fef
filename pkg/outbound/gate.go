package outbound

import (
	"container/list"
	"context"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

// A burst to a quick host shares gateWidth connections: each call that ends lets the next one in.
// When calls end too slowly for that, more are let in, so that at least minStarts begin in each beat.
// That is about as fast as one core can open connections.
const (
	gateWidth = 32
	minStarts = 64
	beat      = 4 * time.Millisecond
	// maxStretch is how many beats count as one while this process is short of CPU.
	// Calls then look slow though their host is quick, and more connections would only add work.
	maxStretch = 8
)

// gates paces the start of calls, host by host.
type gates struct {
	starved func() bool

	mu    sync.Mutex
	hosts map[origin]*gate
}

type gate struct {
	to origin
	// users counts the calls that wait or run; the gate is dropped with the last.
	users   int
	free    int
	waiting list.List // of chan struct{}
	// started counts the waiting calls that were let in during this beat.
	started int
	pacing  bool
}

// enter waits for a turn to call a host. Unless it fails, the caller must leave.
func (gs *gates) enter(ctx context.Context, to origin) (*gate, error) {
	g, turn := gs.join(to)
	if turn != nil {
		select {
		case <-turn.Value.(chan struct{}):
		case <-ctx.Done():
			gs.mu.Lock()
			g.waiting.Remove(turn)
			gs.mu.Unlock()
		}
	}
	if ctx.Err() != nil {
		gs.leave(g)
		return nil, context.Cause(ctx)
	}
	return g, nil
}

// join returns a place in the line, or nil if the call may start at once.
func (gs *gates) join(to origin) (*gate, *list.Element) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.hosts[to]
	if g == nil {
		g = &gate{to: to, free: gateWidth}
		gs.hosts[to] = g
	}
	g.users++
	if g.free > 0 {
		g.free--
		return g, nil
	}
	if !g.pacing {
		g.pacing, g.started = true, 0
		go gs.pace(g)
	}
	return g, g.waiting.PushBack(make(chan struct{}))
}

func (gs *gates) leave(g *gate) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g.admit(1)
	if g.users--; g.users == 0 {
		delete(gs.hosts, g.to)
	}
}

// admit lets in n calls, and keeps the turns that nobody waits for.
func (g *gate) admit(n int) {
	for ; n > 0 && g.waiting.Len() > 0; n-- {
		close(g.waiting.Remove(g.waiting.Front()).(chan struct{}))
		g.started++
	}
	g.free = min(g.free+n, gateWidth)
}

// pace keeps up the least rate of starts, and ends when nobody waits.
func (gs *gates) pace(g *gate) {
	for pacing := true; pacing; {
		for range maxStretch {
			if time.Sleep(beat); !gs.starved() {
				break
			}
		}
		gs.mu.Lock()
		g.admit(max(0, minStarts-g.started))
		pacing = g.waiting.Len() > 0
		g.pacing, g.started = pacing, 0
		gs.mu.Unlock()
	}
}

// shortOfCPU reports whether goroutines are queueing for a core.
func shortOfCPU() bool {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(runnable)
	return runnable[0].Value.Uint64() > uint64(runtime.GOMAXPROCS(0))
}
