package api

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// The security schemes.
const (
	bearer        = "bearer"
	attemptBearer = "attempt"
)

var (
	errQuery      = problem.Template{Code: "query.malformed", Message: "the query string cannot be read", Fix: "percent-encode its values, and separate them with &"}
	errQueryTwice = problem.Template{Code: "query.repeated", Message: "it is given more than once", Fix: "give it once"}
)

// route describes an operation. One that sets none of need, public and attempt is refused to everyone.
type route struct {
	id, tag, summary, doc string
	// at is the method and the path.
	at string
	// need is checked in the path's {group}. With no such group the caller must have it in some group,
	// and the handler checks the groups that it touches.
	need   access.Action
	public bool
	// attempt marks a route that takes only an attempt's token, which its handler has the engine check.
	attempt bool
	// status is that of a success; the default is 200, or 204 with no body.
	status int
	// creates marks a route that answers 201 or 200, as it made something or found it made.
	creates bool
	// streams is the media type of a body that the handler reads for itself.
	streams string
	// maxBody is wire.MaxBody by default.
	maxBody int64
	// leanBody is the size up to which a body is not checked against its schema, but left to its own type.
	leanBody int
}

type (
	principalKey struct{}
	attemptKey   struct{}
)

func attemptToken(ctx context.Context) string { return ctx.Value(attemptKey{}).(string) }

// handle registers a route behind admit. It is the only way in for an operation.
func handle[I, O any](s *server, rt route, handler func(context.Context, access.Principal, *I) (*O, error)) {
	method, path, _ := strings.Cut(rt.at, " ")
	op := huma.Operation{
		OperationID: rt.id, Method: method, Path: path, Tags: []string{rt.tag}, Summary: rt.summary, Description: rt.doc,
		DefaultStatus: rt.status,
		// admit does both, because huma's errors have no line and quote the body, passwords included.
		SkipValidateBody: true, MaxBodyBytes: -1,
		Responses: map[string]*huma.Response{},
	}
	if rt.streams != "" {
		op.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{rt.streams: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}}
	}
	if rt.attempt {
		op.Security = []map[string][]string{{attemptBearer: {}}}
	} else if !rt.public {
		op.Security = []map[string][]string{{bearer: {}}}
	}
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		p, err := s.admit(w, r, rt, ctx.Operation())
		if err != nil {
			s.refuse(w, r, err)
			return
		}
		if rt.attempt {
			ctx = huma.WithValue(ctx, attemptKey{}, bearerToken(r))
		}
		next(huma.WithValue(ctx, principalKey{}, p))
	}}
	huma.Register(s.huma, op, func(ctx context.Context, in *I) (*O, error) {
		out, err := handler(ctx, ctx.Value(principalKey{}).(access.Principal), in)
		if err != nil {
			return nil, s.failure(ctx, rt.at, err)
		}
		return out, nil
	})
	if rt.creates {
		created := *op.Responses[strconv.Itoa(http.StatusOK)]
		created.Description = http.StatusText(http.StatusCreated)
		op.Responses[strconv.Itoa(http.StatusCreated)] = &created
	}
}

// admit decides who is calling and whether they may, and only then looks at what they sent.
func (s *server) admit(w http.ResponseWriter, r *http.Request, rt route, op *huma.Operation) (p access.Principal, err error) {
	if !rt.public && !rt.attempt {
		if p, err = s.Access.Authenticate(r.Context(), bearerToken(r)); err != nil {
			return p, err
		}
		if group := r.PathValue("group"); group != "" {
			err = p.Check(rt.need, group)
		} else {
			err = p.CheckAny(rt.need)
		}
		if err != nil {
			return p, err
		}
	}
	if faults := slices.Concat(checkPath(r), checkQuery(r.URL.RawQuery, op)); faults != nil {
		return p, faults
	}
	if op.RequestBody == nil || rt.streams != "" {
		return p, nil
	}
	return p, s.checkBody(w, r, op.RequestBody, rt)
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, bearer) {
		return ""
	}
	return strings.TrimSpace(token)
}

// checkPath keeps text that is not a name out of the store's keys.
func checkPath(r *http.Request) (faults problem.List) {
	for _, param := range []string{"group", "name"} {
		if value := r.PathValue(param); value != "" {
			faults = append(faults, job.CheckName(param, value)...)
		}
	}
	return faults
}

// checkQuery refuses what would otherwise be a filter that is silently ignored.
func checkQuery(raw string, op *huma.Operation) (faults problem.List) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return problem.List{errQuery.At("", nil)}
	}
	var known []string
	for _, param := range op.Parameters {
		if param.In == "query" {
			known = append(known, param.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(known, name) {
			faults = append(faults, problem.UnknownKey(join("", name), name, known))
		} else if len(query[name]) > 1 {
			faults = append(faults, errQueryTwice.At(name, nil))
		}
	}
	return faults
}

// scope returns the groups that a list shows: the one asked for, or else all that p may view.
func (s *server) scope(ctx context.Context, p access.Principal, group string) (engine.Scope, error) {
	return s.scopeOf(ctx, p, access.View, group)
}

func (s *server) scopeOf(ctx context.Context, p access.Principal, action access.Action, group string) (engine.Scope, error) {
	if group == "" {
		return engine.Scope(p.Scope(action)), nil
	}
	if err := p.Check(action, group); err != nil {
		return engine.Scope{}, err
	}
	_, err := s.Access.Group(ctx, group)
	return engine.Scope{Groups: []string{group}}, err
}

// Paging is the parameters of a paged list. Like the other embedded parameters, it is exported for huma to fill.
type Paging struct {
	Cursor string `query:"cursor" maxLength:"2048" doc:"The next_cursor of the page before."`
	Limit  int    `query:"limit" minimum:"1" maximum:"500" default:"50"`
}

type reply[T any] struct{ Body T }

func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// creation is the reply of a route that creates.
type creation[T any] struct {
	Status int
	Body   T
}

func answerCreation[T any](body T, created bool, err error) (*creation[T], error) {
	if created {
		return &creation[T]{http.StatusCreated, body}, err
	}
	return &creation[T]{http.StatusOK, body}, err
}

type noContent struct{}

// each converts a list. The result is never nil, which JSON would show as null.
func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
