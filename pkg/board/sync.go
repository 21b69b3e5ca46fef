package board

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	maxTasks  = 200
	maxWorker = 128
	// lookEvery is how often a held Sync looks for work that another process posted.
	lookEvery = 200 * time.Millisecond
	// noticePage is how many boards a Sync considers, the oldest first.
	noticePage = 200
	// replyBudget is about how much one reply carries, within a Lambda's 6 MB.
	replyBudget = 2 << 20
)

func checkRequest(req work.Request) error {
	faults := slices.Concat(
		job.CheckCount("worker", len(req.Worker), 1, maxWorker), job.CheckCount("tasks", len(req.Tasks), 0, maxTasks),
		job.CheckCount("free", req.Free, 0, work.MaxLeases), job.CheckCount("held", len(req.Held), 0, work.MaxLeases),
		job.CheckCount("done", len(req.Done), 0, work.MaxLeases), job.CheckSize("load.limited", req.Load.Limited, 1<<10),
	)
	if faults != nil {
		return faults
	}
	check := func(field string, p work.Progress) problem.List {
		faults := job.CheckName(field+".board", string(p.Board))
		if p.Checkpoint != nil {
			faults = append(faults, job.CheckSize(field+".checkpoint", *p.Checkpoint, work.MaxResult)...)
		}
		return faults
	}
	for _, task := range req.Tasks {
		faults = append(faults, job.CheckName("tasks", task)...)
	}
	for _, progress := range req.Held {
		faults = append(faults, check("held", progress)...)
	}
	for _, r := range req.Done {
		faults = slices.Concat(faults, check("done", r.Progress), job.CheckCount("done.failed_rows", len(r.FailedRows), 0, job.MaxBatch),
			job.CheckChoice("done.ending", r.Ending, job.EndSucceeded, job.EndFailed, job.EndTimedOut, work.Released))
	}
	return faults[:min(len(faults), 10)].Err()
}

// Sync takes a worker's results, renews its leases and gives it more. It is a work.Syncer.
func (s *Service) Sync(ctx context.Context, group string, req work.Request) (work.Reply, error) {
	if err := checkRequest(req); err != nil {
		return work.Reply{}, err
	}
	if err := s.announce(ctx, group, req); err != nil {
		return work.Reply{}, err
	}
	idle := len(req.Held)+len(req.Done) == 0 && !req.Leaving
	timeout := time.NewTimer(min(req.Wait.Std(), work.IdleEvery))
	defer timeout.Stop()
	for {
		s.mu.Lock()
		news := s.news
		s.mu.Unlock()
		reply, err := s.round(ctx, group, req)
		if err != nil {
			return reply, err
		}
		idle = idle && len(reply.Assigned) == 0
		if s.cfg.Bell != nil {
			if len(req.Held)+len(reply.Assigned) == 0 && !req.Leaving {
				if reply.Bell, err = s.cfg.Bell.Offer(ctx, group); err != nil {
					s.cfg.Log.Warn("an idle worker gets no bell, and will poll", "group", group, "error", err)
				}
			}
			return reply, nil
		}
		if !idle {
			// A busy worker's call is not held, so it comes back soon for work that falls due meanwhile.
			if soon := job.Duration(lookEvery); len(req.Held)+len(reply.Assigned) > 0 && req.Free > len(reply.Assigned) {
				reply.Retry = min(cmp.Or(reply.Retry, soon), soon)
			}
			return reply, nil
		}
		select {
		case <-news:
		case <-time.After(lookEvery):
		case <-timeout.C:
			return reply, nil
		case <-s.draining:
			return reply, nil
		case <-ctx.Done():
			return reply, ctx.Err()
		}
	}
}

// round visits the boards that the worker has business with, and shares its free slots evenly among those with work.
func (s *Service) round(ctx context.Context, group string, req work.Request) (reply work.Reply, err error) {
	own := visitsOf(group, req)
	var notices []store.Item
	if req.Free > 0 && !req.Leaving {
		if notices, err = s.notices(ctx, group, req.Tasks); err != nil {
			return reply, err
		}
		rand.Shuffle(len(notices), func(i, j int) { notices[i], notices[j] = notices[j], notices[i] })
	}
	var retry instant
	for first, free, size := true, req.Free, 0; first || len(notices) > 0 && free > 0 && size < replyBudget; first = false {
		// A board's assignments can be large, so only a few boards are asked at a time.
		batch := notices[:min(len(notices), free, 16)]
		notices = notices[len(batch):]
		var visits []*visit
		for _, n := range batch {
			v := visit{board: boardOfNotice(n.Key), group: group, worker: req.Worker}
			if business := own[v.board]; business != nil {
				v.held, v.done = business.held, business.done
			}
			v.free, v.notice = max(free/(len(batch)+len(notices)), 1), n.Meta
			visits = append(visits, &v)
		}
		for id, v := range own {
			if first && !slices.ContainsFunc(visits, func(v *visit) bool { return v.board == id }) {
				visits = append(visits, v)
			}
		}
		err = fanout.Each(width, visits, func(_ int, v *visit) error {
			_, err := s.visit(ctx, v)
			if err != nil && len(v.held)+len(v.done) == 0 && ctx.Err() == nil {
				// A board that cannot give work must not keep the worker from the others.
				s.cfg.Log.Warn("a run gives no work", "run", v.board, "error", err)
				v.reply, err = work.Reply{}, nil
			}
			return err
		})
		if err != nil {
			return work.Reply{}, err
		}
		for _, v := range visits {
			merge(&reply, v.reply)
			free, size = free-len(v.reply.Assigned), size+weight(v.reply.Assigned)
			if v.retry != 0 && (retry == 0 || v.retry < retry) {
				retry = v.retry
			}
		}
	}
	// What does not fit stays leased to the worker, and goes with its next Sync.
	for i, size := 0, 0; i < len(reply.Assigned); i++ {
		if size += weight(reply.Assigned[i : i+1]); size > replyBudget && i > 0 {
			reply.Assigned, retry = reply.Assigned[:i], now()
		}
	}
	if retry != 0 {
		reply.Retry = job.Duration(max(time.Duration(retry-now()), time.Millisecond))
	}
	return reply, nil
}

func visitsOf(group string, req work.Request) map[job.RunID]*visit {
	visits := map[job.RunID]*visit{}
	of := func(id job.RunID) *visit {
		if visits[id] == nil {
			visits[id] = &visit{board: id, group: group, worker: req.Worker}
		}
		return visits[id]
	}
	for _, progress := range req.Held {
		v := of(progress.Board)
		v.held = append(v.held, progress)
	}
	for _, result := range req.Done {
		v := of(result.Board)
		v.done = append(v.done, result)
	}
	return visits
}

func merge(into *work.Reply, from work.Reply) {
	into.Assigned, into.Revoked, into.Yield = append(into.Assigned, from.Assigned...), append(into.Revoked, from.Revoked...), append(into.Yield, from.Yield...)
}

// weight is a rough size of assignments in bytes.
func weight(assigned []work.Assignment) (size int) {
	for i := range assigned {
		size += 300 + len(assigned[i].Params) + len(assigned[i].Parents)*work.MaxResult
		for _, row := range assigned[i].Rows {
			size += 100 + len(row.Receiver)
			for name, value := range row.Variables {
				size += len(name) + len(value) + 6
			}
		}
	}
	return size
}
