package xxladmin

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const (
	// maxBody fits the longest source and parameter, with every byte percent-encoded.
	maxBody = 2 << 20
	// maxLength bounds the rows of one page.
	maxLength = 10_000
	// readers is how many store reads one request makes at a time.
	readers = 16
)

var (
	errForm    = problem.Template{Code: "xxl.form", Message: "the form cannot be read: {cause}", Fix: "send URL-encoded fields, in at most 2 MiB"}
	errNotText = problem.Template{Code: "xxl.encoding", Message: "it is not valid UTF-8", Fix: "encode the form as UTF-8"}
	errMissing = problem.Template{Code: "xxl.field_missing", Message: "it is required", Fix: "send it as a form field or a query parameter"}
	errNumber  = problem.Template{Code: "xxl.number", Message: `"{value}" is not valid here`, Fix: "use a whole number from {min} to {max}"}
	errLength  = problem.Template{Code: "xxl.length", Message: "it has {count} characters", Fix: "use {min} to {max}"}
	errTime    = problem.Template{Code: "xxl.time", Message: `"{value}" is not a time`, Fix: "write it as 2027-01-04 09:00:00"}
	errOneID   = problem.Template{Code: "xxl.one_id", Message: "{count} ids were sent", Fix: "send exactly one"}
)

// call is one request to the form API.
type call struct {
	*server
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request
	// context is the context path that the caller uses, and path is the route below it.
	context, path string
	who           access.Principal
	// cookie names the cookie that the session came in, which tells the release that the caller expects.
	cookie string
	// faults gathers what is wrong with the fields read so far. Look at it before acting on them.
	faults problem.List
	// groups is nil until loadGroups.
	groups []account.Group
}

func (c *call) readForm() error {
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, maxBody)
	err := c.r.ParseForm()
	if err == nil {
		err = c.r.ParseMultipartForm(maxBody)
	}
	if err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return errForm.At("", problem.Args{"cause": err.Error()})
	}
	for name, values := range c.r.Form {
		if !utf8.ValidString(values[0]) {
			return errNotText.At(name, nil)
		}
	}
	return nil
}

// alias returns the first of a field's names that was sent, or else the first.
func (c *call) alias(names ...string) string {
	for _, name := range names {
		if c.r.Form.Has(name) {
			return name
		}
	}
	return names[0]
}

func (c *call) text(name string) string { return c.r.Form.Get(name) }

func (c *call) required(name string) string {
	if strings.TrimSpace(c.text(name)) == "" {
		c.faults = append(c.faults, errMissing.At(name, nil))
	}
	return c.text(name)
}

// sized reads a field of low to high characters.
func (c *call) sized(name string, low, high int) string {
	if n := utf8.RuneCountInString(c.text(name)); n < low || n > high {
		c.faults = append(c.faults, errLength.At(name, problem.Args{"count": strconv.Itoa(n), "min": strconv.Itoa(low), "max": strconv.Itoa(high)}))
	}
	return c.text(name)
}

// between reads a required number.
func (c *call) between(name string, low, high int64) int64 {
	text := strings.TrimSpace(c.required(name))
	n, err := strconv.ParseInt(text, 10, 64)
	if text != "" && (err != nil || n < low || n > high) {
		c.faults = append(c.faults, errNumber.At(name, problem.Args{"value": text, "min": strconv.FormatInt(low, 10), "max": strconv.FormatInt(high, 10)}))
	}
	return n
}

// optional reads a number that may be absent or empty.
func (c *call) optional(name string, fallback, low, high int32) int32 {
	if strings.TrimSpace(c.text(name)) == "" {
		return fallback
	}
	return int32(c.between(name, int64(low), int64(high)))
}

func (c *call) number(name string, fallback int32) int32 {
	return c.optional(name, fallback, math.MinInt32, math.MaxInt32)
}

func (c *call) requiredNumber(name string) int32 {
	return int32(c.between(name, math.MinInt32, math.MaxInt32))
}

// id reads the object that a route acts on, which from release 3.3 comes as a list of one.
func (c *call) id() int32 {
	name := c.alias("id", "ids[]", "ids")
	if count := len(c.r.Form[name]); count > 1 {
		c.faults = append(c.faults, errOneID.At(name, problem.Args{"count": strconv.Itoa(count)}))
	}
	return c.requiredNumber(name)
}

func (c *call) parseTime(name, text string) time.Time {
	t, err := time.ParseInLocation(time.DateTime, strings.TrimSpace(text), c.location)
	if err != nil {
		c.faults = append(c.faults, errTime.At(name, problem.Args{"value": text}))
	}
	return t
}

// matches applies a text filter as XXL-JOB's database does: a substring, in any case.
func (c *call) matches(name, text string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(strings.TrimSpace(c.text(name))))
}

// window is the rows that a list is asked for.
type window struct{ offset, length int }

func (c *call) window() window {
	return window{
		offset: int(c.optional(c.alias("offset", "start"), 0, 0, math.MaxInt32-maxLength)),
		length: int(c.optional(c.alias("pagesize", "length"), 10, 0, maxLength)),
	}
}

func (w window) end() int { return w.offset + w.length }

// within is never nil, which JSON would show as null.
func within[T any](w window, rows []T) []T {
	return append([]T{}, rows[min(w.offset, len(rows)):min(w.end(), len(rows))]...)
}

// convertAll converts a list where each item takes a read of the store.
func convertAll[T, U any](items []T, convert func(T) (U, error)) ([]U, error) {
	converted := make([]U, len(items))
	var g errgroup.Group
	g.SetLimit(readers)
	for i, item := range items {
		g.Go(func() (err error) {
			converted[i], err = convert(item)
			return err
		})
	}
	return converted, g.Wait()
}

// eachPage visits a list from its start.
func eachPage[T any](read func(cursor string) (job.Page[T], error), visit func([]T) error) error {
	for cursor := ""; ; {
		page, err := read(cursor)
		if err == nil {
			err = visit(page.Items)
		}
		if cursor = page.Next; err != nil || cursor == "" {
			return err
		}
	}
}
