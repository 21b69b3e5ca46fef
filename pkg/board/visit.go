package board

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// visit is one worker's business with one board. With no worker it only looks after the board.
type visit struct {
	board         job.RunID
	group, worker string
	held          []work.Progress
	done          []work.Result
	free          int
	// notice is the version of the board's notice that brought the worker here.
	notice store.Meta

	reply work.Reply
	retry instant
}

// visit stores a worker's results, renews its leases and gives it more, in one write of the board.
func (s *Service) visit(ctx context.Context, v *visit) (*board, error) {
	b, err := s.read(ctx, v.board)
	if err != nil {
		return nil, err
	}
	if b.Attempt == 0 || v.worker != "" && b.Group != v.group {
		v.review(&board{})
		return b, s.withdraw(ctx, v.notice)
	}
	p, err := s.posting(ctx, b)
	if err != nil {
		return nil, err
	}
	records, err := s.endTries(ctx, v, b, p)
	if err != nil {
		return nil, err
	}
	redo, err := s.redoPage(ctx, b)
	if err != nil {
		return nil, err
	}

	// Every assignment repeats the run's input, and several boards share a reply.
	input := weight([]work.Assignment{{Params: *cmp.Or(p.Params, new(p.Job.Payload())), Parents: p.Parents}})
	if p.Job.Worker != nil {
		v.free = min(v.free, max(replyBudget/6/input, 1))
	}

	var leased []lease
	var news bool
	attempt, d := b.Attempt, &p.Job
	step := func(b *board) bool {
		if leased = nil; b.Attempt != attempt {
			return false
		}
		now, open, waiting := now(), b.Open, len(b.Waiting)
		changed := redo.queue(b)
		for _, r := range records {
			changed = b.apply(r, d, now) || changed
		}
		changed = b.review(d, now) || changed
		news = news || open != b.Open || len(b.Waiting) > waiting || slices.ContainsFunc(records, func(r *record) bool { return r.Chunk == work.SizeStep })
		changed = v.renew(b, now) || changed
		if v.free > 0 {
			leased = v.unheard(b, now)
			var fresh []lease
			fresh, v.retry = b.claim(v.worker, v.free-len(leased), d, now)
			leased = append(leased, fresh...)
			changed = d.Dataflow != nil && b.balance(v.worker) || changed || len(leased) > 0
		}
		return changed
	}
	// Most visits of an idle worker change nothing, and need not queue for the board.
	if step(b) {
		if b, err = s.change(ctx, v.board, step); err != nil {
			return nil, err
		}
	}
	v.review(b)
	v.reply.Assigned, err = s.assign(ctx, b, p, leased)
	if fault := problem.All(err); fault != nil {
		// The file is gone, and no later try could do better.
		v.reply.Assigned, news = nil, true
		b, err = s.change(ctx, v.board, func(b *board) bool {
			b.Outcome.Permanent = true
			b.close(job.EndFailed, fault[0].Message, now())
			return b.Attempt == attempt
		})
	}
	if err != nil {
		return nil, err
	}

	switch {
	case b.Attempt != attempt:
	case news || !b.Open && len(v.done) > 0:
		err = s.publish(ctx, b, p)
	case !b.wanted(d):
		err = s.withdraw(ctx, v.notice)
	}
	return b, err
}

// endTries stores what the worker sent for its leases, and ends the tries whose leases have run out.
func (s *Service) endTries(ctx context.Context, v *visit, b *board, p *posting) ([]*record, error) {
	type report struct {
		lease
		work.Result
	}
	var reports []report
	add := func(result work.Result) {
		if at := b.lease(result.Chunk, result.Try); at >= 0 && b.Leases[at].Worker == v.worker {
			reports = append(reports, report{b.Leases[at], result})
		}
	}
	for _, result := range v.done {
		add(result)
	}
	for _, progress := range v.held {
		if progress.Log != "" || progress.Checkpoint != nil {
			add(work.Result{Progress: progress})
		}
	}
	// Workers are judged only by the tending message, so that those who wait out a fault of ours can all renew.
	for _, l := range b.Leases {
		if v.worker == "" && now() > l.Until {
			reports = append(reports, report{l, work.Result{Ending: job.EndLost, Error: "the worker " + l.Worker + " stopped renewing its lease"}})
		}
	}
	records := make([]*record, len(reports))
	err := fanout.Each(width, reports, func(i int, r report) error {
		err := s.keep(ctx, r.Progress)
		if err == nil && r.Ending != "" {
			records[i], err = s.end(ctx, b, p, r.lease, r.Result)
		}
		return err
	})
	return slices.DeleteFunc(records, func(r *record) bool { return r == nil }), err
}

// renew extends the leases that the worker holds, once they have aged enough to be worth a write.
func (v *visit) renew(b *board, now instant) (changed bool) {
	for _, progress := range v.held {
		if at := b.lease(progress.Chunk, progress.Try); at >= 0 && b.Leases[at].Worker == v.worker {
			l, until := &b.Leases[at], now.add(work.LeaseTime+leaseSlack)
			changed = changed || !l.Heard || until > l.Until.add(leaseSlack*3/4)
			l.Until, l.Heard, l.Note = until, true, cmp.Or(job.Clip(progress.Note, keptNote), l.Note)
		}
	}
	return changed
}

// unheard returns the worker's leases whose reply never reached it.
func (v *visit) unheard(b *board, now instant) (leases []lease) {
	for i := range b.Leases {
		if l := &b.Leases[i]; l.Worker == v.worker && !l.Heard && len(leases) < v.free {
			l.Until = now.add(work.LeaseTime + leaseSlack)
			leases = append(leases, *l)
		}
	}
	return leases
}

// review tells the worker which of its leases are over, or wanted back.
func (v *visit) review(b *board) {
	for _, progress := range v.held {
		if at := b.lease(progress.Chunk, progress.Try); at < 0 || b.Leases[at].Worker != v.worker {
			v.reply.Revoked = append(v.reply.Revoked, progress.Lease)
		} else if b.Leases[at].Yield {
			v.reply.Yield = append(v.reply.Yield, progress.Lease)
		}
	}
}

// redoPage is the next few chunks that failed under an earlier attempt.
type redoPage struct {
	from  *string
	marks []store.Record[mark]
}

const redoPageSize = 100

func (s *Service) redoPage(ctx context.Context, b *board) (page redoPage, err error) {
	if !b.Open || b.Redo == nil || len(b.Waiting) >= redoPageSize {
		return page, nil
	}
	page.from = b.Redo
	page.marks, err = store.List[mark](ctx, s.cfg.Store, store.Range{Partition: markKey(b.ID, 0).Partition, From: *b.Redo, Limit: redoPageSize})
	return page, err
}

// queue puts the page's chunks in line, unless another visit has.
func (page redoPage) queue(b *board) bool {
	if page.from == nil || b.Redo == nil || *b.Redo != *page.from {
		return false
	}
	for _, m := range page.marks {
		t := m.Value.Next
		queued := slices.ContainsFunc(b.Waiting, func(o turn) bool { return o.Chunk == t.Chunk }) ||
			slices.ContainsFunc(b.Leases, func(l lease) bool { return l.Chunk == t.Chunk })
		if m.Value.Attempt != b.Attempt && !queued {
			t.Failures, t.Marked, t.At = 0, true, b.Opened
			b.Waiting = append(b.Waiting, t)
		}
	}
	if b.Redo = nil; len(page.marks) == redoPageSize {
		b.Redo = new(store.After(page.marks[redoPageSize-1].Key.Sort))
	}
	return true
}

// assign describes leases to their worker.
func (s *Service) assign(ctx context.Context, b *board, p *posting, leases []lease) ([]work.Assignment, error) {
	d := &p.Job
	assigned := make([]work.Assignment, len(leases))
	return assigned, fanout.Each(width, leases, func(i int, l lease) (err error) {
		a := work.Assignment{
			Lease: b.name(l.turn), Job: d.Name, Group: d.Group, Run: p.Run, PlannedAt: p.PlannedAt, Parents: p.Parents,
			Key: p.Key, Chunks: b.Chunks, Timeout: d.Timeout, Dataflow: d.Dataflow,
		}
		if d.Worker != nil {
			a.Task, a.Params = d.Worker.Task, *cmp.Or(p.Params, &d.Worker.Params)
		}
		if d.Chunked() {
			a.Key += "." + strconv.FormatInt(l.Chunk, 10)
		}
		switch {
		case d.Range != nil && l.Chunk >= 0:
			a.Span, a.Threads = new(b.span(l.Chunk)), d.Threads
		case l.Chunk == work.FinishStep:
			a.Results, a.MoreResults, err = s.results(ctx, b.ID)
		case d.Dataflow != nil:
			var saved store.Record[checkpoint]
			saved, err = store.Get[checkpoint](ctx, s.cfg.Store, chunkKey("checkpoint", b.ID, l.Chunk))
			a.Checkpoint = saved.Value.Text
		case d.Crowd != nil:
			a.Merge = d.Crowd.Merge
			a.Rows, err = s.batch(ctx, b, p, l.turn)
		}
		assigned[i] = a
		return err
	})
}

func (s *Service) batch(ctx context.Context, b *board, p *posting, t turn) ([]work.Row, error) {
	left, err := s.rowsLeft(ctx, b, t)
	if err != nil {
		return nil, err
	}
	rows, err := s.cfg.Files.Rows(ctx, p.Job.Group, p.Job.Crowd.File, b.span(t.Chunk))
	if left != nil {
		rows = slices.DeleteFunc(rows, func(row work.Row) bool { return !lists(left, row.Number) })
	}
	for i := range rows {
		rows[i].Key = p.Key + ".r" + strconv.FormatInt(rows[i].Number, 10)
	}
	return rows, err
}

// results collects the first of a run's results, within a bound on their size and on the records read.
func (s *Service) results(ctx context.Context, id job.RunID) (results []work.ChunkResult, more bool, _ error) {
	const mostRecords = 20_000
	size, read := 0, 0
	for item, err := range tries(id).Items(ctx, s.cfg.Store, store.Range{From: chunkSort(0), Limit: 200}) {
		var r store.Record[record]
		if err == nil {
			r, err = store.Decode[record](item)
		}
		if err != nil {
			return nil, false, err
		}
		if read++; read > mostRecords || size+len(r.Value.Result) > work.MaxResults {
			return results, true, nil
		}
		if r.Value.Ending == job.EndSucceeded && r.Value.Result != "" {
			results, size = append(results, work.ChunkResult{Chunk: r.Value.Chunk, Result: r.Value.Result}), size+len(r.Value.Result)+30
		}
	}
	return results, false, nil
}
