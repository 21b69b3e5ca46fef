//go:build crash

package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	// takeHold is how soon a change must govern the fires.
	takeHold = 2 * time.Second
	retries  = 2
)

// scheduled is a job that is due in the Unix seconds that leave phase when divided by period.
// That arithmetic shares no code, and so no fault, with the scheduler.
type scheduled struct {
	name          string
	period, phase int64
	does          behaviour
	overlap       job.Overlap
}

func (j scheduled) dueAt(second int64) bool { return second%j.period == j.phase }

// span is the Unix seconds [from, to).
type span struct{ from, to int64 }

// plan is the scheduled jobs, and when they were on.
type plan struct {
	jobs []scheduled
	// They must fire in certain. The rest of possible is while they were being saved.
	certain, possible span
}

// due returns the seconds in which a job must fire.
func (p plan) due(j scheduled) (seconds []int64) {
	for second := p.certain.from; second < p.certain.to; second++ {
		if j.dueAt(second) {
			seconds = append(seconds, second)
		}
	}
	return seconds
}

func (p plan) fires() (n int) {
	for _, j := range p.jobs {
		n += len(p.due(j))
	}
	return n
}

// mixedLoad returns jobs that fire about rate times a second, with every overlap rule on every kind of target.
func mixedLoad(rate int) (jobs []scheduled) {
	const period = 5
	rules := []job.Overlap{job.OverlapSkip, job.OverlapQueue, job.OverlapReplace, job.OverlapAllow}
	targets := append(slices.Repeat([]behaviour{quick}, 18), slow, flaky, broken)
	for i := range rate * period {
		jobs = append(jobs, scheduled{fmt.Sprint("load-", i), period, int64(i % period), targets[i%len(targets)], rules[i%len(rules)]})
	}
	// Each fire of these meets the run before it. A queue would only grow, and take as long to drain.
	for _, rule := range []job.Overlap{job.OverlapSkip, job.OverlapReplace, job.OverlapAllow} {
		jobs = append(jobs, scheduled{"crowded-" + string(rule), 1, 0, slow, rule})
	}
	return jobs
}

func (s *site) definition(name string, does behaviour, overlap job.Overlap) job.Definition {
	return job.Definition{
		Name:   name,
		Target: job.Target{HTTP: &job.HTTP{URL: s.receiver.url + string(does)}},
		// Catching up on all fires leaves no excuse for a missed one, however long the machine stalls.
		Policy: job.Policy{Overlap: overlap, CatchUp: job.CatchUpAll, Timeout: job.Duration(10 * time.Minute),
			Retries: new(retries), Backoff: job.Duration(time.Second), MaxBackoff: job.Duration(time.Second)},
	}
}

// save applies the plan's jobs, with or without their schedules, and returns the seconds in which either may hold.
func (s *site) save(on bool) span {
	s.Helper()
	began := time.Now()
	for batch := range slices.Chunk(s.plan.jobs, 250) {
		defs := make([]job.Definition, len(batch))
		for i, j := range batch {
			if defs[i] = s.definition(j.name, j.does, j.overlap); on {
				defs[i].Schedule = fmt.Sprintf("%d/%d * * * * ?", j.phase, j.period)
			}
		}
		_, err := s.api().Apply(s.Context(), defs, false)
		s.check(err)
	}
	return span{began.Unix(), time.Now().Add(takeHold).Unix() + 1}
}

func (s *site) startLoad(jobs []scheduled) {
	s.Helper()
	s.plan.jobs = jobs
	saving := s.save(true)
	s.plan.possible.from, s.plan.certain.from = saving.from, saving.to
	s.awaitFiring()
}

// stopLoad takes the schedules away. Unlike a pause, that leaves the fires still owed to be run.
func (s *site) stopLoad() {
	s.Helper()
	saving := s.save(false)
	s.plan.certain.to, s.plan.possible.to = saving.from, saving.to
}

// awaitFiring waits until fires planned from now on are being called.
func (s *site) awaitFiring() {
	s.Helper()
	from := time.Now().Add(takeHold)
	s.await("scheduled calls", func() bool {
		return slices.ContainsFunc(s.receiver.calls(), func(c call) bool {
			return c.planned.After(from) && slices.ContainsFunc(s.plan.jobs, func(j scheduled) bool { return j.name == c.job })
		})
	})
}

// byHand is the job that the writer runs. It has no schedule.
const byHand = "by-hand"

// acks is what the API acknowledged to the writer. Read the maps once that has stopped.
type acks struct {
	// jobs holds the last revision of each job, which is also its description.
	jobs map[string]int
	// runs holds the params of each run.
	runs map[job.RunID]string
	// rounds counts those in which every write was acknowledged.
	rounds atomic.Int64
	// refusal is the latest error that a server answered with.
	refusal atomic.Pointer[client.StatusError]
}

// startWriter keeps saving jobs and running them by hand, on whichever server is up, until stop is called.
func (s *site) startWriter() (stop func()) {
	s.Helper()
	s.acks.jobs, s.acks.runs = map[string]int{}, map[job.RunID]string{}
	_, err := s.api().CreateJob(s.Context(), s.definition(byHand, quick, job.OverlapAllow))
	s.check(err)
	ctx, cancel := context.WithCancel(s.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for round := 0; ctx.Err() == nil; round++ {
			err := s.write(s.current.Load(), round)
			if refusal, ok := errors.AsType[*client.StatusError](err); ok {
				s.acks.refusal.Store(refusal)
			} else if err == nil {
				s.acks.rounds.Add(1)
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
	stop = func() { cancel(); writing.Wait() }
	s.Cleanup(stop)
	return stop
}

// write creates a job, edits it, and runs it and byHand. A new job each round keeps a later write from hiding a lost one.
func (s *site) write(p *server, round int) error {
	d := s.definition(fmt.Sprint("saved-", round), quick, job.OverlapSkip)
	for revision := 1; revision <= 2; revision++ {
		d.Description = strconv.Itoa(revision)
		if _, err := p.client.PutJob(p.life, d, 0); err != nil {
			return err
		}
		s.acks.jobs[d.Name] = revision
	}
	for _, name := range []string{d.Name, byHand} {
		params := fmt.Sprint(name, " in round ", round)
		run, err := p.client.RunNow(p.life, job.Ref{Name: name}, client.RunOptions{Params: &params})
		if err != nil {
			return err
		}
		s.acks.runs[run.ID] = params
	}
	return nil
}

func (s *site) awaitWrites() {
	s.Helper()
	before := s.acks.rounds.Load()
	s.await("the API to take writes", func() bool { return s.acks.rounds.Load() > before+1 })
}
