// The API function serves the REST API behind API Gateway.
package main

import (
	"context"
	"errors"
	"fmt"
	_ "time/tzdata" // The runtime has no zone database.

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/api"
	"github.com/secondhand-scheduler/secondhand/pkg/apigateway"
	"github.com/secondhand-scheduler/secondhand/pkg/awsclient"
	"github.com/secondhand-scheduler/secondhand/pkg/awsstack"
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
	root, err := readRoot(ctx, stack.AWS)
	if err != nil {
		return nil, err
	}
	accounts := access.New(stack.Table("SECONDHAND_ACCESS_TABLE"), stack.Log)
	if err := accounts.Bootstrap(ctx, root); err != nil {
		return nil, err
	}
	return apigateway.Handler(api.New(api.Config{Engine: scheduler.Engine, Alerts: scheduler.Alerts, Access: accounts, Secrets: outside.Secrets, Log: stack.Log})), nil
}

// readRoot fetches the generated credentials, which a variable would show to anyone who can list functions.
func readRoot(ctx context.Context, cfg aws.Config) (access.Root, error) {
	client := secretsmanager.NewFromConfig(awsclient.Tune(cfg, 1))
	read := func(setting string) (string, error) {
		out, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: new(awsstack.Setting(setting))})
		if err != nil {
			return "", fmt.Errorf("read %s: %w", setting, err)
		}
		return aws.ToString(out.SecretString), nil
	}
	key, keyErr := read("SECONDHAND_API_KEY_SECRET")
	password, passwordErr := read("SECONDHAND_ADMIN_PASSWORD_SECRET")
	return access.Root{APIKey: key, AdminPassword: password}, errors.Join(keyErr, passwordErr)
}
