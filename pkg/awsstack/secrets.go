package awsstack

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/secondhand-scheduler/secondhand/pkg/awsclient"
)

// Secret returns the generated secret that a setting names, and reads it only once.
// A variable would show it to anyone who can list functions.
func (s *Stack) Secret(ctx context.Context, setting string) (string, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if value, ok := s.secrets[setting]; ok {
		return value, nil
	}
	client := secretsmanager.NewFromConfig(awsclient.Tune(s.AWS, 1))
	out, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: new(Setting(setting))})
	if err != nil {
		return "", fmt.Errorf("read %s: %w", setting, err)
	}
	s.secrets[setting] = aws.ToString(out.SecretString)
	return s.secrets[setting], nil
}

// XXLToken returns the secret shared with executors. An installation that calls none does not wait for it to fire.
func (s *Stack) XXLToken(ctx context.Context) (string, error) {
	return s.Secret(ctx, "SECONDHAND_XXL_TOKEN_SECRET")
}
