package access

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Limits on passwords, in characters, and on guessing them.
const (
	MinPassword = 8
	MaxPassword = 256
	// MaxAttempts is how many wrong passwords one user name may be given within AttemptWindow.
	MaxAttempts   = 10
	AttemptWindow = 15 * time.Minute
)

var (
	errPassword = problem.Template{Code: "password.length", Message: "the password is blank, too short or too long", Fix: "use {min} to {max} characters"}
	errAttempts = problem.Template{Kind: problem.TooMany, Code: "sign_in.too_many", Message: "too many wrong passwords for this user", Fix: "try again in {seconds} seconds, or have an administrator set a new password"}
)

func checkPassword(field, password string) problem.List {
	if n := utf8.RuneCountInString(password); n < MinPassword || n > MaxPassword || strings.TrimSpace(password) == "" {
		return problem.List{errPassword.At(field, problem.Args{"min": strconv.Itoa(MinPassword), "max": strconv.Itoa(MaxPassword)})}
	}
	return nil
}

func mac(key, text string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(text))
	return h.Sum(nil)
}

// condense fits any password into bcrypt's 72 bytes. The key keeps leaked plain SHA-256 hashes from being tried.
func condense(password string) []byte {
	return base64.StdEncoding.AppendEncode(nil, mac("secondhand password", password))
}

func (s *Service) inTurn(ctx context.Context, slow func()) error {
	select {
	case s.hashing <- struct{}{}:
		defer func() { <-s.hashing }()
		slow()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Service) hashPassword(ctx context.Context, password string) (hash []byte, err error) {
	if err := s.inTurn(ctx, func() { hash, err = bcrypt.GenerateFromPassword(condense(password), s.cost) }); err != nil {
		return nil, err
	}
	return hash, err
}

// isPassword takes as long for an empty hash as for a real one, so that timing does not tell which users exist.
func (s *Service) isPassword(ctx context.Context, hash []byte, password string) (ok bool, err error) {
	if len(hash) == 0 {
		_, err := s.hashPassword(ctx, password)
		return false, err
	}
	hash, password = unwrap(hash, password)
	err = s.inTurn(ctx, func() { ok = bcrypt.CompareHashAndPassword(hash, condense(password)) == nil })
	return ok, err
}

func attemptsKey(name string) store.Key {
	return store.Key{Partition: "attempts#" + name, Sort: "attempts"}
}

// tryPassword returns the user and true if the password is theirs. The attempt is counted before the check,
// so that guesses sent at once cannot pass the limit. Unknown names are counted too, to look the same.
func (s *Service) tryPassword(ctx context.Context, name, password string) (u store.Record[user], ok bool, err error) {
	if !isName(name) {
		return u, false, nil
	}
	_, err = store.Update(ctx, s.store, attemptsKey(name), func(r *store.Record[int]) error {
		if !r.Exists() || r.Expired(now()) {
			r.Value, r.Expires = 0, now().Add(AttemptWindow)
		}
		if r.Value >= MaxAttempts {
			return errAttempts.At("", problem.Args{"seconds": strconv.Itoa(int(r.Expires.Sub(now()).Seconds()))})
		}
		r.Value++
		return nil
	})
	if err != nil {
		return u, false, err
	}
	if u, err = store.Get[user](ctx, s.store, userKey(name)); err != nil {
		return u, false, err
	}
	if ok, err = s.isPassword(ctx, u.Value.Hash, password); !ok {
		return u, false, err
	}
	return u, true, s.forgetAttempts(ctx, name)
}

func (s *Service) forgetAttempts(ctx context.Context, name string) error {
	return s.store.Delete(ctx, attemptsKey(name), store.Any)
}
