package crowd

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/blob"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

var ctx = context.Background()

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t testing.TB) (*Files, string) {
	dir := t.TempDir()
	return New(memory.NewStore(), must(blob.OpenFolder(dir))), dir
}

// people follows each of its rows with one that has no receiver.
func people(rows int, text string) io.Reader {
	var file strings.Builder
	file.WriteString("userId,reason\n")
	for i := range rows {
		fmt.Fprintf(&file, "u%d,%s\n,%s\n", i, text, text)
	}
	return strings.NewReader(file.String())
}

func TestBatchesCoverEveryRowAcrossPages(t *testing.T) {
	const rows = 5000
	f, dir := open(t)
	text := strings.Repeat("x", (cachedPages+2)*pageSize/rows)
	ref := must(f.Add(ctx, "g", people(rows, text), wire.CrowdOptions{})).Ref
	if usable, skipped, err := f.Counts(ctx, "g", ref); usable != rows || skipped != rows || err != nil {
		t.Fatalf("counted %d and %d, %v", usable, skipped, err)
	}
	var next int64
	for from := int64(0); from < rows; from += 77 {
		for _, row := range must(f.Rows(ctx, "g", ref, job.Span{From: from, To: min(from+76, rows-1)})) {
			if row.Number != next || row.Line != 2+2*next || row.Receiver != fmt.Sprint("u", next) || row.Variables["reason"] != text {
				t.Fatalf("row %d is %.100v", next, fmt.Sprint(row))
			}
			next++
		}
	}
	if next != rows {
		t.Errorf("read %d rows", next)
	}
	if _, err := f.Rows(ctx, "other", ref, job.Span{}); !errNoFile.Matches(err) {
		t.Errorf("another group got %v", err)
	}

	path := must(filepath.Glob(filepath.Join(dir, "*usable*")))[0]
	data := must(os.ReadFile(path))
	data[5]++
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := f.Rows(ctx, "g", ref, job.Span{}); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a changed byte gave %v", err)
	}
	if err := f.Delete(ctx, "g", ref); err != nil || len(must(os.ReadDir(dir))) > 0 {
		t.Errorf("deleting gave %v, or left files", err)
	}
}

func TestARefusedFileLeavesNothing(t *testing.T) {
	f, dir := open(t)
	_, err := f.Add(ctx, "g", io.MultiReader(people(50_000, "x"), strings.NewReader("1E+17,x\n")), wire.CrowdOptions{})
	if problem.All(err) == nil || len(must(os.ReadDir(dir))) > 0 || len(must(f.List(ctx, "g", "")).Items) > 0 {
		t.Errorf("got %v, or something was left", err)
	}
}

// direct gives a blob's key as its upload URL.
type direct struct{ blob.Store }

func (direct) UploadURL(_ context.Context, key string, _ time.Duration) (string, error) {
	return key, nil
}

func TestADirectUploadIsCheckedOnceInItsOwnGroup(t *testing.T) {
	f, _ := open(t)
	f.blobs = direct{f.blobs}
	upload := must(f.BeginUpload(ctx, "g"))
	if err := f.blobs.Put(ctx, upload.URL, people(3, "x")); err != nil {
		t.Fatal(err)
	}
	for i, group := range []string{"other", "g", "g"} {
		file, err := f.AddUploaded(ctx, group, upload.ID, wire.CrowdOptions{})
		if taken := i == 1; taken && file.Rows != 3 || !taken && !errNoUpload.Matches(err) {
			t.Errorf("check %d gave %d rows, %v", i, file.Rows, err)
		}
	}
}

func TestAReportsPartsListEachRowOnce(t *testing.T) {
	const rows, batch = 3000, 1000
	f, _ := open(t)
	ref := must(f.Add(ctx, "g", people(rows, strings.Repeat("x", 2*partSize/batch)), wire.CrowdOptions{})).Ref
	tries := func(cursor string) (job.Page[work.Try], error) {
		if cursor == "" {
			return job.Page[work.Try]{Items: []work.Try{{Span: &job.Span{To: batch - 1}, Error: "down"}}, Next: "2"}, nil
		}
		return job.Page[work.Try]{Items: []work.Try{{Span: &job.Span{From: 2000, To: 2999}, FailedRows: []work.RowFailure{{Number: 2500, Reason: "=blocked"}}}}}, nil
	}
	part := must(f.Report(ctx, "g", ref, tries, ""))
	file := part.CSV
	for part.Next != "" {
		part = must(f.Report(ctx, "g", ref, tries, part.Next))
		file += part.CSV
	}
	var want, got []string
	for i := range batch {
		want = append(want, fmt.Sprintf("u%d %d failed down", i, 2+2*i))
	}
	want = append(want, "u2500 5002 failed '=blocked")
	for i := range rows {
		want = append(want, " "+strconv.Itoa(3+2*i)+" skipped the receiver is blank")
	}
	// A report is itself a crowd file.
	err := must(sheet.Open(strings.NewReader(file), sheet.Options{})).Each(func(row sheet.Row) error {
		got = append(got, row.Receiver+" "+strings.Join(row.Values[1:], " "))
		return nil
	})
	if err != nil || strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("the report has %d rows that differ from the %d wanted, %v", len(got), len(want), err)
	}
}

func BenchmarkTenThousandBatches(b *testing.B) {
	const rows, batch = 1_000_000, 100
	f, _ := open(b)
	ref := must(f.Add(ctx, "g", people(rows, "a short greeting"), wire.CrowdOptions{})).Ref
	for b.Loop() {
		for from := int64(0); from < rows; from += batch {
			must(f.Rows(ctx, "g", ref, job.Span{From: from, To: from + batch - 1}))
		}
	}
}
