// Package embedded runs the whole scheduler in one process, on SQLite.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/blob"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler/site"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/sqlite"
)

// Defaults of a Config.
const (
	DefaultData   = "data"
	DefaultListen = "127.0.0.1:8080"
)

// Files in the data folder.
const (
	DatabaseFile = "secondhand.db"
	KeyFile      = "api-key"
	PasswordFile = "admin-password"
	TokenFile    = "xxl-token"
	CrowdFolder  = "crowd"
)

var errListen = problem.Template{Code: "serve.listen", Message: "cannot listen on {address}: {cause}", Fix: "give a free HOST:PORT with --listen, such as 127.0.0.1:8081"}

var errPublicURL = problem.Template{Code: "serve.public_url", Message: "the public URL must be http or https, with no credentials, query or fragment", Fix: "write it as in --public-url https://jobs.example.com"}

// Config describes a server. The zero value works.
type Config struct {
	// Data is the folder that holds everything. Several processes may share one.
	Data string
	// Listen is HOST:PORT. Port 0 takes any free one.
	Listen string
	// Root holds the credentials that replace the generated ones; each may be empty.
	Root access.Root
	// XXLToken is the secret shared with XXL-JOB executors. Empty means a generated one.
	XXLToken string
	// XXLZone is the IANA zone of the XXL-JOB admin routes. Empty means the host's.
	XXLZone string
	// Retention is how long ended runs are kept. Zero means engine.DefaultRetention.
	Retention time.Duration
	// PublicURL is where people and async targets reach the API. Empty means Server.URL.
	PublicURL string
	// Functions and Queues are what jobs may call on AWS, and Topics what channels may. With none, no AWS configuration is read.
	Functions, Queues, Topics []string
	// Demo adds example jobs, once for each data folder.
	Demo bool
	// OnCall, when set, is told of each call as it ends. It is called concurrently.
	OnCall  func(CallReport)
	Version string
	// Log takes faults; nil means slog.Default().
	Log *slog.Logger
}

// Server is a running scheduler.
type Server struct {
	// Addr is the address that the API is bound to.
	Addr netip.AddrPort
	// Data is the data folder's absolute path.
	Data string
	// XXLZone is empty if none was given and the host's has no name. The XXL-JOB admin routes are then off.
	XXLZone string

	log    *slog.Logger
	db     *sqlite.DB
	engine *scheduler.Scheduler
	api    *http.Server
	demo   *demoReceiver
	failed chan error

	loops sync.WaitGroup
	// stopTaking ends the search for new work, and interrupt ends the work in hand.
	stopTaking, interrupt context.CancelFunc
}

// Start returns a server that is ready. ctx bounds only the start; end the server with Shutdown.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	data, err := filepath.Abs(cmp.Or(cfg.Data, DefaultData))
	if err != nil {
		return nil, err
	}
	if cfg.PublicURL != "" && !isBaseURL(cfg.PublicURL) {
		return nil, errPublicURL.At("", nil)
	}
	if err := checkXXL(cfg); err != nil {
		return nil, err
	}
	// Listening comes first, so that a taken port leaves no data folder behind.
	address := cmp.Or(cfg.Listen, DefaultListen)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, errListen.At("", problem.Args{"address": address, "cause": cmp.Or(errors.Unwrap(err), err).Error()})
	}
	bound := listener.Addr().(*net.TCPAddr).AddrPort()
	s := &Server{
		Addr:    netip.AddrPortFrom(bound.Addr().Unmap(), bound.Port()),
		Data:    data,
		XXLZone: cmp.Or(cfg.XXLZone, hostZone()),
		log:     cmp.Or(cfg.Log, slog.Default()),
		failed:  make(chan error, 1),
	}
	handler, err := s.open(ctx, cfg)
	if err != nil {
		return nil, errors.Join(err, listener.Close(), s.close())
	}
	s.run(listener, handler)
	return s, nil
}

// isBaseURL reports whether a path can be added to text, and the result shown to anyone.
func isBaseURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && !strings.ContainsAny(text, "?# ")
}

// open wires the parts together, and returns the API.
func (s *Server) open(ctx context.Context, cfg Config) (_ http.Handler, err error) {
	if err := os.MkdirAll(s.Data, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	if s.db, err = sqlite.Open(filepath.Join(s.Data, DatabaseFile)); err != nil {
		return nil, err
	}
	mainTable, mainErr := s.db.Table("main")
	accessTable, accessErr := s.db.Table("access")
	secretsTable, secretsErr := s.db.Table("secrets")
	if err := errors.Join(mainErr, accessErr, secretsErr); err != nil {
		return nil, err
	}
	if err := loadSecrets(s.Data, &cfg); err != nil {
		return nil, err
	}
	vault := secret.New(secretsTable)
	outside, err := s.outside(ctx, cfg, vault)
	if err != nil {
		return nil, err
	}
	folder, err := blob.OpenFolder(filepath.Join(s.Data, CrowdFolder))
	if err != nil {
		return nil, fmt.Errorf("open the folder of crowd files: %w", err)
	}
	files := crowd.New(mainTable, folder)
	s.engine, err = scheduler.Open(ctx, scheduler.Config{
		Store: mainTable, Queue: s.db.Queue(), Pace: engine.EmbeddedPace, Retention: cfg.Retention,
		PublicURL: cmp.Or(strings.TrimRight(cfg.PublicURL, "/"), s.URL()), Files: files, Outside: outside, Log: s.log,
	})
	if err != nil {
		return nil, err
	}
	// An outage must be known before the fires that waited through it are judged.
	if err := s.engine.Beat(ctx); err != nil {
		return nil, err
	}
	accounts := access.New(accessTable, s.log)
	if err := accounts.Bootstrap(ctx, cfg.Root); err != nil {
		return nil, err
	}
	if cfg.Demo && !s.hasDemo() {
		if err := s.addDemo(ctx); err != nil {
			return nil, fmt.Errorf("add the example jobs: %w", err)
		}
	}
	return site.New(site.Config{Scheduler: s.engine, Access: accounts, Secrets: vault, Files: files, XXLZone: s.XXLZone, XXLToken: cfg.XXLToken, Version: cfg.Version, Log: s.log}), nil
}

func (s *Server) run(listener net.Listener, handler http.Handler) {
	var taking, work context.Context
	taking, s.stopTaking = context.WithCancel(context.Background())
	work, s.interrupt = context.WithCancel(context.Background())
	s.api = s.httpServer(handler)
	s.api.BaseContext = func(net.Listener) context.Context { return work }
	s.loops.Go(func() {
		if err := s.api.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- fmt.Errorf("serve the API: %w", err)
		}
	})
	for _, lane := range []queue.Lane{queue.Fast, queue.Slow} {
		s.loops.Go(func() { s.db.Queue().Consume(taking, work, lane, s.engine.Handle) })
	}
	s.loops.Go(func() {
		s.repeat(taking, "tick", engine.EmbeddedPace.Tick, func() error { return s.engine.Tick(work) })
	})
	s.loops.Go(func() { s.repeat(taking, "heartbeat", time.Second, func() error { return s.engine.Beat(work) }) })
	s.loops.Go(func() { s.repeat(taking, "purge", purgeEvery, func() error { return s.purge(taking) }) })
}

func (s *Server) httpServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
}

// URL is where this machine reaches the server.
func (s *Server) URL() string {
	addr := s.Addr
	if addr.Addr().IsUnspecified() {
		addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr.Port())
	}
	return "http://" + addr.String()
}

// Failed yields an error if the API stops by itself. Call Shutdown then.
func (s *Server) Failed() <-chan error { return s.failed }

// Shutdown takes no new work, and waits for running requests and calls until ctx ends.
// It then interrupts them, which is recorded and is no error, and closes the database.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stopTaking()
	s.engine.Drain()
	defer s.interrupt()
	defer context.AfterFunc(ctx, s.interrupt)()
	var err error
	if s.api.Shutdown(ctx) != nil {
		err = s.api.Close()
	}
	s.loops.Wait()
	return errors.Join(err, s.close())
}

// close releases whatever open got as far as.
func (s *Server) close() (err error) {
	if s.demo != nil {
		err = s.demo.server.Close()
	}
	if s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	return err
}
