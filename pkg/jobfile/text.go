package jobfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errEncoding = problem.Template{Code: "file.encoding", Message: "the file is not UTF-8 text ({cause})", Fix: "save it as UTF-8, without control characters"}
	errSyntax   = problem.Template{Code: "file.syntax", Message: "this is not valid YAML: {cause}", Fix: "check the indentation and the quotes here and just above"}
	errUnquoted = problem.Template{Code: "file.unquoted", Message: "YAML gives a special meaning to the {symbol} in {value}", Fix: "put it in quotes: {key}: {quoted}"}
	errNoBreak  = problem.Template{Code: "file.no_break_space", Message: "the line has a no-break space, as text copied from a web page can", Fix: "retype its spaces"}
	errFence    = problem.Template{Code: "file.fence", Message: "a Markdown code fence is not YAML", Fix: "remove the lines that start with ```"}
	errTab      = problem.Template{Code: "file.tab", Message: "the line is indented with a tab", Fix: "indent with spaces"}
)

// readText returns the input as UTF-8.
func readText(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > MaxSize {
		return nil, errTooLarge.At("", problem.Args{"limit": strconv.Itoa(MaxSize >> 20)})
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || !json.Valid(text) {
		return text, err
	}
	return surrogates.ReplaceAllFunc(text, joinSurrogates), nil
}

// surrogates finds the one thing in JSON that the YAML parser refuses: an emoji or the like written as two escapes.
var surrogates = regexp.MustCompile(`\\(?:\\|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2}))`)

func joinSurrogates(escape []byte) []byte {
	var char string
	if len(escape) == len(`\\`) || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &char) != nil {
		return escape
	}
	return []byte(char)
}

// unquoted matches a line whose bare value starts with one of YAML's indicators, or holds ": ".
var unquoted = regexp.MustCompile(`^[\s-]*([\w-]+):\s+(([*@%` + "`" + `]).*?|[^\s"'{\[|>&].*?(:)\s.*?)(?:\s+#.*)?\s*$`)

// explainSyntax turns the parser's error into one that names the usual causes.
func explainSyntax(err error, text []byte) error {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errSyntax.At("", problem.Args{"cause": err.Error()})
	}
	if load.Stage == yaml.ReaderStage {
		p := errEncoding.At("", problem.Args{"cause": load.Message})
		p.Line = 1 + bytes.Count(text[:min(load.Mark.Index, len(text))], []byte("\n"))
		return p
	}
	// With one of these after its colon, a key is a plain value, and the parser stumbles only on the next line.
	for _, line := range []int{load.Mark.Line - 1, load.Mark.Line} {
		if strings.Contains(sourceLine(text, line), ":\u00a0") {
			p := errNoBreak.At("", nil)
			p.Line = line
			return p
		}
	}
	source := sourceLine(text, load.Mark.Line)
	var p *problem.Error
	switch m := unquoted.FindStringSubmatch(source); {
	case strings.HasPrefix(strings.TrimLeft(source, " "), "\t") && load.Stage == yaml.ScannerStage:
		p = errTab.At("", nil)
	case strings.HasPrefix(source, "```"):
		p = errFence.At("", nil)
	case m != nil && (load.Stage != yaml.ComposerStage || m[1] == "schedule"):
		p = errUnquoted.At(m[1], problem.Args{"key": m[1], "value": m[2], "symbol": m[3] + m[4], "quoted": strconv.Quote(m[2])})
	case load.ContextMsg != "" && load.ContextMark.Line != load.Mark.Line:
		p = errSyntax.At("", problem.Args{"cause": fmt.Sprintf("%s %s that starts on line %d", load.Message, load.ContextMsg, load.ContextMark.Line)})
	default:
		p = errSyntax.At("", problem.Args{"cause": load.Message})
	}
	p.Line = load.Mark.Line
	return p
}

func sourceLine(text []byte, number int) string {
	for line := range bytes.Lines(text) {
		if number--; number == 0 {
			return string(line)
		}
	}
	return ""
}
