package cli

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// completionWait is how long a key press may hang the shell.
const completionWait = 2 * time.Second

// completeFrom offers the names in one of the server's lists. After a fault it offers what it has.
func completeFrom[T any](a *app, list func(ctx context.Context, c *client.Client, typed string) iter.Seq2[T, error], name func(item T, typed string) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		c, err := a.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
		defer cancel()
		for item, err := range list(ctx, c, typed) {
			if err == nil && strings.HasPrefix(name(item, typed), typed) {
				names = append(names, escape(name(item, typed)))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) completeJobs() cobra.CompletionFunc {
	return completeFrom(a, func(ctx context.Context, c *client.Client, typed string) iter.Seq2[job.Job, error] {
		group, _, qualified := strings.Cut(typed, "/")
		if !qualified {
			group = a.group
		}
		return c.Jobs(ctx, client.JobQuery{Group: group, PageSize: maxPage})
	}, func(j job.Job, typed string) string {
		switch {
		case strings.Contains(typed, "/"):
			return j.Ref().String()
		case a.group != "":
			return j.Name
		}
		return label(j.Group, j.Name)
	})
}

func (a *app) completeGroups() cobra.CompletionFunc {
	return completeFrom(a, func(ctx context.Context, c *client.Client, _ string) iter.Seq2[account.Group, error] {
		return c.Groups(ctx)
	}, func(g account.Group, _ string) string { return g.Name })
}

// completing has the commands offer complete for their one argument.
func completing(complete cobra.CompletionFunc, commands ...*cobra.Command) []*cobra.Command {
	for _, cmd := range commands {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return complete(cmd, args, typed)
		}
	}
	return commands
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	must(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func choices(words string) cobra.CompletionFunc {
	return cobra.FixedCompletions(strings.Fields(words), cobra.ShellCompDirectiveNoFileComp)
}

// grouped gives cmd, and the commands below it, the flag --group.
func (a *app) grouped(cmd *cobra.Command, usage string) *cobra.Command {
	cmd.PersistentFlags().StringVarP(&a.group, "group", "g", "", usage)
	completeFlag(cmd, "group", a.completeGroups())
	return cmd
}

// must is for cobra's errors about a flag that was never declared.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
