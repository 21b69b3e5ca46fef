package link

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// Window is about how many bytes to keep from the start and the end of a long text.
type Window struct {
	Head int `json:"head"`
	Tail int `json:"tail"`
}

// Lines is a stretch of log, as the executor numbers it.
type Lines struct {
	// Head is the whole text unless Cut is set. Head and Tail then hold whole lines, except where one is too long.
	Head string `json:"head,omitempty"`
	Tail string `json:"tail,omitempty"`
	Cut  bool   `json:"cut,omitempty"`
	// To and IsEnd are the executor's own; each kind means something else by them.
	To    int  `json:"to,omitempty"`
	IsEnd bool `json:"is_end,omitempty"`
}

// gapMark stands where shorten left text out, and gapJSON is how it is written.
const (
	gapMark = "\x00\uFFFEgap\x00"
	gapJSON = `\u0000\uFFFEgap\u0000`
)

func readLines(payloads ...json.RawMessage) Lines {
	for _, payload := range payloads {
		var page *struct {
			To    int    `json:"toLineNum"`
			Text  string `json:"logContent"`
			IsEnd bool   `json:"isEnd"`
		}
		if json.Unmarshal(payload, &page) != nil || page == nil {
			continue
		}
		lines := Lines{To: page.To, IsEnd: page.IsEnd}
		if lines.Head, lines.Tail, lines.Cut = strings.Cut(page.Text, gapMark); lines.Cut {
			lines.Head, lines.Tail = WholeHead(lines.Head), WholeTail(lines.Tail)
		}
		return lines
	}
	return Lines{}
}

// WholeHead drops the broken last line of a text's start, unless it is the only one.
func WholeHead(text string) string {
	if end := strings.LastIndexByte(text, '\n'); end >= 0 {
		return text[:end+1]
	}
	return strings.ToValidUTF8(text, "") + " […]\n"
}

// WholeTail drops the broken first line of a text's end, unless it is the only one.
func WholeTail(text string) string {
	if _, rest, _ := strings.Cut(text, "\n"); rest != "" {
		return rest
	}
	return strings.ToValidUTF8(text, "")
}

var errTooLong = errors.New("the answer is too long")

// shorten copies JSON with the middle of each long string left out, since Java sends a log of any size in one string.
func shorten(r io.Reader, keep Window) ([]byte, error) {
	keep.Head = max(keep.Head, 2*MaxMessage)
	limit := 4*(keep.Head+keep.Tail) + 16<<10
	in := bufio.NewReaderSize(r, min(keep.Head, 4<<10))
	var out []byte
	for len(out) < limit {
		c, err := in.ReadByte()
		if out = append(out, c); err != nil {
			out = out[:len(out)-1]
		} else if c == '"' {
			out, err = shortenString(out, in, keep)
		}
		if errors.Is(err, io.EOF) {
			return out, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errTooLong
}

// shortenString appends the rest of a string to out. It never cuts inside an escape.
func shortenString(out []byte, in *bufio.Reader, keep Window) ([]byte, error) {
	headEnd := len(out) + keep.Head
	// The tail is the last two stretches, each half its size.
	var older, newer []byte
	var gap bool
	for {
		c, err := in.ReadByte()
		switch {
		case err != nil:
			return out, err
		case c == '"':
			if gap {
				out = append(out, gapJSON...)
			}
			return append(append(append(out, older...), newer...), c), nil
		case len(out) < headEnd:
			out = appendCharacter(out, c, in)
		default:
			if len(newer) > keep.Tail/2 {
				gap = gap || len(older) > 0
				older, newer = newer, older[:0]
			}
			newer = appendCharacter(newer, c, in)
		}
	}
}

// appendCharacter appends c, with the rest of the escape that it may start. The next read meets any error again.
func appendCharacter(out []byte, c byte, in *bufio.Reader) []byte {
	if out = append(out, c); c != '\\' {
		return out
	}
	rest, _ := in.Peek(1)
	if string(rest) == "u" {
		rest, _ = in.Peek(len("u0000"))
	}
	out = append(out, rest...)
	_, _ = in.Discard(len(rest))
	return out
}
