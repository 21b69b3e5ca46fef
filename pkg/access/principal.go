package access

import (
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

var (
	errForbidden    = problem.Template{Kind: problem.Forbidden, Code: "access.denied", Message: `this needs the role {role} in the group "{group}"`, Fix: "ask an administrator for it, or use another key"}
	errForbiddenAll = problem.Template{Kind: problem.Forbidden, Code: "access.denied_all_groups", Message: "this needs the role {role} on all groups", Fix: "ask an administrator for it, or use another key"}
	errForbiddenAny = problem.Template{Kind: problem.Forbidden, Code: "access.denied_any_group", Message: "this needs the role {role} in at least one group", Fix: "ask an administrator for it, or use another key"}
)

// Action is something that takes permission.
type Action uint8

// The actions. Nobody may do the zero Action.
const (
	// UseAccount is what any valid token may do: see itself, sign out, preview a schedule.
	UseAccount Action = iota + 1
	// View reads a group with its jobs, runs and reports.
	View
	// RunJobs runs, pauses and resumes jobs.
	RunJobs
	// EditJobs creates, changes and deletes jobs.
	EditJobs
	// ListSecrets reads the names of secrets.
	ListSecrets
	// ManageSecrets sets and deletes secrets, and reads and rotates the signing key.
	ManageSecrets
	// EditGroup changes a group's title.
	EditGroup
	// ManageKeys makes, lists and revokes the API keys that reach a group.
	ManageKeys
	// ManageGroups creates and deletes groups.
	ManageGroups
	// ManageUsers creates, lists, changes and deletes users.
	ManageUsers
	// Import brings groups, jobs and users over from another scheduler.
	Import
	// ViewWork reads a group's runs with their chunks, and the jobs that run on workers.
	ViewWork
	// Work claims chunks, and saves the jobs that run on workers.
	Work
)

// rule is what an action takes: a role in the group concerned, or, if global, on all groups.
type rule struct {
	role   account.Role
	global bool
	// worker lets account.Worker do it too.
	worker bool
}

var rules = map[Action]rule{
	View:          {role: account.Viewer},
	ViewWork:      {role: account.Viewer, worker: true},
	Work:          {role: account.Operator, worker: true},
	RunJobs:       {role: account.Operator},
	EditJobs:      {role: account.Operator},
	ListSecrets:   {role: account.Operator},
	ManageSecrets: {role: account.Admin},
	EditGroup:     {role: account.Admin},
	ManageKeys:    {role: account.Admin},
	ManageGroups:  {role: account.Admin, global: true},
	ManageUsers:   {role: account.Admin, global: true},
	Import:        {role: account.Admin, global: true},
}

// roles is in rising order. A worker is the least, and does only what a rule lets it.
var roles = []account.Role{account.Worker, account.Viewer, account.Operator, account.Admin}

func (r rule) admits(held account.Role) bool {
	return r.worker && held == account.Worker || slices.Contains(roles, r.role) && slices.Index(roles, held) >= slices.Index(roles, r.role)
}

// Principal is an authenticated caller. The zero value may do nothing.
type Principal struct {
	account.Identity
	// session is zero for a key.
	session store.Key
}

// Can reports whether p may do an action in a group, which need not exist.
// With account.AllGroups it asks about all groups at once.
func (p Principal) Can(action Action, group string) bool {
	if action == UseAccount {
		return p.Kind != ""
	}
	rule := rules[action]
	return slices.ContainsFunc(p.Grants, func(g account.Grant) bool {
		return rule.admits(g.Role) && (g.Group == account.AllGroups || g.Group == group && !rule.global)
	})
}

// Check is Can, with a refusal as a problem that names the missing role.
func (p Principal) Check(action Action, group string) error {
	rule := rules[action]
	switch {
	case p.Can(action, group):
		return nil
	case rule.global || group == account.AllGroups:
		return errForbiddenAll.At("", problem.Args{"role": string(rule.role)})
	}
	return errForbidden.At("", problem.Args{"role": string(rule.role), "group": group})
}

// CheckAny refuses a caller who may do an action in no group at all.
func (p Principal) CheckAny(action Action) error {
	if scope := p.Scope(action); scope.All || len(scope.Groups) > 0 {
		return nil
	}
	if rules[action].global {
		return p.Check(action, account.AllGroups)
	}
	return errForbiddenAny.At("", problem.Args{"role": string(rules[action].role)})
}

// Scope is the groups that a list may show. The zero value shows nothing.
type Scope struct {
	All    bool
	Groups []string
}

// Scope returns the groups in which p may do an action, by name.
func (p Principal) Scope(action Action) Scope {
	if p.Can(action, account.AllGroups) {
		return Scope{All: true}
	}
	var scope Scope
	for _, g := range p.Grants {
		if p.Can(action, g.Group) {
			scope.Groups = append(scope.Groups, g.Group)
		}
	}
	slices.Sort(scope.Groups)
	return scope
}
