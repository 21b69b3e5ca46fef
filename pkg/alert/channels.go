package alert

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const (
	// MaxChannels bounds the channels of one group.
	MaxChannels = 50
	// maxBacklog is how far a channel's backlog is counted.
	maxBacklog = 1000
	// cacheTime is how long a process goes by the channels that it has read.
	cacheTime = 2 * time.Second

	channelPartition = "channel"
)

var (
	errNoChannel      = problem.Template{Kind: problem.NotFound, Code: "channel.not_found", Message: `group "{group}" has no channel named "{name}"`, Fix: "list the channels with `secondhand channel list`"}
	errUnknownChannel = problem.Template{Code: "channel.unknown", Message: `group "{group}" has no channel named "{name}"`, Fix: "add it with `secondhand channel set`, or correct its name"}
	errTooMany        = problem.Template{Kind: problem.Conflict, Code: "channel.too_many", Message: `group "{group}" already has {limit} channels`, Fix: "delete one first"}
)

type channelRecord = store.Record[alerting.ChannelSettings]

func channelKey(ref job.Ref) store.Key {
	return store.Key{Partition: channelPartition, Sort: sortKey(ref)}
}

func refArgs(ref job.Ref) problem.Args { return problem.Args{"group": ref.Group, "name": ref.Name} }

// Guard may refuse a change, given the settings that it would replace, which are zero for a new channel.
type Guard func(old alerting.ChannelSettings) error

// SetChannel creates or replaces a channel. A backlog is tried again at once.
func (s *Service) SetChannel(ctx context.Context, ref job.Ref, settings alerting.ChannelSettings, guard Guard) (alerting.NamedChannel, error) {
	var none alerting.NamedChannel
	if err := slices.Concat(job.CheckName("group", ref.Group), job.CheckName("name", ref.Name)).Err(); err != nil {
		return none, err
	}
	siblings, err := s.groupChannels(ctx, ref.Group)
	if err != nil {
		return none, err
	}
	r, err := store.Update(ctx, s.store, channelKey(ref), func(r *channelRecord) error {
		if err := guard(r.Value); err != nil {
			return err
		}
		if !r.Exists() && len(siblings) >= MaxChannels {
			return errTooMany.At("name", problem.Args{"group": ref.Group, "limit": strconv.Itoa(MaxChannels)})
		}
		r.Value = settings
		return s.cfg.Sender.Check(ctx, ref.Group, settings.Channel)
	})
	s.cache.forget()
	if err == nil {
		err = s.changeOutbox(ctx, ref, (*outbox).hurry)
	}
	if err != nil {
		return none, err
	}
	return s.viewChannel(ctx, r)
}

// Channel returns a channel and its status.
func (s *Service) Channel(ctx context.Context, ref job.Ref) (alerting.NamedChannel, error) {
	r, err := s.findChannel(ctx, ref)
	if err != nil {
		return alerting.NamedChannel{}, err
	}
	return s.viewChannel(ctx, r)
}

// Channels lists the channels in a scope, by group and name.
func (s *Service) Channels(ctx context.Context, scope engine.Scope) ([]alerting.NamedChannel, error) {
	all, err := s.readChannels(ctx, "")
	if err != nil {
		return nil, err
	}
	views := []alerting.NamedChannel{}
	for _, r := range all {
		if inScope(scope, refOf(r.Key.Sort).Group) {
			view, err := s.viewChannel(ctx, r)
			if err != nil {
				return nil, err
			}
			views = append(views, view)
		}
	}
	return views, nil
}

func inScope(scope engine.Scope, group string) bool {
	return scope.All || slices.Contains(scope.Groups, group)
}

// DeleteChannel removes a channel with its backlog. Jobs that name it fall back to their group's defaults.
func (s *Service) DeleteChannel(ctx context.Context, ref job.Ref, guard Guard) error {
	r, err := s.findChannel(ctx, ref)
	if err != nil {
		return err
	}
	if err := guard(r.Value); err != nil {
		return err
	}
	return s.deleteChannel(ctx, r)
}

// DeleteGroup removes all of a group's channels.
func (s *Service) DeleteGroup(ctx context.Context, group string) error {
	all, err := s.groupChannels(ctx, group)
	if err != nil {
		return err
	}
	return fanout.Each(width, all, func(_ int, r channelRecord) error { return s.deleteChannel(ctx, r) })
}

func (s *Service) deleteChannel(ctx context.Context, r channelRecord) error {
	defer s.cache.forget()
	if err := s.store.Delete(ctx, r.Key, r.Version); err != nil {
		return fmt.Errorf("delete channel %s: %w", refOf(r.Key.Sort), err)
	}
	return s.discardOutbox(ctx, refOf(r.Key.Sort))
}

// TestChannel sends a message now. A refusal by the channel is in the Delivery, and is no error.
func (s *Service) TestChannel(ctx context.Context, ref job.Ref) (alerting.Delivery, error) {
	r, err := s.findChannel(ctx, ref)
	if err != nil {
		return alerting.Delivery{}, err
	}
	failure := s.send(ctx, ref, r.Value, rand.Text(), testWording(ref), alerting.Summary{Topic: alerting.TopicTest})
	err = s.changeOutbox(ctx, ref, func(o *outbox) bool {
		if o.record(failure, r.Value.MinGap()); failure == nil {
			o.hurry()
		}
		return true
	})
	if failure != nil {
		return alerting.Delivery{Error: clip(failure.Error())}, err
	}
	return alerting.Delivery{OK: true}, err
}

// Check refuses a job that names a channel which its group does not have, or a malformed address.
func (s *Service) Check(ctx context.Context, d job.Definition) error {
	if d.Alerts == nil {
		return nil
	}
	faults := notify.CheckRecipients("alerts.email", d.Alerts.Email)
	for i, name := range d.Alerts.Channels {
		// Not from the cache: another process may have just made it.
		ref := job.Ref{Group: d.Ref().Group, Name: name}
		if _, err := s.findChannel(ctx, ref); errNoChannel.Matches(err) {
			faults = append(faults, errUnknownChannel.At(fmt.Sprintf("alerts.channels[%d]", i), refArgs(ref)))
		} else if err != nil {
			return err
		}
	}
	return faults.Err()
}

func (s *Service) findChannel(ctx context.Context, ref job.Ref) (channelRecord, error) {
	r, err := store.Get[alerting.ChannelSettings](ctx, s.store, channelKey(ref))
	if err == nil && !r.Exists() {
		err = errNoChannel.At("name", refArgs(ref))
	}
	return r, err
}

func (s *Service) groupChannels(ctx context.Context, group string) ([]channelRecord, error) {
	return s.readChannels(ctx, sortKey(job.Ref{Group: group}))
}

func (s *Service) readChannels(ctx context.Context, prefix string) (all []channelRecord, err error) {
	err = store.Each(ctx, s.store, store.Prefix(channelPartition, prefix, pageSize), func(r channelRecord) error {
		all = append(all, r)
		return nil
	})
	return all, err
}

func (s *Service) viewChannel(ctx context.Context, r channelRecord) (alerting.NamedChannel, error) {
	ref := refOf(r.Key.Sort)
	status, err := s.outboxStatus(ctx, ref)
	return alerting.NamedChannel{Group: ref.Group, Name: ref.Name, ChannelSettings: r.Value, Status: status}, err
}

func (s *Service) outboxStatus(ctx context.Context, ref job.Ref) (alerting.ChannelStatus, error) {
	box, err := store.Get[outbox](ctx, s.store, outboxKey(ref))
	status := box.Value.Status
	if err != nil || box.Value.next().IsZero() {
		return status, err
	}
	notes, err := s.store.Range(ctx, store.Range{Partition: notePartition(ref), Limit: maxBacklog})
	if status.Backlog = len(notes); len(notes) > 0 {
		status.NextTry = box.Value.Due
	}
	return status, err
}

// channelCache holds every channel, so that a storm reads them once.
type channelCache struct {
	// turn is a lock whose wait can be given up.
	turn  chan struct{}
	all   []channelRecord
	until time.Time
}

func (c *channelCache) forget() {
	c.turn <- struct{}{}
	c.until = time.Time{}
	<-c.turn
}

func (s *Service) cachedChannels(ctx context.Context) ([]channelRecord, error) {
	c := &s.cache
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if began := time.Now(); !began.Before(c.until) {
		all, err := s.readChannels(ctx, "")
		if err != nil {
			return nil, err
		}
		c.all, c.until = all, began.Add(cacheTime)
	}
	return c.all, nil
}

// audience returns the alarms and channels that hear a job of a group, which names some or none.
func (s *Service) audience(ctx context.Context, group string, names, addresses []string) ([]job.Ref, error) {
	all, err := s.cachedChannels(ctx)
	if err != nil {
		return nil, err
	}
	named := func(r channelRecord) bool {
		ref := refOf(r.Key.Sort)
		return ref.Group == group && slices.Contains(names, ref.Name)
	}
	// The defaults stand in for a named channel that has gone.
	useDefaults := len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		key := channelKey(job.Ref{Group: group, Name: name})
		return !slices.ContainsFunc(all, func(r channelRecord) bool { return r.Key == key })
	})
	refs := alarmsOf(group, addresses)
	for _, r := range all {
		ref := refOf(r.Key.Sort)
		// An e-mail channel with no recipients is there to carry alarm mail.
		carries := r.Value.Email != nil && len(r.Value.Email.To) == 0
		if named(r) || r.Value.AllGroups && !carries || useDefaults && r.Value.Default && ref.Group == group {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}
