package xxlimport

import (
	"context"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// shippedPassword is the one that XXL-JOB's administrator starts with.
const shippedPassword = "123456"

// Users brings each user once. It never changes an account, nor brings back one that was deleted here.
func (im Importer) Users(ctx context.Context, by access.Principal, in wire.ImportUsers) (wire.Imported, error) {
	if err := checkIDs("users", in.Users, func(u wire.ImportUser) int32 { return u.ID }); err != nil {
		return wire.Imported{}, err
	}
	all := make([]*outcome, len(in.Users))
	for i, u := range in.Users {
		all[i] = &outcome{subject: "user " + u.Name, item: wire.ImportedItem{SourceID: u.ID, Name: u.Name, Change: job.Created}}
		if err := im.user(ctx, by, u, all[i], in.DryRun); err != nil {
			return wire.Imported{}, err
		}
	}
	return results(all), nil
}

func (im Importer) user(ctx context.Context, by access.Principal, u wire.ImportUser, o *outcome, dryRun bool) error {
	if faults := job.CheckName("name", u.Name); len(faults) > 0 {
		o.skipf("not_imported", "%s", faults[0].Message)
		return nil
	}
	// The link holds a digest of the grants, and nothing of the password.
	link, err := store.Get[string](ctx, im.Store, im.key("users", u.ID))
	if err != nil {
		return err
	}
	if link.Exists() {
		if o.item.Change = job.Unchanged; link.Value != digest(u.Grants) {
			o.skipf("user_changed", "its role or groups have changed in XXL-JOB; change them here too")
		}
		return nil
	}
	if _, err := im.Access.User(ctx, u.Name); err == nil {
		o.skipf("user_exists", "the account of that name here is left as it is")
		return nil
	} else if !isMissing(err) {
		return err
	}
	password := access.OldDigest(u.Digest)
	if password.Matches(shippedPassword) {
		password = ""
		o.notef("user_locked", "it has XXL-JOB's shipped password; an administrator must set another")
	} else if !password.Valid() {
		o.notef("user_locked", "its password is neither MD5 nor SHA-256; an administrator must set one")
	}
	if dryRun {
		return nil
	}
	if _, err := im.Access.ImportUser(ctx, by, u.Name, password, u.Grants); err != nil {
		return err
	}
	link.Value = digest(u.Grants)
	return store.Save(ctx, im.Store, &link)
}
