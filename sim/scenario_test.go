package sim

import (
	"fmt"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// prelude is how long before the first fire the jobs are saved.
const prelude = 20 * time.Second

// scenario is everything that a seed decides in advance.
type scenario struct {
	dice dice
	// Jobs fire from start to end, and faults stop at end.
	start, end         time.Time
	processes, tickers int
	jobs               []*spec
	// meddling is the mean time between a user's changes to a job, and between requests for its runs; zero means none.
	meddling  time.Duration
	poolLimit int
	// killAfter, if set, chooses writes after which their process dies.
	killAfter func(*actor, operation) bool

	skew, latency   time.Duration
	executorTimeout time.Duration
	// visibility is when an unhandled message comes back; zero means never.
	visibility time.Duration
	faults
}

// faults are chances for each operation, message or tick, unless they say otherwise. The zero value is calm.
type faults struct {
	lateTicks, doubledTicks, missingTicks float64
	repeats, delays, partialSends         float64
	indexLag                              float64
	throttling, stalls                    float64
	lostAnswers, resends, crashes         float64
	longestLag                            time.Duration
	// kills is the number of crashes at random times.
	kills int
	// pollers is how many invocations a queue starts with; zero means any number.
	pollers  int
	cutLoops bool
	// Nothing runs in a blackout, and the table refuses nine requests in ten in a brownout.
	blackout, brownout period
}

func (f faults) calm() bool { return f == faults{} }

// flakyStore reports whether a living process can fail to record what it does.
func (f faults) flakyStore() bool {
	return f.throttling+f.stalls+f.lostAnswers > 0 || f.brownout != period{}
}

func scenarioOf(seed int) scenario {
	d := dice(seed).of("scenario")
	s := scenario{
		dice: d, processes: d.of("processes").between(2, 3), tickers: 1, poolLimit: d.of("pool").between(1, 2),
		meddling: pick(d.of("meddling"), 0, 25*time.Second, 60*time.Second, 60*time.Second),
		skew:     pick(d.of("skew"), 0, maxSkew, maxSkew), latency: 10 * time.Millisecond,
		executorTimeout: 15 * time.Minute, visibility: pick(d.of("visibility"), 0, 0, 2*time.Minute),
	}
	// Some seeds cross midnight, and so two days' reports.
	s.start = time.Date(2027, 1, 4, 23, 40, 0, 0, time.UTC).Add(d.of("start").span(0, 20*time.Minute)).Truncate(time.Second)
	length := pick[time.Duration](d.of("length"), 1, 2, 2, 3, 6) * time.Minute
	s.end = s.start.Add(length)
	if !d.of("calm").chance(0.1) {
		s.addFaults(d.of("faults"), length)
	}
	s.addJobs(d.of("jobs"), length)
	return s
}

func (s *scenario) addFaults(d dice, length time.Duration) {
	// Each fault is off in many seeds, since one can hide another.
	on := func(name string) bool { return d.of(name).chance(0.35) }
	rate := func(name string, rates ...float64) float64 {
		if !on(name) {
			return 0
		}
		return pick(d.of(name).n(1), rates...)
	}
	s.faults = faults{
		lateTicks: rate("late", 1), doubledTicks: rate("doubled", 0.5), missingTicks: rate("missing", 0.2, 0.8),
		repeats: rate("repeats", 0.1, 0.6), delays: rate("delays", 0.05, 0.4), partialSends: rate("partial", 0.02, 0.2),
		indexLag: rate("lag", 0.3, 1), longestLag: pick(d.of("longest lag"), time.Second, 10*time.Second, 90*time.Second),
		throttling: rate("throttling", 0.003, 0.05), stalls: rate("stalls", 0.001, 0.01),
		lostAnswers: rate("lost", 0.01, 0.1), resends: rate("resends", 0.02, 0.2), crashes: rate("crashes", 0.002, 0.015),
		cutLoops: on("loops"),
	}
	s.latency = pick(d.of("latency"), 10*time.Millisecond, 40*time.Millisecond, 200*time.Millisecond)
	if on("kills") {
		s.kills = d.of("kills").n(1).between(1, 6)
	}
	if on("pollers") {
		s.pollers = d.of("pollers").n(1).between(2, 5)
	}
	if on("deadline") {
		s.executorTimeout = 40 * time.Second
	}
	from := s.start.Add(d.of("from").span(0, length))
	switch d.of("outage").between(1, 10) {
	case 1:
		s.blackout = period{from, from.Add(pick(d.of("blackout"), 30*time.Second, 4*time.Minute, 4*time.Minute, 30*time.Minute))}
		s.end = s.end.Add(s.blackout.to.Sub(from))
	case 2:
		s.brownout = period{from, from.Add(d.of("brownout").span(5*time.Second, 90*time.Second))}
	}
}

func (s *scenario) addJobs(d dice, length time.Duration) {
	for i := range d.between(1, 3) {
		sp := &spec{name: fmt.Sprint("job", i), group: "a", shortest: max(int(length/time.Second)/30, 1)}
		if s.blackout.to.Sub(s.blackout.from) > 10*time.Minute {
			sp.shortest = 12
		}
		if i == 2 {
			sp.group = "b"
		}
		sp.roll(d.n(int64(i)), s)
		s.jobs = append(s.jobs, sp)
	}
	if !d.of("chain").chance(0.3) {
		return
	}
	child := &spec{name: "child", group: "a"}
	switch first, shape := s.jobs[0], d.of("shape").between(1, 3); {
	case shape == 1:
		child.chain.AfterFailure = []string{first.name}
	case shape == 2 && len(s.jobs) > 1:
		child.chain.After = []string{first.name, s.jobs[1].name}
		first.kind = cron // parents that can never meet are refused
		s.jobs[1].kind, s.jobs[1].period, s.jobs[1].offset = first.kind, first.period, first.offset
	default:
		child.chain.After = []string{first.name}
	}
	for _, sp := range s.jobs {
		sp.linked = sp.group == "a"
	}
	child.linked = true
	child.roll(d.of("child"), s)
	s.jobs = append(s.jobs, child)
}

type kind uint8

const (
	manual kind = iota
	cron
	rate
	delay
)

// spec is a definition in the oracle's terms.
type spec struct {
	name, group string
	// edition tells a job's definitions apart. Calls carry it in their body.
	edition int
	kind    kind
	// period, offset and shortest, the least period, are in seconds.
	period, offset, shortest int
	habit                    habit
	policy                   job.Policy
	chain                    job.Chain
	// linked jobs are part of a chain, and are never deleted.
	linked bool
}

func (sp *spec) ref() job.Ref { return job.Ref{Group: sp.group, Name: sp.name} }

func (sp *spec) label() string { return fmt.Sprint("edition ", sp.edition) }

func seconds(n int) job.Duration { return job.Duration(time.Duration(n) * time.Second) }

func (sp *spec) roll(d dice, s *scenario) {
	sp.rollTiming(d)
	sp.rollPolicy(d, s)
}

func (sp *spec) rollTiming(d dice) {
	if sp.shortest == 0 {
		return
	}
	sp.kind = pick(d.of("kind"), cron, cron, cron, rate, rate, delay, delay, manual)
	periods := []int{2, 3, 4, 5, 6, 10, 12, 15, 20, 30}
	for periods[0] < sp.shortest {
		periods = periods[1:]
	}
	sp.period = pick(d.of("period"), periods...)
	sp.offset = d.of("offset").between(0, sp.period-1) * d.of("aligned").between(0, 1)
}

func (sp *spec) rollPolicy(d dice, s *scenario) {
	sp.habit = pick(d.of("habit"), quick, quick, quick, slow, slow, flaky, failing, hanging, async)
	sp.policy = job.Policy{
		Timeout: seconds(pick(d.of("timeout"), 3, 8, 18)), Retries: new(d.of("retries").between(0, 2)),
		Backoff: seconds(pick(d.of("backoff"), 1, 2, 5)), MaxBackoff: seconds(8),
		Overlap:     pick(d.of("overlap"), job.OverlapSkip, job.OverlapSkip, job.OverlapQueue, job.OverlapReplace, job.OverlapAllow),
		CatchUp:     pick(d.of("catch-up"), job.CatchUpOnce, job.CatchUpSkip, job.CatchUpAll),
		MaxLateness: seconds(pick(d.of("lateness"), 0, 0, 0, 0, 3, 20)),
	}
	if sp.habit == async {
		sp.policy.Async = &job.Async{Heartbeat: seconds(6), Timeout: seconds(pick(d.of("async"), 0, 10))}
	}
	if d.of("pool").chance(0.2) {
		sp.policy.Pool = &job.Pool{Name: "pool", Limit: s.poolLimit}
	}
}

func (sp *spec) definition(s *scenario) job.Definition {
	d := job.Definition{
		Name: sp.name, Group: sp.group, Policy: sp.policy, Chain: sp.chain,
		Target: job.Target{HTTP: &job.HTTP{URL: string(sp.habit), Body: sp.label()}},
	}
	switch sp.kind {
	case cron:
		d.Timing = job.Timing{Schedule: fmt.Sprintf("%d/%d * * * * ?", sp.offset, sp.period), StartAt: s.start, EndAt: s.end}
	case rate:
		d.Timing = job.Timing{Schedule: fmt.Sprintf("@every %ds", sp.period), StartAt: s.start.Add(seconds(sp.offset).Std()), EndAt: s.end}
	case delay:
		d.Timing = job.Timing{Schedule: fmt.Sprintf("@delay %ds", sp.period), StartAt: s.start, EndAt: s.end}
	}
	return d
}

// firesAt is the oracle's own calendar. A fixed delay has none.
func (sp *spec) firesAt(t time.Time, s *scenario) bool {
	if t.Before(s.start) || t.After(s.end) {
		return false
	}
	switch sp.kind {
	case cron:
		return int(t.Unix()%60)%sp.period == sp.offset
	case rate:
		return int(t.Unix()-s.start.Unix())%sp.period == sp.offset
	}
	return false
}
