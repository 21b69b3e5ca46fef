package blob

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestFolder(t *testing.T) {
	dir, ctx, key := t.TempDir(), t.Context(), "../a/b"
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.WriteFile(filepath.Join(dir, "1"+partial), nil, 0o600))
	must(os.Chtimes(filepath.Join(dir, "1"+partial), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	f, err := OpenFolder(dir)
	must(err)
	must(f.Put(ctx, key, strings.NewReader("abcdef")))
	if err := f.Put(ctx, key, iotest.TimeoutReader(strings.NewReader("xy"))); !errors.Is(err, iotest.ErrTimeout) {
		t.Fatalf("a broken stream gave %v", err)
	}
	for length, want := range map[int64]string{2: "cd", ToEnd: "cdef"} {
		r, err := f.Get(ctx, key, 2, length)
		must(err)
		got, err := io.ReadAll(r)
		must(errors.Join(err, r.Close()))
		if string(got) != want {
			t.Errorf("length %d read %q, want %q", length, got, want)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the folder holds %v, want the one blob", left)
	}
	must(errors.Join(f.Delete(ctx, key), f.Delete(ctx, key)))
	if _, err := f.Get(ctx, key, 0, ToEnd); !errors.Is(err, ErrNotFound) {
		t.Errorf("a deleted key gave %v", err)
	}
}
