package sim

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

type promise string

const (
	accountedFor promise = "every fire is accounted for, once"
	justified    promise = "a run that does not happen has a true reason"
	neverEarly   promise = "never early"
	onTime       promise = "on time when nothing is wrong"
	oneCall      promise = "one call per attempt"
	noOverlap    promise = "overlap rules and limits hold"
	everyRunEnds promise = "every run ends"
	staysFinal   promise = "a final state is never undone"
	notLost      promise = "a healthy attempt is never lost"
	changesHold  promise = "changes take hold within two seconds"
	acknowledged promise = "acknowledged means stored"
	reportsAgree promise = "reports equal a recount"
	chainedOnce  promise = "a chained run happens once"
)

// skewed is the most by which two clocks differ.
const skewed = 2 * maxSkew

// sighting is what the observer has seen of a stored run, in true time.
type sighting struct {
	last        job.Run
	born, ended time.Time
	// attemptsEnded is when each attempt got its outcome.
	attemptsEnded []time.Time
}

// observe looks at a run that was just written. The caller holds the lock.
func (w *world) observe(id job.RunID) {
	run, err := w.observer.Run(context.Background(), id)
	if err != nil {
		w.breach(acknowledged, "run %s was stored and cannot be read: %v", id, err)
		return
	}
	w.logf("%s is %s %s, attempts %d", id, run.State, run.Reason, len(run.Attempts))
	s := w.sightings[id]
	if s == nil {
		s = &sighting{born: time.Now()}
		w.sightings[id] = s
	}
	if was := s.last; !s.ended.IsZero() && (was.State != run.State || was.Reason != run.Reason || len(was.Attempts) != len(run.Attempts)) {
		w.breach(staysFinal, "run %s went from %s to %s", id, was.State, run.State)
	}
	if n := len(s.attemptsEnded); n > len(run.Attempts) || !slices.Equal(s.last.Attempts[:n], run.Attempts[:n]) {
		w.breach(staysFinal, "an ended attempt of %s was rewritten", id)
		s.attemptsEnded = nil
	}
	for n := len(s.attemptsEnded); n < len(run.Attempts) && run.Attempts[n].Outcome != ""; n++ {
		s.attemptsEnded = append(s.attemptsEnded, time.Now())
	}
	if s.last = run; run.State.Final() && s.ended.IsZero() {
		s.ended = time.Now()
	}
}

// record is a run with all that the oracle knows of it.
type record struct {
	job.Run
	*sighting
	life  *life
	spec  *spec
	calls []*call
}

// oracle judges a world that has settled.
type oracle struct {
	*world
	// runs are in order of planned time.
	runs  []*record
	byID  map[job.RunID]*record
	byJob map[job.ID][]*record
}

func (w *world) judge() {
	o := oracle{world: w, byID: map[job.RunID]*record{}, byJob: map[job.ID][]*record{}}
	o.readLog()
	slices.SortFunc(o.beats, time.Time.Compare)
	o.checkCalls()
	for _, id := range slices.Sorted(maps.Keys(o.lives)) {
		l := o.lives[id]
		o.checkFires(l)
		o.checkDelays(l)
		o.checkCatchUp(l)
		o.checkChain(l)
		o.checkStored(l)
	}
	for _, r := range o.runs {
		o.checkEnding(r)
		o.checkAttempts(r)
		o.checkOrigin(r)
		o.count[strings.TrimSpace("runs "+string(r.State)+" "+string(r.Reason))]++
		o.count["runs from "+string(r.Origin)]++
		o.digest += o.dice.of(string(r.ID)).of(string(r.State)).n(r.EndedAt.UnixMilli())
	}
	o.checkLimits()
	for _, r := range o.requests {
		o.checkRequest(r)
	}
	o.checkReports()
}

// readLog lists all runs as a user would, and matches them with what was seen being stored.
func (o *oracle) readLog() {
	for q := (engine.RunQuery{Scope: everything, Limit: engine.MaxPage}); ; {
		page, err := o.observer.Runs(context.Background(), q)
		if err != nil {
			o.breach(accountedFor, "the runs cannot be listed: %v", err)
		}
		for _, run := range page.Items {
			o.enter(run)
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			break
		}
	}
	for _, id := range slices.Sorted(maps.Keys(o.sightings)) {
		if o.byID[id] == nil {
			o.breach(accountedFor, "run %s is stored but not listed", id)
			o.enter(o.sightings[id].last)
		}
	}
	slices.SortFunc(o.runs, func(a, b *record) int { return cmp.Or(a.PlannedAt.Compare(b.PlannedAt), cmp.Compare(a.ID, b.ID)) })
	for _, r := range o.runs {
		o.byJob[r.JobID] = append(o.byJob[r.JobID], r)
	}
}

func (o *oracle) enter(run job.Run) {
	r := &record{Run: run, sighting: cmp.Or(o.sightings[run.ID], &sighting{}), life: o.lives[run.JobID]}
	if r.life != nil {
		r.spec = r.life.specs[run.Revision]
	}
	switch {
	case o.byID[run.ID] != nil:
		o.breach(accountedFor, "run %s is listed twice", run.ID)
	case r.spec == nil:
		o.breach(changesHold, "run %s follows revision %d, which nobody saved", run.ID, run.Revision)
	default:
		o.byID[run.ID], o.runs = r, append(o.runs, r)
	}
}

// checkStored compares a job with the last change that was acknowledged.
func (o *oracle) checkStored(l *life) {
	last := l.states[len(l.states)-1]
	got, err := o.observer.Job(context.Background(), last.ref())
	want := last.definition(&o.scenario).WithDefaults()
	want.Paused = last.paused
	if exists := err == nil && got.ID == l.id; exists == last.deleted || exists && !reflect.DeepEqual(got.Definition, want) {
		o.breach(acknowledged, "job %d is not as it was last saved: %+v, %v", l.id, got.Definition, err)
	}
}

func (o *oracle) checkReports() {
	type cell struct{ day, group string }
	want, got := map[cell]job.Counts{}, map[cell]job.Counts{}
	for _, r := range o.runs {
		key := cell{r.PlannedAt.Format(time.DateOnly), r.Group}
		counts := want[key]
		counts.Count(r.State, max(r.Fires, 1))
		want[key] = counts
	}
	days, err := o.observer.Report(context.Background(), everything, o.start.AddDate(0, 0, -1), time.Now())
	for _, day := range days {
		for group, counts := range day.Groups {
			got[cell{day.Day, group}] = counts
		}
	}
	if err != nil || !maps.Equal(got, want) {
		o.breach(reportsAgree, "the reports say %v, and the log %v (error: %v)", got, want, err)
	}
}
