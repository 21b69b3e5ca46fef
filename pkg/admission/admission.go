// Package admission lets a worker take less work while its machine or container is busy.
package admission

import (
	"cmp"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	// restAfter is how long sampling outlives the last Admit. An idle worker calls more often than that.
	restAfter = 3 * work.IdleEvery
	// firstSpan is the time over which New measures.
	firstSpan = 250 * time.Millisecond
)

var (
	errLimit = problem.Template{Code: "admission.limit", Message: "{value} is not a share from 0 to 1", Fix: "write 0.9 for 90%"}
	errLink  = problem.Template{Code: "admission.link", Message: "{value} is not a speed", Fix: "give megabits a second, such as 1000"}
	errProbe = problem.Template{Code: "admission.probe", Message: `"{value}" is not HOST:PORT`, Fix: "write an address such as db.internal:5432"}
)

// Options tune a Gate. The zero value is ready to use.
type Options struct {
	// Limit is the share of CPU, memory or network past which the worker takes less. The default is 0.9.
	Limit float64 `yaml:"limit"`
	// LinkMbps is the network's speed. The default is what each interface reports; one that reports none is not counted.
	LinkMbps int `yaml:"link_mbps"`
	// Probe, if set, is a HOST:PORT that must accept TCP connections.
	Probe string `yaml:"probe"`
	// Every is the time between samples. The default is one second.
	Every time.Duration `yaml:"-"`
}

// Check returns what is wrong with the options.
func (o Options) Check() (faults problem.List) {
	if !(o.Limit >= 0 && o.Limit <= 1) {
		faults = append(faults, errLimit.At("limit", problem.Args{"value": strconv.FormatFloat(o.Limit, 'g', -1, 64)}))
	}
	if o.LinkMbps < 0 {
		faults = append(faults, errLink.At("link_mbps", problem.Args{"value": strconv.Itoa(o.LinkMbps)}))
	}
	if _, port, _ := net.SplitHostPort(o.Probe); o.Probe != "" && port == "" {
		faults = append(faults, errProbe.At("probe", problem.Args{"value": o.Probe}))
	}
	return faults
}

// Gate decides how many slots a worker may fill. It needs no closing: it samples only while Admit is being called.
type Gate struct {
	every  time.Duration
	sample func() sample

	mu       sync.Mutex
	policy   policy
	slots    int
	askedAt  time.Time
	sampling bool
}

// New returns a gate once it has a first sample, which takes a quarter of a second and one probe.
func New(o Options) *Gate {
	m := newMeter(os.DirFS("/"), o)
	time.Sleep(firstSpan)
	return newGate(o, m.sample)
}

func newGate(o Options, sample func() sample) *Gate {
	return &Gate{every: cmp.Or(o.Every, time.Second), sample: sample, policy: newPolicy(cmp.Or(o.Limit, 0.9), sample())}
}

// Admit returns how many of its slots the worker may have filled, by the latest samples. It never waits for one.
func (g *Gate) Admit(slots int) (int, work.Load) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.slots, g.askedAt = slots, time.Now()
	if !g.sampling {
		g.sampling = true
		go g.watch()
	}
	return g.policy.admit(slots)
}

func (g *Gate) watch() {
	for wanted := true; wanted; {
		time.Sleep(g.every)
		s := g.sample()
		g.mu.Lock()
		g.policy.observe(s, g.slots)
		wanted = time.Since(g.askedAt) < restAfter
		g.sampling = wanted
		g.mu.Unlock()
	}
}
