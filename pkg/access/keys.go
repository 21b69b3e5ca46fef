package access

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// A key's token is keyPrefix, its id, an underscore and its secret.
const (
	keyPrefix    = "shk_"
	keyIDLength  = 12
	keyPartition = "key"
	// useInterval spaces the writes of a key's last use.
	useInterval = time.Minute
)

var (
	errNoKey       = problem.Template{Kind: problem.NotFound, Code: "key.not_found", Message: "there is no key with that id", Fix: "list the keys with: secondhand key list"}
	errNoGrants    = problem.Template{Code: "key.no_grants", Message: "a key needs at least one grant", Fix: "give it a role in a group, or in * for all groups"}
	errKeyExpired  = problem.Template{Code: "key.expiry_past", Message: "{value} is in the past", Fix: "give a later time, or none"}
	errKeyOutlives = problem.Template{Kind: problem.Forbidden, Code: "key.outlives_maker", Message: "a key cannot outlast the key that makes it", Fix: "give a time up to {limit}"}
)

func keyKey(id string) store.Key { return store.Key{Partition: keyPartition, Sort: id} }

// key has its own expiry, not the store's, so that an expired key is still listed.
type key struct {
	Name      string    `cbor:"name"`
	Digest    []byte    `cbor:"digest"`
	Grants    []grant   `cbor:"grants"`
	CreatedBy string    `cbor:"by"`
	CreatedAt time.Time `cbor:"created"`
	ExpiresAt time.Time `cbor:"expires"`
	UsedAt    time.Time `cbor:"used"`
}

func showKey(r store.Record[key], grants []account.Grant) account.Key {
	k := r.Value
	return account.Key{ID: r.Key.Sort, Name: k.Name, Grants: grants, CreatedBy: k.CreatedBy, CreatedAt: k.CreatedAt, ExpiresAt: k.ExpiresAt, LastUsedAt: k.UsedAt}
}

// managesKey reports whether p could have made a key with these grants.
func (p Principal) managesKey(grants []account.Grant) bool {
	if len(grants) == 0 {
		return p.Can(ManageKeys, account.AllGroups)
	}
	return !slices.ContainsFunc(grants, func(g account.Grant) bool { return !p.Can(ManageKeys, g.Group) })
}

// keyExpiry returns when a key that p makes will expire.
func (p Principal) keyExpiry(asked time.Time) (time.Time, error) {
	bounded := p.Kind == account.KindKey && !p.ExpiresAt.IsZero()
	switch {
	case asked.IsZero() && bounded:
		return p.ExpiresAt, nil
	case !asked.IsZero() && !asked.After(time.Now()):
		return asked, errKeyExpired.At("expires_at", problem.Args{"value": asked.Format(time.RFC3339)})
	case bounded && asked.After(p.ExpiresAt):
		return asked, errKeyOutlives.At("expires_at", problem.Args{"limit": p.ExpiresAt.Format(time.RFC3339)})
	}
	return asked.UTC(), nil
}

// CreateKey makes an API key for groups that by administers. Only a digest of its token is stored.
func (s *Service) CreateKey(ctx context.Context, by Principal, k account.NewKey) (account.IssuedKey, error) {
	faults := job.CheckName("name", k.Name)
	if len(k.Grants) == 0 {
		faults = append(faults, errNoGrants.At("grants", nil))
	}
	expires, err := by.keyExpiry(k.ExpiresAt)
	if faults = append(faults, problem.All(err)...); faults != nil {
		return account.IssuedKey{}, faults
	}
	grants, err := s.grantFrom(ctx, by, ManageKeys, k.Grants)
	if err != nil {
		return account.IssuedKey{}, err
	}
	id := strings.ToLower(rand.Text()[:keyIDLength])
	token := keyPrefix + id + "_" + rand.Text()
	r := store.Record[key]{
		Meta:  store.Meta{Key: keyKey(id)},
		Value: key{Name: k.Name, Digest: digest(token), Grants: grants, CreatedBy: string(by.Kind) + ":" + by.Name, CreatedAt: now(), ExpiresAt: expires},
	}
	if err := store.Save(ctx, s.store, &r); err != nil {
		return account.IssuedKey{}, err
	}
	return account.IssuedKey{Key: showKey(r, k.Grants), Token: token}, nil
}

// Keys returns a page of the keys that by may manage. A limit of 0 means 50.
func (s *Service) Keys(ctx context.Context, by Principal, cursor string, limit int) (job.Page[account.Key], error) {
	return listPage(ctx, s, keyPartition, cursor, limit, func(r store.Record[key], dir directory) (account.Key, bool) {
		grants := dir.show(r.Value.Grants)
		return showKey(r, grants), by.managesKey(grants)
	})
}

// key reads a key, which may be missing, with its grants.
func (s *Service) key(ctx context.Context, id string) (r store.Record[key], grants []account.Grant, err error) {
	if !isName(id) {
		return r, nil, nil
	}
	if r, err = store.Get[key](ctx, s.store, keyKey(id)); err != nil {
		return r, nil, err
	}
	grants, err = s.showGrants(ctx, r.Value.Grants)
	return r, grants, err
}

// DeleteKey revokes a key. One that by may not manage is NotFound. The id is not echoed: it may be a pasted token.
func (s *Service) DeleteKey(ctx context.Context, by Principal, id string) error {
	r, grants, err := s.key(ctx, id)
	if err != nil {
		return err
	}
	if !r.Exists() || !by.managesKey(grants) {
		return errNoKey.At("id", nil)
	}
	return s.store.Delete(ctx, r.Key, store.Any)
}

func (s *Service) keyPrincipal(ctx context.Context, token string) (Principal, error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(token, keyPrefix), "_")
	r, grants, err := s.key(ctx, id)
	if err != nil {
		return Principal{}, err
	}
	k := r.Value
	if !isDigestOf(k.Digest, token) || !k.ExpiresAt.IsZero() && !time.Now().Before(k.ExpiresAt) {
		return Principal{}, errBadToken.At("", nil)
	}
	if now().Sub(k.UsedAt) >= useInterval {
		r.Value.UsedAt = now()
		// A lost race is another request's note, or a revocation that must not be undone.
		if err := store.Save(ctx, s.store, &r); err != nil && !errors.Is(err, store.ErrConflict) {
			s.log.WarnContext(ctx, "note a key's last use", "key", id, "error", err)
		}
	}
	return Principal{Identity: account.Identity{Kind: account.KindKey, Name: k.Name, Grants: grants, ExpiresAt: k.ExpiresAt}}, nil
}
