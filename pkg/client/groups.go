package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// CreateGroup creates a group. An existing one is returned, unless another title is given, which is a Conflict.
func (c *Client) CreateGroup(ctx context.Context, name, title string) (account.Group, error) {
	return call[account.Group](ctx, c, request{method: http.MethodPost, path: v1("groups"), body: wire.NewGroup{Name: name, Title: title}})
}

// Group returns a group.
func (c *Client) Group(ctx context.Context, name string) (account.Group, error) {
	return call[account.Group](ctx, c, request{method: http.MethodGet, path: inGroup(name)})
}

// Groups yields the groups that the caller may see, by name.
func (c *Client) Groups(ctx context.Context) iter.Seq2[account.Group, error] {
	return list[account.Group](ctx, c, v1("groups"))
}

// SetGroupTitle changes a group's title.
func (c *Client) SetGroupTitle(ctx context.Context, name, title string) (account.Group, error) {
	return call[account.Group](ctx, c, request{method: http.MethodPut, path: inGroup(name), body: wire.GroupChange{Title: title}})
}

// DeleteGroup deletes a group that has no jobs, with its secrets and the grants on it.
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: inGroup(name)}, nil)
}

// SetSecret stores a secret of a group, replacing any of that name.
func (c *Client) SetSecret(ctx context.Context, group, name, value string) error {
	return c.do(ctx, request{method: http.MethodPut, path: inGroup(group, "secrets", name), body: wire.SecretValue{Value: value}}, nil)
}

// Secrets yields the names of a group's secrets.
func (c *Client) Secrets(ctx context.Context, group string) iter.Seq2[wire.Secret, error] {
	return list[wire.Secret](ctx, c, inGroup(group, "secrets"))
}

// DeleteSecret deletes a secret of a group.
func (c *Client) DeleteSecret(ctx context.Context, group, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: inGroup(group, "secrets", name)}, nil)
}

// SigningKey returns the key that signs a group's HTTP calls.
func (c *Client) SigningKey(ctx context.Context, group string) (wire.SigningKey, error) {
	return call[wire.SigningKey](ctx, c, request{method: http.MethodGet, path: inGroup(group, "signing-key")})
}

// RotateSigningKey gives a group a new signing key. It tries once.
func (c *Client) RotateSigningKey(ctx context.Context, group string) (wire.SigningKey, error) {
	return call[wire.SigningKey](ctx, c, request{method: http.MethodPost, path: inGroup(group, "signing-key", "rotate"), once: true})
}
