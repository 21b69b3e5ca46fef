// Package s3blob is the blob store on S3.
package s3blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/secondhand-scheduler/secondhand/pkg/blob"
)

// Bucket is a blob.Uploads. It is safe for concurrent use.
type Bucket struct {
	client *s3.Client
	name   string
}

// New returns the store in the bucket of that name.
func New(cfg aws.Config, name string) *Bucket {
	return &Bucket{name: name, client: s3.NewFromConfig(cfg, func(o *s3.Options) {
		// An emulator has no host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		// S3 has no checksum for a range, which the SDK would log at each read.
		o.DisableLogOutputChecksumValidationSkipped = true
	})}
}

// Client returns the S3 client, which serves other buckets too.
func (b *Bucket) Client() *s3.Client { return b.client }

// Put implements blob.Store. It holds a few parts of 8 MiB at a time.
func (b *Bucket) Put(ctx context.Context, key string, r io.Reader) error {
	_, err := transfermanager.New(b.client).UploadObject(ctx, &transfermanager.UploadObjectInput{Bucket: &b.name, Key: &key, Body: r})
	if err != nil {
		return fmt.Errorf("store %s: %w", key, err)
	}
	return nil
}

// Get implements blob.Store.
func (b *Bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	in := &s3.GetObjectInput{Bucket: &b.name, Key: &key}
	// S3 refuses any range of an empty object.
	if length != blob.ToEnd {
		in.Range = new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	} else if offset > 0 {
		in.Range = new(fmt.Sprintf("bytes=%d-", offset))
	}
	out, err := b.client.GetObject(ctx, in)
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, fmt.Errorf("%w: %s", blob.ErrNotFound, key)
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	return out.Body, nil
}

// Delete implements blob.Store.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	if _, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key}); err != nil {
		return fmt.Errorf("delete %s: %w", key, err)
	}
	return nil
}

// UploadURL implements blob.Uploads.
func (b *Bucket) UploadURL(ctx context.Context, key string, valid time.Duration) (string, error) {
	signed, err := s3.NewPresignClient(b.client).PresignPutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: &key}, s3.WithPresignExpires(valid))
	if err != nil {
		return "", fmt.Errorf("sign an upload to %s: %w", key, err)
	}
	return signed.URL, nil
}
