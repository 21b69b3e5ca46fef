// The tick function runs once a minute: it queues the coming fires, sweeps up after faults and updates the reports.
package main

import (
	"context"
	_ "time/tzdata" // The runtime has no zone database.

	"github.com/secondhand-scheduler/secondhand/pkg/awsstack"
)

func main() { awsstack.Start(wire) }

func wire(ctx context.Context, stack *awsstack.Stack) (func(context.Context) error, error) {
	scheduler, err := stack.Scheduler(ctx, nil)
	if err != nil {
		return nil, err
	}
	return scheduler.Tick, nil
}
