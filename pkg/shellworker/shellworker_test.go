//go:build unix

package shellworker_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

func TestACommandGetsItsDetailsAsDataAndNoKey(t *testing.T) {
	const params = "'; touch a; $(touch a) `touch a` \"\n*"
	s := newSite(t)
	s.worker(`cat >stdin; env >env; printf %s "$SECONDHAND_PARAMS" >params
echo out; echo err >&2; echo 42 >"$SECONDHAND_RESULT_FILE"`, "")
	id := s.start(job.Definition{}, params)
	if got := s.ended(id, job.Succeeded); got.Response != "42" {
		t.Errorf("the attempt is %+v", got)
	}
	var envelope target.Envelope
	var piped string
	s.check(json.Unmarshal([]byte(s.file("stdin")), &envelope))
	s.check(json.Unmarshal(envelope.Params, &piped))
	if _, err := os.Stat(filepath.Join(s.dir, "a")); err == nil || piped != params || s.file("params") != params {
		t.Errorf("the params came as %q and %q, or were run", piped, s.file("params"))
	}
	for _, want := range []string{"OWN=mine", "SECONDHAND_JOB=报表", "SECONDHAND_RUN=" + string(id), "SECONDHAND_ATTEMPT=1", "SECONDHAND_IDEMPOTENCY_KEY=" + envelope.IdempotencyKey} {
		if !strings.Contains(s.file("env"), want+"\n") {
			t.Errorf("the environment lacks %s", want)
		}
	}
	if strings.Contains(s.file("env"), key) {
		t.Error("the command got the worker's key")
	}
	log := ""
	for part, err := range s.api.WorkerLogs(t.Context(), id) {
		s.check(err)
		log += part.Text
	}
	if log != "out\nerr\n" {
		t.Errorf("the log is %q", log)
	}
}

func TestTheExitStatusDecides(t *testing.T) {
	s := newSite(t)
	s.worker("echo starting; echo disk full >&2; exit 3", "")
	if got := s.ended(s.start(job.Definition{}, ""), job.Failed); !strings.Contains(got.Error, "exit status 3: disk full") {
		t.Errorf("the attempt is %+v", got)
	}
}

func TestARangeIsSizedCutAndFinished(t *testing.T) {
	s := newSite(t)
	s.worker(`echo "$SECONDHAND_STEP:$SECONDHAND_SHARD_INDEX" >>seen
case $SECONDHAND_STEP in
size) echo '{"total":25}' >"$SECONDHAND_RESULT_FILE" ;;
'') echo "$SECONDHAND_FROM-$SECONDHAND_TO" >>seen ;;
esac`, "")
	s.ended(s.start(job.Definition{Kind: job.Kind{Range: &job.Range{Size: 10, Finish: true}}}, ""), job.Succeeded)
	if got, want := s.file("seen"), "size:\n:0\n0-9\n:1\n10-19\n:2\n20-24\nfinish:\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADataflowRunsUntilItsCommandSavesNoCheckpoint(t *testing.T) {
	s := newSite(t)
	s.worker(`echo "[$SECONDHAND_CHECKPOINT]" >>seen
[ "$SECONDHAND_CHECKPOINT" = xx ] || echo "x$SECONDHAND_CHECKPOINT" >"$SECONDHAND_RESULT_FILE"`, "")
	s.ended(s.start(job.Definition{Kind: job.Kind{Dataflow: &job.Dataflow{}}}, ""), job.Succeeded)
	if got := s.file("seen"); got != "[]\n[x]\n[xx]\n" {
		t.Errorf("got %q", got)
	}
}

func TestACommandsWholeGroupIsKilled(t *testing.T) {
	released := func(s site, worker *exec.Cmd, id job.RunID) {
		s.check(worker.Wait())
		for try, err := range s.api.Tries(s.Context(), id, client.TryQuery{}) {
			if s.check(err); try.Ending == work.Released {
				return
			}
		}
		s.Error("the chunk was not released")
	}
	for _, c := range []struct {
		name, script, settings string
		timeout                time.Duration
		act                    func(site, *exec.Cmd, job.RunID)
	}{
		{name: "on cancel", script: lingering, act: func(s site, _ *exec.Cmd, id job.RunID) {
			_, err := s.api.CancelRun(s.Context(), id)
			s.check(err)
		}},
		{name: "on timeout", script: lingering, timeout: time.Second, act: func(s site, _ *exec.Cmd, id job.RunID) {
			if got := s.ended(id, job.Failed); !strings.Contains(got.Error, "timed out") {
				s.Errorf("the attempt is %+v", got)
			}
		}},
		{name: "when the command exits", script: "exec 3>pipe\nsleep 100 &", act: func(s site, _ *exec.Cmd, id job.RunID) { s.ended(id, job.Succeeded) }},
		{name: "when the worker is killed", script: lingering, act: func(s site, worker *exec.Cmd, _ job.RunID) { s.check(worker.Process.Kill()) }},
		{name: "when the grace ends", script: lingering, settings: "grace: 100ms", act: func(s site, worker *exec.Cmd, id job.RunID) {
			s.check(worker.Process.Signal(syscall.SIGTERM))
			released(s, worker, id)
		}},
		{name: "on a second signal", script: lingering, settings: "grace: 1h", act: func(s site, worker *exec.Cmd, id job.RunID) {
			s.check(worker.Process.Signal(syscall.SIGTERM))
			s.check(worker.Process.Signal(os.Interrupt))
			released(s, worker, id)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t)
			var id job.RunID
			worker := s.worker(c.script, c.settings)
			awaitDeath := s.watchChild(func() { id = s.start(job.Definition{Policy: job.Policy{Timeout: job.Duration(c.timeout)}}, "") })
			c.act(s, worker, id)
			awaitDeath()
		})
	}
}

func TestADrainLetsACommandFinish(t *testing.T) {
	s := newSite(t)
	worker := s.worker("echo yes >began; sleep 1", "")
	id := s.start(job.Definition{}, "")
	s.await("the command", func() bool { return s.file("began") != "" })
	s.check(worker.Process.Signal(syscall.SIGTERM))
	s.check(worker.Wait())
	s.ended(id, job.Succeeded)
}

func TestAdmissionSaysWhyAWorkerTakesNothing(t *testing.T) {
	s := newSite(t)
	s.start(job.Definition{}, "")
	worker := s.worker("echo yes >began", "admission: {limit: 0.000001}", "--admission")
	s.await("the reason", func() bool {
		workers, err := s.api.Workers(t.Context(), job.DefaultGroup)
		s.check(err)
		return len(workers) == 1 && strings.Contains(workers[0].Load.Limited, "memory use is")
	})
	s.check(worker.Process.Signal(syscall.SIGTERM))
	if s.check(worker.Wait()); s.file("began") != "" {
		t.Error("it took the run")
	}
}

func TestACommandFailsSingleRowsOfABatch(t *testing.T) {
	s := newSite(t)
	file, err := s.api.UploadCrowd(t.Context(), job.DefaultGroup, strings.NewReader("userId,city\n007,Oslo\n008,Rome\n"), wire.CrowdOptions{})
	s.check(err)
	s.worker(`cat >stdin; echo '{"failed_rows":[{"number":1,"reason":"moved"}]}' >"$SECONDHAND_RESULT_FILE"`, "")
	id := s.start(job.Definition{Kind: job.Kind{Crowd: &job.Crowd{File: file.Ref}}}, "")
	s.ended(id, job.Failed)
	status, err := s.api.Progress(t.Context(), id)
	s.check(err)
	if *status.Rows != (work.RowCounts{Total: 2, Done: 1, Failed: 1}) || !strings.Contains(s.file("stdin"), `"receiver":"007","variables":{"city":"Oslo"}`) {
		t.Errorf("the rows are %+v after %s", status.Rows, s.file("stdin"))
	}
}
