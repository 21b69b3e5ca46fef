// Package crowd keeps the files of crowd jobs. An upload is checked, and stored as numbered rows that never change.
package crowd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/secondhand-scheduler/secondhand/pkg/blob"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	// UploadPrefix starts the keys of direct uploads that wait for their check. A store may expire them after a day.
	UploadPrefix = "uploads/"
	uploadTime   = time.Hour
	listPage     = 50
)

var (
	errNoFile   = problem.Template{Kind: problem.NotFound, Code: "crowd.not_found", Message: `the group "{group}" has no crowd file "{ref}"`, Fix: "give the reference that `secondhand crowd upload` printed; `secondhand crowd list` shows them"}
	errNoUpload = problem.Template{Kind: problem.NotFound, Code: "crowd.upload_not_found", Message: `nothing is waiting under the upload "{id}"`, Fix: "PUT the file to the upload's URL first, or start another upload"}

	refPattern = regexp.MustCompile(`^\d{8}-[a-z2-7]{10}$`)
)

// newRef starts with the day, so that files list in the order of their days.
func newRef() string {
	return time.Now().UTC().Format("20060102-") + strings.ToLower(rand.Text()[:10])
}

// Files is the crowd files of every group. It is a board.Files.
type Files struct {
	// Source, if set before use, lets jobs name files by address.
	Source Source

	table   store.Store
	blobs   blob.Store
	records *cache[store.Key, *record]
	indexes *cache[string, []mark]
	pages   *cache[pageKey, []byte]
}

// New returns the files that a table lists and a blob store holds.
func New(table store.Store, blobs blob.Store) *Files {
	return &Files{table: table, blobs: blobs, records: newCache[store.Key, *record](cachedFiles), indexes: newCache[string, []mark](cachedFiles), pages: newCache[pageKey, []byte](cachedPages)}
}

// record is written once a file's rows are, so that a file is either whole or unknown.
type record struct {
	File wire.CrowdFile
	// Usable and Skipped are where each section's index starts.
	Usable, Skipped int64
	// Until is how long some run may need a copy. An upload has none.
	Until time.Time `json:",omitzero"`
}

func partition(group string) string { return "crowd#" + group }

// recordKey keeps copies out of a group's list of files.
func recordKey(group, ref string) store.Key {
	if isCopy(ref) {
		return store.Key{Partition: "crowd-copies#" + group, Sort: ref}
	}
	return store.Key{Partition: partition(group), Sort: ref}
}

func (r *record) usable() section  { return section{r.key("usable"), r.Usable} }
func (r *record) skipped() section { return section{r.key("skipped"), r.Skipped} }

func (r *record) key(part string) string {
	return "files/" + r.File.Group + "/" + r.File.Ref + "/" + part
}

// Add checks a CSV file and stores it under a new reference. A file with a problem leaves nothing behind.
func (f *Files) Add(ctx context.Context, group string, file io.Reader, opts wire.CrowdOptions) (wire.CrowdFile, error) {
	r := record{File: wire.CrowdFile{Ref: newRef(), Group: group, Name: opts.Name, UploadedAt: time.Now().UTC().Truncate(time.Second)}}
	return f.add(ctx, r, file, sheet.Options{Receiver: opts.Receiver, Encoding: opts.Encoding})
}

func (f *Files) add(ctx context.Context, r record, file io.Reader, opts sheet.Options) (wire.CrowdFile, error) {
	reader, err := sheet.Open(file, opts)
	if err != nil {
		return wire.CrowdFile{}, err
	}
	var puts errgroup.Group
	start := func(s section) *sectionWriter {
		out, in := io.Pipe()
		puts.Go(func() error {
			err := f.blobs.Put(ctx, s.key, out)
			out.CloseWithError(err)
			return err
		})
		return &sectionWriter{pipe: in}
	}
	usable, skipped := start(r.usable()), start(r.skipped())
	err = reader.Each(func(row sheet.Row) error {
		if row.Receiver == "" {
			return skipped.add(row)
		}
		return usable.add(row)
	})
	r.Usable, err = usable.close(err)
	r.Skipped, err = skipped.close(err)
	if putErr := puts.Wait(); err == nil {
		err = putErr
	}
	if err != nil {
		return wire.CrowdFile{}, errors.Join(err, f.deleteRows(context.WithoutCancel(ctx), &r))
	}
	r.File.Summary = reader.Summary
	return r.File, store.Save(ctx, f.table, &store.Record[record]{Meta: store.Meta{Key: recordKey(r.File.Group, r.File.Ref)}, Value: r})
}

// BeginUpload says where to put a file for AddUploaded. It gives the zero value if the store takes no direct uploads.
func (f *Files) BeginUpload(ctx context.Context, group string) (wire.CrowdUpload, error) {
	direct, ok := f.blobs.(blob.Uploads)
	if !ok {
		return wire.CrowdUpload{}, nil
	}
	id := newRef()
	url, err := direct.UploadURL(ctx, uploadKey(group, id), uploadTime)
	return wire.CrowdUpload{ID: id, URL: url}, err
}

func uploadKey(group, id string) string { return UploadPrefix + group + "/" + id }

// AddUploaded is Add for a direct upload. The upload is removed once it has been stored or refused.
func (f *Files) AddUploaded(ctx context.Context, group, id string, opts wire.CrowdOptions) (wire.CrowdFile, error) {
	missing := errNoUpload.At("id", problem.Args{"id": id})
	if !refPattern.MatchString(id) {
		return wire.CrowdFile{}, missing
	}
	raw, err := f.blobs.Get(ctx, uploadKey(group, id), 0, blob.ToEnd)
	if errors.Is(err, blob.ErrNotFound) {
		return wire.CrowdFile{}, missing
	} else if err != nil {
		return wire.CrowdFile{}, err
	}
	defer raw.Close()
	file, err := f.Add(ctx, group, raw, opts)
	if err == nil || problem.All(err) != nil {
		// The answer matters more than a leftover that expires.
		_ = f.blobs.Delete(ctx, uploadKey(group, id))
	}
	return file, err
}

func (f *Files) read(ctx context.Context, group, ref string) (*record, error) {
	if refPattern.MatchString(strings.TrimPrefix(ref, copyPrefix)) {
		if r, err := store.Get[record](ctx, f.table, recordKey(group, ref)); err != nil || r.Exists() {
			return &r.Value, err
		}
	}
	return &record{}, errNoFile.At("ref", problem.Args{"group": group, "ref": ref})
}

// upload is read for a reference from a user, to whom copies are unknown.
func (f *Files) upload(ctx context.Context, group, ref string) (*record, error) {
	if isCopy(ref) {
		return &record{}, errNoFile.At("ref", problem.Args{"group": group, "ref": ref})
	}
	return f.read(ctx, group, ref)
}

// File returns what an uploaded file holds.
func (f *Files) File(ctx context.Context, group, ref string) (wire.CrowdFile, error) {
	r, err := f.upload(ctx, group, ref)
	return r.File, err
}

// List returns a page of a group's files.
func (f *Files) List(ctx context.Context, group, cursor string) (job.Page[wire.CrowdFile], error) {
	page := job.Page[wire.CrowdFile]{Items: []wire.CrowdFile{}}
	if cursor != "" && !refPattern.MatchString(cursor) {
		return page, problem.BadCursor.At("cursor", nil)
	}
	records, err := store.List[record](ctx, f.table, store.Range{Partition: partition(group), From: cursor, Limit: listPage + 1})
	for i, r := range records {
		if i == listPage {
			page.Next = r.Key.Sort
		} else {
			page.Items = append(page.Items, r.Value.File)
		}
	}
	return page, err
}

// Delete removes a file. The caller makes sure that nothing uses it.
func (f *Files) Delete(ctx context.Context, group, ref string) error {
	r, err := f.upload(ctx, group, ref)
	if err != nil {
		return err
	}
	// The rows go first, so that a delete which fails can be repeated.
	if err := f.deleteRows(ctx, r); err != nil {
		return err
	}
	return f.table.Delete(ctx, recordKey(group, ref), store.Any)
}

func (f *Files) deleteRows(ctx context.Context, r *record) error {
	return errors.Join(f.blobs.Delete(ctx, r.usable().key), f.blobs.Delete(ctx, r.skipped().key))
}

// Counts returns how many of a file's rows have a receiver, and how many have none.
func (f *Files) Counts(ctx context.Context, group, ref string) (rows, skipped int64, err error) {
	r, err := f.read(ctx, group, ref)
	return r.File.Rows, r.File.Skipped, err
}

// Rows returns the rows with the numbers of a span.
func (f *Files) Rows(ctx context.Context, group, ref string, span job.Span) ([]work.Row, error) {
	r, err := f.records.get(store.Key{Partition: group, Sort: ref}, func() (*record, error) { return f.read(ctx, group, ref) })
	if err != nil {
		return nil, err
	}
	if span.From < 0 || span.To >= r.File.Rows {
		return nil, fmt.Errorf("crowd file %s has no rows %d to %d", ref, span.From, span.To)
	}
	rows := make([]work.Row, 0, max(span.To-span.From+1, 0))
	err = f.scan(ctx, r.usable(), span, func(number int64, row sheet.Row) bool {
		rows = append(rows, work.Row{Number: number, Line: row.Line, Receiver: row.Receiver, Variables: r.File.Named(row.Values)})
		return true
	})
	if errors.Is(err, blob.ErrNotFound) {
		return nil, errNoFile.At("ref", problem.Args{"group": group, "ref": ref})
	}
	return rows, err
}

var errGroupFiles = problem.Template{Kind: problem.Conflict, Code: "group.not_empty", Message: `the group "{group}" still has crowd files, such as "{ref}"`, Fix: "delete them first"}

// CheckEmpty refuses a group that has files, which a later group of the same name would inherit.
func (f *Files) CheckEmpty(ctx context.Context, group string) error {
	page, err := f.List(ctx, group, "")
	if len(page.Items) > 0 {
		return errGroupFiles.At("group", problem.Args{"group": group, "ref": page.Items[0].Ref})
	}
	return err
}
