//go:build aws

package localstack

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/secondhand-scheduler/secondhand/infra/worker/tasks"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// deployWorker deploys infra/worker, which test.sh has built, for the scenario's group. It returns the worker's key.
func (s *scenario) deployWorker() string {
	s.Helper()
	key, err := s.api.CreateKey(s.Context(), account.NewKey{Name: "lambda", Grants: []account.Grant{{Group: s.group, Role: account.Worker}}})
	check(s.T, err)
	secret, err := secretsmanager.NewFromConfig(awsConfig(s.T)).CreateSecret(s.Context(), &secretsmanager.CreateSecretInput{Name: &s.group, SecretString: &key.Token})
	check(s.T, err)
	sam := func(args ...string) {
		if out, err := exec.CommandContext(context.Background(), "sam", append(args, "--stack-name", s.group)...).CombinedOutput(); err != nil {
			s.Fatalf("sam %s: %v\n%s", args[0], err, out)
		}
	}
	sam("deploy", "--template-file", setting(s.T, "SECONDHAND_TEST_WORKER"), "--resolve-s3", "--capabilities", "CAPABILITY_IAM", "--parameter-overrides",
		"Architecture="+setting(s.T, "SECONDHAND_TEST_ARCHITECTURE"), "Url="+s.front(), "Group="+s.group, "KeySecret="+*secret.ARN)
	s.Cleanup(func() { sam("delete", "--no-prompts", "--region", setting(s.T, "AWS_REGION")) })
	return key.Token
}

func (s *scenario) progress(run job.Run) work.Status {
	s.Helper()
	status, err := s.api.Progress(s.Context(), run.ID)
	check(s.T, err)
	return status
}

// This runs alone, since SAM and the workers would slow the timed scenarios down.
func TestLambdaWorkers(t *testing.T) {
	s := openScenario(t)
	key := s.deployWorker()
	for _, step := range []struct {
		name string
		run  func(*scenario)
	}{
		{"finish a range", (*scenario).finishRange},
		{"finish a crowd file", (*scenario).finishCrowd},
		{"are joined by a long-lived worker", func(s *scenario) { s.joinRange(key) }},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(&scenario{t, s.api, s.group, s.outputs}) })
	}
}

// countPrimes starts the job that the deploy registered, which has 100 chunks.
func (s *scenario) countPrimes() job.Run {
	s.Helper()
	j, err := s.api.Job(s.Context(), job.Ref{Group: s.group, Name: "primes"})
	check(s.T, err)
	return s.runNow(j)
}

// wantPrimes checks the count of primes below 100,000, and returns how many chunks each worker did.
func (s *scenario) wantPrimes(run job.Run) map[string]int {
	s.Helper()
	tries := s.wantChunks(run, 100)
	all, err := client.Collect(s.api.Tries(s.Context(), run.ID, client.TryQuery{}), 0)
	check(s.T, err)
	var sum string
	for _, try := range all {
		if try.Chunk == work.FinishStep {
			sum = try.Result
		}
	}
	if sum != "9592" {
		s.Errorf("the last step found %q primes, want 9592", sum)
	}
	return byWorker(tries)
}

func (s *scenario) finishRange() {
	if workers := s.wantPrimes(s.countPrimes()); len(workers) < 2 {
		s.Errorf("the chunks were done by %v, want several invocations", workers)
	}
	eventually(s.T, patience, "the idle invocations to end", func() bool {
		workers, err := s.api.Workers(s.Context(), s.group)
		check(s.T, err)
		return len(workers) == 0
	})
}

func (s *scenario) joinRange(key string) {
	run := s.countPrimes()
	eventually(s.T, patience, "a Lambda worker's first chunk", func() bool {
		status, err := s.api.Progress(s.Context(), run.ID)
		return err == nil && status.Done > 0
	})
	w, err := secondhand.NewWorker(secondhand.Config{URL: s.front(), Key: key, Group: s.group, Name: "long-lived"})
	check(s.T, err)
	tasks.Setup(w)
	ctx, stop := context.WithCancel(s.Context())
	left := make(chan error, 1)
	go func() { left <- w.Work(ctx) }()
	if workers := s.wantPrimes(run); workers["long-lived"] == 0 || len(workers) < 2 {
		s.Errorf("the chunks were done by %v, want both kinds of worker", workers)
	}
	stop()
	check(s.T, <-left)
}

func (s *scenario) finishCrowd() {
	const rows = 2000
	var csv strings.Builder
	// The unused column takes the file past what API Gateway and Lambda would carry.
	csv.WriteString("userId,name,notes\n")
	for i := range rows {
		fmt.Fprintf(&csv, "%05d,名%d,%s\n", i, i, strings.Repeat("x", 5500))
	}
	file, err := s.api.UploadCrowd(s.Context(), s.group, strings.NewReader(csv.String()), wire.CrowdOptions{})
	check(s.T, err)
	run := s.runNow(s.save(job.Definition{Name: "campaign", Target: job.Target{Worker: &job.Worker{Task: "greet"}}, Kind: job.Kind{Crowd: &job.Crowd{File: file.Ref}, Lanes: 2}}))
	s.wantChunks(run, rows/100)
	if got := s.progress(run).Rows; got == nil || *got != (work.RowCounts{Total: rows, Done: rows}) {
		s.Errorf("the rows came to %+v, want all %d done", got, rows)
	}
	var log strings.Builder
	for part, err := range s.api.WorkerLogs(s.Context(), run.ID) {
		check(s.T, err)
		log.WriteString(part.Text)
	}
	for i := range rows {
		if n := strings.Count(log.String(), fmt.Sprintf("receiver=%05d name=名%d\n", i, i)); n != 1 {
			s.Fatalf("row %d was greeted %d times in a log that starts %.300q", i, n, log.String())
		}
	}
}
