//go:build crash

package crash

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

func TestHangingTargetsDoNotHoldUpAHealthyJob(t *testing.T) {
	t.Parallel()
	const hangers, watched = 200, 15
	s := newSite(t, t.TempDir())
	s.launch().awaitReady()
	// The healthy job queues, so that a stall of the machine cannot make it skip.
	jobs := []scheduled{{"healthy", 1, 0, quick, job.OverlapQueue}}
	for i := range hangers {
		jobs = append(jobs, scheduled{fmt.Sprint("hanging-", i), 1, 0, hanging, job.OverlapSkip})
	}
	s.startLoad(jobs)
	s.await("every target to hang", func() bool { return s.receiver.hung.Load() == hangers })

	from, to := s.plan.certain.from, max(time.Now().Unix(), s.plan.certain.from)+watched
	late := map[int64]time.Duration{}
	s.await("every fire of the healthy job", func() bool {
		for _, c := range s.receiver.calls() {
			if second := c.planned.Unix(); c.job == "healthy" && second >= from && second < to {
				late[second] = c.at.Sub(c.planned)
			}
		}
		return int64(len(late)) == to-from
	})
	t.Logf("lateness of the healthy job beside %d hanging ones: %s", hangers, spread(slices.Collect(maps.Values(late))))
	// With one call for each, the same calls have hung all along.
	others := slices.DeleteFunc(s.receiver.calls(), func(c call) bool { return c.job == "healthy" })
	if hung := s.receiver.hung.Load(); hung != hangers || len(others) != hangers {
		t.Errorf("%d calls still hang of %d made, want %d of %[3]d", hung, len(others), hangers)
	}
	s.receiver.release()
	s.audit()
}
