// Package xxladmin serves XXL-JOB's admin form API, in its 2.x and 3.x forms, and the routes that executors call.
package xxladmin

import (
	"log/slog"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

// contextPath is where XXL-JOB lives up to release 3.4.0. Every route answers with it and without.
const contextPath = "/xxl-job-admin"

// Config is what the handler works with.
type Config struct {
	Scheduler *scheduler.Scheduler
	Access    *access.Service
	Secrets   *secret.Vault
	// Zone is the IANA zone of crons and of times with no offset. While it is empty, the form API only asks for one.
	Zone string
	// Token is the secret shared with executors.
	Token string
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// New returns the handler for the paths that Owns accepts.
func New(Config) http.Handler { return http.NotFoundHandler() }

// Owns reports whether a URL path belongs to the handler. Ask before any http.ServeMux, which redirects doubled slashes.
func Owns(urlPath string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(path.Clean("/"+urlPath), "/"), "/")
	return slices.Contains([]string{contextPath[1:], "api", "auth", "login", "logout", "jobinfo", "jobgroup", "joblog", "jobcode", "chartInfo", "user"}, first)
}
