package embedded

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// demoURL stands for the receiver in this process. A stored port would go stale at a restart,
// and fires that were already planned would then call whoever has it. The name never resolves (RFC 6761).
const demoURL = "http://demo.invalid/"

// demoFile marks a data folder that has had the example jobs, so that deleted ones stay deleted.
const demoFile = "demo"

func demoJobs() []job.Definition {
	example := func(name, schedule, zone, path, description string) job.Definition {
		return job.Definition{Name: name, Description: description, Timing: job.Timing{Schedule: schedule, Zone: zone}, Target: job.Target{HTTP: &job.HTTP{URL: demoURL + path}}}
	}
	return []job.Definition{
		example("demo-heartbeat", "*/2 * * * * ?", "", "hello", "A Quartz cron, with seconds."),
		example("demo-sync", "@every 5s", "", "slow", "A fixed rate, with a call that takes a moment."),
		example("demo-flaky", "*/15 * * * * ?", "", "flaky", "Fails at first, and succeeds when it is retried."),
		example("demo-report", "30 8 * * MON-FRI", "Europe/Zurich", "hello", "A Unix cron, in a time zone."),
	}
}

func (s *Server) hasDemo() bool {
	_, err := os.Stat(filepath.Join(s.Data, demoFile))
	return err == nil
}

func (s *Server) addDemo(ctx context.Context) error {
	for _, d := range demoJobs() {
		_, err := s.engine.Save(ctx, d, engine.SaveOptions{CreateOnly: true})
		// A user's own job of that name stays.
		if faults := problem.All(err); err != nil && (faults == nil || faults[0].Kind != problem.Conflict) {
			return err
		}
	}
	return os.WriteFile(filepath.Join(s.Data, demoFile), nil, 0o600)
}

// demoReceiver answers the example jobs, and sends their calls to itself. It has a port of its own, which stays open during a drain.
type demoReceiver struct {
	engine.Targets
	url    string
	server *http.Server
}

func (s *Server) startDemoReceiver() (*demoReceiver, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the example receiver: %w", err)
	}
	d := &demoReceiver{url: "http://" + listener.Addr().String() + "/", server: s.httpServer(http.HandlerFunc(answerDemo))}
	go func() { _ = d.server.Serve(listener) }() // a fault here shows as failed runs
	return d, nil
}

func (d *demoReceiver) Call(ctx context.Context, call job.Call) job.Outcome {
	if call.Job.HTTP != nil && strings.HasPrefix(call.Job.HTTP.URL, demoURL) {
		def, request := *call.Job, *call.Job.HTTP
		request.URL = d.url + strings.TrimPrefix(request.URL, demoURL)
		def.HTTP, call.Job = &request, &def
	}
	return d.Targets.Call(ctx, call)
}

func answerDemo(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/flaky" && r.Header.Get("Secondhand-Attempt") == "1":
		http.Error(w, "this example fails its first attempt on purpose", http.StatusServiceUnavailable)
		return
	case r.URL.Path == "/slow":
		time.Sleep(200 * time.Millisecond)
	}
	fmt.Fprint(w, "hello from the example receiver")
}
