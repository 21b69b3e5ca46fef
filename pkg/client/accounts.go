package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// Me returns who the client's token belongs to.
func (c *Client) Me(ctx context.Context) (account.Identity, error) {
	return call[account.Identity](ctx, c, request{method: http.MethodGet, path: v1("me")})
}

// SignIn starts a session, whose token serves as Config.Token. It tries once.
func (c *Client) SignIn(ctx context.Context, user, password string) (account.Session, error) {
	return call[account.Session](ctx, c, request{method: http.MethodPost, path: v1("sessions"), body: wire.SignIn{User: user, Password: password}, once: true})
}

// SignOut ends the session that the client's token belongs to. It tries once.
func (c *Client) SignOut(ctx context.Context) error {
	return c.do(ctx, request{method: http.MethodDelete, path: v1("sessions", "current"), once: true}, nil)
}

// ChangePassword changes the signed-in user's password, which ends all their sessions. It tries once.
func (c *Client) ChangePassword(ctx context.Context, current, next string) error {
	return c.do(ctx, request{method: http.MethodPut, path: v1("me", "password"), body: wire.PasswordChange{Current: current, New: next}, once: true}, nil)
}

// CreateUser creates a user. It tries once.
func (c *Client) CreateUser(ctx context.Context, u account.NewUser) (account.User, error) {
	return call[account.User](ctx, c, request{method: http.MethodPost, path: v1("users"), body: u, once: true})
}

// User returns a user.
func (c *Client) User(ctx context.Context, name string) (account.User, error) {
	return call[account.User](ctx, c, request{method: http.MethodGet, path: v1("users", name)})
}

// Users yields every user, by name.
func (c *Client) Users(ctx context.Context) iter.Seq2[account.User, error] {
	return list[account.User](ctx, c, v1("users"))
}

// UpdateUser sets a user's password or grants. It tries once.
func (c *Client) UpdateUser(ctx context.Context, name string, change account.UserChange) (account.User, error) {
	return call[account.User](ctx, c, request{method: http.MethodPatch, path: v1("users", name), body: change, once: true})
}

// DeleteUser deletes a user, which ends their sessions.
func (c *Client) DeleteUser(ctx context.Context, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: v1("users", name)}, nil)
}

// CreateKey makes an API key, whose token is never shown again. It tries once.
func (c *Client) CreateKey(ctx context.Context, k account.NewKey) (account.IssuedKey, error) {
	return call[account.IssuedKey](ctx, c, request{method: http.MethodPost, path: v1("keys"), body: k, once: true})
}

// Keys yields the API keys that the caller may manage.
func (c *Client) Keys(ctx context.Context) iter.Seq2[account.Key, error] {
	return list[account.Key](ctx, c, v1("keys"))
}

// DeleteKey revokes an API key.
func (c *Client) DeleteKey(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: v1("keys", id)}, nil)
}
