//go:build peers || aws

package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

// Fields are a form's.
type Fields map[string]string

// Admin is a signed-in client of the admin form API, in its 2.x form.
type Admin struct {
	URL   string
	token string
	http  *http.Client
}

// SignIn signs in as admin. The token is for the executors that are started later.
func SignIn(t *testing.T, address, password, token string) *Admin {
	t.Helper()
	jar, err := cookiejar.New(nil)
	Check(t, err)
	a := &Admin{address, token, &http.Client{Jar: jar, Timeout: patience}}
	do[any](t, a, "/login", Fields{"userName": "admin", "password": password})
	return a
}

func post[T any](t *testing.T, a *Admin, path string, fields Fields) (reply T) {
	t.Helper()
	form := url.Values{}
	for name, value := range fields {
		form.Set(name, value)
	}
	resp, err := a.http.PostForm(a.URL+path, form)
	Check(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	Check(t, err)
	if err := json.Unmarshal(body, &reply); err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s answered %s: %s (%v)", path, resp.Status, body, err)
	}
	return reply
}

type envelope[T any] struct {
	Code    int
	Msg     string
	Content T
}

// do makes a call that must succeed, and returns its payload.
func do[T any](t *testing.T, a *Admin, path string, fields Fields) T {
	t.Helper()
	reply := post[envelope[T]](t, a, path, fields)
	if reply.Code != http.StatusOK {
		t.Fatalf("%s %v answered %d: %s", path, fields, reply.Code, reply.Msg)
	}
	return reply.Content
}

// Group is a group of self-registered executors.
type Group struct {
	admin   *Admin
	id, App string
}

// AddGroup creates a group. No other app's name may contain this one's.
func (a *Admin) AddGroup(t *testing.T, app string) Group {
	t.Helper()
	do[any](t, a, "/jobgroup/save", Fields{"appname": app, "title": app, "addressType": "0"})
	found := post[struct{ Data []struct{ ID int } }](t, a, "/jobgroup/pageList", Fields{"appname": app}).Data
	if len(found) != 1 {
		t.Fatalf("found %d groups for %s", len(found), app)
	}
	return Group{a, fmt.Sprint(found[0].ID), app}
}

func (g Group) addresses(t *testing.T) []string {
	t.Helper()
	return do[struct{ RegistryList []string }](t, g.admin, "/jobgroup/loadById", Fields{"id": g.id}).RegistryList
}

// AwaitMembers waits until the group has these executors, in this order.
func (g Group) AwaitMembers(t *testing.T, members ...*Executor) {
	t.Helper()
	Await(t, fmt.Sprint(len(members), " executors to be registered"), func() ([]string, bool) {
		got := g.addresses(t)
		if i := slices.IndexFunc(members, func(e *Executor) bool { return e.gone() && !slices.Contains(got, e.Address) }); i >= 0 {
			t.Fatalf("%s has ended, and is not registered", members[i].Address)
		}
		return got, slices.EqualFunc(got, members, func(address string, e *Executor) bool { return address == e.Address })
	})
}

// WantLeft checks that an executor that has shut down is out of the group in the promised two seconds.
// A longer wait would also pass if its registration only expired.
func (g Group) WantLeft(t *testing.T, e *Executor) {
	t.Helper()
	time.Sleep(2 * time.Second)
	if got := g.addresses(t); slices.Contains(got, e.Address) {
		t.Errorf("%s has shut down, and the group still has %q", e.Address, got)
	}
}

// Job is a job whose runs carry out a task.
type Job struct {
	Task
	ID    string
	group Group
}

// AddJob creates a job with no schedule, for the first executor, unless the fields say otherwise.
func (g Group) AddJob(t *testing.T, fields Fields) Job {
	t.Helper()
	task := NewTask(t)
	form := Fields{
		"jobGroup": g.id, "jobDesc": t.Name(), "author": "test", "scheduleType": "NONE", "misfireStrategy": "DO_NOTHING",
		"executorRouteStrategy": "FIRST", "executorBlockStrategy": "SERIAL_EXECUTION", "glueType": "BEAN",
		"executorHandler": "task", "executorParam": task.Folder, "executorTimeout": "0", "executorFailRetryCount": "0",
	}
	maps.Copy(form, fields)
	return Job{task, do[string](t, g.admin, "/jobinfo/add", form), g}
}

// Post calls a route that takes the job's ID.
func (j Job) Post(path string, fields Fields) {
	j.t.Helper()
	form := Fields{"id": j.ID}
	maps.Copy(form, fields)
	do[any](j.t, j.group.admin, path, form)
}

// Trigger runs the job now.
func (j Job) Trigger() {
	j.t.Helper()
	j.Post("/jobinfo/trigger", Fields{"executorParam": j.Folder})
}

// Run is a row of the admin's log: one attempt of one shard.
type Run struct {
	ID                                     int64
	TriggerCode, HandleCode                int
	TriggerMsg, HandleMsg                  string
	ExecutorAddress, ExecutorShardingParam string
}

// Codes are a run's triggerCode and handleCode.
type Codes [2]int

// What a run's codes can be.
var (
	Running   = Codes{200, 0}
	Succeeded = Codes{200, 200}
	Failed    = Codes{200, 500}
	TimedOut  = Codes{200, 502}
	Refused   = Codes{500, 0}
)

// Runs returns the job's runs by shard, and then oldest first.
func (j Job) Runs() []Run {
	j.t.Helper()
	runs := post[struct{ Data []Run }](j.t, j.group.admin, "/joblog/pageList", Fields{"jobGroup": j.group.id, "jobId": j.ID, "logStatus": "0", "length": "100"}).Data
	slices.Reverse(runs)
	slices.SortStableFunc(runs, func(a, b Run) int { return cmp.Compare(a.ExecutorShardingParam, b.ExecutorShardingParam) })
	return runs
}

// AwaitRuns returns the job's runs, once they have exactly these codes.
func (j Job) AwaitRuns(want ...Codes) []Run {
	j.t.Helper()
	return Await(j.t, fmt.Sprint("runs with the codes ", want), func() ([]Run, bool) {
		runs := j.Runs()
		return runs, slices.EqualFunc(runs, want, func(r Run, c Codes) bool { return c == Codes{r.TriggerCode, r.HandleCode} })
	})
}

// Kill kills a run.
func (j Job) Kill(r Run) {
	j.t.Helper()
	do[any](j.t, j.group.admin, "/joblog/logKill", Fields{"id": fmt.Sprint(r.ID)})
}

// Log follows a run's log as the admin's page does, asking each time for the lines that it lacks.
type Log struct {
	job   Job
	run   Run
	lines int
	Text  string
	Ended bool
}

// Follow starts at a log's first line.
func (j Job) Follow(r Run) *Log { return &Log{job: j, run: r} }

// More reads the next lines.
func (l *Log) More() {
	l.job.t.Helper()
	page := do[struct {
		ToLineNum  int
		LogContent string
		End        bool
	}](l.job.t, l.job.group.admin, "/joblog/logDetailCat", Fields{"logId": fmt.Sprint(l.run.ID), "fromLineNum": fmt.Sprint(l.lines + 1)})
	l.lines, l.Text, l.Ended = max(l.lines, page.ToLineNum), l.Text+page.LogContent, page.End
}

// WantOnce reads to the log's end, and checks that each text came exactly once.
func (l *Log) WantOnce(texts ...string) {
	l.job.t.Helper()
	Await(l.job.t, "the end of the log", func() (string, bool) { l.More(); return l.Text, l.Ended })
	for _, text := range texts {
		if n := strings.Count(l.Text, text); n != 1 {
			l.job.t.Errorf("the log has %q %d times, want once:\n%s", text, n, l.Text)
		}
	}
}
