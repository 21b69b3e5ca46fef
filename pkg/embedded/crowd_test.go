package embedded

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

func TestACrowdFileFromUploadToFailedRows(t *testing.T) {
	t.Parallel()
	_, c, _ := start(t, Config{Data: t.TempDir()})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	refused := func(code problem.Code, err error) {
		t.Helper()
		if all := problem.All(err); len(all) == 0 || all[0].Code != code {
			t.Fatalf("got %v, want %s", err, code)
		}
	}
	const rows = 1000
	csv := "userId;text\n;nobody\n"
	for i := range rows {
		csv += fmt.Sprintf("1101011990010%05d;=%d\n", i, i)
	}
	_, err := c.UploadCrowd(ctx, "", strings.NewReader("userId\n1.1E+17\n"+strings.Repeat("1\n", 8<<20)), wire.CrowdOptions{})
	refused("crowd.rounded_id", err)
	file, err := c.UploadCrowd(ctx, "", strings.NewReader(csv), wire.CrowdOptions{})
	check(t, err)
	d := job.Definition{Name: "greet", Target: job.Target{Worker: &job.Worker{Task: "greet"}}, Kind: job.Kind{Crowd: &job.Crowd{File: "none"}}}
	_, err = c.PutJob(ctx, d, 0)
	refused("crowd.not_found", err)
	d.Crowd.File, d.Backoff = file.Ref, job.Duration(time.Second)
	d.Retries = new(1)
	_, err = c.PutJob(ctx, d, 0)
	check(t, err)
	run, err := c.RunNow(ctx, d.Ref(), client.RunOptions{})
	check(t, err)

	var sent sync.Map
	var worker sync.WaitGroup
	defer worker.Wait()
	defer cancel()
	worker.Go(func() {
		_ = runner.Run(ctx, runner.Config{Syncer: c, Group: job.DefaultGroup, Tasks: []string{"greet"}, Handle: func(_ context.Context, chunk *runner.Chunk) work.Result {
			result := work.Result{Ending: job.EndSucceeded}
			for _, row := range chunk.Rows {
				if row.Number == 123 {
					result.FailedRows = append(result.FailedRows, work.RowFailure{Number: row.Number, Reason: "blocked"})
				}
				sent.Store(row.Receiver, row.Variables["text"])
			}
			return result
		}})
	})
	for run.EndedAt.IsZero() {
		time.Sleep(10 * time.Millisecond)
		run, err = c.Run(ctx, run.ID)
		check(t, err)
	}
	for i := range rows {
		if text, _ := sent.Load(fmt.Sprintf("1101011990010%05d", i)); text != fmt.Sprint("=", i) {
			t.Fatalf("row %d arrived as %v", i, text)
		}
	}
	var report strings.Builder
	check(t, c.FailedRows(ctx, run.ID, &report))
	want := "\uFEFFuserId,text,line,outcome,reason\r\n\"=\"\"110101199001000123\"\"\",'=123,126,failed,blocked\r\n,nobody,2,skipped,the receiver is blank\r\n"
	if run.State != job.Failed || report.String() != want {
		t.Errorf("the run is %s, with the report %q", run.State, &report)
	}

	refused("crowd.in_use", c.DeleteCrowdFile(ctx, "", file.Ref))
	check(t, c.DeleteJob(ctx, d.Ref()))
	check(t, c.DeleteCrowdFile(ctx, "", file.Ref))
	_, err = c.CrowdFile(ctx, "", file.Ref)
	refused("crowd.not_found", err)
}
