package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// The callers, from least to most able in the group "team". The outsider is the admin of another group.
const (
	nobody = iota
	outsider
	viewer
	operator
	groupAdmin
	admin
	// target holds an attempt's token, for which no key will do.
	target
)

const jobBody = `{"group":"team","name":"ping","http":{"url":"http://127.0.0.1/ping"}}`

// permissions has the least caller that each route takes. A route that is missing here fails the test.
var permissions = map[string]struct {
	least int
	body  string
	// hides marks a route whose refusal may be a 404.
	hides bool
}{
	"get-health":       {least: nobody},
	"sign-in":          {least: nobody, body: `{"user":"admin","password":"` + password + `"}`},
	"sign-out":         {least: outsider},
	"change-password":  {least: outsider, body: `{"current_password":"` + password + `","new_password":"` + password + `"}`},
	"get-me":           {least: outsider},
	"preview-schedule": {least: outsider},
	"list-groups":      {least: outsider},

	"list-jobs":        {least: viewer},
	"get-job":          {least: viewer},
	"list-runs":        {least: viewer},
	"get-run":          {least: viewer, hides: true},
	"get-attempt":      {least: viewer, hides: true},
	"get-daily-report": {least: viewer},
	"get-group":        {least: viewer},

	"create-job":   {least: operator, body: jobBody},
	"put-job":      {least: operator, body: jobBody},
	"apply-jobs":   {least: operator, body: `{"jobs":[` + jobBody + `]}`},
	"delete-job":   {least: operator},
	"pause-job":    {least: operator},
	"resume-job":   {least: operator},
	"run-job":      {least: operator},
	"list-secrets": {least: operator},

	"cancel-run":      {least: operator, hides: true},
	"retry-run":       {least: operator, hides: true},
	"discard-run":     {least: operator, hides: true},
	"start-backfill":  {least: operator, body: `{"from":"1999-01-01T00:00:00Z","to":"1999-01-02T00:00:00Z"}`},
	"cancel-backfill": {least: operator},
	"clear-runs":      {least: groupAdmin, body: `{"group":"team","keep":100}`},
	"send-heartbeat":  {least: target},
	"send-result":     {least: target, body: `{"ok":true}`},

	// These refuse run by run: see TestActingOnManyRunsChecksEach.
	"cancel-runs":  {least: outsider, body: `{"ids":[]}`},
	"retry-runs":   {least: outsider, body: `{"ids":[]}`},
	"discard-runs": {least: outsider, body: `{"ids":[]}`},

	"put-group":          {least: groupAdmin, body: `{"title":"Team"}`},
	"put-secret":         {least: groupAdmin, body: `{"value":"v"}`},
	"delete-secret":      {least: groupAdmin},
	"get-signing-key":    {least: groupAdmin},
	"rotate-signing-key": {least: groupAdmin},
	"create-key":         {least: groupAdmin, body: `{"name":"k","grants":[{"group":"team","role":"viewer"}]}`},
	"delete-key":         {least: groupAdmin, hides: true},
	"list-keys":          {least: groupAdmin},

	"list-channels":  {least: viewer},
	"get-channel":    {least: viewer},
	"list-incidents": {least: viewer},
	"put-channel":    {least: groupAdmin, body: `{"webhook":{"url":"http://127.0.0.1/hook"}}`},
	"delete-channel": {least: groupAdmin},
	"test-channel":   {least: groupAdmin},

	"get-alarms":     {least: viewer},
	"get-executors":  {least: viewer},
	"put-executors":  {least: admin, body: `{"app":"team-app"}`},
	"list-shards":    {least: viewer, hides: true},
	"get-run-log":    {least: viewer, hides: true},
	"list-code":      {least: viewer},
	"get-code":       {least: viewer},
	"roll-back-code": {least: operator},

	"sync-worker":      {least: operator, body: `{"worker":"w"}`},
	"list-workers":     {least: viewer},
	"get-run-progress": {least: viewer, hides: true},
	"list-tries":       {least: viewer, hides: true},
	"list-worker-logs": {least: viewer, hides: true},
	"steer-run":        {least: operator, hides: true, body: `{"paused":true}`},

	"add-crowd-file":     {least: operator, body: "userId\n1\n"},
	"begin-crowd-upload": {least: operator},
	"check-crowd-upload": {least: operator},
	"delete-crowd-file":  {least: operator},
	"list-crowd-files":   {least: viewer},
	"get-crowd-file":     {least: viewer},
	"get-failed-rows":    {least: viewer, hides: true},

	"import-groups":      {least: admin, body: `{"groups":[]}`},
	"import-jobs":        {least: admin, body: `{}`},
	"import-code":        {least: admin, body: `{"parts":[]}`},
	"import-users":       {least: admin, body: `{"users":[]}`},
	"import-reports":     {least: admin, body: `{"days":[]}`},
	"import-resume":      {least: admin, body: `{"ids":[],"from":"2000-01-01T00:00:00Z"}`},
	"list-imported-jobs": {least: admin},

	"create-group": {least: admin, body: `{"name":"new"}`},
	"delete-group": {least: admin},
	"create-user":  {least: admin, body: `{"name":"new","password":"` + password + `"}`},
	"list-users":   {least: admin},
	"get-user":     {least: admin},
	"update-user":  {least: admin, body: `{"grants":[]}`},
	"delete-user":  {least: admin},
}

// allowedRefusals are what a permitted call meets here: keys have no session, and the group has
// a job with no schedule, whose run has succeeded.
var allowedRefusals = map[string]problem.Code{
	"sign-out": "session.required", "change-password": "session.required", "delete-group": "group.not_empty",
	"cancel-run": "run.ended", "retry-run": "run.not_retryable", "discard-run": "run.not_failed",
	"start-backfill": "backfill.no_schedule", "cancel-backfill": "backfill.not_found",
	"get-run-progress": "run.no_chunks", "steer-run": "run.no_chunks", "list-tries": "run.no_chunks", "list-worker-logs": "run.no_chunks",
	"check-crowd-upload": "crowd.upload_not_found", "get-crowd-file": "crowd.not_found", "delete-crowd-file": "crowd.not_found", "get-failed-rows": "run.no_rows",
	"get-run-log": "log.no_executor", "get-code": "code.version_not_found", "roll-back-code": "code.version_not_found",
}

type operation struct {
	line        string
	OperationID string
	Security    []map[string][]string
	Parameters  []struct{ Name, In string }
}

func (f *fixture) operations() (all []operation) {
	var document struct {
		Paths map[string]map[string]operation
	}
	f.ok(json.Unmarshal(must(f.root.OpenAPI(ctx)), &document))
	for path, methods := range document.Paths {
		for method, op := range methods {
			op.line = strings.ToUpper(method) + " " + path
			all = append(all, op)
		}
	}
	// The user is deleted last, as making one is slow.
	slices.SortFunc(all, func(a, b operation) int { return strings.Compare(b.line, a.line) })
	return all
}

// furnish makes, in the group "team", everything that op names, and returns its request line.
func (f *fixture) furnish(op operation) string {
	d := definition("team", "ping", "")
	d.HTTP.Body = ""
	must(f.root.PutJob(ctx, d, 0))
	f.ok(f.root.SetSecret(ctx, "team", "ping", "v"))
	must(f.root.SetChannel(ctx, "team", "ping", webhook()))
	run := must(f.root.RunNow(ctx, d.Ref(), client.RunOptions{Key: "once"}))
	time.Sleep(time.Second)
	line := strings.NewReplacer(
		"{group}", "team", "{name}", "ping", "{number}", "1", "{ref}", "none", "uploads/{id}", "uploads/none",
		"runs/{id}", "runs/"+string(run.ID),
		"attempts/{id}", fmt.Sprint("attempts/", must(f.root.Run(ctx, run.ID)).Attempts[0].ID),
		"keys/{id}", "keys/"+must(f.root.CreateKey(ctx, account.NewKey{Name: "k", Grants: grants("team:viewer")})).ID,
		"backfills/{id}", "backfills/none",
		"/preview", "/preview?schedule=@daily",
	).Replace(op.line)
	if slices.Contains(op.Parameters, struct{ Name, In string }{"group", "query"}) {
		line += "?group=team"
	}
	return line
}

// forWorkers is all that the role worker reaches, given a job with another target.
var forWorkers = []string{
	"get-health", "sign-in", "sign-out", "change-password", "get-me", "preview-schedule", "list-groups",
	"list-runs", "get-run", "get-attempt", "sync-worker", "list-workers", "get-run-progress", "list-tries", "list-worker-logs",
}

func TestEveryRouteAsAWorker(t *testing.T) {
	scenario(t, func(f *fixture) {
		must(f.root.CreateGroup(ctx, "team", ""))
		// The viewer's grant passes the first check of a route that names no group.
		own, other := f.key("team:worker", "default:viewer"), f.key("default:worker")
		for _, op := range f.operations() {
			id, want := op.OperationID, permissions[op.OperationID]
			line := f.furnish(op)
			for token, allowed := range map[string]bool{own: slices.Contains(forWorkers, id), other: slices.Contains(forWorkers, id) && want.least <= outsider} {
				w := f.send(token, line, want.body)
				refused := w.Code == http.StatusForbidden || want.hides && w.Code == http.StatusNotFound || want.least == target && w.Code == http.StatusUnauthorized
				if allowed && w.Code >= 300 && f.problems(w)[0].Code != allowedRefusals[id] || !allowed && (!refused || f.problems(w)[0].Code == allowedRefusals[id]) {
					t.Errorf("%s as a worker (of the group: %v): %d %s", id, token == own, w.Code, w.Body)
				}
			}
		}
	})
}

func TestAWorkerSavesOnlyWorkerJobs(t *testing.T) {
	scenario(t, func(f *fixture) {
		must(f.root.CreateGroup(ctx, "team", ""))
		hook := must(f.root.CreateJob(ctx, definition("team", "hook", ""))).Job
		c := f.client(f.key("team:worker"))
		task := func(group, name string) job.Definition {
			return job.Definition{Group: group, Name: name, Target: job.Target{Worker: &job.Worker{Task: "t"}}}
		}
		must(c.CreateJob(ctx, task("team", "mine")))
		edited := must(c.Job(ctx, job.Ref{Group: "team", Name: "mine"})).Definition
		edited.Schedule = "@daily"
		must(c.Apply(ctx, []job.Definition{edited, task("team", "second")}, false))

		for name, row := range map[string]struct {
			d     job.Definition
			code  problem.Code
			field string
		}{
			"a new job with another target": {definition("team", "new", ""), "access.not_worker_job", "worker"},
			"its job given another target":  {definition("team", "mine", ""), "access.not_worker_job", "worker"},
			"taking over another's job":     {task("team", "hook"), "access.not_worker_job", "name"},
			"a job of another group":        {task("default", "mine"), "access.denied", ""},
		} {
			if field := f.refused(errOf(c.PutJob(ctx, row.d, 0)), problem.Forbidden, row.code); field != row.field {
				t.Errorf("%s: refused at %q, want %q", name, field, row.field)
			}
			f.refused(errOf(c.CreateJob(ctx, row.d)), problem.Forbidden, row.code)
			f.refused(errOf(c.Apply(ctx, []job.Definition{task("team", "fine"), row.d}, false)), problem.Forbidden, row.code)
		}
		if jobs := must(f.root.JobPage(ctx, client.JobQuery{})).Items; len(jobs) != 3 || !reflect.DeepEqual(jobs[0], hook) || jobs[1].Schedule != "@daily" {
			t.Errorf("the jobs are %+v", jobs)
		}
		must(f.root.PauseJob(ctx, edited.Ref()))
		f.refused(errOf(c.PutJob(ctx, edited, 0)), problem.Forbidden, "access.denied")
		f.refused(errOf(f.root.CreateUser(ctx, account.NewUser{Name: "ann", Password: password, Grants: grants("team:worker")})), problem.Invalid, "value.unknown")
	})
}

func TestEveryRouteAsEveryRole(t *testing.T) {
	scenario(t, func(f *fixture) {
		must(f.root.CreateGroup(ctx, "team", ""))
		must(f.root.CreateUser(ctx, account.NewUser{Name: "ping", Password: password}))
		tokens := []string{"", f.key("default:admin"), f.key("team:viewer", "default:operator"), f.key("team:operator"), f.key("team:admin", "*:operator"), f.key("*:admin")}
		operations := f.operations()
		if len(operations) != len(permissions) {
			t.Errorf("%d routes are registered and %d are listed", len(operations), len(permissions))
		}
		for _, op := range operations {
			want, ok := permissions[op.OperationID]
			if !ok || (want.least == nobody) != (op.Security == nil) {
				t.Errorf("%s is not listed, or its security is documented as %v", op.OperationID, op.Security)
				continue
			}
			for caller, token := range tokens {
				w := f.send(token, f.furnish(op), want.body)
				var right bool
				switch {
				// Any group's admin may list keys, and sees only that group's.
				case caller >= want.least || caller == outsider && op.OperationID == "list-keys":
					right = w.Code < 300 || f.problems(w)[0].Code == allowedRefusals[op.OperationID]
				case caller == nobody || want.least == target:
					right = w.Code == http.StatusUnauthorized && w.Header().Get("WWW-Authenticate") == "Bearer"
				default:
					right = w.Code == http.StatusForbidden || want.hides && w.Code == http.StatusNotFound && f.problems(w)[0].Code != allowedRefusals[op.OperationID]
				}
				if !right || strings.Contains(w.Body.String(), ":null") {
					t.Errorf("%s as caller %d: %d %s", op.OperationID, caller, w.Code, w.Body)
				}
			}
		}
	})
}

func TestActingOnManyRunsChecksEach(t *testing.T) {
	scenario(t, func(f *fixture) {
		var ids []job.RunID
		for _, group := range []string{"hidden", "viewed", "operated"} {
			must(f.root.CreateGroup(ctx, group, ""))
			d := definition(group, "ping", "")
			must(f.root.PutJob(ctx, d, 0))
			ids = append(ids, must(f.root.RunNow(ctx, d.Ref(), client.RunOptions{})).ID)
		}
		time.Sleep(time.Second)
		c := f.client(f.key("viewed:viewer", "operated:operator"))
		for id, results := range map[string][]wire.RunResult{
			"cancel-run": must(c.CancelRuns(ctx, ids)), "retry-run": must(c.RetryRuns(ctx, ids)), "discard-run": must(c.DiscardRuns(ctx, ids)),
		} {
			for i, want := range []problem.Code{"run.not_found", "access.denied", allowedRefusals[id]} {
				if got := results[i].Errors; len(got) != 1 || got[0].Code != want {
					t.Errorf("%s of run %d gave %+v, want %s", id, i, results[i], want)
				}
			}
		}
	})
}

func TestNothingLeaksAcrossGroups(t *testing.T) {
	scenario(t, func(f *fixture) {
		must(f.root.CreateGroup(ctx, "private", ""))
		theirs := definition("private", "hidden", "* * * * * ?")
		must(f.root.Apply(ctx, []job.Definition{theirs, definition("", "mine", "* * * * * ?")}, false))
		time.Sleep(20 * time.Second)
		token := f.key("default:admin")
		f.key("private:viewer")

		for _, path := range []string{"jobs", "runs", "runs?state=succeeded", "reports/daily", "groups", "keys"} {
			if all := f.send(rootKey, "GET /v1/"+path, "").Body.String(); !strings.Contains(all, "private") {
				t.Errorf("root does not see the group in %s: %s", path, all)
			}
			if own := f.send(token, "GET /v1/"+path, "").Body.String(); strings.Contains(own, "private") || !strings.Contains(own, "default") {
				t.Errorf("%s shows %s", path, own)
			}
		}

		c := f.client(token)
		run := must(f.root.RunPage(ctx, client.RunQuery{Group: "private", State: job.Succeeded})).Items[0]
		alike := func(hidden, unreal string, call func(string) error) {
			t.Helper()
			got, want := call(hidden), call(unreal)
			if got == nil || want == nil || got.Error() != strings.ReplaceAll(want.Error(), unreal, hidden) {
				t.Errorf("%s gives %v, but %s gives %v", hidden, got, unreal, want)
			}
		}
		alike(string(run.ID), "99-946684801", func(id string) error { return errOf(c.Run(ctx, job.RunID(id))) })
		alike("private", "missing", func(group string) error { return errOf(c.Job(ctx, job.Ref{Group: group, Name: "hidden"})) })
		alike("private", "missing", func(group string) error { return errOf(c.CreateJob(ctx, definition(group, "x", ""))) })
		alike("private", "missing", func(group string) error { return errOf(c.RunPage(ctx, client.RunQuery{Group: group, Job: "hidden"})) })

		before := must(f.root.JobPage(ctx, client.JobQuery{}))
		field := f.refused(errOf(c.Apply(ctx, []job.Definition{definition("", "fine", ""), definition("private", "hidden", "")}, false)), problem.Forbidden, "access.denied")
		if after := must(f.root.JobPage(ctx, client.JobQuery{})); field != "jobs[1].group" || !reflect.DeepEqual(before, after) {
			t.Errorf("refused at %q, leaving %v", field, after)
		}
	})
}

func TestNamingAParentTakesViewOfItsGroup(t *testing.T) {
	scenario(t, func(f *fixture) {
		must(f.root.CreateGroup(ctx, "private", ""))
		must(f.root.CreateJob(ctx, definition("private", "source", "")))
		d := definition("", "follower", "")
		d.AfterFailure = []string{"private/source"}
		blind := f.client(f.key("default:admin"))
		for want, err := range map[string]error{
			"after_failure[0]":         errOf(blind.PutJob(ctx, d, 0)),
			"jobs[0].after_failure[0]": errOf(blind.Apply(ctx, []job.Definition{d}, true)),
		} {
			if field := f.refused(err, problem.Forbidden, "access.denied"); field != want {
				t.Errorf("refused at %q, want %q", field, want)
			}
		}
		f.ok(errOf(f.client(f.key("default:operator", "private:viewer")).CreateJob(ctx, d)))
	})
}

func TestClearingTakesAnExplicitChoice(t *testing.T) {
	scenario(t, func(f *fixture) {
		d := definition("", "ping", "")
		must(f.root.CreateJob(ctx, d))
		must(f.root.RunNow(ctx, d.Ref(), client.RunOptions{}))
		time.Sleep(time.Second)
		c := f.client(f.key("default:admin"))
		f.refused(errOf(c.ClearRuns(ctx, wire.Clear{Keep: new(0)})), problem.Invalid, "clear.scope")
		f.refused(errOf(c.ClearRuns(ctx, wire.Clear{All: true, Job: "ping", Keep: new(0)})), problem.Invalid, "clear.scope")
		f.refused(errOf(c.ClearRuns(ctx, wire.Clear{Job: "ping"})), problem.Invalid, "clear.bound")
		f.refused(errOf(c.ClearRuns(ctx, wire.Clear{All: true, Keep: new(0)})), problem.Forbidden, "access.denied_all_groups")
		if count := must(c.ClearRuns(ctx, wire.Clear{Job: "ping", Keep: new(0)})); count != 1 {
			t.Errorf("cleared %d runs, want the one that the refusals left", count)
		}
	})
}
