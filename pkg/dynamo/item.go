package dynamo

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

type attributes = map[string]types.AttributeValue

// Names are short because they count towards an item's size, and so its price.
const (
	attrVersion = "v"
	attrData    = "d"
	attrExpires = "x"
)

// keySchema names the two attributes that key the table or, when index is set, one of its indexes.
type keySchema struct{ index, partition, sort string }

var (
	primary = keySchema{"", "p", "s"}
	indexes = [store.Indexes]keySchema{
		store.Work:    {"work", "wp", "ws"},
		store.ByState: {"state", "sp", "ss"},
		store.ByOwner: {"owner", "op", "os"},
	}
)

func (k keySchema) encode(key store.Key) attributes {
	return attributes{k.partition: encodeText(key.Partition), k.sort: encodeText(key.Sort)}
}

// decode gives the zero Key for an item that is not in the index.
func (k keySchema) decode(row attributes) store.Key {
	return store.Key{Partition: decodeText(row[k.partition]), Sort: decodeText(row[k.sort])}
}

func encodeItem(item store.Item) attributes {
	row := primary.encode(item.Key)
	row[attrVersion] = encodeVersion(item.Version)
	if len(item.Data) > 0 {
		row[attrData] = &types.AttributeValueMemberB{Value: item.Data}
	}
	if !item.Expires.IsZero() {
		row[attrExpires] = &types.AttributeValueMemberN{Value: strconv.FormatInt(item.Expires.Unix(), 10)}
	}
	for i, key := range item.Index {
		if key != (store.Key{}) {
			maps.Copy(row, indexes[i].encode(key))
		}
	}
	return row
}

func decodeItem(row attributes) (store.Item, error) {
	item := missing(primary.decode(row))
	version, err := strconv.ParseUint(decodeNumber(row[attrVersion]), 10, 64)
	if err != nil {
		return item, fmt.Errorf("item %v has no valid version: %w", item.Key, err)
	}
	item.Version = store.Version(version)
	if data, ok := row[attrData].(*types.AttributeValueMemberB); ok {
		item.Data = data.Value
	}
	if expires, ok := row[attrExpires]; ok {
		seconds, err := strconv.ParseInt(decodeNumber(expires), 10, 64)
		if err != nil {
			return item, fmt.Errorf("item %v has no valid expiry: %w", item.Key, err)
		}
		item.Expires = time.Unix(seconds, 0).UTC()
	}
	for i, index := range indexes {
		item.Index[i] = index.decode(row)
	}
	return item, nil
}

func missing(key store.Key) store.Item { return store.Item{Meta: store.Meta{Key: key}} }

func encodeText(text string) types.AttributeValue { return &types.AttributeValueMemberS{Value: text} }

func encodeVersion(v store.Version) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatUint(uint64(v), 10)}
}

func decodeText(value types.AttributeValue) string {
	if text, ok := value.(*types.AttributeValueMemberS); ok {
		return text.Value
	}
	return ""
}

func decodeNumber(value types.AttributeValue) string {
	if number, ok := value.(*types.AttributeValueMemberN); ok {
		return number.Value
	}
	return ""
}
