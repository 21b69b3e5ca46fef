package alert

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// saveTime is how long a watch waits for the save that made it.
	saveTime = 5 * time.Minute
	// idleCheck is the least time between checks of a job that is not expected to run.
	idleCheck = time.Minute
)

var dueWatches = store.Shards{Name: "watch", Count: 4}

// watch is due when its job may have gone too long without a success.
type watch struct {
	Saved time.Time `cbor:"1,keyasint"`
	Due   time.Time `cbor:"2,keyasint"`
	// From is the latest success or alert that is known.
	From time.Time `cbor:"3,keyasint"`
	// Cursor continues a search that one tick did not finish.
	Cursor string `cbor:"4,keyasint,omitempty"`
}

// Saving starts the watch of a job with alerts.no_success. One that is no longer wanted ends when it is due.
func (s *Service) Saving(ctx context.Context, d job.Definition) error {
	limit := settingsOf(&d).NoSuccess.Std()
	if limit == 0 {
		return nil
	}
	key := store.Key{Partition: "watch#" + d.Ref().String(), Sort: sortKey(d.Ref())}
	_, err := store.Update(ctx, s.store, key, func(r *store.Record[watch]) error {
		w := &r.Value
		if w.Saved = now(); !r.Exists() || w.Saved.Add(limit).Before(w.Due) {
			w.Due = w.Saved.Add(limit)
		}
		r.Index[store.Work] = dueEntry(dueWatches, w.Due, d.Ref())
		return nil
	})
	return err
}

func (s *Service) checkWatch(ctx context.Context, key store.Key) error {
	r, err := store.Get[watch](ctx, s.store, key)
	if err != nil || !r.Exists() || r.Value.Due.After(now()) {
		return err
	}
	w, ref := r.Value, refOf(key.Sort)
	j, err := s.cfg.Jobs.Job(ctx, ref)
	if err != nil && !isGone(err) {
		return err
	}
	switch limit := settingsOf(&j.Definition).NoSuccess.Std(); {
	case limit == 0 && now().Sub(w.Saved) > saveTime:
		return store.Remove(ctx, s.store, r.Meta)
	case limit == 0:
		w.Due = now().Add(idleCheck)
	case j.Status == job.StatusPaused || j.Status == job.StatusFinished:
		w.Due, w.Cursor = now().Add(max(limit, idleCheck)), ""
	default:
		if w, err = s.advance(ctx, j, w); err != nil {
			return err
		}
	}
	// A watch that changed meanwhile is still due, for the next tick.
	read := r.Version
	return store.Change(ctx, s.store, &r, func(r *store.Record[watch]) error {
		if r.Version != read {
			return store.ErrUnchanged
		}
		r.Value, r.Index[store.Work] = w, dueEntry(dueWatches, w.Due, ref)
		return nil
	})
}

// advance moves a watch to its job's latest success, and raises the trouble if that is too long ago.
func (s *Service) advance(ctx context.Context, j job.Job, w watch) (watch, error) {
	limit := j.Alerts.NoSuccess
	// Counting from the last change gives a resumed job its full time.
	from := later(w.From, later(j.UpdatedAt, j.StartAt))
	floor := from.Add(-limit.Std())
	ended, cursor, err := s.findSuccess(ctx, j.Ref(), from, floor, w.Cursor)
	if isGone(err) {
		return w, nil
	}
	if w.Cursor = cursor; err != nil || cursor != "" {
		return w, err
	}
	w.From = later(from, ended)
	if deadline := w.From.Add(limit.Std()); !deadline.After(now()) {
		err = s.raise(ctx, &j.Definition, trouble{kind: alerting.NoSuccess, limit: limit, count: 1, at: deadline, planned: w.From})
		w.From = now()
	}
	w.Due = w.From.Add(limit.Std())
	return w, err
}
