package crowd

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// partSize keeps a part within a Lambda's reply, however it is escaped.
const partSize = 512 << 10

// A report's cursor is the first row still to write, and for failed rows the cursor of the tries that list it.
var reportCursor = regexp.MustCompile(`^(failed|skipped)\.(\d{1,18})\.(.*)$`)

// FailedTries pages through the last tries of a run's failed batches, in the order of their rows.
type FailedTries func(cursor string) (job.Page[work.Try], error)

// Report returns a part of the CSV file of a run's failed rows and then its skipped ones. The parts join into one file.
func (f *Files) Report(ctx context.Context, group, ref string, tries FailedTries, cursor string) (wire.CrowdReport, error) {
	at := reportCursor.FindStringSubmatch(cmp.Or(cursor, "failed.0."))
	if at == nil {
		return wire.CrowdReport{}, problem.BadCursor.At("cursor", nil)
	}
	from, _ := strconv.ParseInt(at[2], 10, 64) // the pattern admits only what fits
	file, err := f.read(ctx, group, ref)
	if err != nil {
		return wire.CrowdReport{}, err
	}
	r := &report{files: f, file: file}
	r.csv = csv.NewWriter(&r.text)
	r.csv.UseCRLF = true
	if cursor == "" {
		r.header()
	}
	if at[1] == "failed" {
		err = r.failed(ctx, tries, from, at[3])
		from = 0
	}
	if err == nil && r.next == "" {
		err = f.scan(ctx, file.skipped(), job.Span{From: from, To: file.File.Skipped - 1}, func(number int64, row sheet.Row) bool {
			return r.add(row, "skipped", "the receiver is blank", number, "")
		})
	}
	r.csv.Flush()
	return wire.CrowdReport{CSV: r.text.String(), Next: r.next}, err
}

type report struct {
	files *Files
	file  *record
	text  strings.Builder
	csv   *csv.Writer
	// next is set once the part is full.
	next string
}

func (r *report) write(cells []string) {
	for i, cell := range cells {
		cells[i] = sheet.Guard(cell)
	}
	_ = r.csv.Write(cells) // a strings.Builder does not fail
}

// header keeps its own names apart from the file's, so that a report can be uploaded in its turn.
func (r *report) header() {
	names := append([]string{r.file.File.Receiver}, r.file.File.Variables...)
	for _, name := range []string{"line", "outcome", "reason"} {
		for slices.Contains(names, name) {
			name += "_"
		}
		names = append(names, name)
	}
	r.text.WriteString(sheet.BOM)
	r.write(names)
}

// add writes a row, or reports that it is left for the next part.
func (r *report) add(row sheet.Row, outcome, reason string, number int64, triesCursor string) bool {
	if r.text.Len() >= partSize {
		r.next = fmt.Sprintf("%s.%d.%s", outcome, number, triesCursor)
		return false
	}
	r.write(slices.Concat([]string{row.Receiver}, row.Values, []string{strconv.FormatInt(row.Line, 10), outcome, reason}))
	return true
}

// failed writes one page of tries at most, which bounds the time that a part takes.
func (r *report) failed(ctx context.Context, tries FailedTries, from int64, cursor string) error {
	page, err := tries(cursor)
	if err != nil {
		return err
	}
	for _, try := range page.Items {
		reasons := map[int64]string{}
		for _, row := range try.FailedRows {
			reasons[row.Number] = cmp.Or(row.Reason, "no reason was given")
		}
		err := r.files.scan(ctx, r.file.usable(), job.Span{From: max(try.Span.From, from), To: try.Span.To}, func(number int64, row sheet.Row) bool {
			// A try that lists no rows failed for all of them.
			if reason, listed := reasons[number]; listed || len(reasons) == 0 {
				return r.add(row, "failed", cmp.Or(reason, try.Error, string(try.Ending)), number, cursor)
			}
			return true
		})
		if err != nil || r.next != "" {
			return err
		}
	}
	if page.Next != "" {
		r.next = "failed.0." + page.Next
	}
	return nil
}
