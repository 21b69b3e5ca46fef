// Package site puts everything that is served over HTTP behind one handler, for both back ends.
package site

import (
	"log/slog"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/api"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/xxladmin"
)

// Config is what the routes work with.
type Config struct {
	Scheduler *scheduler.Scheduler
	Access    *access.Service
	Secrets   *secret.Vault
	Files     *crowd.Files
	// XXLZone is the zone of the XXL-JOB admin routes, which are off while it is empty.
	XXLZone string
	// XXLToken is the secret shared with executors.
	XXLToken string
	Version  string
	Log      *slog.Logger
}

// New returns the REST API with the XXL-JOB routes beside it.
func New(c Config) http.Handler {
	rest := api.New(api.Config{Engine: c.Scheduler.Engine, Alerts: c.Scheduler.Alerts, Fleet: c.Scheduler.Fleet, Boards: c.Scheduler.Boards, Imports: c.Scheduler.Store, Files: c.Files, Access: c.Access, Secrets: c.Secrets, Version: c.Version, Log: c.Log})
	xxl := xxladmin.New(xxladmin.Config{Scheduler: c.Scheduler, Access: c.Access, Secrets: c.Secrets, Zone: c.XXLZone, Token: c.XXLToken, Log: c.Log})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if xxladmin.Owns(r.URL.Path) {
			xxl.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	})
}
