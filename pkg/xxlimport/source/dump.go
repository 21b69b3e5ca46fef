package source

import (
	"bufio"
	"encoding/hex"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errDamaged = problem.Template{Code: "dump.damaged", Message: "{cause}", Fix: "make the dump again with mysqldump or mariadb-dump and --result-file"}

func damaged(line int, cause string) error {
	p := errDamaged.At("", problem.Args{"cause": cause})
	p.Line = line
	return p
}

// otherStatements are those that a dump holds beside table definitions and rows.
var otherStatements = strings.Fields("SET DROP LOCK UNLOCK USE ALTER START BEGIN COMMIT CHANGE STOP FLUSH DO SELECT ANALYZE")

// constraints start the lines of a table's definition that are not columns.
var constraints = strings.Fields("PRIMARY KEY UNIQUE INDEX CONSTRAINT FULLTEXT SPATIAL FOREIGN CHECK")

type dump struct {
	lexer
	*builder
	// columns holds those of each table that is read, in order.
	columns map[string][]string
	// owed holds the closing comments that the dump's opening ones have promised.
	owed   map[string]bool
	framed bool
}

// ReadDump reads the output of mysqldump or mariadb-dump. A problem with it names its line.
func ReadDump(r io.Reader) (*Snapshot, error) {
	d := &dump{builder: newBuilder(), columns: map[string][]string{}, owed: map[string]bool{}}
	d.lexer = lexer{in: bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 64<<10), line: 1, at: 1, onComment: d.comment}
	for d.next(); d.kind != endOfFile; {
		d.statement()
	}
	if len(d.owed) > 0 {
		d.fail("the file ends here, before the dump's closing lines")
	}
	for _, t := range tables {
		// Only its last table shows that a dump with no closing lines is whole.
		if d.columns[t.name] == nil && (t.required || !d.framed) {
			d.fail("the file ends here with no table " + t.name)
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	return d.finish(), nil
}

// comment follows the marks by which a dump that was cut between two statements is known.
func (d *dump) comment(text string) {
	switch {
	case strings.HasPrefix(text, "MySQL dump ") || strings.HasPrefix(text, "MariaDB dump "):
		d.framed, d.owed["completed"] = true, true
	case strings.HasPrefix(text, "Dump completed"):
		delete(d.owed, "completed")
	case strings.Contains(text, "SET @OLD_SQL_MODE="):
		d.framed, d.owed["mode"] = true, true
	case strings.Contains(text, "SET SQL_MODE=@OLD_SQL_MODE"):
		delete(d.owed, "mode")
	}
}

func (d *dump) statement() {
	switch {
	case d.take(";"):
	case d.is("DELIMITER"):
		d.skipRoutines()
	case d.take("CREATE"):
		if d.take("TABLE") {
			d.createTable()
		}
		d.skipStatement()
	case d.take("INSERT") || d.take("REPLACE"):
		d.insert()
	case slices.ContainsFunc(otherStatements, d.is):
		d.skipStatement()
	default:
		d.unexpected("an SQL statement")
	}
}

// skipRoutines passes triggers and procedures, whose statements are not data.
func (d *dump) skipRoutines() {
	for line := "DELIMITER " + d.restOfLine(); line != "DELIMITER ;"; line = d.restOfLine() {
		if _, err := d.in.Peek(1); err != nil {
			d.fail("the file ends inside the trigger or routine that starts here")
			return
		}
	}
	d.next()
}

func (d *dump) skipStatement() {
	d.skim = true
	for d.kind != endOfFile && !d.is(";") {
		// A statement that has lost its end must not swallow the rows after it.
		if d.is("INSERT") {
			d.unexpected(`";" before this`)
		}
		d.next()
	}
	d.skim = false
	d.expect(";")
}

// name reads a name, less any database before it.
func (d *dump) name() string {
	if d.kind != word && d.kind != quotedName {
		d.unexpected("a name")
	}
	name := strings.ToLower(string(d.value))
	if d.next(); d.take(".") {
		name = strings.ToLower(string(d.value))
		d.next()
	}
	return name
}

func (d *dump) createTable() {
	if d.take("IF") {
		d.expect("NOT")
		d.expect("EXISTS")
	}
	t, wanted := tableNamed(d.name())
	if !wanted {
		return
	}
	if d.columns[t.name] != nil {
		d.fail(t.name + " is defined a second time; dump one database only")
	}
	var columns []string
	for d.expect("("); d.err == nil; {
		if !slices.ContainsFunc(constraints, d.is) {
			columns = append(columns, d.name())
		}
		if d.skipDefinition(); !d.take(",") {
			break
		}
	}
	if err := d.open(t, columns); err != nil {
		d.fail(err.Error())
	}
	d.columns[t.name] = columns
	d.expect(")")
}

// skipDefinition moves to the comma or bracket that ends a column or a key.
func (d *dump) skipDefinition() {
	for depth := 0; d.kind != endOfFile && !d.is(";"); d.next() {
		switch {
		case depth == 0 && (d.is(",") || d.is(")")):
			return
		case d.is("("):
			depth++
		case d.is(")"):
			depth--
		}
	}
}

func (d *dump) insert() {
	d.take("DELAYED")
	d.take("IGNORE")
	d.expect("INTO")
	t, wanted := tableNamed(d.name())
	if !wanted {
		d.skipStatement()
		return
	}
	columns := d.columns[t.name]
	if columns == nil {
		d.fail("rows of " + t.name + " come before its CREATE TABLE")
	}
	if d.take("(") {
		for columns = []string{d.name()}; d.take(","); {
			columns = append(columns, d.name())
		}
		if err := d.open(t, columns); err != nil {
			d.fail(err.Error())
		}
		d.expect(")")
	}
	d.expect("VALUES")
	for d.row(t, columns); d.take(","); {
		d.row(t, columns)
	}
	d.expect(";")
}

func (d *dump) row(t table, columns []string) {
	line, cells := d.at, make(map[string]string, len(columns))
	d.expect("(")
	for i, column := range columns {
		if i > 0 && !d.take(",") {
			d.unexpected("a value for " + t.name + "." + column)
		}
		if value := d.literal(); slices.Contains(t.columns, column) {
			cells[column] = value
		}
	}
	if d.expect(")"); d.err != nil {
		return
	}
	if err := d.add(t, cells); err != nil {
		d.at = line
		d.fail(err.Error())
	}
}

// literal reads a value. NULL gives "", which XXL-JOB treats alike.
func (d *dump) literal() (value string) {
	if d.kind == word && d.value[0] == '_' {
		d.next() // a character set, as in _binary 'text'
	}
	if d.take("-") {
		value = "-"
	}
	switch {
	case d.is("NULL"):
	case d.kind == word && strings.HasPrefix(string(d.value), "0x"):
		raw, err := hex.DecodeString(string(d.value[2:]))
		if value = string(raw); err != nil {
			d.unexpected("hex digits")
		}
	case d.kind == text || d.kind == word && strings.Trim(string(d.value), "0123456789") == "":
		value += string(d.value)
	default:
		d.unexpected("a value")
	}
	d.next()
	return value
}
