package access

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// SessionLife is how long a session lasts from sign-in.
const SessionLife = 7 * 24 * time.Hour

const sessionPrefix = "shs_"

var (
	errSignIn        = problem.Template{Kind: problem.Unauthenticated, Code: "sign_in.failed", Message: "wrong user name or password", Fix: "check both, or have an administrator set a new password"}
	errWrongPassword = problem.Template{Code: "password.wrong", Message: "that is not the current password", Fix: "check it, or have an administrator set a new one"}
	errNotSession    = problem.Template{Code: "session.required", Message: "this is for a signed-in user, and the token is an API key", Fix: "sign in, and use the session's token"}
)

type session struct {
	User  string `cbor:"user"`
	Stamp string `cbor:"stamp"`
}

func sessionKey(token string) store.Key {
	return store.Key{Partition: "session#" + hex.EncodeToString(digest(token)), Sort: "session"}
}

// SignIn starts a session. After MaxAttempts wrong passwords it refuses the name until AttemptWindow has passed.
func (s *Service) SignIn(ctx context.Context, name, password string) (account.Session, error) {
	u, ok, err := s.tryPassword(ctx, name, password)
	if err != nil {
		return account.Session{}, err
	}
	if !ok {
		return account.Session{}, errSignIn.At("", nil)
	}
	token := sessionPrefix + rand.Text()
	r := store.Record[session]{
		Meta:  store.Meta{Key: sessionKey(token), Expires: now().Add(SessionLife)},
		Value: session{User: name, Stamp: u.Value.Stamp},
	}
	if err := store.Save(ctx, s.store, &r); err != nil {
		return account.Session{}, err
	}
	shown, err := s.showUser(ctx, u)
	return account.Session{Token: token, ExpiresAt: r.Expires, User: shown}, err
}

func (s *Service) sessionPrincipal(ctx context.Context, token string) (Principal, error) {
	r, err := store.Get[session](ctx, s.store, sessionKey(token))
	if err != nil {
		return Principal{}, err
	}
	if !r.Exists() || r.Expired(now()) {
		return Principal{}, errBadToken.At("", nil)
	}
	u, err := store.Get[user](ctx, s.store, userKey(r.Value.User))
	if err != nil {
		return Principal{}, err
	}
	if u.Value.Stamp != r.Value.Stamp {
		return Principal{}, errBadToken.At("", nil)
	}
	grants, err := s.showGrants(ctx, u.Value.Grants)
	if err != nil {
		return Principal{}, err
	}
	return Principal{account.Identity{Kind: account.KindUser, Name: r.Value.User, Grants: grants, ExpiresAt: r.Expires.UTC()}, r.Key}, nil
}

// SignOut ends the session that p came by.
func (s *Service) SignOut(ctx context.Context, p Principal) error {
	if p.Kind != account.KindUser {
		return errNotSession.At("", nil)
	}
	return s.store.Delete(ctx, p.session, store.Any)
}

// ChangePassword changes a user's own password, which ends all their sessions.
// A wrong current password counts as a failed sign-in.
func (s *Service) ChangePassword(ctx context.Context, p Principal, current, next string) error {
	if p.Kind != account.KindUser {
		return errNotSession.At("", nil)
	}
	if faults := checkPassword("new_password", next); faults != nil {
		return faults
	}
	u, ok, err := s.tryPassword(ctx, p.Name, current)
	if err != nil {
		return err
	}
	if !ok {
		return errWrongPassword.At("current_password", nil)
	}
	hash, err := s.hashPassword(ctx, next)
	if err != nil {
		return err
	}
	checked := u.Value.Stamp
	return store.Change(ctx, s.store, &u, func(r *store.Record[user]) error {
		// An administrator's reset or removal in the meantime must stand.
		if r.Value.Stamp != checked {
			return errWrongPassword.At("current_password", nil)
		}
		r.Value.setPassword(hash)
		return nil
	})
}
