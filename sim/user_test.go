package sim

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var everything = engine.Scope{All: true}

// life is a job from its creation to its deletion, as its user was told.
type life struct {
	id     job.ID
	states []state
	// specs gives the definition that each revision stored.
	specs map[int]*spec
}

// state is what a change made of a job. The change took hold at some time in its period.
type state struct {
	*spec
	period
	paused, deleted bool
}

func (s state) off() bool { return s.paused || s.deleted }

type verb string

const (
	runNow   verb = "run now"
	cancel   verb = "cancel"
	retry    verb = "retry"
	backfill verb = "backfill"
)

// request is something that a user asked of a job's runs, with the answer.
type request struct {
	verb verb
	period
	ref     job.Ref
	key     string
	subject job.RunID
	refused bool
	run     job.Run

	asked    engine.BackfillRequest
	backfill job.Backfill
	// withdrawn is set if the user went on to cancel the backfill.
	withdrawn bool
}

func isKind(err error, kind problem.Kind) bool {
	faults := problem.All(err)
	return len(faults) > 0 && faults[0].Kind == kind
}

// request calls the API until it answers, as a client does.
func (w *world) request(d dice, do func(*actor) error) (err error) {
	for w.ctx.Err() == nil {
		w.awaitPower(d)
		answered := w.invoke("api", d.now(), apiTimeout, func(a *actor) { err = do(a) })
		if answered && (err == nil || problem.All(err) != nil && !isKind(err, problem.TooMany)) {
			return err
		}
		time.Sleep(d.now().span(100*time.Millisecond, 3*time.Second))
	}
	return w.ctx.Err()
}

func (w *world) awaitPower(d dice) {
	if w.blackout.holds(time.Now()) {
		time.Sleep(time.Until(w.blackout.to) + d.span(0, 20*time.Second))
	}
}

// play has users create the jobs and meddle with them, and returns when all have had their answers.
func (w *world) play() {
	var parents, all, users sync.WaitGroup
	all.Add(len(w.jobs))
	for _, sp := range w.jobs {
		if sp.chain.After != nil || sp.chain.AfterFailure != nil {
			parents.Wait()
		}
		d := w.dice.of(sp.name)
		parents.Add(1)
		users.Go(func() {
			o := owner{world: w, dice: d.of("owner")}
			o.change("create", state{spec: sp})
			parents.Done()
			all.Done()
			if all.Wait(); o.life == nil {
				return // it took so long that the schedule had ended
			}
			users.Go(func() { w.meddle(d.of("operator"), func(d dice) { w.operate(sp.ref(), d) }) })
			w.meddle(o.dice, o.act)
		})
	}
	users.Wait()
}

// meddle acts now and then until the end, often soon after the last time, while its effects are under way.
func (w *world) meddle(d dice, act func(dice)) {
	for w.meddling > 0 {
		time.Sleep(d.now().span(0, pick(d.now().of("gap"), 3*time.Second, 2*w.meddling, 4*w.meddling)))
		if w.awaitPower(d); time.Now().After(w.end) {
			return
		}
		act(d.now())
	}
}

// owner is the one user who changes a job.
type owner struct {
	*world
	dice    dice
	life    *life
	current state
}

func (o *owner) act(d dice) {
	next, sp := o.current, *o.current.spec
	sp.edition++
	switch n := d.between(1, 10); {
	case next.deleted:
		o.change("create", state{spec: &sp})
	case next.paused && n <= 7:
		next.paused = false
		o.change("resume", next)
	case n <= 2:
		next.paused = true
		o.change("pause", next)
	case n == 3 && !sp.linked:
		next.deleted = true
		o.change("delete", next)
	case n == 4:
		o.change("save again", next)
	default:
		if d.of("timing").chance(0.6) {
			sp.rollTiming(d)
		}
		if d.of("policy").chance(0.5) {
			sp.rollPolicy(d, &o.scenario)
		}
		next.spec = &sp
		o.change("edit", next)
	}
}

func (o *owner) change(what string, next state) {
	next.from = time.Now()
	var saved job.Saved
	err := o.request(o.dice, func(a *actor) (err error) {
		switch ctx := a.context(); what {
		case "pause":
			_, err = a.Pause(ctx, next.ref())
		case "resume":
			_, err = a.Resume(ctx, next.ref())
		case "delete":
			if err = a.Delete(ctx, next.ref()); isKind(err, problem.NotFound) {
				err = nil // an earlier try did it
			}
		default:
			d := next.definition(&o.scenario)
			d.Paused = next.paused
			saved, err = a.Save(ctx, d, engine.SaveOptions{})
		}
		return err
	})
	next.to = time.Now()

	o.mu.Lock()
	defer o.mu.Unlock()
	o.logf("%s %s, asked at %s: %v: %s", what, next.name, clock(next.from), err, next.spec)
	o.count[what]++
	switch {
	case err != nil:
		// The only fair refusal is of a schedule, or of parents, with no fire left.
		if faults := problem.All(err); len(faults) == 0 || !slices.Contains([]problem.Code{"schedule.ended", "chain.never_meets"}, faults[0].Code) {
			o.breach(acknowledged, "%s %s was refused: %v", what, next.name, err)
		}
		return
	case what == "save again":
		if saved.Change != job.Unchanged {
			o.breach(changesHold, "saving %s unchanged made it %s", next.name, saved.Change)
		}
		return
	case what == "create":
		if o.lives[saved.Job.ID] != nil {
			o.breach(accountedFor, "job ID %d was used twice", saved.Job.ID)
		}
		o.life = &life{id: saved.Job.ID, specs: map[int]*spec{}}
		o.lives[o.life.id] = o.life
		fallthrough
	case what == "edit":
		o.life.specs[saved.Job.Revision] = next.spec
	}
	o.life.states, o.current = append(o.life.states, next), next
}

// operate asks for a run, or cancels or retries a recent one.
func (w *world) operate(ref job.Ref, d dice) {
	r := &request{verb: pick(d, runNow, runNow, cancel, cancel, retry, backfill), ref: ref, key: fmt.Sprint(uint64(d))}
	if r.verb == cancel || r.verb == retry {
		page, _ := w.observer.Runs(w.ctx, engine.RunQuery{Scope: everything, Job: ref, Limit: 4}) // a deleted job has none
		runs := slices.DeleteFunc(page.Items, func(run job.Run) bool { return run.State.Final() == (r.verb == cancel) })
		if len(runs) == 0 {
			return
		}
		r.subject = pick(d.of("subject"), runs...).ID
	}
	r.from = time.Now()
	to := r.from.Add(-d.of("to").span(time.Second, time.Minute))
	r.asked = engine.BackfillRequest{From: to.Add(-20 * time.Second), To: to, AtOnce: pick(d.of("width"), 1, 1, 2), Rerun: d.of("rerun").chance(0.7), Key: r.key}
	err := w.request(d, func(a *actor) (err error) {
		switch ctx := a.context(); r.verb {
		case runNow:
			r.run, err = a.RunNow(ctx, ref, engine.RunRequest{Key: r.key, Params: &r.key})
		case cancel:
			r.run, err = a.Cancel(ctx, r.subject)
		case retry:
			r.run, err = a.Retry(ctx, r.subject)
		case backfill:
			r.backfill, err = a.Backfill(ctx, ref, r.asked)
		}
		return err
	})
	r.to, r.refused = time.Now(), err != nil
	if r.withdrawn = r.backfill.ID != "" && d.of("withdraw").chance(0.2); r.withdrawn {
		_ = w.request(d, func(a *actor) error { return a.CancelBackfill(a.context(), ref, r.backfill.ID) }) // the job may be gone
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logf("%s %s %s, asked at %s: %s%s %v", r.verb, ref.Name, r.subject, clock(r.from), r.run.ID, r.backfill.ID, err)
	w.count[string(r.verb)]++
	w.requests = append(w.requests, r)
}

func (sp *spec) String() string {
	p := sp.policy
	return fmt.Sprintf("%s, %s %d+%d, %s, overlap %s, catch-up %s, timeout %s, retries %d, backoff %s, lateness %s, pool %v, async %v, chain %v",
		sp.label(), [...]string{"manual", "cron", "rate", "delay"}[sp.kind], sp.period, sp.offset, sp.habit,
		p.Overlap, p.CatchUp, p.Timeout, *p.Retries, p.Backoff, p.MaxLateness, p.Pool, p.Async, sp.chain)
}
