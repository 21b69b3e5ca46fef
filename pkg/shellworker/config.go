package shellworker

import (
	"cmp"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/secondhand-scheduler/secondhand/pkg/admission"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	defaultSlots = 8
	maxFile      = 1 << 20
)

var (
	errFile     = problem.Template{Code: "worker.config_invalid", Message: "{cause}", Fix: `see "secondhand worker --help" for an example`}
	errLongFile = problem.Template{Kind: problem.TooLarge, Code: "worker.config_too_large", Message: "the file is over {limit} bytes", Fix: "keep long scripts in files of their own"}
	errNoTasks  = problem.Template{Code: "worker.no_tasks", Message: "the file names no task", Fix: "add one, such as tasks: {backup: {run: ./backup.sh}}"}
	errNoRun    = problem.Template{Code: "worker.no_command", Message: "the task has no command", Fix: "give one, such as run: ./backup.sh"}
	errNoDir    = problem.Template{Code: "worker.dir_missing", Message: "{value} is not a folder", Fix: "create it; a relative path starts at the file's own folder"}
	errVariable = problem.Template{Code: "worker.variable_invalid", Message: `"{name}" cannot name a variable`, Fix: "use letters, digits and underscores"}

	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// Config is a worker's file.
type Config struct {
	Group string `yaml:"group"`
	// Slots is how many commands run at once.
	Slots int `yaml:"slots"`
	// Grace is how long running commands may go on in a drain. Zero means runner.DefaultGrace.
	Grace job.Duration `yaml:"grace"`
	// Admission, if set, turns admission by load on.
	Admission *admission.Options `yaml:"admission"`
	Tasks     map[string]Task    `yaml:"tasks"`
}

// Task is a command that jobs may name.
type Task struct {
	// Run is given to /bin/sh as it is. Nothing from a job is ever put into it.
	Run string            `yaml:"run"`
	Dir string            `yaml:"dir"`
	Env map[string]string `yaml:"env"`
}

// Load reads and checks a file, and fills in its defaults.
func Load(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return Config{}, err
	}
	if len(text) > maxFile {
		return Config{}, errLongFile.At(path, problem.Args{"limit": strconv.Itoa(maxFile)})
	}
	var c Config
	if len(strings.TrimSpace(string(text))) > 0 {
		if err := yaml.Load(text, &c, yaml.WithKnownFields()); err != nil {
			return Config{}, errFile.At(path, problem.Args{"cause": err.Error()})
		}
	}
	c.Group, c.Slots = cmp.Or(c.Group, job.DefaultGroup), cmp.Or(c.Slots, defaultSlots)
	for name, task := range c.Tasks {
		if !filepath.IsAbs(task.Dir) {
			task.Dir = filepath.Join(filepath.Dir(path), task.Dir)
			c.Tasks[name] = task
		}
	}
	return c, c.check().Err()
}

// Names returns the tasks' names in order.
func (c Config) Names() []string { return slices.Sorted(maps.Keys(c.Tasks)) }

func (c Config) check() problem.List {
	faults := slices.Concat(job.CheckName("group", c.Group), job.CheckCount("slots", c.Slots, 1, work.MaxLeases), job.CheckDuration("grace", c.Grace, 0, 24*time.Hour))
	if c.Admission != nil {
		faults = append(faults, c.Admission.Check().Under("admission")...)
	}
	if len(c.Tasks) == 0 {
		faults = append(faults, errNoTasks.At("tasks", nil))
	}
	for _, name := range c.Names() {
		faults = slices.Concat(faults, job.CheckName("tasks", name), c.Tasks[name].check().Under("tasks."+name))
	}
	return faults
}

func (t Task) check() (faults problem.List) {
	if strings.TrimSpace(t.Run) == "" {
		faults = append(faults, errNoRun.At("run", nil))
	}
	if info, err := os.Stat(t.Dir); err != nil || !info.IsDir() {
		faults = append(faults, errNoDir.At("dir", problem.Args{"value": t.Dir}))
	}
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		if !variableName.MatchString(name) {
			faults = append(faults, errVariable.At("env", problem.Args{"name": name}))
		}
	}
	return faults
}
