// Package jobfile reads jobs from YAML or JSON, and traces each problem back to its line.
package jobfile

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Limits on a file.
const (
	// MaxSize bounds a file in bytes, both as it is written and with its aliases expanded.
	MaxSize = 8 << 20
	// MaxProblems is where reading stops: by then one mistake is being repeated.
	MaxProblems = 100
)

var (
	errTooLarge = problem.Template{Kind: problem.TooLarge, Code: "file.too_large", Message: "the file is larger than {limit} MiB", Fix: "split it into several files"}
	errNoJobs   = problem.Template{Code: "file.no_jobs", Message: "the file holds no jobs", Fix: `start it with "jobs:" and list them below, each starting with "- name:"`}
)

// File is the jobs of one file. Those of several documents are numbered as one list.
type File struct {
	Jobs []job.Definition
	// nodes holds the source of each job.
	nodes []*yaml.Node
}

// Read reads a file and checks all that shows without a server. The user's faults come back as a problem.List with lines.
func Read(r io.Reader) (*File, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	documents, err := parse(text)
	if err != nil {
		return nil, err
	}
	f, d := &File{}, newDecoder()
	for _, document := range documents {
		f.add(d, document)
	}
	if len(d.faults) == 0 && len(f.Jobs) == 0 {
		return nil, errNoJobs.At("", nil)
	}
	if err := f.Locate(d.faults.Err()); err != nil {
		return nil, err
	}
	return f, nil
}

// parse returns the root of each document. Aliases stay unexpanded.
func parse(text []byte) ([]*yaml.Node, error) {
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	var roots []*yaml.Node
	for {
		var document yaml.Node
		switch err := loader.Load(&document); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, explainSyntax(err, text)
		}
		roots = append(roots, document.Content...)
	}
}

// add takes the jobs of one document.
func (f *File) add(d *decoder, root *yaml.Node) {
	if isNull(root) {
		return
	}
	if root.Kind != yaml.MappingNode {
		d.fault(root, errNoJobs.At("", nil))
		return
	}
	for _, e := range d.entries(root, "") {
		switch key := e.key.Value; {
		case key == "jobs":
			f.addList(d, e.value)
		case strings.HasPrefix(key, "x-"): // a place for anchors, as in Compose files
		case d.fields(reflect.TypeFor[job.Definition]())[key] != nil:
			d.fault(e.key, errOutsideJob.At(key, nil))
			return
		default:
			d.fault(e.key, problem.UnknownKey(join("", key), key, []string{"jobs"}))
		}
	}
}

func (f *File) addList(d *decoder, list *yaml.Node) {
	if isNull(list) || !d.expect(list, yaml.SequenceNode, "jobs") {
		return
	}
	for _, node := range list.Content {
		if d.stopped() {
			return
		}
		var def job.Definition
		path, before := "jobs["+strconv.Itoa(len(f.Jobs))+"]", len(d.faults)
		d.decode(node, reflect.ValueOf(&def).Elem(), path)
		// A job that was only partly read would be blamed for what is missing.
		if len(d.faults) == before {
			d.faults = append(d.faults, def.Check().Under(path)...)
		}
		f.Jobs, f.nodes = append(f.Jobs, def), append(f.nodes, node)
	}
}

// Locate gives the problems in err the lines of their fields, and puts them in that order. Other errors pass through.
func (f *File) Locate(err error) error {
	faults := problem.All(err)
	if faults == nil {
		return err
	}
	for _, p := range faults {
		if p.Line == 0 {
			p.Line = f.Line(p.Field)
		}
	}
	slices.SortStableFunc(faults, func(a, b *problem.Error) int { return cmp.Compare(a.Line, b.Line) })
	return faults
}

// Line returns the line of a field such as "jobs[2].http.url", or of the nearest thing around it
// that the file spells out. It returns 0 for a field outside every job.
func (f *File) Line(field string) int {
	number, path, _ := strings.Cut(strings.TrimPrefix(field, "jobs["), "]")
	i, err := strconv.Atoi(number)
	if err != nil || i < 0 || i >= len(f.nodes) {
		return 0
	}
	path, index, listed := strings.Cut(path, "[")
	node, line := resolve(f.nodes[i]), f.nodes[i].Line
	for d := newDecoder(); node.Kind == yaml.MappingNode; {
		// A header's name can hold dots, so the longest key that fits wins.
		var best entry
		for _, e := range d.entries(node, "") {
			if strings.HasPrefix(path+".", "."+e.key.Value+".") && (best.key == nil || len(e.key.Value) > len(best.key.Value)) {
				best = e
			}
		}
		if best.key == nil {
			break
		}
		node, line, path = best.value, best.key.Line, path[1+len(best.key.Value):]
	}
	if item, err := strconv.Atoi(strings.TrimSuffix(index, "]")); listed && err == nil && node.Kind == yaml.SequenceNode && item >= 0 && item < len(node.Content) {
		return node.Content[item].Line
	}
	return line
}
