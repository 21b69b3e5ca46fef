// Package secret keeps each group's named secrets and its webhook signing key.
package secret

import (
	"context"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// MaxValue bounds a secret's value, in bytes.
const MaxValue = 8 << 10

const pageSize = 100

var (
	errNotFound = problem.Template{Kind: problem.NotFound, Code: "secret.not_found", Message: `group "{group}" has no secret named "{name}"`, Fix: "list the group's secrets to see their names"}
	errValue    = problem.Template{Code: "secret.value_invalid", Message: "a secret's value must be UTF-8 text and not empty", Fix: "give 1 to {limit} bytes, with binary data in base64"}
)

// Vault holds secrets in a table of their own. Other processes see a change within two seconds.
type Vault struct {
	store  store.Store
	values cache[string]
	keys   cache[keyring]
}

// New returns a vault on the "secrets" table.
func New(s store.Store) *Vault { return &Vault{store: s} }

// Info is all that is ever shown of a secret.
type Info struct {
	Name      string    `json:"name"`
	UpdatedAt time.Time `json:"updated_at"`
}

type entry struct {
	Value     string    `json:"value"`
	UpdatedAt time.Time `json:"updated_at"`
}

func partition(group string) string { return "secret#" + group }

func entryKey(group, name string) store.Key {
	return store.Key{Partition: partition(group), Sort: name}
}

func checkNames(group, name string) problem.List {
	return append(job.CheckName("group", group), job.CheckName("name", name)...)
}

// Set creates or replaces a secret.
func (v *Vault) Set(ctx context.Context, group, name, value string) error {
	faults := append(checkNames(group, name), job.CheckSize("value", value, MaxValue)...)
	if value == "" || !utf8.ValidString(value) {
		faults = append(faults, errValue.At("value", problem.Args{"limit": strconv.Itoa(MaxValue)}))
	}
	if len(faults) > 0 {
		return faults
	}
	key := entryKey(group, name)
	defer v.values.forget(key)
	return store.Save(ctx, v.store, &store.Record[entry]{
		Meta:  store.Meta{Key: key, Version: store.Any},
		Value: entry{Value: value, UpdatedAt: time.Now().UTC()},
	})
}

// Delete removes a secret. A missing one is a NotFound problem. Calls that still name it fail.
func (v *Vault) Delete(ctx context.Context, group, name string) error {
	if err := checkNames(group, name).Err(); err != nil {
		return err
	}
	if _, err := v.read(ctx, group, name); err != nil {
		return err
	}
	return v.remove(ctx, entryKey(group, name))
}

// List returns a group's secrets by name, without their values.
func (v *Vault) List(ctx context.Context, group string) ([]Info, error) {
	if err := job.CheckName("group", group).Err(); err != nil {
		return nil, err
	}
	infos := []Info{}
	err := store.Each(ctx, v.store, store.Range{Partition: partition(group), Limit: pageSize}, func(r store.Record[entry]) error {
		infos = append(infos, Info{Name: r.Key.Sort, UpdatedAt: r.Value.UpdatedAt})
		return nil
	})
	return infos, err
}

// DeleteGroup removes a group's secrets and signing keys. It is safe to repeat.
func (v *Vault) DeleteGroup(ctx context.Context, group string) error {
	infos, err := v.List(ctx, group)
	if err != nil {
		return err
	}
	for _, info := range infos {
		if err := v.remove(ctx, entryKey(group, info.Name)); err != nil {
			return err
		}
	}
	return v.remove(ctx, keyringKey(group))
}

func (v *Vault) remove(ctx context.Context, key store.Key) error {
	defer v.values.forget(key)
	defer v.keys.forget(key)
	if err := v.store.Delete(ctx, key, store.Any); err != nil {
		return fmt.Errorf("delete %v: %w", key, err)
	}
	return nil
}

func (v *Vault) read(ctx context.Context, group, name string) (string, error) {
	r, err := store.Get[entry](ctx, v.store, entryKey(group, name))
	if err == nil && !r.Exists() {
		err = errNotFound.At("", problem.Args{"group": group, "name": name})
	}
	return r.Value.Value, err
}

func (v *Vault) value(ctx context.Context, group, name string) (string, error) {
	return v.values.get(ctx, entryKey(group, name), func(ctx context.Context) (string, error) {
		return v.read(ctx, group, name)
	})
}
