package engine

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errNoChild = problem.Template{Code: "chain.child_unknown", Message: "there is no job {id}", Fix: "create it first, or remove it from the children"}

// descent walks down from a job through both kinds of link, as they would be with some drafts saved.
type descent struct {
	*Engine
	drafts map[job.ID]*draft
	from   *draft
	seen   map[job.ID]bool
	path   []string
}

// checkChildIDs gives a draft a problem if a child that it adds is missing, or if any way down leads back to it.
func (e *Engine) checkChildIDs(ctx context.Context, drafts []*draft) error {
	d := descent{Engine: e, drafts: map[job.ID]*draft{}}
	for _, dr := range drafts {
		d.drafts[dr.id()] = dr
	}
	delete(d.drafts, 0)
	for _, dr := range drafts {
		if !dr.relinks() || dr.faults != nil {
			continue
		}
		h := &dr.head.Value
		for _, child := range dr.job.Children() {
			_, _, exists, err := d.load(ctx, child)
			if err != nil {
				return err
			}
			if !exists && (!h.exists() || !slices.Contains(h.definition().Children(), child)) {
				dr.faults = append(dr.faults, errNoChild.At("executor.children", problem.Args{"id": strconv.Itoa(int(child))}))
			}
		}
		d.from, d.seen, d.path = dr, map[job.ID]bool{}, nil
		err := d.visit(ctx, dr.job, h.Children)
		if faults := problem.All(err); faults != nil {
			dr.faults = append(dr.faults, faults...)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (dr *draft) id() job.ID { return max(dr.ID, dr.head.Value.ID) }

func (d *descent) load(ctx context.Context, id job.ID) (_ job.Definition, linked []job.ID, exists bool, _ error) {
	if dr := d.drafts[id]; dr != nil {
		return dr.job, dr.head.Value.Children, true, nil
	}
	h, err := d.head(ctx, max(id, 0))
	if err != nil || !h.Value.exists() {
		return job.Definition{}, nil, false, err
	}
	return h.Value.definition(), h.Value.Children, true, nil
}

func (d *descent) visit(ctx context.Context, def job.Definition, linked []job.ID) error {
	d.path = append(d.path, def.Ref().String())
	if slices.Contains(def.Children(), d.from.id()) && d.from.id() != 0 || slices.Contains(d.from.job.Parents(), def.Ref()) {
		return errCycle.At("executor.children", problem.Args{"cycle": strings.Join(d.path, " → ") + " → " + d.path[0]})
	}
	for _, id := range slices.Concat(def.Children(), linked) {
		if d.seen[id] {
			continue
		}
		child, below, exists, err := d.load(ctx, id)
		if exists && (slices.Contains(def.Children(), id) || slices.Contains(child.Parents(), def.Ref())) {
			d.seen[id] = true
			err = d.visit(ctx, child, below)
		}
		if err != nil {
			return err
		}
	}
	d.path = d.path[:len(d.path)-1]
	return nil
}
