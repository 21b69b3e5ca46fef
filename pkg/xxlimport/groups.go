package xxlimport

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
)

type groupLink struct {
	ID account.GroupID `json:"id"`
	// Base is the digest of the group as it was last brought.
	Base string `json:"base"`
}

// groupContent is what either side can edit.
type groupContent struct {
	Title string
	fleet.Settings
}

type groupPlan struct {
	outcome
	link   store.Record[groupLink]
	theirs groupContent
}

// directory is the groups here, with the names that the import has given out.
type directory struct {
	byID  map[account.GroupID]account.Group
	names map[string]bool
}

// Groups brings all the groups. It first raises both id counters, so that nothing made here takes an id of the source's.
func (im Importer) Groups(ctx context.Context, by access.Principal, in wire.ImportGroups) (none wire.Imported, _ error) {
	err := cmp.Or(checkIDs("groups", in.Groups, func(g wire.ImportGroup) int32 { return int32(g.ID) }), job.CheckCount("last_job", int(in.LastJob), 0, lastID).Err())
	if err != nil {
		return none, err
	}
	here, err := im.Access.Groups(ctx, by)
	if err != nil {
		return none, err
	}
	dir := directory{map[account.GroupID]account.Group{}, map[string]bool{}}
	for _, g := range here {
		dir.byID[g.ID], dir.names[g.Name] = g, true
	}
	plans, last := make([]*groupPlan, len(in.Groups)), account.GroupID(0)
	for i, g := range in.Groups {
		if plans[i], err = im.planGroup(ctx, g, dir, in.DryRun); err != nil {
			return none, err
		}
		last = max(last, g.ID)
	}
	if err := job.CheckCount("groups", len(dir.names), 0, access.MaxGroups).Err(); err != nil || in.DryRun {
		return results(plans), err
	}
	if err := cmp.Or(im.Engine.RaiseIDs(ctx, in.LastJob+idRoom), im.Access.RaiseGroupIDs(ctx, last+idRoom)); err != nil {
		return none, err
	}
	err = im.saveGroups(ctx, plans)
	return results(plans), err
}

func (im Importer) planGroup(ctx context.Context, g wire.ImportGroup, dir directory, dryRun bool) (p *groupPlan, err error) {
	p = &groupPlan{outcome: outcome{subject: fmt.Sprintf("group %d", g.ID), item: wire.ImportedItem{SourceID: int32(g.ID)}}}
	if p.link, err = store.Get[groupLink](ctx, im.Store, im.key("groups", int32(g.ID))); err != nil {
		return nil, err
	}
	id := cmp.Or(p.link.Value.ID, g.ID)
	ours, exists := dir.byID[id]
	retired, err := im.Access.GroupIDRetired(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case p.link.Exists() && !exists && retired:
		p.skipf("deleted_here", "it was deleted here, and stays deleted")
		return p, nil
	case !p.link.Exists() && (exists || retired):
		id, exists = 0, false
	}
	if !exists {
		ours.Name = xxl.GroupName(g.App, int32(g.ID), func(name string) bool { return dir.names[name] })
		dir.names[ours.Name] = true
	}
	if id == 0 && dryRun {
		p.notef("new_id", "its id is taken here, so it gets a new one, and the name %s", ours.Name)
	}
	p.item.ID, p.item.Name, p.item.Change = int32(id), ours.Name, job.Created
	p.theirs = groupContent{job.Clip(g.Title, access.MaxTitle), im.usableSettings(g.ExecutorSettings, &p.outcome)}
	if p.item.CanMail, err = im.Alerts.CanMail(ctx, ours.Name); err != nil || !exists {
		return p, err
	}
	settings, err := im.Fleet.Settings(ctx, ours.Name)
	switch mine, theirs := digest(groupContent{ours.Title, settings}), digest(p.theirs); {
	case theirs == p.link.Value.Base || theirs == mine:
		p.item.Change = job.Unchanged
	case mine == p.link.Value.Base || p.link.Value.Base == "":
		p.item.Change = job.Updated
	default:
		p.skipf(Conflict, "%s is left as it is here", ours.Name)
	}
	return p, err
}

// usableSettings leaves out what the fleet would refuse.
func (im Importer) usableSettings(given wire.ExecutorSettings, o *outcome) fleet.Settings {
	s := fleet.Settings{App: cmp.Or(given.App, o.item.Name)}
	if faults := im.Fleet.CheckSettings(s); faults != nil {
		s.App = o.item.Name
		o.notef("value_changed", "its appname becomes %s: %s", s.App, faults[0].Message)
	}
	for _, address := range given.Addresses {
		if faults := im.Fleet.CheckSettings(fleet.Settings{Addresses: []string{address}}); faults != nil {
			o.notef("address_dropped", "%s", faults[0].Message)
		} else if len(s.Addresses) == fleet.MaxExecutors {
			o.notef("address_dropped", "only the first %d addresses are kept", fleet.MaxExecutors)
			break
		} else if !slices.Contains(s.Addresses, address) {
			s.Addresses = append(s.Addresses, address)
		}
	}
	if len(given.Addresses) > 0 && len(s.Addresses) == 0 {
		o.notef("address_dropped", "with no address left, it uses the executors that register as %s", s.App)
	}
	return s
}

// saveGroups links a new group before making it, so that a repeat does not take it for a stranger's.
func (im Importer) saveGroups(ctx context.Context, plans []*groupPlan) error {
	var added []account.Group
	for _, p := range plans {
		if p.item.Change != job.Created {
			continue
		}
		id, err := account.GroupID(p.item.ID), error(nil)
		if id == 0 {
			if id, err = im.Access.NewGroupID(ctx); err != nil {
				return err
			}
			p.notef("new_id", "its id is taken here, so it is now group %d, named %s", id, p.item.Name)
		}
		p.item.ID, p.link.Value = int32(id), groupLink{ID: id}
		if err := store.Save(ctx, im.Store, &p.link); err != nil {
			return err
		}
		added = append(added, account.Group{ID: id, Name: p.item.Name, Title: p.theirs.Title})
	}
	if err := im.Access.AddGroups(ctx, added); err != nil {
		return err
	}
	for _, p := range plans {
		if p.item.Change == job.Updated {
			if _, err := im.Access.SetGroupTitle(ctx, p.item.Name, p.theirs.Title); err != nil {
				return err
			}
		}
	}
	return fanout.Each(width, plans, func(_ int, p *groupPlan) error {
		if p.item.Change == wire.Skipped || p.link.Value.Base == digest(p.theirs) {
			return nil
		}
		if err := im.Fleet.SetSettings(ctx, p.item.Name, p.theirs.Settings); err != nil {
			return err
		}
		p.link.Value.Base = digest(p.theirs)
		return store.Save(ctx, im.Store, &p.link)
	})
}
