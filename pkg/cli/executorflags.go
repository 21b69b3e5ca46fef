package cli

import (
	"cmp"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errNotExecutor = problem.Template{Code: "target.not_executor", Message: "--{flag} is for a job that runs on executors", Fix: "leave it out, or give --handler or --glue"}
	errNoGlue      = problem.Template{Code: "glue.missing", Message: "--glue-type and --glue-remark are for a job with source", Fix: "leave them out, or give --glue FILE"}
	errLongSource  = problem.Template{Kind: problem.TooLarge, Code: "glue.too_large", Message: "the source is over {limit} bytes", Fix: "shorten it, or make it a handler"}
	errGlueType    = problem.Template{Code: "glue.type_unknown", Message: `the name "{value}" does not tell the source's language`, Fix: "give --glue-type"}
)

var glueExtensions = map[string]job.GlueType{".groovy": "groovy", ".java": "groovy", ".sh": "shell", ".py": "python", ".php": "php", ".js": "nodejs", ".ps1": "powershell"}

// executorFlags holds what the flags say of an executor target.
type executorFlags struct {
	// given names one flag that was used.
	given                             string
	changes                           []func(*job.Executor)
	handler, file, glueType, glueNote *string
}

func executorField[T any](f *executorFlags, cmd *cobra.Command, name, usage string, parse func(string) (T, error), set func(*job.Executor, T)) {
	cmd.Flags().Func(name, usage, func(text string) error {
		v, err := orZero(parse)(text)
		f.given, f.changes = name, append(f.changes, func(e *job.Executor) { set(e, v) })
		return err
	})
}

func (f *executorFlags) declare(cmd *cobra.Command) {
	type target = *job.Executor
	text := func(name, usage string, to **string) {
		cmd.Flags().Func(name, usage, func(given string) (err error) {
			f.given = name
			*to, err = pointer(parseText[string])(given)
			return err
		})
	}
	text("handler", "run the handler of this `name` on the group's XXL-JOB executors", &f.handler)
	text("glue", "have the group's XXL-JOB executors run the source in this `file`", &f.file)
	text("glue-type", "the source's `language` (default as before, or by the file's extension)", &f.glueType)
	text("glue-remark", "`text` about this version of the source", &f.glueNote)
	executorField(f, cmd, "route", "`rule` that chooses the executor, such as round, failover or broadcast (default first)", parseText[job.Route], func(e target, v job.Route) { e.Route = v })
	executorField(f, cmd, "executor-timeout", "`duration` after which the executor stops a run (default none)", parseDuration, func(e target, v job.Duration) { e.Timeout = v })
	var children []job.ID
	executorField(f, cmd, "children", "`IDs` of the jobs that each success starts; repeat it, or use commas", func(text string) ([]job.ID, error) {
		ids, err := parseIDs(text)
		children = append(children, ids...)
		return children, err
	}, func(e target, v []job.ID) { e.Children = v })
	completeFlag(cmd, "route", choices("first last round random consistent_hash lfu lru failover busyover broadcast"))
	completeFlag(cmd, "glue-type", choices("groovy shell python python2 php nodejs powershell"))
}

func splitList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

func parseIDs(text string) (ids []job.ID, err error) {
	for _, word := range splitList(text) {
		id, err := count(1, math.MaxInt32)(word)
		if err != nil {
			return nil, err
		}
		ids = append(ids, job.ID(id))
	}
	return ids, nil
}

// chosen reports whether the flags ask for an executor target.
func (f *executorFlags) chosen() bool { return f.handler != nil || f.file != nil }

func (f *executorFlags) apply(e *job.Executor) error {
	if e == nil {
		if f.given == "" {
			return nil
		}
		return errNotExecutor.At("", problem.Args{"flag": f.given})
	}
	for _, change := range f.changes {
		change(e)
	}
	// Source runs in place of a handler, so naming a handler drops it.
	if set(&e.Handler, f.handler); f.handler != nil && *f.handler != "" || f.file != nil && *f.file == "" {
		e.Glue = nil
	} else if f.file != nil {
		if err := f.loadGlue(e); err != nil {
			return err
		}
	}
	if e.Glue != nil {
		set((*string)(&e.Glue.Type), f.glueType)
		set(&e.Glue.Remark, f.glueNote)
	} else if f.glueType != nil || f.glueNote != nil {
		return errNoGlue.At("", nil)
	}
	return nil
}

func (f *executorFlags) loadGlue(e *job.Executor) error {
	source, err := readSource(*f.file)
	if err != nil {
		return err
	}
	old := cmp.Or(e.Glue, &job.Glue{})
	e.Glue = &job.Glue{Type: cmp.Or(old.Type, glueExtensions[strings.ToLower(filepath.Ext(*f.file))]), Source: source}
	if source == old.Source {
		e.Glue.Remark = old.Remark
	}
	if e.Glue.Type == "" && f.glueType == nil {
		return errGlueType.At("--glue", problem.Args{"value": *f.file})
	}
	return nil
}

func readSource(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, job.MaxGlue+1))
	if err != nil {
		return "", err
	}
	if len(raw) > job.MaxGlue {
		return "", errLongSource.At("--glue", problem.Args{"limit": strconv.Itoa(job.MaxGlue)})
	}
	return parseText[string](string(raw))
}
