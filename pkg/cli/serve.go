package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/embedded"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const (
	// drainTime is how long a stop waits for running calls and requests.
	drainTime = 30 * time.Second
	// minRetention keeps a run for as long as its idempotency key must find it.
	minRetention = 24 * time.Hour

	envXXLToken = "SECONDHAND_XXL_TOKEN" //nolint:gosec // The variable's name.
)

var errRetention = problem.Template{Code: "serve.retention", Message: "{value} is too short", Fix: "keep runs for at least 1d"}

func (a *app) serveCommand() *cobra.Command {
	var cfg embedded.Config
	cmd := a.verb("serve", "Run the scheduler in this process, on SQLite", func(ctx context.Context, _ string) error {
		return a.serve(ctx, cfg)
	}, "serve --demo", "serve --data /var/lib/secondhand --listen 127.0.0.1:9090 --retention 90d")
	cmd.Long = cmd.Short + `.

The first start writes a root API key, the password of the user admin and the token for
XXL-JOB executors into the data folder. SECONDHAND_API_KEY, SECONDHAND_ADMIN_PASSWORD and
SECONDHAND_XXL_TOKEN replace them.

SIGTERM or Ctrl-C waits up to 30 seconds for running calls; a second one cuts that short.`
	flags := cmd.Flags()
	flags.StringVar(&cfg.Data, "data", embedded.DefaultData, "`folder` for the database and the generated secrets")
	flags.StringVar(&cfg.Listen, "listen", embedded.DefaultListen, "`HOST:PORT` for the API")
	flags.BoolVar(&cfg.Demo, "demo", false, "add example jobs, and print a line for each call")
	flags.Var(value[time.Duration]{&cfg.Retention, "duration", parseRetention}, "retention", "how long ended runs are kept (default 30d)")
	flags.StringSliceVar(&cfg.Functions, "allow-function", nil, "`name` or ARN of a Lambda function that jobs may invoke; may end in *; repeat for more")
	flags.StringSliceVar(&cfg.Queues, "allow-queue", nil, "`name` or ARN of an SQS queue that jobs may send to; may end in *; repeat for more")
	flags.StringSliceVar(&cfg.Topics, "allow-topic", nil, "`ARN` of an SNS topic that alert channels may publish to; repeat for more")
	flags.StringVar(&cfg.PublicURL, "public-url", "", "`URL` at which others reach the API, for links in alerts and async callbacks (default the listen address)")
	flags.StringVar(&cfg.XXLZone, "xxl-zone", "", "IANA time `zone` of the XXL-JOB admin routes (default this machine's)")
	must(cmd.MarkFlagDirname("data"))
	return cmd
}

func parseRetention(text string) (time.Duration, error) {
	span, err := parseSpan(text)
	if err == nil && span < minRetention {
		err = errRetention.At("", problem.Args{"value": text})
	}
	return span, err
}

func (a *app) serve(ctx context.Context, cfg embedded.Config) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)

	cfg.Root = access.Root{APIKey: a.Getenv(envKey), AdminPassword: a.Getenv(envPassword)}
	cfg.XXLToken = a.Getenv(envXXLToken)
	cfg.Version, cfg.Log = version(), slog.New(slog.NewTextHandler(a.Stderr, nil))
	// Lines about calls come one at a time, and only after the addresses.
	var printing sync.Mutex
	printing.Lock()
	if cfg.Demo {
		cfg.OnCall = func(call embedded.CallReport) {
			printing.Lock()
			defer printing.Unlock()
			a.printCall(call)
		}
	}
	server, err := embedded.Start(ctx, cfg)
	if err != nil {
		return err
	}
	removeNote, noteErr := a.leaveNote(note{URL: server.URL(), Listen: server.Addr, Data: server.Data, Key: cfg.Root.APIKey})
	if noteErr != nil {
		cfg.Log.Warn("commands will need SECONDHAND_URL and SECONDHAND_API_KEY to find this server", "cause", noteErr)
	}
	a.announce(server, cfg)
	printing.Unlock()

	select {
	case <-signals:
	case <-ctx.Done():
	case err = <-server.Failed():
	}
	// The note goes before the port is freed for another program to take.
	if noteErr == nil {
		removeNote()
	}
	a.notef("Stopping. Running calls have %s to finish; a second signal interrupts them.", drainTime)
	return errors.Join(err, drain(server, signals))
}

func drain(server *embedded.Server, signals <-chan os.Signal) error {
	ctx, cutShort := context.WithTimeout(context.Background(), drainTime)
	defer cutShort()
	go func() {
		select {
		case <-signals:
			cutShort()
		case <-ctx.Done():
		}
	}()
	return server.Shutdown(ctx)
}

// announce says where things are. Output that cannot be written is no reason to stop serving.
func (a *app) announce(server *embedded.Server, cfg embedded.Config) {
	source := func(given, variable, file string) string {
		if given != "" {
			return "$" + variable
		}
		return filepath.Join(server.Data, file)
	}
	_ = a.show(map[string]string{"url": server.URL(), "listen": server.Addr.String(), "data": server.Data}, func(p *page) {
		p.linef("Secondhand is ready at %s", server.URL())
		p.field("  Sign in", fmt.Sprintf("as %s, with the password in %s", access.AdminUser, source(cfg.Root.AdminPassword, envPassword, embedded.PasswordFile)))
		p.field("  API", server.URL()+"/openapi.json")
		p.field("  API key", "in "+source(cfg.Root.APIKey, envKey, embedded.KeyFile))
		p.field("  XXL-JOB", cmp.Or(server.XXLZone, "no")+" time zone, executor token in "+source(cfg.XXLToken, envXXLToken, embedded.TokenFile))
		p.field("  Data", server.Data)
		p.field("  Try", "secondhand job list")
	})
	if server.XXLZone == "" {
		cfg.Log.Warn("this machine's time zone has no name, so the XXL-JOB admin routes are off; give one with --xxl-zone")
	}
	if !server.Addr.Addr().IsLoopback() {
		cfg.Log.Warn("other machines can reach the API over plain HTTP; put a TLS proxy in front of it", "listen", server.Addr)
	}
}

func (a *app) printCall(call embedded.CallReport) {
	result := "ok"
	if !call.OK {
		result = "failed: " + call.Error
	}
	timing := between(call.PlannedAt, call.StartedAt) + " late"
	if call.Attempt > 1 {
		timing = fmt.Sprint("attempt ", call.Attempt)
	}
	_ = a.say(call, "%s  fired %-16s %-10s %s", a.when(call.StartedAt, "15:04:05.000"), label(call.Group, call.Job), timing, result)
}
