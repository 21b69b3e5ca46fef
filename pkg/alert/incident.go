package alert

import (
	"cmp"
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// remindAfter is when more trouble is announced again. It is under a day, however the clocks change.
	remindAfter = 20 * time.Hour
	// leastCalm is how long a job must go without trouble to have recovered.
	leastCalm = 10 * time.Second
	// Trouble within flapWindow of a recovery is a flap, after which the calm is between these two.
	flapWindow                  = 30 * time.Minute
	leastFlapCalm, mostFlapCalm = 5 * time.Minute, time.Hour
	// abandonAfter ends the incident of a job that has nothing planned.
	abandonAfter = 7 * 24 * time.Hour
	// keepClosed is how long a closed incident still knows repeats and flaps.
	keepClosed = 24 * time.Hour
)

// openIncidents lists, by group and name, the incidents that are open or still owe their news.
var openIncidents = store.Shards{Name: "incident", Count: 4}

// incident is a job's record, open or closed.
type incident struct {
	View alerting.Incident `cbor:"1,keyasint"`
	Open bool              `cbor:"2,keyasint,omitempty"`
	// Changed is when it last had news, and Owed is set until that is in every outbox.
	Changed  time.Time     `cbor:"3,keyasint"`
	Owed     bool          `cbor:"4,keyasint,omitempty"`
	Channels []string      `cbor:"5,keyasint,omitempty"`
	Calm     time.Duration `cbor:"6,keyasint,omitempty"`
	Planned  time.Time     `cbor:"7,keyasint"`
	Seen     seen          `cbor:"8,keyasint,omitempty"`
	Email    []string      `cbor:"9,keyasint,omitempty"`
}

type incidentRecord = store.Record[incident]

func incidentKey(ref job.Ref) store.Key {
	return store.Key{Partition: "incident#" + ref.String(), Sort: sortKey(ref)}
}

// add counts a trouble, and reports whether it is new.
func (in *incident) add(d *job.Definition, t trouble, now time.Time) bool {
	if !in.Seen.add(t.id()) {
		return false
	}
	v := &in.View
	if !in.Open {
		in.Calm = leastCalm
		if t.at.Sub(v.RecoveredAt) < flapWindow {
			in.Calm = min(max(2*t.at.Sub(v.LastAt), leastFlapCalm), mostFlapCalm)
		}
		*v = alerting.Incident{Group: d.Ref().Group, Job: d.Name, Since: t.at}
	}
	if !in.Open || now.Sub(in.Changed) >= remindAfter {
		in.announce(now)
	}
	if !t.at.Before(v.LastAt) {
		v.Trouble, v.Run, v.Detail, v.Limit, v.LastAt, in.Planned = t.kind, t.run, t.detail, t.limit, t.at, t.planned
	}
	if t.at.Before(v.Since) {
		v.Since = t.at
	}
	in.Open, in.Channels, in.Email = true, settingsOf(d).Channels, settingsOf(d).Email
	v.Count += t.count
	return true
}

// announce keeps news in order even when clocks differ.
func (in *incident) announce(now time.Time) {
	in.Owed, in.Changed = true, later(now, in.Changed.Add(time.Millisecond))
}

// changeIncident saves what change did, if it reports a change.
func (s *Service) changeIncident(ctx context.Context, r *incidentRecord, change func(*incident) bool) error {
	return store.Change(ctx, s.store, r, func(r *incidentRecord) error {
		if !change(&r.Value) {
			return store.ErrUnchanged
		}
		r.Index[store.Work], r.Expires = store.Key{}, now().Add(keepClosed)
		if r.Value.Open || r.Value.Owed {
			r.Index[store.Work], r.Expires = store.Key{Partition: openIncidents.Partition(hash(r.Key.Sort)), Sort: r.Key.Sort}, time.Time{}
		}
		return nil
	})
}

// raise counts a job's trouble, unless nobody would hear of it.
func (s *Service) raise(ctx context.Context, d *job.Definition, t trouble) error {
	channels, err := s.audience(ctx, d.Ref().Group, settingsOf(d).Channels, settingsOf(d).Email)
	if err != nil || len(channels) == 0 {
		return err
	}
	r, err := store.Get[incident](ctx, s.store, incidentKey(d.Ref()))
	if err != nil {
		return err
	}
	if err := s.changeIncident(ctx, &r, func(in *incident) bool { return in.add(d, t, now()) }); err != nil {
		return err
	}
	return s.tell(ctx, &r)
}

// tell posts the news that an incident owes. After a crash, the repeated event or the next tick posts it again.
func (s *Service) tell(ctx context.Context, r *incidentRecord) error {
	told, ref := r.Value, refOf(r.Key.Sort)
	if !told.Owed {
		return nil
	}
	channels, err := s.audience(ctx, ref.Group, told.Channels, told.Email)
	if err != nil {
		return err
	}
	if err := s.post(ctx, channels, ref, func(n *note) bool { return n.take(told) }); err != nil {
		return err
	}
	return s.changeIncident(ctx, r, func(in *incident) bool {
		if !in.Owed || !in.Changed.Equal(told.Changed) {
			return false
		}
		in.Owed = false
		return true
	})
}

// review closes an incident whose job has succeeded again, or will not run again.
func (s *Service) review(ctx context.Context, key store.Key) error {
	r, err := store.Get[incident](ctx, s.store, key)
	if err != nil {
		return err
	}
	// Fresh news is still being posted by whoever made it.
	if r.Value.Owed && now().Sub(r.Value.Changed) < s.cfg.Pace.Overdue {
		return nil
	}
	if err := s.tell(ctx, &r); err != nil {
		return err
	}
	was := r.Value
	if !was.Open || was.Owed || now().Sub(was.View.LastAt) < was.Calm {
		return nil
	}
	recovered, over, err := s.outcome(ctx, refOf(key.Sort), was)
	if err != nil || !over {
		return err
	}
	err = s.changeIncident(ctx, &r, func(in *incident) bool {
		if !in.Open || !in.Changed.Equal(was.Changed) || in.View.Count != was.View.Count {
			return false
		}
		if in.Open, in.View.RecoveredAt = false, recovered; !recovered.IsZero() {
			in.announce(now())
		}
		return true
	})
	if err != nil {
		return err
	}
	return s.tell(ctx, &r)
}

// outcome reports whether an incident is over. The time is zero if it ends without a recovery.
func (s *Service) outcome(ctx context.Context, ref job.Ref, in incident) (recovered time.Time, over bool, err error) {
	recovered, _, err = s.findSuccess(ctx, ref, in.View.LastAt, in.Planned, "")
	if err == nil && recovered.IsZero() && now().Sub(in.View.LastAt) > abandonAfter {
		var j job.Job
		j, err = s.cfg.Jobs.Job(ctx, ref)
		over = err == nil && j.Status != job.StatusScheduled && j.Status != job.StatusChained
	}
	if isGone(err) {
		return time.Time{}, true, nil
	}
	return recovered, over || !recovered.IsZero(), err
}

func isGone(err error) bool {
	faults := problem.All(err)
	return len(faults) > 0 && faults[0].Kind == problem.NotFound
}

// searchPages is the pages of runs that one search reads. The newest few nearly always settle it.
var searchPages = []int{3, 50, engine.MaxPage, engine.MaxPage, engine.MaxPage, engine.MaxPage}

// findSuccess returns the end of a job's newest success that ended from a time on, looking back to the runs
// planned at floor. If it runs out of pages first, it returns a cursor to go on from.
func (s *Service) findSuccess(ctx context.Context, ref job.Ref, from, floor time.Time, cursor string) (ended time.Time, next string, err error) {
	for _, limit := range searchPages {
		page, err := s.cfg.Jobs.Runs(ctx, engine.RunQuery{Scope: engine.Scope{All: true}, Job: ref, Limit: limit, Cursor: cursor})
		if err != nil {
			return time.Time{}, "", err
		}
		cursor = page.Next
		for _, run := range page.Items {
			if run.State == job.Succeeded && !run.EndedAt.Before(from) {
				return run.EndedAt, "", nil
			}
			if run.PlannedAt.Before(floor) {
				cursor = ""
			}
		}
		if cursor == "" {
			break
		}
	}
	return time.Time{}, cursor, nil
}

// Incidents lists a page of the open incidents in a scope, by group and job. A limit of zero means engine.DefaultPage.
func (s *Service) Incidents(ctx context.Context, scope engine.Scope, cursor string, limit int) (job.Page[alerting.Incident], error) {
	page := job.Page[alerting.Incident]{Items: []alerting.Incident{}}
	limit = cmp.Or(limit, engine.DefaultPage)
	span := store.Range{Limit: pageSize}
	if cursor != "" {
		last := job.ParseRef(cursor, "")
		if len(job.CheckName("", last.Group))+len(job.CheckName("", last.Name)) > 0 {
			return page, problem.BadCursor.At("cursor", nil)
		}
		span.From = store.After(sortKey(last))
	}
	for entry, err := range openIncidents.Entries(ctx, s.store, store.Work, span) {
		if err != nil {
			return page, err
		}
		if !inScope(scope, refOf(entry.Sort).Group) {
			continue
		}
		if len(page.Items) == limit {
			last := page.Items[limit-1]
			page.Next = job.Ref{Group: last.Group, Name: last.Job}.String()
			break
		}
		r, err := store.Get[incident](ctx, s.store, entry.Item)
		if err != nil {
			return page, err
		}
		if r.Value.Open {
			page.Items = append(page.Items, r.Value.View)
		}
	}
	return page, nil
}
