package access

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var errGroupTaken = problem.Template{Kind: problem.Conflict, Code: "group.taken", Message: `the name or the id of the group "{group}" was taken meanwhile`, Fix: "try again"}

// retiredKey marks the id of a deleted group, which old grants may still hold.
func retiredKey(id account.GroupID) store.Key {
	return store.Key{Partition: "retired-groups", Sort: strconv.Itoa(int(id))}
}

// GroupIDRetired reports whether a deleted group had the id.
func (s *Service) GroupIDRetired(ctx context.Context, id account.GroupID) (bool, error) {
	item, err := s.store.Get(ctx, retiredKey(id))
	return item.Exists(), err
}

// RaiseGroupIDs makes new groups get ids above floor.
func (s *Service) RaiseGroupIDs(ctx context.Context, floor account.GroupID) error {
	_, err := store.Update(ctx, s.store, store.Key{Partition: "counter", Sort: groupCounter}, func(r *store.Record[int64]) error {
		if r.Value >= int64(floor) {
			return store.ErrUnchanged
		}
		r.Value = int64(floor)
		return nil
	})
	return err
}

// NewGroupID reserves an id for AddGroups.
func (s *Service) NewGroupID(ctx context.Context) (account.GroupID, error) {
	id, err := store.Next(ctx, s.store, groupCounter, 1)
	return account.GroupID(id), err
}

// AddGroups creates all the groups or none, with the ids given. Each id is from NewGroupID, or else is not
// retired and lies under the floor of RaiseGroupIDs. A repeat changes nothing.
func (s *Service) AddGroups(ctx context.Context, groups []account.Group) error {
	for _, g := range groups {
		if faults := slices.Concat(job.CheckName("name", g.Name), job.CheckSize("title", g.Title, MaxTitle), job.CheckCount("id", int(g.ID), 1, int(DefaultGroupID)-1)); faults != nil {
			return faults
		}
	}
	return s.changeDirectory(ctx, func(d *directory) error {
		before := len(d.Groups)
		for _, g := range groups {
			at, exists := d.find(g.Name)
			switch {
			case exists && d.Groups[at].ID == g.ID:
			case exists || slices.ContainsFunc(d.Groups, func(other group) bool { return other.ID == g.ID }):
				return errGroupTaken.At("name", problem.Args{"group": g.Name})
			case len(d.Groups) >= MaxGroups:
				return errGroupLimit.At("", problem.Args{"limit": strconv.Itoa(MaxGroups)})
			default:
				d.Groups = slices.Insert(d.Groups, at, group(g))
			}
		}
		if len(d.Groups) == before {
			return store.ErrUnchanged
		}
		return nil
	})
}

// oldHash is an unsalted hash of another system. It is stored as its prefix and the slow hash of its hex digits.
type oldHash struct {
	prefix string
	of     func(password string) string
}

var oldHashes = []oldHash{
	{"md5:", func(password string) string { sum := md5.Sum([]byte(password)); return hex.EncodeToString(sum[:]) }},
	{"sha256:", func(password string) string { return hex.EncodeToString(digest(password)) }},
}

// unwrap returns the slow hash within a stored one, and the text to compare with it.
func unwrap(hash []byte, password string) ([]byte, string) {
	for _, old := range oldHashes {
		if slow, ok := bytes.CutPrefix(hash, []byte(old.prefix)); ok {
			return slow, old.of(password)
		}
	}
	return hash, password
}

// OldDigest is the unsalted MD5 or SHA-256 of a password, in hex.
type OldDigest string

func (d OldDigest) kind() (oldHash, bool) {
	if _, err := hex.DecodeString(string(d)); err == nil {
		for _, old := range oldHashes {
			if len(d) == len(old.of("")) {
				return old, true
			}
		}
	}
	return oldHash{}, false
}

// Valid reports whether d has the form of either hash.
func (d OldDigest) Valid() bool {
	_, ok := d.kind()
	return ok
}

// Matches reports whether d is the digest of password.
func (d OldDigest) Matches(password string) bool {
	old, ok := d.kind()
	return ok && strings.EqualFold(string(d), old.of(password))
}

// ImportUser creates a user who keeps the password behind a digest. With none that is valid the user is locked:
// no password fits until an administrator sets one. A name that is taken is left alone, with created false.
func (s *Service) ImportUser(ctx context.Context, by Principal, name string, password OldDigest, asked []account.Grant) (created bool, err error) {
	if faults := job.CheckName("name", name); faults != nil {
		return false, faults
	}
	grants, err := s.grantFrom(ctx, by, ManageUsers, asked)
	if err != nil {
		return false, err
	}
	var hash []byte
	if old, ok := password.kind(); ok {
		if hash, err = s.hashPassword(ctx, strings.ToLower(string(password))); err != nil {
			return false, err
		}
		hash = append([]byte(old.prefix), hash...)
	}
	r := store.Record[user]{Meta: store.Meta{Key: userKey(name)}}
	if r.Value, err = s.newUser(ctx); err != nil {
		return false, err
	}
	r.Value.Grants = grants
	r.Value.setPassword(hash)
	return store.Create(ctx, s.store, &r)
}
