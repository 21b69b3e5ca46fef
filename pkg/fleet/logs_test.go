package fleet

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

func payload(from, to int, text string, isEnd bool) string {
	data, _ := json.Marshal(map[string]any{"fromLineNum": from, "toLineNum": to, "logContent": text, "isEnd": isEnd})
	return string(data)
}

// logDialects answer for a log, which is nil if its file is missing.
var logDialects = map[string]func(log []string, from int) string{
	"Java 2": func(log []string, from int) string {
		if log == nil {
			return `{"code":200,"content":` + payload(from, 0, "no file", true) + "}"
		}
		return `{"code":200,"content":` + payload(from, len(log), strings.Join(log[min(from-1, len(log)):], ""), false) + "}"
	},
	"Java 3.3": func(log []string, from int) string {
		switch {
		case log == nil:
			return `{"code":200,"data":` + payload(from, 0, "no file", true) + "}"
		case from > len(log):
			return `{"code":200,"data":` + payload(from, 0, "", false) + "}"
		}
		return `{"code":200,"content":null,"data":` + payload(from, len(log), strings.Join(log[from-1:], ""), false) + "}"
	},
	"pyxxl": func(log []string, from int) string {
		page := payload(from, from, "no file", false)
		if to := min(from+999, len(log)); log != nil {
			page = payload(from, max(from, to), strings.Join(log[min(from-1, to):to], ""), to < from+999)
		}
		return `{"code": 200, "msg": null, "content": ` + page + `, "data": ` + page + "}"
	},
}

func logOf(n int) (log []string) {
	for i := range n {
		log = append(log, fmt.Sprintf("line %d <\"日志\"\\> %s\n", i+1, strings.Repeat("x", i%150)))
	}
	return log
}

func (r *rig) logServer(answer func(from int) string) string {
	return r.executor(func(verb string, body map[string]any) string {
		equal(r, "request", fmt.Sprint(verb, " ", body["logId"], " ", body["logDateTim"]), "log 4503599627370496 1800000000000")
		from, _ := body["fromLineNum"].(json.Number).Int64()
		return answer(int(from))
	})
}

func (r *rig) page(call job.Call, ending job.Ending, from int) LogPage {
	page, err := r.process().Log(r.Context(), job.Run{PlannedAt: call.PlannedAt}, job.Attempt{ID: call.AttemptID, Worker: call.Worker, Outcome: ending}, from)
	r.check(err)
	return page
}

func (r *rig) wholeLog(call job.Call) (text string) {
	for page, calls := (LogPage{}), 0; !page.End; calls++ {
		if page = r.page(call, job.EndFailed, page.To+1); len(page.Text) > 2*pageSize || calls > 20 {
			r.Fatalf("page %d has %d bytes", calls, len(page.Text))
		}
		text += page.Text
	}
	return text
}

func TestLogsArePagedAndOutliveTheirExecutor(t *testing.T) {
	for name, dialect := range logDialects {
		for _, n := range []int{1, 200, 6000} {
			t.Run(fmt.Sprint(name, " with ", n), func(t *testing.T) {
				r, call, log := newRig(t), callOf(""), logOf(n)
				var replaced atomic.Bool
				call.Worker = r.logServer(func(from int) string {
					if replaced.Load() {
						return dialect(nil, from)
					}
					return dialect(log, from)
				})
				equal(r, "the live log is whole", r.wholeLog(call) == strings.Join(log, ""), true)
				equal(r, "the last line while running", r.page(call, "", n), LogPage{From: n, To: n, Text: log[n-1]})
				equal(r, "no news while running", r.page(call, "", n+1), LogPage{From: n + 1, To: n})

				r.process().Salvage(t.Context(), call)
				replaced.Store(true)
				r.process().Salvage(t.Context(), call)
				want := strings.Join(log, "")
				got := r.wholeLog(call)
				if head, rest, cut := strings.Cut(got, "[lines "); cut && len(got) < copyHead+copyTail+100 {
					from, to := countLines(head)+1, n-countLines(rest)+1
					want = fmt.Sprintf("%s[lines %d to %d were not copied]\n%s", strings.Join(log[:from-1], ""), from, to, strings.Join(log[to:], ""))
				}
				equal(r, "the copy is right and bounded", got == want && len(got) < copyHead+copyTail+100, true)
				call.Worker = r.always(dropping)
				equal(r, "the copy's last line", r.page(call, job.EndFailed, n), LogPage{From: n, To: n, Text: log[n-1], End: true})
			})
		}
	}
}

func TestAMissingLogIsExplainedOnceTheAttemptHasEnded(t *testing.T) {
	for name, dialect := range logDialects {
		r, call := newRig(t), callOf("")
		call.Worker = r.logServer(func(from int) string { return dialect(nil, from) })
		equal(r, name+" while queued", r.page(call, "", 1), LogPage{From: 1})
		equal(r, name+" at the end", r.wholeLog(call), "no file")
	}
}

func TestGosPlaceholderLogIsShownOnce(t *testing.T) {
	r, call := newRig(t), callOf("")
	call.Worker = r.logServer(func(from int) string { return `{"code":200,"content":` + payload(from, 2, "placeholder", true) + "}" })
	equal(r, "first", r.page(call, "", 1), LogPage{From: 1, To: 2, Text: "placeholder"})
	equal(r, "next", r.page(call, "", 3), LogPage{From: 3, To: 2})
}

func TestALineLongerThanAPageIsCut(t *testing.T) {
	r, call := newRig(t), callOf("")
	call.Worker = r.logServer(func(from int) string {
		return logDialects["Java 2"]([]string{strings.Repeat("日<", pageSize) + "\n", "next\n"}, from)
	})
	equal(r, "ends with the mark and the next line", strings.HasSuffix(r.wholeLog(call), " […]\nnext\n"), true)
}

func TestALogWithNoCopyAndNoExecutorIsAProblem(t *testing.T) {
	r := newRig(t)
	_, err := r.process().Log(t.Context(), job.Run{}, job.Attempt{ID: 1, Worker: r.always(dropping), Outcome: job.EndSucceeded}, 1)
	equal(r, "log.unavailable", errNoLog.Matches(err), true)
}
