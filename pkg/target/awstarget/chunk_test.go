package awstarget_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

func TestAFunctionCanFailEveryRowOfAFullBatch(t *testing.T) {
	var a work.Assignment
	var failed []work.RowFailure
	for n := range int64(job.MaxBatch) {
		a.Rows, failed = append(a.Rows, work.Row{Number: n}), append(failed, work.RowFailure{Number: n, Reason: strings.Repeat("x", 300)})
	}
	answer, _ := json.Marshal(map[string][]work.RowFailure{"failed_rows": failed})
	f := newFake(t, reply(200, string(answer)))
	got := f.CallChunk(t.Context(), callOf(function("app-a")).Job, nil, a)
	if got.Ending != job.EndSucceeded || len(got.FailedRows) != job.MaxBatch {
		t.Errorf("%s with %d failed rows: %s", got.Ending, len(got.FailedRows), got.Error)
	}
	var event target.Envelope
	if err := json.Unmarshal([]byte((<-f.calls).body), &event); err != nil || len(event.Rows) != job.MaxBatch {
		t.Errorf("the event lacks the rows: %v", err)
	}
}
