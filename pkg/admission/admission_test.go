package admission

import (
	"io/fs"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

func TestDecisions(t *testing.T) {
	// Each letter is one sample; the first is taken as the worker starts.
	samples := map[rune]sample{
		'.': {cpu: 0.2}, '~': {cpu: 0.88}, 'C': {cpu: 0.95}, 'M': {memory: 0.93}, 'N': {network: 1}, 'U': {unreachable: "cannot reach db"},
	}
	for _, c := range []struct {
		name, samples string
		want          []int
		why           string
	}{
		{"load under the limit takes everything", "~~~", []int{16, 16, 16}, ""},
		{"spikes change nothing", ".C.C.U.", []int{16, 16, 16, 16, 16, 16, 16}, ""},
		{"a busy CPU takes fewer, then none", ".CCCCC", []int{16, 16, 4, 2, 1, 0}, "CPU use is 95%"},
		{"a full link takes fewer", ".NN", []int{16, 16, 4}, "network use is 100%"},
		{"full memory takes none at once", ".M", []int{16, 0}, "memory use is 93%"},
		{"a lost network takes none", ".UU", []int{16, 16, 0}, "cannot reach db"},
		{"a worker that starts on a busy machine takes none", "C", []int{0}, "CPU use is 95%"},
		{"slots come back by doubling", "M.......", []int{0, 0, 0, 1, 2, 4, 8, 16}, ""},
		{"recovery names its cause", "M...", []int{0, 0, 0, 1}, "recovering from: memory use is 93%"},
		{"load that hovers at the limit does not flap", ".CC~C~C.C..C", []int{16, 16, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4}, "CPU use is 95%"},
		{"load just under the limit does not starve a worker", "C~~~~~~~~~~~", []int{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1}, "recovering from: CPU use is 95%"},
	} {
		var p policy
		var got []int
		for i, letter := range c.samples {
			if i == 0 {
				p = newPolicy(0.9, samples[letter])
			} else {
				p.observe(samples[letter], 16)
			}
			n, _ := p.admit(16)
			got = append(got, n)
		}
		if _, load := p.admit(16); !slices.Equal(got, c.want) || load.Limited != c.why {
			t.Errorf("%s: got %v and %q, want %v and %q", c.name, got, load.Limited, c.want, c.why)
		}
	}
}

func TestAdmitNeverWaitsAndSamplingEndsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Int32
		g := newGate(Options{}, func() sample {
			if taken.Add(1) == 1 {
				return sample{}
			}
			time.Sleep(probeTimeout)
			return sample{memory: 1}
		})
		for _, want := range []int{8, 8, 0} {
			start := time.Now()
			if n, _ := g.Admit(8); n != want || time.Since(start) > 0 {
				t.Errorf("admitted %d after %s, want %d at once", n, time.Since(start), want)
			}
			time.Sleep(2 * time.Second)
		}
		time.Sleep(2 * restAfter)
		before := taken.Load()
		if time.Sleep(time.Hour); taken.Load() != before {
			t.Error("an unused gate went on sampling")
		}
	})
}

// system reads "path=text" pairs, with paths below /sys/fs/cgroup.
func system(groups string, files ...string) fs.FS {
	root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(groups)}}
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		root["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(content + "\n")}
	}
	return root
}

func TestContainerLimitsCount(t *testing.T) {
	const v1 = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n"
	for _, c := range []struct {
		name, groups, later string
		files               []string
		cpu, memory         float64
	}{
		{"version 2, less the file cache", "0::/\n", "cpu.stat=usage_usec 1450000",
			[]string{"cpu.max=50000 100000", "cpuset.cpus.effective=0-7", "cpu.stat=usage_usec 1000000", "memory.max=1000", "memory.current=990", "memory.stat=inactive_file 200\nactive_file 40"}, 0.9, 0.75},
		{"a parent's limit", "0::/pod/app\n", "pod/cpu.stat=usage_usec 1000000",
			[]string{"pod/cpu.max=200000 100000", "pod/app/cpu.max=max 100000", "pod/memory.max=100", "pod/memory.current=95", "pod/app/memory.max=max", "pod/app/memory.current=10"}, 0.5, 0.95},
		{"a set of cores", "0::/\n", "cpu.stat=usage_usec 3000000", []string{"cpu.max=max 100000", "cpuset.cpus.effective=0-2,8"}, 0.75, 0},
		{"version 1, seen from inside", v1, "cpuacct/cpuacct.usage=250000000",
			[]string{"cpu/cpu.cfs_quota_us=25000", "cpu/cpu.cfs_period_us=100000", "memory/memory.limit_in_bytes=200", "memory/memory.usage_in_bytes=150", "memory/memory.stat=inactive_file 1\ntotal_inactive_file 50"}, 1, 0.5},
		{"version 1 with no limits", v1, "cpuacct/cpuacct.usage=9000000000",
			[]string{"cpu/cpu.cfs_quota_us=-1", "cpu/cpu.cfs_period_us=100000", "memory/memory.limit_in_bytes=9223372036854771712", "memory/memory.usage_in_bytes=150"}, 0, 0},
	} {
		before, after := findCgroups(system(c.groups, c.files...)), findCgroups(system(c.groups, append(c.files, c.later)...))
		got := counters{at: time.Unix(1, 0), groups: after.cpu()}.since(counters{at: time.Unix(0, 0), groups: before.cpu()})
		if math.Abs(got.cpu-c.cpu)+math.Abs(after.memory()-c.memory) > 1e-6 {
			t.Errorf("%s: CPU %v and memory %v, want %v and %v", c.name, got.cpu, after.memory(), c.cpu, c.memory)
		}
	}
}

func TestNetworkUseIsTheBusiestDirectionOfTheBusiestLink(t *testing.T) {
	before := counters{at: time.Unix(0, 0), links: map[string]link{"a": {}, "unknown": {}, "reset": {sent: 900}}}
	after := counters{at: time.Unix(2, 0), links: map[string]link{"a": {50, 150, 100}, "unknown": {1e9, 0, -1}, "reset": {1, 0, 10}, "new": {1e9, 0, 10}}}
	if got := after.since(before).network; got != 0.75 {
		t.Errorf("got %v, want 0.75", got)
	}
}

func TestProbe(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	m := newMeter(fstest.MapFS{}, Options{Probe: server.Addr().String()})
	if s := m.sample(); s.unreachable != "" || s.memory == 0 {
		t.Errorf("with the server up: %+v", s)
	}
	server.Close()
	if s := m.sample(); !strings.HasPrefix(s.unreachable, "cannot reach "+server.Addr().String()) {
		t.Errorf("with the server down: %+v", s)
	}
}

func BenchmarkSample(b *testing.B) {
	g := New(Options{})
	for b.Loop() {
		g.sample()
	}
}
