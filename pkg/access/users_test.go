package access

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
)

func TestWhatEndsASession(t *testing.T) {
	for name, end := range map[string]func(*fixture, Principal) error{
		"signing out":       func(f *fixture, p Principal) error { return f.SignOut(ctx, p) },
		"changing password": func(f *fixture, p Principal) error { return f.ChangePassword(ctx, p, password, "another one") },
		"an administrator's reset": func(f *fixture, _ Principal) error {
			return errOf(f.UpdateUser(ctx, f.root, "ann", account.UserChange{Password: new(password)}))
		},
		"removal, even if the name returns": func(f *fixture, _ Principal) error {
			defer f.addUser("ann", "*:viewer")
			return f.DeleteUser(ctx, "ann")
		},
		"a week": func(*fixture, Principal) error { time.Sleep(SessionLife); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := setup(t)
				f.addUser("ann", "*:viewer")
				token := f.signIn("ann", password)
				f.ok(end(f, f.as(token)))
				f.dead(token)
			})
		})
	}
}

func TestNewGrantsReachALiveSession(t *testing.T) {
	f := setup(t)
	f.addUser("ann", "default:operator")
	token := f.signIn("ann", password)
	f.ok(errOf(f.UpdateUser(ctx, f.root, "ann", account.UserChange{Grants: grants("default:viewer")})))
	if p := f.as(token); p.Can(RunJobs, "default") || !p.Can(View, "default") {
		t.Errorf("grants = %v", p.Grants)
	}
}

func TestPasswords(t *testing.T) {
	f := setup(t)
	for _, bad := range []string{"", "short", "         ", strings.Repeat("x", MaxPassword+1)} {
		f.refused(errOf(f.CreateUser(ctx, f.root, account.NewUser{Name: "ann", Password: bad})), errPassword)
	}
	long := strings.Repeat("密", 100)
	f.ok(errOf(f.CreateUser(ctx, f.root, account.NewUser{Name: "ann", Password: long + "a"})))
	f.refused(errOf(f.SignIn(ctx, "ann", long+"b")), errSignIn)
	p := f.as(f.signIn("ann", long+"a"))
	f.refused(f.ChangePassword(ctx, p, "not this one", password), errWrongPassword)
	f.refused(f.ChangePassword(ctx, f.root, long+"a", password), errNotSession)
	f.refused(errOf(f.CreateUser(ctx, f.root, account.NewUser{Name: "ann", Password: password})), errUserExists)
}

func TestSignInLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setup(t)
		f.addUser("ann")
		processes := []*fixture{f, f.restart(testRoot)}
		guess := func(name string) {
			var checked atomic.Int32
			var wg sync.WaitGroup
			for i := range 3 * MaxAttempts {
				wg.Go(func() {
					if errSignIn.Matches(errOf(processes[i%2].SignIn(ctx, name, "guess"))) {
						checked.Add(1)
					}
				})
			}
			wg.Wait()
			if checked.Load() != MaxAttempts {
				t.Errorf("%d guesses at %s were checked, want %d", checked.Load(), name, MaxAttempts)
			}
			f.refused(errOf(f.SignIn(ctx, name, password)), errAttempts)
		}
		guess("nobody")
		guess("ann")
		time.Sleep(AttemptWindow)
		for range MaxAttempts + 1 {
			f.signIn("ann", password)
		}
		guess("ann")
		f.ok(errOf(f.UpdateUser(ctx, f.root, "ann", account.UserChange{Password: new("a fresh start")})))
		f.signIn("ann", "a fresh start")
	})
}

func TestTheLastAdministratorStays(t *testing.T) {
	for name, remove := range map[string]func(f *fixture, user string) error{
		"deleted": func(f *fixture, user string) error { return f.DeleteUser(ctx, user) },
		"demoted": func(f *fixture, user string) error {
			return errOf(f.UpdateUser(ctx, f.root, user, account.UserChange{Grants: grants("default:admin")}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setup(t)
			f.addUser("bob", "default:admin", "*:operator")
			f.refused(remove(f, AdminUser), errLastAdmin)

			// Each of two removals sees the other administrator still there.
			f.addUser("ann", "*:admin")
			f.table.race(userKey(AdminUser), func() { f.ok(remove(f, "ann")) })
			f.refused(remove(f, AdminUser), errLastAdmin)
		})
	}
}

func TestUsersPage(t *testing.T) {
	f := setup(t)
	for _, name := range []string{"cy", "ann", "bob"} {
		f.addUser(name)
	}
	first, err := f.Users(ctx, "", 2)
	f.ok(err)
	last, err := f.Users(ctx, first.Next, 2)
	f.ok(err)
	var names []string
	for _, u := range slices.Concat(first.Items, last.Items) {
		names = append(names, u.Name)
	}
	if !slices.Equal(names, []string{"admin", "ann", "bob", "cy"}) || last.Next != "" {
		t.Errorf("users = %v, then cursor %q", names, last.Next)
	}
	f.refused(errOf(f.Users(ctx, "\x00", 2)), errCursor)
}
