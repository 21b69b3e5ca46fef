package sheet

import (
	"encoding/csv"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

func read(file string, opts Options) (rows []string, s Summary, err error) {
	r, err := Open(strings.NewReader(file), opts)
	if err != nil {
		return nil, s, err
	}
	err = r.Each(func(row Row) error {
		rows = append(rows, fmt.Sprint(row.Receiver, " ", r.Summary.Named(row.Values)))
		return nil
	})
	return rows, r.Summary, err
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	const clean = "userId,text\n007,\"a, b\"\n110101199001011234,你\n"
	want := []string{"007 map[text:a, b]", "110101199001011234 map[text:你]"}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, c := range map[string]struct {
		file string
		opts Options
	}{
		"clean":                  {file: clean},
		"BOM and CRLF":           {file: BOM + strings.ReplaceAll(clean, "\n", "\r\n")},
		"bare CR":                {file: strings.ReplaceAll(clean, "\n", "\r")},
		"a fence":                {file: "```csv\n" + clean + "```\n"},
		"UTF-16":                 {file: wide},
		"GBK":                    {strings.Replace(clean, "你", "\xc4\xe3", 1), Options{Encoding: "GBK"}},
		"a BOM beats the option": {BOM + clean, Options{Encoding: "gbk"}},
		"semicolons":             {file: "userId;text\n007;a, b\n110101199001011234;你"},
		"tabs":                   {file: "text\tuserId\na, b\t007\n你\t110101199001011234\n"},
		"sep=":                   {file: "sep=^\nuserId^text\n007^a, b\n110101199001011234^你\n"},
		"titles":                 {file: "The \"May\" list; final\n\n,\n" + clean},
		"empty rows and columns": {file: ", User ID ,text,\n,,,\n, 007 ,\"a, b\",\n\n,110101199001011234,你\n"},
		"spaces after commas":    {file: "userId, text\n007, \"a, b\"\n110101199001011234, 你\n"},
		"another column":         {strings.Replace(clean, "userId", "手机", 1), Options{Receiver: "手机"}},
		"a repeated header":      {file: strings.Replace(clean, "\n11", "\n"+BOM+"userId,text\n11", 1)},
		"an id kept as text":     {file: strings.Replace(clean, "007", `"=""007"""`, 1)},
	} {
		if got, _, err := read(c.file, c.opts); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		file, encoding string
		want           problem.Template
		says           string
	}{
		{"title\n\nuserId,a\n1,\"x\ny\"\n1.10101E+17,x\n", "", errRounded, "line 6"},
		{"userId\n1.1e17\n", "", errRounded, "line 2"},
		{"userId\n12e3\n10.0.0.0\n12.0\n", "", errPoint, "line 4"},
		{"userId;a\n1,10101E+17;x\n", "", errRounded, "line 2"},
		{"userId,a\n1,\xc4\xe3\n", "", errNotUnicode, "--encoding gbk"},
		{"\xc4\xe3,a\n1,x\n", "", errNotUnicode, "line 1"},
		{"userId,a\n1,\x81\n", "gbk", errWrongCoding, "line 2"},
		{"userId\n1\n", "klingon", errEncodingName, "klingon"},
		{"u\x00s\x00", "", errZeroBytes, "utf-16le"},
		{"PK\x03\x04", "", errWorkbook, "workbook"},
		{"\n", "", errEmpty, "empty"},
		{"phone,a\n1,x\n", "", errNoHeader, "phone,a"},
		{"userId,a\n,x\n", "", errNoRows, "userId"},
		{"userId,a,a\n", "", errTwice, `"a"`},
		{"userId,a\n1,x,y\n", "", errUnnamed, "column 3"},
		{"userId,a\n1,x\n2 rows\n", "", errOneCell, "line 3"},
		{"userId,a\n1,\"x\n2,y\n", "", errQuote, "line 2"},
		{"userId\n\"1\n2\"\n", "", errReceiver, "line 2"},
		{"userId,a\n1," + strings.Repeat("x", MaxRow), "", errLongRow, "line 2"},
		{"userId,a\n1,x\n2,\"" + strings.Repeat("x", 2*runaway), "", errLongRow, "line 3"},
		{"userId," + strings.Repeat("x", headSize), "", errColumns, "line 1"},
	} {
		if _, _, err := read(c.file, Options{Encoding: c.encoding}); !c.want.Matches(err) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.40q gave %v, want %s with %q", c.file, err, c.want.Code, c.says)
		}
	}
}

func TestCountsAreExactWhenReceiversSpill(t *testing.T) {
	const distinct = 12_000
	pad := strings.Repeat("x", MaxReceiver-10) // so that every bucket fills a block
	var file strings.Builder
	file.WriteString("userId,a\n ,1.5E+17\n")
	for i := range distinct + 500 {
		fmt.Fprintf(&file, "%s%d,x\n", pad, i%distinct)
	}
	_, s, err := read(file.String(), Options{})
	if err != nil || s.Rows != distinct+500 || s.Skipped != 1 || s.Repeats != 500 || s.RoundedLine != 2 || len(s.Repeated) != shownRepeats {
		t.Fatalf("got %d rows, %d skipped, %d repeats, %d shown, %v", s.Rows, s.Skipped, s.Repeats, len(s.Repeated), err)
	}
	if want := (Repeat{pad + "9", 2, 12}); s.Repeated[9] != want {
		t.Errorf("the tenth repeat is %v", s.Repeated[9])
	}
}

func TestGuard(t *testing.T) {
	for cell, want := range map[string]string{
		"42": "42", "hello": "hello", "007": `="007"`, "110101199001011234": `="110101199001011234"`, "+86138": `="+86138"`,
		"1-2": `="1-2"`, "=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", `-1"&A1&"`: `'-1"&A1&"`,
	} {
		if got := Guard(cell); got != want {
			t.Errorf("%q became %q, want %q", cell, got, want)
		}
	}
	var file strings.Builder
	_ = csv.NewWriter(&file).WriteAll([][]string{{"userId"}, {Guard("+007")}})
	if got, _, err := read(file.String(), Options{}); err != nil || got[0] != "+007 map[]" {
		t.Errorf("a guarded id reads back as %q, %v", got, err)
	}
}
