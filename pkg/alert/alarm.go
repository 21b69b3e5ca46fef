package alert

import (
	"context"
	"net/mail"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// An alarm is an address in the alerts.email of a group's jobs. It has an outbox as a channel does, with the
// address for its name, so that it hears of those jobs alone and a storm among them makes one mail.

const (
	// maxMailed bounds the jobs that one alarm mail describes.
	maxMailed = 50
	// alarmPatience is how long mail is tried. Unlike a dead channel, a dead address cannot be deleted.
	alarmPatience = 24 * time.Hour
)

var errNoCarrier = problem.Template{Code: "email.no_channel", Message: `no e-mail channel serves the group "{group}"`, Fix: "add one with `secondhand channel set`"}

// isAlarm tells an alarm from a channel, whose name cannot hold an @.
func isAlarm(box job.Ref) bool { return strings.Contains(box.Name, "@") }

// alarmsOf returns the alarms of a job's addresses, each once.
func alarmsOf(group string, addresses []string) (alarms []job.Ref) {
	for _, text := range addresses {
		if address, err := mail.ParseAddress(text); err == nil {
			if alarm := (job.Ref{Group: group, Name: address.Address}); !slices.Contains(alarms, alarm) {
				alarms = append(alarms, alarm)
			}
		}
	}
	return alarms
}

// carrier returns the channel that carries a group's alarm mail: its own first e-mail channel, else the first
// that hears all groups. With neither, the record does not exist.
func carrier(all []channelRecord, group string) (shared channelRecord) {
	for _, r := range all {
		switch {
		case r.Value.Email == nil:
		case refOf(r.Key.Sort).Group == group:
			return r
		case r.Value.AllGroups && !shared.Exists():
			shared = r
		}
	}
	return shared
}

// CanMail reports whether there is an e-mail channel to carry the alarm mail of a group's jobs.
func (s *Service) CanMail(ctx context.Context, group string) (bool, error) {
	all, err := s.readChannels(ctx, "")
	via := carrier(all, group)
	return via.Exists(), err
}

// Alarms returns how mail to a job's addresses is doing.
func (s *Service) Alarms(ctx context.Context, d job.Definition) (view alerting.Alarms, err error) {
	group := d.Ref().Group
	if view.CanMail, err = s.CanMail(ctx, group); err != nil {
		return view, err
	}
	view.Addresses = []alerting.Alarm{}
	for _, alarm := range alarmsOf(group, settingsOf(&d).Email) {
		status, err := s.outboxStatus(ctx, alarm)
		if err != nil {
			return view, err
		}
		view.Addresses = append(view.Addresses, alerting.Alarm{Address: alarm.Name, Status: status})
	}
	return view, nil
}

// readOwnJobs returns the jobs behind an alarm's notes, less those that have gone. It drops the notes of
// jobs that no longer name the address.
func (s *Service) readOwnJobs(ctx context.Context, alarm job.Ref, notes []noteRecord) (map[job.Ref]job.Job, []noteRecord, error) {
	var mu sync.Mutex
	jobs, dropped := map[job.Ref]job.Job{}, map[store.Key]bool{}
	err := fanout.Each(width, notes, func(_ int, n noteRecord) error {
		j, err := s.cfg.Jobs.Job(ctx, refOf(n.Key.Sort))
		if isGone(err) {
			return nil
		} else if err != nil {
			return err
		}
		own := slices.Contains(alarmsOf(alarm.Group, settingsOf(&j.Definition).Email), alarm)
		mu.Lock()
		// Only what the mail says is kept: ten thousand jobs may each have a long source.
		jobs[j.Ref()], dropped[n.Key] = job.Job{ID: j.ID, Definition: job.Definition{Description: clip(j.Description)}}, !own
		mu.Unlock()
		if own {
			return nil
		}
		return store.Remove(ctx, s.store, n.Meta)
	})
	return jobs, slices.DeleteFunc(notes, func(n noteRecord) bool { return dropped[n.Key] }), err
}

// alarmPost prepares an alarm's delivery. With no carrier it fails like a dead channel, so the news waits for one.
func (s *Service) alarmPost(ctx context.Context, alarm job.Ref, notes []noteRecord) (posting, error) {
	all, err := s.cachedChannels(ctx)
	if err != nil {
		return posting{}, err
	}
	via := carrier(all, alarm.Group)
	p := posting{named: maxMailed, gap: via.Value.MinGap(), patience: alarmPatience, notes: notes}
	if !via.Exists() {
		p.send = func(string, alerting.Summary) error { return errNoCarrier.At("", refArgs(alarm)) }
		return p, nil
	}
	var jobs map[job.Ref]job.Job
	jobs, p.notes, err = s.readOwnJobs(ctx, alarm, notes)
	p.send = func(id string, summary alerting.Summary) error {
		return s.send(ctx, refOf(via.Key.Sort), via.Value, id, wordAlarm(summary, jobs), summary, alarm.Name)
	}
	return p, err
}

// validBox reports whether a queue message names what could be an outbox.
func validBox(box job.Ref) bool {
	name := job.CheckName("", box.Name)
	if isAlarm(box) {
		name = notify.CheckRecipients("", []string{box.Name})
	}
	return len(job.CheckName("", box.Group))+len(name) == 0
}
