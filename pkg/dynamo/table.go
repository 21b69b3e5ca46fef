// Package dynamo is a store.Store on a DynamoDB table. template.yaml holds the table's schema.
package dynamo

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/secondhand-scheduler/secondhand/pkg/awsclient"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// connections leaves most of a Lambda's 1,024 descriptors for calls to targets.
const connections = 64

// Client is the part of DynamoDB that a Table uses.
type Client interface {
	BatchGetItem(context.Context, *dynamodb.BatchGetItemInput, ...func(*dynamodb.Options)) (*dynamodb.BatchGetItemOutput, error)
	PutItem(context.Context, *dynamodb.PutItemInput, ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error)
	DeleteItem(context.Context, *dynamodb.DeleteItemInput, ...func(*dynamodb.Options)) (*dynamodb.DeleteItemOutput, error)
	Query(context.Context, *dynamodb.QueryInput, ...func(*dynamodb.Options)) (*dynamodb.QueryOutput, error)
}

// NewClient returns a client with a bounded pool of connections. A process shares one among its tables.
func NewClient(cfg aws.Config) *dynamodb.Client {
	return dynamodb.NewFromConfig(awsclient.Tune(cfg, connections))
}

// Table is a store.Store. It is safe for concurrent use.
type Table struct {
	client Client
	name   string
	reads  readQueue
}

// New returns the table of that name. It makes no request.
func New(client Client, name string) *Table {
	return &Table{client: client, name: name}
}

// Put implements store.Store.
func (t *Table) Put(ctx context.Context, item store.Item, expect store.Version) error {
	if err := item.Check(); err != nil {
		return err
	}
	in := &dynamodb.PutItemInput{TableName: &t.name, Item: encodeItem(item)}
	if expect != store.Any {
		// The SDK resends a write whose answer was lost, so the item's own version must pass too.
		in.ConditionExpression = new("attribute_not_exists(#v) OR #v = :mine")
		in.ExpressionAttributeNames = map[string]string{"#v": attrVersion}
		in.ExpressionAttributeValues = attributes{":mine": encodeVersion(item.Version)}
		in.ReturnValuesOnConditionCheckFailure = types.ReturnValuesOnConditionCheckFailureAllOld
		if expect != store.Absent {
			in.ConditionExpression = new("#v = :expect OR #v = :mine")
			in.ExpressionAttributeValues[":expect"] = encodeVersion(expect)
		}
	}
	_, err := t.client.PutItem(ctx, in)
	return t.writeError(item.Key, err)
}

// Delete implements store.Store.
func (t *Table) Delete(ctx context.Context, key store.Key, expect store.Version) error {
	if err := key.Check(); err != nil {
		return err
	}
	in := &dynamodb.DeleteItemInput{TableName: &t.name, Key: primary.encode(key)}
	if expect != store.Any {
		in.ConditionExpression = new("attribute_not_exists(#v) OR #v = :expect")
		in.ExpressionAttributeNames = map[string]string{"#v": attrVersion}
		in.ExpressionAttributeValues = attributes{":expect": encodeVersion(expect)}
		in.ReturnValuesOnConditionCheckFailure = types.ReturnValuesOnConditionCheckFailureAllOld
	}
	_, err := t.client.DeleteItem(ctx, in)
	return t.writeError(key, err)
}

// writeError turns a failed condition into a conflict. The item that won comes with it at no read cost.
func (t *Table) writeError(key store.Key, err error) error {
	failed, ok := errors.AsType[*types.ConditionalCheckFailedException](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return fmt.Errorf("write to table %s: %w", t.name, err)
	case len(failed.Item) == 0:
		return &store.ConflictError{Current: missing(key)}
	}
	current, err := decodeItem(failed.Item)
	if err != nil {
		return err
	}
	return &store.ConflictError{Current: current}
}
