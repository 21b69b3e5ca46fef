package admission

import (
	"fmt"
	"math"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	unlimited = math.MaxInt
	// busySamples in a row start a cut, so that one spike or one lost probe changes nothing.
	busySamples = 2
	// firstCut bounds what the first cut leaves. Most workers fill few of their slots, so a mere share would not be felt.
	firstCut = 4
	// Slots come back after calmSamples that are clear of the limit by margin, or nearSamples that are just under it.
	calmSamples, nearSamples = 3, 10
	margin                   = 0.1
)

// sample is one measurement. The shares are from 0 to 1.
type sample struct {
	cpu, memory, network float64
	// unreachable is why the probe failed.
	unreachable string
}

// policy cuts slots quickly and gives them back slowly.
type policy struct {
	limit   float64
	last    sample
	allowed int
	// cause is what the latest busy sample showed.
	cause string
	// busy, under and calm count samples in a row: past the limit, below it, and below it by margin.
	busy, under, calm int
}

// newPolicy takes no work if the first sample is busy: that load is not the worker's own.
func newPolicy(limit float64, first sample) policy {
	p := policy{limit: limit, last: first, allowed: unlimited}
	if p.cause = p.excess(first); p.cause != "" {
		p.allowed = 0
	}
	return p
}

func (p *policy) excess(s sample) string {
	var causes []string
	for _, use := range []struct {
		name  string
		share float64
	}{{"CPU", s.cpu}, {"memory", s.memory}, {"network", s.network}} {
		if use.share > p.limit {
			causes = append(causes, fmt.Sprintf("%s use is %.0f%%", use.name, 100*use.share))
		}
	}
	if s.unreachable != "" {
		causes = append(causes, s.unreachable)
	}
	return strings.Join(causes, "; ")
}

func (p *policy) observe(s sample, slots int) {
	p.last = s
	if cause := p.excess(s); cause != "" {
		p.cause = cause
		p.cut(s, slots)
		return
	}
	p.busy = 0
	if p.allowed == unlimited {
		return
	}
	p.under++
	if p.calm++; max(s.cpu, s.memory, s.network) > p.limit*(1-margin) {
		p.calm = 0
	}
	if p.calm >= calmSamples || p.under >= nearSamples {
		p.under = 0
		if p.allowed = max(1, 2*p.allowed); p.allowed >= slots {
			p.allowed = unlimited
		}
	}
}

func (p *policy) cut(s sample, slots int) {
	p.busy, p.under, p.calm = p.busy+1, 0, 0
	switch {
	case s.memory > p.limit: // running out kills the process, so this does not wait
		p.allowed = 0
	case p.busy < busySamples:
	case s.unreachable != "":
		p.allowed = 0
	default:
		p.allowed = min(min(p.allowed, slots)/2, firstCut)
	}
}

func (p *policy) admit(slots int) (int, work.Load) {
	load := work.Load{CPU: p.last.cpu, Memory: p.last.memory, Network: p.last.network}
	if p.allowed >= slots {
		return slots, load
	}
	if load.Limited = p.cause; p.excess(p.last) == "" {
		load.Limited = "recovering from: " + p.cause
	}
	return p.allowed, load
}
