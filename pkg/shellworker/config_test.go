package shellworker_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/shellworker"
)

func TestBadFilesNameTheirFault(t *testing.T) {
	const task = "tasks: {a: {run: x}}\n"
	for text, want := range map[string]string{
		"":                                      "names no task",
		"tasks: {a: {}}":                        "tasks.a.run",
		"tasks: {a: {command: x}}":              "command",
		"tasks: {a b: {run: x}}":                "a b",
		"tasks: {a: {run: x}, a: {run: y}}":     "already defined",
		"tasks: {a: {run: x, dir: gone}}":       "gone is not a folder",
		"tasks: {a: {run: x, env: {A=B: c}}}":   "cannot name a variable",
		task + "slots: 5000":                    "slots",
		task + "grace: soon":                    "soon",
		task + "admission: {limit: 90}":         "admission.limit",
		task + "admission: {probe: db}":         "HOST:PORT",
		task + "admission: {link_mbps: -1}":     "admission.link_mbps",
		task + strings.Repeat("# ...\n", 1<<18): "is over",
	} {
		path := filepath.Join(t.TempDir(), "worker.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := shellworker.Load(path); problem.All(err) == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gave %v, want %q", text, err, want)
		}
	}
}
