package jobfile

import (
	"encoding"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errOutsideJob = problem.Template{Code: "file.outside_job", Message: "this belongs to a job", Fix: `list jobs under "jobs:", each starting with "- name:" and with its keys indented alike`}
	errDuplicate  = problem.Template{Code: "key.duplicate", Message: `"{key}" is already set on line {first}`, Fix: `remove one, or start a new job with "- "`}
	errAliases    = problem.Template{Kind: problem.TooLarge, Code: "file.aliases", Message: "the file's aliases expand to more than {limit} MiB, or without end", Fix: "use fewer aliases, or split the file"}
	errBool       = problem.Template{Code: "bool.invalid", Message: `"{value}" is neither true nor false`, Fix: "write true or false"}
	errNumber     = problem.Template{Code: "number.invalid", Message: `"{value}" is not a whole number`, Fix: "write digits, such as 3"}
	errDecimal    = problem.Template{Code: "decimal.invalid", Message: `"{value}" is not a number`, Fix: "write digits with a point, such as 0.05"}
	errBareKind   = problem.Template{Code: "kind.empty", Message: "with nothing after it, this would leave the job stand-alone", Fix: `write "{key}: {}" for its defaults, or remove it`}
	errJobID      = problem.Template{Code: "job.id_invalid", Message: `"{value}" is not a job's ID`, Fix: "write the number that `secondhand job get` shows"}
	errTime       = problem.Template{Code: "time.invalid", Message: `"{value}" is not a time with an offset`, Fix: "write it as 2027-01-04T09:00:00Z or 2027-01-04T09:00:00+08:00"}
	errTag        = problem.Template{Code: "file.tag", Message: "the YAML tag {tag} is not supported", Fix: "write the value itself, and put it in quotes if it starts with !"}

	errShape = map[yaml.Kind]problem.Template{
		yaml.ScalarNode:   {Code: "value.not_text", Message: "this must be one value, not a list or keys", Fix: "put it in quotes, or start a block of text with |"},
		yaml.MappingNode:  {Code: "value.not_mapping", Message: "this must be keys with values", Fix: `write each as "key: value" on an indented line of its own`},
		yaml.SequenceNode: {Code: "value.not_list", Message: "this must be a list", Fix: `start each item with "- "`},
	}
)

// maxMergeDepth bounds merges within merges, and so ends a mapping that merges itself.
const maxMergeDepth = 32

// decoder fills structs from nodes. The library's own would name neither the field nor the fix, and would
// take 1.5 for 1 and a time with no offset for UTC.
type decoder struct {
	faults problem.List
	// budget is how many more bytes may be visited. Aliases spend it each time they are used.
	budget int
	// indexes caches the fields of each struct by YAML key.
	indexes map[reflect.Type]map[string][]int
}

func newDecoder() *decoder {
	return &decoder{budget: MaxSize, indexes: map[reflect.Type]map[string][]int{}}
}

func (d *decoder) stopped() bool { return d.budget < 0 || len(d.faults) >= MaxProblems }

func (d *decoder) fault(at *yaml.Node, p *problem.Error) {
	if !d.stopped() {
		p.Line = at.Line
		d.faults = append(d.faults, p)
	}
}

// spend charges for a visit, and reports whether to go on.
func (d *decoder) spend(at *yaml.Node, bytes int) bool {
	if bytes > d.budget {
		d.fault(at, errAliases.At("", problem.Args{"limit": strconv.Itoa(MaxSize >> 20)}))
	}
	d.budget = max(d.budget-bytes, -1)
	return !d.stopped()
}

func (d *decoder) expect(n *yaml.Node, kind yaml.Kind, path string) bool {
	if n.Kind != kind {
		d.fault(n, errShape[kind].At(path, nil))
	}
	return n.Kind == kind
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's pairs, then those that it merges with << and does not set itself.
func (d *decoder) entries(mapping *yaml.Node, path string) []entry {
	return d.collect(nil, map[string]bool{}, mapping, path, 0)
}

func (d *decoder) collect(all []entry, taken map[string]bool, mapping *yaml.Node, path string, depth int) []entry {
	if depth > maxMergeDepth {
		d.spend(mapping, MaxSize+1)
	}
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		if !d.spend(key, 1+len(key.Value)) || !d.expect(key, yaml.ScalarNode, path) {
			return all
		}
		switch first, repeated := lines[key.Value]; {
		case repeated:
			d.fault(key, errDuplicate.At(join(path, key.Value), problem.Args{"key": key.Value, "first": strconv.Itoa(first)}))
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case key.Tag == "!!merge":
			merged = []*yaml.Node{value}
		case !taken[key.Value]:
			all, taken[key.Value] = append(all, entry{key, value}), true
		}
		lines[key.Value] = key.Line
	}
	for _, source := range merged {
		if source = resolve(source); !d.spend(source, 1) || !d.expect(source, yaml.MappingNode, join(path, "<<")) {
			break
		}
		all = d.collect(all, taken, source, path, depth+1)
	}
	return all
}

func (d *decoder) fields(t reflect.Type) map[string][]int {
	if d.indexes[t] == nil {
		d.indexes[t] = map[string][]int{}
		for _, f := range reflect.VisibleFields(t) {
			if key, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); key != "" && key != "-" {
				d.indexes[t][key] = f.Index
			}
		}
	}
	return d.indexes[t]
}

// decode sets out from n. A null leaves it unset.
func (d *decoder) decode(n *yaml.Node, out reflect.Value, path string) {
	if n = resolve(n); !d.spend(n, 1+len(n.Value)) || isNull(n) {
		return
	}
	if n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" {
		d.fault(n, errTag.At(path, problem.Args{"tag": n.Tag}))
		return
	}
	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	_, text := out.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := out.Kind(); {
	case kind == reflect.Struct && !text:
		d.decodeStruct(n, out, path)
	case kind == reflect.Map:
		d.decodeMap(n, out, path)
	case kind == reflect.Slice:
		d.decodeList(n, out, path)
	case d.expect(n, yaml.ScalarNode, path):
		for _, p := range problem.All(setScalar(out, n.Value)) {
			p.Field = path
			d.fault(n, p)
		}
	}
}

func (d *decoder) decodeStruct(n *yaml.Node, out reflect.Value, path string) {
	if !d.expect(n, yaml.MappingNode, path) {
		return
	}
	fields := d.fields(out.Type())
	for _, e := range d.entries(n, path) {
		if index := fields[e.key.Value]; index != nil && isBareKind(e, out.FieldByIndex(index)) {
			d.fault(e.key, errBareKind.At(join(path, e.key.Value), problem.Args{"key": e.key.Value}))
		} else if index != nil {
			d.decode(e.value, out.FieldByIndex(index), join(path, e.key.Value))
		} else if !d.stopped() {
			d.fault(e.key, problem.UnknownKey(join(path, e.key.Value), e.key.Value, slices.Sorted(maps.Keys(fields))))
		}
	}
}

// isBareKind spots "broadcast:", which looks like a choice and is a null.
func isBareKind(e entry, field reflect.Value) bool {
	if !isNull(e.value) || e.value.Value != "" {
		return false
	}
	switch field.Interface().(type) {
	case *job.Broadcast, *job.Range, *job.Dataflow, *job.Crowd:
		return true
	}
	return false
}

func (d *decoder) decodeMap(n *yaml.Node, out reflect.Value, path string) {
	if !d.expect(n, yaml.MappingNode, path) {
		return
	}
	out.Set(reflect.MakeMap(out.Type()))
	for _, e := range d.entries(n, path) {
		value := reflect.New(out.Type().Elem()).Elem()
		d.decode(e.value, value, join(path, e.key.Value))
		out.SetMapIndex(reflect.ValueOf(e.key.Value), value)
	}
}

// decodeList takes a lone value for a list of one, as in "after: extract".
func (d *decoder) decodeList(n *yaml.Node, out reflect.Value, path string) {
	items := n.Content
	if n.Kind == yaml.ScalarNode {
		items = []*yaml.Node{n}
	} else if !d.expect(n, yaml.SequenceNode, path) {
		return
	}
	for i := 0; i < len(items) && !d.stopped(); i++ {
		item := reflect.New(out.Type().Elem()).Elem()
		d.decode(items[i], item, path+"["+strconv.Itoa(i)+"]")
		out.Set(reflect.Append(out, item))
	}
}

var bools = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// setScalar goes by the field's type, not by how the text looks, so the name 007 keeps its zeros.
func setScalar(out reflect.Value, text string) (err error) {
	switch v := out.Addr().Interface().(type) {
	case *time.Time:
		*v, err = ParseTime(text)
	case encoding.TextUnmarshaler:
		err = v.UnmarshalText([]byte(text))
	case *bool:
		var known bool
		if *v, known = bools[strings.ToLower(text)]; !known {
			err = errBool.At("", problem.Args{"value": text})
		}
	case *int:
		if *v, err = strconv.Atoi(text); err != nil {
			err = errNumber.At("", problem.Args{"value": text})
		}
	case *int64:
		if *v, err = strconv.ParseInt(text, 10, 64); err != nil {
			err = errNumber.At("", problem.Args{"value": text})
		}
	case *float64:
		if *v, err = strconv.ParseFloat(text, 64); err != nil {
			err = errDecimal.At("", problem.Args{"value": text})
		}
	case *job.ID:
		id, fault := strconv.ParseInt(text, 10, 32)
		if *v = job.ID(id); fault != nil {
			err = errJobID.At("", problem.Args{"value": text})
		}
	default:
		out.SetString(text)
	}
	return err
}

// ParseTime reads an RFC 3339 time, with T or a space before the hour. One with no offset is refused:
// it could mean UTC, the job's zone or the reader's.
func ParseTime(text string) (time.Time, error) {
	// The second layout is what the %z of date and strftime writes.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errTime.At("", problem.Args{"value": text})
}
