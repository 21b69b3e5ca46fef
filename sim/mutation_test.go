package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var mutants = flag.Int("mutants", 0, "how many seeds each removed safeguard must be caught within; zero leaves that test out")

// safeguards are edits to the real source, each of which takes one protection away.
var safeguards = []struct{ name, file, old, edited string }{
	{"conditional claim", "take.go", "	if err := w.saveHead(ctx, h); err != nil {", "	h.Version = 1<<64 - 1\n	if err := w.saveHead(ctx, h); err != nil {"},
	{"owner token", "run.go", "r.State == job.Running && r.last().Owner == o", "r.State == job.Running && o != 0"},
	{"revision check", "preread.go", "h.Revision != revision || ", "h.Revision < revision || "},
	{"definition of a queued fire", "era.go", "		return h.Eras[i+1].From - 1", "		return h.Eras[i+1].From + 60"},
	{"sweep", "tick.go", "messages, s.Resent = append(messages, wakeUps(id, overdue)...), now", "s.Resent = now"},
}

var firstBreach = regexp.MustCompile(`(seed \d+) breaks a promise.*\n\s*(.*)`)

func TestEachRemovedSafeguardIsCaught(t *testing.T) {
	if *mutants == 0 {
		t.Skip("`make sim` runs this; it builds the engine once for each safeguard")
	}
	for _, s := range safeguards {
		t.Run(s.name, func(t *testing.T) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			original, err := filepath.Abs(filepath.Join("..", "pkg", "engine", s.file))
			check(err)
			source, err := os.ReadFile(original)
			check(err)
			if n := strings.Count(string(source), s.old); n != 1 {
				t.Fatalf("%s holds %q %d times; bring this edit up to date", s.file, s.old, n)
			}
			mutant, overlay := filepath.Join(t.TempDir(), s.file), filepath.Join(t.TempDir(), "overlay.json")
			check(os.WriteFile(mutant, []byte(strings.Replace(string(source), s.old, s.edited, 1)), 0o600))
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutant}})
			check(err)
			check(os.WriteFile(overlay, replace, 0o600))

			out, _ := exec.Command("go", "test", "-overlay", overlay, "-count=1", "-run", "^TestSeeds$", ".", "-failures=1", fmt.Sprint("-seeds=", *mutants)).CombinedOutput()
			caught := firstBreach.FindSubmatch(out)
			if caught == nil {
				t.Fatalf("no seed broke a promise:\n%s", out)
			}
			t.Logf("%s: %s", caught[1], caught[2])
		})
	}
}
