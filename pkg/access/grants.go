package access

import (
	"context"
	"fmt"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errGrantTwice = problem.Template{Code: "grant.repeated", Message: `"{group}" is granted twice`, Fix: "keep the one with the role you mean"}

// allGroupsID stands for account.AllGroups.
const allGroupsID account.GroupID = -1

// grant names its group by id, so that it does not pass to a later group of the same name.
type grant struct {
	Group account.GroupID `cbor:"g"`
	Role  account.Role    `cbor:"r"`
}

var fullAccess = grant{allGroupsID, account.Admin}

// show names the groups of grants, and drops those whose group is gone.
func (d directory) show(grants []grant) []account.Grant {
	names := map[account.GroupID]string{allGroupsID: account.AllGroups}
	for _, g := range d.Groups {
		names[g.ID] = g.Name
	}
	shown := []account.Grant{}
	for _, g := range grants {
		if name, ok := names[g.Group]; ok {
			shown = append(shown, account.Grant{Group: name, Role: g.Role})
		}
	}
	return shown
}

// showGrants is directory.show, without the read when no grant names a group.
func (s *Service) showGrants(ctx context.Context, grants []grant) ([]account.Grant, error) {
	if !slices.ContainsFunc(grants, func(g grant) bool { return g.Group != allGroupsID }) {
		return directory{}.show(grants), nil
	}
	dir, err := s.directory(ctx)
	return dir.show(grants), err
}

// grantFrom turns asked-for grants into stored ones. by must be able to do action in each group. That takes
// the highest role, so nobody grants more than they hold.
func (s *Service) grantFrom(ctx context.Context, by Principal, action Action, asked []account.Grant) ([]grant, error) {
	if faults := job.CheckCount("grants", len(asked), 0, MaxGroups+1); faults != nil {
		return nil, faults
	}
	dir, err := s.directory(ctx)
	if err != nil {
		return nil, err
	}
	choices := roles
	if action == ManageUsers {
		choices = roles[1:] // a worker is a process, which has a key
	}
	var grants []grant
	var all problem.List
	seen := map[string]bool{}
	for i, g := range asked {
		field := fmt.Sprintf("grants[%d]", i)
		// Permission comes first, so that a refusal does not tell which groups exist.
		if err := by.Check(action, g.Group); err != nil {
			return nil, problem.All(err).Under(field)
		}
		faults := job.CheckChoice("role", g.Role, choices...)
		id := allGroupsID
		if at, ok := dir.find(g.Group); ok {
			id = dir.Groups[at].ID
		} else if g.Group != account.AllGroups {
			faults = append(faults, unknownGroup("group", g.Group)...)
		}
		if seen[g.Group] {
			faults = append(faults, errGrantTwice.At("group", problem.Args{"group": g.Group}))
		}
		seen[g.Group] = true
		grants = append(grants, grant{id, g.Role})
		all = append(all, faults.Under(field)...)
	}
	return grants, all.Err()
}
