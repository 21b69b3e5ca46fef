// The executor function takes triggers from the fast and slow queues and calls each job's target on its second. It also sends alerts.
package main

import (
	"context"
	_ "time/tzdata" // The runtime has no zone database.

	"github.com/secondhand-scheduler/secondhand/pkg/awsstack"
	"github.com/secondhand-scheduler/secondhand/pkg/sqsqueue"
)

func main() { awsstack.Start(wire) }

func wire(ctx context.Context, stack *awsstack.Stack) (sqsqueue.LambdaHandler, error) {
	outside, err := stack.Outside()
	if err != nil {
		return nil, err
	}
	scheduler, err := stack.Scheduler(ctx, outside)
	if err != nil {
		return nil, err
	}
	return sqsqueue.Handler(scheduler.Handle, stack.Log), nil
}
