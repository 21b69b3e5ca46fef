package target

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

const urlField = "http.url"

// None of these quotes the URL, which may hold a password.
var (
	errURL         = problem.Template{Code: "url.invalid", Message: "the URL is not valid: {cause}", Fix: "write it in full, as in https://example.com/hook"}
	errSecretHost  = problem.Template{Code: "url.secret_host", Message: "a secret cannot stand for the URL's scheme, host or port", Fix: "write those out, and keep the secret to the path or query"}
	errCredentials = problem.Template{Code: "url.credentials", Message: "the URL holds credentials, which anyone who can read the job would see", Fix: "store the password as a secret and write user:${secret:NAME}@host"}
)

// urlParts is a URL cut up before its secrets are filled in, so that no value can change its shape.
// Each part keeps its delimiter, and the fragment, which is never sent, is dropped.
type urlParts struct{ scheme, userinfo, host, path, query string }

func splitURL(text string) urlParts {
	var p urlParts
	text, _, _ = strings.Cut(text, "#")
	if i := strings.IndexByte(text, '?'); i >= 0 {
		text, p.query = text[:i], text[i:]
	}
	if i := strings.Index(text, "://"); i >= 0 {
		p.scheme, text = text[:i+3], text[i+3:]
	}
	if i := strings.IndexByte(text, '/'); i >= 0 {
		text, p.path = text[:i], text[i:]
	}
	i := strings.LastIndexByte(text, '@') + 1
	p.userinfo, p.host = text[:i], text[i:]
	return p
}

// exposesCredentials is false when the password, or else a lone user name, is a secret.
func (p urlParts) exposesCredentials() bool {
	userinfo := strings.TrimSuffix(p.userinfo, "@")
	if userinfo == "" || secret.IsReference(strings.TrimSuffix(userinfo, ":")) {
		return false
	}
	i := strings.LastIndex(userinfo, ":$")
	return i < 0 || !secret.IsReference(userinfo[i+1:])
}

func fillURL(ctx context.Context, text string, secrets *secret.Filler) (*url.URL, error) {
	p := splitURL(text)
	switch {
	case secret.Mentioned(p.scheme) || secret.Mentioned(p.host):
		return nil, errSecretHost.At(urlField, nil)
	case p.scheme == "":
		return nil, errURL.At(urlField, problem.Args{"cause": "it does not start with http:// or https://"})
	case p.exposesCredentials():
		return nil, errCredentials.At(urlField, nil)
	}
	userinfo, userErr := secrets.Fill(ctx, urlField, p.userinfo, secret.InUserinfo)
	path, pathErr := secrets.Fill(ctx, urlField, p.path, secret.InPath)
	query, queryErr := secrets.Fill(ctx, urlField, p.query, url.QueryEscape)
	if err := errors.Join(userErr, pathErr, queryErr); err != nil {
		return nil, err
	}
	u, err := url.Parse(p.scheme + userinfo + p.host + escapeLoose(path+query))
	if err != nil {
		return nil, errURL.At(urlField, problem.Args{"cause": errors.Unwrap(err).Error()})
	}
	return u, nil
}

// escapeLoose percent-encodes spaces and text beyond ASCII, as a browser does. net/url sends a query as it is.
func escapeLoose(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, b := range []byte(text) {
		if b == ' ' || b > unicode.MaxASCII {
			fmt.Fprintf(&out, "%%%02X", b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}
