package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// echo answers with the Authorization header's length and the body, and refuses the body "no".
func echo(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "no" {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprintf(w, "%d %s", len(r.Header.Get("Authorization")), body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestScheduleNext(t *testing.T) {
	s := newShell(t)
	const next = "schedule next --after 2027-01-01T00:00:00Z -n 2 "
	s.ok(`"next":["2027-01-04T00:00:00Z","2027-01-11T00:00:00Z"]`, next+"--json --zone Asia/Tokyo", "0 0 9 ? * MON")
	s.ok("At 09:00 on Monday (Asia/Tokyo)\nMon 2027-01-04 09:00:00 JST  Mon 2027-01-04 01:00:00 CET here\n", next+"--zone Asia/Tokyo", "0 0 9 ? * MON")
	s.ok(`"next":["2027-01-01T01:30:00Z","2027-01-01T03:00:00Z"]`, next+"--json", "rate(90 minutes)")
	s.ok(`"next":["2028-01-01T00:00:00Z"]`, next+"--json", "0 0 0 1 1 ? 2028")
	s.fails(1, "never fires", next, "0 0 0 31 2 ?")
	s.fails(1, "never fires after", next, "0 0 0 1 1 ? 2020")
	s.fails(1, `{"errors":[{"code":"zone.unknown","field":"zone"`, next+"--json --zone Mars/Olympus", "@daily")
	s.fails(2, "put quotes", next+"0 9 1 1 1")
}

func TestMisuseIsRefusedBeforeConnecting(t *testing.T) {
	s := newShell(t)
	for line, want := range map[string]string{
		"jbo":                              "Did you mean this?\n  job",
		"job pasue x":                      "did you mean pause?",
		"job get":                          "JOB is missing",
		"job list x":                       "only flags",
		"job create x":                     "url function queue",
		"job create x --url u --queue q":   "[queue url] were all set",
		"job edit x --timeout 3":           `--timeout: "3" is not a duration`,
		"job edit x --end-at 2027-01-04":   "--end-at: ",
		"job edit x --body \xff":           "--body: the value is not UTF-8",
		"job edit x -H hunter2":            "--header: a header needs a colon",
		"job apply -f a -f b":              "give one file",
		"run list --since yesterday":       "--since: ",
		"run list -n -1":                   "--limit: ",
		"report --from 01/02/2027":         "2027-01-04",
		"secret set token hunter2":         "standard input",
		"key create k --grant billing:god": "viewer, operator, admin",
		"serve --retention 1h":             "at least 1d",
	} {
		if text := s.fails(2, want, line); strings.Contains(text, "hunter2") {
			t.Errorf("%s repeats what may be a secret: %s", line, text)
		}
	}
}

func TestEditChangesOnlyWhatItNames(t *testing.T) {
	s := newShell(t)
	s.serve()
	s.ok("created a; it will not fire", "job create a --paused --schedule @daily --zone Asia/Tokyo --end-at 2999-01-01T00:00:00Z --jitter 1m --retries 7 "+
		"--overlap queue --timeout 5s --url http://127.0.0.1:1/a --method PUT --body b -H A:1 -H B:2 -H C:3")
	want := result[job.Job](s, "job get a").Definition
	if *want.Retries != 7 || want.Overlap != job.OverlapQueue || want.HTTP.Method != http.MethodPut || want.Zone != "Asia/Tokyo" {
		t.Fatalf("created %+v", want)
	}

	want.Retries, want.EndAt, want.Timeout = new(0), time.Time{}, job.Duration(30*time.Second)
	want.HTTP.URL, want.HTTP.Headers = "http://127.0.0.1:1/b", map[string]string{"a": "9", "C": "3"}
	got := result[job.Saved](s, "job edit a --retries 0 --end-at= --timeout= --url http://127.0.0.1:1/b -H a:9 -H B:").Job.Definition
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v with %+v\nwant %+v with %+v", got, got.HTTP, want, want.HTTP)
	}
	s.ok("unchanged a", "job edit a --retries 0")
	s.fails(1, "revision 2, not 1", "job edit a --retries 1 --revision 1")
	s.fails(1, "no flag names a change", "job edit a")
	s.fails(1, "lambda.function", "job edit a --function f")
	s.fails(1, "for an HTTP target", "job edit a --queue q -H A:1")
	s.ok("resumed a; next fire", "job resume a")
	s.ok("deleted job a", "job delete a")
	s.ok("[]\n", "job list --json")
}

func TestGroupsNameJobsAndComplete(t *testing.T) {
	s := newShell(t)
	s.serve()
	s.ok("created group billing", "group create billing")
	s.ok("updated group billing", "group edit billing --title Invoices")
	s.ok("Invoices", "group list")
	const file = "jobs:\n- {name: close, http: {url: 'http://127.0.0.1:1'}}\n- {name: clean, group: default, http: {url: 'http://127.0.0.1:1'}}"
	s.piping(file).ok("2 to create", "job apply -f - --dry-run -g billing")
	s.ok("[]\n", "job list --json")
	s.piping(file).ok("2 created", "job apply -f - -g billing")
	s.piping(file).ok("0 created, 0 updated, 2 unchanged", "job apply -f - -g billing")
	s.piping(file).fails(1, "stdin: line 2: jobs[0].group", "job apply -f - -g nowhere")
	s.ok("billing/close", "job get billing/close")
	s.ok("billing/close", "job get close --group billing")
	s.fails(1, "no job named", "job get close")
	s.fails(1, "leave out --group", "job get billing/close --group default")
	s.fails(1, "a name is required", "group delete", "")
	for line, want := range map[string]string{
		"job get c": "clean\n:4", "job pause b": "billing/close\n:4", "job run default/": "default/clean\n:4",
		"job get -g billing c": "close\n:4", "run list --job c": "clean\n:4", "report --group b": "billing\n:4", "job get clean c": ":4",
	} {
		if got := s.ok("", "__complete "+line); got != want+"\n" {
			t.Errorf("completing %q gave %q, want %q", line, got, want)
		}
	}
}

func TestRuns(t *testing.T) {
	s := newShell(t)
	s.serve()
	s.piping("four\r\n").ok("${secret:token}", "secret set token")
	s.ok("token", "secret list")
	s.ok("only on request", "job create a -H Authorization:${secret:token} --url", echo(t))
	s.ok("4 hello", "job run a --wait --params hello")
	s.fails(1, "ended as failed", "job run a --wait --params no")
	first := result[job.Run](s, "job run a --wait --key k")
	s.ok(string(first.ID), "job run a --key k")
	s.ok("Attempt 1  succeeded", "run get", string(first.ID))
	for flags, want := range map[string]int{"": 3, "-n 2": 2, "-n 0 --job a": 3, "--state failed": 1, "--since 1h": 3, "--until 1h": 0} {
		if got := result[[]job.Run](s, "run list "+flags); len(got) != want || got == nil {
			t.Errorf("run list %s gave %+v, want %d runs", flags, got, want)
		}
	}
	s.ok("HTTP 400", "run list --state failed")
	s.ok("\n2020-01-02  (all)  0 ", "report --from 2020-01-01 --to 2020-01-02")
	s.ok("deleted secret token", "secret delete token")
	s.piping("\n").fails(1, "no secret was given", "secret set token")
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	s := newShell(t)
	s.serve()
	const text = "a\x1b[2J\u009b\u202e\tb"
	s.ok("created", "job create a --url", echo(t), "--description", text)
	for _, shown := range []string{
		s.ok(`a\x1b[2J\u009b\u202e\tb`, "job get a"),
		s.ok(`a\u001b[2J\u009b\u202e\tb`, "job get a --json"),
		s.ok(`0 a\x1b[2J`, "job run a --wait --params", text),
		s.fails(1, `a\x1b[2J`, "job get", text),
	} {
		if strings.ContainsAny(shown, "\x1b\u009b\u202e") {
			t.Errorf("a control character is in %q", shown)
		}
	}
}

func TestKeysAndUsers(t *testing.T) {
	s := newShell(t)
	s.serve()
	key := result[account.IssuedKey](s, "key create watcher --grant default:viewer --expires 2d")
	if left := time.Until(key.ExpiresAt); left < 47*time.Hour || left > 49*time.Hour {
		t.Errorf("the key expires in %s, want 48h", left)
	}
	viewer := s.with("SECONDHAND_API_KEY", key.Token)
	viewer.ok("[]", "job list --json")
	viewer.fails(1, "error: ", "job create a --url http://127.0.0.1:1")
	s.ok("default:viewer", "key list")
	s.ok("deleted key", "key delete", key.ID)
	viewer.fails(1, "revoked", "job list")

	s.piping("a long enough password\n").ok("*:viewer", "user create oncall --grant viewer")
	s.ok("default:operator", "user edit oncall --grant default:operator")
	s.piping("another long password").ok("set the password", "user password oncall")
	s.ok("oncall", "user list")
	s.ok("deleted user", "user delete oncall")

	old := s.ok("whsec_", "signing-key get")
	if fresh := s.ok("whsec_", "signing-key rotate"); fresh == old || s.ok("", "signing-key get") != fresh {
		t.Errorf("rotating %q gave %q", old, fresh)
	}
}

func TestChainAsyncPoolAndAlertFlags(t *testing.T) {
	s := newShell(t)
	s.serve()
	for _, name := range []string{"a", "b", "c"} {
		s.ok("created", "job create --url http://127.0.0.1:1", name)
	}
	plain := result[job.Job](s, "job get c").Definition
	s.ok("runs after other jobs", "job edit c --after a --after-failure a,b --heartbeat 1m --async-timeout 2h --pool db:4 --alert-on-success --alert-too-long 5m --alert-no-success 25h")
	shown := strings.Join(strings.Fields(s.ok("", "job get c")), " ")
	for _, want := range []string{"After a After failure a, b", "lost after 1m of silence Async timeout 2h", "db, 4 at once", "each success a run longer than 5m no success for 25h"} {
		if !strings.Contains(shown, want) {
			t.Errorf("%q is not in: %s", want, shown)
		}
	}
	const undo = "job edit c --after= --after-failure= --async=false --heartbeat= --pool= --alert-on-success=false --alert-too-long= --alert-no-success="
	if got := result[job.Saved](s, undo).Job.Definition; !reflect.DeepEqual(got, plain) {
		t.Errorf("got %+v, want %+v", got, plain)
	}
}
