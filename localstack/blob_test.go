//go:build aws

package localstack

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/secondhand-scheduler/secondhand/pkg/blob"
	"github.com/secondhand-scheduler/secondhand/pkg/blob/s3blob"
)

func TestBlobContract(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), "test-"+strings.ToLower(rand.Text())
	client := s3.NewFromConfig(awsConfig(t), func(o *s3.Options) { o.UsePathStyle = true })
	_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name})
	check(t, err)
	t.Cleanup(func() {
		_, err := client.DeleteBucket(context.Background(), &s3.DeleteBucketInput{Bucket: &name})
		check(t, err)
	})
	store, key := s3blob.New(awsConfig(t), name), "a/名 b"
	want := func(what string, offset, length int64, want []byte) {
		t.Helper()
		r, err := store.Get(ctx, key, offset, length)
		check(t, err)
		got, err := io.ReadAll(r)
		check(t, errors.Join(err, r.Close()))
		if !bytes.Equal(got, want) {
			t.Errorf("%s: the %d bytes read are not the %d wanted", what, len(got), len(want))
		}
	}

	large := make([]byte, 17<<20)
	rand.Read(large)
	check(t, store.Put(ctx, key, io.MultiReader(bytes.NewReader(large))))
	want("a stream of several parts", 0, blob.ToEnd, large)
	for _, broken := range []error{iotest.ErrTimeout, io.ErrUnexpectedEOF} {
		if err := store.Put(ctx, key, io.MultiReader(strings.NewReader("x"), iotest.ErrReader(broken))); !errors.Is(err, broken) {
			t.Errorf("a stream that broke with %v gave %v", broken, err)
		}
	}
	want("a range", 5, 3, large[5:8])
	want("the end", 17<<20-2, blob.ToEnd, large[17<<20-2:])
	check(t, store.Put(ctx, key, strings.NewReader("")))
	want("an empty blob", 0, blob.ToEnd, nil)

	url, err := store.UploadURL(ctx, key, time.Minute)
	check(t, err)
	if !strings.Contains(url, "X-Amz-SignedHeaders=host&") || strings.Contains(strings.ToLower(url), "checksum") {
		t.Errorf("S3 would ask more of an upload to %s than its bytes", url)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, url, strings.NewReader("direct"))
	check(t, err)
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	check(t, resp.Body.Close())
	want("a direct upload", 0, blob.ToEnd, []byte("direct"))

	check(t, errors.Join(store.Delete(ctx, key), store.Delete(ctx, key)))
	if _, err := store.Get(ctx, key, 0, blob.ToEnd); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("a deleted key gave %v", err)
	}
}
