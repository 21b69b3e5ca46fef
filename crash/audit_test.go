//go:build crash

package crash

import (
	"database/sql"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	_ "modernc.org/sqlite"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/embedded"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// books is what the API says has happened, and what the receiver saw.
type books struct {
	jobs   map[string]job.Job
	runs   map[job.RunID]job.Run
	report map[string]job.Counts
	calls  []call
}

// faults holds examples under the promise that they break.
type faults map[string][]string

func (f faults) add(promise, format string, args ...any) {
	f[promise] = append(f[promise], fmt.Sprintf(format, args...))
}

// audit stops the load, waits for the runs to end, and checks every promise. It kills the current server.
func (s *site) audit() books {
	s.Helper()
	s.stopLoad()
	stopped, f := time.Now(), faults{}
	b := s.settledBooks()
	s.Logf("%d fires were due; %d runs and %d calls; settled %s after the load stopped: %+v",
		s.plan.fires(), len(b.runs), len(b.calls), time.Since(stopped).Round(time.Second), b.report)
	s.plan.checkFires(b, f)
	b.checkRuns(f)
	b.checkCalls(f)
	s.acks.check(b, f)
	if recount := b.recount(); !maps.Equal(b.report, recount) {
		f.add("the report equals a recount", "it has %+v, and the log %+v", b.report, recount)
	}
	s.current.Load().kill()
	if verdict := s.integrity(); verdict != "ok" {
		f.add("the database is intact", "%s", verdict)
	}
	for promise, examples := range f {
		s.Errorf("%s: broken %d times, as in\n%s", promise, len(examples), strings.Join(examples[:min(len(examples), 5)], "\n"))
	}
	b.logDelays(s)
	return b
}

// settledBooks reads the books once nothing is left to happen, or as they are when patience runs out.
func (s *site) settledBooks() (b books) {
	time.Sleep(time.Until(time.Unix(s.plan.possible.to, 0)))
	fires := s.plan.fires()
	settled := eventually(time.Second, func() bool {
		// The report is cheap to read, so it says when the log is worth reading.
		var all job.Counts
		for _, day := range s.report() {
			all = all.Plus(day)
		}
		if all.Running > 0 || all.Succeeded+all.Failed+all.Canceled+all.Skipped+all.Missed < fires {
			return false
		}
		b = s.readBooks()
		f := faults{}
		s.plan.checkFires(b, f)
		return len(f[noRun]) == 0 && b.live() == 0 && maps.Equal(b.report, b.recount())
	})
	if !settled {
		s.Errorf("the runs did not settle in %s; the server's log ends:\n%s", patience, s.current.Load().tail())
		return s.readBooks()
	}
	return b
}

func (s *site) readBooks() books {
	b := books{jobs: map[string]job.Job{}, runs: map[job.RunID]job.Run{}}
	for j, err := range s.api().Jobs(s.Context(), client.JobQuery{PageSize: 500}) {
		s.check(err)
		b.jobs[j.Name] = j
		for r, err := range s.api().Runs(s.Context(), client.RunQuery{Job: j.Name, PageSize: 500}) {
			s.check(err)
			if _, listed := b.runs[r.ID]; listed {
				s.Errorf("run %s is listed twice", r.ID)
			}
			b.runs[r.ID] = r
		}
	}
	b.report, b.calls = s.report(), s.receiver.calls()
	return b
}

// report returns the counts of the days that have any.
func (s *site) report() map[string]job.Counts {
	days, err := s.api().DailyReport(s.Context(), client.ReportQuery{})
	s.check(err)
	counts := map[string]job.Counts{}
	for _, day := range days {
		if day.Counts != (job.Counts{}) {
			counts[day.Day] = day.Counts
		}
	}
	return counts
}

func (b books) recount() map[string]job.Counts {
	days := map[string]job.Counts{}
	for _, r := range b.runs {
		day := r.PlannedAt.UTC().Format(time.DateOnly)
		counts := days[day]
		counts.Count(r.State, 1)
		days[day] = counts
	}
	return days
}

func (b books) live() (n int) {
	for _, day := range b.recount() {
		n += day.Running
	}
	return n
}

const noRun = "every fire has a run"

func (p plan) checkFires(b books, f faults) {
	planned := map[string][]int64{}
	for _, r := range b.runs {
		if r.Origin == job.FromSchedule {
			planned[r.Job] = append(planned[r.Job], r.PlannedAt.Unix())
		}
	}
	for _, j := range p.jobs {
		seconds := planned[j.name]
		delete(planned, j.name)
		for _, second := range p.due(j) {
			if !slices.Contains(seconds, second) {
				f.add(noRun, "%s at %d", j.name, second)
			}
		}
		for i, second := range seconds {
			if !j.dueAt(second) || second < p.possible.from || second >= p.possible.to || slices.Contains(seconds[:i], second) {
				f.add("a fire has one run, and nothing else fires", "%s at %d", j.name, second)
			}
		}
	}
	for name := range planned {
		f.add("a job with no schedule never fires", "%s", name)
	}
}

// checkRuns checks that each run has ended, in a way that its job's rules allow.
func (b books) checkRuns(f faults) {
	for _, r := range b.runs {
		var endings []job.Ending
		for _, a := range r.Attempts {
			endings = append(endings, a.Outcome)
		}
		success, rule := slices.Index(endings, job.EndSucceeded), b.jobs[r.Job].Overlap
		var fits bool
		switch r.State {
		case job.Succeeded:
			fits = success >= 0 && success == len(endings)-1
		case job.Failed:
			fits = success < 0 && len(endings) == retries+1
		case job.Canceled:
			fits = success < 0 && rule == job.OverlapReplace && r.Reason == job.ReasonReplaced
		case job.Skipped:
			fits = len(endings) == 0 && (rule == job.OverlapSkip && r.Reason == job.ReasonOverlap || rule == job.OverlapQueue && r.Reason == job.ReasonQueueFull)
		}
		if !fits || len(endings) > retries+1 || slices.Contains(endings, "") {
			f.add("every run ends by its job's rules", "%s of %s (%s) is %s (%s) after %q", r.ID, r.Job, rule, r.State, r.Reason, endings)
		}
	}
}

// checkCalls compares the log with the receiver, in both directions.
func (b books) checkCalls(f faults) {
	received, keys := map[attemptKey]call{}, map[job.RunID]string{}
	for _, c := range b.calls {
		if first, twice := received[c.attemptKey]; twice {
			f.add("no attempt is called twice", "attempt %d of %s, at %s and %s", c.number, c.run, first.at, c.at)
		}
		if key, known := keys[c.run]; c.idempotencyKey == "" || known && key != c.idempotencyKey {
			f.add("a run has one idempotency key", "%s had %q and %q", c.run, key, c.idempotencyKey)
		}
		received[c.attemptKey], keys[c.run] = c, c.idempotencyKey
		if c.at.Before(c.planned) {
			f.add("no call is early", "%s, by %s", c.run, c.planned.Sub(c.at))
		}
		if r := b.runs[c.run]; r.Job != c.job || !r.PlannedAt.Equal(c.planned) || c.number < 1 || c.number > len(r.Attempts) {
			f.add("every call is in the log", "attempt %d of %s, for %s at %s, has the run %+v", c.number, c.run, c.job, c.planned, r)
		}
	}
	for _, r := range b.runs {
		for _, a := range r.Attempts {
			status := received[attemptKey{r.ID, a.Number}].status
			if a.Outcome == job.EndSucceeded && status != http.StatusOK || a.Status != 0 && a.Status != status {
				f.add("every answer in the log was given", "%s has %+v, and the receiver answered %d", r.ID, a, status)
			}
		}
	}
}

func (a *acks) check(b books, f faults) {
	for name, revision := range a.jobs {
		if j := b.jobs[name]; j.Revision < revision || j.Description != strconv.Itoa(j.Revision) {
			f.add("an acknowledged job is stored", "revision %d of %s is now %+v", revision, name, j)
		}
	}
	for id, params := range a.runs {
		if r := b.runs[id]; r.Params == nil || *r.Params != params || len(r.Attempts) == 0 {
			f.add("an acknowledged run is stored and tried", "%s (%s) is now %+v", id, params, r)
		}
	}
}

func (s *site) integrity() (verdict string) {
	db, err := sql.Open("sqlite", filepath.Join(s.data, embedded.DatabaseFile))
	s.check(err)
	defer db.Close()
	s.check(db.QueryRow("PRAGMA integrity_check").Scan(&verdict))
	return verdict
}

// lost returns the runs' lost attempts.
func (b books) lost() (lost []attemptKey) {
	for _, r := range b.runs {
		for _, a := range r.Attempts {
			if a.Outcome == job.EndLost {
				lost = append(lost, attemptKey{r.ID, a.Number})
			}
		}
	}
	return lost
}

// logDelays reports speed, which is never asserted.
func (b books) logDelays(s *site) {
	var late, retried []time.Duration
	called := map[attemptKey]bool{}
	for _, c := range b.calls {
		if called[c.attemptKey] = true; c.number == 1 {
			late = append(late, c.at.Sub(c.planned))
		}
	}
	lost, reached := b.lost(), 0
	for _, key := range lost {
		if attempts := b.runs[key.run].Attempts; key.number < len(attempts) {
			retried = append(retried, attempts[key.number].StartedAt.Sub(attempts[key.number-1].StartedAt))
		}
		if called[key] {
			reached++
		}
	}
	s.Logf("lateness of first attempts: %s", spread(late))
	s.Logf("%d attempts were lost, of which %d had reached their target; from one to its retry: %s", len(lost), reached, spread(retried))
}
