//go:build aws

package localstack

// These tests read template.yaml for what an emulator ignores.

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/secondhand-scheduler/secondhand/pkg/crowd"
)

// resource is an entry of the template. A tag such as !Ref is dropped, which leaves its argument.
type resource struct {
	Type                string         `yaml:"Type"`
	DeletionPolicy      string         `yaml:"DeletionPolicy"`
	UpdateReplacePolicy string         `yaml:"UpdateReplacePolicy"`
	Properties          map[string]any `yaml:"Properties"`
}

func resources(t *testing.T) map[string]resource {
	t.Helper()
	text, err := os.ReadFile("../template.yaml")
	check(t, err)
	var template struct {
		Resources map[string]resource `yaml:"Resources"`
	}
	check(t, yaml.Unmarshal(text, &template))
	return template.Resources
}

// properties decodes a resource's properties into a struct with the same field names.
func properties[T any](t *testing.T, name string) (out T) {
	t.Helper()
	text, err := json.Marshal(resources(t)[name].Properties)
	check(t, err)
	check(t, json.Unmarshal(text, &out))
	return out
}

func TestTemplateTablesAreAlikeAndKept(t *testing.T) {
	all := resources(t)
	for _, name := range []string{"MainTable", "AccessTable", "SecretsTable"} {
		if r := all[name]; r.DeletionPolicy != "Retain" || r.UpdateReplacePolicy != "Retain" || !reflect.DeepEqual(r, all["MainTable"]) {
			t.Errorf("%s is not retained, or differs from MainTable", name)
		}
	}
	for property, want := range map[string]string{
		"TimeToLiveSpecification":          "map[AttributeName:x Enabled:true]",
		"PointInTimeRecoverySpecification": "map[PointInTimeRecoveryEnabled:true]",
		"SSESpecification":                 "map[SSEEnabled:true]",
	} {
		if got := fmt.Sprint(all["MainTable"].Properties[property]); got != want {
			t.Errorf("%s is %s, want %s", property, got, want)
		}
	}
}

func TestTemplateCrowdFilesArePrivateAndKept(t *testing.T) {
	bucket := resources(t)["FilesBucket"]
	if bucket.DeletionPolicy != "Retain" || bucket.UpdateReplacePolicy != "Retain" {
		t.Error("FilesBucket is not retained")
	}
	for property, want := range map[string]string{
		"BucketEncryption":               "SSEAlgorithm:AES256",
		"PublicAccessBlockConfiguration": "BlockPublicAcls:true BlockPublicPolicy:true IgnorePublicAcls:true RestrictPublicBuckets:true",
		"LifecycleConfiguration":         "ExpirationInDays:1 Prefix:" + crowd.UploadPrefix + " Status:Enabled",
	} {
		if got := fmt.Sprint(bucket.Properties[property]); !strings.Contains(got, want) {
			t.Errorf("%s is %s, want it to have %s", property, got, want)
		}
	}
}

// Lambda refuses a mapping whose queue shows a message again before the function times out.
func TestTemplateQueuesOutlastTheExecutor(t *testing.T) {
	executor := properties[struct{ Timeout int }](t, "ExecutorFunction")
	for _, name := range []string{"FastQueue", "SlowQueue"} {
		if q := properties[struct{ VisibilityTimeout int }](t, name); q.VisibilityTimeout < executor.Timeout {
			t.Errorf("%s hides a message for %d s, and the executor may run for %d s", name, q.VisibilityTimeout, executor.Timeout)
		}
	}
}

func TestTemplateKeepsAccountsAndSecretsFromOtherFunctions(t *testing.T) {
	type policy struct{ PolicyDocument struct{ Statement []any } }
	for _, test := range []struct {
		role, resource string
		want           []string
	}{
		{"TickRole", "AccessTable", nil},
		{"TickRole", "SecretsTable", nil},
		{"TickRole", "Secret.Id", nil},
		{"ExecutorRole", "AccessTable", nil},
		{"ExecutorRole", "SecretsTable", []string{"dynamodb:BatchGetItem"}},
		{"ExecutorRole", "Secret.Id", nil},
		{"TickRole", "XxlToken", nil},
		{"ApiRole", "Secret.Id", []string{"secretsmanager:GetSecretValue"}},
	} {
		role := properties[struct {
			ManagedPolicyArns []string
			Policies          []policy
		}](t, test.role)
		for _, name := range role.ManagedPolicyArns {
			role.Policies = append(role.Policies, properties[policy](t, name))
		}
		var got []string
		for _, p := range role.Policies {
			for _, statement := range p.PolicyDocument.Statement {
				// The conditional statements, which are lists, grant only the deployer's targets.
				fields, _ := statement.(map[string]any)
				if on := fmt.Sprint(fields["Resource"]); on == "*" || strings.Contains(on, test.resource) {
					got = append(got, fmt.Sprint(fields["Action"]))
				}
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s may %q on %s, want %q", test.role, got, test.resource, test.want)
		}
	}
}
