package api

import (
	"context"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

func (s *server) userRoutes() {
	const tag = "Users"
	handle(s, route{id: "create-user", at: "POST /v1/users", need: access.ManageUsers, status: http.StatusCreated, tag: tag, summary: "Create a user"}, s.createUser)
	handle(s, route{id: "list-users", at: "GET /v1/users", need: access.ManageUsers, tag: tag, summary: "List users by name"}, s.listUsers)
	handle(s, route{id: "get-user", at: "GET /v1/users/{name}", need: access.ManageUsers, tag: tag, summary: "Get a user"}, s.getUser)
	handle(s, route{id: "update-user", at: "PATCH /v1/users/{name}", need: access.ManageUsers, tag: tag, summary: "Set a user's password or grants"}, s.updateUser)
	handle(s, route{id: "delete-user", at: "DELETE /v1/users/{name}", need: access.ManageUsers, tag: tag, summary: "Delete a user", doc: "The last administrator cannot be deleted."}, s.deleteUser)
}

// UserPath is the parameter that names a user.
type UserPath struct {
	Name string `path:"name"`
}

func (s *server) createUser(ctx context.Context, p access.Principal, in *struct{ Body account.NewUser }) (*reply[account.User], error) {
	return answer(s.Access.CreateUser(ctx, p, in.Body))
}

func (s *server) listUsers(ctx context.Context, _ access.Principal, in *Paging) (*reply[job.Page[account.User]], error) {
	return answer(s.Access.Users(ctx, in.Cursor, in.Limit))
}

func (s *server) getUser(ctx context.Context, _ access.Principal, in *UserPath) (*reply[account.User], error) {
	return answer(s.Access.User(ctx, in.Name))
}

func (s *server) updateUser(ctx context.Context, p access.Principal, in *struct {
	UserPath
	Body account.UserChange
}) (*reply[account.User], error) {
	return answer(s.Access.UpdateUser(ctx, p, in.Name, in.Body))
}

func (s *server) deleteUser(ctx context.Context, _ access.Principal, in *UserPath) (*noContent, error) {
	return nil, s.Access.DeleteUser(ctx, in.Name)
}
