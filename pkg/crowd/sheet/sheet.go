// Package sheet reads crowd files as people save them, and writes CSV that a spreadsheet opens safely.
package sheet

import (
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// DefaultReceiver is the column that holds the receivers unless another is named.
const DefaultReceiver = "userId"

// Limits of a file.
const (
	MaxBytes    = 4 << 30
	MaxRow      = 16 << 10
	MaxColumns  = 256
	MaxReceiver = 512
)

// The line is part of each message, because a problem's own Line counts in the request's JSON.
var (
	errQuote    = problem.Template{Code: "crowd.quote", Message: "line {line} has a quotation mark that is out of place or never closed", Fix: `put the whole cell in quotes and double those inside it, as in "a 5"" screen"`}
	errLongRow  = problem.Template{Kind: problem.TooLarge, Code: "crowd.row_too_large", Message: "the row at line {line} is over the limit of {limit} bytes", Fix: "shorten it, or close a quotation mark that is left open"}
	errUnnamed  = problem.Template{Code: "crowd.unnamed_column", Message: `line {line} has "{value}" in column {column}, which has no header`, Fix: "name the column, or put quotes around a cell that holds the separator"}
	errOneCell  = problem.Template{Code: "crowd.short_row", Message: `line {line} has the one cell "{value}", but the header has {columns}`, Fix: "remove the line if it is a note, or give it the header's separators"}
	errRounded  = problem.Template{Code: "crowd.rounded_id", Message: `the receiver on line {line} is "{value}": a spreadsheet took the id for a number and dropped its last digits`, Fix: "export the ids again from their source, into a column formatted as Text"}
	errPoint    = problem.Template{Code: "crowd.decimal_id", Message: `the receiver on line {line} is "{value}": the id was saved as a decimal number`, Fix: "export the ids again from their source, as text"}
	errReceiver = problem.Template{Code: "crowd.receiver", Message: `the receiver on line {line}, "{value}", has a line break or is over {limit} bytes`, Fix: "give one receiver in each row"}
	errNoRows   = problem.Template{Code: "crowd.no_rows", Message: `no row has a receiver in the column "{column}"`, Fix: "check that this is the right file and column"}
)

// Options says how to read a file.
type Options struct {
	// Receiver is the header of the receivers' column; the default is DefaultReceiver.
	Receiver string
	// Encoding is a WHATWG label such as gbk; the default is UTF-8. A byte-order mark overrides it.
	Encoding string
}

// Row is a row that is not empty. One with no Receiver is skipped by jobs.
type Row struct {
	Line     int64
	Receiver string
	// Values are in the order of Summary.Variables.
	Values []string
}

// Summary is what a file holds.
type Summary struct {
	Receiver  string   `json:"receiver" doc:"The header of the receivers' column."`
	Variables []string `json:"variables" doc:"The other headers."`
	Rows      int64    `json:"rows" doc:"Rows with a receiver, repeats included."`
	Skipped   int64    `json:"skipped" doc:"Rows with a blank receiver."`
	Repeats   int64    `json:"repeats" doc:"Rows whose receiver is also in an earlier row. They are sent like any other."`
	Repeated  []Repeat `json:"repeated,omitempty" doc:"The first ten receivers that repeat."`
	// RoundedLine only warns, since a variable may really be such a number.
	RoundedLine int64 `json:"rounded_line,omitempty" doc:"The first line with a variable such as 1.10101E+17, which may be an id that a spreadsheet has rounded."`
}

// Named gives a row's values their names.
func (s Summary) Named(values []string) map[string]string {
	named := make(map[string]string, len(values))
	for i, value := range values {
		named[s.Variables[i]] = value
	}
	return named
}

// Reader reads one file, in memory that does not depend on its length.
type Reader struct {
	// Summary has the headers from the start, and the counts once Each has returned.
	Summary Summary

	text   *text
	csv    *csv.Reader
	header header
	values []string
	// line is where the last row ended.
	line int64
}

// Open reads as far as the header.
func Open(file io.Reader, opts Options) (*Reader, error) {
	t, err := openText(file, opts.Encoding)
	if err != nil {
		return nil, err
	}
	h, err := findHeader(t, cmp.Or(trim(opts.Receiver), DefaultReceiver))
	if err != nil {
		return nil, err
	}
	if _, err := t.Discard(h.end); err != nil {
		return nil, err
	}
	r := &Reader{text: t, header: h, line: int64(h.lines), csv: h.dialect.reader(t), Summary: Summary{Receiver: h.names[h.receiver], Variables: []string{}}}
	r.csv.ReuseRecord = true
	for i, name := range h.names {
		if name != "" && i != h.receiver {
			r.Summary.Variables = append(r.Summary.Variables, name)
		}
	}
	return r, nil
}

// Each visits the rows in order, skipped ones too. A row's Values last only until visit returns.
func (r *Reader) Each(visit func(Row) error) (err error) {
	seen := newTally()
	defer func() { err = errors.Join(err, seen.close()) }()
	for {
		row, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if row.Receiver == "" {
			r.Summary.Skipped++
		} else {
			r.Summary.Rows++
			err = seen.add(row.Receiver, row.Line)
		}
		if err := cmp.Or(err, visit(row)); err != nil {
			return err
		}
	}
	if r.Summary.Rows == 0 {
		return errNoRows.At("", problem.Args{"column": r.Summary.Receiver})
	}
	r.Summary.Repeats, r.Summary.Repeated, err = seen.repeats()
	return err
}

// next passes over empty rows, and the header where joining two files has repeated it.
func (r *Reader) next() (Row, error) {
	for {
		r.text.startRow()
		cells, err := r.csv.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			line := int64(r.header.lines + parse.StartLine)
			return Row{}, cmp.Or(r.text.check(line, cells), error(at(errQuote, line, nil)))
		} else if err != nil && !errors.Is(err, errRunaway) {
			return Row{}, err
		}
		if err != nil {
			return Row{}, at(errLongRow, r.line+1, problem.Args{"limit": strconv.Itoa(MaxRow)})
		}
		first, _ := r.csv.FieldPos(0)
		last, _ := r.csv.FieldPos(len(cells) - 1)
		line := int64(r.header.lines + first)
		r.line = int64(r.header.lines + last + strings.Count(cells[len(cells)-1], "\n"))
		if err := r.text.check(line, cells); err != nil {
			return Row{}, err
		}
		if holdsData(cells) && !slices.EqualFunc(cells, r.header.names, func(cell, name string) bool { return trim(cell) == name }) {
			return r.row(line, cells)
		}
	}
}

func (r *Reader) row(line int64, cells []string) (Row, error) {
	names := r.header.names
	if len(cells) == 1 && len(r.Summary.Variables) > 0 {
		return Row{}, at(errOneCell, line, problem.Args{"value": cells[0], "columns": strconv.Itoa(len(names))})
	}
	row, size := Row{Line: line, Values: r.values[:0]}, 0
	for i := range max(len(cells), len(names)) {
		cell := ""
		if i < len(cells) {
			cell = unguard(cells[i])
		}
		size += len(cell)
		switch {
		case i == r.header.receiver:
			row.Receiver = trim(cell)
		case i < len(names) && names[i] != "":
			row.Values = append(row.Values, cell)
			if r.Summary.RoundedLine == 0 && rounded(cell) {
				r.Summary.RoundedLine = line
			}
		case filled(cell):
			return row, at(errUnnamed, line, problem.Args{"value": cell, "column": strconv.Itoa(i + 1)})
		}
	}
	r.values = row.Values
	switch {
	case size > MaxRow:
		return row, at(errLongRow, line, problem.Args{"limit": strconv.Itoa(MaxRow)})
	case len(row.Receiver) > MaxReceiver || strings.ContainsAny(row.Receiver, "\r\n"):
		return row, at(errReceiver, line, problem.Args{"value": row.Receiver, "limit": strconv.Itoa(MaxReceiver)})
	case withPoint(row.Receiver):
		return row, at(errPoint, line, problem.Args{"value": row.Receiver})
	case rounded(row.Receiver):
		return row, at(errRounded, line, problem.Args{"value": row.Receiver})
	}
	return row, nil
}

// scientific needs a point or a plus sign, without which a hexadecimal id could match.
var scientific = regexp.MustCompile(`^\d([.,]\d+[Ee]\+?|[Ee]\+)\d+$`)

func rounded(cell string) bool {
	return len(cell) > 3 && strings.IndexByte(".,Ee", cell[1]) >= 0 && scientific.MatchString(cell)
}

// withPoint finds 12.0, which is how a column of numbers with a gap in it is often exported.
func withPoint(cell string) bool {
	digits, ok := strings.CutSuffix(cell, ".0")
	return ok && strings.Trim(digits, "0123456789") == ""
}

// holdsData leaves out the fence around text that was copied from a chat or a wiki.
func holdsData(cells []string) bool {
	return slices.ContainsFunc(cells, filled) && (len(cells) > 1 || cells[0] != "```")
}

// trim also takes the invisible characters that come with pasted text.
func trim(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) })
}

func filled(cell string) bool { return trim(cell) != "" }

func at(t problem.Template, line int64, args problem.Args) *problem.Error {
	if args == nil {
		args = problem.Args{}
	}
	args["line"] = strconv.FormatInt(line, 10)
	return t.At("", args)
}

// CheckEncoding returns a problem if Options.Encoding cannot be this.
func CheckEncoding(name string) error {
	_, err := openText(strings.NewReader(DefaultReceiver), name)
	return err
}
