package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// partial ends the name of a file that is still being written. Escaping keeps it out of every key's name.
const partial = "#partial"

// abandonedAfter tells a write that a crash cut short from one that another process is making.
const abandonedAfter = 24 * time.Hour

// Folder is a Store in a directory.
type Folder struct{ dir string }

// OpenFolder makes the directory if need be, and removes the writes that a crash cut short.
func OpenFolder(dir string) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	names, err := fs.Glob(os.DirFS(dir), "*"+partial)
	for _, name := range names {
		path := filepath.Join(dir, name)
		if info, statErr := os.Stat(path); statErr == nil && time.Since(info.ModTime()) > abandonedAfter {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return &Folder{dir}, errors.Join(err, syncDir(filepath.Dir(dir)))
}

// path is flat, so that no key leads out of the folder.
func (f *Folder) path(key string) string {
	return filepath.Join(f.dir, url.QueryEscape(key)+".blob")
}

// Put implements Store.
func (f *Folder) Put(_ context.Context, key string, r io.Reader) error {
	file, err := os.CreateTemp(f.dir, "*"+partial)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, r); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), f.path(key))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return syncDir(f.dir)
}

// Get implements Store.
func (f *Folder) Get(_ context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	file, err := os.Open(f.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, key)
	} else if err != nil {
		return nil, err
	}
	if length == ToEnd {
		length = math.MaxInt64 - offset
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, nil
}

// Delete implements Store.
func (f *Folder) Delete(_ context.Context, key string) error {
	if err := os.Remove(f.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
