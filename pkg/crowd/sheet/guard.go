package sheet

import (
	"regexp"
	"strings"
)

// BOM tells Excel that a file is UTF-8.
const BOM = "\uFEFF"

var (
	// plainNumber is shown by a spreadsheet just as it is written.
	plainNumber = regexp.MustCompile(`^(0|[1-9]\d{0,10})$`)
	// numeric would become a number or a date. A formula's text holds at most 255 characters.
	numeric = regexp.MustCompile(`^[-+]?\d[-+\d.,:/ Ee]{0,250}$`)
	formula = regexp.MustCompile(`^([\t\r]|\s*[-+=@＝＋－＠])`)
)

// Guard returns a cell that a spreadsheet shows as text: it runs no formula, and loses no digits.
func Guard(cell string) string {
	switch {
	case plainNumber.MatchString(cell):
		return cell
	case numeric.MatchString(cell):
		return `="` + cell + `"`
	case formula.MatchString(cell):
		return "'" + cell
	}
	return cell
}

// unguard reads ="007", which is how many exports keep an id whole, as 007.
func unguard(cell string) string {
	if inner, ok := strings.CutPrefix(cell, `="`); ok {
		if inner, ok = strings.CutSuffix(inner, `"`); ok && numeric.MatchString(inner) {
			return inner
		}
	}
	return cell
}
