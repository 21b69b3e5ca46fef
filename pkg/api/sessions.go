package api

import (
	"context"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// maxSignInBody is small because anyone can send one.
const maxSignInBody = 8 << 10

func (s *server) sessionRoutes() {
	const tag = "Sessions"
	handle(s, route{id: "sign-in", at: "POST /v1/sessions", public: true, status: http.StatusCreated, maxBody: maxSignInBody, tag: tag, summary: "Sign in"}, s.signIn)
	handle(s, route{id: "sign-out", at: "DELETE /v1/sessions/current", need: access.UseAccount, tag: tag, summary: "Sign out"}, s.signOut)
	handle(s, route{id: "get-me", at: "GET /v1/me", need: access.UseAccount, tag: tag, summary: "Show who the token belongs to"}, me)
	handle(s, route{id: "change-password", at: "PUT /v1/me/password", need: access.UseAccount, tag: tag, summary: "Change the caller's password",
		doc: "Ends all the user's sessions, this one included."}, s.changePassword)
}

func (s *server) signIn(ctx context.Context, _ access.Principal, in *struct{ Body wire.SignIn }) (*reply[account.Session], error) {
	return answer(s.Access.SignIn(ctx, in.Body.User, in.Body.Password))
}

func (s *server) signOut(ctx context.Context, p access.Principal, _ *struct{}) (*noContent, error) {
	return nil, s.Access.SignOut(ctx, p)
}

func me(_ context.Context, p access.Principal, _ *struct{}) (*reply[account.Identity], error) {
	return answer(p.Identity, nil)
}

func (s *server) changePassword(ctx context.Context, p access.Principal, in *struct{ Body wire.PasswordChange }) (*noContent, error) {
	return nil, s.Access.ChangePassword(ctx, p, in.Body.Current, in.Body.New)
}
