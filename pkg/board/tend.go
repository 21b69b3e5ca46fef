package board

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
	"github.com/secondhand-scheduler/secondhand/pkg/work/runner"
)

const (
	// stint is how long one message takes new chunks of an HTTP or Lambda job before it hands over to the next.
	stint = 30 * time.Second
	// windDown is the time that an invocation keeps for recording its calls.
	windDown = 20 * time.Second
	// tendEvery is the longest between two looks at an open board. It is within a lease, so that none expires unseen.
	tendEvery = work.LeaseTime
)

// message looks after a board at a time, or makes its calls.
type message struct {
	Board job.RunID `json:"board"`
	At    instant   `json:"at,omitempty"`
	Drive bool      `json:"drive,omitempty"`
}

// Owns reports whether a queue message is for Handle.
func Owns(body string) bool { return strings.HasPrefix(body, `{"board":`) }

func (s *Service) send(ctx context.Context, m message, at instant) error {
	body, _ := json.Marshal(m) // plain fields cannot fail
	out := queue.Message{Lane: queue.Slow, Body: string(body)}
	if at != 0 {
		out.Lane, out.At = queue.Fast, at.time()
	}
	return s.cfg.Queue.Send(ctx, out)
}

// Handle takes a message that it Owns. A failure is only logged, since the engine's probes tend the board too.
func (s *Service) Handle(ctx context.Context, body string) error {
	var m message
	if json.Unmarshal([]byte(body), &m) != nil || job.CheckName("", string(m.Board)) != nil {
		return s.cfg.Queue.Send(ctx, queue.Message{Lane: queue.Dead, Body: body})
	}
	var err error
	if m.Drive {
		err = s.drive(ctx, m.Board)
	} else {
		err = s.tendAt(ctx, m)
	}
	if err != nil && ctx.Err() == nil {
		s.cfg.Log.Warn("a run's board is held up", "run", m.Board, "error", err)
	}
	return nil
}

func (s *Service) tendAt(ctx context.Context, m message) error {
	b, err := s.read(ctx, m.Board)
	if err != nil || !b.Open || b.Tend != m.At {
		return err // another message has taken this one's place
	}
	// The queue counts whole seconds, and so delivers early.
	select {
	case <-time.After(min(time.Duration(m.At-now()), 2*time.Second)):
	case <-ctx.Done():
	}
	_, err = s.tend(ctx, m.Board)
	return err
}

// tend ends the tries whose leases have run out, and repeats whatever a crash may have left undone.
func (s *Service) tend(ctx context.Context, id job.RunID) (*board, error) {
	b, err := s.visit(ctx, &visit{board: id})
	if err != nil || b.Attempt == 0 {
		return b, err
	}
	p, err := s.posting(ctx, b)
	if err != nil {
		return b, err
	}
	if b.Open && now() > b.Opened.add(24*time.Hour) {
		err = s.storePosting(ctx, postingKey(id, b.Attempt), p)
	}
	if err != nil {
		return b, err
	}
	return b, s.publish(ctx, b, p)
}

// scheduleTend makes sure of a message for when a lease can next expire, or held-back work becomes ready.
func (s *Service) scheduleTend(ctx context.Context, b *board, d *job.Definition) error {
	now := now()
	at := now.add(tendEvery)
	for i := range b.Leases {
		at = min(at, max(b.Leases[i].Until+1, now.add(time.Second)))
	}
	if ready := b.readyAt(d); ready > now {
		at = min(at, ready)
	} else if shared := b.Opened.add(shareTime); ready != 0 && b.Share > 0 && shared > now {
		at = min(at, shared)
	}
	needed := func(b *board) bool { return b.Open && (b.Tend <= now || b.Tend > at.add(leaseSlack/2)) }
	if !needed(b) {
		return nil
	}
	b, err := s.change(ctx, b.ID, func(b *board) bool {
		due := needed(b)
		if due {
			b.Tend = at
		}
		return due
	})
	if err != nil || b.Tend != at {
		return err
	}
	return s.send(ctx, message{Board: b.ID, At: at}, at)
}

// driver is the scheduler as its own worker sees it: one board, for one stint.
type driver struct {
	*Service
	board job.RunID
	until time.Time
}

func (d driver) Sync(ctx context.Context, group string, req work.Request) (work.Reply, error) {
	v := visit{board: d.board, group: group, worker: req.Worker, held: req.Held, done: req.Done}
	if time.Now().Before(d.until) && !d.drained() && !req.Leaving {
		v.free = req.Free
	}
	_, err := d.visit(ctx, &v)
	if v.retry != 0 {
		v.reply.Retry = job.Duration(max(time.Duration(v.retry-now()), time.Millisecond))
	}
	return v.reply, err
}

// drive makes the calls of a chunked HTTP or Lambda job for a while.
func (s *Service) drive(ctx context.Context, id job.RunID) error {
	b, err := s.read(ctx, id)
	if err != nil || !b.Open {
		return err
	}
	p, err := s.posting(ctx, b)
	if err != nil || p.Job.Worker != nil {
		return err
	}
	began := time.Now()
	d := driver{s, id, began.Add(stint)}
	if deadline, ok := ctx.Deadline(); ok {
		if latest := deadline.Add(-p.Job.Timeout.Std() - windDown); latest.Before(d.until) {
			d.until = latest
		}
	}
	err = runner.Run(ctx, runner.Config{
		Syncer: d, Group: b.Group, Tasks: []string{"call"}, Slots: job.MaxRunning, UntilIdle: true, Log: s.cfg.Log,
		Handle: func(ctx context.Context, c *runner.Chunk) work.Result {
			return s.cfg.Caller.CallChunk(ctx, &p.Job, p.Params, c.Assignment)
		},
	})
	// An invocation that had no time for a call leaves the board to its tending, and so starts no loop.
	if err != nil || !d.until.After(began) {
		return err
	}
	_, err = s.tend(ctx, id)
	return err
}
