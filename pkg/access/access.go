// Package access keeps groups, users, sessions and API keys, and decides who may do what.
//
// Callers authorize with Principal.Check before they act. The methods that hand out or touch grants take
// the acting Principal as well, because what they allow depends on the grants.
package access

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var (
	errNoToken  = problem.Template{Kind: problem.Unauthenticated, Code: "auth.missing", Message: "this needs an API key or a session", Fix: "set SECONDHAND_API_KEY, or send the header Authorization: Bearer KEY"}
	errBadToken = problem.Template{Kind: problem.Unauthenticated, Code: "auth.invalid", Message: "the API key or session is unknown, revoked or expired", Fix: "check the key, or sign in again"}
	errCursor   = problem.Template{Code: "cursor.invalid", Message: "the cursor is not one that this list gave", Fix: "pass next_cursor as it came, or leave it out"}
)

// Sizes of a page of users or keys.
const (
	defaultPage = 50
	maxPage     = 500
)

// Service is the access table. Any number of processes may share one; none of them caches.
type Service struct {
	store store.Store
	log   *slog.Logger
	// root is the digest of the deployment's key. It is never stored, as the deployer may have chosen a weak one.
	root atomic.Pointer[[]byte]
	// hashing bounds the slow hashes in progress, so that a flood of sign-ins leaves processors for the jobs.
	hashing chan struct{}
	cost    int
}

// New returns the service for a table, which must not be the engine's. A nil log means slog.Default().
// Call Bootstrap before serving.
func New(s store.Store, log *slog.Logger) *Service {
	return &Service{
		store:   s,
		log:     cmp.Or(log, slog.Default()),
		hashing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		cost:    bcrypt.DefaultCost,
	}
}

// Authenticate returns the owner of the root key, an API key or a session's token.
func (s *Service) Authenticate(ctx context.Context, token string) (Principal, error) {
	root := s.root.Load()
	switch {
	case token == "":
		return Principal{}, errNoToken.At("", nil)
	case root != nil && isDigestOf(*root, token):
		return Principal{Identity: account.Identity{Kind: account.KindRoot, Name: "root", Grants: []account.Grant{{Group: account.AllGroups, Role: account.Admin}}}}, nil
	case strings.HasPrefix(token, keyPrefix):
		return s.keyPrincipal(ctx, token)
	case strings.HasPrefix(token, sessionPrefix):
		return s.sessionPrincipal(ctx, token)
	}
	return Principal{}, errBadToken.At("", nil)
}

// digest is a fast hash, which is enough for tokens with 128 random bits.
func digest(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

func isDigestOf(sum []byte, token string) bool {
	return subtle.ConstantTimeCompare(sum, digest(token)) == 1
}

// isName reports whether text is safe to use as part of a store key.
func isName(text string) bool { return job.CheckName("", text) == nil }

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// listPage reads one page of a partition whose Sort keys are names. show converts a record, or hides it.
func listPage[R, T any](ctx context.Context, s *Service, partition, cursor string, limit int, show func(store.Record[R], directory) (T, bool)) (job.Page[T], error) {
	page := job.Page[T]{Items: []T{}}
	limit = cmp.Or(limit, defaultPage)
	faults := job.CheckCount("limit", limit, 1, maxPage)
	if cursor != "" && !isName(cursor) {
		faults = append(faults, errCursor.At("cursor", nil))
	}
	if faults != nil {
		return page, faults
	}
	records, err := store.List[R](ctx, s.store, store.Range{Partition: partition, From: store.After(cursor), Limit: limit + 1})
	if err != nil {
		return page, err
	}
	if len(records) > limit {
		records = records[:limit]
		page.Next = records[limit-1].Key.Sort
	}
	dir, err := s.directory(ctx)
	if err != nil {
		return page, err
	}
	for _, r := range records {
		if item, ok := show(r, dir); ok {
			page.Items = append(page.Items, item)
		}
	}
	return page, nil
}
