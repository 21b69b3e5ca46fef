package alert

import (
	"context"
	"slices"
)

// CanMail reports whether there is an e-mail channel to carry the alarm mail of a group's jobs.
func (s *Service) CanMail(ctx context.Context, group string) (bool, error) {
	all, err := s.readChannels(ctx, "")
	return slices.ContainsFunc(all, func(r channelRecord) bool {
		return r.Value.Email != nil && (r.Value.AllGroups || refOf(r.Key.Sort).Group == group)
	}), err
}
