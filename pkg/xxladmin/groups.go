package xxladmin

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
)

// The address types.
const (
	selfRegistered = 0
	listed         = 1
)

var (
	errNoGroup   = problem.Template{Kind: problem.NotFound, Code: "xxl.group_not_found", Message: "there is no group {id} that you may view", Fix: "take the id from /jobgroup/pageList"}
	errGroupRace = problem.Template{Kind: problem.Conflict, Code: "xxl.group_race", Message: `the group "{group}" has just been created by another request`, Fix: "list the groups again"}
	errMarkup    = problem.Template{Code: "xxl.markup", Message: "it holds < or >", Fix: "leave them out"}
)

type groupRow struct {
	ID           account.GroupID `json:"id"`
	AppName      string          `json:"appname"`
	Title        string          `json:"title"`
	Name         string          `json:"name"`
	AddressType  int             `json:"addressType"`
	AddressList  *string         `json:"addressList"`
	RegistryList []string        `json:"registryList"`
	// UpdateTime is always null: groups have no such date.
	UpdateTime *string `json:"updateTime"`
	group      string
}

// loadGroups reads the groups that the caller may view, if the fields read so far are good.
func (c *call) loadGroups() (err error) {
	if c.faults != nil {
		return c.faults
	}
	if c.groups == nil {
		c.groups, err = c.Access.Groups(c.ctx, c.who)
	}
	return err
}

// groupID gives zero for a group that is not among those loaded.
func (c *call) groupID(name string) account.GroupID {
	at, ok := slices.BinarySearchFunc(c.groups, name, func(g account.Group, name string) int { return strings.Compare(g.Name, name) })
	if !ok {
		return 0
	}
	return c.groups[at].ID
}

// group returns a group in which the caller may do an action.
func (c *call) group(action access.Action, id account.GroupID) (account.Group, error) {
	if err := c.loadGroups(); err != nil {
		return account.Group{}, err
	}
	at := slices.IndexFunc(c.groups, func(g account.Group) bool { return g.ID == id })
	if at < 0 {
		return account.Group{}, errNoGroup.At("", problem.Args{"id": strconv.Itoa(int(id))})
	}
	return c.groups[at], c.who.Check(action, c.groups[at].Name)
}

// scope returns one group, or for an id below 1 all those in which the caller may do an action.
func (c *call) scope(action access.Action, id int32) (engine.Scope, error) {
	if id < 1 {
		return engine.Scope(c.who.Scope(action)), c.loadGroups()
	}
	g, err := c.group(action, account.GroupID(id))
	return engine.Scope{Groups: []string{g.Name}}, err
}

func (c *call) showGroup(g account.Group) (groupRow, error) {
	settings, err := c.Scheduler.Fleet.Settings(c.ctx, g.Name)
	title := cmp.Or(g.Title, g.Name)
	row := groupRow{ID: g.ID, AppName: settings.App, Title: title, Name: title, group: g.Name}
	if len(settings.Addresses) > 0 {
		row.AddressType = listed
	}
	return row, err
}

func (c *call) withAddresses(row groupRow) (groupRow, error) {
	addresses, err := c.Scheduler.Fleet.Addresses(c.ctx, row.group)
	if len(addresses) > 0 {
		row.AddressList, row.RegistryList = new(strings.Join(addresses, ",")), addresses
	}
	return row, err
}

func (c *call) listGroups() (any, error) {
	w := c.window()
	if err := c.loadGroups(); err != nil {
		return nil, err
	}
	all, err := convertAll(c.groups, c.showGroup)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(g groupRow) bool {
		return !c.matches("appname", g.AppName) || !c.matches(c.alias("title", "name"), g.Title)
	})
	slices.SortFunc(all, func(a, b groupRow) int {
		return cmp.Or(compareFolded(a.AppName, b.AppName), compareFolded(a.Title, b.Title), cmp.Compare(a.ID, b.ID))
	})
	rows, err := convertAll(within(w, all), c.withAddresses)
	return w.page(rows, len(all)), err
}

func compareFolded(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) }

func (c *call) loadGroup() (any, error) {
	g, err := c.group(access.View, account.GroupID(c.id()))
	if err != nil {
		return nil, err
	}
	row, err := c.showGroup(g)
	if err != nil {
		return nil, err
	}
	return c.withAddresses(row)
}

func (c *call) groupFields() (title string, settings fleet.Settings) {
	titleField := c.alias("title", "name")
	title, settings.App = c.required(titleField), c.sized("appname", 4, 64)
	c.faults = append(c.faults, job.CheckSize(titleField, title, access.MaxTitle)...)
	for _, name := range []string{"appname", titleField} {
		if strings.ContainsAny(c.text(name), "<>") {
			c.faults = append(c.faults, errMarkup.At(name, nil))
		}
	}
	if c.optional("addressType", selfRegistered, selfRegistered, listed) == listed {
		if settings.Addresses = xxl.Split(c.text("addressList")); settings.Addresses == nil {
			c.faults = append(c.faults, errMissing.At("addressList", nil))
		}
	}
	for _, fault := range c.Scheduler.Fleet.CheckSettings(settings) {
		if strings.HasPrefix(fault.Field, "addresses") {
			fault.Field = "addressList"
		}
		c.faults = append(c.faults, fault)
	}
	return title, settings
}

func (c *call) addGroup() (any, error) {
	title, settings := c.groupFields()
	if err := c.loadGroups(); err != nil {
		return nil, err
	}
	name := xxl.GroupName(settings.App, 0, func(name string) bool { return c.groupID(name) != 0 })
	_, created, err := c.Access.CreateGroup(c.ctx, name, title)
	if err != nil {
		return nil, err
	}
	if !created {
		return nil, errGroupRace.At("appname", problem.Args{"group": name})
	}
	return nil, c.Scheduler.Fleet.SetSettings(c.ctx, name, settings)
}

func (c *call) updateGroup() (any, error) {
	title, settings := c.groupFields()
	g, err := c.group(access.ManageGroups, account.GroupID(c.id()))
	if err == nil {
		err = c.Scheduler.Fleet.SetSettings(c.ctx, g.Name, settings)
	}
	if err == nil {
		_, err = c.Access.SetGroupTitle(c.ctx, g.Name, title)
	}
	return nil, err
}

func (c *call) removeGroup() (any, error) {
	g, err := c.group(access.ManageGroups, account.GroupID(c.id()))
	if err != nil {
		return nil, err
	}
	return nil, c.deleteGroup(g.Name)
}

func (c *call) deleteGroup(name string) error {
	return c.Access.DeleteGroup(c.ctx, name, func() error { return c.Scheduler.ReleaseGroup(c.ctx, name, c.Secrets) })
}
