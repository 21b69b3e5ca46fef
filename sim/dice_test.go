package sim

import "time"

// dice is a source of chance with no state. Each throw follows from the seed and the names that led to it,
// so it does not depend on which goroutine throws first.
type dice uint64

func (d dice) n(n int64) dice {
	x := uint64(d) + 0x9e3779b97f4a7c15*(uint64(n)+1)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return dice(x ^ x>>31)
}

func (d dice) of(name string) dice {
	for i := range len(name) {
		d = (d ^ dice(name[i])) * 0x100000001b3
	}
	return d.n(0)
}

func (d dice) now() dice { return d.n(time.Now().UnixNano()) }

func (d dice) chance(p float64) bool { return float64(d>>11)/(1<<53) < p }

// between includes both bounds.
func (d dice) between(low, high int) int { return low + int(d%dice(high-low+1)) }

// span counts nanoseconds, so that two events almost never share an instant and time alone orders them.
func (d dice) span(low, high time.Duration) time.Duration {
	return low + time.Duration(d%dice(high-low+1))
}

func pick[T any](d dice, choices ...T) T { return choices[d%dice(len(choices))] }
