package api

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func (s *server) secretRoutes() {
	const tag = "Secrets"
	handle(s, route{id: "list-secrets", at: "GET " + groupPath + "/secrets", need: access.ListSecrets, tag: tag, summary: "List the names of a group's secrets"}, s.listSecrets)
	handle(s, route{id: "put-secret", at: "PUT " + groupPath + "/secrets/{name}", need: access.ManageSecrets, tag: tag, summary: "Set a secret",
		doc: "Its value is never shown again."}, s.putSecret)
	handle(s, route{id: "delete-secret", at: "DELETE " + groupPath + "/secrets/{name}", need: access.ManageSecrets, tag: tag, summary: "Delete a secret"}, s.deleteSecret)
	handle(s, route{id: "get-signing-key", at: "GET " + groupPath + "/signing-key", need: access.ManageSecrets, tag: tag, summary: "Show the key that signs a group's HTTP calls"},
		s.onSigningKey(s.Secrets.SigningKey))
	handle(s, route{id: "rotate-signing-key", at: "POST " + groupPath + "/signing-key/rotate", need: access.ManageSecrets, tag: tag, summary: "Replace a group's signing key",
		doc: "The old key signs beside the new one for a day."}, s.onSigningKey(s.Secrets.RotateSigningKey))
}

// SecretPath is the parameters that name a secret.
type SecretPath struct {
	Group string `path:"group"`
	Name  string `path:"name"`
}

func (s *server) listSecrets(ctx context.Context, _ access.Principal, in *GroupPath) (*reply[job.Page[wire.Secret]], error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	infos, err := s.Secrets.List(ctx, in.Group)
	return answer(job.Page[wire.Secret]{Items: each(infos, func(i secret.Info) wire.Secret { return wire.Secret(i) })}, err)
}

func (s *server) putSecret(ctx context.Context, p access.Principal, in *struct {
	SecretPath
	Body wire.SecretValue
}) (*noContent, error) {
	if _, err := s.Access.Group(ctx, in.Group); err != nil {
		return nil, err
	}
	if err := s.guardSecret(ctx, p, in.SecretPath); err != nil {
		return nil, err
	}
	return nil, s.Secrets.Set(ctx, in.Group, in.Name, in.Body.Value)
}

func (s *server) deleteSecret(ctx context.Context, p access.Principal, in *SecretPath) (*noContent, error) {
	if err := s.guardSecret(ctx, p, *in); err != nil {
		return nil, err
	}
	return nil, s.Secrets.Delete(ctx, in.Group, in.Name)
}

func (s *server) onSigningKey(act func(ctx context.Context, group string) (string, error)) func(context.Context, access.Principal, *GroupPath) (*reply[wire.SigningKey], error) {
	return func(ctx context.Context, _ access.Principal, in *GroupPath) (*reply[wire.SigningKey], error) {
		// The vault makes a key on first use, which a later group of this name would inherit.
		if _, err := s.Access.Group(ctx, in.Group); err != nil {
			return nil, err
		}
		key, err := act(ctx, in.Group)
		return answer(wire.SigningKey{Key: key}, err)
	}
}

// guardSecret gives a secret the protection of the channels that use it, since changing it can redirect them.
func (s *server) guardSecret(ctx context.Context, p access.Principal, path SecretPath) error {
	channels, err := s.Alerts.Channels(ctx, engine.Scope{Groups: []string{path.Group}})
	for _, c := range channels {
		settings, _ := json.Marshal(c.ChannelSettings) // plain fields cannot fail
		if err == nil && strings.Contains(string(settings), secret.Reference(path.Name)) {
			err = guardAllGroups(p)(c.ChannelSettings)
		}
	}
	return err
}
