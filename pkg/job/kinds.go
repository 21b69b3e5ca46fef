package job

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Limits on work that is cut into chunks.
const (
	// MaxRunning bounds the chunks of one run that go at once, which one item lists.
	MaxRunning = 1000
	MaxThreads = 1024
	// MaxBatch bounds the rows in one batch of a crowd file.
	MaxBatch = 1000
	// maxAddress has room for the longest bucket name and key.
	maxAddress = 1100
)

var (
	errKinds      = problem.Template{Code: "kind.count", Message: "a job is of one kind, and this has {count}", Fix: "keep one of broadcast, range, dataflow and crowd"}
	errKindTarget = problem.Template{Code: "kind.target", Message: "this needs {needs}", Fix: "change the target, or remove the field"}
	errSpan       = problem.Template{Code: "range.span", Message: "the range is not a total, nor a from that is at most its to", Fix: "give total, or from and to, or neither for the handler to find them"}
	errNoFile     = problem.Template{Code: "crowd.file_missing", Message: "a crowd job needs a file", Fix: "give the reference that `secondhand crowd upload` prints"}
)

// Worker is a task of the workers in the job's group.
type Worker struct {
	Task   string `json:"task" yaml:"task"`
	Params string `json:"params,omitempty" yaml:"params,omitempty" doc:"The task's arguments, usually JSON."`
}

// Kind says how a run is cut into chunks. With none of its first four fields, one worker or call takes the run whole.
type Kind struct {
	Broadcast *Broadcast `json:"broadcast,omitempty" yaml:"broadcast,omitempty"`
	Range     *Range     `json:"range,omitempty" yaml:"range,omitempty"`
	Dataflow  *Dataflow  `json:"dataflow,omitempty" yaml:"dataflow,omitempty"`
	Crowd     *Crowd     `json:"crowd,omitempty" yaml:"crowd,omitempty"`

	Lanes      int     `json:"lanes,omitempty" yaml:"lanes,omitempty" doc:"Chunks of a range or crowd that one worker holds at once. The default is 1 for a range on workers, and otherwise 8."`
	Threads    int     `json:"threads,omitempty" yaml:"threads,omitempty" doc:"Goroutines that share one chunk of a range. The default is 1."`
	MaxRunning int     `json:"max_running,omitempty" yaml:"max_running,omitempty" doc:"Chunks that go at once in the whole fleet. The default and the most is 1,000."`
	GiveUp     float64 `json:"give_up,omitempty" yaml:"give_up,omitempty" doc:"The share of failed chunks, from 0 to 1, at which a run stops. The default is to try them all."`
}

// Broadcast makes shards that each know their index and the total.
type Broadcast struct {
	Shards int `json:"shards,omitempty" yaml:"shards,omitempty" doc:"The default is one for each live worker."`
}

// Range cuts items into chunks. With neither a total nor a span, the handler finds one as the run starts.
type Range struct {
	Total  int64  `json:"total,omitempty" yaml:"total,omitempty" doc:"Stands for the items 0 to total - 1."`
	From   *int64 `json:"from,omitempty" yaml:"from,omitempty"`
	To     *int64 `json:"to,omitempty" yaml:"to,omitempty" doc:"Inclusive."`
	Size   int64  `json:"size,omitempty" yaml:"size,omitempty" doc:"Items in a chunk. The default is 1,000."`
	Skip   int64  `json:"skip,omitempty" yaml:"skip,omitempty" doc:"Leading items to leave out."`
	Finish bool   `json:"finish,omitempty" yaml:"finish,omitempty" doc:"Adds a last step, once every chunk has succeeded."`
}

// Dataflow makes shards that each fetch and process until a fetch is empty.
type Dataflow struct {
	Shards    int  `json:"shards,omitempty" yaml:"shards,omitempty" doc:"The default is 1."`
	Streaming bool `json:"streaming,omitempty" yaml:"streaming,omitempty" doc:"Keeps fetching until the run is stopped."`
}

// Crowd hands the rows of a CSV file over in batches.
type Crowd struct {
	File     string   `json:"file" yaml:"file" doc:"The reference of an uploaded file of the job's group, or on AWS the S3 address of an object."`
	Receiver string   `json:"receiver,omitempty" yaml:"receiver,omitempty" doc:"The header of the receivers' column. The default is userId, or the one chosen at upload."`
	Encoding string   `json:"encoding,omitempty" yaml:"encoding,omitempty" doc:"The encoding of a file in S3 that is not Unicode, such as gbk."`
	Batch    int      `json:"batch,omitempty" yaml:"batch,omitempty" doc:"Rows in a batch. The default is 100."`
	Linger   Duration `json:"linger,omitempty" yaml:"linger,omitempty" doc:"Under a rate, a batch holds no more rows than this time allows. The default is 1s."`
	Merge    bool     `json:"merge,omitempty" yaml:"merge,omitempty" doc:"Groups a batch's receivers whose variables are equal."`
	Rate     int      `json:"rate,omitempty" yaml:"rate,omitempty" doc:"Rows a second in the whole fleet. The default is no limit."`
}

// Addressed reports whether the file is named by its S3 address.
func (c Crowd) Addressed() bool { return strings.HasPrefix(c.File, "s3://") }

// Span is the items From through To. It is empty if To is below From.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Span returns the range's items, and false if the handler is to find them.
func (r Range) Span() (Span, bool) {
	if r.From != nil && r.To != nil {
		return Span{*r.From, *r.To}, true
	}
	return Span{0, r.Total - 1}, r.Total > 0
}

// Chunked reports whether a run is cut into chunks, which are then what is retried.
func (k Kind) Chunked() bool { return k.kinds() > 0 }

func (k Kind) kinds() int {
	return countSet(k.Broadcast != nil, k.Range != nil, k.Dataflow != nil, k.Crowd != nil)
}

func countSet(flags ...bool) int {
	return len(slices.DeleteFunc(flags, func(set bool) bool { return !set }))
}

// Posted reports whether the job's runs are posted for workers to claim, and not called directly.
func (d Definition) Posted() bool { return d.Worker != nil || d.Chunked() }

// Supervised reports whether the job's attempts go on after their call, without heartbeats of their own.
func (d Definition) Supervised() bool { return d.Executor != nil || d.Posted() }

func (k Kind) kindWithDefaults(onWorkers bool) Kind {
	if k.Range != nil {
		r := *k.Range
		r.Size, k.Range = cmp.Or(r.Size, 1000), &r
		if onWorkers {
			k.Lanes = cmp.Or(k.Lanes, 1)
		}
	}
	if k.Dataflow != nil {
		k.Dataflow = &Dataflow{cmp.Or(k.Dataflow.Shards, 1), k.Dataflow.Streaming}
	}
	if k.Crowd != nil {
		c := *k.Crowd
		c.Batch, c.Linger, k.Crowd = cmp.Or(c.Batch, 100), cmp.Or(c.Linger, Duration(time.Second)), &c
	}
	if k.Range != nil || k.Crowd != nil {
		k.Lanes = cmp.Or(k.Lanes, 8)
	}
	return k
}

func (d Definition) checkKind() problem.List {
	faults := slices.Concat(CheckCount("lanes", d.Lanes, 0, MaxRunning), CheckCount("threads", d.Threads, 0, MaxThreads), CheckCount("max_running", d.MaxRunning, 0, MaxRunning))
	needs := func(field, what string, met bool) {
		if !met {
			faults = append(faults, errKindTarget.At(field, problem.Args{"needs": what}))
		}
	}
	if d.kinds() > 1 {
		faults = append(faults, errKinds.At("range", problem.Args{"count": strconv.Itoa(d.kinds())}))
	}
	if !(d.GiveUp >= 0 && d.GiveUp <= 1) {
		faults = append(faults, errRange.At("give_up", problem.Args{"value": strconv.FormatFloat(d.GiveUp, 'g', -1, 64), "min": "0", "max": "1"}))
	}
	onWorkers := d.Worker != nil
	if onWorkers {
		faults = slices.Concat(faults, CheckName("worker.task", d.Worker.Task), CheckSize("worker.params", d.Worker.Params, MaxPayload))
	}
	needs("async", "a job that is neither for workers nor cut into chunks", d.Async == nil || !d.Posted())
	needs("range", "a worker, http or lambda target", !d.Chunked() || onWorkers || d.HTTP != nil || d.Lambda != nil)
	needs("max_running", "a broadcast, range, dataflow or crowd", d.Chunked() || d.MaxRunning+d.Lanes+d.Threads == 0 && d.GiveUp == 0)
	if b := d.Broadcast; b != nil {
		faults = append(faults, CheckCount("broadcast.shards", b.Shards, 0, MaxShards)...)
		needs("broadcast.shards", "a count, or a worker target", onWorkers || b.Shards > 0)
	}
	if f := d.Dataflow; f != nil {
		faults = append(faults, CheckCount("dataflow.shards", f.Shards, 1, MaxShards)...)
		needs("dataflow", "a worker target", onWorkers)
	}
	if r := d.Range; r != nil {
		span, given := r.Span()
		if (r.From == nil) != (r.To == nil) || r.Total < 0 || r.From != nil && (r.Total != 0 || span.To < span.From) {
			faults = append(faults, errSpan.At("range", nil))
		}
		faults = slices.Concat(faults, CheckCount("range.size", int(r.Size), 1, math.MaxInt), CheckCount("range.skip", int(r.Skip), 0, math.MaxInt))
		needs("range.total", "a total or a span, or a worker target", onWorkers || given)
	}
	if c := d.Crowd; c != nil {
		if c.File == "" {
			faults = append(faults, errNoFile.At("crowd.file", nil))
		}
		faults = slices.Concat(faults, CheckSize("crowd.file", c.File, maxAddress), CheckSize("crowd.receiver", c.Receiver, maxLabel),
			CheckSize("crowd.encoding", c.Encoding, maxLabel), CheckCount("crowd.batch", c.Batch, 1, MaxBatch),
			CheckCount("crowd.rate", c.Rate, 0, math.MaxInt32), CheckDuration("crowd.linger", c.Linger, time.Millisecond, time.Hour))
	}
	return faults
}
