// Package account holds the plain types of groups, users and keys. Package access keeps and checks them.
package account

import "time"

// Role is how much its holder may do in a group. Each role includes the ones before it, but for Worker.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Admin    Role = "admin"
	// Worker is the part of Operator that a worker process needs, for keys only. It does not include Viewer.
	Worker Role = "worker"
)

// AllGroups in a Grant stands for every group, present and future.
const AllGroups = "*"

// Grant is a role in a group.
type Grant struct {
	Group string `json:"group" doc:"A group's name, or * for all groups."`
	Role  Role   `json:"role" enum:"viewer,operator,admin,worker"`
}

// GroupID numbers a group. It fits 31 bits and is never reused.
type GroupID int32

// Group owns jobs and secrets, and is the unit of access.
type Group struct {
	ID    GroupID `json:"id"`
	Name  string  `json:"name"`
	Title string  `json:"title,omitempty"`
}

// UserID numbers a user. It fits 31 bits and is never reused.
type UserID int32

// User is someone who signs in with a password.
type User struct {
	ID        UserID    `json:"id"`
	Name      string    `json:"name"`
	Grants    []Grant   `json:"grants"`
	CreatedAt time.Time `json:"created_at"`
}

// NewUser asks for a user.
type NewUser struct {
	Name     string  `json:"name"`
	Password string  `json:"password" format:"password"`
	Grants   []Grant `json:"grants,omitempty"`
}

// UserChange edits a user. A nil field is left as it is.
type UserChange struct {
	Password *string `json:"password,omitempty" format:"password" doc:"Ends the user's sessions."`
	Grants   []Grant `json:"grants,omitzero" required:"false" doc:"Replaces all the user's grants."`
}

// Key is an API key, without its token.
type Key struct {
	ID         string    `json:"id"`
	Name       string    `json:"name"`
	Grants     []Grant   `json:"grants"`
	CreatedBy  string    `json:"created_by"`
	CreatedAt  time.Time `json:"created_at"`
	ExpiresAt  time.Time `json:"expires_at,omitzero" required:"false"`
	LastUsedAt time.Time `json:"last_used_at,omitzero" required:"false" doc:"Up to a minute behind."`
}

// NewKey asks for an API key.
type NewKey struct {
	Name      string    `json:"name" doc:"A label; it need not be unique."`
	Grants    []Grant   `json:"grants"`
	ExpiresAt time.Time `json:"expires_at,omitzero" required:"false" doc:"The default is never, or when the key that asks expires."`
}

// IssuedKey is a key as it is shown once, when it is made.
type IssuedKey struct {
	Key
	Token string `json:"token" doc:"Never shown again."`
}

// Session is a signed-in user.
type Session struct {
	Token     string    `json:"token" doc:"Use it as a bearer token."`
	ExpiresAt time.Time `json:"expires_at"`
	User      User      `json:"user"`
}

// Kind is the sort of credential behind a request.
type Kind string

// The kinds.
const (
	KindUser Kind = "user"
	KindKey  Kind = "key"
	KindRoot Kind = "root"
)

// Identity is who a token belongs to.
type Identity struct {
	Kind      Kind      `json:"kind" enum:"user,key,root"`
	Name      string    `json:"name"`
	Grants    []Grant   `json:"grants"`
	ExpiresAt time.Time `json:"expires_at,omitzero" required:"false" doc:"When the token stops working."`
}
