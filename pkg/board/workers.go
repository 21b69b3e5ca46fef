package board

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	// announceEvery is how often a worker's presence is stored, and liveFor how long it then counts as live.
	announceEvery = 5 * time.Second
	liveFor       = work.IdleEvery + 15*time.Second
	// cachedWorkers bounds the memory of who was announced.
	cachedWorkers = 10_000
)

func workerPartition(group string) string { return "worker#" + group }

func (s *Service) announce(ctx context.Context, group string, req work.Request) error {
	key := store.Key{Partition: workerPartition(group), Sort: req.Worker}
	s.mu.Lock()
	recent := time.Since(s.announced[key]) < announceEvery
	if len(s.announced) >= cachedWorkers {
		clear(s.announced)
	}
	if req.Leaving {
		delete(s.announced, key)
	} else if !recent {
		s.announced[key] = time.Now()
	}
	s.mu.Unlock()
	if req.Leaving {
		return s.cfg.Store.Delete(ctx, key, store.Any)
	} else if recent {
		return nil
	}
	w := work.Worker{Name: req.Worker, Group: group, Tasks: req.Tasks, Held: len(req.Held), Load: req.Load, SeenAt: now().time()}
	return put(ctx, s.cfg.Store, key, time.Now().Add(time.Hour), w)
}

// Workers returns a group's live workers, by name.
func (s *Service) Workers(ctx context.Context, group string) ([]work.Worker, error) {
	live := []work.Worker{}
	err := store.Each(ctx, s.cfg.Store, store.Range{Partition: workerPartition(group), Limit: 500}, func(r store.Record[work.Worker]) error {
		if time.Since(r.Value.SeenAt) < liveFor {
			live = append(live, r.Value)
		}
		return nil
	})
	return live, err
}
