// The API function serves the REST API and the XXL-JOB routes behind API Gateway.
package main

import (
	"context"
	"errors"
	"os"
	"time"
	_ "time/tzdata" // The runtime has no zone database.

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/apigateway"
	"github.com/secondhand-scheduler/secondhand/pkg/awsstack"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler/site"
)

func main() { awsstack.Start(wire) }

func wire(ctx context.Context, stack *awsstack.Stack) (apigateway.LambdaHandler, error) {
	outside, err := stack.Outside()
	if err != nil {
		return nil, err
	}
	scheduler, err := stack.Scheduler(ctx, outside)
	if err != nil {
		return nil, err
	}
	key, keyErr := stack.Secret(ctx, "SECONDHAND_API_KEY_SECRET")
	password, passwordErr := stack.Secret(ctx, "SECONDHAND_ADMIN_PASSWORD_SECRET")
	token, tokenErr := stack.XXLToken(ctx)
	if err := errors.Join(keyErr, passwordErr, tokenErr); err != nil {
		return nil, err
	}
	accounts := access.New(stack.Table("SECONDHAND_ACCESS_TABLE"), stack.Log)
	if err := accounts.Bootstrap(ctx, access.Root{APIKey: key, AdminPassword: password}); err != nil {
		return nil, err
	}
	// The template cannot tell a misspelt zone, which must not take the rest of the API down.
	zone := os.Getenv("SECONDHAND_XXL_ZONE")
	if _, err := time.LoadLocation(zone); err != nil {
		stack.Log.Error("the XXL-JOB admin routes are off; correct the parameter XxlZone", "error", err)
		zone = ""
	}
	return apigateway.Handler(site.New(site.Config{Scheduler: scheduler, Access: accounts, Secrets: outside.Secrets, Files: stack.Files, XXLZone: zone, XXLToken: token, Log: stack.Log})), nil
}
