// Package xxlimport is the server's side of an import from XXL-JOB. For each thing that it brings it keeps a link,
// with a digest of either side as it was then, by which a later import tells which side has changed.
// Every step can be repeated, and a repeat finishes one that was cut short.
package xxlimport

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/alert"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fanout"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const (
	// idRoom is how many ids are left for what the source makes while both schedulers run.
	idRoom = 100_000
	// lastID leaves room for that, and for new ids, within 31 bits.
	lastID = 2_000_000_000
	// width is how many store calls are made at once.
	width = 128
)

// Conflict is the code of the notice on something that was edited on both sides.
const Conflict = "edited_on_both_sides"

var errTwice = problem.Template{Code: "import.repeated", Message: "the id {id} is given twice", Fix: "remove one"}

// Importer brings things over from one source. The caller checks for access.Import.
type Importer struct {
	// Source names the database, so that several can be imported side by side.
	Source string
	// Store keeps the links.
	Store  store.Store
	Engine *engine.Engine
	Access *access.Service
	Alerts *alert.Service
	Fleet  *fleet.Service
}

func (im Importer) links(kind string) store.Shards {
	return store.Shards{Name: "import#" + im.Source + "#" + kind, Count: 8}
}

func (im Importer) key(kind string, id int32) store.Key {
	return store.Key{Partition: im.links(kind).Partition(uint64(id)), Sort: fmt.Sprintf("%010d", id)}
}

// outcome is what becomes of one item.
type outcome struct {
	item    wire.ImportedItem
	subject string
	notices []wire.ImportNotice
}

func (o *outcome) notef(code, format string, args ...any) {
	o.notices = append(o.notices, wire.ImportNotice{Code: code, Subject: o.subject, Message: fmt.Sprintf(format, args...)})
}

func (o *outcome) skipf(code, format string, args ...any) {
	o.item.Change, o.item.WantsCode = wire.Skipped, false
	o.notef(code, format, args...)
}

func (o *outcome) result() *outcome { return o }

func results[T interface{ result() *outcome }](all []T) wire.Imported {
	out := wire.Imported{Items: make([]wire.ImportedItem, len(all))}
	for i, each := range all {
		o := each.result()
		out.Items[i], out.Notices = o.item, append(out.Notices, o.notices...)
	}
	return out
}

func digest[T any](value T) string {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(value) // these values came from JSON, and a hash takes any write
	return hex.EncodeToString(h.Sum(nil)[:16])
}

func isMissing(err error) bool {
	faults := problem.All(err)
	return len(faults) == 1 && faults[0].Kind == problem.NotFound
}

// Reports keeps the source's daily counts, in place of any given before.
func (im Importer) Reports(ctx context.Context, in wire.ImportReports) error {
	return fanout.Each(width, in.Days, func(_ int, d wire.ImportDay) error { return im.Engine.ImportReport(ctx, d.Day, d.Counts) })
}

// checkIDs refuses ids that are out of range or repeated.
func checkIDs[T any](field string, items []T, idOf func(T) int32) error {
	seen := map[int32]bool{}
	for i, item := range items {
		id, at := idOf(item), fmt.Sprintf("%s[%d].id", field, i)
		if faults := job.CheckCount(at, int(id), 1, lastID); faults != nil {
			return faults
		}
		if seen[id] {
			return errTwice.At(at, problem.Args{"id": fmt.Sprint(id)})
		}
		seen[id] = true
	}
	return nil
}
