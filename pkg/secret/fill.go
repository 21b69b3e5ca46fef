package secret

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// MaxReferences bounds the references in one request, and with that its size once filled.
const MaxReferences = 32

const opening = "${secret:"

var (
	errUnknown   = problem.Template{Code: "secret.unknown", Message: `group "{group}" has no secret named "{name}"`, Fix: "set the secret first, or correct its name"}
	errReference = problem.Template{Code: "secret.reference_invalid", Message: "a secret reference is not well formed", Fix: "write ${secret:NAME}, with letters, digits and . _ - in the name"}
	errTooMany   = problem.Template{Code: "secret.too_many", Message: "there are more than {limit} secret references", Fix: "join some into one secret"}
)

// Reference returns the text that stands for a secret.
func Reference(name string) string { return opening + name + "}" }

// Mentioned reports whether text holds a reference, well formed or not.
func Mentioned(text string) bool { return strings.Contains(text, opening) }

// IsReference reports whether text is one reference and nothing else.
func IsReference(text string) bool {
	return strings.HasPrefix(text, opening) && strings.IndexByte(text, '}') == len(text)-1
}

// Escape fits a value to the place where it is filled in. url.QueryEscape is one.
type Escape func(string) string

// Verbatim leaves a value as it is.
func Verbatim(value string) string { return value }

// InPath escapes a value for a URL's path. Slashes stay, as a webhook's secret part often has several segments.
func InPath(value string) string { return strings.ReplaceAll(url.PathEscape(value), "%2F", "/") }

// InUserinfo escapes a value for a URL's credentials. Colons stay, so one value can be "user:password".
func InUserinfo(value string) string { return strings.ReplaceAll(percent(value), "%3A", ":") }

// InJSON escapes a value for the inside of a JSON string.
func InJSON(value string) string {
	quoted, _ := json.Marshal(value) // a string always encodes
	return string(quoted[1 : len(quoted)-1])
}

func percent(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }

// Filler fills in the secrets of one request, and remembers them so as to redact the answer.
// It is for one goroutine.
type Filler struct {
	vault      *Vault
	group      string
	references int
	used       []string
}

// Filler returns a filler for a group's secrets.
func (v *Vault) Filler(group string) *Filler { return &Filler{vault: v, group: group} }

// Fill replaces each ${secret:NAME} in text; references inside a value are left alone.
// A bad reference is a problem at field.
func (f *Filler) Fill(ctx context.Context, field, text string, escape Escape) (string, error) {
	var filled strings.Builder
	for {
		before, rest, found := strings.Cut(text, opening)
		if !found {
			return filled.String() + text, nil
		}
		name, after, closed := strings.Cut(rest, "}")
		if !closed || job.CheckName(field, name) != nil {
			return "", errReference.At(field, nil)
		}
		if f.references++; f.references > MaxReferences {
			return "", errTooMany.At(field, problem.Args{"limit": strconv.Itoa(MaxReferences)})
		}
		value, err := f.vault.value(ctx, f.group, name)
		if errNotFound.Matches(err) {
			return "", errUnknown.At(field, problem.Args{"group": f.group, "name": name})
		} else if err != nil {
			return "", err
		}
		f.Hide(value)
		filled.WriteString(before)
		filled.WriteString(escape(value))
		text = after
	}
}

// Hide adds a value derived from a secret to those that Redact removes.
func (f *Filler) Hide(value string) {
	if !slices.Contains(f.used, value) {
		f.used = append(f.used, value)
	}
}
