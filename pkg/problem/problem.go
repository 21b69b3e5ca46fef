// Package problem describes errors that a user can act on.
package problem

import (
	"errors"
	"fmt"
	"strings"
)

// Kind is the class of a problem. The API maps it to an HTTP status.
type Kind uint8

// The kinds. The zero value is Invalid.
const (
	Invalid Kind = iota
	NotFound
	Conflict
	Unauthenticated
	Forbidden
	TooLarge
	TooMany
)

// Code names a problem for programs and translations, as in "zone.unknown".
type Code string

// Args fills the {placeholders} of a Template.
type Args map[string]string

// Template is one sort of problem with its English wording. Declare each once, as a package variable.
type Template struct {
	Kind    Kind
	Code    Code
	Message string
	Fix     string
}

// BadCursor is the problem of a paged list that is given a cursor it cannot read.
var BadCursor = Template{Code: "cursor.invalid", Message: "the cursor is not one that this list gave out", Fix: "pass next_cursor unchanged, or leave it out to start again"}

// Error is one problem. Code and Args are enough to word it in another language.
type Error struct {
	Kind    Kind   `json:"-"`
	Code    Code   `json:"code"`
	Field   string `json:"field,omitempty" doc:"Path of the field at fault, as in jobs[2].http.url."`
	Line    int    `json:"line,omitempty" doc:"Line of the input, when it is known."`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	Args    Args   `json:"args,omitempty" doc:"The values in the message, for translation."`
}

// maxArg keeps an oversized input from coming back whole in its own error.
const maxArg = 200

// At returns the problem for a field, which may be empty.
func (t Template) At(field string, args Args) *Error {
	pairs := make([]string, 0, 2*len(args))
	for name, value := range args {
		if len(value) > maxArg {
			value = strings.ToValidUTF8(value[:maxArg], "") + "…"
			args[name] = value
		}
		pairs = append(pairs, "{"+name+"}", value)
	}
	fill := strings.NewReplacer(pairs...)
	return &Error{Kind: t.Kind, Code: t.Code, Field: field, Message: fill.Replace(t.Message), Fix: fill.Replace(t.Fix), Args: args}
}

// Matches reports whether err holds a problem made from t.
func (t Template) Matches(err error) bool {
	for _, p := range All(err) {
		if p.Code == t.Code {
			return true
		}
	}
	return false
}

func (e *Error) Error() string {
	text := e.Message
	if e.Field != "" {
		text = e.Field + ": " + text
	}
	if e.Line > 0 {
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	if e.Fix != "" {
		text += "; " + e.Fix
	}
	return text
}

// List is several problems with one input.
type List []*Error

func (l List) Error() string {
	lines := make([]string, len(l))
	for i, p := range l {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Err returns the list as an error, or nil if it is empty.
func (l List) Err() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

// Under puts every field below the path prefix, and returns l.
func (l List) Under(prefix string) List {
	for _, p := range l {
		p.Field = strings.TrimSuffix(prefix+"."+p.Field, ".")
	}
	return l
}

// All returns the problems in err. It returns none for a fault that is not the user's.
func All(err error) List {
	if list, ok := errors.AsType[List](err); ok {
		return list
	}
	if one, ok := errors.AsType[*Error](err); ok {
		return List{one}
	}
	return nil
}
