// The executor function takes triggers from the fast and slow queues and calls each job's target on its second.
package main

import (
	"context"
	_ "time/tzdata" // The runtime has no zone database.

	"github.com/secondhand-scheduler/secondhand/pkg/awsstack"
	"github.com/secondhand-scheduler/secondhand/pkg/sqsqueue"
)

func main() { awsstack.Start(wire) }

func wire(ctx context.Context, stack *awsstack.Stack) (sqsqueue.LambdaHandler, error) {
	targets, err := stack.Targets(stack.Vault())
	if err != nil {
		return nil, err
	}
	engine, err := stack.Engine(ctx, targets)
	if err != nil {
		return nil, err
	}
	return sqsqueue.Handler(engine.Handle, stack.Log), nil
}
