// The relay function makes every call to an XXL-JOB executor. It alone may join a VPC, so it uses no AWS service.
package main

import (
	"context"
	"os"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/secondhand-scheduler/secondhand/pkg/fleet/link"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
)

func main() {
	client := outbound.New(outbound.Options{AllowLoopback: os.Getenv("SECONDHAND_ALLOW_LOOPBACK") == "true", MaxConns: outbound.LambdaConns})
	lambda.Start(func(ctx context.Context, batch link.Batch) ([]link.Reply, error) {
		return batch.Send(ctx, client), nil
	})
}
