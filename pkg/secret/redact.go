package secret

import (
	"fmt"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Mask stands where a secret was.
const Mask = "[secret]"

// Redact masks every value that f has filled in, as it is or in a common escaping.
// If text was cut short, an ending that could be the start of a value is dropped.
func (f *Filler) Redact(text string, cut bool) string {
	if len(f.used) == 0 || text == "" {
		return text
	}
	// Mark first and replace after, so that masking one value cannot break up another that overlaps it.
	hidden, end := make([]bool, len(text)), len(text)
	for _, form := range f.forms() {
		mark(hidden, text, form)
		if cut {
			end = min(end, startOfPart(text, form))
		}
	}
	var out strings.Builder
	for i := range len(text) {
		switch {
		case hidden[i] && (i == 0 || !hidden[i-1]):
			out.WriteString(Mask)
		case !hidden[i] && i < end:
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

func mark(hidden []bool, text, form string) {
	for from, marked := 0, 0; ; from++ {
		at := strings.Index(text[from:], form)
		if at < 0 {
			return
		}
		from += at
		for marked = max(marked, from); marked < from+len(form); marked++ {
			hidden[marked] = true
		}
	}
}

// startOfPart returns where text ends in an unfinished form, or len(text).
func startOfPart(text, form string) int {
	at := max(0, len(text)-len(form)+1)
	for !strings.HasPrefix(form, text[at:]) {
		at++
	}
	return at
}

func (f *Filler) forms() []string {
	var forms []string
	for _, value := range f.used {
		parts := []string{value, strings.TrimSpace(value)}
		if words := strings.Fields(value); len(words) == 2 {
			parts = append(parts, words[1]) // the token of "Bearer token"
		}
		for _, part := range slices.Compact(parts) {
			forms = append(forms, escapings(part)...)
		}
	}
	slices.Sort(forms)
	return slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return form == "" })
}

var plainJSON = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// escapings lists the ways in which a receiver, or an error, is likely to echo a value.
func escapings(value string) []string {
	quoted, plain := strconv.Quote(value), plainJSON.Replace(value)
	ascii := asciiJSON(plain)
	return []string{
		value, quoted[1 : len(quoted)-1], html.EscapeString(value),
		url.QueryEscape(value), url.PathEscape(value), percent(value), InPath(value), InUserinfo(value),
		InJSON(value), plain, ascii, strings.ReplaceAll(ascii, "/", `\/`),
	}
}

// asciiJSON escapes all but printable ASCII, as Python and PHP do.
func asciiJSON(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit >= ' ' && unit <= unicode.MaxASCII {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
