//go:build peers

package peers

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/secondhand-scheduler/secondhand/peers/rig"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	bankChunks   = 120
	bankAccounts = 100_000
	// The ids pass 32 bits and have gaps. Each account starts with a sum of its own, which earns interest.
	bankSeed = `INSERT INTO accounts SELECT 5000000000 + n + n / 5, 1000000 + n * 137 FROM generate_series(0, 99999) n;
		CREATE TABLE opening AS TABLE accounts;`
	// Slow work and a slow commit put kills on both sides of the commit. One that has begun goes through.
	bankDelays = `CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END';
		CREATE TRIGGER slow_work AFTER UPDATE ON accounts EXECUTE FUNCTION dawdle();
		CREATE CONSTRAINT TRIGGER slow_commit AFTER INSERT ON applied_chunks INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle();`
)

func TestBalancesAreExactUnderKills(t *testing.T) {
	t.Parallel()
	ctx, program, database := t.Context(), buildOutside(t, "examples/balance"), rig.StartPostgres(t)
	db, err := pgx.Connect(ctx, database)
	rig.Check(t, err)
	defer db.Close(ctx)
	schema, err := os.ReadFile("../examples/balance/schema.sql")
	rig.Check(t, err)
	_, err = db.Exec(ctx, string(schema)+bankSeed+bankDelays)
	rig.Check(t, err)
	count := func(from string) (n int) {
		rig.Check(t, db.QueryRow(ctx, "SELECT count(*) FROM "+from).Scan(&n))
		return n
	}

	admin, api := serveForExecutors(t)
	key, err := api.CreateKey(ctx, account.NewKey{Name: "bank", Grants: []account.Grant{{Group: job.DefaultGroup, Role: account.Worker}}})
	rig.Check(t, err)
	journal, err := os.OpenFile(filepath.Join(t.TempDir(), "journal"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	rig.Check(t, err)
	defer journal.Close()
	var workers []*exec.Cmd
	add := func() {
		cmd := exec.CommandContext(ctx, program)
		cmd.Env = []string{"DATABASE_URL=" + database, "SECONDHAND_URL=" + strings.TrimSuffix(admin.URL, "/xxl-job-admin"), "SECONDHAND_API_KEY=" + key.Token}
		cmd.Stderr = journal
		rig.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		workers = append(workers, cmd)
	}
	add()
	ref := job.Ref{Group: job.DefaultGroup, Name: "add-interest"}
	// Pausing keeps the nightly fire out of the sums.
	rig.Await(t, "the job to be declared", func() (string, bool) {
		_, err := api.PauseJob(ctx, ref)
		said, _ := os.ReadFile(journal.Name())
		return fmt.Sprint(err, string(said)), err == nil
	})
	add()
	run, err := api.RunNow(ctx, ref, client.RunOptions{})
	rig.Check(t, err)

	// A dead worker's chunks count against the cap until their leases end, so the work outlasts these kills.
	kills := 0
	for ; kills < 30 && count("applied_chunks") < bankChunks; kills++ {
		time.Sleep(200*time.Millisecond + rand.N(800*time.Millisecond))
		i := rand.N(len(workers))
		rig.Check(t, workers[i].Process.Kill())
		if _ = workers[i].Wait(); workers[i].ProcessState.Exited() {
			t.Fatalf("a worker ended by itself: %s", workers[i].ProcessState)
		}
		workers = slices.Delete(workers, i, i+1)
		for want := 2 + rand.N(3); len(workers) < want; {
			add()
		}
	}
	run = rig.Await(t, "the run's end", func() (job.Run, bool) {
		now, err := api.Run(ctx, run.ID)
		rig.Check(t, err)
		return now, now.State.Final()
	})
	if run.State != job.Succeeded {
		t.Fatalf("the run ended as %+v", run)
	}
	if n := count("accounts a JOIN opening o USING (id) WHERE a.cents = o.cents + o.cents / 10000"); n != bankAccounts {
		t.Errorf("%d of %d balances are exact", n, bankAccounts)
	}
	if n := count("applied_chunks"); n != bankChunks {
		t.Errorf("%d keys were recorded for %d chunks", n, bankChunks)
	}
	wantText(t, "the result", run.Attempts[len(run.Attempts)-1].Response, fmt.Sprintf("credited %d accounts", bankAccounts))

	lost := checkStarts(t, api, run.ID, journal.Name())
	found := 0
	for part, err := range api.WorkerLogs(ctx, run.ID) {
		rig.Check(t, err)
		found += strings.Count(part.Text, "an earlier try had committed")
	}
	t.Logf("%d kills lost %d tries; %d retries found their key", kills, lost, found)
	if found == 0 {
		t.Error("no kill fell between a commit and its report, so the key was not put to the test")
	}
}

// checkStarts compares the tries that the workers say they began with the scheduler's records, and counts the lost ones.
func checkStarts(t *testing.T, api *client.Client, id job.RunID, journal string) (lost int) {
	finishedBy := map[int64]int{}
	for try, err := range api.Tries(t.Context(), id, client.TryQuery{}) {
		rig.Check(t, err)
		switch {
		case finishedBy[try.Chunk] != 0:
			t.Errorf("a finished chunk has a later record: %+v", try)
		case try.Ending == job.EndSucceeded:
			finishedBy[try.Chunk] = try.Try
		case try.Ending == job.EndLost:
			lost++
		}
	}
	text, err := os.ReadFile(journal)
	rig.Check(t, err)
	began := map[string]bool{}
	for _, start := range regexp.MustCompile(`chunk=(\d+) try=(\d+)`).FindAllStringSubmatch(string(text), -1) {
		chunk, _ := strconv.ParseInt(start[1], 10, 64)
		if try, _ := strconv.Atoi(start[2]); began[start[0]] || try > finishedBy[chunk] {
			t.Errorf("%s began twice, or after try %d had finished the chunk", start[0], finishedBy[chunk])
		}
		began[start[0]] = true
	}
	for chunk := range int64(bankChunks) {
		if !began[fmt.Sprintf("chunk=%d try=%d", chunk, finishedBy[chunk])] {
			t.Errorf("no worker began the try that finished chunk %d", chunk)
		}
	}
	return lost
}

// buildOutside builds an example as its user would: in a module of its own, which gets the SDK from a git URL.
// The URL is a local copy of this tree, and the other modules come from those already on this machine.
func buildOutside(t *testing.T, example string) (program string) {
	const module = "github.com/secondhand-scheduler/secondhand"
	folder := t.TempDir()
	origin, outside := filepath.Join(folder, "origin"), filepath.Join(folder, "outside")
	rig.Check(t, os.CopyFS(filepath.Join(origin, "pkg"), os.DirFS("../pkg")))
	rig.Check(t, os.CopyFS(outside, os.DirFS("../"+example)))
	env := os.Environ()
	in := func(dir, name string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), name, args...)
		var stderr strings.Builder
		cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
		}
		return strings.TrimSpace(string(out))
	}
	in("..", "go", "list", "-deps", "./"+example) // fills the module cache
	in("..", "cp", "go.mod", "go.sum", origin)
	env = append(env,
		"GOPROXY=file://"+in("..", "go", "env", "GOMODCACHE")+"/cache/download", "GOMODCACHE="+filepath.Join(folder, "modules"),
		"PATH="+in("..", "go", "env", "GOROOT")+"/bin:"+os.Getenv("PATH"), "GOTOOLCHAIN=local",
		"GONOPROXY="+module, "GOSUMDB=off", "GOWORK=off", "GOFLAGS=-modcacherw",
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	in(origin, "git", "init", "--quiet")
	in(origin, "git", "add", ".")
	in(origin, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Release")
	in(origin, "git", "tag", "v0.1.0")

	in(outside, "go", "mod", "init", "example.com/outside")
	in(outside, "go", "mod", "edit", "-require="+module+"@v0.1.0")
	in(outside, "go", "build", "-mod=mod", "-trimpath", "-o", "program", ".")
	return filepath.Join(outside, "program")
}
