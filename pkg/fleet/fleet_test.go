package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
)

const yes = `{"code":200}`

// rig is an installation: any number of processes on one store and one clock.
type rig struct {
	*testing.T
	store.Store
	reads atomic.Int64
	now   time.Time
}

func newRig(t *testing.T) *rig {
	return &rig{T: t, Store: memory.NewStore(), now: time.Now()}
}

func (r *rig) Get(ctx context.Context, key store.Key) (store.Item, error) {
	r.reads.Add(1)
	return r.Store.Get(ctx, key)
}

func (r *rig) Range(ctx context.Context, span store.Range) ([]store.Item, error) {
	r.reads.Add(1)
	return r.Store.Range(ctx, span)
}

func (r *rig) process() *Service {
	client := outbound.New(outbound.Options{AllowLoopback: true})
	return New(Config{Store: r, Client: client, Link: link.Direct{Client: client, Token: "token"}, Retention: time.Hour, Now: func() time.Time { return r.now }})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func equal[T any](r *rig, what string, got, want T) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) list(addresses ...string) {
	r.check(r.process().SetSettings(r.Context(), job.DefaultGroup, Settings{Addresses: addresses}))
}

func (r *rig) addresses(f *Service, group string) string {
	addresses, err := f.Addresses(r.Context(), group)
	r.check(err)
	return strings.Join(addresses, " ")
}

// Answers that are not a body.
const (
	silent   = "silent"
	dropping = "dropping"
	missing  = "missing"
	closed   = "closed"
)

// executor starts one whose answers a function gives.
func (r *rig) executor(answer func(verb string, body map[string]any) string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var body map[string]any
		decoder := json.NewDecoder(req.Body)
		decoder.UseNumber()
		if err := decoder.Decode(&body); err != nil || req.Header.Get(link.TokenHeader) != "token" || req.Method != http.MethodPost {
			r.Errorf("bad request %v: %v", req, err)
		}
		switch text := answer(req.RequestURI[1:], body); text {
		case silent:
			<-req.Context().Done()
		case dropping:
			panic(http.ErrAbortHandler)
		case missing:
			http.NotFound(w, req)
		default:
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, text)
		}
	}))
	r.Cleanup(server.Close)
	return server.URL + "/"
}

func (r *rig) always(text string) string {
	if text == closed {
		server := httptest.NewServer(nil)
		server.Close()
		return server.URL
	}
	return r.executor(func(string, map[string]any) string { return text })
}

func callOf(route job.Route) job.Call {
	d := job.Definition{Name: "j", Target: job.Target{Executor: &job.Executor{Handler: "h", Params: "p", Route: route}}}.WithDefaults()
	return job.Call{Job: &d, JobID: 7, Attempt: 1, AttemptID: 1 << 52, PlannedAt: time.UnixMilli(1800000000000)}
}

// briefly is a context for calls that meet a silent executor.
func (r *rig) briefly() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	r.Cleanup(cancel)
	return ctx
}

// call uses a new process, which remembers nothing.
func (r *rig) call(call job.Call) job.Outcome {
	return r.process().Call(r.Context(), target.Request{Call: call})
}

func TestJoiningAndLeavingReachOtherProcesses(t *testing.T) {
	r := newRig(t)
	api, worker := r.process(), r.process()
	r.check(api.SetSettings(t.Context(), "other", Settings{App: "app"}))
	equal(r, "at first", r.addresses(worker, "app"), "")
	for _, address := range []string{"http://10.0.0.2:9999/", "http://10.0.0.10:9999"} {
		r.check(api.Register(t.Context(), "app", address))
	}
	r.now = r.now.Add(time.Second)
	for _, group := range []string{"app", "other"} {
		equal(r, group, r.addresses(worker, group), "http://10.0.0.10:9999 http://10.0.0.2:9999/")
	}
	r.now = r.now.Add(88 * time.Second)
	r.check(api.Register(t.Context(), "app", "http://10.0.0.2:9999/"))
	equal(r, "after 89 s", r.addresses(worker, "app"), "http://10.0.0.10:9999 http://10.0.0.2:9999/")
	r.now = r.now.Add(time.Second)
	equal(r, "after 90 s", r.addresses(worker, "app"), "http://10.0.0.2:9999/")
	for range 2 {
		r.check(api.Deregister(t.Context(), "app", "http://10.0.0.2:9999/"))
	}
	r.now = r.now.Add(time.Second)
	equal(r, "after leaving", r.addresses(worker, "app"), "")
}

func TestABurstSharesItsReads(t *testing.T) {
	r := newRig(t)
	f := r.process()
	var wg sync.WaitGroup
	for range 1000 {
		wg.Go(func() { r.addresses(f, "app") })
	}
	wg.Wait()
	equal(r, "reads", r.reads.Load(), 2)
}

func TestAFullAppTakesNewcomersOnlyWhenOthersDie(t *testing.T) {
	r := newRig(t)
	f := r.process()
	for i := range MaxExecutors {
		m := member{Meta: store.Meta{Key: memberKey("app", fmt.Sprint("http://10.0.0.1:", i+1))}, Value: beat{At: r.now}}
		r.check(store.Save(t.Context(), r, &m))
	}
	r.check(f.Register(t.Context(), "app", "http://10.0.0.1:1"))
	equal(r, "refused", errTooMany.Matches(f.Register(t.Context(), "app", "http://new")), true)
	r.now = r.now.Add(Expiry)
	r.check(f.Register(t.Context(), "app", "http://new"))
	equal(r, "addresses", r.addresses(f, "app"), "http://new")
}

// Nothing here is dialled.
func TestBadAddressesAreRefused(t *testing.T) {
	r := newRig(t)
	f := r.process()
	for _, address := range []string{"", "10.0.0.1:9999", "ftp://host", "http://", "http://u:p@host", "http://host/?a", "http://host/#", "http://host/\n", "http://169.254.0.7/", "http://h/" + strings.Repeat("a", MaxName)} {
		if problem.All(f.Register(t.Context(), "app", address)) == nil || problem.All(f.SetSettings(t.Context(), "g", Settings{Addresses: []string{address}})) == nil {
			t.Errorf("%q was taken", address)
		}
	}
	equal(r, "a blank app", errApp.Matches(f.Register(t.Context(), " ", "http://host")), true)
	equal(r, "a repeat", errRepeated.Matches(f.SetSettings(t.Context(), "g", Settings{Addresses: []string{"http://a", "http://a"}})), true)
}

func TestRunHasExactlyTheProtocolsFields(t *testing.T) {
	r := newRig(t)
	bodies := make(chan string, 1)
	r.list(r.executor(func(verb string, body map[string]any) string {
		bodies <- fmt.Sprint(verb, " ", body)
		return yes
	}))
	call := callOf(job.RouteFirst)
	call.Job.Executor.Timeout, call.Params = job.Duration(1500*time.Millisecond), new("own")
	call.Job.Executor.Glue = &job.Glue{Type: "shell", Source: "true", Remark: "first"}
	equal(r, "outcome", r.call(call).Dispatch, "route first among 1; accepted")
	version := codeVersion("GLUE_SHELL", "true")
	equal(r, "body", <-bodies, fmt.Sprint("run map[broadcastIndex:0 broadcastTotal:1 executorBlockStrategy:DISCARD_LATER executorHandler:h executorParams:own ",
		"executorTimeout:2 glueSource:true glueType:GLUE_SHELL glueUpdatetime:", version, " jobId:7 logDateTime:1800000000000 logId:4503599627370496]"))
	equal(r, "other code has the version", version == codeVersion("GLUE_SHELL", "false") || version == codeVersion("GLUE_PHP", "true"), false)
}

func TestBlockStrategy(t *testing.T) {
	for _, test := range []struct {
		name            string
		overlap         job.Overlap
		attempt, shards int
		want            string
	}{
		{"allow", job.OverlapAllow, 1, 0, "SERIAL_EXECUTION"},
		{"queue", job.OverlapQueue, 1, 0, "SERIAL_EXECUTION"},
		{"skip", job.OverlapSkip, 2, 0, "DISCARD_LATER"},
		{"replace", job.OverlapReplace, 1, 2, "COVER_EARLY"},
		{"a shard's retry", job.OverlapReplace, 2, 2, "SERIAL_EXECUTION"},
		{"a shard after an executor left", job.OverlapSkip, 1, 3, "SERIAL_EXECUTION"},
	} {
		call := callOf("")
		call.Job.Overlap, call.Attempt, call.Shards = test.overlap, test.attempt, test.shards
		equal(newRig(t), test.name, blockStrategy(call, 2), test.want)
	}
}

func TestAnswersToRunAndProbe(t *testing.T) {
	for _, test := range []struct {
		name, answer, dispatch string
		accepted               bool
		liveness               job.Liveness
	}{
		{"pyxxl accepts with a message", `{"code": 200, "msg": "Running"}`, "; accepted", true, job.Gone},
		{"Java is busy", `{"code":500,"msg":"block strategy effect"}`, "refused: block strategy effect", false, job.Working},
		{"Go refuses with an array", `[{"logId":1,"executeResult":{"code":500,"msg":"Task not registered"},"handleCode":500,"handleMsg":"Task not registered"}]`, "refused: Task not registered", false, job.Working},
		{"no such path", missing, "refused: HTTP 404", false, job.Working},
		{"some other server", "<html>", "not an executor's answer", false, job.Working},
		{"an endless answer", strings.Repeat("[", 1<<20), "too long", false, job.Working},
		{"nothing listens", closed, "not sent", false, job.Gone},
		{"a broken connection", dropping, "the connection broke", false, job.Unreachable},
		{"silence", silent, "may be running", true, job.Unreachable},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			r, call := newRig(t), callOf("")
			call.Worker = r.always(test.answer)
			r.list(call.Worker, r.executor(func(string, map[string]any) string {
				t.Error("a second executor was tried")
				return yes
			}))
			out := r.process().Call(r.briefly(), target.Request{Call: call})
			if out.OK != test.accepted || out.Accepted != test.accepted || (out.Error == "") != test.accepted || out.Worker != call.Worker || !strings.Contains(out.Dispatch, test.dispatch) {
				t.Errorf("got %+v", out)
			}
			equal(r, "probe", r.process().Probe(r.briefly(), call), test.liveness)
		})
	}
}

func TestAnUnreachableExecutorThatRegistersIsWorking(t *testing.T) {
	r, call := newRig(t), callOf("")
	call.Worker = r.always(dropping)
	r.check(r.process().Register(t.Context(), job.DefaultGroup, call.Worker))
	equal(r, "registered", r.process().Probe(t.Context(), call), job.Working)
	r.now = r.now.Add(Expiry)
	equal(r, "expired", r.process().Probe(t.Context(), call), job.Unreachable)
}

func TestRoutes(t *testing.T) {
	r := newRig(t)
	all := []string{r.always(yes), r.always(yes), r.always(yes)}
	r.list(all...)
	picks := func(call job.Call, n int) (indexes string) {
		for range n {
			indexes += fmt.Sprint(slices.Index(all, r.call(call).Worker))
		}
		return indexes
	}
	equal(r, "first", picks(callOf(job.RouteFirst), 2), "00")
	equal(r, "last", picks(callOf(job.RouteLast), 2), "22")
	equal(r, "round", picks(callOf(job.RouteRound), 6), "201201")
	equal(r, "LRU", picks(callOf(job.RouteLRU), 6), "012012")
	equal(r, "random", string(slices.Compact(slices.Sorted(slices.Values([]byte(picks(callOf(job.RouteRandom), 60)))))), "012")

	for route, want := range map[job.Route]string{job.RouteLFU: "222", job.RouteLRU: "201"} {
		call := callOf(route)
		call.JobID, call.Avoid = job.ID(route[1]), all[2]
		picks(call, 6)
		call.Avoid = ""
		equal(r, string(route)+" after one was left out", picks(call, 3), want)
	}
	for _, route := range []job.Route{"first", "last", "round", "random", "consistent_hash", "lfu", "lru", "failover", "busyover"} {
		for i, address := range all {
			call := callOf(route)
			call.Avoid = address
			equal(r, string(route)+" goes where it failed", strings.Contains(picks(call, 3), fmt.Sprint(i)), false)
			call.Workers = []string{strings.TrimSuffix(address, "/"), "http://stranger.invalid"}
			equal(r, string(route)+" with no other choice", picks(call, 1), fmt.Sprint(i))
		}
	}
	shard := callOf(job.RouteBroadcast)
	shard.Shard, shard.Shards = 4, 5
	equal(r, "a shard", picks(shard, 1), "1")
	shard.Avoid = all[1]
	equal(r, "a shard's retry", picks(shard, 1), "2")
}

func TestAnAddressOutsideTheGroupIsNeverCalled(t *testing.T) {
	r, call := newRig(t), callOf("")
	r.list(r.always(yes))
	call.Workers = []string{r.always(yes)}
	if out := r.call(call); out.OK || out.Worker != "" || !strings.Contains(out.Error, "none of the addresses") {
		t.Errorf("got %+v", out)
	}
}

func TestTheRingMatchesXXLJobs(t *testing.T) {
	var got string
	for id := range job.ID(10) {
		got += onRing(id+1, []string{"http://10.0.0.1:9999/", "http://10.0.0.2:9999/", "http://10.0.0.3:9999/"})[14:15]
	}
	equal(newRig(t), "owners of jobs 1 to 10", got, "3313132211")
}

func TestRoundIsEvenAcrossRacingProcesses(t *testing.T) {
	r := newRig(t)
	var counts [2]atomic.Int64
	counting := func(i int) string {
		return r.executor(func(string, map[string]any) string { counts[i].Add(1); return yes })
	}
	r.list(counting(0), counting(1))
	var wg sync.WaitGroup
	for range 40 {
		wg.Go(func() { r.call(callOf(job.RouteRound)) })
	}
	wg.Wait()
	equal(r, "runs", []int64{counts[0].Load(), counts[1].Load()}, []int64{20, 20})
}

func TestFailoverAndBusyOverPassOverWithinTheDeadline(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	busy := r.executor(func(verb string, _ map[string]any) string {
		if verb == "idleBeat" {
			return `{"code":500,"msg":"busy"}`
		}
		return yes
	})
	idle := r.always(yes)
	r.list(r.always(silent), r.always(dropping), busy, idle)
	for route, want := range map[job.Route]string{job.RouteFailover: busy, job.RouteBusyOver: idle} {
		if out := r.process().Call(r.briefly(), target.Request{Call: callOf(route)}); !out.OK || out.Worker != want || !strings.Contains(out.Dispatch, "passed over") {
			t.Errorf("%s: got %+v, want %s", route, out, want)
		}
	}
	r.list(busy)
	equal(r, "all busy", r.call(callOf(job.RouteBusyOver)).Error, "no executor is idle")
}
