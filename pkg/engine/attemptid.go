package engine

import (
	"context"
	"strconv"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// An attempt's ID has 53 bits: 30 of planned second, a flag, and 22 more. With the flag clear those are the
// job's ID, which covers the first attempt of a scheduled run at no cost. With it set they are arbitrary,
// and an item points to the run.
const (
	idEpoch   second = 1_735_689_600 // 2025-01-01
	idSeconds        = 1 << 30
	idPointer        = 1 << 22
	idShift          = 23
)

type attemptPointer struct {
	Run    runKey `cbor:"1,keyasint"`
	Number int    `cbor:"2,keyasint"`
}

func pointerKey(id job.AttemptID) store.Key {
	return store.Key{Partition: "attempt#" + strconv.FormatInt(int64(id), 10), Sort: "run"}
}

func idPrefix(k runKey) job.AttemptID {
	return job.AttemptID((k.Planned-idEpoch)&(idSeconds-1)) << idShift
}

func (r *run) attemptID(i int) job.AttemptID {
	if id := r.Attempts[i].ID; id != 0 {
		return id
	}
	return idPrefix(r.Key) | job.AttemptID(r.Key.Job)
}

// reserveAttemptID returns the ID to store with an attempt, or zero if the run's key gives it. A repeat gets the same.
func (e *Engine) reserveAttemptID(ctx context.Context, k runKey, number int) (job.AttemptID, error) {
	if number == 1 && k.scheduled() && k.Job < idPointer && k.Planned >= idEpoch && k.Planned < idEpoch+idSeconds {
		return 0, nil
	}
	want := attemptPointer{k, number}
	for probe := hashOf(string(k.id()), strconv.Itoa(number)); ; probe++ {
		id := idPrefix(k) | idPointer | job.AttemptID(probe%idPointer)
		r := store.Record[attemptPointer]{Meta: store.Meta{Key: pointerKey(id), Expires: e.afterlife()}, Value: want}
		if _, err := store.Create(ctx, e.store, &r); err != nil || r.Value == want {
			return id, err
		}
	}
}

// runOfAttempt returns the key of the run that an attempt would belong to.
func (e *Engine) runOfAttempt(ctx context.Context, id job.AttemptID) (runKey, error) {
	if id&idPointer == 0 {
		return runKey{Job: job.ID(id % idPointer), Planned: idEpoch + second(id>>idShift)}, nil
	}
	r, err := store.Get[attemptPointer](ctx, e.store, pointerKey(id))
	return r.Value.Run, err
}
