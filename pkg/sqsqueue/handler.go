package sqsqueue

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/aws/aws-lambda-go/events"

	"github.com/secondhand-scheduler/secondhand/pkg/queue"
)

// LambdaHandler is what lambda.Start takes for an SQS event source.
type LambdaHandler func(context.Context, events.SQSEvent) (events.SQSEventResponse, error)

// Handler returns a Lambda handler that passes all the records of an event to handle at once.
// Only those that fail or panic come again, provided that the mapping sets ReportBatchItemFailures.
func Handler(handle queue.Handler, log *slog.Logger) LambdaHandler {
	return func(ctx context.Context, event events.SQSEvent) (events.SQSEventResponse, error) {
		errs := make([]error, len(event.Records))
		var handlers sync.WaitGroup
		for i, record := range event.Records {
			handlers.Go(func() {
				defer func() {
					if cause := recover(); cause != nil {
						errs[i] = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
					}
				}()
				errs[i] = handle(ctx, record.Body)
			})
		}
		handlers.Wait()

		failures := []events.SQSBatchItemFailure{} // Not nil: some emulators take a null list for a failed batch.
		for i, record := range event.Records {
			if errs[i] != nil {
				log.ErrorContext(ctx, "message failed", "message_id", record.MessageId, "error", errs[i])
				failures = append(failures, events.SQSBatchItemFailure{ItemIdentifier: record.MessageId})
			}
		}
		return events.SQSEventResponse{BatchItemFailures: failures}, nil
	}
}
