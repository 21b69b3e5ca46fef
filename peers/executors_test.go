//go:build peers

package peers

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/secondhand-scheduler/secondhand/peers/rig"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// pair is a group of two executors of one library, which the cases share.
type pair struct {
	rig.Group
	api           *client.Client
	library       rig.Library
	first, second *rig.Executor
}

var pairCases = map[string]func(*testing.T, pair){
	"a scheduled run succeeds":                      scheduledRunSucceeds,
	"a failure is retried on another executor":      failureIsRetried,
	"an unknown handler is refused":                 unknownHandlerIsRefused,
	"a timeout stops the handler":                   timeoutStopsHandler,
	"a kill stops the handler":                      killStopsHandler,
	"the log rolls":                                 logRolls,
	"serial runs queue on the executor":             serialRunsQueue,
	"a later run is discarded":                      laterRunIsDiscarded,
	"a later run covers the earlier":                laterRunCovers,
	"a busy executor is passed over":                busyExecutorIsPassedOver,
	"a broadcast retries one shard, then its child": broadcastRetriesOneShard,
}

func TestExecutors(t *testing.T) {
	t.Parallel()
	admin, api := serveForExecutors(t)
	for _, library := range []rig.Library{rig.Java("2.2.0"), rig.Java("2.4.2"), rig.Java("3.3.2"), rig.Pyxxl} {
		t.Run(library.Name, func(t *testing.T) {
			t.Parallel()
			// The loss takes longest, so it does not wait for the pair to start.
			var loss sync.WaitGroup
			defer loss.Wait()
			loss.Go(func() {
				t.Run("an executor dies in mid-run", func(t *testing.T) { executorDies(t, admin, library) })
			})
			t.Run("pair", func(t *testing.T) { runPairCases(t, admin, api, library) })
		})
	}
}

func runPairCases(t *testing.T, admin *rig.Admin, api *client.Client, library rig.Library) {
	group := admin.AddGroup(t, library.Name+"-pair")
	p := pair{group, api, library, library.Start(t, admin, group.App), library.Start(t, admin, group.App)}
	group.AwaitMembers(t, p.first, p.second)
	// A cold JVM on a busy machine can take longer than the three seconds that a route allows it for an answer.
	warmUp := group.AddJob(t, rig.Fields{"executorRouteStrategy": "SHARDING_BROADCAST"})
	warmUp.Trigger()
	warmUp.AwaitRuns(rig.Succeeded, rig.Succeeded)
	for name, run := range pairCases {
		t.Run(name, func(t *testing.T) { t.Parallel(); run(t, p) })
	}
	if library.Java { // pyxxl does not run GLUE
		t.Run("shell GLUE runs in its latest version", func(t *testing.T) { t.Parallel(); shellGlueRuns(t, p) })
	}
}

// serveForExecutors builds and starts the real binary, and signs in under XXL-JOB's usual context path.
func serveForExecutors(t *testing.T) (*rig.Admin, *client.Client) {
	folder, key, password, token := t.TempDir(), rand.Text()+rand.Text(), rand.Text(), rand.Text()
	binary := filepath.Join(folder, "secondhand")
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/secondhand").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, "serve", "--json", "--xxl-zone", "UTC", "--listen", "127.0.0.1:0", "--data", filepath.Join(folder, "data"))
	cmd.Env, cmd.Stderr = []string{"HOME=" + folder, "SECONDHAND_API_KEY=" + key, "SECONDHAND_ADMIN_PASSWORD=" + password, "SECONDHAND_XXL_TOKEN=" + token}, &log
	stdout, err := cmd.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("the server printed:\n%s", &log)
		}
	})
	var ready struct{ URL string }
	rig.Check(t, json.NewDecoder(stdout).Decode(&ready))
	api, err := client.New(client.Config{URL: ready.URL, Token: key})
	rig.Check(t, err)
	return rig.SignIn(t, ready.URL+"/xxl-job-admin", password, token), api
}

func wantText(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s is %q, want it to contain %q", what, got, want)
	}
}

func wantRanOn(t *testing.T, runs []rig.Run, want ...*rig.Executor) {
	t.Helper()
	if !slices.EqualFunc(runs, want, func(r rig.Run, e *rig.Executor) bool { return r.ExecutorAddress == e.Address }) {
		t.Errorf("the runs are recorded on the wrong executors: %+v", runs)
	}
}

func scheduledRunSucceeds(t *testing.T, p pair) {
	j := p.AddJob(t, rig.Fields{"scheduleType": "CRON", "scheduleConf": "* * * * * ?"})
	j.Post("/jobinfo/start", nil)
	if got, want := j.Await(2)[:2], []string{p.first.Did("start"), p.first.Did("done")}; !slices.Equal(got, want) {
		t.Errorf("the executors did %q, want %q", got, want)
	}
	j.Post("/jobinfo/stop", nil)
	runs := rig.Await(t, "the first run's success", func() ([]rig.Run, bool) {
		runs := j.Runs()
		return runs, len(runs) > 0 && runs[0].HandleCode == 200
	})
	wantText(t, "the result", runs[0].HandleMsg, rig.SuccessMessage)
	wantRanOn(t, runs[:1], p.first)
}

func failureIsRetried(t *testing.T, p pair) {
	j := p.AddJob(t, rig.Fields{"executorFailRetryCount": "2"})
	j.FailOnce(0)
	j.Trigger()
	runs := j.AwaitRuns(rig.Failed, rig.Succeeded)
	wantText(t, "the failure", runs[0].HandleMsg, rig.FailureMessage)
	wantRanOn(t, runs, p.first, p.second)
	j.Want(p.first.Did("start"), p.first.Did("fail"), p.second.Did("start"), p.second.Did("done"))
}

func unknownHandlerIsRefused(t *testing.T, p pair) {
	j := p.AddJob(t, rig.Fields{"executorHandler": "no-such-handler"})
	j.Trigger()
	wantText(t, "the dispatch", j.AwaitRuns(rig.Refused)[0].TriggerMsg, "no-such-handler")
}

func timeoutStopsHandler(t *testing.T, p pair) {
	j := p.AddJob(t, rig.Fields{"executorTimeout": "5"})
	j.Hold()
	j.Trigger()
	if p.library.Java {
		j.AwaitRuns(rig.TimedOut)
	} else {
		wantText(t, "the result", j.AwaitRuns(rig.Failed)[0].HandleMsg, "TimeoutError")
	}
	j.Want(p.first.Did("start"), p.first.Did("stopped"))
}

func killStopsHandler(t *testing.T, p pair) {
	j := p.AddJob(t, nil)
	j.Hold()
	j.Trigger()
	j.Want(p.first.Did("start"))
	j.Kill(j.AwaitRuns(rig.Running)[0])
	j.Want(p.first.Did("start"), p.first.Did("stopped"))
	j.AwaitRuns(rig.Failed)

	j.Release()
	j.Trigger()
	j.AwaitRuns(rig.Failed, rig.Succeeded)
}

func logRolls(t *testing.T, p pair) {
	j := p.AddJob(t, nil)
	j.Hold()
	j.Trigger()
	j.Want(p.first.Did("start"))
	log := j.Follow(j.AwaitRuns(rig.Running)[0])
	// The later reads find nothing new, which each library reports in its own way.
	for range 3 {
		if log.More(); log.Ended {
			t.Fatalf("the log ended while its run was going:\n%s", log.Text)
		}
	}
	wantText(t, "the log so far", log.Text, rig.FirstLine)
	j.Release()
	log.WantOnce(rig.FirstLine, rig.LastLine)
}

func shellGlueRuns(t *testing.T, p pair) {
	j := p.AddJob(t, rig.Fields{"glueType": "GLUE_SHELL", "executorHandler": "", "glueRemark": "first", "glueSource": "#!/bin/bash\r\necho \"shard $2 of $3\"\r\ntouch \"$1/ran\"\r\n"})
	j.Trigger()
	j.Follow(j.AwaitRuns(rig.Succeeded)[0]).WantOnce("shard 0 of 1")
	_, err := os.Stat(filepath.Join(j.Folder, "ran"))
	rig.Check(t, err)

	j.Post("/jobcode/save", rig.Fields{"glueRemark": "second", "glueSource": "echo second version\nexit 3\n"})
	j.Trigger()
	j.Follow(j.AwaitRuns(rig.Succeeded, rig.Failed)[1]).WantOnce("second version")
}

// overlap triggers a job a second time while its first run is held.
func (p pair) overlap(t *testing.T, fields rig.Fields) rig.Job {
	t.Helper()
	j := p.AddJob(t, fields)
	j.Hold()
	j.Trigger()
	j.Want(p.first.Did("start"))
	j.AwaitRuns(rig.Running)
	j.Trigger()
	return j
}

func serialRunsQueue(t *testing.T, p pair) {
	j := p.overlap(t, rig.Fields{"executorBlockStrategy": "SERIAL_EXECUTION"})
	j.AwaitRuns(rig.Running, rig.Running)
	j.Release()
	j.AwaitRuns(rig.Succeeded, rig.Succeeded)
	j.Want(p.first.Did("start"), p.first.Did("done"), p.first.Did("start"), p.first.Did("done"))
}

// Later fires would be routed to the idle executor, which by itself would take them.
func laterRunIsDiscarded(t *testing.T, p pair) {
	j := p.AddJob(t, rig.Fields{"executorBlockStrategy": "DISCARD_LATER", "executorRouteStrategy": "BUSYOVER", "scheduleType": "CRON", "scheduleConf": "* * * * * ?"})
	j.Hold()
	j.Post("/jobinfo/start", nil)
	j.Want(p.first.Did("start"))
	// A skipped run has no attempt, so it is looked for in the REST API.
	rig.Await(t, "a run skipped for overlap", func() ([]job.Run, bool) {
		runs, err := client.Collect(p.api.Runs(t.Context(), client.RunQuery{Group: p.App, Job: "xxl-" + j.ID, State: job.Skipped}), 0)
		rig.Check(t, err)
		return runs, len(runs) > 0 && runs[0].Reason == job.ReasonOverlap
	})
	j.Want(p.first.Did("start"))
	j.Release()
	if got, want := j.Await(3)[:3], []string{p.first.Did("start"), p.first.Did("done"), p.first.Did("start")}; !slices.Equal(got, want) {
		t.Errorf("the executors did %q, want %q", got, want)
	}
	j.Post("/jobinfo/stop", nil)
}

func laterRunCovers(t *testing.T, p pair) {
	j := p.overlap(t, rig.Fields{"executorBlockStrategy": "COVER_EARLY"})
	j.AwaitRuns(rig.Failed, rig.Running)
	j.WantAnyOrder(p.first.Did("start"), p.first.Did("stopped"), p.first.Did("start"))
	j.Release()
	j.AwaitRuns(rig.Failed, rig.Succeeded)
}

func busyExecutorIsPassedOver(t *testing.T, p pair) {
	j := p.overlap(t, rig.Fields{"executorRouteStrategy": "BUSYOVER"})
	j.Want(p.first.Did("start"), p.second.Did("start"))
	j.Release()
	wantRanOn(t, j.AwaitRuns(rig.Succeeded, rig.Succeeded), p.first, p.second)
}

func broadcastRetriesOneShard(t *testing.T, p pair) {
	child := p.AddJob(t, nil)
	j := p.AddJob(t, rig.Fields{"executorRouteStrategy": "SHARDING_BROADCAST", "executorFailRetryCount": "1", "childJobId": child.ID})
	j.FailOnce(1)
	j.Trigger()
	child.Await(1)
	if done := j.Await(0); len(done) != 6 {
		t.Errorf("the child started when the broadcast had done %q", done)
	}
	runs := j.AwaitRuns(rig.Succeeded, rig.Failed, rig.Succeeded)
	wantRanOn(t, runs[:2], p.first, p.second)
	retrier := p.first
	if runs[2].ExecutorAddress == p.second.Address {
		retrier = p.second
	}
	j.WantAnyOrder(
		p.first.DidShard("start", 0, 2), p.first.DidShard("done", 0, 2),
		p.second.DidShard("start", 1, 2), p.second.DidShard("fail", 1, 2),
		retrier.DidShard("start", 1, 2), retrier.DidShard("done", 1, 2),
	)
	child.AwaitRuns(rig.Succeeded)
	child.Want(p.first.Did("start"), p.first.Did("done"))
}

// executorDies follows a group through one executor's death and the other's orderly end.
func executorDies(t *testing.T, admin *rig.Admin, library rig.Library) {
	group := admin.AddGroup(t, library.Name+"-loss")
	victim, survivor := library.Start(t, admin, group.App), library.Start(t, admin, group.App)
	group.AwaitMembers(t, victim, survivor)
	lost := group.AddJob(t, rig.Fields{"executorFailRetryCount": "1"})
	healthy := group.AddJob(t, rig.Fields{"executorRouteStrategy": "LAST"})
	for j, e := range map[*rig.Job]*rig.Executor{&lost: victim, &healthy: survivor} {
		j.Hold()
		j.Trigger()
		j.Want(e.Did("start"))
		j.AwaitRuns(rig.Running)
	}
	victim.Kill()
	lost.Release()

	// The dead executor is still registered, and first in line.
	failover := group.AddJob(t, rig.Fields{"executorRouteStrategy": "FAILOVER"})
	failover.Trigger()
	wantText(t, "the dispatch", failover.AwaitRuns(rig.Succeeded)[0].TriggerMsg, victim.Address)
	failover.Want(survivor.Did("start"), survivor.Did("done"))

	failing := group.AddJob(t, rig.Fields{"executorRouteStrategy": "LAST"})
	failing.FailOnce(0)
	failing.Trigger()
	failed := failing.AwaitRuns(rig.Failed)[0]

	wantRanOn(t, lost.AwaitRuns(rig.Failed, rig.Succeeded), victim, survivor)
	lost.Want(victim.Did("start"), survivor.Did("start"), survivor.Did("done"))

	// This run was silent for just as long.
	healthy.Release()
	healthy.AwaitRuns(rig.Succeeded)

	survivor.Stop(t)
	group.WantLeft(t, survivor)
	failing.Follow(failed).WantOnce(rig.FirstLine, rig.LastLine)
}
