package jobfile

import (
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errMisspelt   = problem.Template{Code: "key.misspelt", Message: "unknown key {key}", Fix: `did you mean "{nearest}"?`}
	errUnknownKey = problem.Template{Code: "key.unknown", Message: "unknown key {key}", Fix: "check its indentation, or use one of: {choices}"}
)

// unknownKey offers the valid key that is nearest, or all of them if none is near.
func unknownKey(path, key string, valid []string) *problem.Error {
	// Quoting shows the no-break spaces that come with text pasted from a web page.
	field, args := join(path, key), problem.Args{"key": strconv.Quote(key)}
	typed, least := strings.ToLower(strings.TrimSpace(key)), 0
	for _, choice := range valid {
		if len(typed) > 2*len(choice)+2 {
			continue
		}
		if n := distance(typed, choice); n <= (len(choice)+2)/3 && (args["nearest"] == "" || n < least) {
			args["nearest"], least = choice, n
		}
	}
	if args["nearest"] != "" {
		return errMisspelt.At(field, args)
	}
	args["choices"] = strings.Join(valid, ", ")
	return errUnknownKey.At(field, args)
}

// distance counts the insertions, deletions and substitutions that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
