package engine

import (
	"cmp"
	"hash/fnv"
	"regexp"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// runKey identifies a run. It follows from what asked for the run, so a repeat collides with the original.
type runKey struct {
	_       struct{} `cbor:",toarray"`
	Job     job.ID
	Planned second
	// Tag is empty for a scheduled run. Otherwise it is the origin's initial and what tells such runs apart.
	// A shard adds "_" and its index to its broadcast's.
	Tag string
}

func tagOf(origin job.Origin, unique uint64) string {
	text := strconv.FormatUint(unique>>14, 36)
	return string(origin[0]) + strings.Repeat("0", 10-len(text)) + text
}

func hashOf(parts ...string) uint64 {
	h := fnv.New64a()
	for _, part := range parts {
		h.Write([]byte(part))
		h.Write([]byte{0})
	}
	// FNV's own low bits follow the last byte too closely to choose a shard or a jitter.
	sum := h.Sum64()
	sum = (sum ^ sum>>32) * 0x9e3779b97f4a7c15
	return sum ^ sum>>29
}

const shardDigits = 4

func (k runKey) shard(index int) runKey {
	k.Tag += "_" + pad(int64(index))[10-shardDigits:]
	return k
}

func (k runKey) isShard() bool { return strings.Contains(k.Tag, "_") }

// whole returns the broadcast that a shard belongs to, and its index there.
func (k runKey) whole() (runKey, int) {
	var index string
	k.Tag, index, _ = strings.Cut(k.Tag, "_")
	return k, int(digits(index))
}

func (k runKey) scheduled() bool { return k.Tag == "" }

// retry is the key of the run's retry by hand, of which there is only one.
func (k runKey) retry() runKey {
	k.Tag = tagOf(job.FromRetry, hashOf(string(k.id())))
	return k
}

func (k runKey) origin() job.Origin {
	for _, origin := range []job.Origin{job.FromManual, job.FromBackfill, job.FromParent, job.FromRetry} {
		if !k.scheduled() && k.Tag[0] == origin[0] {
			return origin
		}
	}
	return job.FromSchedule
}

func (k runKey) id() job.RunID {
	id := strconv.Itoa(int(k.Job)) + "-" + strconv.FormatInt(int64(k.Planned), 10)
	if !k.scheduled() {
		id += "-" + k.Tag
	}
	return job.RunID(id)
}

var runIDPattern = regexp.MustCompile(`^([1-9]\d{0,9})-([1-9]\d{0,9})(?:-([a-z0-9_]{1,32}))?$`)

func parseRunID(id job.RunID) (runKey, bool) {
	m := runIDPattern.FindStringSubmatch(string(id))
	if m == nil {
		return runKey{}, false
	}
	number, err := strconv.ParseInt(m[1], 10, 32)
	return runKey{Job: job.ID(number), Planned: second(digits(m[2])), Tag: m[3]}, err == nil
}

// digits reads a number that is known to be well formed.
func digits(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func runPartition(id job.ID) string { return "run#" + pad(int64(id)) }

func (k runKey) item() store.Key {
	if k.isShard() {
		return store.Key{Partition: "shard#" + pad(int64(k.Job)), Sort: k.Planned.key() + k.Tag}
	}
	return store.Key{Partition: runPartition(k.Job), Sort: k.Planned.key() + k.Tag}
}

// sort gives the key's place among the runs of all jobs. It agrees with compare.
func (k runKey) sort() string { return k.Planned.key() + pad(int64(k.Job)) + k.Tag }

func runKeyOfSort(sort string) runKey {
	return runKey{Planned: second(digits(sort[:10])), Job: job.ID(digits(sort[10:20])), Tag: sort[20:]}
}

func (k runKey) compare(o runKey) int {
	return cmp.Or(cmp.Compare(k.Planned, o.Planned), cmp.Compare(k.Job, o.Job), cmp.Compare(k.Tag, o.Tag))
}
