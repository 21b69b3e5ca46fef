package admission

import (
	"cmp"
	"io/fs"
	"net"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	psnet "github.com/shirou/gopsutil/v4/net"
)

const probeTimeout = 2 * time.Second

// counters are running totals, whose growth between two readings is the use.
type counters struct {
	at time.Time
	// busy and total are the machine's CPU seconds.
	busy, total float64
	groups      map[string]groupCPU
	links       map[string]link
}

// link is an interface's bytes so far, and the bytes a second that it carries each way.
type link struct{ sent, received, speed float64 }

// meter measures the machine. What the system does not report counts as unused, and so never stops a worker.
type meter struct {
	root    fs.FS
	options Options
	cgroups cgroups
	last    counters
}

func newMeter(root fs.FS, o Options) *meter {
	m := &meter{root: root, options: o, cgroups: findCgroups(root)}
	m.last = m.count()
	return m
}

func (m *meter) sample() sample {
	now := m.count()
	s := now.since(m.last)
	m.last = now
	s.memory = m.cgroups.memory()
	if v, err := mem.VirtualMemory(); err == nil {
		s.memory = max(s.memory, share(float64(v.Total)-float64(v.Available), float64(v.Total)))
	}
	if m.options.Probe != "" {
		conn, err := net.DialTimeout("tcp", m.options.Probe, probeTimeout)
		if err != nil {
			s.unreachable = "cannot reach " + m.options.Probe + ": " + err.Error()
		} else {
			conn.Close()
		}
	}
	return s
}

func (m *meter) count() counters {
	c := counters{at: time.Now(), groups: m.cgroups.cpu(), links: map[string]link{}}
	times, _ := cpu.Times(false)
	for _, t := range times {
		c.busy = t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
		c.total = c.busy + t.Idle + t.Iowait
	}
	interfaces, _ := psnet.IOCounters(true)
	for _, i := range interfaces {
		if i.Name != "lo" && i.Name != "lo0" {
			mbps := cmp.Or(float64(m.options.LinkMbps), number(text(m.root, "sys/class/net", i.Name, "speed")))
			c.links[i.Name] = link{float64(i.BytesSent), float64(i.BytesRecv), mbps * 1e6 / 8}
		}
	}
	return c
}

// since gives the CPU and network use between two readings, each against its tightest limit.
func (c counters) since(old counters) sample {
	seconds := c.at.Sub(old.at).Seconds()
	s := sample{cpu: share(c.busy-old.busy, c.total-old.total)}
	for dir, g := range c.groups {
		if was, ok := old.groups[dir]; ok {
			s.cpu = max(s.cpu, share(g.seconds-was.seconds, g.cores*seconds))
		}
	}
	for name, l := range c.links {
		if was, ok := old.links[name]; ok {
			s.network = max(s.network, share(max(l.sent-was.sent, l.received-was.received), l.speed*seconds))
		}
	}
	return s
}

// share is zero if the limit is unknown or a counter was reset.
func share(used, limit float64) float64 {
	if limit <= 0 || used <= 0 {
		return 0
	}
	return min(1, used/limit)
}
