package xxladmin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// The outcome codes of envelopes and runs.
const (
	codeSuccess = 200
	codeFailure = 500
	codeTimeout = 502
)

var errInternal = problem.Template{Code: "server.fault", Message: "the server could not complete the request", Fix: "try again; the server's log has the cause"}

// envelope serves every release: the payload is content up to 3.2, and data since.
type envelope struct {
	Code    int    `json:"code"`
	Msg     string `json:"msg"`
	Content any    `json:"content"`
	Data    any    `json:"data"`
	Success bool   `json:"success"`
}

// page is a list's result, which each release wraps in its own way.
type page struct {
	Rows     any `json:"data"`
	Total    int `json:"total"`
	Offset   int `json:"offset"`
	PageSize int `json:"pagesize"`
	// Partial says that the count stopped at a bound.
	Partial bool `json:"partial,omitempty"`
}

// oldPage is a page up to release 3.2, which has no envelope.
type oldPage struct {
	Rows     any  `json:"data"`
	Total    int  `json:"recordsTotal"`
	Filtered int  `json:"recordsFiltered"`
	Partial  bool `json:"partial,omitempty"`
}

func (w window) page(rows any, total int) page {
	return page{Rows: rows, Total: total, Offset: w.offset, PageSize: w.length}
}

// newPaging reports whether the caller expects the pages of release 3.3. A 3.2 client has its login but not its pages.
func (c *call) newPaging() bool {
	sent := c.r.Form.Has
	return sent("offset") || sent("pagesize") || c.cookie == newCookie && !sent("start") && !sent("length")
}

func (c *call) succeed(result any) {
	switch p, paged := result.(page); {
	case !paged:
		c.write(http.StatusOK, envelope{codeSuccess, "Success", result, result, true})
	case c.newPaging():
		c.write(http.StatusOK, envelope{codeSuccess, "Success", nil, p, true})
	default:
		c.write(http.StatusOK, oldPage{p.Rows, p.Total, p.Total, p.Partial})
	}
}

// refuse answers with an error. One that is not the caller's goes to the log and nowhere else.
func (c *call) refuse(status int, err error) {
	faults := problem.All(err)
	if len(faults) == 0 {
		if callerLeft := errors.Is(err, context.Canceled) && c.ctx.Err() != nil; !callerLeft {
			c.Log.ErrorContext(c.ctx, "request failed", "route", c.path, "error", err)
		}
		faults = problem.List{errInternal.At("", nil)}
	}
	c.write(status, envelope{Code: codeFailure, Msg: asHTML(faults.Error())})
}

func (c *call) write(status int, body any) {
	h := c.w.Header()
	h.Set("Content-Type", "application/json;charset=UTF-8")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(body)
}

// asHTML makes text safe for the fields that clients show as HTML. It leaves the bare <br> that executors write.
var asHTML = strings.NewReplacer("<br>", "<br>", "&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

// date writes a time as the caller's release does, and the zero time as null.
// Release 3.4.1 both dropped the context path and changed the form.
func (c *call) date(t time.Time) *string {
	switch {
	case t.IsZero():
		return nil
	case c.cookie == newCookie && c.context == "":
		return new(t.In(c.location).Format(time.DateTime))
	}
	return new(t.UTC().Format("2006-01-02T15:04:05.000-07:00"))
}
