package migrate

import (
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// Difference is a way in which some jobs behave differently here.
type Difference struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Jobs holds their ids in the source.
	Jobs []job.ID `json:"jobs"`
}

// facts is what the rules look at.
type facts struct {
	job.Definition
	kind                                      schedule.Kind
	ended, canMail, clockChanges, childAbroad bool
}

var rules = []struct {
	code, message string
	applies       func(facts) bool
}{
	{"alarm_mail", "Alarm addresses cannot be mailed until an e-mail channel serves the group",
		func(f facts) bool { return f.Alerts != nil && !f.canMail }},
	{"schedule_ended", "The schedule has no fire left",
		func(f facts) bool { return f.ended }},
	{"clock_change", "When the clock changes, a skipped time fires at the end of the gap, and a repeated hour is not silent on its first pass",
		func(f facts) bool {
			return f.clockChanges && f.kind != schedule.Manual && f.kind != schedule.Rate && !f.ended
		}},
	{"retry_backoff", "Retries wait about 2 s, doubling up to 10 minutes, and prefer another executor; XXL-JOB retries within 10 s",
		func(f facts) bool { return *f.Retries > 0 }},
	{"block_strategy", "DISCARD_LATER and COVER_EARLY hold across all executors, and a discarded fire is skipped, not failed",
		func(f facts) bool { return f.Overlap != job.OverlapAllow }},
	{"misfire", "A late fire still runs; the misfire strategy applies only after an outage of over 60 s (180 s on AWS), not 5 s",
		func(f facts) bool { return f.kind != schedule.Manual && !f.ended }},
	{"broadcast_children", "Children start once for the whole broadcast, not once for each shard",
		func(f facts) bool { return f.Broadcasts() && f.Children() != nil }},
	{"child_in_other_group", "A child is in another group, and is started by whichever scheduler ran its parent; move both groups together",
		func(f facts) bool { return f.childAbroad }},
}

func (p *pass) differences(jobs []wire.ImportJob) []Difference {
	now := time.Now().In(p.Zone)
	_, change := now.ZoneBounds()
	canMail, groupOf := map[string]bool{}, map[job.ID]string{}
	for _, g := range p.groups {
		canMail[g.Name] = g.CanMail
	}
	all := make([]Difference, len(rules))
	for _, j := range jobs {
		groupOf[j.ID] = j.Job.Group
		f := facts{Definition: j.Job.WithDefaults(), canMail: canMail[j.Job.Group], clockChanges: !change.IsZero() && change.Before(now.AddDate(1, 0, 0))}
		f.childAbroad = slices.ContainsFunc(f.Children(), func(id job.ID) bool { return groupOf[id] != f.Group })
		if calendar, err := f.Calendar(now); err == nil {
			_, more := calendar.Next(now)
			f.kind, f.ended = calendar.Kind(), !more && calendar.Kind() != schedule.Manual
		}
		for i, rule := range rules {
			if rule.applies(f) {
				all[i] = Difference{rule.code, rule.message, append(all[i].Jobs, j.ID)}
			}
		}
	}
	for _, d := range all {
		slices.Sort(d.Jobs)
	}
	return slices.DeleteFunc(all, func(d Difference) bool { return d.Jobs == nil })
}
