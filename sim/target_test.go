package sim

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// habit is how a job's target behaves.
type habit string

const (
	quick   habit = "quick"
	slow    habit = "slow"
	flaky   habit = "flaky"
	failing habit = "failing"
	hanging habit = "hanging"
	async   habit = "async"
)

const heartbeatGap = 3 * time.Second

// call is a call as its target saw it.
type call struct {
	job.Call
	period
	by *actor
	// outcome is the target's answer; cut is set if the caller hung up first.
	outcome  job.Outcome
	accepted bool
	cut      bool
	// heard is when the last acknowledged heartbeat was sent, and report is an acknowledged result.
	heard  time.Time
	report *job.Report
}

type targets struct{ *world }

func (targets) Check(context.Context, job.Definition) error { return nil }

func (t targets) Call(ctx context.Context, jc job.Call) job.Outcome {
	a := actorOf(ctx)
	if a.dead() {
		return job.Outcome{Error: errDead.Error()}
	}
	c := &call{Call: jc, period: period{from: time.Now()}, by: a}
	d := t.dice.of(string(c.Run)).n(int64(c.Attempt))
	length, outcome := habit(c.Job.HTTP.URL).answer(d)
	t.mu.Lock()
	c.accepted, t.calls = outcome.Accepted, append(t.calls, c)
	t.logf("process %d calls %s, attempt %d", a.number, c.Run, c.Attempt)
	if outcome.Accepted {
		t.stir(1)
		t.after(d.of("work").span(0, length+50*time.Millisecond), func() { t.work(c, d.of("work")) })
	}
	t.mu.Unlock()

	if c.cut = !sleep(ctx, length); c.cut {
		outcome = job.Outcome{Error: "hung up"}
	}
	c.to, c.outcome = time.Now(), outcome
	return outcome
}

func (h habit) answer(d dice) (time.Duration, job.Outcome) {
	length, ok := d.span(time.Millisecond, 200*time.Millisecond), job.Outcome{OK: true, Status: 200}
	switch {
	case h == slow:
		return d.span(600*time.Millisecond, pick(d.of("length"), 3*time.Second, 17*time.Second)), ok
	case h == failing, h == flaky && d.of("fails").chance(0.5):
		return length, job.Outcome{Status: 500, Error: "boom", Permanent: d.of("permanent").chance(0.1)}
	case h == hanging && d.of("hangs").chance(0.5):
		return time.Hour, ok
	case h == async:
		ok.Accepted = d.of("accepts").chance(0.9)
	}
	return length, ok
}

// work is a target going on with what it accepted. It may report before the call returns, or fall silent.
func (w *world) work(c *call, d dice) {
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stir(-1)
	}()
	for range d.of("beats").between(0, 4) {
		sent := time.Now()
		err := w.request(d, func(a *actor) error { return a.Heartbeat(a.context(), c.Token) })
		if w.refused(c, err) {
			return
		}
		c.heard = sent
		time.Sleep(heartbeatGap)
	}
	if d.of("silent").chance(0.15) {
		return
	}
	report := job.Report{OK: d.of("result").chance(0.7)}
	if !w.refused(c, w.request(d, func(a *actor) error { return a.Complete(a.context(), c.Token, report) })) {
		c.report = &report
	}
}

func (w *world) refused(c *call, err error) bool {
	if isKind(err, problem.Unauthenticated) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.breach(acknowledged, "the token of %s, attempt %d, was not recognised", c.Run, c.Attempt)
	}
	return err != nil
}
