package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const bodyTimeout = time.Minute

var (
	errTooLarge = problem.Template{Kind: problem.TooLarge, Code: "body.too_large", Message: "the request is over the limit of {limit} bytes", Fix: "send less at a time"}
	errCutShort = problem.Template{Code: "body.incomplete", Message: "the request's body did not arrive whole", Fix: "send it again"}
	errNoBody   = problem.Template{Code: "body.missing", Message: "the request has no body", Fix: "send a JSON object"}
	errEncoding = problem.Template{Code: "body.encoding", Message: "the body is not UTF-8 text", Fix: "encode it as UTF-8"}
	errSyntax   = problem.Template{Code: "body.syntax", Message: "this is not valid JSON at column {column}: {cause}", Fix: "check the commas, quotes and brackets here and just before"}
)

// checkBody reads the body, checks it against its schema, and puts it back for huma to decode.
func (s *server) checkBody(w http.ResponseWriter, r *http.Request, spec *huma.RequestBody, rt route) error {
	body, err := readBody(w, r, cmp.Or(rt.maxBody, wire.MaxBody))
	if err != nil {
		return err
	}
	// The body is JSON whatever it is labelled, since curl -d calls it a form.
	r.Header.Set("Content-Type", "application/json")
	r.Body = io.NopCloser(bytes.NewReader(body))
	switch {
	case len(body) == 0 && spec.Required:
		return errNoBody.At("", nil)
	case len(body) == 0:
		return nil
	case !utf8.Valid(body):
		// encoding/json would replace the bad bytes in silence.
		return errEncoding.At("", nil)
	case !json.Valid(body):
		return syntaxError(body)
	case len(body) <= rt.leanBody:
		return nil
	}
	return checkShape(s.huma.OpenAPI().Components.Schemas, spec.Content["application/json"].Schema, body)
}

func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	tooLarge := errTooLarge.At("", problem.Args{"limit": strconv.FormatInt(limit, 10)})
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	if r.Body == nil {
		return nil, nil
	}
	// Under Lambda there is no connection to set a deadline on, and no slow sender either.
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err != nil {
		return nil, errCutShort.At("", nil)
	}
	_ = connection.SetReadDeadline(time.Time{})
	return body, nil
}

// quotedCharacter is the part of a syntax error that could come from a password.
var quotedCharacter = regexp.MustCompile(`^invalid character '(\\.|[^'])[^']*'`)

func syntaxError(body []byte) error {
	err := json.Unmarshal(body, new(json.RawMessage))
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return err
	}
	before := body[:max(syntax.Offset-1, 0)]
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	p := errSyntax.At("", problem.Args{"column": strconv.Itoa(column), "cause": quotedCharacter.ReplaceAllString(syntax.Error(), "unexpected character")})
	p.Line = lineAfter(before)
	return p
}

func lineAfter(text []byte) int { return bytes.Count(text, []byte{'\n'}) + 1 }
