// Package cli is the secondhand command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Env is the world outside the command. Every field is required.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	// Zone is where the reader is.
	Zone *time.Location
}

// Exit codes.
const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

// app is one invocation.
type app struct {
	Env
	json  bool
	group string
	// started is set once the command line has been accepted.
	started bool
}

// Run runs the command line, which leaves out the program's name, and returns the exit code.
func Run(ctx context.Context, args []string, env Env) int {
	a := &app{Env: env}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	a.report(err)
	if a.started {
		return exitFailed
	}
	if !a.json {
		fmt.Fprintf(a.Stderr, "See: %s --help\n", cmd.CommandPath())
	}
	return exitUsage
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "secondhand",
		Short: "A job scheduler that fires on the second",
		Long: `Secondhand is a job scheduler that fires on the second.

Commands find a server that you started on this machine by themselves.
For any other, set SECONDHAND_URL and SECONDHAND_API_KEY.`,
		Example: `  secondhand serve --demo
  secondhand job apply -f jobs.yaml
  secondhand run list --state failed`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(nameFlag)
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, in the API's shape")
	root.AddCommand(a.serveCommand(), a.jobCommand(), a.runCommand(), a.attemptCommand(), a.reportCommand(), a.scheduleCommand(),
		a.groupCommand(), a.channelCommand(), a.incidentCommand(), a.secretCommand(), a.signingKeyCommand(), a.keyCommand(), a.userCommand(), a.crowdCommand(), a.importCommand(), a.shellWorkerCommand(), a.versionCommand())
	return root
}

// nameFlag makes a flag the field of the problems with its value.
func nameFlag(_ *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		_ = problem.All(err).Under("--" + invalid.GetFlag().Name)
	}
	return err
}

// noun gathers verbs. Left to cobra, a misspelt verb would print the help and succeed.
func noun(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, SuggestionsMinimumDistance: 2}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
		}
		return fmt.Errorf("unknown command %q", args[0])
	}
	for _, v := range verbs {
		example, _, _ := strings.Cut(v.Example, "\n")
		cmd.Example = strings.TrimPrefix(cmd.Example+"\n"+example, "\n")
	}
	cmd.AddCommand(verbs...)
	return cmd
}

// verb makes a command that takes one argument if use names one. Each example follows "secondhand".
func (a *app) verb(use, short string, run func(ctx context.Context, arg string) error, examples ...string) *cobra.Command {
	_, param, _ := strings.Cut(use, " ")
	return &cobra.Command{
		Use:               use,
		Short:             short,
		Example:           "  secondhand " + strings.Join(examples, "\n  secondhand "),
		ValidArgsFunction: cobra.NoFileCompletions,
		// Extra arguments are not repeated back: one may be a secret.
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case param == "" && len(args) > 0:
				return errors.New("this command takes only flags")
			case param != "" && len(args) == 0:
				return fmt.Errorf("%s is missing", param)
			case len(args) > 1:
				return fmt.Errorf("this command takes one %s and got %d arguments; put quotes around anything with a space or a *", param, len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			a.started = true
			return run(cmd.Context(), strings.Join(args, ""))
		},
	}
}

// online gives an action its connection.
func (a *app) online(run func(ctx context.Context, c *client.Client, arg string) error) func(context.Context, string) error {
	return func(ctx context.Context, arg string) error {
		c, err := a.connect()
		if err != nil {
			return err
		}
		return explainConnection(run(ctx, c, arg))
	}
}

func (a *app) versionCommand() *cobra.Command {
	return a.verb("version", "Print the version", func(context.Context, string) error {
		return a.show(map[string]string{"version": version()}, func(p *page) { p.row("secondhand " + version()) })
	}, "version")
}

// version is the tag or commit that the Go toolchain stamped on the binary.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
