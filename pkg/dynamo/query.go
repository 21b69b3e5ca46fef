package dynamo

import (
	"context"
	"fmt"
	"math"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

// Range implements store.Store.
func (t *Table) Range(ctx context.Context, r store.Range) ([]store.Item, error) {
	return query(ctx, t, primary, r, decodeItem)
}

// Lookup implements store.Store.
func (t *Table) Lookup(ctx context.Context, index store.Index, r store.Range) ([]store.Entry, error) {
	keys := indexes[index]
	return query(ctx, t, keys, r, func(row attributes) (store.Entry, error) {
		return store.Entry{Sort: keys.decode(row).Sort, Item: primary.decode(row)}, nil
	})
}

// query reads page after page: DynamoDB ends one at 1 MB, and only a missing LastEvaluatedKey means the end.
func query[T any](ctx context.Context, t *Table, keys keySchema, r store.Range, decode func(attributes) (T, error)) ([]T, error) {
	if r.Partition == "" || r.Limit <= 0 {
		return nil, fmt.Errorf("a range needs a partition and a positive limit, not %q and %d", r.Partition, r.Limit)
	}
	if r.Through != "" && r.From > r.Through {
		return nil, nil // DynamoDB refuses such a BETWEEN.
	}
	in := queryInput(t.name, keys, r)
	var found []T
	for {
		in.Limit = new(int32(min(r.Limit-len(found), math.MaxInt32)))
		page, err := t.client.Query(ctx, in)
		if err != nil {
			return nil, fmt.Errorf("query table %s: %w", t.name, err)
		}
		for _, row := range page.Items {
			value, err := decode(row)
			if err != nil {
				return nil, err
			}
			found = append(found, value)
		}
		if len(found) >= r.Limit || len(page.LastEvaluatedKey) == 0 {
			return found, nil
		}
		in.ExclusiveStartKey = page.LastEvaluatedKey
	}
}

// queryInput declares only the placeholders that it uses, since DynamoDB refuses a spare one.
func queryInput(table string, keys keySchema, r store.Range) *dynamodb.QueryInput {
	condition := "#p = :p"
	names := map[string]string{"#p": keys.partition}
	values := attributes{":p": encodeText(r.Partition)}
	switch {
	case r.From != "" && r.Through != "":
		condition += " AND #s BETWEEN :from AND :through"
	case r.From != "":
		condition += " AND #s >= :from"
	case r.Through != "":
		condition += " AND #s <= :through"
	}
	for placeholder, bound := range map[string]string{":from": r.From, ":through": r.Through} {
		if bound != "" {
			names["#s"], values[placeholder] = keys.sort, encodeText(bound)
		}
	}
	in := &dynamodb.QueryInput{
		TableName:                 &table,
		KeyConditionExpression:    &condition,
		ExpressionAttributeNames:  names,
		ExpressionAttributeValues: values,
		ScanIndexForward:          new(!r.Descending),
	}
	if keys == primary {
		in.ConsistentRead = new(true)
	} else {
		in.IndexName = &keys.index
	}
	return in
}
