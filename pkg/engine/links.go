package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var (
	errNoParent    = problem.Template{Code: "chain.parent_unknown", Message: "there is no job {job}", Fix: "create it first, or apply both in one file"}
	errCycle       = problem.Template{Code: "chain.cycle", Message: "these jobs would start one another for ever: {cycle}", Fix: "remove one of the links"}
	errLongChain   = problem.Template{Code: "chain.too_long", Message: "this would make a chain of more than {limit} jobs", Fix: "shorten it"}
	errCrowded     = problem.Template{Code: "chain.too_many_children", Message: "more than {limit} jobs would follow {job}", Fix: "have some follow a job in between"}
	errNeverMeet   = problem.Template{Code: "chain.never_meets", Message: "{jobs} never fire at the same planned time, so this job would never start", Fix: "give them one schedule, have them follow one job, or put them in a row"}
	errHasChildren = problem.Template{Kind: problem.Conflict, Code: "chain.has_children", Message: "{child} runs after {job}", Fix: "edit or delete {child} first"}
	errChainsBusy  = problem.Template{Kind: problem.TooMany, Code: "chain.busy", Message: "another change to a chain of jobs is under way", Fix: "try again in a minute"}
)

// lockChains lets one change of links through at a time: two that are each sound can make a cycle together.
func (e *Engine) lockChains(ctx context.Context) (unlock func(), err error) {
	const term, patience = 30 * time.Second, 20 * time.Second
	for try, began := 0, e.now(); e.now() < began.add(patience); try++ {
		l, err := store.Acquire(ctx, e.store, "chains", e.cfg.Now(), term)
		if err != nil {
			return nil, err
		}
		if l.Held() {
			// If the release fails, the lease ends by itself.
			return func() { _ = l.Release(context.WithoutCancel(ctx), e.store) }, nil
		}
		e.sleep(ctx, e.now().add(backoff(min(try, 2))), nil)
	}
	return nil, errChainsBusy.At("", nil)
}

// relinks reports whether saving the draft could add or remove a link.
func (dr *draft) relinks() bool {
	h := &dr.head.Value
	return dr.change != job.Unchanged && (len(dr.job.Parents())+len(dr.job.Children()) > 0 || h.exists() && len(h.definition().Parents()) > 0)
}

// lineage is the graph of parents as it would be with some drafts saved.
type lineage struct {
	*Engine
	nodes map[job.Ref]*ancestor
	// path leads from the draft being checked to the job being visited.
	path []job.Ref
}

type ancestor struct {
	parents  []job.Ref
	children []job.ID
	calendar *job.Calendar
	// height is the length of the longest chain that ends with the job; zero until known.
	height int
}

// checkLinks gives each draft its height, or its problem with its parents.
func (e *Engine) checkLinks(ctx context.Context, drafts []*draft) error {
	l := lineage{Engine: e, nodes: map[job.Ref]*ancestor{}}
	for _, dr := range drafts {
		calendar, err := dr.job.Calendar(dr.since(&dr.head.Value, dr.checked).time())
		if err != nil {
			return err
		}
		l.nodes[dr.job.Ref()] = &ancestor{parents: dr.job.Parents(), children: slices.Clone(dr.head.Value.Children), calendar: calendar}
	}
	for n, dr := range drafts {
		dr.height = 1
		for i, parent := range dr.job.Parents() {
			l.path = []job.Ref{dr.job.Ref()}
			height, err := l.height(ctx, parent)
			if err == nil {
				// A job with no ID yet counts under a stand-in.
				err = l.adopt(parent, dr.head.Value.ID, -job.ID(n+1))
			}
			if faults := problem.All(err); faults != nil {
				faults[0].Field = fmt.Sprintf("after[%d]", i)
				if i >= len(dr.job.After) {
					faults[0].Field = fmt.Sprintf("after_failure[%d]", i-len(dr.job.After))
				}
				dr.faults = append(dr.faults, faults...)
			} else if err != nil {
				return err
			}
			dr.height = max(dr.height, height+1)
		}
		h := &dr.head.Value
		joinIsNew := len(dr.job.After) > 1 && (!h.exists() || !slices.Equal(h.definition().After, dr.job.After))
		if joinIsNew && dr.faults == nil && !l.canMeet(dr.job.Refs(dr.job.After)) {
			dr.faults = problem.List{errNeverMeet.At("after", problem.Args{"jobs": strings.Join(dr.job.After, ", ")})}
		}
	}
	return e.checkChildIDs(ctx, drafts)
}

// canMeet looks for a coming time that all the parents plan. One that follows other jobs is taken to plan any.
func (l *lineage) canMeet(parents []job.Ref) bool {
	const leaps = 5000
	at := l.cfg.Now().Truncate(time.Second).Add(time.Second)
	for range leaps {
		agreed := true
		for _, ref := range parents {
			a := l.nodes[ref]
			if len(a.parents) > 0 {
				continue
			}
			next, ok := a.calendar.Next(at.Add(a.calendar.Offset - time.Second))
			if !ok {
				return false
			}
			if next = next.Add(-a.calendar.Offset); next.After(at) {
				at, agreed = next, false
			}
		}
		if agreed {
			return true
		}
	}
	return false
}

func (l *lineage) adopt(parent job.Ref, id, standIn job.ID) error {
	a := l.nodes[parent]
	if !slices.Contains(a.children, id) && !slices.Contains(a.children, standIn) {
		if len(a.children) >= job.MaxChildren {
			return errCrowded.At("", problem.Args{"job": parent.String(), "limit": strconv.Itoa(job.MaxChildren)})
		}
		a.children = append(a.children, standIn)
	}
	return nil
}

func (l *lineage) height(ctx context.Context, ref job.Ref) (int, error) {
	if at := slices.Index(l.path, ref); at >= 0 {
		names := []string{ref.String()}
		for _, step := range slices.Backward(l.path[at:]) {
			names = append(names, step.String())
		}
		return 0, errCycle.At("", problem.Args{"cycle": strings.Join(names, " → ")})
	}
	a := l.nodes[ref]
	if a == nil {
		n, err := l.lookUp(ctx, ref)
		if err != nil {
			return 0, err
		}
		if !n.head.Value.exists() {
			return 0, errNoParent.At("", problem.Args{"job": ref.String()})
		}
		a = &ancestor{parents: n.head.Value.definition().Parents(), children: n.head.Value.Children, calendar: n.head.Value.current().spec.calendar}
		l.nodes[ref] = a
	}
	if len(l.path)+max(a.height, 1) > MaxChain {
		return 0, errLongChain.At("", problem.Args{"limit": strconv.Itoa(MaxChain)})
	}
	if a.height > 0 {
		return a.height, nil
	}
	l.path = append(l.path, ref)
	highest := 0
	for _, parent := range a.parents {
		height, err := l.height(ctx, parent)
		if err != nil {
			return 0, err
		}
		highest = max(highest, height)
	}
	l.path, a.height = l.path[:len(l.path)-1], highest+1
	return a.height, nil
}

// link adds a child to its parents' heads, or removes it. A link is made before the child's definition names
// the parent and removed after, so it is only a hint that the definition confirms.
func (e *Engine) link(ctx context.Context, child job.ID, parents []job.Ref, linked bool) error {
	return fanout.Each(width, parents, func(_ int, ref job.Ref) error {
		n, err := e.lookUp(ctx, ref)
		if err != nil {
			return err
		}
		return e.changeHead(ctx, n.head, func(h *head) error {
			at := slices.Index(h.Children, child)
			switch {
			case linked && !h.exists():
				return errNoParent.At("after", problem.Args{"job": ref.String()})
			case linked == (at >= 0):
				return store.ErrUnchanged
			case linked:
				h.Children = append(h.Children, child)
			default:
				h.Children = slices.Delete(h.Children, at, at+1)
			}
			return nil
		})
	})
}

// checkChildless refuses to let a job go that another runs after.
func (e *Engine) checkChildless(ctx context.Context, h *head) error {
	ref := h.definition().Ref()
	for _, id := range h.Children {
		child, err := e.head(ctx, id)
		if err != nil {
			return err
		}
		if child.Value.exists() && slices.Contains(child.Value.definition().Parents(), ref) {
			return errHasChildren.At("name", problem.Args{"job": ref.String(), "child": child.Value.definition().Ref().String()})
		}
	}
	return nil
}

// unlink removes links that no definition confirms any more. A failure only leaves a needless read.
func (e *Engine) unlink(ctx context.Context, child job.ID, parents []job.Ref) {
	if err := e.link(ctx, child, parents, false); err != nil {
		e.cfg.Log.Warn("an old link between jobs stays", "job", child, "error", err)
	}
}
