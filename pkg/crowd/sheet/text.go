package sheet

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// headSize is how much of a file's start is searched for the header.
const headSize = 64 << 10

// runaway bounds what one row can make the parser hold. It leaves room for quotes and for empty lines before the row.
const runaway = 4 << 20

var errRunaway = errors.New("a row does not end")

var (
	errEncodingName = problem.Template{Code: "crowd.encoding_unknown", Message: `"{value}" is not a known encoding`, Fix: "use a name such as gbk, big5, shift_jis, windows-1252 or utf-16le"}
	errNotUnicode   = problem.Template{Code: "crowd.not_unicode", Message: "line {line} is not UTF-8: the file was saved in another encoding, as Excel's plain CSV is", Fix: `save it as "CSV UTF-8", or give the encoding option: --encoding gbk for Chinese Excel, --encoding windows-1252 for Western`}
	errWrongCoding  = problem.Template{Code: "crowd.encoding_wrong", Message: "line {line} is not text in the encoding {encoding}", Fix: `give the right --encoding, or save the file as "CSV UTF-8" and give none`}
	errZeroBytes    = problem.Template{Code: "crowd.not_text", Message: "line {line} has zero bytes: the file is not text, or is UTF-16 with no byte-order mark", Fix: `save it as "CSV UTF-8", or give --encoding utf-16le`}
	errWorkbook     = problem.Template{Code: "crowd.workbook", Message: "this is a workbook or an archive, not a CSV file", Fix: `open it and save the sheet as "CSV UTF-8"`}
	// ErrTooLarge is the problem of a file over MaxBytes.
	ErrTooLarge = problem.Template{Kind: problem.TooLarge, Code: "crowd.too_large", Message: "the file is over the limit of " + strconv.Itoa(MaxBytes>>30) + " GiB", Fix: "split it between several jobs"}
)

// text is a file as UTF-8, with line ends that encoding/csv knows.
type text struct {
	*bufio.Reader
	head []byte
	// encoding is the one that was asked for, if any.
	encoding string
	// returns is set for a file whose lines end in a bare CR, as Excel's "CSV (Macintosh)" does.
	returns    bool
	total, row int64
}

func openText(file io.Reader, encoding string) (*text, error) {
	var decoder transform.Transformer = transform.Nop
	if encoding != "" {
		named, err := htmlindex.Get(encoding)
		if err != nil {
			return nil, errEncodingName.At("encoding", problem.Args{"value": encoding})
		}
		decoder = named.NewDecoder()
	}
	t := &text{Reader: bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(decoder)), headSize), encoding: encoding}
	head, err := t.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for _, magic := range []string{"PK\x03\x04", "\xd0\xcf\x11\xe0", "\x1f\x8b"} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return nil, errWorkbook.At("", nil)
		}
	}
	t.head, t.returns = bytes.Clone(head), bareReturn.Match(head)
	t.mendLineEnds(t.head)
	return t, nil
}

// bareReturn matches text whose first line ends in CR alone.
var bareReturn = regexp.MustCompile(`^[^\r\n]*\r+[^\r\n]`)

func (t *text) mendLineEnds(p []byte) {
	for i := 0; t.returns && i < len(p); i++ {
		if p[i] == '\r' {
			p[i] = '\n'
		}
	}
}

func (t *text) startRow() { t.row = 0 }

func (t *text) Read(p []byte) (int, error) {
	if t.total > MaxBytes {
		return 0, ErrTooLarge.At("", nil)
	} else if t.row > runaway {
		return 0, errRunaway
	}
	n, err := t.Reader.Read(p)
	t.total, t.row = t.total+int64(n), t.row+int64(n)
	t.mendLineEnds(p[:n])
	return n, err
}

// check refuses cells that were not decoded right. A decoder marks what it cannot read with U+FFFD.
func (t *text) check(line int64, cells []string) error {
	for _, cell := range cells {
		switch {
		case strings.IndexByte(cell, 0) >= 0:
			return at(errZeroBytes, line, nil)
		case !utf8.ValidString(cell):
			return at(errNotUnicode, line, nil)
		case t.encoding != "" && strings.Contains(cell, "\uFFFD"):
			return at(errWrongCoding, line, problem.Args{"encoding": t.encoding})
		}
	}
	return nil
}
