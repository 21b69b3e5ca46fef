package admission

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	cgroupV2       = "sys/fs/cgroup"
	cgroupV1Memory = cgroupV2 + "/memory"
)

// cgroups are the process's control groups and their ancestors, any of which may hold the limit.
// In a container only the top one may be visible, and it is then the container's own.
type cgroups struct {
	root                fs.FS
	v2, v1Memory, v1CPU []string
}

// groupCPU is a group's CPU time so far, and the cores that it may use.
type groupCPU struct{ seconds, cores float64 }

func findCgroups(root fs.FS) cgroups {
	c := cgroups{root: root}
	for line := range strings.Lines(text(root, "proc/self/cgroup")) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, dir, _ := strings.Cut(line, ":")
		switch names := strings.Split(controllers, ","); {
		case controllers == "":
			c.v2 = lineage(dir)
		case slices.Contains(names, "memory"):
			c.v1Memory = lineage(dir)
		case slices.Contains(names, "cpu"):
			c.v1CPU = lineage(dir)
		}
	}
	return c
}

func lineage(dir string) []string {
	dirs := []string{"/"}
	for dir = path.Clean("/" + dir); dir != "/"; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

// memory is the fullest group's share. The file cache is left out: the kernel gives it up on demand, and not before.
func (c cgroups) memory() (fullest float64) {
	measure := func(dir, usage, limit, prefix string) {
		stat := text(c.root, dir, "memory.stat")
		used := number(text(c.root, dir, usage)) - field(stat, prefix+"active_file") - field(stat, prefix+"inactive_file")
		fullest = max(fullest, share(used, number(text(c.root, dir, limit))))
	}
	for _, dir := range c.v2 {
		measure(cgroupV2+dir, "memory.current", "memory.max", "")
	}
	for _, dir := range c.v1Memory {
		measure(cgroupV1Memory+dir, "memory.usage_in_bytes", "memory.limit_in_bytes", "total_")
	}
	return fullest
}

func (c cgroups) cpu() map[string]groupCPU {
	groups := map[string]groupCPU{}
	add := func(dir string, seconds float64, quota, period, cpuset string) {
		cores := countCPUs(cpuset)
		if q, p := number(quota), number(period); q > 0 && p > 0 && (cores == 0 || q/p < cores) {
			cores = q / p
		}
		if cores > 0 {
			groups[dir] = groupCPU{seconds, cores}
		}
	}
	for _, dir := range c.v2 {
		read := func(file string) string { return text(c.root, cgroupV2, dir, file) }
		quota, period, _ := strings.Cut(read("cpu.max"), " ")
		add(dir, field(read("cpu.stat"), "usage_usec")/1e6, quota, period, read("cpuset.cpus.effective"))
	}
	for _, dir := range c.v1CPU {
		read := func(controller, file string) string {
			return text(c.root, cgroupV2, controller, dir, controller+"."+file)
		}
		add(dir, number(read("cpuacct", "usage"))/1e9, read("cpu", "cfs_quota_us"), read("cpu", "cfs_period_us"), read("cpuset", "cpus"))
	}
	return groups
}

// countCPUs counts a list such as "0-3,8".
func countCPUs(list string) (count float64) {
	for part := range strings.SplitSeq(list, ",") {
		if low, high, ok := strings.Cut(part, "-"); ok {
			count += number(high) - number(low) + 1
		} else if part != "" {
			count++
		}
	}
	return count
}

// text is empty for a file that this system lacks.
func text(root fs.FS, elements ...string) string {
	data, _ := fs.ReadFile(root, path.Join(elements...))
	return strings.TrimSpace(string(data))
}

// number is zero for "max", which stands for no limit.
func number(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64)
	return n
}

// field finds a number among lines of "name value".
func field(lines, name string) float64 {
	for line := range strings.Lines(lines) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return number(strings.TrimSpace(value))
		}
	}
	return 0
}
