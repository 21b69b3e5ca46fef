// The example target is a Lambda function for a job to call. It needs nothing of Secondhand's.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
)

// event is the part of a job's event that this function uses.
type event struct {
	Run       string    `json:"run"`
	PlannedAt time.Time `json:"planned_at"`
	Params    struct {
		Name string `json:"name"`
	} `json:"params"`
}

func main() { lambda.Start(greet) }

// greet's answer goes into the run's log. An error fails the attempt, and the job's policy retries it.
func greet(_ context.Context, e event) (string, error) {
	if e.Params.Name == "" {
		return "", errors.New("params needs a name")
	}
	return fmt.Sprintf("Hello, %s, from run %s, planned for %s", e.Params.Name, e.Run, e.PlannedAt.Format(time.RFC3339)), nil
}
