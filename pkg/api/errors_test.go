package api_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func TestBadInput(t *testing.T) {
	const (
		create = "POST /v1/jobs"
		apply  = "POST /v1/jobs/apply"
		put    = "PUT /v1/groups/default/jobs/a"
		target = `"http":{"url":"http://127.0.0.1/"}`
	)
	rows := []struct {
		name, request, body string
		status              int
		code                problem.Code
		field               string
		line                int
		says                string
	}{
		{"no such path", "GET /api/registry", "", 404, "route.not_found", "", 0, "/openapi.json"},
		{"no docs page", "GET /docs", "", 404, "route.not_found", "", 0, ""},
		{"wrong method", "DELETE /v1/jobs", "", 405, "route.method", "", 0, "GET, POST"},
		{"no body", create, "", 400, "body.missing", "", 0, ""},
		{"malformed JSON", create, "{\n\"name\": \"a\"\n  \"zone\": \"UTC\"}", 400, "body.syntax", "", 3, "column 3"},
		{"cut short", create, `{"name":`, 400, "body.syntax", "", 1, "end of"},
		{"only space", create, " ", 400, "body.syntax", "", 1, ""},
		{"two values", create, `{} {}`, 400, "body.syntax", "", 1, ""},
		{"endless nesting", create, strings.Repeat("[", 100000), 400, "body.syntax", "", 1, ""},
		{"not UTF-8", create, "{\"name\":\"\xff\"}", 400, "body.encoding", "", 0, ""},
		{"not an object", create, `[{"a":[]}]`, 400, "value.wrong_type", "", 1, "object"},
		{"null", create, `null`, 400, "value.wrong_type", "", 1, "object"},
		{"misspelt key", apply, "{\"jobs\":[{},\n{\"shedule\":{\"a\":1}}]}", 400, "key.misspelt", "jobs[1].shedule", 2, `"schedule"`},
		{"key in capitals", create, `{"Name":"a"}`, 400, "key.misspelt", "Name", 1, `"name"`},
		{"unknown key", create, `{"http":{"url":"u","colour":1}}`, 400, "key.unknown", "http.colour", 1, "body, headers, method, url"},
		{"repeated key", create, `{"name":"a","name":"b"}`, 400, "key.repeated", "name", 1, ""},
		{"missing key", create, `{"http":{}}`, 400, "value.missing", "http.url", 1, ""},
		{"null list", apply, `{"jobs":null}`, 400, "value.missing", "jobs", 1, ""},
		{"bad duration", create, `{"timeout":"5 minutes"}`, 400, "duration.invalid", "timeout", 1, "5 minutes"},
		{"duration as a number", create, `{"timeout":30}`, 400, "value.wrong_type", "timeout", 1, `"30s"`},
		{"bad time", create, `{"start_at":"2027-01-04 09:00"}`, 400, "time.invalid", "start_at", 1, ""},
		{"time past the year 9999 in UTC", create, `{"end_at":"9999-12-31T23:59:59-08:00"}`, 400, "time.invalid", "end_at", 1, ""},
		{"fraction", create, `{"retries":1.5}`, 400, "value.wrong_type", "retries", 1, ""},
		{"header that is not text", create, `{"http":{"url":"u","headers":{"X-A":1}}}`, 400, "value.wrong_type", "http.headers.X-A", 1, ""},
		{"unknown zone", create, `{"name":"a","zone":"Mars/Base",` + target + `}`, 400, "zone.unknown", "zone", 0, ""},
		{"unknown group", create, `{"name":"a","group":"ops",` + target + `}`, 400, "group.unknown", "group", 0, "secondhand group create ops"},
		{"group that is a command", create, `{"name":"a","group":"a;b",` + target + `}`, 400, "name.invalid", "group", 0, ""},
		{"body against path", put, `{"name":"b",` + target + `}`, 400, "job.path_mismatch", "name", 0, ""},
		{"oversized body", create, strings.Repeat(" ", wire.MaxBody+1), 413, "body.too_large", "", 0, "1048576"},
		{"oversized apply", apply, strings.Repeat(" ", wire.MaxApplyBody+1), 413, "body.too_large", "", 0, "5242880"},
		{"too many jobs", apply, `{"jobs":[{}` + strings.Repeat(",{}", engine.MaxApply) + `]}`, 413, "list.too_long", "jobs", 1, "10000"},
		{"bad name in a path", "GET /v1/groups/default/jobs/a%00b", "", 400, "name.invalid", "name", 0, ""},
		{"no such job", "GET /v1/groups/default/jobs/a", "", 404, "job.not_found", "name", 0, ""},
		{"no such group", "GET /v1/jobs?group=ops", "", 404, "group.not_found", "group", 0, ""},
		{"secret in no group", "PUT /v1/groups/ops/secrets/a", `{"value":"v"}`, 404, "group.not_found", "group", 0, ""},
		{"malformed run id", "GET /v1/runs/%00", "", 404, "run.not_found", "id", 0, ""},
		{"attempt id that is no number", "GET /v1/attempts/x", "", 400, "parameter.invalid", "id", 0, ""},
		{"negative attempt id", "GET /v1/attempts/-1", "", 404, "run.not_found", "id", 0, ""},
		{"misspelt filter", "GET /v1/runs?stat=failed", "", 400, "key.misspelt", "stat", 0, `"state"`},
		{"repeated filter", "GET /v1/runs?state=failed&state=missed", "", 400, "query.repeated", "state", 0, ""},
		{"filter that does not decode", "GET /v1/runs?job=%zz", "", 400, "query.malformed", "", 0, ""},
		{"unknown state", "GET /v1/runs?state=done", "", 400, "parameter.invalid", "state", 0, "succeeded"},
		{"limit too high", "GET /v1/runs?limit=501", "", 400, "parameter.invalid", "limit", 0, "500"},
		{"bad cursor", "GET /v1/runs?cursor=%00", "", 400, "cursor.invalid", "cursor", 0, ""},
		{"bad time filter", "GET /v1/runs?from=yesterday", "", 400, "time.invalid", "from", 0, ""},
		{"backwards range", "GET /v1/runs?from=2027-01-02T00:00:00+08:00&to=2027-01-01T00:00:00Z", "", 400, "range.backwards", "from", 0, ""},
		{"bad day", "GET /v1/reports/daily?to=2027-02-30", "", 400, "day.invalid", "to", 0, ""},
		{"no schedule", "GET /v1/schedules/preview", "", 400, "parameter.invalid", "schedule", 0, "missing"},
		{"schedule that never fires", "GET /v1/schedules/preview?schedule=0+0+30+2+*", "", 400, "schedule.never_fires", "schedule", 0, ""},
	}
	scenario(t, func(f *fixture) {
		for _, row := range rows {
			w := f.send(rootKey, row.request, row.body)
			all := f.problems(w)
			if p := all[0]; len(all) != 1 || w.Code != row.status || p.Code != row.code || p.Field != row.field || p.Line != row.line || !strings.Contains(p.Error(), row.says) {
				t.Errorf("%s: %d %s", row.name, w.Code, w.Body)
			}
		}
		if got := f.send("", "POST /healthz", "").Header().Get("Allow"); got != http.MethodGet {
			t.Errorf("Allow = %q", got)
		}
		all := f.problems(f.send(rootKey, apply, `{"jobs":[0`+strings.Repeat(",0", 5000)+`]}`))
		if len(all) != 101 || all[100].Code != "problems.more" {
			t.Errorf("5,001 faults gave %d problems", len(all))
		}
	})
}

func TestABodyOfUnknownLengthIsCutOff(t *testing.T) {
	scenario(t, func(f *fixture) {
		body := strings.NewReader(strings.Repeat(" ", wire.MaxBody))
		w := httptest.NewRecorder()
		f.handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/sessions", io.NopCloser(body)))
		if read := wire.MaxBody - body.Len(); f.problems(w)[0].Code != "body.too_large" || read > 16<<10 {
			t.Errorf("read %d bytes and answered %s", read, w.Body)
		}
	})
}

func TestSecretsAreNotEchoed(t *testing.T) {
	scenario(t, func(f *fixture) {
		for _, row := range [][2]string{
			{"POST /v1/sessions", `{"user":"admin","password":"Q4242"}`},
			{"POST /v1/sessions", `{"user":"Q4242 Q4242","password":"x"}`},
			{"POST /v1/sessions", `{"password":"Q4242"}`},
			{"POST /v1/sessions", `{"user":"admin","password":Q4242}`},
			{"POST /v1/sessions", `{"user":"admin","password":4242}`},
			{"POST /v1/sessions", `{"user":"admin","pasword":"Q4242"}`},
			{"POST /v1/users", `{"name":"ann","password":"Q4242"}`},
			{"PUT /v1/groups/default/secrets/a", `{"value":["Q4242"]}`},
			{"PUT /v1/groups/default/secrets/a", `{"value":"` + strings.Repeat("Q4242", 2000) + `"}`},
			// Valid JSON for a time, which only the final decoding refuses.
			{"POST /v1/jobs", `{"description":"Q4242","start_at":"2027-01-04T09:00:00\u005a"}`},
			{"DELETE /v1/keys/shk_Q4242", ""},
		} {
			w := f.send(rootKey, row[0], row[1])
			if strings.Contains(w.Body.String(), "Q") || strings.Contains(w.Body.String(), "4242") || f.problems(w)[0].Code == "server.fault" {
				t.Errorf("%s %.60s: %d %s", row[0], row[1], w.Code, w.Body)
			}
		}
	})
}

func TestOurOwnFaultsAreLoggedAndNotShown(t *testing.T) {
	scenario(t, func(f *fixture) {
		for cause, fault := range map[string]func() error{
			"disk on fire": func() error { return errors.New("disk on fire") },
			"nil map":      func() error { panic("nil map") },
		} {
			f.vault.fault = fault
			w := f.send(rootKey, "DELETE /v1/groups/default/secrets/a", "")
			if w.Code != 500 || f.problems(w)[0].Code != "server.fault" || strings.Contains(w.Body.String(), cause) || !strings.Contains(f.log.String(), cause) {
				t.Errorf("answered %d %s and logged %s", w.Code, w.Body, &f.log)
			}
		}
	})
}

func TestTooManySignInsSayWhenToReturn(t *testing.T) {
	scenario(t, func(f *fixture) {
		for range access.MaxAttempts {
			f.refused(errOf(f.root.SignIn(ctx, "admin", "guess")), problem.Unauthenticated, "sign_in.failed")
		}
		w := f.send("", "POST /v1/sessions", `{"user":"admin","password":"`+password+`"}`)
		if w.Code != 429 || w.Header().Get("Retry-After") != "900" {
			t.Errorf("%d %v %s", w.Code, w.Header(), w.Body)
		}
	})
}
