// Package s3source reads the crowd files that jobs name by S3 address.
package s3source

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errAddress    = problem.Template{Code: "crowd.address_invalid", Message: `"{address}" is not the address of an object`, Fix: "write s3://bucket/key, with no . or .. between the key's slashes"}
	errReserved   = problem.Template{Code: "crowd.bucket_reserved", Message: `"{address}" is in the scheduler's own bucket`, Fix: "keep the file in another bucket, or upload it"}
	errNotAllowed = problem.Template{Code: "crowd.address_not_allowed", Message: `jobs may not read "{address}"`, Fix: "add its bucket or prefix to the stack's AllowedCrowdFiles parameter, or upload the file"}

	addressPattern = regexp.MustCompile(`^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]/.*[^/]$`)
)

// Objects is a crowd.Source.
type Objects struct {
	client  *s3.Client
	allowed []string
	own     string
}

// New returns the objects that some ARNs allow, each of which may end in *. Those of the bucket own are never allowed.
func New(client *s3.Client, allowed []string, own string) *Objects {
	return &Objects{client, allowed, own}
}

func split(address string) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(address, "s3://"), "/")
	return bucket, key
}

// Check implements crowd.Source.
func (o *Objects) Check(address string) error {
	bucket, key := split(address)
	args := problem.Args{"address": address}
	if !addressPattern.MatchString(address) || slices.ContainsFunc(strings.Split(key, "/"), func(part string) bool { return part == "." || part == ".." }) {
		return errAddress.At("", args)
	} else if bucket == o.own {
		return errReserved.At("", args)
	}
	name := bucket + "/" + key
	for _, arn := range o.allowed {
		_, allowed, _ := strings.Cut(arn, ":s3:::")
		if prefix, wild := strings.CutSuffix(allowed, "*"); name == allowed || wild && strings.HasPrefix(name, prefix) {
			return nil
		}
	}
	return errNotAllowed.At("", args)
}

// Stat implements crowd.Source. The version is the ETag.
func (o *Objects) Stat(ctx context.Context, address string) (version string, size int64, err error) {
	bucket, key := split(address)
	out, err := o.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		// S3 answers 403 for a missing key to a role that may not list the bucket.
		return "", 0, fmt.Errorf("%s must exist, be in the stack's region and be readable by the executor's role: %w", address, err)
	}
	return aws.ToString(out.ETag), aws.ToInt64(out.ContentLength), nil
}

// Open implements crowd.Source.
func (o *Objects) Open(ctx context.Context, address, version string) (io.ReadCloser, error) {
	bucket, key := split(address)
	out, err := o.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key, IfMatch: &version})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", address, err)
	}
	return out.Body, nil
}
