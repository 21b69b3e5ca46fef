// Package awsstack is the wiring that the Lambda functions share. Its settings are the variables that template.yaml sets.
package awsstack

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/secondhand-scheduler/secondhand/pkg/awsbell"
	"github.com/secondhand-scheduler/secondhand/pkg/blob/s3blob"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd"
	"github.com/secondhand-scheduler/secondhand/pkg/crowd/s3source"
	"github.com/secondhand-scheduler/secondhand/pkg/dynamo"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet/relay"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/awsnotify"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/sqsqueue"
	"github.com/secondhand-scheduler/secondhand/pkg/target/awstarget"
)

// Stack is a function's view of the deployment.
type Stack struct {
	AWS aws.Config
	Log *slog.Logger
	// Files is the crowd files.
	Files *crowd.Files

	dynamo  dynamo.Client
	reading sync.Mutex
	secrets map[string]string
}

// Start serves the Lambda handler that wire returns. It never returns, and exits if wire fails.
func Start[Handler any](wire func(context.Context, *Stack) (Handler, error)) {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	ctx := context.Background()
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		exit(err)
	}
	stack := &Stack{AWS: cfg, Log: slog.Default(), dynamo: dynamo.NewClient(cfg), secrets: map[string]string{}}
	own := Setting("SECONDHAND_FILES_BUCKET")
	bucket := s3blob.New(cfg, own)
	stack.Files = crowd.New(stack.Table("SECONDHAND_MAIN_TABLE"), bucket)
	stack.Files.Source = s3source.New(bucket.Client(), strings.Split(os.Getenv("SECONDHAND_ALLOWED_CROWD_FILES"), ","), own)
	handler, err := wire(ctx, stack)
	if err != nil {
		exit(err)
	}
	lambda.Start(handler)
}

func exit(err error) {
	slog.Error("cannot start", "error", err)
	os.Exit(1)
}

// Setting returns a variable that the template always sets, and exits without it.
func Setting(name string) string {
	value := os.Getenv(name)
	if value == "" {
		exit(fmt.Errorf("%s is not set; deploy this function with template.yaml", name))
	}
	return value
}

// Table returns the table that a setting names.
func (s *Stack) Table(setting string) *dynamo.Table { return dynamo.New(s.dynamo, Setting(setting)) }

// Outside returns what jobs may call and channels may send to.
func (s *Stack) Outside() (*scheduler.Outside, error) {
	vault := secret.New(s.Table("SECONDHAND_SECRETS_TABLE"))
	client := outbound.New(outbound.Options{
		AllowLoopback: Setting("SECONDHAND_ALLOW_LOOPBACK") == "true",
		MaxConns:      outbound.LambdaConns,
	})
	services, err := awstarget.New(s.AWS, awstarget.Options{
		Client:        client,
		Account:       Setting("SECONDHAND_ACCOUNT"),
		Functions:     strings.Split(os.Getenv("SECONDHAND_ALLOWED_FUNCTIONS"), ","),
		Queues:        strings.Split(os.Getenv("SECONDHAND_ALLOWED_QUEUES"), ","),
		DenyFunctions: strings.Split(Setting("SECONDHAND_OWN_FUNCTIONS"), ","),
		DenyQueues:    append(strings.Split(Setting("SECONDHAND_OWN_QUEUES"), ","), Setting("SECONDHAND_BELL_PREFIX")+"*"),
	})
	if err != nil {
		return nil, fmt.Errorf("read the allowed functions and queues: %w", err)
	}
	channels, err := awsnotify.New(s.AWS, strings.Split(os.Getenv("SECONDHAND_ALLOWED_TOPICS"), ","))
	if err != nil {
		return nil, fmt.Errorf("read the allowed topics: %w", err)
	}
	executors := relay.New(s.AWS, client, Setting("SECONDHAND_RELAY_FUNCTION"), s.XXLToken)
	return &scheduler.Outside{Client: client, Secrets: vault, AWSTargets: services, AWSChannels: channels, Executors: executors}, nil
}

// Scheduler returns the opened scheduler. The tick needs no outside.
func (s *Stack) Scheduler(ctx context.Context, outside *scheduler.Outside) (*scheduler.Scheduler, error) {
	days, err := strconv.Atoi(Setting("SECONDHAND_RETENTION_DAYS"))
	if err != nil {
		return nil, fmt.Errorf("read SECONDHAND_RETENTION_DAYS: %w", err)
	}
	return scheduler.Open(ctx, scheduler.Config{
		Store: s.Table("SECONDHAND_MAIN_TABLE"),
		Queue: sqsqueue.New(sqsqueue.NewClient(s.AWS), map[queue.Lane]string{
			queue.Fast: Setting("SECONDHAND_FAST_QUEUE"),
			queue.Slow: Setting("SECONDHAND_SLOW_QUEUE"),
			queue.Dead: Setting("SECONDHAND_DEAD_QUEUE"),
		}),
		Outside:   outside,
		Bell:      awsbell.New(s.AWS, Setting("SECONDHAND_BELL_PREFIX"), os.Getenv("SECONDHAND_BELL_ROLE")),
		Files:     s.Files,
		PublicURL: Setting("SECONDHAND_PUBLIC_URL"),
		Pace:      engine.LambdaPace,
		Retention: time.Duration(days) * 24 * time.Hour,
		Log:       s.Log,
	})
}
