package engine_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

const atOneAndThirtyOne = "1,31 0 9 * * ?"

func TestAnOutageCanBeginBeforeTheFirstTick(t *testing.T) {
	scenario(t, func(r *rig) {
		r.stop()
		r.store = &probe{Store: memory.NewStore(), queue: r.queue}
		r.Engine = engine.New(engine.Config{Store: r.store, Queue: r.store, Targets: r, Pace: r.pace})
		r.must(r.Open(r.ctx))
		d := def("j", atOne)
		d.CatchUp = job.CatchUpSkip
		r.save(d)
		r.until(600)
		r.boot()
		r.until(660)
		equal(r, "history", r.history("j"), "1:missed/outage")
	})
}

func TestSilentWorkThatIsNoticedLateSkipsNoFire(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(accepting)
		d := def("j", atOneAndThirtyOne)
		d.Async, d.Retries = &job.Async{Heartbeat: job.Duration(5 * time.Second)}, new(0)
		r.save(d)
		r.until(2)
		r.stop()
		r.answerWith(nil)
		r.until(40)
		r.boot()
		r.until(120)
		equal(r, "history", r.history("j"), "1:failed 31:succeeded")
	})
}

func TestCancelingAnOverdueRetrySkipsNoFire(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(failing)
		d := def("j", atOneAndThirtyOne)
		d.Backoff = job.Duration(10 * time.Second)
		r.save(d)
		r.until(2)
		r.stop()
		r.answerWith(nil)
		r.until(40)
		_, err := r.Cancel(r.ctx, r.callsOf("j")[0].Run)
		r.must(err)
		r.boot()
		r.until(120)
		equal(r, "history", r.history("j"), "1:canceled/canceled 31:succeeded")
	})
}

func TestALateRecordOfACallKeepsTheHeartbeatsSince(t *testing.T) {
	scenario(t, func(r *rig) {
		// The target reaches the table through another process, which is not held up.
		other := engine.New(engine.Config{Store: r.store.Store, Queue: r.queue, Pace: r.pace})
		r.answerWith(func(ctx context.Context, c job.Call) job.Outcome {
			r.store.blockUntil(at(10))
			return accepting(ctx, c)
		})
		d := def("j", atOne)
		d.Async, d.Retries = &job.Async{Heartbeat: job.Duration(5 * time.Second)}, new(0)
		r.save(d)
		for _, second := range []float64{3, 6, 9, 12} {
			r.until(second)
			r.must(other.Heartbeat(r.ctx, r.callsOf("j")[0].Token))
		}
		r.must(other.Complete(r.ctx, r.callsOf("j")[0].Token, job.Report{OK: true}))
		equal(r, "history", r.history("j"), "1:succeeded")
	})
}

// afterPut is a store that calls a function after each write.
type afterPut struct {
	store.Store
	then func()
}

func (s afterPut) Put(ctx context.Context, item store.Item, expect store.Version) error {
	defer s.then()
	return s.Store.Put(ctx, item, expect)
}

func TestJoiningALineAsItsFrontEndsHoldsNobodyUp(t *testing.T) {
	scenario(t, func(r *rig) {
		r.answerWith(taking(30 * time.Second))
		r.save(def("line", "manual"))
		r.stop()
		other := engine.New(engine.Config{Store: r.store.Store, Queue: r.queue, Pace: r.pace})
		join := func() job.RunID {
			run, err := other.RunNow(r.ctx, ref("line"), engine.RunRequest{})
			r.must(err)
			return run.ID
		}
		first := join()
		join()
		joinOnce := sync.OnceValue(join)
		r.store.Store = afterPut{r.store.Store, func() {
			if run, _ := other.Run(r.ctx, first); run.State == job.Succeeded {
				joinOnce()
			}
		}}
		r.boot()
		r.until(120)
		equal(r, "starts", r.startTimes("line"), []int{0, 30, 60})
	})
}
