package alert

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Notice records an event. It never sends, and a repeat changes nothing.
func (s *Service) Notice(ctx context.Context, event job.Event) error {
	if t, ok := troubleOf(event); ok {
		if err := s.raise(ctx, event.Job, t); err != nil {
			return err
		}
	}
	if event.Kind == job.RunEnded && event.Run.State == job.Succeeded && settingsOf(event.Job).OnSuccess {
		return s.noticeSuccess(ctx, event)
	}
	return nil
}

func settingsOf(d *job.Definition) job.Alerts {
	if d.Alerts == nil {
		return job.Alerts{}
	}
	return *d.Alerts
}

// trouble is one reason for an alert.
type trouble struct {
	kind   alerting.Trouble
	run    job.RunID
	detail string
	limit  job.Duration
	count  int
	// at is when it happened: a success that ends from then on cures it. Such a run is sought back to planned.
	at, planned time.Time
}

// id is the same when an event comes again.
func (t trouble) id() uint64 {
	return hash(string(t.kind) + " " + cmp.Or(string(t.run), t.at.Format(time.RFC3339Nano)))
}

// crowdedOut are the reasons for a skip that nobody asked for.
var crowdedOut = []job.Reason{job.ReasonOverlap, job.ReasonQueueFull, job.ReasonPoolFull}

func troubleOf(event job.Event) (trouble, bool) {
	run := event.Run
	t := trouble{run: run.ID, detail: clip(run.Message), count: max(run.Fires, 1), at: run.EndedAt, planned: run.PlannedAt}
	switch {
	case event.Kind == job.RunOverran:
		t.kind, t.limit, t.detail = alerting.TooLong, settingsOf(event.Job).TooLong, ""
		t.at = later(run.StartedAt, run.PlannedAt).Add(t.limit.Std())
	case run.State == job.Failed:
		t.kind = alerting.Failed
	case run.State == job.Missed:
		// The run that catches up may end before the missed ones are recorded.
		t.kind, t.at = alerting.Missed, later(run.PlannedAt, run.PlannedThrough)
	case run.State == job.Skipped && event.Rare && slices.Contains(crowdedOut, run.Reason):
		t.kind, t.at = alerting.Skipped, run.PlannedAt
	case slices.ContainsFunc(run.Attempts, func(a job.Attempt) bool { return a.Outcome == job.EndLost }):
		t.kind, t.detail = alerting.Lost, ""
	}
	return t, t.kind != ""
}

// noticeSuccess opens no incident. It uses the job's record only to know a repeat.
func (s *Service) noticeSuccess(ctx context.Context, event job.Event) error {
	ref, id := event.Job.Ref(), hash(string(event.Run.ID))
	channels, err := s.audience(ctx, ref.Group, settingsOf(event.Job).Channels, settingsOf(event.Job).Email)
	if err != nil || len(channels) == 0 {
		return err
	}
	r, err := store.Get[incident](ctx, s.store, incidentKey(ref))
	if err != nil || r.Value.Seen.has(id) {
		return err
	}
	err = s.post(ctx, channels, ref, func(n *note) bool {
		n.Success = cmp.Or(n.Success, &successNews{Posted: now()})
		if !n.Success.Seen.add(id) {
			return false
		}
		n.Success.Run = event.Run.ID
		n.Success.Count++
		return true
	})
	if err != nil {
		return err
	}
	return s.changeIncident(ctx, &r, func(in *incident) bool { return in.Seen.add(id) })
}

// maxSeen is how many events a record remembers. A repeat from further back is counted again.
const maxSeen = 32

// seen is the IDs of the latest events.
type seen []uint64

func (s seen) has(id uint64) bool { return slices.Contains(s, id) }

// add reports whether id is new.
func (s *seen) add(id uint64) bool {
	if s.has(id) {
		return false
	}
	*s = append((*s)[max(len(*s)+1-maxSeen, 0):], id)
	return true
}
