package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// maxProblems keeps the answer to a wholly bad request small.
const maxProblems = 100

var (
	errInternal = problem.Template{Code: "server.fault", Message: "the server could not complete the request", Fix: "try again; the server's log has the cause"}
	errNoRoute  = problem.Template{Kind: problem.NotFound, Code: "route.not_found", Message: "there is nothing at {path}", Fix: "see /openapi.json for the routes"}
	errMethod   = problem.Template{Code: "route.method", Message: "this path does not take {method}", Fix: "use {allowed}"}
	errParam    = problem.Template{Code: "parameter.invalid", Message: `"{value}" is not valid here: {cause}`, Fix: "see /openapi.json for the values it takes"}
	errRequest  = problem.Template{Code: "request.invalid", Message: "the request cannot be read", Fix: "see /openapi.json for its form"}
	errMore     = problem.Template{Code: "problems.more", Message: "there are more problems than the {limit} shown", Fix: "fix these and try again"}
)

// errorBody is every answer that is not a success. It implements huma's StatusError and HeadersError.
type errorBody struct {
	wire.Errors
	status  int
	headers http.Header
}

func (e *errorBody) Error() string           { return e.Errors.Errors.Error() }
func (e *errorBody) GetStatus() int          { return e.status }
func (e *errorBody) GetHeaders() http.Header { return e.headers }

// newErrorBody gives problems their status and headers. No problems at all means a fault of our own.
func newErrorBody(problems problem.List) *errorBody {
	if len(problems) == 0 {
		return &errorBody{Errors: wire.Errors{Errors: problem.List{errInternal.At("", nil)}}, status: http.StatusInternalServerError}
	}
	e := &errorBody{status: wire.Status(problems), headers: http.Header{}}
	switch first := problems[0]; {
	case first.Code == errMethod.Code:
		e.status = http.StatusMethodNotAllowed
		e.headers.Set("Allow", first.Args["allowed"])
	case e.status == http.StatusUnauthorized:
		e.headers.Set("WWW-Authenticate", "Bearer")
	case e.status == http.StatusTooManyRequests && first.Args["seconds"] != "":
		e.headers.Set("Retry-After", first.Args["seconds"])
	}
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems:maxProblems], errMore.At("", problem.Args{"limit": strconv.Itoa(maxProblems)}))
	}
	e.Errors.Errors = problems
	return e
}

// failure turns any error into an answer. One that is not the caller's goes to the log and nowhere else.
func (s *server) failure(ctx context.Context, route string, err error) *errorBody {
	problems := problem.All(err)
	callerLeft := errors.Is(err, context.Canceled) && ctx.Err() != nil
	if len(problems) == 0 && !callerLeft {
		s.Log.ErrorContext(ctx, "request failed", "route", route, "error", err)
	}
	return newErrorBody(problems)
}

// refuse writes a failure where huma does not.
func (s *server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	e := s.failure(r.Context(), r.Pattern, err)
	for name, values := range e.headers {
		w.Header()[name] = values
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(e)
}

// fromHuma rewords huma's own errors. It quotes only parameters, never the body.
func fromHuma(status int, _ string, causes ...error) huma.StatusError {
	if status >= http.StatusInternalServerError {
		return newErrorBody(nil)
	}
	var problems problem.List
	for _, cause := range causes {
		detail, ok := errors.AsType[*huma.ErrorDetail](cause)
		if !ok {
			continue
		}
		if place, field, _ := strings.Cut(detail.Location, "."); place != "body" {
			problems = append(problems, errParam.At(field, problem.Args{"value": fmt.Sprint(detail.Value), "cause": detail.Message}))
		}
	}
	if problems == nil {
		problems = problem.List{errRequest.At("", nil)}
	}
	return newErrorBody(problems)
}
