package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// maxShownProblems keeps the first problems on the screen.
const maxShownProblems = 20

// page is text for people, in aligned columns. All that is written to it is escaped.
type page struct{ w io.Writer }

func (p *page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = escape(cell)
	}
	fmt.Fprintln(p.w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (p *page) linef(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// field writes a labelled value, line by line, unless it is empty.
func (p *page) field(label, value string) {
	for line := range strings.Lines(value) {
		fmt.Fprintf(p.w, "%s\t%s\n", label, escape(strings.TrimRight(line, "\r\n")))
		label = ""
	}
}

// show prints a result: value for scripts, or what text writes for people.
func (a *app) show(value any, text func(*page)) error {
	if a.json {
		return writeJSON(a.Stdout, value)
	}
	w := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	text(&page{w})
	return w.Flush()
}

// say prints a result that is one sentence for people.
func (a *app) say(value any, format string, args ...any) error {
	return a.show(value, func(p *page) { p.linef(format, args...) })
}

func (a *app) sayDeleted(kind, name string) error {
	return a.say(map[string]string{"deleted": name}, "deleted %s %s", kind, name)
}

// notef tells people something beside the result.
func (a *app) notef(format string, args ...any) {
	if !a.json {
		(&page{a.Stderr}).linef(format, args...)
	}
}

// table prints a list, or a hint if it is empty.
func table[T any](a *app, items []T, hint, header string, row func(T) []string) error {
	return a.show(items, func(p *page) {
		if len(items) == 0 {
			a.notef("%s", hint)
			return
		}
		p.row(strings.Fields(header)...)
		for _, item := range items {
			p.row(row(item)...)
		}
	})
}

// isActive reports whether a terminal would act on r and not just show it.
func isActive(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if isActive(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// writeJSON also escapes the controls above ASCII's, which JSON lets through.
func writeJSON(w io.Writer, value any) error {
	var plain, out bytes.Buffer
	enc := json.NewEncoder(&plain)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r > '~' && isActive(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// fileError is a file's problems, none of which was applied.
type fileError struct {
	name   string
	faults problem.List
}

func (e *fileError) Error() string { return e.name + ": " + e.faults.Error() }
func (e *fileError) Unwrap() error { return e.faults }

// report prints a failure.
func (a *app) report(err error) {
	faults := problem.All(err)
	if a.json {
		if faults == nil {
			faults = problem.List{{Code: "command.failed", Message: err.Error()}}
		}
		_ = writeJSON(a.Stderr, wire.Errors{Errors: faults}) // there is nowhere left to report to
		return
	}
	p, prefix := &page{a.Stderr}, "error"
	if faults == nil {
		for line := range strings.SplitSeq(strings.TrimSpace("error: "+err.Error()), "\n") {
			p.row(strings.ReplaceAll(line, "\t", "  "))
		}
	}
	file, inFile := errors.AsType[*fileError](err)
	if inFile {
		prefix = file.name
	}
	for _, fault := range faults[:min(len(faults), maxShownProblems)] {
		p.linef("%s: %s", prefix, fault)
	}
	if len(faults) > maxShownProblems {
		p.row("… and more")
	}
	if inFile {
		p.row("Nothing was applied.")
	}
}

const (
	secondLayout = "2006-01-02 15:04:05 MST"
	milliLayout  = "2006-01-02 15:04:05.000 MST"
)

// when gives a time in the reader's zone, or "" for none.
func (a *app) when(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.In(a.Zone).Format(layout)
}

// between gives the time from one moment to another, or "" if either has not come.
func between(from, to time.Time) string {
	if from.IsZero() || to.IsZero() {
		return ""
	}
	if span := to.Sub(from).Round(time.Millisecond); span != 0 {
		return span.String()
	}
	return "<1ms"
}

// clip shortens text for a table's cell.
func clip(text string) string {
	const width = 60
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}
