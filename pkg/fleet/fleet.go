// Package fleet knows each group's XXL-JOB executors, hands attempts to them and reads their logs.
package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Limits on a group's executors.
const (
	MaxExecutors = job.MaxShards
	// MaxName bounds an app name or an address, in bytes.
	MaxName = 255
)

var (
	errApp      = problem.Template{Code: "fleet.app_invalid", Message: "an app name must be 1 to {limit} bytes of printable text", Fix: "give the appname that the executors are configured with"}
	errAddress  = problem.Template{Code: "fleet.address_invalid", Message: "an executor's address must be a URL of at most {limit} bytes, with no spaces, credentials, query or fragment", Fix: "write it as in http://10.0.0.5:9999/"}
	errRepeated = problem.Template{Code: "fleet.address_repeated", Message: "{address} is listed twice", Fix: "list each executor once"}
	errTooMany  = problem.Template{Code: "fleet.too_many", Message: "a group can have at most {limit} executors", Fix: "split them between groups with different app names"}
)

// Link carries calls to executors: link.Direct, or the relay.
type Link interface {
	// Send makes a call at most once, and returns soon after its timeout or ctx ends.
	Send(ctx context.Context, r link.Request) link.Reply
}

// Config is what a Service works with.
type Config struct {
	// Store is the main table.
	Store store.Store
	// Client judges addresses when they are given.
	Client *outbound.Client
	Link   Link
	// Retention is how long the copy of a log is kept.
	Retention time.Duration
	// Log defaults to slog.Default(), and Now to time.Now.
	Log *slog.Logger
	Now func() time.Time
}

// Service is a target.Caller for executor jobs, and an engine.Executors. Other processes see its changes within two seconds.
type Service struct {
	cfg      Config
	settings cache[Settings]
	members  cache[[]member]
	// turns keep one process's calls of a job from racing each other for its routing item.
	turns [4096]sync.Mutex
}

// New returns a service.
func New(cfg Config) *Service {
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return &Service{cfg: cfg}
}

// Settings says where a group's executors are.
type Settings struct {
	// App is the name under which executors register. Groups may share one. Empty means the group's name.
	App string `json:"app"`
	// Addresses are used in this order, in place of the registered ones.
	Addresses []string `json:"addresses,omitempty"`
}

func settingsKey(group string) store.Key {
	return store.Key{Partition: "fleet/group/" + group, Sort: "settings"}
}

// Settings returns a group's settings as they are stored now.
func (f *Service) Settings(ctx context.Context, group string) (Settings, error) {
	r, err := store.Get[Settings](ctx, f.cfg.Store, settingsKey(group))
	r.Value.App = cmp.Or(r.Value.App, group)
	return r.Value, err
}

// CheckSettings returns the faults for which SetSettings would refuse s.
func (f *Service) CheckSettings(s Settings) problem.List {
	if len(s.Addresses) > MaxExecutors {
		return problem.List{errTooMany.At("addresses", limit(MaxExecutors))}
	}
	var faults problem.List
	if s.App != "" {
		faults = checkApp("app", s.App)
	}
	for i, address := range s.Addresses {
		field := fmt.Sprintf("addresses[%d]", i)
		found := f.checkAddress(field, address)
		if found == nil && slices.Contains(s.Addresses[:i], address) {
			found = problem.List{errRepeated.At(field, problem.Args{"address": address})}
		}
		faults = append(faults, found...)
	}
	return faults
}

// SetSettings replaces a group's settings. The caller checks that the group exists.
func (f *Service) SetSettings(ctx context.Context, group string, s Settings) error {
	if err := f.CheckSettings(s).Err(); err != nil {
		return err
	}
	defer f.settings.forget(group)
	return store.Save(ctx, f.cfg.Store, &store.Record[Settings]{Meta: store.Meta{Key: settingsKey(group), Version: store.Any}, Value: s})
}

// DeleteGroup forgets a group's settings. Registrations belong to the app, and stay.
func (f *Service) DeleteGroup(ctx context.Context, group string) error {
	defer f.settings.forget(group)
	return f.cfg.Store.Delete(ctx, settingsKey(group), store.Any)
}

// Addresses returns a group's live executors in routing order: as listed, or sorted if they registered.
func (f *Service) Addresses(ctx context.Context, group string) ([]string, error) {
	s, err := f.recentSettings(ctx, group)
	if err != nil || len(s.Addresses) > 0 {
		return slices.Clone(s.Addresses), err
	}
	return f.registered(ctx, s.App)
}

func (f *Service) recentSettings(ctx context.Context, group string) (Settings, error) {
	return f.settings.get(ctx, group, f.cfg.Now(), f.Settings)
}

func limit(n int) problem.Args { return problem.Args{"limit": strconv.Itoa(n)} }

func isName(text string) bool {
	return strings.TrimSpace(text) != "" && len(text) <= MaxName && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkApp(field, app string) problem.List {
	if !isName(app) {
		return problem.List{errApp.At(field, limit(MaxName))}
	}
	return nil
}

func (f *Service) checkAddress(field, address string) problem.List {
	u, err := url.Parse(address)
	if err != nil || !isName(address) || u.User != nil || strings.ContainsAny(address, "?#, ") {
		return problem.List{errAddress.At(field, limit(MaxName))}
	}
	return f.cfg.Client.CheckURL(field, u)
}

// send makes one call with body as its JSON.
func (f *Service) send(ctx context.Context, r link.Request, body any) link.Reply {
	var err error
	if r.Body, err = json.Marshal(body); err != nil {
		return link.Failure(link.Unsent, err)
	}
	return f.cfg.Link.Send(ctx, r)
}
