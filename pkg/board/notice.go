package board

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// mostRings is how many idle workers one piece of news wakes. The next tending wakes more if work is left.
const mostRings = 10

func noticePartition(group string) string { return "notice#" + group }

// notice is the key by which workers find a board that has work. It is in the table itself, which does not lag.
func notice(b *board, p *posting) store.Key {
	var task string
	if p.Job.Worker != nil {
		task = p.Job.Worker.Task
	}
	return store.Key{Partition: noticePartition(b.Group), Sort: task + " " + p.PlannedAt.UTC().Format(time.RFC3339) + " " + string(b.ID)}
}

func boardOfNotice(key store.Key) job.RunID {
	return job.RunID(key.Sort[strings.LastIndexByte(key.Sort, ' ')+1:])
}

// wanted reports whether workers should find the board. A dataflow stays up, for a newcomer to get a share.
func (b *board) wanted(d *job.Definition) bool {
	return b.readyAt(d) != 0 || b.Open && !b.Paused && d.Dataflow != nil
}

// notices returns the boards that have work for some of the tasks.
func (s *Service) notices(ctx context.Context, group string, tasks []string) ([]store.Item, error) {
	all, err := s.cfg.Store.Range(ctx, store.Range{Partition: noticePartition(group), Limit: noticePage})
	if err != nil || len(all) < noticePage {
		return slices.DeleteFunc(all, func(item store.Item) bool {
			task, _, _ := strings.Cut(item.Key.Sort, " ")
			return !slices.Contains(tasks, task)
		}), err
	}
	// A task with a backlog must not hide the others.
	found := make([][]store.Item, len(tasks))
	err = fanout.Each(width, tasks, func(i int, task string) (err error) {
		found[i], err = s.cfg.Store.Range(ctx, store.Prefix(noticePartition(group), task+" ", noticePage))
		return err
	})
	return slices.Concat(found...), err
}

// withdraw takes a notice down, unless it was put up anew after it was read.
func (s *Service) withdraw(ctx context.Context, n store.Meta) error {
	if !n.Exists() {
		return nil
	}
	return store.Remove(ctx, s.cfg.Store, n)
}

// publish acts on a board's state: it tells the engine of its end, or workers of its work. It can be repeated.
func (s *Service) publish(ctx context.Context, b *board, p *posting) error {
	if !b.Open {
		return s.cfg.Runs.Conclude(ctx, b.Attempt, b.Ending, b.Outcome)
	}
	if err := s.scheduleTend(ctx, b, &p.Job); err != nil || !b.wanted(&p.Job) {
		return err
	}
	ready := b.readyAt(&p.Job)
	if p.Job.Worker == nil {
		if len(b.Leases) > 0 || ready > now() {
			return nil
		}
		return s.send(ctx, message{Board: b.ID, Drive: true}, 0)
	}
	if err := put(ctx, s.cfg.Store, notice(b, p), s.expiry(), true); err != nil {
		return err
	}
	s.mu.Lock()
	close(s.news)
	s.news = make(chan struct{})
	s.mu.Unlock()
	if s.cfg.Bell == nil || ready == 0 || ready > now() || len(b.Leases) >= b.Limit {
		return nil
	}
	// Workers that miss the bell still come by every few seconds.
	if err := s.cfg.Bell.Ring(ctx, b.Group, int(min(max(b.Chunks-b.Next+int64(len(b.Waiting)), 1), mostRings))); err != nil {
		s.cfg.Log.Warn("idle workers were not woken", "group", b.Group, "error", err)
	}
	return nil
}
