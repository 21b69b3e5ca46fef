// Package link makes single calls to XXL-JOB executors, and reads the answers of every release into one shape.
// It is all that the relay function holds, so it must stay free of the store and the AWS SDK.
package link

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
)

// TokenHeader carries the executor token, in both directions.
const TokenHeader = "XXL-JOB-ACCESS-TOKEN" //nolint:gosec // The header's name.

// The protocol's result codes.
const (
	CodeOK       = 200
	CodeFailed   = 500
	CodeTimedOut = 502
)

// MaxMessage bounds Reply.Message, in bytes.
const MaxMessage = 400

// Verb is the last part of an executor's URL.
type Verb string

// The verbs.
const (
	Beat     Verb = "beat"
	IdleBeat Verb = "idleBeat"
	Run      Verb = "run"
	Kill     Verb = "kill"
	Log      Verb = "log"
)

// Request is one call.
type Request struct {
	Address string          `json:"address"`
	Verb    Verb            `json:"verb"`
	Body    json.RawMessage `json:"body"`
	Timeout time.Duration   `json:"timeout"`
	// Keep says how much of a log to return.
	Keep Window `json:"keep,omitzero"`
}

// Fault is why a call has no answer.
type Fault string

// The faults.
const (
	// Closed means that nothing listens at the address.
	Closed Fault = "closed"
	// Unsent is any other failure before the request left.
	Unsent Fault = "unsent"
	// Dropped means that the connection broke after the request left.
	Dropped Fault = "dropped"
	// Silent means that the request left, or may have, and that no answer came in time.
	Silent Fault = "silent"
)

// Reply is what came of a call.
type Reply struct {
	Fault Fault `json:"fault,omitempty"`
	// Code is zero if the answer is not in the protocol.
	Code    int    `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	Lines   Lines  `json:"lines,omitzero"`
}

// OK reports whether the executor said yes.
func (r Reply) OK() bool { return r.Code == CodeOK }

// Failure returns the reply for a call that got no answer.
func Failure(fault Fault, err error) Reply { return Reply{Fault: fault, Message: brief(err.Error())} }

// Direct calls executors from this process.
type Direct struct {
	Client *outbound.Client
	Token  string
}

// Send makes the call at most once.
func (d Direct) Send(ctx context.Context, r Request) Reply {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	target, err := url.Parse(strings.TrimRight(r.Address, "/") + "/" + string(r.Verb))
	if err != nil {
		return Failure(Unsent, err)
	}
	body := &watchedBody{rest: bytes.NewReader(r.Body)}
	req := &http.Request{Method: http.MethodPost, URL: target, Body: io.NopCloser(body), ContentLength: int64(len(r.Body)), Header: http.Header{
		"Content-Type": {"application/json;charset=UTF-8"},
		TokenHeader:    {d.Token},
	}}
	resp, err := d.Client.Do(req.WithContext(ctx))
	var text []byte
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return Reply{Message: strings.TrimSpace(fmt.Sprintf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))}
		}
		text, err = shorten(resp.Body, r.Keep)
	}
	switch {
	case err == nil:
		return readReply(text, r)
	case errors.Is(err, errTooLong):
		return Reply{Message: err.Error()}
	case errors.Is(err, syscall.ECONNREFUSED):
		return Failure(Closed, err)
	case !body.read.Load():
		return Failure(Unsent, err)
	case ctx.Err() != nil:
		return Failure(Silent, err)
	}
	return Failure(Dropped, err)
}

// watchedBody tells a request that never left from one that may have arrived.
type watchedBody struct {
	rest io.Reader
	read atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.read.Store(true)
	return b.rest.Read(p)
}

func readReply(text []byte, r Request) Reply {
	// The Go executor refuses a run with a callback's body.
	var refusals []Result
	if json.Unmarshal(text, &refusals) == nil && len(refusals) > 0 {
		_, message := refusals[0].Read()
		return Reply{Code: CodeFailed, Message: brief(cmp.Or(message, "no reason given"))}
	}
	var envelope struct {
		Code    int             `json:"code"`
		Msg     Text            `json:"msg"`
		Content json.RawMessage `json:"content"`
		Data    json.RawMessage `json:"data"`
	}
	if json.Unmarshal(text, &envelope) != nil || envelope.Code == 0 {
		return Reply{Message: brief("not an executor's answer: " + string(text))}
	}
	reply := Reply{Code: envelope.Code}
	if !reply.OK() {
		reply.Message = brief(cmp.Or(string(envelope.Msg), fmt.Sprint("code ", envelope.Code)))
	} else if r.Verb == Log {
		reply.Lines = readLines(envelope.Content, envelope.Data)
	}
	return reply
}

func brief(text string) string {
	text, _, _ = strings.Cut(text, gapMark)
	return strings.ToValidUTF8(text[:min(len(text), MaxMessage)], "")
}

// Result is one item of a callback, in the fields of 2.2, of later releases, or both.
type Result struct {
	LogID         int64 `json:"logId"`
	HandleCode    int   `json:"handleCode"`
	HandleMsg     Text  `json:"handleMsg"`
	ExecuteResult struct {
		Code int  `json:"code"`
		Msg  Text `json:"msg"`
	} `json:"executeResult"`
}

// Read returns the result from whichever fields hold it.
func (r Result) Read() (code int, message string) {
	return cmp.Or(r.HandleCode, r.ExecuteResult.Code), string(cmp.Or(r.HandleMsg, r.ExecuteResult.Msg))
}

// Text is a message of any JSON type, since pyxxl sends whatever a handler returns.
type Text string

// UnmarshalJSON keeps anything but a string or null as its JSON.
func (t *Text) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(t)) != nil {
		*t = Text(data)
	}
	return nil
}
