package runner

import (
	"strings"
	"unicode/utf8"

	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	maxNote = 200
	// maxReason lets a whole batch of failed rows fit one request.
	maxReason = 256
)

// clip returns valid UTF-8 of at most limit bytes.
func clip(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return strings.ToValidUTF8(text, "?")
	}
	head := []byte(text[:limit-len(mark)])
	return strings.ToValidUTF8(string(head[:wholeRunes(head)]), "?") + mark
}

// wholeRunes returns the length of b without a character that is cut short at its end.
func wholeRunes(b []byte) int {
	for i := len(b) - 1; i >= 0 && i > len(b)-utf8.UTFMax; i-- {
		if utf8.RuneStart(b[i]) && !utf8.FullRune(b[i:]) {
			return i
		}
	}
	return len(b)
}

func clipResult(r work.Result) work.Result {
	r.Result, r.Error = clip(r.Result, work.MaxResult), clip(r.Error, work.MaxResult)
	rows := r.FailedRows
	r.FailedRows = nil
	for _, row := range rows {
		row.Reason = strings.Map(func(c rune) rune { return max(c, ' ') }, clip(row.Reason, maxReason))
		r.FailedRows = append(r.FailedRows, row)
	}
	return r
}

// jsonSize is at least the length of text in JSON.
func jsonSize(text string) int {
	size := len(text)
	for _, c := range text {
		switch {
		case c == '"' || c == '\\' || c == '\n':
			size++
		case c < ' ' || c == '\u2028' || c == '\u2029':
			size += 5
		}
	}
	return size
}

func progressSize(p work.Progress) int {
	const fields = 64
	size := fields + jsonSize(p.Note) + jsonSize(p.Log)
	if p.Checkpoint != nil {
		size += jsonSize(*p.Checkpoint)
	}
	return size
}

func resultSize(r *work.Result) int {
	const fields, rowFields = 160, 44
	size := fields + jsonSize(r.Result) + jsonSize(r.Error)
	for _, row := range r.FailedRows {
		size += rowFields + jsonSize(row.Reason)
	}
	return size
}
