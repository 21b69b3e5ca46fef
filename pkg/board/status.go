package board

import (
	"cmp"
	"context"
	"regexp"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	defaultPage, maxPage = 50, 500
	// pageBytes ends a page early, to keep it within a Lambda's reply.
	pageBytes = 2 << 20
	logPage   = 30
)

var (
	errNoBoard = problem.Template{Kind: problem.NotFound, Code: "run.no_chunks", Message: "run {id} has no chunks", Fix: "only the run of a worker, broadcast, range, dataflow or crowd job has, once it has begun"}
	errClosed  = problem.Template{Kind: problem.Conflict, Code: "run.not_open", Message: "run {id} is not under way", Fix: "retry it, if it did not succeed"}

	cursorPattern = regexp.MustCompile(`^\d{0,30}$`)
)

func (s *Service) boardOf(ctx context.Context, run job.Run) (*board, *posting, error) {
	b, err := s.read(ctx, cmp.Or(run.Board, run.ID))
	if err != nil {
		return nil, nil, err
	}
	if b.Attempt == 0 {
		return nil, nil, errNoBoard.At("id", problem.Args{"id": string(run.ID)})
	}
	p, err := s.posting(ctx, b)
	return b, p, err
}

// Status returns how far a run's chunks are. A run and its retries by hand share one account.
func (s *Service) Status(ctx context.Context, run job.Run) (work.Status, error) {
	b, p, err := s.boardOf(ctx, run)
	if err != nil {
		return work.Status{}, err
	}
	return b.status(&p.Job), nil
}

// File returns the crowd file that a run reads, or nothing if it has none.
func (s *Service) File(ctx context.Context, run job.Run) (string, error) {
	if run.Board == "" {
		return "", nil
	}
	_, p, err := s.boardOf(ctx, run)
	if err != nil || p.Job.Crowd == nil {
		return "", err
	}
	return p.Job.Crowd.File, nil
}

func (b *board) status(d *job.Definition) work.Status {
	st := work.Status{Chunks: b.Chunks, Done: b.Done, Failed: b.Failed, Running: []work.Try{}, Open: b.Open, Paused: b.Paused && b.Open, MaxRunning: b.Limit}
	for _, l := range b.Leases {
		st.Running = append(st.Running, b.view(&record{Chunk: l.Chunk, Try: l.Try, Worker: l.Worker, Started: l.At, Note: l.Note}, d))
	}
	end := b.Stirred
	if b.Open {
		end = now()
	}
	if ended := b.Done - b.DoneBefore + b.Failed; ended > 0 && end > b.Opened {
		st.Rate = float64(ended) / time.Duration(end-b.Opened).Seconds()
		if left := float64(b.Chunks-b.Done-b.Failed) / st.Rate; b.Open && left < 1e9 {
			st.Left = job.Duration(time.Duration(left+0.5) * time.Second)
		}
	}
	if d.Crowd != nil {
		st.Rows = &b.Rows
	}
	return st
}

func (b *board) view(r *record, d *job.Definition) work.Try {
	t := work.Try{
		Chunk: r.Chunk, Try: r.Try, Span: r.Span, Worker: r.Worker, StartedAt: r.Started.time(),
		Ending: r.Ending, Note: r.Note, Result: r.Result, Error: r.Error, FailedRows: r.FailedRows,
	}
	if r.Ended != 0 {
		t.EndedAt = r.Ended.time()
	}
	if r.Chunk >= 0 && (d.Range != nil || d.Crowd != nil) {
		t.Span = new(b.span(r.Chunk))
	}
	return t
}

// Steer pauses or resumes a run, or changes how many of its chunks go at once. Chunks that have begun go on;
// the shards of a paused dataflow stop after their batch.
func (s *Service) Steer(ctx context.Context, run job.Run, to work.Steering) (work.Status, error) {
	if err := job.CheckCount("max_running", *cmp.Or(to.MaxRunning, new(1)), 1, job.MaxRunning).Err(); err != nil {
		return work.Status{}, err
	}
	b, p, err := s.boardOf(ctx, run)
	if err != nil {
		return work.Status{}, err
	}
	b, err = s.change(ctx, b.ID, func(b *board) bool {
		if !b.Open || p.Run != run.ID {
			return false
		}
		b.Paused, b.Limit, b.Stirred = *cmp.Or(to.Paused, &b.Paused), *cmp.Or(to.MaxRunning, &b.Limit), now()
		b.Steered = b.Steered || to.MaxRunning != nil
		for i := range b.Leases {
			b.Leases[i].Yield = p.Job.Dataflow != nil && (b.Paused || i >= b.Limit)
		}
		return true
	})
	if err != nil {
		return work.Status{}, err
	}
	if !b.Open || p.Run != run.ID {
		return work.Status{}, errClosed.At("id", problem.Args{"id": string(run.ID)})
	}
	return b.status(&p.Job), s.publish(ctx, b, p)
}

// TryQuery selects a page of tries.
type TryQuery struct {
	// Failed keeps only the last try of each chunk that failed for good.
	Failed bool
	Cursor string
	// Limit is the page's length; zero means 50.
	Limit int
}

// Tries lists a run's ended tries by chunk. A range's first and last steps come before its chunks.
func (s *Service) Tries(ctx context.Context, run job.Run, q TryQuery) (job.Page[work.Try], error) {
	page := job.Page[work.Try]{Items: []work.Try{}}
	limit := cmp.Or(q.Limit, defaultPage)
	if err := cmp.Or(job.CheckCount("limit", limit, 1, maxPage).Err(), checkCursor(q.Cursor)); err != nil {
		return page, err
	}
	b, p, err := s.boardOf(ctx, run)
	if err != nil {
		return page, err
	}
	list := tries(b.ID)
	if q.Failed {
		list = store.Shards{Name: markKey(b.ID, 0).Partition, Count: 1}
	}
	size := 0
	for item, err := range list.Items(ctx, s.cfg.Store, store.Range{From: q.Cursor, Limit: limit/list.Count + 2}) {
		if err == nil && (len(page.Items) == limit || size > pageBytes) {
			page.Next = item.Key.Sort
			break
		}
		if err == nil && q.Failed {
			item, err = s.markedTry(ctx, b.ID, item)
		}
		var r store.Record[record]
		if err == nil {
			r, err = store.Decode[record](item)
		}
		if err != nil {
			return page, err
		}
		if size += len(item.Data); r.Exists() {
			page.Items = append(page.Items, b.view(&r.Value, &p.Job))
		}
	}
	return page, nil
}

func (s *Service) markedTry(ctx context.Context, id job.RunID, item store.Item) (store.Item, error) {
	m, err := store.Decode[mark](item)
	if err != nil {
		return item, err
	}
	return s.cfg.Store.Get(ctx, tryKey(id, m.Value.Next.Chunk, m.Value.Next.Try-1))
}

// Logs returns what a run's handlers logged, by chunk and try.
func (s *Service) Logs(ctx context.Context, run job.Run, cursor string) (job.Page[work.LogPart], error) {
	page := job.Page[work.LogPart]{Items: []work.LogPart{}}
	if err := checkCursor(cursor); err != nil {
		return page, err
	}
	b, _, err := s.boardOf(ctx, run)
	if err != nil {
		return page, err
	}
	parts, err := store.List[work.LogPart](ctx, s.cfg.Store, store.Range{Partition: logPartition(b.ID), From: cursor, Limit: logPage + 1})
	for i, part := range parts {
		if i == logPage {
			page.Next = part.Key.Sort
		} else {
			page.Items = append(page.Items, part.Value)
		}
	}
	return page, err
}

func checkCursor(cursor string) error {
	if !cursorPattern.MatchString(cursor) {
		return problem.BadCursor.At("cursor", nil)
	}
	return nil
}
