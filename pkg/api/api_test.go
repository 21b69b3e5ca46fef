package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/api"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

func (f *fixture) equal(got, want any) {
	f.t.Helper()
	if !reflect.DeepEqual(got, want) {
		f.t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAJobsLife(t *testing.T) {
	scenario(t, func(f *fixture) {
		c, d := f.root, definition("", "夜间-report", "0 9 * * *")
		created := must(c.CreateJob(ctx, d))
		f.equal(created.Change, job.Created)
		f.equal(must(c.CreateJob(ctx, d)), job.Saved{Change: job.Unchanged, Job: created.Job})
		f.equal(must(c.Job(ctx, d.Ref())), created.Job)

		d.Description = "edited"
		f.refused(errOf(c.CreateJob(ctx, d)), problem.Conflict, "job.exists")
		f.equal(must(c.PutJob(ctx, d, 1)).Job.Revision, 2)
		d.Description = "edited by someone else"
		f.refused(errOf(c.PutJob(ctx, d, 1)), problem.Conflict, "job.changed")

		f.equal(must(c.PauseJob(ctx, d.Ref())).Status, job.StatusPaused)
		f.equal(must(c.ResumeJob(ctx, d.Ref())).Status, job.StatusScheduled)
		f.ok(c.DeleteJob(ctx, d.Ref()))
		f.refused(errOf(c.Job(ctx, d.Ref())), problem.NotFound, "job.not_found")
	})
}

func TestPutTakesBackWhatGetGave(t *testing.T) {
	scenario(t, func(f *fixture) {
		const path = " /v1/groups/default/jobs/ping"
		f.equal(f.send(rootKey, "PUT"+path, `{"schedule":"@hourly","jitter":"1m","zone":null,"start_at":"2001-01-01T00:00:00+08:00","http":{"url":"http://127.0.0.1/","headers":{"A":"b"}}}`).Code, 201)
		read := f.send(rootKey, "GET"+path, "").Body.String()
		if w := f.send(rootKey, "PUT"+path, read); w.Code != 200 || !strings.Contains(w.Body.String(), `"change":"unchanged"`) {
			t.Errorf("%d %s", w.Code, w.Body)
		}
		f.equal(f.send(rootKey, "PUT"+path, strings.Replace(read, "@hourly", "@daily", 1)).Code, 200)
		f.equal(f.send(rootKey, "PUT"+path, strings.Replace(read, "@hourly", "@weekly", 1)).Code, 409)
	})
}

func TestApply(t *testing.T) {
	scenario(t, func(f *fixture) {
		c := f.root
		var defs []job.Definition
		for i := range 7 {
			defs = append(defs, definition("", fmt.Sprint("job", i), "@daily"))
		}
		jobs := func() []job.Job { return must(client.Collect(c.Jobs(ctx, client.JobQuery{PageSize: 3}), 0)) }

		bad := definition("", "bad", "@daily")
		bad.Zone = "Mars/Base"
		f.equal(f.refused(errOf(c.Apply(ctx, append(defs, bad), false)), problem.Invalid, "zone.unknown"), "jobs[7].zone")
		f.equal(f.refused(errOf(c.Apply(ctx, append(defs, definition("ops", "a", "")), false)), problem.Invalid, "group.unknown"), "jobs[7].group")
		f.equal(must(c.Apply(ctx, defs, true)).Jobs[6].Change, job.Created)
		f.equal(f.send(rootKey, "GET /v1/jobs", "").Body.String(), `{"items":[]}`+"\n")

		applied := must(c.Apply(ctx, defs, false)).Jobs[6]
		f.equal(len(jobs()), 7)
		f.equal([]any{applied.Name, applied.ID, applied.NextAt}, []any{"job6", jobs()[6].ID, jobs()[6].Next[0]})
		f.equal(must(c.Apply(ctx, defs, false)).Jobs[6].Change, job.Unchanged)
		f.equal(len(must(c.Apply(ctx, nil, false)).Jobs), 0)
	})
}

func TestRunNow(t *testing.T) {
	scenario(t, func(f *fixture) {
		c, ref := f.root, must(f.root.CreateJob(ctx, definition("", "ping", ""))).Job.Ref()
		opt := client.RunOptions{Params: new("other"), Key: "order-17"}
		id := must(c.RunNow(ctx, ref, opt)).ID
		time.Sleep(2 * time.Second)
		run := must(c.RunNow(ctx, ref, opt))
		f.equal([]any{run.ID, run.State, run.Attempts[0].Response}, []any{id, job.Succeeded, "other"})
		f.equal(must(c.RunOfAttempt(ctx, run.Attempts[0].ID)), run)
		f.refused(errOf(c.RunNow(ctx, ref, client.RunOptions{Key: opt.Key})), problem.Conflict, "request.key_reused")

		f.equal(f.send(rootKey, "POST /v1/groups/default/jobs/ping/run", "").Code, 202)
		time.Sleep(2 * time.Second)
		runs := must(client.Collect(c.Runs(ctx, client.RunQuery{Job: "ping"}), 0))
		f.equal([]any{len(runs), runs[0].Attempts[0].Response}, []any{2, "hello"})
	})
}

func TestRunsAndReport(t *testing.T) {
	scenario(t, func(f *fixture) {
		c, start := f.root, time.Now().UTC()
		must(c.Apply(ctx, []job.Definition{definition("", "a", "10-19 0 * * * ?"), definition("", "b", "15 0 * * * ?")}, false))
		time.Sleep(40 * time.Second)
		seconds := func(q client.RunQuery) (all []int) {
			q.PageSize = 2
			for _, run := range must(client.Collect(c.Runs(ctx, q), 0)) {
				all = append(all, run.PlannedAt.Second())
			}
			return all
		}
		f.equal(seconds(client.RunQuery{From: start.Add(14 * time.Second), To: start.Add(16 * time.Second)}), []int{16, 15, 15, 14})
		f.equal(seconds(client.RunQuery{Job: "b", State: job.Succeeded}), []int{15})
		f.equal(seconds(client.RunQuery{State: job.Failed}), []int(nil))

		days := must(c.DailyReport(ctx, client.ReportQuery{}))
		f.equal([]any{len(days), days[6].Day, days[6].Counts}, []any{7, start.Format(time.DateOnly), job.Counts{Succeeded: 11}})
		f.equal(len(must(c.DailyReport(ctx, client.ReportQuery{Group: "default", From: start, To: start}))), 1)
	})
}

func TestPreview(t *testing.T) {
	scenario(t, func(f *fixture) {
		after := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
		p := must(f.root.Preview(ctx, client.PreviewQuery{Schedule: "0 9 * * MON", Zone: "Asia/Shanghai", After: after, Count: 2}))
		f.equal(p.Next, []time.Time{after.Add(time.Hour), after.Add(169 * time.Hour)})
		f.equal([]string{p.Words, p.Zone}, []string{"At 09:00 on Monday", "Asia/Shanghai"})
		f.equal(must(f.root.Preview(ctx, client.PreviewQuery{Schedule: "manual"})).Next, []time.Time{})
	})
}

func TestAGroupsLife(t *testing.T) {
	scenario(t, func(f *fixture) {
		c := f.root
		must(c.CreateGroup(ctx, "ops", "Ops"))
		renamed := must(c.SetGroupTitle(ctx, "ops", "Operations"))
		f.equal(must(c.Group(ctx, "ops")), account.Group{ID: 1, Name: "ops", Title: "Operations"})
		f.equal(must(client.Collect(c.Groups(ctx), 0))[1], renamed)

		f.ok(c.SetSecret(ctx, "ops", "token", "s3cret"))
		f.ok(c.SetSecret(ctx, "ops", "old", "s3cret"))
		f.ok(c.DeleteSecret(ctx, "ops", "old"))
		if list := f.send(rootKey, "GET /v1/groups/ops/secrets", "").Body.String(); !strings.Contains(list, "token") || strings.Contains(list, "old") || strings.Contains(list, "s3cret") {
			t.Errorf("secrets = %s", list)
		}
		first, second := must(c.SigningKey(ctx, "ops")), must(c.RotateSigningKey(ctx, "ops"))
		f.equal([]any{first == second, must(c.SigningKey(ctx, "ops"))}, []any{false, second})

		ref := must(c.CreateJob(ctx, definition("ops", "ping", ""))).Job.Ref()
		f.refused(c.DeleteGroup(ctx, "ops"), problem.Conflict, "group.not_empty")
		f.equal(len(must(client.Collect(c.Secrets(ctx, "ops"), 0))), 1)
		f.ok(c.DeleteJob(ctx, ref))
		f.ok(c.DeleteGroup(ctx, "ops"))

		must(c.CreateGroup(ctx, "ops", ""))
		f.equal([]any{len(must(client.Collect(c.Secrets(ctx, "ops"), 0))), must(c.SigningKey(ctx, "ops")) == second}, []any{0, false})
	})
}

func TestUsersSessionsAndKeys(t *testing.T) {
	scenario(t, func(f *fixture) {
		ann := must(f.root.CreateUser(ctx, account.NewUser{Name: "ann", Password: password, Grants: grants("default:admin")}))
		f.equal(must(f.root.User(ctx, "ann")), ann)
		f.equal(must(client.Collect(f.root.Users(ctx), 0))[1], ann)

		session := must(f.client("").SignIn(ctx, "ann", password))
		c := f.client(session.Token)
		f.equal(must(c.Me(ctx)), account.Identity{Kind: account.KindUser, Name: "ann", Grants: ann.Grants, ExpiresAt: session.ExpiresAt})

		key := must(c.CreateKey(ctx, account.NewKey{Name: "ci", Grants: grants("default:viewer")}))
		f.equal(must(client.Collect(c.Keys(ctx), 0)), []account.Key{key.Key})
		f.equal(must(f.client(key.Token).Me(ctx)).Name, "ci")
		f.ok(c.DeleteKey(ctx, key.ID))
		f.refused(errOf(f.client(key.Token).Me(ctx)), problem.Unauthenticated, "auth.invalid")

		f.ok(c.ChangePassword(ctx, password, "something new"))
		c = f.client(must(c.SignIn(ctx, "ann", "something new")).Token)
		f.equal(must(f.root.UpdateUser(ctx, "ann", account.UserChange{})).Grants, ann.Grants)
		f.equal(must(f.root.UpdateUser(ctx, "ann", account.UserChange{Grants: []account.Grant{}})).Grants, []account.Grant{})
		f.refused(errOf(c.JobPage(ctx, client.JobQuery{})), problem.Forbidden, "access.denied_any_group")
		f.ok(c.SignOut(ctx))
		f.refused(errOf(c.Me(ctx)), problem.Unauthenticated, "auth.invalid")

		f.ok(f.root.DeleteUser(ctx, "ann"))
		f.refused(f.root.DeleteUser(ctx, "admin"), problem.Conflict, "user.last_admin")
	})
}

func TestPublicPagesLoadNothingFromElsewhere(t *testing.T) {
	scenario(t, func(f *fixture) {
		for path, want := range map[string]string{"/": "secondhand job apply", "/openapi.json": `"openapi":"3.1.0"`, "/healthz": `{"status":"ok"}`} {
			w := f.send("", "GET "+path, "")
			body := w.Body.String()
			foreign := slices.ContainsFunc([]string{"://", "$schema", "ErrorModel"}, func(text string) bool { return strings.Contains(body, text) })
			if w.Code != 200 || !strings.Contains(body, want) || foreign {
				t.Errorf("%s: %d %.300s", path, w.Code, body)
			}
		}
	})
}

func unbootstrapped() api.Config {
	e := engine.New(engine.Config{Store: memory.NewStore(), Queue: memory.NewQueue(), Targets: echo{}, Pace: engine.EmbeddedPace})
	return api.Config{Engine: e, Access: access.New(memory.NewStore(), nil), Secrets: secret.New(memory.NewStore())}
}

func TestOverASocketUnderAPrefix(t *testing.T) {
	f, cfg := &fixture{t: t}, unbootstrapped()
	f.ok(cfg.Engine.Open(ctx))
	f.ok(cfg.Access.Bootstrap(ctx, access.Root{APIKey: rootKey, AdminPassword: password}))
	server := httptest.NewServer(http.StripPrefix("/prod", api.New(cfg)))
	defer server.Close()
	c := must(client.New(client.Config{URL: server.URL + "/prod", Token: rootKey}))
	f.ok(c.Health(ctx))
	f.equal(must(c.PutJob(ctx, definition("", "夜间", ""), 0)).Job.Name, "夜间")
	f.refused(c.SetSecret(ctx, "", "big", strings.Repeat("x", 4<<20)), problem.TooLarge, "body.too_large")
}

func BenchmarkNew(b *testing.B) {
	cfg := unbootstrapped()
	b.ReportAllocs()
	for b.Loop() {
		api.New(cfg)
	}
}
