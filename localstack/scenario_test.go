//go:build aws

package localstack

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	// patience is how long anything that needs no tick may take on a busy emulator.
	patience = 45 * time.Second
	// lead is the time that a job is given to be saved before its first fire.
	lead = 6 * time.Second
)

// scenario is one test of the deployed stack. It has a group of its own, so scenarios run side by side.
type scenario struct {
	*testing.T
	api   *client.Client
	group string
	// outputs are those of the scheduler's stack and of the example target's.
	outputs map[string]string
}

func newScenario(t *testing.T) *scenario {
	t.Helper()
	t.Parallel()
	return openScenario(t)
}

// openScenario is newScenario without t.Parallel.
func openScenario(t *testing.T) *scenario {
	t.Helper()
	s := &scenario{T: t, group: "test-" + strings.ToLower(rand.Text()), outputs: map[string]string{}}
	for _, path := range filepath.SplitList(setting(t, "SECONDHAND_TEST_OUTPUTS")) {
		text, err := os.ReadFile(path)
		check(t, err)
		var outputs []struct{ OutputKey, OutputValue string }
		check(t, json.Unmarshal(text, &outputs))
		for _, o := range outputs {
			s.outputs[o.OutputKey] = o.OutputValue
		}
	}
	s.api = s.connect(s.reveal("ShowApiKey"))
	_, err := s.api.CreateGroup(t.Context(), s.group, t.Name())
	check(t, err)
	return s
}

// connect returns a client for the stack's URL. The emulator routes by that host name, which need not resolve.
func (s *scenario) connect(token string) *client.Client {
	s.Helper()
	address := endpoint(s.T)
	transport := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address.Host)
	}}
	s.Cleanup(transport.CloseIdleConnections)
	host := s.outputs["Url"]
	if _, rest, hasScheme := strings.Cut(host, "://"); hasScheme {
		host = rest
	}
	api, err := client.New(client.Config{URL: "http://" + host, Token: token, HTTP: &http.Client{Transport: transport, Timeout: patience}})
	check(s.T, err)
	return api
}

// reveal reads the secret that the command in an output would print.
func (s *scenario) reveal(output string) string {
	s.Helper()
	words := strings.Fields(s.outputs[output])
	flag := slices.Index(words, "--secret-id")
	if flag < 0 {
		s.Fatalf("the output %s names no secret: %q", output, words)
	}
	out, err := secretsmanager.NewFromConfig(awsConfig(s.T)).GetSecretValue(s.Context(), &secretsmanager.GetSecretValueInput{SecretId: &words[flag+1]})
	check(s.T, err)
	return *out.SecretString
}

// everySecond fires n times, starting shortly.
func everySecond(n int) job.Timing {
	start := time.Now().Add(lead).Truncate(time.Second).UTC()
	return job.Timing{Schedule: "* * * * * ?", StartAt: start, EndAt: start.Add(time.Duration(n-1) * time.Second)}
}

// seconds lists the whole seconds from one time through another.
func seconds(from, through time.Time) []time.Time {
	var all []time.Time
	for at := from.Add(time.Second - 1).Truncate(time.Second); !at.After(through); at = at.Add(time.Second) {
		all = append(all, at)
	}
	return all
}

// save creates or replaces a job in the scenario's group.
func (s *scenario) save(d job.Definition) job.Job {
	s.Helper()
	d.Group = s.group
	saved, err := s.api.PutJob(s.Context(), d, 0)
	check(s.T, err)
	return saved.Job
}

// ended waits until a job has n runs, all of them ended, and returns them oldest first.
func (s *scenario) ended(j job.Job, n int) []job.Run {
	s.Helper()
	var runs []job.Run
	defer func() {
		if s.Failed() {
			s.Logf("runs of %s:\n%s", j.Name, describe(runs))
		}
	}()
	eventually(s.T, patience, fmt.Sprint(n, " ended runs"), func() bool {
		var err error
		runs, err = client.Collect(s.api.Runs(s.Context(), client.RunQuery{Group: j.Group, Job: j.Name, PageSize: 100}), 0)
		check(s.T, err)
		return len(runs) >= n && !slices.ContainsFunc(runs, func(r job.Run) bool { return !r.State.Final() })
	})
	if len(runs) != n {
		s.Fatalf("got %d runs, want %d", len(runs), n)
	}
	slices.Reverse(runs)
	return runs
}

// wantStates waits for a job's runs, compares their states, oldest first, and returns them.
func (s *scenario) wantStates(j job.Job, want ...job.State) []job.Run {
	s.Helper()
	runs := s.ended(j, len(want))
	if !slices.EqualFunc(runs, want, func(r job.Run, state job.State) bool { return r.State == state }) {
		s.Fatalf("want the states %v, got:\n%s", want, describe(runs))
	}
	return runs
}

func describe(runs []job.Run) string {
	var text strings.Builder
	for _, r := range runs {
		fmt.Fprintf(&text, "%s %s %s %s %+v\n", r.ID, r.State, r.Reason, r.Message, r.Attempts)
	}
	return text.String()
}

// report sums the group's daily reports since a time, so that a test can cross midnight.
func (s *scenario) report(since time.Time) (total job.Counts) {
	s.Helper()
	days, err := s.api.DailyReport(s.Context(), client.ReportQuery{Group: s.group, From: since, To: time.Now().Add(lead)})
	check(s.T, err)
	for _, day := range days {
		total = total.Plus(day.Counts)
	}
	return total
}
