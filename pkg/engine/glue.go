package engine

import (
	"context"
	"slices"

	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

func glueKey(id job.ID, number int) store.Key {
	return store.Key{Partition: "glue#" + pad(int64(id)), Sort: pad(int64(number))}
}

func (e *Engine) glueRecords(ctx context.Context, id job.ID, limit int) ([]store.Record[job.GlueVersion], error) {
	return store.List[job.GlueVersion](ctx, e.store, store.Range{Partition: glueKey(id, 0).Partition, Descending: true, Limit: limit})
}

// GlueVersions returns the kept versions of a job's source, newest first. The caller checks access to the job.
func (e *Engine) GlueVersions(ctx context.Context, id job.ID) ([]job.GlueVersion, error) {
	records, err := e.glueRecords(ctx, id, job.GlueVersions)
	versions := make([]job.GlueVersion, len(records))
	for i, r := range records {
		versions[i] = r.Value
	}
	return versions, err
}

// addGlue keeps a version unless it is the newest already, and lets the oldest go.
func (e *Engine) addGlue(ctx context.Context, id job.ID, glue job.Glue) error {
	for {
		newest, err := e.glueRecords(ctx, id, 1)
		number := 1
		if err != nil || len(newest) > 0 && newest[0].Value.Glue == glue {
			return err
		} else if len(newest) > 0 {
			number += newest[0].Value.Number
		}
		r := store.Record[job.GlueVersion]{Meta: store.Meta{Key: glueKey(id, number)}, Value: job.GlueVersion{Glue: glue, Number: number, SavedAt: e.now().time()}}
		created, err := store.Create(ctx, e.store, &r)
		if err != nil || created && number <= job.GlueVersions {
			return err
		} else if created {
			return e.store.Delete(ctx, glueKey(id, number-job.GlueVersions), store.Any)
		}
	}
}

// SetGlueVersions replaces the history of a job's source with versions given oldest first.
func (e *Engine) SetGlueVersions(ctx context.Context, id job.ID, versions []job.GlueVersion) error {
	versions = versions[max(len(versions)-job.GlueVersions, 0):]
	for _, v := range versions {
		if err := v.Check("glue").Err(); err != nil {
			return err
		}
	}
	old, err := e.glueRecords(ctx, id, 2*job.GlueVersions)
	if err != nil {
		return err
	}
	err = fanout.Each(width, versions, func(i int, v job.GlueVersion) error {
		v.Number = i + 1
		return store.Save(ctx, e.store, &store.Record[job.GlueVersion]{Meta: store.Meta{Key: glueKey(id, v.Number), Version: store.Any}, Value: v})
	})
	if err != nil {
		return err
	}
	old = slices.DeleteFunc(old, func(r store.Record[job.GlueVersion]) bool { return r.Value.Number <= len(versions) })
	return fanout.Each(width, old, func(_ int, r store.Record[job.GlueVersion]) error { return e.store.Delete(ctx, r.Key, store.Any) })
}
