package crowd

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

const address = "s3://lists/people.csv"

// object is a Source that allows one address. Its text is its version.
type object struct {
	text    string
	padding int64
	reads   int
}

func (o *object) Check(a string) error {
	if a != address {
		return problem.Template{Code: "not_allowed"}.At("", nil)
	}
	return nil
}

func (o *object) Stat(context.Context, string) (string, int64, error) {
	return o.text, int64(len(o.text)) + o.padding, nil
}

func (o *object) Open(_ context.Context, _, version string) (io.ReadCloser, error) {
	o.reads++
	return io.NopCloser(strings.NewReader(version)), nil
}

func TestAnObjectIsCopiedOnceForEachVersionAndOptions(t *testing.T) {
	f, _ := open(t)
	o := &object{}
	f.Source = o
	steps := []struct {
		text, receiver, want string
		reads                int
		ref                  string
	}{
		{text: "userId,phone\na,1\n", want: "a", reads: 1},
		{text: "userId,phone\na,1\n", want: "a", reads: 1},
		{text: "userId,phone\na,1\n", receiver: "phone", want: "1", reads: 2},
		{text: "userId,phone\nb,2\n", want: "b", reads: 3},
	}
	for i, step := range steps {
		o.text = step.text
		steps[i].ref = must(f.Pin(ctx, "g", job.Crowd{File: address, Receiver: step.receiver}, time.Now()))
		if o.reads != step.reads {
			t.Errorf("after run %d the object was read %d times, want %d", i, o.reads, step.reads)
		}
	}
	for i, step := range steps {
		if got := must(f.Rows(ctx, "g", step.ref, job.Span{}))[0].Receiver; got != step.want {
			t.Errorf("run %d reads %s, want %s", i, got, step.want)
		}
	}
	ref := steps[0].ref
	if f.CheckEmpty(ctx, "g") != nil || !errNoFile.Matches(f.Delete(ctx, "g", ref)) || !errNoFile.Matches(f.Check(ctx, "g", job.Crowd{File: ref})) {
		t.Error("a copy can be listed, deleted or named as if it were an upload")
	}
}

func TestACopyGoesOnceNoRunHoldsIt(t *testing.T) {
	f, dir := open(t)
	o := &object{text: "userId\na\n"}
	f.Source = o
	in := func(days time.Duration) time.Time { return time.Now().Add(days * day) }
	ref := must(f.Pin(ctx, "g", job.Crowd{File: address}, in(5)))
	must(f.Pin(ctx, "g", job.Crowd{File: ref}, in(10)))
	must(f.Pin(ctx, "g", job.Crowd{File: address}, in(3)))
	for _, days := range []time.Duration{2, 9, 12} {
		err := f.sweep(ctx, in(days))
		if kept := len(must(os.ReadDir(dir))) > 0; err != nil || kept != (days < 10) {
			t.Errorf("after %d days, kept is %v, %v", days, kept, err)
		}
	}
	if left := must(store.List[due](ctx, f.table, store.Range{Partition: duePartition, Limit: 1})); len(left) > 0 {
		t.Errorf("still listed: %v", left)
	}

	// The next copy sweeps the rows of one that was cut short.
	cut := record{File: wire.CrowdFile{Group: "g", Ref: copyPrefix + newRef()}}
	if f.blobs.Put(ctx, cut.usable().key, strings.NewReader("x")) != nil || f.list(ctx, due{"g", cut.File.Ref}, in(-1)) != nil {
		t.Fatal("cannot leave rows behind")
	}
	must(f.Pin(ctx, "g", job.Crowd{File: address}, in(20)))
	if blobs := len(must(os.ReadDir(dir))); o.reads != 2 || blobs != 2 {
		t.Errorf("%d reads left %d blobs, want a second read and its two", o.reads, blobs)
	}
}

func TestAnObjectThatCannotBeSentFailsItsRunAndLeavesNoRows(t *testing.T) {
	for code, o := range map[problem.Code]*object{
		"crowd.object_too_large":   {text: "userId\na\n", padding: MaxObject},
		"crowd.no_receiver_column": {text: "phone\n1\n"},
	} {
		f, dir := open(t)
		f.Source = o
		_, err := f.Pin(ctx, "g", job.Crowd{File: address}, time.Now())
		if !(problem.Template{Code: code}).Matches(err) || len(must(os.ReadDir(dir))) > 0 {
			t.Errorf("got %v, or rows were left; want %s", err, code)
		}
	}
}

func TestCheckNamesTheFieldAtFault(t *testing.T) {
	f, _ := open(t)
	if err := f.Check(ctx, "g", job.Crowd{File: address}); !errNoSource.Matches(err) {
		t.Errorf("with no source, got %v", err)
	}
	f.Source = &object{}
	ref := must(f.Add(ctx, "g", people(1, "x"), wire.CrowdOptions{})).Ref
	for c, want := range map[job.Crowd]string{
		{File: address, Receiver: "phone", Encoding: "gbk"}: "",
		{File: address, Encoding: "utf-16le"}:               "",
		{File: address, Encoding: "klingon"}:                "crowd.encoding",
		{File: "s3://other/people.csv"}:                     "crowd.file",
		{File: "unknown"}:                                   "crowd.file",
		{File: ref, Receiver: "User ID"}:                    "",
		{File: ref, Receiver: "reason"}:                     "crowd.receiver",
		{File: ref, Encoding: "gbk"}:                        "crowd.encoding",
	} {
		var got string
		err := f.Check(ctx, "g", c)
		for _, p := range problem.All(err) {
			got += p.Field
		}
		if got != want {
			t.Errorf("%+v gave %v, want a problem at %q", c, err, want)
		}
	}
}

func BenchmarkCopyingTheLargestObject(b *testing.B) {
	var file strings.Builder
	file.WriteString("userId,name,coupon\n")
	for i := 0; file.Len() < MaxObject-100; i++ {
		fmt.Fprintf(&file, "u%010d,Ada Lovelace,SPRING\n", i)
	}
	f, _ := open(b)
	f.Source = &object{}
	for b.Loop() {
		must(f.copy(ctx, "g", job.Crowd{File: address}, file.String(), time.Now()))
	}
}
