//go:build crash

package crash

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// behaviour is how a target answers, and its path on the receiver.
type behaviour string

const (
	quick behaviour = "/quick"
	// slow takes long enough for the slow lane, and for fires a second apart to overlap.
	slow behaviour = "/slow"
	// flaky fails each run's first attempt.
	flaky  behaviour = "/flaky"
	broken behaviour = "/broken"
	// hanging answers once the receiver is released.
	hanging behaviour = "/hanging"
)

const slowCall = 1200 * time.Millisecond

type attemptKey struct {
	run    job.RunID
	number int
}

// call is a request as the receiver saw it.
type call struct {
	attemptKey
	job, idempotencyKey string
	planned, at         time.Time
	status              int
	port                uint16
}

type receiver struct {
	url     string
	release func()
	// hung counts the calls that hang now.
	hung atomic.Int64

	released chan struct{}
	mu       sync.Mutex
	seen     []call
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{released: make(chan struct{})}
	r.release = sync.OnceFunc(func() { close(r.released) })
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	c := call{
		at: time.Now(), job: req.Header.Get("Secondhand-Job"), idempotencyKey: req.Header.Get("Idempotency-Key"),
		status: http.StatusOK, port: netip.MustParseAddrPort(req.RemoteAddr).Port(),
	}
	// A bad header leaves a zero, which matches nothing in the log.
	c.run = job.RunID(req.Header.Get("Secondhand-Run"))
	c.number, _ = strconv.Atoi(req.Header.Get("Secondhand-Attempt"))
	c.planned, _ = time.Parse(time.RFC3339, req.Header.Get("Secondhand-Planned-At"))
	does := behaviour(req.URL.Path)
	if does == broken || does == flaky && c.number == 1 {
		c.status = http.StatusInternalServerError
	}
	r.mu.Lock()
	r.seen = append(r.seen, c)
	r.mu.Unlock()

	// The server notices a caller leaving only once the body is read.
	_, _ = io.Copy(io.Discard, req.Body)
	switch does {
	case slow:
		time.Sleep(slowCall)
	case hanging:
		r.hung.Add(1)
		defer r.hung.Add(-1)
		select {
		case <-r.released:
		case <-req.Context().Done():
		}
	}
	w.WriteHeader(c.status)
}

func (r *receiver) calls() []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}
