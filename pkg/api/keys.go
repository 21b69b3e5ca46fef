package api

import (
	"context"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/account"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

func (s *server) keyRoutes() {
	const tag = "Keys"
	handle(s, route{id: "create-key", at: "POST /v1/keys", need: access.ManageKeys, status: http.StatusCreated, tag: tag, summary: "Make an API key",
		doc: "The caller must be an admin of each group that it grants. The token is shown only here."}, s.createKey)
	handle(s, route{id: "list-keys", at: "GET /v1/keys", need: access.ManageKeys, tag: tag, summary: "List the API keys that the caller may manage"}, s.listKeys)
	handle(s, route{id: "delete-key", at: "DELETE /v1/keys/{id}", need: access.ManageKeys, tag: tag, summary: "Revoke an API key"}, s.deleteKey)
}

func (s *server) createKey(ctx context.Context, p access.Principal, in *struct{ Body account.NewKey }) (*reply[account.IssuedKey], error) {
	return answer(s.Access.CreateKey(ctx, p, in.Body))
}

func (s *server) listKeys(ctx context.Context, p access.Principal, in *Paging) (*reply[job.Page[account.Key]], error) {
	return answer(s.Access.Keys(ctx, p, in.Cursor, in.Limit))
}

func (s *server) deleteKey(ctx context.Context, p access.Principal, in *struct {
	ID string `path:"id"`
}) (*noContent, error) {
	return nil, s.Access.DeleteKey(ctx, p, in.ID)
}
