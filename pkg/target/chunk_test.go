package target_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

func assignment(chunk int64, rows ...work.Row) work.Assignment {
	return work.Assignment{Lease: work.Lease{Chunk: chunk, Try: 2}, Run: "17-1", Key: "k", Chunks: 5, PlannedAt: time.Unix(0, 0), Rows: rows}
}

func row(number int64, city string) work.Row {
	return work.Row{Number: number, Line: number + 2, Key: fmt.Sprint("k", number), Receiver: fmt.Sprint("u", number), Variables: map[string]string{"city": city}}
}

func TestAChunkIsDescribedToItsTarget(t *testing.T) {
	const start = `{"job":"报表","group":"default","run":"17-1","attempt":2,"planned_at":"1970-01-01T00:00:00Z","idempotency_key":"k",`
	ranged, merged := assignment(0), assignment(1, row(0, "a"), row(1, "b"), row(2, "a"))
	ranged.Span, merged.Merge = &job.Span{From: 0, To: 1<<63 - 1}, true
	for _, c := range []struct {
		name         string
		spec         job.HTTP
		params       *string
		a            work.Assignment
		header, body string
	}{
		{"the job's body becomes params", job.HTTP{Body: `{"t":"${secret:token}"}`}, nil, ranged, "2 k 0 5 0 9223372036854775807 ",
			start + `"params":{"t":"Bearer abc123"},"shard":{"index":0,"total":5},"span":{"from":0,"to":9223372036854775807}}`},
		{"a GET has only headers", job.HTTP{Method: "GET"}, nil, ranged, "2 k 0 5 0 9223372036854775807 ", ""},
		{"the last step is no shard", job.HTTP{Body: "old"}, new("new"), assignment(work.FinishStep), "2 k     finish", start + `"params":"new","step":"finish"}`},
		{"rows go in a body whatever the method", job.HTTP{Method: "DELETE"}, nil, assignment(1, row(7, "a")), "2 k 1 5   ",
			start + `"shard":{"index":1,"total":5},"rows":[{"number":7,"line":9,"key":"k7","receiver":"u7","variables":{"city":"a"}}]}`},
		{"equal variables are merged", job.HTTP{}, nil, merged, "2 k 1 5   ", start + `"shard":{"index":1,"total":5},"merged":[` +
			`{"variables":{"city":"a"},"rows":[{"number":0,"line":2,"key":"k0","receiver":"u0"},{"number":2,"line":4,"key":"k2","receiver":"u2"}]},` +
			`{"variables":{"city":"b"},"rows":[{"number":1,"line":3,"key":"k1","receiver":"u1"}]}]}`},
	} {
		r := newRig(t)
		call := r.save(t, c.spec, func(_ http.ResponseWriter, req *http.Request) {
			var values []string
			for _, name := range strings.Fields("Secondhand-Attempt Idempotency-Key Secondhand-Shard-Index Secondhand-Shard-Total Secondhand-From Secondhand-To Secondhand-Step") {
				values = append(values, req.Header.Get(name))
			}
			if body, _ := io.ReadAll(req.Body); string(body) != c.body || strings.Join(values, " ") != c.header {
				t.Errorf("%s: got %q and\n%s\nwant %q and\n%s", c.name, values, body, c.header, c.body)
			}
		})
		if got := r.executor.CallChunk(t.Context(), call.Job, c.params, c.a); got.Ending != job.EndSucceeded {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}

func TestAnswersToABatch(t *testing.T) {
	for _, c := range []struct {
		name, answer string
		status       int
		failure      string
		rows         []work.RowFailure
	}{
		{"plain text fails no row", "ok", 200, "", nil},
		{"another object fails no row", `{"sent":2}`, 202, "", nil},
		{"a row fails once, with no secret", `{"failed_rows":[{"number":1,"reason":"bad abc123"},{"number":1}]}`, 200, "", []work.RowFailure{{Number: 1, Reason: "bad [secret]"}}},
		{"a row of another batch", `{"failed_rows":[{"number":9}]}`, 200, "not in the batch", nil},
		{"an entry with no number", `{"failed_rows":[{"receiver":"u1"}]}`, 200, "no number", nil},
		{"a broken list", `{"failed_rows":[{"number":1}`, 200, "read the answer's failed_rows", nil},
		{"an answer that is too long", strings.Repeat(" ", 20_000) + `{"failed_rows":[{"number":1}]}`, 200, "too long", nil},
		{"an error fails the batch", `{"failed_rows":[{"number":1}]}`, 503, "HTTP 503", nil},
		{"a refusal is for good", "", 400, "HTTP 400", nil},
	} {
		r := newRig(t)
		call := r.save(t, job.HTTP{Headers: headers{"Authorization": "${secret:token}"}}, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.answer)
		})
		got := r.executor.CallChunk(t.Context(), call.Job, nil, assignment(0, row(0, "a"), row(1, "b")))
		if (got.Ending == job.EndSucceeded) != (c.failure == "") || !strings.Contains(got.Error, c.failure) || !slices.Equal(got.FailedRows, c.rows) ||
			got.Permanent != (c.status == 400) || strings.Contains(got.Result, "abc123") || len(got.Result) > work.MaxResult {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestAChunkTimesOut(t *testing.T) {
	r, a := newRig(t), assignment(0)
	call := r.save(t, job.HTTP{Method: "GET"}, func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	a.Timeout = job.Duration(20 * time.Millisecond)
	if got := r.executor.CallChunk(t.Context(), call.Job, nil, a); got.Ending != job.EndTimedOut {
		t.Errorf("got %+v", got)
	}
}
