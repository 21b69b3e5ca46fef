package awstarget

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// kind is the grammar and wording for functions or for queues.
type kind struct {
	noun, field string
	// syntax captures region, account, name and qualifier. The name may be empty, as it is in the entry "*".
	syntax                   *regexp.Regexp
	invalid, unlisted, inner problem.Template
}

var functionKind = kind{
	noun: "function", field: "lambda.function",
	syntax:   regexp.MustCompile(`^(?:(?:arn:aws[a-z-]*:lambda:([a-z0-9-]{1,32}):)?(\d{12}):function:)?([\w-]{0,64})(?::([\w$.-]{0,128}))?$`),
	invalid:  problem.Template{Code: "function.invalid", Message: `"{value}" is not a function's name or ARN`, Fix: "write it as report, report:live or arn:aws:lambda:REGION:ACCOUNT:function:report"},
	unlisted: problem.Template{Code: "function.not_allowed", Message: `jobs may not call the function "{value}"`, Fix: "ask the deployer to add it to the allowed functions"},
	inner:    problem.Template{Code: "function.reserved", Message: `the function "{value}" is part of the scheduler`, Fix: "call a function of your own"},
}

var queueKind = kind{
	noun: "queue", field: "sqs.queue",
	syntax:   regexp.MustCompile(`^(?:arn:aws[a-z-]*:sqs:([a-z0-9-]{1,32}):(\d{12}):)?([\w-]{0,80}(?:\.fifo)?)()$`),
	invalid:  problem.Template{Code: "queue.invalid", Message: `"{value}" is not a queue's name or ARN`, Fix: "write it as orders or arn:aws:sqs:REGION:ACCOUNT:orders, not as a URL"},
	unlisted: problem.Template{Code: "queue.not_allowed", Message: `jobs may not send to the queue "{value}"`, Fix: "ask the deployer to add it to the allowed queues"},
	inner:    problem.Template{Code: "queue.reserved", Message: `the queue "{value}" is part of the scheduler`, Fix: "send to a queue of your own"},
}

// resource is a function or queue, the same however it was written. An empty account is ours, with its ID unknown.
type resource struct{ region, account, name, qualifier string }

// pattern is an entry of a list. One with no qualifier covers every version and alias.
type pattern struct {
	resource
	namePrefix, qualifierPrefix bool
}

// covers leaves the account to the caller.
func (p pattern) covers(r resource) bool {
	return p.region == r.region && matches(p.name, r.name, p.namePrefix) &&
		(p.qualifier == "" || matches(p.qualifier, r.qualifier, p.qualifierPrefix))
}

func matches(want, got string, prefix bool) bool {
	return want == got || prefix && strings.HasPrefix(got, want)
}

// access decides which resources of one kind may be called.
type access struct {
	kind
	home        resource
	allow, deny []pattern
}

func newAccess(k kind, home resource, allow, deny []string) (a access, err error) {
	a = access{kind: k, home: home}
	if a.allow, err = a.patterns(allow); err == nil {
		a.deny, err = a.patterns(deny)
	}
	return a, err
}

func (a access) parse(text string) (resource, bool) {
	m := a.syntax.FindStringSubmatch(text)
	if m == nil {
		return resource{}, false
	}
	return resource{region: cmp.Or(m[1], a.home.region), account: cmp.Or(m[2], a.home.account), name: m[3], qualifier: m[4]}, true
}

func (a access) patterns(entries []string) ([]pattern, error) {
	var patterns []pattern
	for _, entry := range entries {
		text, wild := strings.CutSuffix(strings.TrimSpace(entry), "*")
		if text == "" && !wild {
			continue
		}
		r, ok := a.parse(text)
		qualified := r.qualifier != "" || r.name != "" && strings.HasSuffix(text, ":")
		if !ok || r.name == "" && (!wild || qualified) {
			return nil, fmt.Errorf("%q is not a %s's name or ARN, with at most a * at its end", entry, a.noun)
		}
		patterns = append(patterns, pattern{resource: r, namePrefix: wild && !qualified, qualifierPrefix: wild && qualified})
	}
	return patterns, nil
}

// resolve returns what a job's text names, if it may be called.
func (a access) resolve(text string) (resource, problem.List) {
	r, ok := a.parse(text)
	// An unknown account may be the same one: that is enough to deny, and not enough to allow.
	denies := func(p pattern) bool {
		return p.covers(r) && (p.account == r.account || p.account == "" || r.account == "")
	}
	allows := func(p pattern) bool { return p.covers(r) && p.account == r.account }
	var fault problem.Template
	switch {
	case !ok || r.name == "" || strings.HasSuffix(text, ":"):
		fault = a.invalid
	case slices.ContainsFunc(a.deny, denies):
		fault = a.inner
	case !slices.ContainsFunc(a.allow, allows):
		fault = a.unlisted
	default:
		return r, nil
	}
	return resource{}, problem.List{fault.At(a.field, problem.Args{"value": text})}
}
