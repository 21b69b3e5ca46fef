package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/jobfile"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errSpan      = problem.Template{Code: "duration.invalid", Message: `"{value}" is not a length of time`, Fix: "write a positive number with a unit, such as 90m, 36h or 30d"}
	errMoment    = problem.Template{Code: "time.invalid", Message: `"{value}" is neither a time nor an age`, Fix: "write 2027-01-04T09:00:00Z, or an age such as 15m, 2h or 7d"}
	errDay       = problem.Template{Code: "date.invalid", Message: `"{value}" is not a date`, Fix: "write it as 2027-01-04"}
	errCount     = problem.Template{Code: "number.invalid", Message: `"{value}" is not a whole number from {min} to {max}`}
	errNotText   = problem.Template{Code: "value.not_utf8", Message: "the value is not UTF-8 text", Fix: "convert it to UTF-8, or encode it with base64"}
	errNoInput   = problem.Template{Code: "input.empty", Message: "no {what} was given", Fix: "pipe it in, or type it at the prompt"}
	errLongInput = problem.Template{Kind: problem.TooLarge, Code: "input.too_large", Message: "the {what} is over {limit} bytes", Fix: "check what was piped in"}
	errTwoGroups = problem.Template{Code: "group.conflict", Message: `"{value}" is not in the group {group}`, Fix: "leave out --group"}
)

// value is a flag that parse reads into a variable.
type value[T any] struct {
	to    *T
	kind  string
	parse func(string) (T, error)
}

func (v value[T]) String() string { return "" }
func (v value[T]) Type() string   { return v.kind }
func (v value[T]) Set(text string) (err error) {
	*v.to, err = v.parse(text)
	return err
}

// parseText refuses what JSON would quietly change.
func parseText[T ~string](text string) (T, error) {
	if !utf8.ValidString(text) {
		return "", errNotText.At("", nil)
	}
	return T(text), nil
}

// pointer makes a parser for a value that may be unset.
func pointer[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	}
}

// orZero lets an empty text clear a value.
func orZero[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (zero T, err error) {
		if text == "" {
			return zero, nil
		}
		return parse(text)
	}
}

func count(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < low || n > high {
			return 0, errCount.At("", problem.Args{"value": text, "min": strconv.Itoa(low), "max": strconv.Itoa(high)})
		}
		return n, nil
	}
}

func parseDuration(text string) (d job.Duration, err error) {
	err = d.UnmarshalText([]byte(text))
	return d, err
}

// parseSpan reads a positive duration, which may be in days.
func parseSpan(text string) (time.Duration, error) {
	span, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		span = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || span <= 0 {
		return 0, errSpan.At("", problem.Args{"value": text})
	}
	return span, nil
}

// parseMoment reads a time, or an age before now.
func parseMoment(text string) (time.Time, error) {
	if age, err := parseSpan(text); err == nil {
		return time.Now().Add(-age), nil
	}
	t, err := jobfile.ParseTime(text)
	if err != nil {
		return t, errMoment.At("", problem.Args{"value": text})
	}
	return t, nil
}

func parseDay(text string) (time.Time, error) {
	day, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return day, errDay.At("", problem.Args{"value": text})
	}
	return day, nil
}

// ref reads NAME, in the group of --group, or GROUP/NAME.
func (a *app) ref(text string) (job.Ref, error) {
	group, name, qualified := strings.Cut(text, "/")
	if !qualified {
		group, name = a.group, text
	} else if a.group != "" && a.group != group {
		return job.Ref{}, errTwoGroups.At("", problem.Args{"value": text, "group": a.group})
	}
	ref := job.Definition{Group: group, Name: name}.Ref()
	return ref, job.CheckName("name", name).Err()
}

// label is how people write a job: with its group, unless that is the default one.
func label(group, name string) string {
	return strings.TrimPrefix(group+"/"+name, job.DefaultGroup+"/")
}

// readHidden takes a secret from a prompt that does not echo, or from a pipe less its final line break.
// It is never an argument, which other users and the shell's history would see.
func (a *app) readHidden(what string) (string, error) {
	var raw []byte
	var err error
	if file, ok := a.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		fmt.Fprintf(a.Stderr, "Type the %s: ", what)
		raw, err = term.ReadPassword(int(file.Fd()))
		fmt.Fprintln(a.Stderr)
	} else {
		raw, err = io.ReadAll(io.LimitReader(a.Stdin, job.MaxPayload+1))
	}
	text := strings.TrimSuffix(strings.TrimSuffix(string(raw), "\n"), "\r")
	switch {
	case err != nil:
		return "", fmt.Errorf("read the %s: %w", what, err)
	case len(raw) > job.MaxPayload:
		return "", errLongInput.At("", problem.Args{"what": what, "limit": strconv.Itoa(job.MaxPayload)})
	case text == "":
		return "", errNoInput.At("", problem.Args{"what": what})
	}
	return parseText[string](text)
}
