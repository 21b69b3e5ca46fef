package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const envToken = "SECONDHAND_ATTEMPT_TOKEN"

var errNoToken = problem.Template{Code: "attempt.no_token", Message: envToken + " is not set", Fix: "set it to the Secondhand-Token that came with the call"}

func (a *app) attemptCommand() *cobra.Command {
	cmd := noun("attempt", "Report on work that an async job's target accepted",
		a.verb("heartbeat", "Say that the work goes on; this fails once it should stop", a.asAttempt("the attempt goes on", (*client.Client).Heartbeat), "attempt heartbeat"),
		a.resultCommand("succeed", "End the attempt as a success", true, `attempt succeed --result '{"rows":120}'`),
		a.resultCommand("fail", "End the attempt as a failure", false, `attempt fail --error "no such table" --permanent`))
	cmd.Long = cmd.Short + ".\n\nThese commands take the call's token from " + envToken + ", and need no API key."
	return cmd
}

func (a *app) resultCommand(use, short string, ok bool, example string) *cobra.Command {
	report := job.Report{OK: ok}
	cmd := a.verb(use, short, a.asAttempt("the result is recorded", func(c *client.Client, ctx context.Context, token string) error {
		return c.Complete(ctx, token, report)
	}), example)
	cmd.Flags().Var(value[string]{&report.Result, "text", parseText[string]}, "result", "for the log, and for the jobs that follow this one")
	if !ok {
		cmd.Flags().Var(value[string]{&report.Error, "text", parseText[string]}, "error", "what went wrong")
		cmd.Flags().BoolVar(&report.Permanent, "permanent", false, "do not retry")
	}
	return cmd
}

// asAttempt gives an action the attempt's token, and a connection that rests on no other.
func (a *app) asAttempt(done string, send func(*client.Client, context.Context, string) error) func(context.Context, string) error {
	return func(ctx context.Context, _ string) error {
		token := a.Getenv(envToken)
		if token == "" {
			return errNoToken.At("", nil)
		}
		c, err := a.connectWith(token)
		if err != nil {
			return err
		}
		if err := send(c, ctx, token); err != nil {
			return explainConnection(err)
		}
		return a.say(struct{}{}, "%s", done)
	}
}
