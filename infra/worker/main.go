// The example worker is a Lambda function that runs its group's chunks.
package main

import (
	"github.com/secondhand-scheduler/secondhand/infra/worker/tasks"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand/awsworker"
)

func main() { awsworker.Start(secondhand.Config{}, tasks.Setup) }
