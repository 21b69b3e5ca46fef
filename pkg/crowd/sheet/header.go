package sheet

import (
	"bytes"
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/width"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errEmpty    = problem.Template{Code: "crowd.empty", Message: "the file is empty", Fix: "give a header row, and a row for each receiver"}
	errNoHeader = problem.Template{Code: "crowd.no_receiver_column", Message: `no column is headed "{column}"; the file starts with "{start}"`, Fix: "add that header, or name the receivers' column with the receiver option (--receiver); separate columns with commas, semicolons or tabs"}
	errTwice    = problem.Template{Code: "crowd.column_twice", Message: `the header on line {line} has "{column}" twice`, Fix: "rename or remove one of the two"}
	errColumns  = problem.Template{Kind: problem.TooLarge, Code: "crowd.too_many_columns", Message: "the header on line {line} is over the limit of {limit} columns or {bytes} bytes", Fix: "remove the columns that the job does not use"}
)

// dialect is how cells are separated.
type dialect struct {
	comma rune
	// spaced is set when a space follows each separator.
	spaced bool
}

func (d dialect) reader(r io.Reader) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.TrimLeadingSpace, c.FieldsPerRecord = d.comma, d.spaced, -1
	return c
}

type header struct {
	dialect dialect
	// names has "" for a column with no header.
	names    []string
	receiver int
	// line is where the header starts. end and lines count the bytes and lines up to the first row.
	line, end, lines int
}

// sepLine is how a file tells Excel its separator.
var sepLine = regexp.MustCompile(`^"?(?i:sep)=([^"\r\n])"?[,;\t]*\r?\n`)

// findHeader takes the first row with the receivers' column, under whichever separator shows it. Rows above it are titles.
func findHeader(t *text, receiver string) (header, error) {
	commas := []rune{',', ';', '\t', '|'}
	if match := sepLine.FindSubmatch(t.head); match != nil {
		commas = bytes.Runes(match[1])
	}
	var best header
	for _, comma := range commas {
		if h := search(t.head, comma, receiver); h.names != nil && (best.names == nil || h.line < best.line) {
			best = h
		}
	}
	if best.names == nil {
		return best, noHeader(t, receiver)
	}
	if err := t.check(int64(best.line), best.names); err != nil {
		return best, err
	}
	return best, best.check()
}

func search(head []byte, comma rune, receiver string) header {
	c := dialect{comma: comma}.reader(bytes.NewReader(head))
	c.LazyQuotes = true // a title may hold anything
	want := fold(receiver)
	for {
		cells, err := c.Read()
		if err != nil {
			return header{}
		}
		// An exact match comes first, so that the option can choose between user_id and userId.
		column := slices.IndexFunc(cells, func(cell string) bool { return trim(cell) == receiver })
		if column < 0 {
			column = slices.IndexFunc(cells, func(cell string) bool { return fold(cell) == want })
		}
		if column < 0 {
			continue
		}
		h := header{dialect: dialect{comma: comma}, receiver: column, end: int(c.InputOffset())}
		h.line, _ = c.FieldPos(0)
		h.lines = bytes.Count(head[:h.end], []byte{'\n'})
		h.dialect.spaced = comma != '\t' && len(cells) > 1 && !slices.ContainsFunc(cells[1:], func(cell string) bool { return !strings.HasPrefix(cell, " ") })
		for _, cell := range cells {
			if cell = trim(cell); h.dialect.spaced {
				cell = strings.Trim(cell, `"`)
			}
			h.names = append(h.names, cell)
		}
		return h
	}
}

var ignored = strings.NewReplacer(" ", "", "\u00a0", "", "\n", "", "_", "", "-", "", `"`, "")

// fold makes "User ID" and "user_id" the same as "userId".
func fold(name string) string { return ignored.Replace(strings.ToLower(width.Fold.String(trim(name)))) }

func (h header) check() error {
	named := map[string]bool{}
	size := 0
	for _, name := range h.names {
		if named[name] {
			return at(errTwice, int64(h.line), problem.Args{"column": name})
		} else if name != "" {
			named[name], size = true, size+len(name)
		}
	}
	if len(named) > MaxColumns || size > MaxRow || h.end == headSize {
		return at(errColumns, int64(h.line), problem.Args{"limit": strconv.Itoa(MaxColumns), "bytes": strconv.Itoa(MaxRow)})
	}
	return nil
}

// noHeader blames the encoding where that may be what hides the column.
func noHeader(t *text, receiver string) error {
	var line int64
	for text := range strings.Lines(string(t.head)) {
		if line++; filled(text) {
			if err := t.check(line, []string{text}); err != nil {
				return err
			}
			return errNoHeader.At("", problem.Args{"column": receiver, "start": trim(text)})
		}
	}
	return errEmpty.At("", nil)
}

// ReceiverIs reports whether Options.Receiver of this name would choose the column that the file was read with.
func (s Summary) ReceiverIs(name string) bool {
	return !slices.Contains(s.Variables, name) && fold(name) == fold(s.Receiver)
}
