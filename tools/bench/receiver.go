package main

import (
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// fire is a job's number and a planned Unix second.
type fire struct {
	job    int
	second int64
}

type arrival struct {
	fire
	late time.Duration
}

// receiver answers every call at once, and notes when it came.
type receiver struct {
	url    string
	server *http.Server

	mu   sync.Mutex
	seen []arrival
}

func startReceiver() (*receiver, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &receiver{url: "http://" + listener.Addr().String() + "/"}
	r.server = &http.Server{Handler: r}
	go func() { _ = r.server.Serve(listener) }() // a fault here shows as missed fires
	return r, nil
}

func (r *receiver) ServeHTTP(_ http.ResponseWriter, req *http.Request) {
	now := time.Now()
	number, nameErr := strconv.Atoi(strings.TrimPrefix(req.Header.Get("Secondhand-Job"), namePrefix))
	planned, timeErr := time.Parse(time.RFC3339, req.Header.Get("Secondhand-Planned-At"))
	if nameErr != nil || timeErr != nil {
		number = -1 // no job has it, so the call counts as unplanned
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, arrival{fire{number, planned.Unix()}, now.Sub(planned)})
}

func (r *receiver) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.seen)
}

func (r *receiver) arrivals() []arrival {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}
