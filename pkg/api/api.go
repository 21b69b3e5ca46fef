// Package api serves the REST API. The embedded server and the API Lambda mount the same handler.
package api

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/alert"
	"github.com/secondhand-scheduler/secondhand/pkg/board"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// Config is what the API stands on. Open the engine and bootstrap access before serving.
type Config struct {
	Engine  *engine.Engine
	Access  *access.Service
	Secrets *secret.Vault
	Alerts  *alert.Service
	Fleet   *fleet.Service
	Boards  *board.Service
	Files   *crowd.Files
	// Imports keeps what an import must remember for the next.
	Imports store.Store
	// Version is shown in the OpenAPI document; the default is "dev".
	Version string
	// Log takes the faults that callers are not told about; nil means slog.Default().
	Log *slog.Logger
}

type server struct {
	Config
	mux  *http.ServeMux
	huma huma.API
}

//go:embed index.html
var indexPage []byte

// huma offers these two settings only as package variables.
func init() {
	huma.DefaultArrayNullable = false
	huma.NewError = fromHuma
}

// New returns the handler for /, /healthz, /openapi.json and /v1. Any other path is a 404.
func New(cfg Config) http.Handler {
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	s := &server{Config: cfg, mux: http.NewServeMux()}
	s.huma = humago.New(s.mux, humaConfig(cmp.Or(cfg.Version, "dev")))

	s.jobRoutes()
	s.runRoutes()
	s.controlRoutes()
	s.scheduleRoutes()
	s.groupRoutes()
	s.secretRoutes()
	s.channelRoutes()
	s.executorRoutes()
	s.workerRoutes()
	s.codeRoutes()
	s.crowdRoutes()
	s.importRoutes()
	s.userRoutes()
	s.keyRoutes()
	s.sessionRoutes()
	handle(s, route{id: "get-health", at: "GET /healthz", tag: "Server", summary: "Check that the server is ready", public: true}, health)

	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(s.huma.OpenAPI()) })
	s.serveFile("GET /openapi.json", "application/json", document)
	s.serveFile("GET /{$}", "text/html; charset=utf-8", func() ([]byte, error) { return indexPage, nil })
	s.mux.HandleFunc("/", s.noRoute)
	return s
}

// humaConfig leaves out huma's docs page, which loads from a CDN, and its $schema links.
func humaConfig(version string) huma.Config {
	schemas := huma.NewMapRegistry("#/components/schemas/", schemaName)
	schemas.RegisterTypeAlias(reflect.TypeFor[job.Duration](), reflect.TypeFor[durationText]())
	return huma.Config{
		Formats: huma.DefaultFormats,
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "Secondhand", Version: version, Description: "A job scheduler that fires on the second."},
			Components: &huma.Components{
				Schemas: schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{
					bearer:        {Type: "http", Scheme: "bearer", Description: "An API key or a session's token."},
					attemptBearer: {Type: "http", Scheme: "bearer", Description: "The token that came with the call of an async job."},
				},
			},
		},
	}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer func() {
		if fault := recover(); fault != nil {
			s.refuse(w, r, fmt.Errorf("panic: %v\n%s", fault, debug.Stack()))
		}
	}()
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	s.mux.ServeHTTP(w, r)
}

func (s *server) serveFile(pattern, contentType string, content func() ([]byte, error)) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		data, err := content()
		if err != nil {
			s.refuse(w, r, err)
			return
		}
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(data)
	})
}

// noRoute stands in for the mux's own 404 and 405, which are plain text.
func (s *server) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		s.refuse(w, r, errNoRoute.At("", problem.Args{"path": r.URL.EscapedPath()}))
		return
	}
	s.refuse(w, r, errMethod.At("", problem.Args{"method": r.Method, "allowed": strings.Join(allowed, ", ")}))
}

func health(context.Context, access.Principal, *struct{}) (*reply[wire.Health], error) {
	return answer(wire.Health{Status: "ok"}, nil)
}
