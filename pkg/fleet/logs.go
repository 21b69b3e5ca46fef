package fleet

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Bounds on logs, in bytes.
const (
	pageSize = 256 << 10
	copyHead = 8 << 10
	copyTail = 32 << 10
)

const (
	logTime = 5 * time.Second
	// copyPages bounds the calls for one copy. pyxxl gives 1,000 lines a call.
	copyPages = 50
)

var errNoLog = problem.Template{Kind: problem.NotFound, Code: "log.unavailable", Message: "the log is on {address}, which did not give it: {cause}", Fix: "try again when the executor is up; only the logs of attempts that did not succeed are copied"}

// LogPage is some lines of an attempt's log. Ask for the next page from To + 1.
type LogPage struct {
	// From and To count from 1 and are inclusive. To is From - 1 when there is nothing new.
	From, To int
	Text     string
	// End is set when the attempt has ended and no more lines follow.
	End bool
}

// Log returns a bounded page of an attempt's log: from its executor or, when that no longer has it, from the copy.
func (f *Service) Log(ctx context.Context, run job.Run, attempt job.Attempt, fromLine int) (LogPage, error) {
	from, ended := min(max(fromLine, 1), math.MaxInt32), attempt.Outcome != ""
	page := LogPage{From: from, To: from - 1, End: ended}
	if attempt.Worker == "" {
		return page, nil
	}
	reply := f.readLog(ctx, attempt.Worker, attempt.ID, run.PlannedAt, from, link.Window{Head: pageSize})
	lines := reply.Lines
	if hasLines(lines, from) {
		page.Text, page.To, page.End = lines.Head, lines.To, ended && lines.IsEnd
		if lines.Cut {
			page.To, page.End = from+countLines(lines.Head)-1, false
		}
		return page, nil
	}
	if ended {
		saved, err := store.Get[excerpt](ctx, f.cfg.Store, copyKey(attempt.ID))
		if err != nil || saved.Exists() {
			return saved.Value.page(from), err
		}
	}
	if !reply.OK() {
		return page, errNoLog.At("", problem.Args{"address": attempt.Worker, "cause": reply.Message})
	}
	if ended && from == 1 {
		// It says why there is no log. While the attempt waits in the executor's queue, that is not worth showing.
		page.Text, page.To = lines.Head, countLines(lines.Head)
	}
	return page, nil
}

func (f *Service) readLog(ctx context.Context, address string, id job.AttemptID, planned time.Time, from int, keep link.Window) link.Reply {
	return f.send(ctx, link.Request{Address: address, Verb: link.Log, Timeout: logTime, Keep: keep},
		map[string]int64{"logId": int64(id), "logDateTim": planned.UnixMilli(), "fromLineNum": int64(from)})
}

// hasLines tells a log from no news, and from a note that there is no log.
// Java and Go number such a note below from. pyxxl gives it whatever number was asked for, and no line end.
func hasLines(l link.Lines, from int) bool {
	note := l.To < from || l.To == from && !l.IsEnd && !strings.HasSuffix(l.Head, "\n")
	return l.Head != "" && !note
}

func countLines(text string) int {
	if text == "" {
		return 0
	}
	return strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
}

func copyKey(id job.AttemptID) store.Key {
	return store.Key{Partition: fmt.Sprint("fleet/log/", id), Sort: "copy"}
}

// Salvage implements engine.Executors.
func (f *Service) Salvage(ctx context.Context, call job.Call) {
	if call.Worker == "" {
		return
	}
	if err := f.copyLog(ctx, call); err != nil {
		f.cfg.Log.Warn("cannot keep a copy of a log", "run", call.Run, "error", err)
	}
}

func (f *Service) copyLog(ctx context.Context, call job.Call) error {
	r, err := store.Get[excerpt](ctx, f.cfg.Store, copyKey(call.AttemptID))
	if err != nil || r.Exists() {
		return err
	}
	// What has been read must still be stored when time runs short.
	reading, cancel := context.WithTimeout(ctx, share(ctx, 2*logTime, 0.8))
	defer cancel()
	for range copyPages {
		from := r.Value.Last + 1
		lines := f.readLog(reading, call.Worker, call.AttemptID, call.PlannedAt, from, link.Window{Head: copyHead, Tail: copyTail}).Lines
		if !hasLines(lines, from) {
			break
		}
		if r.Value.add(lines); lines.IsEnd {
			break
		}
	}
	if r.Value.Last == 0 {
		return nil
	}
	r.Expires = f.cfg.Now().Add(f.cfg.Retention).Truncate(time.Second)
	_, err = store.Create(ctx, f.cfg.Store, &r)
	return err
}

// excerpt is a whole log in Head, or its start and its end.
type excerpt struct {
	Head string `json:"head"`
	Tail string `json:"tail,omitempty"`
	// Last is the number of the last line.
	Last int `json:"last"`
}

// add takes the lines that follow Last.
func (e *excerpt) add(lines link.Lines) {
	e.Last = lines.To
	if e.Tail != "" {
		e.Tail += lines.Head
	} else if e.Head += lines.Head; lines.Cut || len(e.Head) > copyHead+copyTail {
		if e.Tail = e.Head; len(e.Head) > copyHead {
			e.Head = link.WholeHead(e.Head[:copyHead])
		}
	}
	if lines.Cut {
		e.Tail = lines.Tail
	}
	if over := len(e.Tail) - copyTail; over > 0 {
		e.Tail = link.WholeTail(e.Tail[over:])
	}
}

// page returns all from a line on. Lines keep the executor's numbers, so that a reader can change over to the copy.
func (e excerpt) page(from int) LogPage {
	page := LogPage{From: from, To: max(e.Last, from-1), Text: dropLines(e.Head, from-1), End: true}
	if e.Tail != "" {
		gapFrom, tailFrom := max(from, countLines(e.Head)+1), e.Last-countLines(e.Tail)+1
		if gapFrom < tailFrom {
			page.Text += fmt.Sprintf("[lines %d to %d were not copied]\n", gapFrom, tailFrom-1)
		}
		page.Text += dropLines(e.Tail, from-tailFrom)
	}
	return page
}

func dropLines(text string, n int) string {
	lines := slices.Collect(strings.Lines(text))
	return strings.Join(lines[min(max(n, 0), len(lines)):], "")
}
