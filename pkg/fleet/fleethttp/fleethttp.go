// Package fleethttp serves the routes that XXL-JOB executors call: /api/registry, /api/registryRemove and /api/callback.
package fleethttp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const (
	// MaxCallback bounds a callback's body, in bytes. Java puts all the results it has into one.
	MaxCallback     = 16 << 20
	maxRegistration = 16 << 10
	// maxMessage is what XXL-JOB keeps of a result.
	maxMessage = 15000
	maxError   = 400
	// width is how many results of one callback are stored at once.
	width = 256
	// storeTime is within the API function's timeout.
	storeTime = 25 * time.Second
)

var (
	errToken   = problem.Template{Code: "executor.token", Message: "the access token is wrong", Fix: "give the executor this scheduler's executor token as its accessToken"}
	errRequest = problem.Template{Code: "executor.request", Message: "invalid request: {cause}", Fix: "POST JSON to /api/registry, /api/registryRemove or /api/callback"}
)

// Results takes executors' results. It is the engine.
type Results interface {
	Conclude(ctx context.Context, id job.AttemptID, ending job.Ending, out job.Outcome) error
}

type handler struct {
	fleet   *fleet.Service
	results Results
	token   [sha256.Size]byte
}

// Handler serves the routes under any prefix. With a blank token it refuses every request.
func Handler(f *fleet.Service, results Results, token string) http.Handler {
	return &handler{fleet: f, results: results, token: sha256.Sum256([]byte(token))}
}

// answer suits every release. Java wants no object in content or data.
type answer struct {
	Code    int     `json:"code"`
	Msg     *string `json:"msg"`
	Content *string `json:"content"`
	Data    *string `json:"data"`
}

// ServeHTTP always answers HTTP 200, as executors expect.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := answer{Code: link.CodeOK}
	if err := h.serve(w, r); problem.All(err) != nil {
		out = answer{Code: link.CodeFailed, Msg: new(err.Error())}
	} else if err != nil {
		slog.Error("cannot serve an executor", "path", r.URL.Path, "error", err)
		out = answer{Code: link.CodeFailed, Msg: new("the scheduler could not store this; send it again")}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(out) // An executor that has gone cannot be told.
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) error {
	given := r.Header.Get(link.TokenHeader)
	if sum := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(sum[:], h.token[:]) != 1 || strings.TrimSpace(given) == "" {
		return errToken.At("", nil)
	}
	if r.Method != http.MethodPost {
		return invalid(errors.New("the method is not POST"))
	}
	// Go and pyxxl never resend, so a result is stored even if its sender stops waiting.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), storeTime)
	defer cancel()
	switch path.Base(r.URL.Path) {
	case "registry":
		return register(ctx, http.MaxBytesReader(w, r.Body, maxRegistration), h.fleet.Register)
	case "registryRemove":
		return register(ctx, http.MaxBytesReader(w, r.Body, maxRegistration), h.fleet.Deregister)
	case "callback":
		return h.callback(ctx, http.MaxBytesReader(w, r.Body, MaxCallback))
	}
	return invalid(errors.New("no such route"))
}

func invalid(cause error) error {
	return errRequest.At("", problem.Args{"cause": job.Clip(cause.Error(), maxError)})
}

func register(ctx context.Context, body io.Reader, apply func(ctx context.Context, app, address string) error) error {
	var in struct {
		Kind    string `json:"registryGroup"`
		App     string `json:"registryKey"`
		Address string `json:"registryValue"`
	}
	if err := json.NewDecoder(body).Decode(&in); err != nil {
		return invalid(err)
	}
	switch strings.TrimSpace(in.Kind) {
	case "":
		return invalid(errors.New("registryGroup is blank"))
	case "EXECUTOR":
		return apply(ctx, in.App, in.Address)
	}
	// XXL-JOB accepts other kinds too, and never routes to them.
	return nil
}

// batch is a callback's body: an array of results, bare or as an object's callbackList.
type batch []link.Result

func (b *batch) UnmarshalJSON(data []byte) error {
	var wrapped struct {
		List json.RawMessage `json:"callbackList"`
	}
	if data[0] == '{' && json.Unmarshal(data, &wrapped) == nil && wrapped.List != nil {
		data = wrapped.List
	}
	return json.Unmarshal(data, (*[]link.Result)(b))
}

func (h *handler) callback(ctx context.Context, body io.Reader) error {
	var results batch
	if err := json.NewDecoder(body).Decode(&results); err != nil {
		return invalid(err)
	}
	var storing errgroup.Group
	storing.SetLimit(width)
	// The first result of an attempt wins, within a batch too.
	seen := map[int64]bool{}
	for _, result := range results {
		if result.LogID <= 0 || seen[result.LogID] {
			continue
		}
		seen[result.LogID] = true
		storing.Go(func() error {
			ending, out := outcomeOf(result)
			return h.results.Conclude(ctx, job.AttemptID(result.LogID), ending, out)
		})
	}
	return storing.Wait()
}

func outcomeOf(result link.Result) (job.Ending, job.Outcome) {
	code, message := result.Read()
	out := job.Outcome{OK: code == link.CodeOK, Status: code, Response: job.Clip(message, maxMessage)}
	if out.OK {
		return job.EndSucceeded, out
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	out.Error = cmp.Or(job.Clip(strings.TrimSpace(firstLine), maxError), fmt.Sprint("the executor reported code ", code))
	if code == link.CodeTimedOut {
		return job.EndTimedOut, out
	}
	return job.EndFailed, out
}
