package notify

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

const (
	maxURL    = 4 << 10
	maxAnswer = 4 << 10
	// minToken keeps ordinary words of a secret URL, such as "send", readable in errors.
	minToken = 8
)

// It does not quote the URL, which may hold a token.
var errURL = problem.Template{Code: "channel.url_invalid", Message: "the URL is missing or not valid", Fix: "write it in full, as in https://example.com/hook; a secret may stand for all of it, or for parts of its path and query"}

var tokenName = regexp.MustCompile(`(?i)(token|key|secret|password|auth|sig|sign|signature|code)$`)

// tokenInQuery reports whether a parameter that is named like a credential is written out.
func tokenInQuery(u *url.URL) bool {
	for name, values := range u.Query() {
		for _, value := range values {
			if tokenName.MatchString(name) && !secret.IsReference(value) {
				return true
			}
		}
	}
	return false
}

// tokenInPath is for services whose URLs end in the token.
func tokenInPath(u *url.URL) bool { return !secret.IsReference(path.Base(u.Path)) || tokenInQuery(u) }

// address fills in and checks a channel's URL. It returns nil after recording a fault.
func (s *setup) address(ctx context.Context, text string, exposed func(*url.URL) bool) *url.URL {
	if !s.ok(job.CheckSize("url", text, maxURL)) {
		return nil
	}
	whole, filled := secret.IsReference(text), false
	if whole {
		text, filled = s.fill(ctx, "url", text, strings.TrimSpace)
	} else {
		text, filled = s.fillParts(ctx, text, exposed)
	}
	if !filled {
		return nil
	}
	u := s.parse(text)
	if u == nil || !s.ok(s.Client.CheckURL("url", u)) {
		return nil
	}
	if whole {
		s.hideParts(u)
	}
	return u
}

func (s *setup) parse(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		s.refuse(errURL.At("url", nil))
		return nil
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u
}

func (s *setup) fillParts(ctx context.Context, text string, exposed func(*url.URL) bool) (string, bool) {
	// A reference before the path does not parse, so no value can change the host.
	written := s.parse(text)
	if written == nil {
		return "", false
	}
	if written.User != nil || exposed(written) {
		s.refuse(errLiteral.At("url", nil))
		return "", false
	}
	start, _, _ := strings.Cut(text, "?")
	start, startOK := s.fill(ctx, "url", start, secret.InPath)
	query, queryOK := s.fill(ctx, "url", written.RawQuery, url.QueryEscape)
	return strings.TrimSuffix(start+"?"+query, "?"), startOK && queryOK
}

// hideParts covers a receiver that echoes only the token of a secret URL.
func (s *setup) hideParts(u *url.URL) {
	parts := strings.Split(u.Path, "/")
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	for _, part := range parts {
		if len(part) >= minToken {
			s.secrets.Hide(part)
		}
	}
}

// post sends a JSON body and returns the start of the answer. Any status but 2xx is an error too.
func (s *setup) post(ctx context.Context, to *url.URL, header http.Header, body []byte) (string, error) {
	header.Set("Content-Type", "application/json; charset=utf-8")
	header.Set("User-Agent", "Secondhand")
	if to.User != nil {
		password, _ := to.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(to.User.Username() + ":" + password))
		s.secrets.Hide(password)
		s.secrets.Hide(basic)
		header.Set("Authorization", "Basic "+basic)
	}
	resp, err := s.Client.Send(ctx, outbound.Request{Method: http.MethodPost, URL: to, Header: header, Body: body, Keep: maxAnswer})
	if err != nil {
		return "", err
	}
	answer := string(resp.Body)
	if resp.Cut {
		answer = s.secrets.Redact(answer, true)
	}
	if err = resp.Err(); err == nil {
		return answer, nil
	}
	if answer != "" {
		err = fmt.Errorf("%w: %s", err, answer)
	}
	return answer, &Error{Err: err, Permanent: resp.Permanent() || resp.Status/100 == 3, RetryAfter: resp.RetryAfter(time.Now())}
}

// encode is for payloads of strings, which always encode.
func encode[T any](payload T) []byte {
	body, _ := json.Marshal(payload)
	return body
}
