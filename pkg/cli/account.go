package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// grantFlag declares --grant, which is required.
func grantFlag(cmd *cobra.Command, grants *[]account.Grant) *cobra.Command {
	cmd.Flags().Func("grant", "GROUP:`ROLE`, or a role alone for all groups: viewer, operator, admin or worker; repeat for more", func(text string) error {
		group, role, found := strings.Cut(text, ":")
		if !found {
			group, role = account.AllGroups, text
		}
		*grants = append(*grants, account.Grant{Group: group, Role: account.Role(role)})
		return job.CheckChoice("", account.Role(role), account.Viewer, account.Operator, account.Admin, account.Worker).Err()
	})
	must(cmd.MarkFlagRequired("grant"))
	return cmd
}

func describeGrants(grants []account.Grant) string {
	words := make([]string, len(grants))
	for i, g := range grants {
		words[i] = g.Group + ":" + string(g.Role)
	}
	return cmp.Or(strings.Join(words, " "), "-")
}

func (a *app) keyCommand() *cobra.Command {
	var key account.NewKey
	var life time.Duration
	create := a.verb("create NAME", "Make an API key and print it, once", a.online(func(ctx context.Context, c *client.Client, name string) error {
		if key.Name = name; life != 0 {
			key.ExpiresAt = time.Now().Add(life)
		}
		issued, err := c.CreateKey(ctx, key)
		if err != nil {
			return err
		}
		a.notef("created key %s; copy it now, since it is never shown again", issued.ID)
		return a.say(issued, "%s", issued.Token)
	}), "key create deploy --grant billing:operator --expires 90d")
	create.Flags().Var(value[time.Duration]{&life, "duration", parseSpan}, "expires", "how long it works, such as 12h or 90d (default for ever)")
	return noun("key", "Manage API keys", grantFlag(create, &key.Grants),
		a.verb("list", "List API keys", a.online(a.listKeys), "key list"),
		a.verb("delete ID", "Revoke an API key", a.deleting("key", (*client.Client).DeleteKey), "key delete ID"))
}

func (a *app) listKeys(ctx context.Context, c *client.Client, _ string) error {
	keys, err := client.Collect(c.Keys(ctx), 0)
	if err != nil {
		return err
	}
	return table(a, keys, "No keys. Make one with: secondhand key create NAME --grant ROLE", "ID NAME GRANTS EXPIRES USED", func(k account.Key) []string {
		return []string{k.ID, k.Name, describeGrants(k.Grants), cmp.Or(a.when(k.ExpiresAt, secondLayout), "never"), cmp.Or(a.when(k.LastUsedAt, secondLayout), "never")}
	})
}

func (a *app) userCommand() *cobra.Command {
	var grants []account.Grant
	create := a.verb("create NAME", "Create a user, with a password from standard input or a hidden prompt", a.online(func(ctx context.Context, c *client.Client, name string) error {
		password, err := a.readHidden("password")
		if err != nil {
			return err
		}
		u, err := c.CreateUser(ctx, account.NewUser{Name: name, Password: password, Grants: grants})
		if err != nil {
			return err
		}
		return a.say(u, "created user %s with %s", u.Name, describeGrants(u.Grants))
	}), "user create oncall --grant viewer --grant billing:operator")
	edit := a.verb("edit NAME", "Replace a user's grants", a.online(func(ctx context.Context, c *client.Client, name string) error {
		u, err := c.UpdateUser(ctx, name, account.UserChange{Grants: grants})
		if err != nil {
			return err
		}
		return a.say(u, "user %s now has %s", u.Name, describeGrants(u.Grants))
	}), "user edit oncall --grant admin")
	return noun("user", "Manage users", grantFlag(create, &grants), grantFlag(edit, &grants),
		a.verb("password NAME", "Set a user's password, from standard input or a hidden prompt", a.online(a.setPassword), "user password admin"),
		a.verb("list", "List users", a.online(a.listUsers), "user list"),
		a.verb("delete NAME", "Delete a user and end their sessions", a.deleting("user", (*client.Client).DeleteUser), "user delete oncall"))
}

func (a *app) setPassword(ctx context.Context, c *client.Client, name string) error {
	password, err := a.readHidden("new password")
	if err != nil {
		return err
	}
	u, err := c.UpdateUser(ctx, name, account.UserChange{Password: &password})
	if err != nil {
		return err
	}
	return a.say(u, "set the password of %s, and ended their sessions", u.Name)
}

func (a *app) listUsers(ctx context.Context, c *client.Client, _ string) error {
	users, err := client.Collect(c.Users(ctx), 0)
	if err != nil {
		return err
	}
	return table(a, users, "No users. Add one with: secondhand user create NAME --grant ROLE", "USER GRANTS CREATED", func(u account.User) []string {
		return []string{u.Name, describeGrants(u.Grants), a.when(u.CreatedAt, secondLayout)}
	})
}
