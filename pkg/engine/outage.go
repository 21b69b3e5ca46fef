package engine

import (
	"context"
	"fmt"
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
	outages []outage
}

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

// beat returns the known outages, after recording one that ends now. Whoever wakes first records it, so
// ticks and executors agree on its bounds.
func (e *Engine) beat(ctx context.Context, tick bool) ([]outage, error) {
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
		return nil, fmt.Errorf("record the heartbeat: %w", err)
	}
	return r.Value.Outages, nil
}

// outagesSince returns the outages that could hold t. It reads nothing unless t is late.
func (e *Engine) outagesSince(ctx context.Context, t second) ([]outage, error) {
	if e.now() <= t.millis().add(onTime) {
		return nil, nil
	}
	c := &e.pulse
	if err := c.enter(ctx); err != nil {
		return nil, err
	}
	defer c.leave()
	if now := e.now(); now > c.read.add(time.Second) {
		outages, err := e.beat(ctx, false)
		if err != nil {
			return nil, err
		}
		c.read, c.outages = now, outages
	}
	return c.outages, nil
}
