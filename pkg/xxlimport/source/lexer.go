package source

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
)

const (
	// maxValue is above the 16 MB of a mediumtext, even when that is written in hex.
	maxValue = 34 << 20
	// maxNoted is as much of a comment or a skipped token as is looked at.
	maxNoted = 128
)

type tokenKind uint8

const (
	endOfFile tokenKind = iota
	word                // a keyword, a bare name or a number
	quotedName
	text
	symbol
)

// lexer splits SQL into tokens. After a fault it gives only endOfFile.
type lexer struct {
	in   *bufio.Reader
	line int
	// skim keeps only the start of each token, so that a skipped table of any size takes no memory.
	skim bool
	// onComment is given the start of each comment.
	onComment func(string)
	err       error

	// The current token, and the line on which it starts.
	kind  tokenKind
	value []byte
	at    int
}

func (l *lexer) fail(cause string) {
	if l.err == nil {
		l.err = damaged(l.at, cause)
	}
	l.kind = endOfFile
}

func (l *lexer) read() (byte, bool) {
	c, err := l.in.ReadByte()
	if err != nil && !errors.Is(err, io.EOF) && l.err == nil {
		l.err = err
	}
	if c == '\n' {
		l.line++
	}
	return c, err == nil
}

// accept reads c if it comes next.
func (l *lexer) accept(c byte) bool {
	if next, _ := l.in.Peek(1); len(next) == 0 || next[0] != c {
		return false
	}
	l.read()
	return true
}

func (l *lexer) keep(c byte) {
	switch {
	case l.skim && len(l.value) >= maxNoted:
	case len(l.value) >= maxValue:
		l.fail("a value here is longer than any column; a quote may be missing")
	default:
		l.value = append(l.value, c)
	}
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}

// next moves to the next token.
func (l *lexer) next() {
	for l.kind = endOfFile; l.err == nil && l.kind == endOfFile; {
		line := l.line
		c, ok := l.read()
		if !ok {
			return
		}
		if c == ' ' || c == '\t' || c == '\r' || c == '\n' {
			continue
		}
		l.at, l.value = line, l.value[:0]
		switch {
		case c == '#' || c == '-' && l.accept('-'):
			l.onComment(l.restOfLine())
		case c == '/' && l.accept('*'):
			l.blockComment()
		case c == '\'':
			l.quoted(text, c)
		case c == '`' || c == '"':
			l.quoted(quotedName, c)
		case isWordByte(c):
			l.word(c)
		case c < ' ':
			l.fail("this is not SQL text; the file may be compressed")
		default:
			l.kind, l.value = symbol, append(l.value, c)
		}
	}
}

func (l *lexer) word(first byte) {
	l.kind = word
	l.keep(first)
	for next, _ := l.in.Peek(1); l.err == nil && len(next) == 1 && isWordByte(next[0]); next, _ = l.in.Peek(1) {
		c, _ := l.read()
		l.keep(c)
	}
}

// restOfLine reads through the end of the line, and returns the start of what it read.
func (l *lexer) restOfLine() string {
	var start []byte
	for c, ok := l.read(); ok && c != '\n'; c, ok = l.read() {
		if len(start) < maxNoted {
			start = append(start, c)
		}
	}
	return string(bytes.TrimSpace(start))
}

func (l *lexer) blockComment() {
	for c, ok := l.read(); ok; c, ok = l.read() {
		if c == '*' && l.accept('/') {
			l.onComment(string(l.value))
			return
		}
		if len(l.value) < maxNoted {
			l.value = append(l.value, c)
		}
	}
	l.fail("the file ends inside a comment")
}

var escapes = map[byte]byte{'0': 0, 'b': '\b', 'n': '\n', 'r': '\r', 't': '\t', 'Z': 0x1a}

func (l *lexer) quoted(kind tokenKind, quote byte) {
	l.kind = kind
	for c, ok := l.read(); ok && l.err == nil; c, ok = l.read() {
		if c == quote && !l.accept(quote) {
			return
		}
		if c == '\\' && kind == text {
			c, _ = l.read()
			if plain, ok := escapes[c]; ok {
				c = plain
			} else if c == '%' || c == '_' {
				l.keep('\\')
			}
		}
		l.keep(c)
	}
	l.fail("the file ends inside the quoted text that starts here")
}

// is reports whether the token is a keyword or a symbol.
func (l *lexer) is(want string) bool {
	return (l.kind == word || l.kind == symbol) && strings.EqualFold(string(l.value), want)
}

// take moves past the token if it is the keyword or symbol.
func (l *lexer) take(want string) bool {
	found := l.is(want)
	if found {
		l.next()
	}
	return found
}

// unexpected does not quote the token, which could be a password's hash or a login token.
func (l *lexer) unexpected(want string) {
	if l.kind == endOfFile {
		l.fail("the file ends in the middle of a statement")
	}
	l.fail("expected " + want)
}

func (l *lexer) expect(want string) {
	if !l.take(want) {
		l.unexpected(`"` + want + `"`)
	}
}
