package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Expiry is how long a registration lasts. Executors repeat theirs every 30 seconds or sooner.
const Expiry = 90 * time.Second

// A member is one registration, under its app and address. Each has its own item, so that a beat is one small write.
type member = store.Record[beat]

type beat struct {
	At time.Time `json:"at"`
}

func (b beat) live(now time.Time) bool { return now.Sub(b.At) < Expiry }

func memberKey(app, address string) store.Key {
	return store.Key{Partition: "fleet/app/" + app, Sort: address}
}

// Register adds an executor, or renews it. The address is kept as it is, since sorting and hashing use it.
func (f *Service) Register(ctx context.Context, app, address string) error {
	if err := slices.Concat(checkApp("app", app), f.checkAddress("address", address)).Err(); err != nil {
		return err
	}
	now := f.cfg.Now()
	m, err := store.Get[beat](ctx, f.cfg.Store, memberKey(app, address))
	if err != nil {
		return err
	}
	if !m.Value.live(now) {
		defer f.members.forget(app)
		if err := f.makeRoom(ctx, app, now); err != nil {
			return err
		}
	}
	m.Version, m.Value.At, m.Expires = store.Any, now, now.Add(2*Expiry).Truncate(time.Second)
	return store.Save(ctx, f.cfg.Store, &m)
}

// makeRoom deletes dead members, which the store may keep for days, and refuses a newcomer to a full app.
func (f *Service) makeRoom(ctx context.Context, app string, now time.Time) error {
	const maxDeletes = 8
	members, err := f.readMembers(ctx, app)
	if err != nil {
		return err
	}
	dead := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.Value.live(now) })
	if len(members)-len(dead) >= MaxExecutors {
		return errTooMany.At("address", limit(MaxExecutors))
	}
	for _, m := range dead[:min(len(dead), maxDeletes)] {
		if err := f.cfg.Store.Delete(ctx, m.Key, m.Version); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}

// Deregister removes an executor. One that is not there is no error.
func (f *Service) Deregister(ctx context.Context, app, address string) error {
	if err := slices.Concat(checkApp("app", app), f.checkAddress("address", address)).Err(); err != nil {
		return err
	}
	defer f.members.forget(app)
	return f.cfg.Store.Delete(ctx, memberKey(app, address), store.Any)
}

// readMembers leaves room for newcomers that raced past the limit together.
func (f *Service) readMembers(ctx context.Context, app string) ([]member, error) {
	return store.List[beat](ctx, f.cfg.Store, store.Range{Partition: memberKey(app, "").Partition, Limit: 2 * MaxExecutors})
}

// registered returns an app's live addresses, sorted.
func (f *Service) registered(ctx context.Context, app string) ([]string, error) {
	now := f.cfg.Now()
	members, err := f.members.get(ctx, app, now, f.readMembers)
	addresses := make([]string, 0, len(members))
	for _, m := range members {
		if m.Value.live(now) && len(addresses) < MaxExecutors {
			addresses = append(addresses, m.Key.Sort)
		}
	}
	return addresses, err
}
