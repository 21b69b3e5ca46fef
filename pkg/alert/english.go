package alert

import (
	"fmt"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// wording is a message in words. All of them are in this file.
type wording struct {
	title string
	lines []string
}

const timeLayout = "2006-01-02 15:04:05 MST"

var manyJobs = map[alerting.Topic]string{
	alerting.TopicTrouble:  "%d jobs are in trouble",
	alerting.TopicRecovery: "%d jobs have recovered",
	alerting.TopicSuccess:  "%d jobs succeeded",
}

func testWording(channel job.Ref) wording {
	return wording{"Test of the channel " + channel.String(), []string{"Secondhand can send alerts here."}}
}

// wordEach words the jobs that a summary names.
func wordEach(s alerting.Summary) (each []wording, refs []job.Ref) {
	for _, in := range s.Incidents {
		if s.Topic == alerting.TopicRecovery {
			each = append(each, wordRecovery(in))
		} else {
			each = append(each, wordTrouble(in))
		}
		refs = append(refs, job.Ref{Group: in.Group, Name: in.Job})
	}
	for _, success := range s.Successes {
		each, refs = append(each, wordSuccess(success)), append(refs, job.Ref{Group: success.Group, Name: success.Job})
	}
	return each, refs
}

// wordAlarm gives each named job in full, since those who get the mail may have no account to look it up with.
func wordAlarm(s alerting.Summary, jobs map[job.Ref]job.Job) wording {
	each, refs := wordEach(s)
	for i, ref := range refs {
		about := []string{"Group: " + ref.Group}
		if j, ok := jobs[ref]; ok {
			if about = append(about, fmt.Sprintf("Job ID: %d", j.ID)); j.Description != "" {
				about = append(about, "Description: "+j.Description)
			}
		}
		each[i].lines = append(about, each[i].lines...)
	}
	return gatherWords(s, each, func(one wording) []string { return append([]string{"", one.title}, one.lines...) })
}

// word gives each named job a line.
func word(s alerting.Summary) wording {
	each, _ := wordEach(s)
	return gatherWords(s, each, func(one wording) []string { return []string{one.title + ". " + one.lines[0]} })
}

// gatherWords names the first jobs of a summary, and counts the rest.
func gatherWords(s alerting.Summary, each []wording, lines func(wording) []string) wording {
	if s.Jobs == 1 {
		return each[0]
	}
	w := wording{title: fmt.Sprintf(manyJobs[s.Topic], s.Jobs)}
	for _, one := range each {
		w.lines = append(w.lines, lines(one)...)
	}
	if rest := s.Jobs - len(each); rest > 0 {
		w.lines = append(w.lines, fmt.Sprintf("And %d more.", rest))
	}
	return w
}

func wordTrouble(in alerting.Incident) wording {
	what := map[alerting.Trouble]string{
		alerting.Failed:    "failed",
		alerting.Lost:      "lost an attempt, which may or may not have reached its target",
		alerting.Missed:    "missed a run",
		alerting.Skipped:   "skipped a run",
		alerting.TooLong:   "ran for longer than " + in.Limit.String(),
		alerting.NoSuccess: "has had no success for " + in.Limit.String(),
	}[in.Trouble]
	w := wording{title: fmt.Sprintf("Job %s/%s %s", in.Group, in.Job, what)}
	if in.Detail != "" {
		w.lines = append(w.lines, "Cause: "+in.Detail)
	}
	if in.Count == 1 {
		w.lines = append(w.lines, "At "+stamp(in.LastAt)+".")
	} else {
		w.lines = append(w.lines, fmt.Sprintf("%s from %s to %s.", troubles(in.Count), stamp(in.Since), stamp(in.LastAt)))
	}
	if in.Run != "" {
		w.lines = append(w.lines, "Run: "+string(in.Run))
	}
	return w
}

func wordRecovery(in alerting.Incident) wording {
	lasted := job.Duration(in.RecoveredAt.Sub(in.Since).Round(time.Second))
	return wording{
		fmt.Sprintf("Job %s/%s has recovered", in.Group, in.Job),
		[]string{fmt.Sprintf("%s in %s, from %s.", troubles(in.Count), lasted, stamp(in.Since))},
	}
}

func wordSuccess(s alerting.Success) wording {
	title := fmt.Sprintf("Job %s/%s succeeded", s.Group, s.Job)
	if s.Count > 1 {
		return wording{fmt.Sprintf("%s %d times", title, s.Count), []string{"Latest run: " + string(s.Run)}}
	}
	return wording{title, []string{"Run: " + string(s.Run)}}
}

func troubles(n int) string {
	if n == 1 {
		return "1 problem"
	}
	return fmt.Sprintf("%d problems", n)
}

func stamp(t time.Time) string { return t.UTC().Format(timeLayout) }
