package board_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/board"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// slowTarget answers each chunk after two seconds, and fails the first try of every tenth.
type slowTarget struct {
	sync.Mutex
	going, most, calls int
}

func (s *slowTarget) CallChunk(ctx context.Context, _ *job.Definition, _ *string, a work.Assignment) work.Result {
	s.Lock()
	s.going, s.calls = s.going+1, s.calls+1
	s.most = max(s.most, s.going)
	s.Unlock()
	nap(ctx, 2*time.Second)
	s.Lock()
	defer s.Unlock()
	if s.going--; a.Chunk%10 == 0 && a.Try == 1 {
		return failed
	}
	return succeeded
}

func TestAChunkedHTTPJobOutlastsOneMessage(t *testing.T) {
	scenario(t, func(r *rig) {
		target := &slowTarget{}
		r.Boards = board.New(board.Config{Store: r.cloud, Queue: r.cloud, Runs: r.Engine, Caller: target, Retention: time.Hour, Log: quiet})
		d := job.Definition{Name: "j", Kind: chunks(200), Target: job.Target{HTTP: &job.HTTP{URL: "http://target.test/"}}}
		d.Lanes = 4
		began := time.Now()
		run := r.ended(r.start(d))
		r.equal("state, calls and most at once", fmt.Sprintln(run.State, target.calls, target.most), "succeeded 220 4\n")
		if took := time.Since(began); took > 125*time.Second {
			r.Errorf("110 s of calls took %s", took)
		}
		tries, err := r.Boards.Tries(r.ctx, run, board.TryQuery{Limit: 500})
		r.must(err)
		r.equal("the first and last chunks had the same caller", tries.Items[0].Worker == tries.Items[219].Worker, false)
	})
}
