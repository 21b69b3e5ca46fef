package access

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// MaxGroups is few enough that all of them, with the longest names and titles, fit one item.
	MaxGroups = 1000
	// MaxTitle bounds a group's title in bytes.
	MaxTitle = 192
	// DefaultGroupID is the highest id, out of the way of imported ones.
	DefaultGroupID account.GroupID = math.MaxInt32
)

var (
	errNoGroup      = problem.Template{Kind: problem.NotFound, Code: "group.not_found", Message: `there is no group "{group}"`, Fix: "list the groups with: secondhand group list"}
	errUnknownGroup = problem.Template{Code: "group.unknown", Message: `there is no group "{group}"`, Fix: "create it first: secondhand group create {group}"}
	errGroupExists  = problem.Template{Kind: problem.Conflict, Code: "group.exists", Message: `the group "{group}" exists with another title`, Fix: "choose another name, or change its title"}
	errGroupLimit   = problem.Template{Kind: problem.Conflict, Code: "group.limit", Message: "there are already {limit} groups", Fix: "delete one that is not used"}
	errDefaultGroup = problem.Template{Kind: problem.Conflict, Code: "group.default", Message: "the default group cannot be deleted", Fix: "leave it empty if you do not use it"}
)

const groupCounter = "group"

var directoryKey = store.Key{Partition: "groups", Sort: "groups"}

// directory holds every group, by name. As one item it takes one read to resolve any grants, and one
// conditional write to keep names unique and the limit exact.
type directory struct {
	Groups []group `cbor:"groups"`
}

// group is account.Group with short keys.
type group struct {
	ID    account.GroupID `cbor:"i"`
	Name  string          `cbor:"n"`
	Title string          `cbor:"t,omitempty"`
}

// withDefault fills in a directory that was never written.
func (d directory) withDefault() directory {
	if len(d.Groups) == 0 {
		d.Groups = []group{{ID: DefaultGroupID, Name: job.DefaultGroup}}
	}
	return d
}

func (d directory) find(name string) (int, bool) {
	return slices.BinarySearchFunc(d.Groups, name, func(g group, name string) int { return strings.Compare(g.Name, name) })
}

func (s *Service) directory(ctx context.Context) (directory, error) {
	r, err := store.Get[directory](ctx, s.store, directoryKey)
	return r.Value.withDefault(), err
}

func (s *Service) changeDirectory(ctx context.Context, change func(*directory) error) error {
	_, err := store.Update(ctx, s.store, directoryKey, func(r *store.Record[directory]) error {
		r.Value = r.Value.withDefault()
		return change(&r.Value)
	})
	return err
}

func noGroup(name string) error { return errNoGroup.At("group", problem.Args{"group": name}) }

// unknownGroup suggests a command only for a name that is safe to paste into a shell.
func unknownGroup(field, name string) problem.List {
	if faults := job.CheckName(field, name); faults != nil {
		return faults
	}
	return problem.List{errUnknownGroup.At(field, problem.Args{"group": name})}
}

// Groups returns the groups that p may view, by name.
func (s *Service) Groups(ctx context.Context, p Principal) ([]account.Group, error) {
	dir, err := s.directory(ctx)
	if err != nil {
		return nil, err
	}
	groups := []account.Group{}
	for _, g := range dir.Groups {
		if p.Can(View, g.Name) {
			groups = append(groups, account.Group(g))
		}
	}
	return groups, nil
}

// Group returns a group, or a NotFound problem.
func (s *Service) Group(ctx context.Context, name string) (account.Group, error) {
	dir, err := s.directory(ctx)
	if err != nil {
		return account.Group{}, err
	}
	at, ok := dir.find(name)
	if !ok {
		return account.Group{}, noGroup(name)
	}
	return account.Group(dir.Groups[at]), nil
}

// CheckGroups returns a problem, at field(i), for the first use of each name that is not a group.
func (s *Service) CheckGroups(ctx context.Context, names []string, field func(i int) string) error {
	dir, err := s.directory(ctx)
	if err != nil {
		return err
	}
	var faults problem.List
	seen := map[string]bool{}
	for i, name := range names {
		if _, ok := dir.find(name); !ok && !seen[name] {
			seen[name] = true
			faults = append(faults, unknownGroup(field(i), name)...)
		}
	}
	return faults.Err()
}

// CreateGroup creates a group. A repeat returns the existing one, with created false.
func (s *Service) CreateGroup(ctx context.Context, name, title string) (_ account.Group, created bool, _ error) {
	if faults := slices.Concat(job.CheckName("name", name), job.CheckSize("title", title, MaxTitle)); faults != nil {
		return account.Group{}, false, faults
	}
	var result group
	err := s.changeDirectory(ctx, func(d *directory) error {
		at, exists := d.find(name)
		created = !exists
		switch {
		case exists && title != "" && d.Groups[at].Title != title:
			return errGroupExists.At("name", problem.Args{"group": name})
		case exists:
			result = d.Groups[at]
			return store.ErrUnchanged
		case len(d.Groups) >= MaxGroups:
			return errGroupLimit.At("", problem.Args{"limit": strconv.Itoa(MaxGroups)})
		case result.ID == 0:
			id, err := s.NewGroupID(ctx)
			if err != nil {
				return err
			}
			result = group{ID: id, Name: name, Title: title}
		}
		d.Groups = slices.Insert(d.Groups, at, result)
		return nil
	})
	return account.Group(result), created, err
}

// SetGroupTitle changes a group's title.
func (s *Service) SetGroupTitle(ctx context.Context, name, title string) (account.Group, error) {
	if faults := job.CheckSize("title", title, MaxTitle); faults != nil {
		return account.Group{}, faults
	}
	var result group
	err := s.changeDirectory(ctx, func(d *directory) error {
		at, ok := d.find(name)
		if !ok {
			return noGroup(name)
		}
		d.Groups[at].Title = title
		result = d.Groups[at]
		return nil
	})
	return account.Group(result), err
}

// DeleteGroup deletes a group, which ends every grant on it. It first calls release, which clears what the
// group owns in other tables or refuses, so that a fault in between leaves a group that can be deleted again.
func (s *Service) DeleteGroup(ctx context.Context, name string, release func() error) error {
	if name == job.DefaultGroup {
		return errDefaultGroup.At("group", nil)
	}
	g, err := s.Group(ctx, name)
	if err != nil {
		return err
	}
	if err := release(); err != nil {
		return err
	}
	if _, err := store.Create(ctx, s.store, &store.Record[bool]{Meta: store.Meta{Key: retiredKey(g.ID)}}); err != nil {
		return err
	}
	return s.changeDirectory(ctx, func(d *directory) error {
		d.Groups = slices.DeleteFunc(d.Groups, func(other group) bool { return other.ID == g.ID })
		return nil
	})
}
