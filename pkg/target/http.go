package target

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

const userAgent = "Secondhand"

var errHeaderValue = problem.Template{Code: "header.value_invalid", Message: "the value, or a secret in it, holds a line break or another control character", Fix: "remove it; a secret read from a file often ends in a line break"}

type httpCaller struct {
	client  *outbound.Client
	secrets *secret.Vault
}

func (h httpCaller) Call(ctx context.Context, call Request) job.Outcome {
	secrets := h.secrets.Filler(call.Job.Ref().Group)
	if call.Token != "" {
		secrets.Hide(call.Token) // also where the response is cut in the middle of it
	}
	resp, err := h.send(ctx, call, secrets)
	out := job.Outcome{Status: resp.Status, Response: secrets.Redact(string(resp.Body), resp.Cut)}
	if err == nil {
		err = resp.Err()
	}
	if err == nil && resp.Cut && call.Chunk.hasRows() {
		err = errAnswerCut
	}
	if out.OK = err == nil; !out.OK {
		out.Error = secrets.Redact(err.Error(), false)
		out.Permanent = resp.Permanent() || outbound.Refused(err)
		out.RetryAfter = resp.RetryAfter(time.Now())
	}
	out.Accepted = out.OK && resp.Status == http.StatusAccepted
	return out
}

func (h httpCaller) send(ctx context.Context, call Request, secrets *secret.Filler) (outbound.Response, error) {
	spec := call.Job.HTTP
	to, err := fillURL(ctx, spec.URL, secrets)
	if err != nil {
		return outbound.Response{}, err
	}
	header := make(http.Header, 12+len(spec.Headers))
	header.Set("User-Agent", userAgent)
	if to.User != nil {
		header.Set("Authorization", basicAuth(to.User, secrets))
	}
	for name, text := range spec.Headers {
		value, err := fillHeader(ctx, name, text, secrets)
		if err != nil {
			return outbound.Response{}, err
		}
		header.Set(name, value)
	}
	for name, value := range Headers(call) {
		header.Set(name, value)
	}
	body, err := httpBody(ctx, call, header, secrets)
	if err != nil {
		return outbound.Response{}, err
	}
	if err := h.secrets.Sign(ctx, call.Job.Ref().Group, header, call.IdempotencyKey, body); err != nil {
		return outbound.Response{}, fmt.Errorf("sign the request: %w", err)
	}
	return h.client.Send(ctx, outbound.Request{Method: spec.Method, URL: to, Header: header, Body: body, Keep: call.Keep})
}

func basicAuth(user *url.Userinfo, secrets *secret.Filler) string {
	password, _ := user.Password()
	token := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
	secrets.Hide(token)
	secrets.Hide(password)
	return "Basic " + token
}

func headerField(name string) string { return "http.headers." + name }

func fillHeader(ctx context.Context, name, text string, secrets *secret.Filler) (string, error) {
	value, err := secrets.Fill(ctx, headerField(name), text, secret.Verbatim)
	if strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return "", errHeaderValue.At(headerField(name), nil)
	}
	return value, err
}

// httpBody returns the body, and gives header a Content-Type for it unless the job did.
// A chained run or a chunk sends the envelope, with that body as its params.
func httpBody(ctx context.Context, call Request, header http.Header, secrets *secret.Filler) (body []byte, err error) {
	spec, contentType := call.Job.HTTP, header.Get("Content-Type")
	wrapped := len(call.Parents) > 0 || call.Chunk != nil
	switch {
	case call.Params != nil:
		body = []byte(*call.Params)
	case spec.Body != "":
		body, err = fillBody(ctx, spec.Body, contentType, secrets)
	case call.Chunk.hasRows(): // rows fit no header, so they need a body whatever the method
	case spec.Method != http.MethodPost && spec.Method != http.MethodPut && spec.Method != http.MethodPatch:
		return nil, nil
	case !wrapped:
		header.Set("Content-Type", cmp.Or(contentType, "application/json"))
		return EncodeEnvelope(call)
	}
	switch {
	case err != nil:
	case wrapped:
		// The job's own type describes its body, which here is only a part.
		header.Set("Content-Type", "application/json")
		return encodeEnvelope(call, string(body))
	case contentType != "" || len(body) == 0:
	case isJSON(body):
		header.Set("Content-Type", "application/json")
	default:
		header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	return body, err
}

// fillBody escapes secrets to suit the body, so that a quote or an ampersand in one stays part of it.
func fillBody(ctx context.Context, text, contentType string, secrets *secret.Filler) ([]byte, error) {
	escape := secret.Verbatim
	switch {
	case !secret.Mentioned(text):
		return []byte(text), nil
	case strings.HasPrefix(strings.ToLower(contentType), "application/x-www-form-urlencoded"):
		escape = url.QueryEscape
	case isJSON([]byte(text)):
		escape = secret.InJSON
	}
	filled, err := secrets.Fill(ctx, "http.body", text, escape)
	return []byte(filled), err
}
