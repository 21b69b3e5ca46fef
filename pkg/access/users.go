package access

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var (
	errNoUser     = problem.Template{Kind: problem.NotFound, Code: "user.not_found", Message: `there is no user "{user}"`, Fix: "list the users with: secondhand user list"}
	errUserExists = problem.Template{Kind: problem.Conflict, Code: "user.exists", Message: `the user "{user}" exists`, Fix: "choose another name"}
	errLastAdmin  = problem.Template{Kind: problem.Conflict, Code: "user.last_admin", Message: `"{user}" is the last administrator`, Fix: "first give another user the role admin on all groups"}
)

const userPartition = "user"

func userKey(name string) store.Key { return store.Key{Partition: userPartition, Sort: name} }

type user struct {
	ID   account.UserID `cbor:"id"`
	Hash []byte         `cbor:"hash"`
	// Stamp is drawn anew with each password. A session is good while it carries the same one.
	Stamp     string    `cbor:"stamp"`
	Grants    []grant   `cbor:"grants"`
	CreatedAt time.Time `cbor:"created"`
}

func (u *user) setPassword(hash []byte) { u.Hash, u.Stamp = hash, rand.Text() }

func (u user) isAdmin() bool { return slices.Contains(u.Grants, fullAccess) }

func (s *Service) newUser(ctx context.Context) (user, error) {
	id, err := store.Next(ctx, s.store, "user", 1)
	return user{ID: account.UserID(id), CreatedAt: now()}, err
}

func showUser(r store.Record[user], grants []account.Grant) account.User {
	return account.User{ID: r.Value.ID, Name: r.Key.Sort, Grants: grants, CreatedAt: r.Value.CreatedAt}
}

func (s *Service) showUser(ctx context.Context, r store.Record[user]) (account.User, error) {
	grants, err := s.showGrants(ctx, r.Value.Grants)
	return showUser(r, grants), err
}

func noUser(name string) error { return errNoUser.At("name", problem.Args{"user": name}) }

func (s *Service) user(ctx context.Context, name string) (r store.Record[user], err error) {
	if isName(name) {
		r, err = store.Get[user](ctx, s.store, userKey(name))
	}
	if err == nil && !r.Exists() {
		err = noUser(name)
	}
	return r, err
}

// User returns a user, or a NotFound problem.
func (s *Service) User(ctx context.Context, name string) (account.User, error) {
	r, err := s.user(ctx, name)
	if err != nil {
		return account.User{}, err
	}
	return s.showUser(ctx, r)
}

// Users returns a page of users, by name. A limit of 0 means 50.
func (s *Service) Users(ctx context.Context, cursor string, limit int) (job.Page[account.User], error) {
	return listPage(ctx, s, userPartition, cursor, limit, func(r store.Record[user], dir directory) (account.User, bool) {
		return showUser(r, dir.show(r.Value.Grants)), true
	})
}

// CreateUser creates a user. A name that is taken is a Conflict.
func (s *Service) CreateUser(ctx context.Context, by Principal, u account.NewUser) (account.User, error) {
	if faults := slices.Concat(job.CheckName("name", u.Name), checkPassword("password", u.Password)); faults != nil {
		return account.User{}, faults
	}
	grants, err := s.grantFrom(ctx, by, ManageUsers, u.Grants)
	if err != nil {
		return account.User{}, err
	}
	hash, err := s.hashPassword(ctx, u.Password)
	if err != nil {
		return account.User{}, err
	}
	r := store.Record[user]{Meta: store.Meta{Key: userKey(u.Name)}}
	if r.Value, err = s.newUser(ctx); err != nil {
		return account.User{}, err
	}
	r.Value.Grants = grants
	r.Value.setPassword(hash)
	created, err := store.Create(ctx, s.store, &r)
	if err != nil {
		return account.User{}, err
	}
	if !created {
		return account.User{}, errUserExists.At("name", problem.Args{"user": u.Name})
	}
	return s.showUser(ctx, r)
}

// UpdateUser sets a user's grants or password. A new password ends their sessions and lifts a lock-out.
func (s *Service) UpdateUser(ctx context.Context, by Principal, name string, change account.UserChange) (account.User, error) {
	r, err := s.user(ctx, name)
	if err != nil {
		return account.User{}, err
	}
	grants, err := s.grantFrom(ctx, by, ManageUsers, change.Grants)
	if err != nil {
		return account.User{}, err
	}
	var hash []byte
	if change.Password != nil {
		if faults := checkPassword("password", *change.Password); faults != nil {
			return account.User{}, faults
		}
		if hash, err = s.hashPassword(ctx, *change.Password); err != nil {
			return account.User{}, err
		}
	}
	err = store.Change(ctx, s.store, &r, func(r *store.Record[user]) error {
		if !r.Exists() {
			return noUser(name)
		}
		if hash != nil {
			r.Value.setPassword(hash)
		}
		if change.Grants == nil {
			return nil
		}
		wasAdmin := r.Value.isAdmin()
		if r.Value.Grants = grants; wasAdmin && !r.Value.isAdmin() {
			return s.keepAnotherAdmin(ctx, name)
		}
		return nil
	})
	if err == nil && hash != nil {
		err = s.forgetAttempts(ctx, name)
	}
	if err != nil {
		return account.User{}, err
	}
	return s.showUser(ctx, r)
}

// DeleteUser deletes a user, which ends their sessions. The API keys that they made stay.
func (s *Service) DeleteUser(ctx context.Context, name string) error {
	for {
		r, err := s.user(ctx, name)
		if err == nil && r.Value.isAdmin() {
			err = s.keepAnotherAdmin(ctx, name)
		}
		if err != nil {
			return err
		}
		if err := s.store.Delete(ctx, r.Key, r.Version); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// keepAnotherAdmin refuses unless an administrator besides the leaving one exists. Call it between reading the
// leaver and the conditional write. It rewrites the one who stays, so that of two administrators removed at
// once, at least one loses that write and looks again.
func (s *Service) keepAnotherAdmin(ctx context.Context, leaving string) error {
	found := errors.New("found")
	err := store.Each(ctx, s.store, store.Range{Partition: userPartition, Limit: maxPage}, func(other store.Record[user]) error {
		if other.Key.Sort == leaving {
			return nil
		}
		err := store.Change(ctx, s.store, &other, func(r *store.Record[user]) error {
			if !r.Value.isAdmin() {
				return store.ErrUnchanged
			}
			return nil
		})
		if err == nil && other.Value.isAdmin() {
			return found
		}
		return err
	})
	switch {
	case errors.Is(err, found):
		return nil
	case err == nil:
		return errLastAdmin.At("name", problem.Args{"user": leaving})
	}
	return err
}
