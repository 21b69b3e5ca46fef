package sheet

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"os"
	"slices"
)

const (
	// A tally holds one block for each bucket, and then the receivers of one bucket at a time.
	buckets   = 512
	blockSize = 8 << 10

	shownRepeats = 10
)

// Repeat is a receiver that is in more than one row.
type Repeat struct {
	Receiver string `json:"receiver"`
	Rows     int64  `json:"rows"`
	Line     int64  `json:"line" doc:"The line of its first row."`
}

// tally counts repeats exactly. It sorts receivers into buckets by hash, and moves full blocks to a temporary file.
type tally struct {
	seed    maphash.Seed
	open    [buckets][]byte
	spilled [buckets][]extent
	file    *os.File
	size    int64
}

type extent struct {
	offset int64
	length int
}

func newTally() *tally { return &tally{seed: maphash.MakeSeed()} }

func (t *tally) add(receiver string, line int64) (err error) {
	b := maphash.String(t.seed, receiver) % buckets
	if block := t.open[b]; len(block)+len(receiver)+2*binary.MaxVarintLen64 > blockSize {
		if t.file == nil {
			if t.file, err = os.CreateTemp("", "secondhand-crowd-"); err != nil {
				return err
			}
			// Where an open file can be unlinked, not even a crash leaves the receivers behind.
			_ = os.Remove(t.file.Name())
		}
		if _, err := t.file.Write(block); err != nil {
			return err
		}
		t.spilled[b] = append(t.spilled[b], extent{t.size, len(block)})
		t.size, t.open[b] = t.size+int64(len(block)), block[:0]
	}
	block := binary.AppendUvarint(t.open[b], uint64(line))
	t.open[b] = append(binary.AppendUvarint(block, uint64(len(receiver))), receiver...)
	return nil
}

// repeats returns how many rows repeat an earlier receiver, and the first such receivers.
func (t *tally) repeats() (total int64, first []Repeat, err error) {
	type seen struct{ line, rows int64 }
	receivers := map[string]seen{}
	count := func(block []byte) {
		for len(block) > 0 {
			line, n := binary.Uvarint(block)
			length, m := binary.Uvarint(block[n:])
			end := n + m + int(length)
			receiver := string(block[n+m : end])
			s := receivers[receiver]
			receivers[receiver], block = seen{cmp.Or(s.line, int64(line)), s.rows + 1}, block[end:]
		}
	}
	block := make([]byte, blockSize)
	for b := range buckets {
		clear(receivers)
		for _, e := range t.spilled[b] {
			if _, err := t.file.ReadAt(block[:e.length], e.offset); err != nil {
				return 0, nil, err
			}
			count(block[:e.length])
		}
		count(t.open[b])
		for receiver, s := range receivers {
			if s.rows > 1 {
				total, first = total+s.rows-1, append(first, Repeat{receiver, s.rows, s.line})
			}
		}
		slices.SortFunc(first, func(a, b Repeat) int { return cmp.Compare(a.Line, b.Line) })
		first = first[:min(len(first), shownRepeats)]
	}
	return total, slices.Clone(first), nil
}

func (t *tally) close() error {
	if t.file == nil {
		return nil
	}
	return errors.Join(t.file.Close(), os.RemoveAll(t.file.Name()))
}
