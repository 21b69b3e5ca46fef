package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// AdminUser is the user that Bootstrap makes.
const AdminUser = "admin"

var errBlank = problem.Template{Code: "credential.blank", Message: "it must not be blank", Fix: "give it a value, or unset it to use a generated one"}

// Root holds the credentials that the deployer supplies.
type Root struct {
	// APIKey has the role admin on all groups, in this process only. Space around it is ignored.
	APIKey string
	// AdminPassword becomes the password of AdminUser at first start, and whenever it differs from the last one supplied.
	AdminPassword string
}

// GenerateRoot returns random credentials, for the caller to keep.
func GenerateRoot() Root {
	return Root{APIKey: "shr_" + rand.Text(), AdminPassword: rand.Text()}
}

var suppliedKey = store.Key{Partition: "bootstrap", Sort: "password"}

// supplied remembers the last AdminPassword.
type supplied struct {
	Hash []byte `cbor:"hash"`
	// Seal recognises it without the slow hash. Its key is the root key, which is not in the table,
	// so a copy of the table does not make guessing any quicker.
	Seal []byte `cbor:"seal"`
}

// Bootstrap installs the deployer's credentials; call it at each start. While they stay the same it is one read,
// and leaves AdminUser as users have changed it, even deleted. A new password restores AdminUser in full.
func (s *Service) Bootstrap(ctx context.Context, root Root) error {
	root.APIKey = strings.TrimSpace(root.APIKey)
	var faults problem.List
	if root.APIKey == "" {
		faults = append(faults, errBlank.At("SECONDHAND_API_KEY", nil))
	}
	if strings.TrimSpace(root.AdminPassword) == "" {
		faults = append(faults, errBlank.At("SECONDHAND_ADMIN_PASSWORD", nil))
	}
	if faults != nil {
		return faults
	}
	seal := mac(root.APIKey, root.AdminPassword)
	_, err := store.Update(ctx, s.store, suppliedKey, func(r *store.Record[supplied]) (err error) {
		if hmac.Equal(r.Value.Seal, seal) {
			return store.ErrUnchanged
		}
		r.Value.Seal = seal
		if r.Exists() {
			// Perhaps only the root key has changed.
			if same, err := s.isPassword(ctx, r.Value.Hash, root.AdminPassword); same || err != nil {
				return err
			}
		}
		r.Value.Hash, err = s.restoreAdmin(ctx, root.AdminPassword)
		return err
	})
	if err == nil {
		s.root.Store(new(digest(root.APIKey)))
	}
	return err
}

// restoreAdmin makes AdminUser an administrator with this password, and returns its hash.
func (s *Service) restoreAdmin(ctx context.Context, password string) ([]byte, error) {
	hash, err := s.hashPassword(ctx, password)
	if err != nil {
		return nil, err
	}
	_, err = store.Update(ctx, s.store, userKey(AdminUser), func(r *store.Record[user]) (err error) {
		same := false
		if r.Exists() {
			// Another process may have just done this, and its sessions should stand.
			same, err = s.isPassword(ctx, r.Value.Hash, password)
		} else {
			r.Value, err = s.newUser(ctx)
		}
		if !same {
			r.Value.setPassword(hash)
		}
		r.Value.Grants = []grant{fullAccess}
		return err
	})
	if err != nil {
		return nil, err
	}
	return hash, s.forgetAttempts(ctx, AdminUser)
}
