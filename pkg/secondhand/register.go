package secondhand

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const registerEvery = 2 * time.Second

var errJobTwice = problem.Template{Code: "job.declared_twice", Message: "the job {job} is declared twice", Fix: "give one of them a Name"}

// Jobs returns the declared jobs as they are to be saved, or what is wrong with them or the handlers. It makes no request.
func (w *Worker) Jobs() ([]job.Definition, error) {
	if err := w.check(); err != nil {
		return nil, err
	}
	var (
		defs   []job.Definition
		faults problem.List
		seen   = map[string]bool{}
	)
	for _, d := range w.declared {
		d, wrong := w.complete(d)
		if seen[d.Name] {
			wrong = append(wrong, errJobTwice.At("name", problem.Args{"job": d.Name}))
		}
		seen[d.Name] = true
		defs, faults = append(defs, d), append(faults, wrong.Under(d.Name)...)
	}
	return defs, faults.Err()
}

// complete adds to a job what its handler implies, and checks the two against each other.
func (w *Worker) complete(d job.Definition) (job.Definition, problem.List) {
	task := d.Worker.Task
	h, known := w.handlers[task]
	if !known {
		return d, problem.List{lacks(task, "handler in this worker")}
	}
	if !d.Chunked() {
		switch h.kind {
		case kindRange:
			d.Range = &Range{}
		case kindDataflow:
			d.Dataflow = &Dataflow{}
		case kindCrowd:
			d.Crowd = &Crowd{}
		case kindWhole:
			// Defaults that are shared with chunked jobs may have set these.
			d.Kind = job.Kind{}
		}
	}
	d = d.WithDefaults()
	faults := d.Check()
	if got := kindOf(d.Range != nil, d.Dataflow != nil, d.Crowd != nil); got != h.kind {
		return d, append(faults, mismatch(d.Name, task, got, h.kind))
	}
	if r := d.Range; r != nil {
		if _, given := r.Span(); !given && !h.sizes {
			faults = append(faults, lacks(task, "Size function, and its job has no Total or From and To"))
		}
		if r.Finish && !h.finishes {
			faults = append(faults, lacks(task, "Finish function"))
		}
		r.Finish = h.finishes
	}
	return d, faults
}

// Register saves the declared jobs that are new or have changed, and waits for a scheduler that is down.
// A job stays paused or resumed as it was. One that is no longer declared is left alone.
func (w *Worker) Register(ctx context.Context) error {
	defs, err := w.Jobs()
	if err != nil {
		return err
	}
	for try := 0; ; try++ {
		err := w.apply(ctx, defs)
		if err == nil {
			return nil
		}
		if problems := problem.All(err); len(problems) > 0 && problems[0].Kind != problem.TooMany {
			return fmt.Errorf("register jobs: %w", err)
		}
		if try == 0 && ctx.Err() == nil {
			w.cfg.Log.Warn("cannot register jobs; trying again", "error", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("register jobs: %w", err)
		case <-time.After(registerEvery):
		}
	}
}

func (w *Worker) apply(ctx context.Context, defs []job.Definition) error {
	var changed []job.Definition
	for _, d := range defs {
		stored, err := w.cfg.Scheduler.Job(ctx, d.Ref())
		if problems := problem.All(err); err != nil && (len(problems) == 0 || problems[0].Kind != problem.NotFound) {
			return err
		}
		if err == nil {
			d.Paused = stored.Paused
		}
		// Writing only what changed keeps a restart from undoing a pause that comes between this read and the write.
		if !reflect.DeepEqual(stored.WithDefaults(), d) {
			changed = append(changed, d)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	_, err := w.cfg.Scheduler.Apply(ctx, changed, false)
	for _, p := range problem.All(err) {
		p.Field = byName(p.Field, changed)
	}
	return err
}

// byName turns jobs[2].zone into NAME.zone, since the developer never saw the list.
func byName(field string, defs []job.Definition) string {
	for i, d := range defs {
		if rest, ok := strings.CutPrefix(field, fmt.Sprintf("jobs[%d]", i)); ok {
			return d.Name + rest
		}
	}
	return field
}
