// Package blob keeps files that are too large for the table.
package blob

import (
	"context"
	"errors"
	"io"
	"time"
)

// ErrNotFound is returned for a key that holds nothing.
var ErrNotFound = errors.New("blob: not found")

// ToEnd is the length that reads all that follows the offset.
const ToEnd int64 = -1

// Store holds bytes under keys, which are relative paths with forward slashes.
type Store interface {
	// Put stores all of r, whose length is not known beforehand, in bounded memory.
	// It is durable on return, and an error leaves the key as it was.
	Put(ctx context.Context, key string, r io.Reader) error
	// Get reads length bytes, or ToEnd, from offset. A range that is not ToEnd is not empty, and starts inside the blob.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// Delete succeeds if the key holds nothing.
	Delete(ctx context.Context, key string) error
}

// Uploads is a Store that clients can write to directly.
type Uploads interface {
	Store
	// UploadURL gives an address that takes the key's bytes in one PUT, with no other headers than Content-Length.
	UploadURL(ctx context.Context, key string, valid time.Duration) (string, error)
}
