// Package sim runs the real engine on a fake clock, among AWS's bad habits, and checks its promises.
// It holds only tests; docs/simulation.md says how to run and read them.
package sim
