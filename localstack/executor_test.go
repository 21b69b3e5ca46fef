//go:build aws

package localstack

import (
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/peers/rig"
)

// front returns a loopback URL for the stack, since an executor could not resolve the stack's own.
func (s *scenario) front() string {
	emulator, host := endpoint(s.T), s.outputs["Url"]
	if _, rest, hasScheme := strings.Cut(host, "://"); hasScheme {
		host = rest
	}
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(emulator)
		r.Out.Host = host
	}})
	s.Cleanup(proxy.Close)
	return proxy.URL
}

func TestRealExecutor(t *testing.T) {
	s := newScenario(t)
	admin := rig.SignIn(t, s.front()+"/xxl-job-admin", s.reveal("ShowAdminPassword"), s.reveal("ShowXxlToken"))
	group := admin.AddGroup(t, s.group+"-xxl")
	executor := rig.Pyxxl.Start(t, admin, group.App)
	group.AwaitMembers(t, executor)

	j := group.AddJob(t, nil)
	j.Trigger()
	run := j.AwaitRuns(rig.Succeeded)[0]
	if run.HandleMsg != rig.SuccessMessage || run.ExecutorAddress != executor.Address {
		t.Errorf("got %+v, want the handler's result from %s", run, executor.Address)
	}
	j.Follow(run).WantOnce(rig.FirstLine, rig.LastLine)

	j.Hold()
	j.Trigger()
	j.Await(3)
	j.Kill(j.AwaitRuns(rig.Succeeded, rig.Running)[1])
	j.Want(executor.Did("start"), executor.Did("done"), executor.Did("start"), executor.Did("stopped"))
	j.AwaitRuns(rig.Succeeded, rig.Failed)

	executor.Stop(t)
	group.WantLeft(t, executor)
}
