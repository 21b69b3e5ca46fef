package access

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

func TestNobodyGrantsMoreThanTheyHold(t *testing.T) {
	f := setup(t, "a", "b")
	by := f.as(f.addKey("a:admin", "b:operator").Token)
	for spec, want := range map[string]problem.Template{
		"b:viewer":         errForbidden,
		"a:admin b:admin":  errForbidden,
		"missing:viewer":   errForbidden,
		"*:viewer":         errForbiddenAll,
		"a:viewer a:admin": errGrantTwice,
		"a:owner":          {Code: "value.unknown"},
		"":                 errNoGrants,
	} {
		f.refused(errOf(f.CreateKey(ctx, by, account.NewKey{Name: "k", Grants: grants(strings.Fields(spec)...)})), want)
	}
	f.ok(errOf(f.CreateKey(ctx, by, account.NewKey{Name: "k", Grants: grants("a:admin")})))
	f.refused(errOf(f.CreateKey(ctx, f.root, account.NewKey{Name: "k", Grants: grants("missing:viewer")})), errUnknownGroup)
	f.refused(errOf(f.UpdateUser(ctx, by, AdminUser, account.UserChange{Grants: grants("a:viewer")})), errForbiddenAll)
}

func TestAnAdminManagesOnlyKeysWithinTheirGroups(t *testing.T) {
	f := setup(t, "a", "b")
	own, wider := f.addKey("a:admin"), f.addKey("a:viewer", "b:viewer")
	by := f.as(own.Token)
	if page, err := f.Keys(ctx, by, "", 0); err != nil || len(page.Items) != 1 || page.Items[0].ID != own.ID {
		t.Errorf("keys = %v, %v", page, err)
	}
	f.refused(f.DeleteKey(ctx, by, wider.ID), errNoKey)
	f.as(wider.Token)
	f.ok(f.DeleteKey(ctx, by, own.ID))
	f.dead(own.Token)
}

func TestWrongTokens(t *testing.T) {
	f := setup(t)
	k := f.addKey("*:admin")
	for _, token := range []string{k.Token + "x", keyPrefix + k.ID, keyPrefix, keyPrefix + "\x00_x", keyPrefix + strings.Repeat("a", 2000), sessionPrefix, "root"} {
		f.dead(token)
	}
	f.refused(errOf(f.Authenticate(ctx, "")), errNoToken)
}

func TestKeyExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setup(t)
		create := func(by Principal, expires time.Time) (account.IssuedKey, error) {
			return f.CreateKey(ctx, by, account.NewKey{Name: "k", Grants: grants("default:admin"), ExpiresAt: expires})
		}
		f.refused(errOf(create(f.root, time.Now())), errKeyExpired)
		parent, err := create(f.root, time.Now().Add(time.Hour))
		f.ok(err)
		f.refused(errOf(create(f.as(parent.Token), time.Now().Add(2*time.Hour))), errKeyOutlives)
		child, err := create(f.as(parent.Token), time.Time{})
		f.ok(err)

		time.Sleep(time.Hour - time.Second)
		f.as(parent.Token)
		f.as(child.Token)
		time.Sleep(time.Second)
		f.dead(parent.Token)
		f.dead(child.Token)
	})
}

func TestLastUseIsWrittenOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setup(t)
		token, start, writes := f.addKey("*:viewer").Token, time.Now(), len(f.table.written)
		for range 150 {
			f.as(token)
			time.Sleep(time.Second)
		}
		page, err := f.Keys(ctx, f.root, "", 0)
		f.ok(err)
		if n, last := len(f.table.written)-writes, page.Items[0].LastUsedAt.Sub(start); n != 3 || last != 2*time.Minute {
			t.Errorf("%d writes, the last at %v", n, last)
		}
	})
}

func TestNotingAUseDoesNotUndoARevocation(t *testing.T) {
	f := setup(t)
	k := f.addKey("*:viewer")
	f.table.race(keyKey(k.ID), func() { f.ok(f.DeleteKey(ctx, f.root, k.ID)) })
	f.as(k.Token)
	f.dead(k.Token)
}
