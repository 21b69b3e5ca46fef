package access

import (
	"bytes"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
)

func TestImportedPasswords(t *testing.T) {
	// The digests of "abc", from RFC 1321 and FIPS 180.
	for _, sum := range []string{"900150983CD24FB0D6963F7D28E17F72", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"} {
		f := setup(t)
		f.ok(errOf(f.ImportUser(ctx, f.root, "ann", OldDigest(sum), grants("default:operator"))))
		f.refused(errOf(f.SignIn(ctx, "ann", strings.ToLower(sum))), errSignIn)
		if r, _ := f.user(ctx, "ann"); bytes.Contains(bytes.ToLower(r.Value.Hash), []byte(strings.ToLower(sum))) {
			t.Errorf("the digest is stored as it came: %s", r.Value.Hash)
		}
		if created, err := f.ImportUser(ctx, f.root, "ann", "", nil); created || err != nil {
			t.Errorf("a second import: created %v, %v", created, err)
		}
		f.ok(f.ChangePassword(ctx, f.as(f.signIn("ann", "abc")), "abc", password))
		f.signIn("ann", password)
	}
}

func TestALockedUserWaitsForAPassword(t *testing.T) {
	f := setup(t)
	f.ok(errOf(f.ImportUser(ctx, f.root, "ann", "", nil)))
	f.refused(errOf(f.SignIn(ctx, "ann", "")), errSignIn)
	f.ok(errOf(f.UpdateUser(ctx, f.root, "ann", account.UserChange{Password: new(password)})))
	f.signIn("ann", password)
}

func TestGroupsWithGivenIDs(t *testing.T) {
	f := setup(t)
	f.ok(f.RaiseGroupIDs(ctx, 500))
	f.ok(f.RaiseGroupIDs(ctx, 20))
	for range 2 {
		f.ok(f.AddGroups(ctx, []account.Group{{ID: 7, Name: "pay"}}))
	}
	f.refused(f.AddGroups(ctx, []account.Group{{ID: 7, Name: "mail"}}), errGroupTaken)
	f.refused(f.AddGroups(ctx, []account.Group{{ID: 8, Name: "pay"}}), errGroupTaken)
	if g, _, err := f.CreateGroup(ctx, "next", ""); g.ID != 501 {
		t.Errorf("the next group is %v, %v; want id 501", g, err)
	}
	f.ok(f.DeleteGroup(ctx, "pay", func() error { return nil }))
	for id, want := range map[account.GroupID]bool{7: true, 8: false} {
		if got, err := f.GroupIDRetired(ctx, id); got != want {
			t.Errorf("retired(%d) = %v, %v", id, got, err)
		}
	}
}
