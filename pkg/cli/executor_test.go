package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/cli"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

func TestGlueFromFlagsAndFiles(t *testing.T) {
	s := newShell(t)
	s.serve()
	script := func(name, source string) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	child := result[job.Saved](s, "job create child --handler h").Job
	s.ok("created", fmt.Sprint("job create a --params x --route round --executor-timeout 5s --author Ann --glue-remark first --children ", child.ID), "--glue", script("a.sh", "echo\tone\n"))
	s.piping(fmt.Sprintf(`jobs:
  - name: a
    author: Ann
    executor: {params: x, route: round, timeout: 5s, children: [%d], glue: {type: shell, source: "echo\tone\n", remark: first}}`, child.ID)).ok("1 unchanged", "job apply -f -")
	s.piping("jobs:\n  - name: a\n    executor: {handler: h, children: [child]}").fails(1, `line 3: jobs[0].executor.children[0]: "child" is not a job's ID`, "job apply -f -")

	s.ok("updated", "job edit a --glue", script("b.txt", "echo \x1b[2Jtwo\n"))
	s.ok(`echo \x1b[2Jtwo`, "job code show a")
	s.ok("shell  first", "job code list a")
	s.ok("version 1", "job code rollback a --version 1")
	s.ok("echo\tone\n", "job code show a --version 3")
	s.fails(1, "has no version 9", "job code rollback a --version 9")
	s.fails(1, "has no source", "job code show child")
	s.fails(1, "give --glue-type", "job create b --glue", script("b.txt", "x"))
	s.fails(1, "the source is over", "job create b --glue", script("b.sh", strings.Repeat("x", job.MaxGlue+1)))
	s.fails(1, "--route is for a job that runs on executors", "job create b --url http://127.0.0.1/ --route last")

	got := result[job.Saved](s, "job edit a --handler h --children= --executor-timeout=").Job.Executor
	if want := (&job.Executor{Handler: "h", Params: "x", Route: job.RouteRound}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	s.fails(0, "not mailed until", "job edit a --alert-email ann@example.com")
	s.ok("ann@example.com (not mailed until", "job get a")
	s.fails(1, "alerts.email[0]", "job edit a --alert-email ann")
}

// loggingExecutor accepts every run, never reports on it, and has a log of two lines.
func loggingExecutor(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var ask struct{ FromLineNum int }
		_ = json.NewDecoder(r.Body).Decode(&ask)
		text := ""
		if ask.FromLineNum == 1 {
			text = `one\ntwo\u001b\n`
		}
		fmt.Fprintf(w, `{"code":200,"content":{"fromLineNum":%d,"toLineNum":2,"logContent":"%s"}}`, ask.FromLineNum, text)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// cancelOnWrite cancels a run once something is printed.
type cancelOnWrite struct {
	strings.Builder
	cancel func()
}

func (w *cancelOnWrite) Write(p []byte) (int, error) { return w.WriteString(string(p)) }

func (w *cancelOnWrite) WriteString(text string) (int, error) {
	if w.Len() == 0 {
		w.cancel()
	}
	return w.Builder.WriteString(text)
}

func TestShardsAndLogs(t *testing.T) {
	s := newShell(t)
	s.serve()
	s.ok("Registered  none", "group executors default")
	s.fails(1, "addresses[0]", "group executors default --addresses ftp://127.0.0.1")
	s.ok("Listed", "group executors default --addresses "+loggingExecutor(t)+","+loggingExecutor(t))
	s.ok("Listed", "group executors default --appname app")
	s.ok("created", "job create a --handler h --route broadcast")
	id := string(result[job.Run](s, "job run a").ID)
	var shards []job.Run
	for deadline := time.Now().Add(time.Minute); len(shards) != 2; time.Sleep(20 * time.Millisecond) {
		if shards = result[struct {
			Runs []job.Run `json:"shard_runs"`
		}](s, "run get "+id).Runs; time.Now().After(deadline) {
			t.Fatalf("the shards are %+v", shards)
		}
	}
	shard := string(shards[1].ID)
	out := &cancelOnWrite{cancel: func() { s.ok("", "run cancel "+shard) }}
	if code := cli.Run(t.Context(), []string{"run", "log", shard, "--follow"}, s.env(out, t.Output())); code != 0 || out.String() != "one\ntwo\\x1b\n" {
		t.Errorf("following exited %d with %q", code, out)
	}
	s.ok(out.String(), "run log "+shard)
	s.ok(shard, "run get "+id)
	s.ok("Dispatch", "run get "+shard)
	s.fails(1, "is a broadcast", "run log "+id)
	s.fails(1, "no attempt 2", "run log --attempt 2 "+shard)
}
