package target

import (
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

// Limits on an HTTP target, before its secrets are filled in.
const (
	MaxURL     = 4 << 10
	MaxHeaders = 50
	// MaxHeaderBytes bounds all names and values together.
	MaxHeaderBytes = 8 << 10
)

var (
	errHeaderName     = problem.Template{Code: "header.name_invalid", Message: `"{name}" is not a valid header name`, Fix: "use letters, digits and hyphens, with no colon or space"}
	errHeaderReserved = problem.Template{Code: "header.reserved", Message: "the scheduler sets {name} itself", Fix: "remove the header"}
	errHeaderTwice    = problem.Template{Code: "header.repeated", Message: "{name} is given twice, in different case", Fix: "keep one, with its values joined by commas"}
	errHeadersSize    = problem.Template{Code: "header.too_large", Message: "{count} headers of {size} bytes are too much", Fix: "keep within {max_count} headers and {limit} bytes"}
)

var (
	methods = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}
	// headerName is RFC 9110's token.
	headerName     = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")
	reservedHeader = regexp.MustCompile(`(?i)^(secondhand-.*|webhook-(id|timestamp|signature)|idempotency-key|host|content-length|transfer-encoding|connection|keep-alive|proxy-connection|te|trailer|upgrade|expect)$`)
)

// Check fills in the real secrets, as a call would, so that a missing or unfit one shows now.
func (h httpCaller) Check(ctx context.Context, d job.Definition) error {
	spec, secrets := d.HTTP, h.secrets.Filler(d.Ref().Group)
	faults := slices.Concat(
		job.CheckSize(urlField, spec.URL, MaxURL),
		checkHeadersSize(spec.Headers),
		job.CheckSize("http.body", spec.Body, job.MaxPayload),
	)
	if len(faults) > 0 {
		return faults
	}
	to, err := fillURL(ctx, spec.URL, secrets)
	if err == nil {
		err = h.client.CheckURL(urlField, to).Err()
	}
	errs := []error{err, job.CheckChoice("http.method", spec.Method, methods...).Err()}
	errs = append(errs, checkHeaders(ctx, spec.Headers, secrets)...)
	_, err = secrets.Fill(ctx, "http.body", spec.Body, secret.Verbatim)
	for _, err := range append(errs, err) {
		found := problem.All(err)
		if err != nil && found == nil {
			return err
		}
		faults = append(faults, found...)
	}
	if len(faults) > 0 {
		return faults
	}
	// Signing creates the key, and through the cache: a file of 10,000 jobs reads it once.
	return h.secrets.Sign(ctx, d.Ref().Group, http.Header{}, "", nil)
}

func checkHeadersSize(headers map[string]string) problem.List {
	size := 0
	for name, value := range headers {
		size += len(name) + len(value)
	}
	if len(headers) <= MaxHeaders && size <= MaxHeaderBytes {
		return nil
	}
	return problem.List{errHeadersSize.At("http.headers", problem.Args{
		"count": strconv.Itoa(len(headers)), "max_count": strconv.Itoa(MaxHeaders),
		"size": strconv.Itoa(size), "limit": strconv.Itoa(MaxHeaderBytes),
	})}
}

// checkHeaders returns an error or nil for each header.
func checkHeaders(ctx context.Context, headers map[string]string, secrets *secret.Filler) []error {
	var errs []error
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		var err error
		switch args := (problem.Args{"name": name}); {
		case !headerName.MatchString(name):
			err = errHeaderName.At("http.headers", args)
		case reservedHeader.MatchString(name):
			err = errHeaderReserved.At(headerField(name), args)
		case seen[strings.ToLower(name)]:
			err = errHeaderTwice.At(headerField(name), args)
		default:
			_, err = fillHeader(ctx, name, headers[name], secrets)
		}
		seen[strings.ToLower(name)] = true
		errs = append(errs, err)
	}
	return errs
}
