package cli

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/embedded"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const (
	envURL      = "SECONDHAND_URL"
	envKey      = "SECONDHAND_API_KEY"
	envPassword = "SECONDHAND_ADMIN_PASSWORD"

	requestTimeout = 2 * time.Minute
)

var (
	errNoServer    = problem.Template{Code: "server.none", Message: "no server of yours is running on this machine", Fix: `start one with "secondhand serve", or set SECONDHAND_URL and SECONDHAND_API_KEY`}
	errManyServers = problem.Template{Code: "server.ambiguous", Message: "several servers are running on this machine", Fix: "choose one:"}
	errOneServer   = problem.Template{Code: "server.candidate", Message: "SECONDHAND_URL={url} has its data in {data}"}
	errNoKey       = problem.Template{Kind: problem.Unauthenticated, Code: "server.no_key", Message: "SECONDHAND_URL is not a server of yours that is running on this machine", Fix: "start it, or set SECONDHAND_API_KEY to one of its keys"}
	errUnreachable = problem.Template{Code: "server.unreachable", Message: "no answer from {url}: {cause}", Fix: "check that the server is running, and SECONDHAND_URL"}
)

// connect returns a client for the server that the environment names, or else for the one on this machine.
func (a *app) connect() (*client.Client, error) { return a.connectWith(a.Getenv(envKey)) }

func (a *app) connectWith(key string) (*client.Client, error) {
	address := strings.TrimSpace(a.Getenv(envURL))
	if address != "" && key != "" {
		return remote(address, key)
	}
	notes := a.notes()
	if address != "" {
		notes = slices.DeleteFunc(notes, func(n note) bool { return !n.answersAt(address) })
	}
	switch {
	case len(notes) == 0 && address != "":
		_, err := remote(address, "")
		return nil, cmp.Or[error](err, errNoKey.At("", nil))
	case len(notes) == 0 && key != "":
		return remote("http://"+embedded.DefaultListen, key)
	case len(notes) == 0:
		return nil, errNoServer.At("", nil)
	case slices.ContainsFunc(notes, func(n note) bool { return n.Data != notes[0].Data }):
		return nil, ambiguous(notes)
	}
	return local(notes[0], key)
}

func remote(address, key string) (*client.Client, error) {
	c, err := client.New(client.Config{URL: address, Token: key})
	for _, p := range problem.All(err) {
		p.Field = envURL
	}
	return c, err
}

// local goes to the note's own URL, past any proxy, so that its key can reach nothing else.
func local(n note, key string) (c *client.Client, err error) {
	if key = cmp.Or(key, n.Key); key == "" {
		if key, err = embedded.ReadKey(n.Data); err != nil {
			return nil, err
		}
	}
	return client.New(client.Config{URL: n.URL, Token: key, HTTP: &http.Client{Transport: &http.Transport{}, Timeout: requestTimeout}})
}

func ambiguous(notes []note) error {
	slices.SortFunc(notes, func(a, b note) int { return cmp.Compare(a.URL, b.URL) })
	faults := problem.List{errManyServers.At("", nil)}
	for _, n := range notes {
		faults = append(faults, errOneServer.At("", problem.Args{"url": n.URL, "data": n.Data}))
	}
	return faults
}

func explainConnection(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		server, _, _ := strings.Cut(failure.URL, "/v1/")
		return errUnreachable.At("", problem.Args{"url": server, "cause": failure.Err.Error()})
	}
	return err
}
