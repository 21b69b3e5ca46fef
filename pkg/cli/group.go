package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func (a *app) groupCommand() *cobra.Command {
	var title string
	save := func(did string, call func(*client.Client, context.Context, string, string) (account.Group, error)) func(context.Context, string) error {
		return a.online(func(ctx context.Context, c *client.Client, name string) error {
			g, err := call(c, ctx, name, title)
			if err != nil {
				return err
			}
			return a.say(g, "%s group %s", did, g.Name)
		})
	}
	create := a.verb("create NAME", "Create a group", save("created", (*client.Client).CreateGroup), `group create billing --title "Billing and invoices"`)
	edit := a.verb("edit NAME", "Change a group's title", save("updated", (*client.Client).SetGroupTitle), "group edit billing --title Invoices")
	create.Flags().StringVar(&title, "title", "", "a name for people")
	edit.Flags().StringVar(&title, "title", "", "a name for people")
	must(edit.MarkFlagRequired("title"))
	return noun("group", "Manage groups, which own jobs and secrets", append(
		completing(a.completeGroups(), edit, a.executorsCommand(), a.workersCommand(), a.verb("delete NAME", "Delete a group that has no jobs, with its secrets", a.deleting("group", (*client.Client).DeleteGroup), "group delete billing")),
		create, a.verb("list", "List groups", a.online(a.listGroups), "group list"))...)
}

// deleting is the action of a delete verb.
func (a *app) deleting(kind string, call func(*client.Client, context.Context, string) error) func(context.Context, string) error {
	return a.online(func(ctx context.Context, c *client.Client, name string) error {
		// The client would take an empty group for the default one.
		if name == "" {
			return job.CheckName(kind, name)
		}
		if err := call(c, ctx, name); err != nil {
			return err
		}
		return a.sayDeleted(kind, name)
	})
}

func (a *app) listGroups(ctx context.Context, c *client.Client, _ string) error {
	groups, err := client.Collect(c.Groups(ctx), 0)
	if err != nil {
		return err
	}
	return table(a, groups, "No groups. Add one with: secondhand group create NAME", "GROUP ID TITLE", func(g account.Group) []string {
		return []string{g.Name, fmt.Sprint(g.ID), g.Title}
	})
}

func (a *app) secretCommand() *cobra.Command {
	set := a.verb("set NAME", "Store a secret, read from standard input or a hidden prompt", a.onJob(a.setSecret), "secret set api-token < token.txt", "secret set billing/api-token")
	set.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give only NAME, not %d arguments; the value is read from standard input or a hidden prompt", len(args))
		}
		return nil
	}
	cmd := noun("secret", "Manage the secrets that jobs use as ${secret:NAME}", set,
		a.verb("list", "List the names of a group's secrets", a.online(a.listSecrets), "secret list"),
		a.verb("delete NAME", "Delete a secret", a.onJob(a.deleteSecret), "secret delete api-token"))
	return a.grouped(cmd, "the secret's group")
}

func (a *app) setSecret(ctx context.Context, c *client.Client, ref job.Ref) error {
	secret, err := a.readHidden("secret")
	if err != nil {
		return err
	}
	if err := c.SetSecret(ctx, ref.Group, ref.Name, secret); err != nil {
		return err
	}
	return a.say(wire.Secret{Name: ref.Name}, "stored secret %s; jobs of the group %s can use ${secret:%[1]s}", ref.Name, ref.Group)
}

func (a *app) deleteSecret(ctx context.Context, c *client.Client, ref job.Ref) error {
	if err := c.DeleteSecret(ctx, ref.Group, ref.Name); err != nil {
		return err
	}
	return a.sayDeleted("secret", label(ref.Group, ref.Name))
}

func (a *app) listSecrets(ctx context.Context, c *client.Client, _ string) error {
	secrets, err := client.Collect(c.Secrets(ctx, a.group), 0)
	if err != nil {
		return err
	}
	return table(a, secrets, "No secrets. Add one with: secondhand secret set NAME", "SECRET", func(s wire.Secret) []string { return []string{s.Name} })
}

func (a *app) signingKeyCommand() *cobra.Command {
	printing := func(call func(*client.Client, context.Context, string) (wire.SigningKey, error)) func(context.Context, string) error {
		return a.online(func(ctx context.Context, c *client.Client, _ string) error {
			key, err := call(c, ctx, a.group)
			if err != nil {
				return err
			}
			return a.say(key, "%s", key.Key)
		})
	}
	return a.grouped(noun("signing-key", "Show or replace the key that signs a group's HTTP calls",
		a.verb("get", "Print the key that receivers verify calls with", printing((*client.Client).SigningKey), "signing-key get --group billing"),
		a.verb("rotate", "Make a new key and print it", printing((*client.Client).RotateSigningKey), "signing-key rotate"),
	), "the key's group")
}
