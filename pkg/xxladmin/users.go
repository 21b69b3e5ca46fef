package xxladmin

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/xxl"
)

// The roles.
const (
	ordinary      = 0
	administrator = 1
)

// userPage is how many users one read takes.
const userPage = 500

var (
	errNoUser  = problem.Template{Kind: problem.NotFound, Code: "xxl.user_not_found", Message: "there is no user {id}", Fix: "take the id from /user/pageList"}
	errOwnUser = problem.Template{Code: "xxl.own_user", Message: "you cannot change or delete your own account here", Fix: "ask another administrator, or use /auth/updatePwd for your password"}
)

var fullAccess = account.Grant{Group: account.AllGroups, Role: account.Admin}

type userRow struct {
	ID         account.UserID `json:"id"`
	Username   string         `json:"username"`
	Role       int32          `json:"role"`
	Permission string         `json:"permission"`
}

// inPermission reports whether a grant shows in an ordinary user's permission list.
func inPermission(g account.Grant) bool {
	return g.Group != account.AllGroups && g.Role != account.Viewer
}

func (c *call) showUser(u account.User) userRow {
	if slices.Contains(u.Grants, fullAccess) {
		return userRow{u.ID, u.Name, administrator, ""}
	}
	var ids []account.GroupID
	for _, g := range u.Grants {
		if inPermission(g) {
			ids = append(ids, c.groupID(g.Group))
		}
	}
	return userRow{u.ID, u.Name, ordinary, xxl.JoinIDs(ids)}
}

// users reads every user, if the fields read so far are good. They are kept by name, and asked for by id.
func (c *call) users() (all []account.User, _ error) {
	if err := c.loadGroups(); err != nil {
		return nil, err
	}
	read := func(cursor string) (job.Page[account.User], error) { return c.Access.Users(c.ctx, cursor, userPage) }
	err := eachPage(read, func(users []account.User) error {
		all = append(all, users...)
		return nil
	})
	return all, err
}

func (c *call) listUsers() (any, error) {
	w, role := c.window(), c.number("role", -1)
	users, err := c.users()
	var rows []userRow
	for _, u := range users {
		if row := c.showUser(u); c.matches("username", u.Name) && (role < 0 || row.Role == role) {
			rows = append(rows, row)
		}
	}
	return w.page(within(w, rows), len(rows)), err
}

// otherUser returns the user that the request names, who must not be the caller.
func (c *call) otherUser() (account.User, error) {
	id := account.UserID(c.id())
	users, err := c.users()
	switch at := slices.IndexFunc(users, func(u account.User) bool { return u.ID == id }); {
	case err != nil:
		return account.User{}, err
	case at < 0:
		return account.User{}, errNoUser.At("id", problem.Args{"id": strconv.Itoa(int(id))})
	case c.who.Kind == account.KindUser && users[at].Name == c.who.Name:
		return account.User{}, errOwnUser.At("id", nil)
	default:
		return users[at], nil
	}
}

// grants reads role and permission over the grants that a user holds, and keeps those that they cannot express.
func (c *call) grants(held []account.Grant) ([]account.Grant, error) {
	if c.optional("role", ordinary, ordinary, administrator) == administrator {
		return []account.Grant{fullAccess}, c.faults.Err()
	}
	ids, err := xxl.ParseIDs[account.GroupID]("permission", c.text("permission"))
	if err = cmp.Or(c.faults.Err(), err); err != nil {
		return nil, err
	}
	grants := []account.Grant{}
	for _, id := range ids {
		g, err := c.group(access.ManageUsers, id)
		if err != nil {
			return nil, atField("permission", err)
		}
		grant := account.Grant{Group: g.Name, Role: account.Admin}
		if !slices.Contains(held, grant) {
			grant.Role = account.Operator
		}
		grants = append(grants, grant)
	}
	for _, g := range held {
		if g != fullAccess && !inPermission(g) && !slices.Contains(ids, c.groupID(g.Group)) {
			grants = append(grants, g)
		}
	}
	return grants, nil
}

func (c *call) addUser() (any, error) {
	u := account.NewUser{Name: strings.TrimSpace(c.required("username")), Password: c.required("password")}
	var err error
	if u.Grants, err = c.grants(nil); err == nil {
		_, err = c.Access.CreateUser(c.ctx, c.who, u)
	}
	return nil, err
}

func (c *call) updateUser() (any, error) {
	u, err := c.otherUser()
	if err != nil {
		return nil, err
	}
	var change account.UserChange
	if password := c.text("password"); strings.TrimSpace(password) != "" {
		change.Password = &password
	}
	if change.Grants, err = c.grants(u.Grants); err == nil {
		_, err = c.Access.UpdateUser(c.ctx, c.who, u.Name, change)
	}
	return nil, err
}

func (c *call) removeUser() (any, error) {
	u, err := c.otherUser()
	if err == nil {
		err = c.Access.DeleteUser(c.ctx, u.Name)
	}
	if isKind(err, problem.NotFound) {
		err = nil
	}
	return nil, err
}
