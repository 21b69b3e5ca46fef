package secret

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Grace is how long a replaced signing key goes on signing beside the new one.
const Grace = 24 * time.Hour

// maxRetired bounds the signature header however often a key is rotated.
const maxRetired = 4

type keyring struct {
	Key []byte `json:"key"`
	// Retired is newest first.
	Retired []retiredKey `json:"retired,omitempty"`
}

type retiredKey struct {
	Key   []byte    `json:"key"`
	Until time.Time `json:"until"`
}

func keyringKey(group string) store.Key {
	return store.Key{Partition: "signing#" + group, Sort: "keys"}
}

func newKey() []byte {
	key := make([]byte, 32)
	rand.Read(key)
	return key
}

func keyText(key []byte) string { return "whsec_" + base64.StdEncoding.EncodeToString(key) }

// SigningKey returns the group's Standard Webhooks key, and creates it on first use.
func (v *Vault) SigningKey(ctx context.Context, group string) (string, error) {
	ring, err := v.keyring(ctx, group)
	if err != nil {
		return "", err
	}
	return keyText(ring.Key), nil
}

// RotateSigningKey returns a new key for the group. The old one also signs until Grace has passed.
func (v *Vault) RotateSigningKey(ctx context.Context, group string) (string, error) {
	if err := job.CheckName("group", group).Err(); err != nil {
		return "", err
	}
	defer v.keys.forget(keyringKey(group))
	key := newKey()
	_, err := store.Update(ctx, v.store, keyringKey(group), func(r *store.Record[keyring]) error {
		ring := &r.Value
		if bytes.Equal(ring.Key, key) {
			return store.ErrUnchanged
		}
		if r.Exists() {
			ring.Retired = slices.Insert(ring.Retired, 0, retiredKey{Key: ring.Key, Until: time.Now().Add(Grace)})
		}
		ring.Key, ring.Retired = key, ring.Retired[:min(len(ring.Retired), maxRetired)]
		return nil
	})
	if err != nil {
		return "", err
	}
	return keyText(key), nil
}

// Sign adds the Standard Webhooks headers for a message. Give every retry of a message the same id.
// It writes to the table only if the group has no key yet.
func (v *Vault) Sign(ctx context.Context, group string, header http.Header, id string, body []byte) error {
	ring, err := v.keys.get(ctx, keyringKey(group), func(ctx context.Context) (keyring, error) { return v.keyring(ctx, group) })
	if err != nil {
		return err
	}
	now := time.Now()
	timestamp := strconv.FormatInt(now.Unix(), 10)
	sign := func(key []byte) string {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	signatures := []string{sign(ring.Key)}
	for _, old := range ring.Retired {
		if now.Before(old.Until) {
			signatures = append(signatures, sign(old.Key))
		}
	}
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	header.Set("Webhook-Signature", strings.Join(signatures, " "))
	return nil
}

func (v *Vault) keyring(ctx context.Context, group string) (keyring, error) {
	if err := job.CheckName("group", group).Err(); err != nil {
		return keyring{}, err
	}
	r, err := store.Update(ctx, v.store, keyringKey(group), func(r *store.Record[keyring]) error {
		if r.Exists() {
			return store.ErrUnchanged
		}
		r.Value.Key = newKey()
		return nil
	})
	return r.Value, err
}
