package crowd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const (
	// MaxObject bounds a file named by address, which is copied in the time that posting a run has.
	MaxObject = 64 << 20

	// copyPrefix starts the reference of an object's copy. Only runs know these.
	copyPrefix = "copy-"
	// duePartition lists every group's copies, by when each is next to be looked at.
	duePartition = "crowd-copies-due"
	// sweptPerCopy is above one, so that copies go faster than they come.
	sweptPerCopy = 8
	day          = 24 * time.Hour
)

var (
	errNoSource   = problem.Template{Code: "crowd.s3_unavailable", Message: `only a deployment on AWS reads S3 addresses such as "{address}"`, Fix: "download the file, and give the reference that `secondhand crowd upload` prints"}
	errObjectSize = problem.Template{Kind: problem.TooLarge, Code: "crowd.object_too_large", Message: `"{address}" is over the limit of ` + strconv.Itoa(MaxObject>>20) + " MiB for a file named by address", Fix: "upload it with `secondhand crowd upload`, or split it between several jobs"}
	errReceiver   = problem.Template{Code: "crowd.other_receiver", Message: `the file was uploaded with its receivers in "{uploaded}", not "{column}"`, Fix: "upload it again with that column as --receiver, or remove this field"}
	errEncoding   = problem.Template{Code: "crowd.encoding_unused", Message: "an uploaded file is decoded already", Fix: "remove this field; `secondhand crowd upload` takes --encoding"}
)

// Source reads the files that jobs name by address.
type Source interface {
	// Check returns a problem if jobs may not read the address.
	Check(address string) error
	// Stat describes what is at the address now.
	Stat(ctx context.Context, address string) (version string, size int64, err error)
	// Open reads that version, or fails.
	Open(ctx context.Context, address, version string) (io.ReadCloser, error)
}

// latest is the last copy made of an address with some options.
type latest struct{ Version, Ref string }

// due names a copy for the sweep.
type due struct{ Group, Ref string }

func isCopy(ref string) bool { return strings.HasPrefix(ref, copyPrefix) }

// Check returns a problem, with its field, if a group's job cannot have this file. An object need not exist yet.
func (f *Files) Check(ctx context.Context, group string, c job.Crowd) error {
	if c.Addressed() {
		if f.Source == nil {
			return errNoSource.At("crowd.file", problem.Args{"address": c.File})
		}
		if err := f.Source.Check(c.File); err != nil {
			return at("crowd.file", err)
		}
		return at("crowd.encoding", sheet.CheckEncoding(c.Encoding))
	}
	file, err := f.File(ctx, group, c.File)
	switch {
	case err != nil:
		return at("crowd.file", err)
	case c.Encoding != "":
		return errEncoding.At("crowd.encoding", nil)
	case c.Receiver != "" && !file.ReceiverIs(c.Receiver):
		return errReceiver.At("crowd.receiver", problem.Args{"uploaded": file.Receiver, "column": c.Receiver})
	}
	return nil
}

func at(field string, err error) error {
	for _, p := range problem.All(err) {
		p.Kind, p.Field = problem.Invalid, field
	}
	return err
}

// Pin returns the reference of rows that stay as they are until a time. It copies an object that has
// changed. Given a reference that it returned, it keeps those rows for longer.
func (f *Files) Pin(ctx context.Context, group string, c job.Crowd, until time.Time) (string, error) {
	// Whole days spare most runs a write.
	until = until.UTC().Truncate(day).Add(day)
	if isCopy(c.File) {
		return c.File, f.hold(ctx, group, c.File, until)
	} else if !c.Addressed() {
		return c.File, nil
	}
	if err := f.Check(ctx, group, c); err != nil {
		return "", err
	}
	version, size, err := f.Source.Stat(ctx, c.File)
	if err != nil {
		return "", err
	} else if size > MaxObject {
		return "", errObjectSize.At("crowd.file", problem.Args{"address": c.File})
	}
	name := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", c.File, c.Receiver, c.Encoding))
	key := store.Key{Partition: "crowd-latest#" + group, Sort: fmt.Sprintf("%x", name)}
	last, err := store.Get[latest](ctx, f.table, key)
	if err != nil {
		return "", err
	}
	ref := last.Value.Ref
	changed := !last.Exists() || last.Value.Version != version
	if !changed {
		err = f.hold(ctx, group, ref, until)
	}
	if changed || errNoFile.Matches(err) {
		ref, err = f.copy(ctx, group, c, version, until)
	}
	if err != nil {
		return "", err
	}
	return ref, store.Save(ctx, f.table, &store.Record[latest]{Meta: store.Meta{Key: key, Version: store.Any, Expires: until}, Value: latest{version, ref}})
}

func (f *Files) copy(ctx context.Context, group string, c job.Crowd, version string, until time.Time) (string, error) {
	if err := f.sweep(ctx, time.Now()); err != nil {
		slog.Warn("old copies of crowd files stay until the next is made", "error", err)
	}
	object, err := f.Source.Open(ctx, c.File, version)
	if err != nil {
		return "", err
	}
	defer object.Close()
	r := record{File: wire.CrowdFile{Ref: copyPrefix + newRef(), Group: group}, Until: until}
	// Listed first, so that the sweep finds the rows of a copy that was cut short.
	if err := f.list(ctx, due{group, r.File.Ref}, time.Now().Add(day)); err != nil {
		return "", err
	}
	if _, err := f.add(ctx, r, object, sheet.Options{Receiver: c.Receiver, Encoding: c.Encoding}); err != nil {
		return "", fmt.Errorf("%s: %w", c.File, err)
	}
	return r.File.Ref, nil
}

func (f *Files) hold(ctx context.Context, group, ref string, until time.Time) error {
	_, err := store.Update(ctx, f.table, recordKey(group, ref), func(r *store.Record[record]) error {
		if !r.Exists() {
			return errNoFile.At("ref", problem.Args{"group": group, "ref": ref})
		} else if !until.After(r.Value.Until) {
			return store.ErrUnchanged
		}
		r.Value.Until = until
		return nil
	})
	return err
}

func dueSort(at time.Time) string { return at.UTC().Format(time.RFC3339) }

func (f *Files) list(ctx context.Context, d due, at time.Time) error {
	key := store.Key{Partition: duePartition, Sort: dueSort(at) + d.Ref}
	return store.Save(ctx, f.table, &store.Record[due]{Meta: store.Meta{Key: key, Version: store.Any}, Value: d})
}

// sweep removes a few copies that no run holds any more.
func (f *Files) sweep(ctx context.Context, now time.Time) error {
	listed, err := store.List[due](ctx, f.table, store.Range{Partition: duePartition, Limit: sweptPerCopy})
	for _, d := range listed {
		if d.Key.Sort >= dueSort(now) {
			break
		}
		if dropErr := f.drop(ctx, d.Value, now); dropErr != nil {
			err = errors.Join(err, dropErr)
		} else {
			err = errors.Join(err, f.table.Delete(ctx, d.Key, store.Any))
		}
	}
	return err
}

// drop removes a copy, or lists it again for when its hold ends.
func (f *Files) drop(ctx context.Context, d due, now time.Time) error {
	r, err := store.Get[record](ctx, f.table, recordKey(d.Group, d.Ref))
	switch {
	case err != nil:
		return err
	case r.Value.Until.After(now):
		return f.list(ctx, d, r.Value.Until)
	case r.Exists():
		// The record goes first, and by its version, so that a run which takes the copy now either keeps it or makes another.
		if err := f.table.Delete(ctx, r.Key, r.Version); err != nil {
			return err
		}
	}
	return f.deleteRows(ctx, &record{File: wire.CrowdFile{Group: d.Group, Ref: d.Ref}})
}
