package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// specID names one revision of a job. The nonce keeps racing editors from sharing a name.
type specID struct {
	_        struct{} `cbor:",toarray"`
	Revision int
	Nonce    uint32
}

// spec is one revision of a definition. It never changes, so every process caches it.
type spec struct {
	Job job.Definition `json:"job"`
	// Since is when the timing last changed, from which a fixed rate counts.
	Since second `json:"since"`

	id       specID
	calendar *job.Calendar
}

// afterlife is how long past retention we keep what a run refers to. It exceeds the longest life of a run.
const afterlife = (job.MaxRetries + 20) * job.MaxWait

var errNoSpec = errors.New("the definition has expired")

func specKey(id job.ID, s specID) store.Key {
	return store.Key{Partition: "spec#" + pad(int64(id)), Sort: pad(int64(s.Revision)) + "#" + strconv.FormatUint(uint64(s.Nonce), 36)}
}

// callTimeout limits the engine's own call. A posted job's timeout is for its chunks.
func (s *spec) callTimeout() job.Duration {
	if s.Job.Posted() {
		return job.Duration(job.DefaultTimeout)
	}
	return s.Job.Timeout
}

func (s *spec) compile(id specID) (err error) {
	s.id, s.Job = id, s.Job.WithDefaults()
	s.calendar, err = s.Job.Calendar(s.Since.time())
	return err
}

func (e *Engine) spec(ctx context.Context, id job.ID, which specID) (*spec, error) {
	if s := e.specs.get(specRef{id, which}); s != nil {
		return s, nil
	}
	r, err := store.Get[*spec](ctx, e.store, specKey(id, which))
	if err != nil {
		return nil, err
	}
	if !r.Exists() {
		return nil, fmt.Errorf("job %d, revision %d: %w", id, which.Revision, errNoSpec)
	}
	if err := r.Value.compile(which); err != nil {
		// Not wrapped: a stored definition that no longer parses is our fault, not the caller's.
		return nil, fmt.Errorf("job %d, revision %d: %s", id, which.Revision, err.Error())
	}
	e.specs.put(specRef{id, which}, r.Value)
	return r.Value, nil
}

func (e *Engine) addSpec(ctx context.Context, id job.ID, revision int, d job.Definition, since second) (*spec, error) {
	s := &spec{Job: d, Since: since}
	if err := s.compile(specID{Revision: revision, Nonce: rand.Uint32()}); err != nil {
		return nil, err
	}
	r := store.Record[*spec]{Meta: store.Meta{Key: specKey(id, s.id)}, Value: s}
	if err := store.Save(ctx, e.store, &r); err != nil {
		return nil, err
	}
	e.specs.put(specRef{id, s.id}, s)
	return s, nil
}

// retireSpec lets a superseded definition expire. A failure only leaves a small item behind.
func (e *Engine) retireSpec(ctx context.Context, id job.ID, s *spec) {
	r := store.Record[*spec]{Meta: store.Meta{Key: specKey(id, s.id), Version: store.Any, Expires: e.afterlife()}, Value: s}
	if err := store.Save(ctx, e.store, &r); err != nil {
		e.cfg.Log.Warn("an old definition will not expire", "job", id, "error", err)
	}
}

func (e *Engine) afterlife() time.Time { return e.cfg.Now().Add(e.cfg.Retention + afterlife) }

type specRef struct {
	job  job.ID
	spec specID
}

// specCache keeps two generations, so that what is in use survives when the older is dropped.
type specCache struct {
	mu         sync.Mutex
	young, old map[specRef]*spec
	bytes      int
}

const specCacheBytes = 64 << 20

func (c *specCache) get(ref specRef) *spec {
	c.mu.Lock()
	s, young := c.young[ref]
	if !young {
		s = c.old[ref]
	}
	c.mu.Unlock()
	if !young && s != nil {
		c.put(ref, s)
	}
	return s
}

func (c *specCache) put(ref specRef, s *spec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young == nil || c.bytes > specCacheBytes {
		c.old, c.young, c.bytes = c.young, map[specRef]*spec{}, 0
	}
	c.young[ref] = s
	c.bytes += 1<<10 + len(s.Job.Payload())
	if x := s.Job.Executor; x != nil && x.Glue != nil {
		c.bytes += len(x.Glue.Source)
	}
}
