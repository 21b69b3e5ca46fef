package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// MaxCatchUp is how many of an outage's last fires the rule "all" runs.
const MaxCatchUp = 1000

const (
	// onTime is how late a fire can be and still run without asking whether there was an outage.
	onTime = 5 * time.Second
	// keptOutages bounds the list; one matters only until every job has passed it.
	keptOutages = 32
)

// outage is the seconds in (From, Through] in which nothing ticked.
type outage struct {
	From    second `json:"from"`
	Through second `json:"through"`
}

// pulse is the record of the scheduler being alive.
type pulse struct {
	Last    second   `json:"last"`
	Outages []outage `json:"outages"`
}

var pulseKey = store.Key{Partition: "system", Sort: "pulse"}

type pulseCache struct {
	turnstile
	read    millis
	outages atomic.Pointer[[]outage]
}

func (c *pulseCache) known() []outage {
	if outages := c.outages.Load(); outages != nil {
		return *outages
	}
	return nil
}

// Beat records that the scheduler is alive. Each tick does; calling it in between measures a stop more exactly.
func (e *Engine) Beat(ctx context.Context) error { return e.beat(ctx, true) }

// caughtUp returns how many of an outage's last fires a rule runs.
func caughtUp(rule job.CatchUp) int {
	switch rule {
	case job.CatchUpOnce:
		return 1
	case job.CatchUpAll:
		return MaxCatchUp
	}
	return 0
}

// beat learns the outages, after recording one that ends now. Whoever wakes first records it, so
// ticks and executors agree on its bounds.
func (e *Engine) beat(ctx context.Context, tick bool) error {
	now := e.now().second()
	r, err := store.Update(ctx, e.store, pulseKey, func(r *store.Record[pulse]) error {
		p := &r.Value
		down := r.Exists() && now > p.Last.add(e.cfg.Pace.Outage)
		if now <= p.Last || r.Exists() && !down && !tick {
			return store.ErrUnchanged
		}
		if down {
			p.Outages = append(p.Outages, outage{p.Last, now})
			p.Outages = p.Outages[max(len(p.Outages)-keptOutages, 0):]
		}
		p.Last = now
		return nil
	})
	if err != nil {
		return fmt.Errorf("record the heartbeat: %w", err)
	}
	e.pulse.outages.Store(&r.Value.Outages)
	return nil
}

// outagesSince returns the outages that could hold t. It reads nothing unless t is late.
func (e *Engine) outagesSince(ctx context.Context, t second) ([]outage, error) {
	c := &e.pulse
	if e.now() <= t.millis().add(onTime) {
		return c.known(), nil
	}
	if err := c.enter(ctx); err != nil {
		return nil, err
	}
	defer c.leave()
	if now := e.now(); now > c.read.add(time.Second) {
		if err := e.beat(ctx, false); err != nil {
			return nil, err
		}
		c.read = now
	}
	return c.known(), nil
}
