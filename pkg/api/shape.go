package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errType     = problem.Template{Code: "value.wrong_type", Message: "this must be a JSON {type}", Fix: "write it as in {example}"}
	errMissing  = problem.Template{Code: "value.missing", Message: `"{key}" is required`, Fix: "add it"}
	errKeyTwice = problem.Template{Code: "key.repeated", Message: "{key} is given twice", Fix: "remove one"}
	errTooMany  = problem.Template{Kind: problem.TooLarge, Code: "list.too_long", Message: "the list has more than {limit} items", Fix: "send fewer at a time"}
	errTime     = problem.Template{Code: "time.invalid", Message: `"{value}" is not a time with an offset`, Fix: "write it as 2027-01-04T09:00:00Z or 2027-01-04T09:00:00+08:00"}
)

const durationFormat = "go-duration"

// durationText describes job.Duration in the OpenAPI document.
type durationText string

func (durationText) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Format: durationFormat, Examples: []any{"1m30s"}}
}

var examples = map[string]string{
	huma.TypeObject: `{"key": "value"}`, huma.TypeArray: "[…]", huma.TypeString: `"text"`,
	huma.TypeInteger: "3", huma.TypeNumber: "1.5", huma.TypeBoolean: "true",
	durationFormat: `"30s"`, "date-time": `"2027-01-04T09:00:00Z"`,
}

// errEnough ends a walk that has found all that is worth reporting.
var errEnough = errors.New("enough problems")

// shape walks valid JSON beside its schema, checking keys and types. What values mean is left to the domain,
// which words those problems for every way in. Null stands for a key that is left out.
type shape struct {
	schemas huma.Registry
	body    []byte
	tokens  *json.Decoder
	faults  problem.List
}

func checkShape(schemas huma.Registry, schema *huma.Schema, body []byte) error {
	w := &shape{schemas: schemas, body: body, tokens: json.NewDecoder(bytes.NewReader(body))}
	w.tokens.UseNumber()
	if _, err := w.value(schema, "", false); err != nil && !errors.Is(err, errEnough) {
		return err
	}
	return w.faults.Err()
}

func (w *shape) fault(p *problem.Error) {
	p.Line = lineAfter(w.body[:w.tokens.InputOffset()])
	w.faults = append(w.faults, p)
}

// value checks the next value, and reports whether it was other than null.
func (w *shape) value(s *huma.Schema, path string, nullable bool) (present bool, err error) {
	if s.Ref != "" {
		s = w.schemas.SchemaFromRef(s.Ref)
	}
	token, err := w.tokens.Token()
	switch {
	case err != nil || token == nil && nullable:
		return false, err
	case !fits(token, s):
		example, ok := examples[s.Format]
		if !ok {
			example = examples[s.Type]
		}
		w.fault(errType.At(path, problem.Args{"type": s.Type, "example": example}))
		return true, w.skipRest(token)
	case s.Type == huma.TypeObject:
		return true, w.object(s, path)
	case s.Type == huma.TypeArray:
		return true, w.array(s, path)
	case s.Format == durationFormat:
		err = new(job.Duration).UnmarshalText([]byte(token.(string)))
	case s.Format == "date-time":
		_, err = parseTime("", token.(string))
	}
	for _, p := range problem.All(err).Under(path) {
		w.fault(p)
	}
	return true, nil
}

func fits(token json.Token, s *huma.Schema) bool {
	switch token := token.(type) {
	case json.Delim:
		return token == '{' && s.Type == huma.TypeObject || token == '[' && s.Type == huma.TypeArray
	case string:
		return s.Type == huma.TypeString
	case bool:
		return s.Type == huma.TypeBoolean
	case json.Number:
		n, err := token.Int64()
		return s.Type == huma.TypeNumber || s.Type == huma.TypeInteger && err == nil && (s.Format != "int32" || n == int64(int32(n)))
	}
	return false
}

func (w *shape) object(s *huma.Schema, path string) error {
	present := map[string]bool{}
	for w.tokens.More() {
		if len(w.faults) > maxProblems {
			return errEnough
		}
		token, err := w.tokens.Token()
		if err != nil {
			return err
		}
		key := token.(string)
		field := join(path, key)
		if _, seen := present[key]; seen {
			w.fault(errKeyTwice.At(field, problem.Args{"key": strconv.Quote(key)}))
		}
		if property := s.Properties[key]; property != nil {
			present[key], err = w.value(property, field, true)
		} else if entry, isMap := s.AdditionalProperties.(*huma.Schema); isMap {
			present[key], err = w.value(entry, field, false)
		} else {
			w.fault(problem.UnknownKey(field, key, slices.Sorted(maps.Keys(s.Properties))))
			err = w.tokens.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	_, err := w.tokens.Token()
	for _, key := range s.Required {
		if !present[key] {
			w.fault(errMissing.At(join(path, key), problem.Args{"key": key}))
		}
	}
	return err
}

func (w *shape) array(s *huma.Schema, path string) error {
	for i := 0; w.tokens.More(); i++ {
		// Stopping here keeps a few megabytes of {} from being decoded into a million jobs.
		if s.MaxItems != nil && i == *s.MaxItems {
			w.fault(errTooMany.At(path, problem.Args{"limit": strconv.Itoa(i)}))
			return errEnough
		}
		if len(w.faults) > maxProblems {
			return errEnough
		}
		if _, err := w.value(s.Items, path+"["+strconv.Itoa(i)+"]", false); err != nil {
			return err
		}
	}
	_, err := w.tokens.Token()
	return err
}

// skipRest passes the rest of a value that starts with token.
func (w *shape) skipRest(token json.Token) (err error) {
	for depth := 0; err == nil; token, err = w.tokens.Token() {
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if depth == 0 {
			break
		}
	}
	return err
}

// join extends a field's path with a key, which is cut to a sane length.
func join(path, key string) string {
	if len(key) > job.MaxName {
		key = strings.ToValidUTF8(key[:job.MaxName], "") + "…"
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

// parseTime reads an RFC 3339 time, which must still be one in UTC, or it could be stored and never read back.
func parseTime(field, text string) (time.Time, error) {
	var t time.Time
	if err := t.UnmarshalText([]byte(text)); err != nil || t.UTC().Year() < 1 || t.UTC().Year() > 9999 {
		return time.Time{}, errTime.At(field, problem.Args{"value": text})
	}
	return t, nil
}

// timeParam is parseTime for a query, where it may be absent, and where a bare + arrives as a space.
func timeParam(field, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if at := len(text) - len("+08:00"); at > len(time.DateOnly) && text[at] == ' ' {
		text = text[:at] + "+" + text[at+1:]
	}
	return parseTime(field, text)
}
