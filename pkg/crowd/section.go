package crowd

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"sort"

	"github.com/secondhand-scheduler/secondhand/pkg/blob"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

const (
	// pageSize makes one ranged read serve many batches.
	pageSize    = 256 << 10
	cachedPages = 16
	cachedFiles = 64
)

// section is a blob of rows: pages, and then a mark for each page. A row is its length, its line, and its cells
// each after its length, with the receiver first. All of those numbers are varints.
type section struct {
	key string
	// index is the offset of the marks.
	index int64
}

// mark locates a page. End is the number after its last row's.
type mark struct {
	First, End, Offset int64
	Length, Checksum   uint32
}

type pageKey struct {
	section string
	offset  int64
}

type sectionWriter struct {
	pipe      *io.PipeWriter
	page, row []byte
	// open is the mark of the page in hand.
	open  mark
	marks []mark
}

func appendText[T string | []byte](to []byte, text T) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

func (w *sectionWriter) add(row sheet.Row) error {
	w.row = appendText(binary.AppendUvarint(w.row[:0], uint64(row.Line)), row.Receiver)
	for _, value := range row.Values {
		w.row = appendText(w.row, value)
	}
	w.page = appendText(w.page, w.row)
	if w.open.End++; len(w.page) < pageSize {
		return nil
	}
	return w.flush()
}

func (w *sectionWriter) flush() error {
	m := w.open
	m.Length, m.Checksum = uint32(len(w.page)), crc32.ChecksumIEEE(w.page)
	_, err := w.pipe.Write(w.page)
	w.marks, w.page, w.open = append(w.marks, m), w.page[:0], mark{First: m.End, End: m.End, Offset: m.Offset + int64(m.Length)}
	return err
}

// close finishes the section, or abandons it if given an error, which it returns.
func (w *sectionWriter) close(err error) (index int64, _ error) {
	if err == nil && len(w.page) > 0 {
		err = w.flush()
	}
	if err == nil && len(w.marks) > 0 {
		err = binary.Write(w.pipe, binary.LittleEndian, w.marks)
	}
	w.pipe.CloseWithError(err)
	return w.open.Offset, err
}

// scan visits the rows of a span until visit returns false. A row's Values last only until visit returns.
func (f *Files) scan(ctx context.Context, s section, span job.Span, visit func(number int64, row sheet.Row) bool) error {
	if span.To < span.From {
		return nil
	}
	marks, err := f.indexes.get(s.key, func() ([]mark, error) { return f.readIndex(ctx, s) })
	if err != nil {
		return err
	}
	var row sheet.Row
	for _, m := range marks[sort.Search(len(marks), func(i int) bool { return marks[i].End > span.From }):] {
		page, err := f.pages.get(pageKey{s.key, m.Offset}, func() ([]byte, error) { return f.readPage(ctx, s, m) })
		if err != nil {
			return err
		}
		for number := m.First; number < m.End; number++ {
			var data []byte
			if data, page = cutText(page); number < span.From {
				continue
			}
			if row = decodeRow(data, row.Values[:0]); !visit(number, row) || number == span.To {
				return nil
			}
		}
	}
	return fmt.Errorf("%s is damaged: it ends before row %d", s.key, span.To)
}

func cutText(data []byte) (text, rest []byte) {
	length, n := binary.Uvarint(data)
	return data[n : n+int(length)], data[n+int(length):]
}

func decodeRow(data []byte, values []string) sheet.Row {
	line, n := binary.Uvarint(data)
	receiver, data := cutText(data[n:])
	for len(data) > 0 {
		var value []byte
		value, data = cutText(data)
		values = append(values, string(value))
	}
	return sheet.Row{Line: int64(line), Receiver: string(receiver), Values: values}
}

func (f *Files) readIndex(ctx context.Context, s section) ([]mark, error) {
	r, err := f.blobs.Get(ctx, s.key, s.index, blob.ToEnd)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	marks := make([]mark, len(data)/binary.Size(mark{}))
	_, err = binary.Decode(data, binary.LittleEndian, marks)
	return marks, err
}

func (f *Files) readPage(ctx context.Context, s section, m mark) ([]byte, error) {
	r, err := f.blobs.Get(ctx, s.key, m.Offset, int64(m.Length))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	page := make([]byte, m.Length)
	if _, err := io.ReadFull(r, page); err != nil {
		return nil, fmt.Errorf("read %s: %w", s.key, err)
	}
	if crc32.ChecksumIEEE(page) != m.Checksum {
		return nil, fmt.Errorf("%s is damaged at byte %d", s.key, m.Offset)
	}
	return page, nil
}
