package problem

import (
	"strconv"
	"strings"
)

var (
	errMisspelt   = Template{Code: "key.misspelt", Message: "unknown key {key}", Fix: `did you mean "{nearest}"?`}
	errUnknownKey = Template{Code: "key.unknown", Message: "unknown key {key}", Fix: "check where it stands, or use one of: {choices}"}
	errNoKeys     = Template{Code: "key.unexpected", Message: "unknown key {key}", Fix: "remove it; none is taken here"}
)

// UnknownKey offers the known key that is nearest, or all of them if none is near.
func UnknownKey(field, key string, known []string) *Error {
	// Quoting shows the no-break spaces that come with text pasted from a web page.
	args := Args{"key": strconv.Quote(key)}
	if len(known) == 0 {
		return errNoKeys.At(field, args)
	}
	typed, least := strings.ToLower(strings.TrimSpace(key)), 0
	for _, choice := range known {
		allowed := (len(choice) + 2) / 3
		if len(typed) > len(choice)+allowed {
			continue
		}
		if n := edits(typed, choice); n <= allowed && (args["nearest"] == "" || n < least) {
			args["nearest"], least = choice, n
		}
	}
	if args["nearest"] != "" {
		return errMisspelt.At(field, args)
	}
	args["choices"] = strings.Join(known, ", ")
	return errUnknownKey.At(field, args)
}

// edits is the Levenshtein distance.
func edits(a, b string) int {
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
