//go:build aws

package localstack

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/secondhand-scheduler/secondhand/pkg/blob/s3blob"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

func TestEachRunReadsItsS3AddressAsItThenIs(t *testing.T) {
	s := newScenario(t)
	name := setting(t, "SECONDHAND_TEST_STACK") + "-crowds"
	bucket := s3blob.New(awsConfig(t), name)
	_, err := bucket.Client().CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name})
	check(t, err)
	const key = "lists/名单 1.csv"
	t.Cleanup(func() {
		check(t, bucket.Delete(context.Background(), key))
		_, err := bucket.Client().DeleteBucket(context.Background(), &s3.DeleteBucketInput{Bucket: &name})
		check(t, err)
	})
	r := s.receiver(nil)
	define := func(key string) job.Definition {
		crowd := &job.Crowd{File: "s3://" + name + "/" + key, Receiver: "phone", Encoding: "gbk", Batch: 2}
		return job.Definition{Group: s.group, Name: "campaign", Target: r.target(""), Kind: job.Kind{Crowd: crowd}}
	}
	if _, err := s.api.CreateJob(t.Context(), define("payroll.csv")); !(problem.Template{Code: "crowd.address_not_allowed"}).Matches(err) {
		t.Errorf("an address outside the prefix gave %v", err)
	}
	j := s.save(define(key))

	for _, version := range []struct {
		file, want string
		batches    int
	}{
		{"name,phone\n\xd5\xc5,001\nBo,002\nCy,003\n", "001张 002Bo 003Cy", 2},
		{"name,phone\nDi,004\n", "004Di", 1},
	} {
		check(t, bucket.Put(t.Context(), key, strings.NewReader(version.file)))
		start := time.Now()
		run := s.runNow(j)
		s.wantChunks(run, version.batches)
		var got []string
		for _, c := range r.calls(start.Add(-time.Minute), time.Now()) {
			var batch struct{ Rows []work.Row }
			check(t, json.Unmarshal([]byte(c.body), &batch))
			for _, row := range batch.Rows {
				if c.arrived.After(start) {
					got = append(got, row.Receiver+row.Variables["name"])
				}
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != version.want {
			t.Errorf("the target got %q, want %s", got, version.want)
		}
	}
}
