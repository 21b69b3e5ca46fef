package embedded

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns a server, a client with its root key, and a way to stop it early.
func start(t *testing.T, cfg Config) (*Server, *client.Client, func()) {
	t.Helper()
	cfg.Listen = "127.0.0.1:0"
	s, err := Start(t.Context(), cfg)
	check(t, err)
	stop := sync.OnceFunc(func() { check(t, s.Shutdown(context.Background())) })
	t.Cleanup(stop)
	key := cfg.Root.APIKey
	if key == "" {
		key, err = ReadKey(s.Data)
		check(t, err)
	}
	c, err := client.New(client.Config{URL: s.URL(), Token: key})
	check(t, err)
	return s, c, stop
}

func TestStartsThatRaceShareOnePrivateSetOfSecrets(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	roots := make([]Config, 16)
	var wg sync.WaitGroup
	for i := range roots {
		wg.Go(func() {
			if err := loadSecrets(data, &roots[i]); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, root := range roots {
		if root.Root != roots[0].Root || root.XXLToken != roots[0].XXLToken {
			t.Fatal("two starts got different secrets")
		}
	}
	_, c, _ := start(t, Config{Data: data})
	_, err := c.SignIn(t.Context(), access.AdminUser, roots[0].Root.AdminPassword)
	check(t, err)
	for _, name := range []string{KeyFile, PasswordFile, TokenFile, DatabaseFile} {
		if info, err := os.Stat(filepath.Join(data, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s is %v, %v; want mode 0600", name, info, err)
		}
	}
}

func TestGivenSecretsAreUsedAndNotWritten(t *testing.T) {
	t.Parallel()
	s, c, _ := start(t, Config{Data: filepath.Join(t.TempDir(), "new"), Root: access.Root{APIKey: "key", AdminPassword: "password"}})
	_, err := c.Me(t.Context())
	check(t, err)
	_, err = c.SignIn(t.Context(), access.AdminUser, "password")
	check(t, err)
	for _, name := range []string{KeyFile, PasswordFile} {
		if _, err := os.Stat(filepath.Join(s.Data, name)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v, want no file", name, err)
		}
	}
	if info, err := os.Stat(s.Data); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is %v, %v; want mode 0700", info, err)
	}
}

func TestATakenPortLeavesNoFolder(t *testing.T) {
	t.Parallel()
	s, _, _ := start(t, Config{Data: t.TempDir()})
	data := filepath.Join(t.TempDir(), "new")
	if _, err := Start(t.Context(), Config{Data: data, Listen: s.Addr.String()}); !errListen.Matches(err) {
		t.Errorf("got %v, want %s", err, errListen.Code)
	}
	if _, err := os.Stat(data); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want no folder", err)
	}
}

func TestExampleJobsAreMadeOnceAndOutliveTheirPort(t *testing.T) {
	t.Parallel()
	data, deleted := t.TempDir(), job.Ref{Name: "demo-flaky"}
	_, c, stop := start(t, Config{Data: data, Demo: true})
	check(t, c.DeleteJob(t.Context(), deleted))
	stop()
	for _, demo := range []bool{true, false} {
		calls := make(chan CallReport, 100)
		_, c, stop := start(t, Config{Data: data, Demo: demo, OnCall: func(call CallReport) { calls <- call }})
		if _, err := c.Job(t.Context(), deleted); err == nil {
			t.Error("a deleted example came back")
		}
		_, err := c.RunNow(t.Context(), job.Ref{Name: "demo-report"}, client.RunOptions{})
		check(t, err)
		select {
		case call := <-calls:
			if !call.OK {
				t.Errorf("with demo=%v: %+v", demo, call)
			}
		case <-time.After(20 * time.Second):
			t.Fatal("no call was made")
		}
		stop()
	}
}

func TestPurgeTakesAsManyPassesAsItNeeds(t *testing.T) {
	t.Parallel()
	s, _, _ := start(t, Config{Data: t.TempDir()})
	table, err := s.db.Table("main")
	check(t, err)
	var wg sync.WaitGroup
	for i := range 1201 {
		item := store.Item{Meta: store.Meta{Key: store.Key{Partition: "old", Sort: time.Duration(i).String()}, Version: store.NewVersion(), Expires: time.Now().Add(-time.Hour)}}
		if i == 0 {
			item.Expires = time.Now().Add(time.Hour)
		}
		wg.Go(func() {
			if err := table.Put(t.Context(), item, store.Any); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	check(t, s.purge(t.Context()))
	if left, err := table.Range(t.Context(), store.Range{Partition: "old", Limit: 2000}); len(left) != 1 {
		t.Errorf("%d items are left (%v), want only the one that has not expired", len(left), err)
	}
}

func TestAWSIsConfiguredOnlyWhenAllowed(t *testing.T) {
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_PROFILE": "broken", "AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	start(t, Config{Data: t.TempDir()})

	t.Setenv("AWS_PROFILE", "")
	cfg := Config{Data: t.TempDir(), Listen: "127.0.0.1:0", Functions: []string{"report-*"}}
	if _, err := Start(t.Context(), cfg); !errNoRegion.Matches(err) {
		t.Errorf("got %v, want %s", err, errNoRegion.Code)
	}
	t.Setenv("AWS_REGION", "eu-west-1")
	_, c, _ := start(t, cfg)
	for function, allowed := range map[string]bool{"report-daily": true, "other": false} {
		_, err := c.CreateJob(t.Context(), job.Definition{Name: function, Target: job.Target{Lambda: &job.Lambda{Function: function}}})
		if (err == nil) != allowed {
			t.Errorf("%s: got %v, want allowed=%v", function, err, allowed)
		}
	}
}
