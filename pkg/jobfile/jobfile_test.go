package jobfile_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"go.yaml.in/yaml/v4"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/jobfile"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const ping = `jobs:
  - name: ping
    schedule: "*/5 * * * * ?"
    http:
      url: http://127.0.0.1:9000/ping
      body: |
        café 😀
`

func read(t *testing.T, text string) *jobfile.File {
	t.Helper()
	f, err := jobfile.Read(strings.NewReader(text))
	if err != nil {
		t.Fatalf("Read(%q): %v", text, err)
	}
	return f
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestFormsOfOneFileReadTheSame(t *testing.T) {
	want := []job.Definition{{
		Name:   "ping",
		Timing: job.Timing{Schedule: "*/5 * * * * ?"},
		Target: job.Target{HTTP: &job.HTTP{URL: "http://127.0.0.1:9000/ping", Body: "café 😀\n"}},
	}}
	crlf := strings.ReplaceAll(ping, "\n", "\r\n")
	for name, text := range map[string]string{
		"plain":           ping,
		"byte order mark": "\uFEFF" + ping,
		"CRLF":            crlf,
		"UTF-16 LE":       inUTF16(crlf, binary.LittleEndian),
		"UTF-16 BE":       inUTF16(ping, binary.BigEndian),
		"blank lines":     "\n\n# a comment\n" + ping + "\n\n",
		"empty documents": "---\n---\n" + ping + "---\njobs:\n",
		"JSON with tabs and escapes": "{\n\t\"jobs\": [{\"name\":\"ping\", \"schedule\":\"*\\/5 * * * * ?\", \"retries\":null,\n" +
			"\t\t\"http\":{\"url\":\"http://127.0.0.1:9000/ping\", \"body\":\"caf\\u00e9 \\ud83d\\ude00\\n\"}}]\n}",
		"anchors and merges": "x-a: &a {name: other, schedule: '*/5 * * * * ?'}\nx-b: &b {<<: *a, http: {url: 'http://127.0.0.1:9000/ping', body: \"café 😀\\n\"}}\n" +
			"jobs:\n  - {<<: [*b], name: ping}\n",
	} {
		t.Run(name, func(t *testing.T) {
			if got := read(t, text).Jobs; !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v with %+v, want %+v", got, got[0].HTTP, want)
			}
		})
	}
}

func TestEveryFieldSurvivesYAML(t *testing.T) {
	onWorkers := job.Target{Worker: &job.Worker{Task: "t", Params: "{}"}}
	want := []job.Definition{{
		Name: "007", Group: "no", Description: "1.50", Paused: true,
		Timing: job.Timing{Schedule: "@daily", Zone: "Asia/Tokyo", Jitter: job.Duration(time.Minute),
			StartAt: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), EndAt: time.Date(2031, 1, 2, 3, 4, 5, 0, time.UTC)},
		Target: job.Target{HTTP: &job.HTTP{URL: "https://example.com", Method: "PUT", Headers: map[string]string{"X-N": "010"}, Body: "null"}},
		Policy: job.Policy{Timeout: job.Duration(time.Second), Retries: new(0), Backoff: job.Duration(time.Second), MaxBackoff: job.Duration(time.Hour),
			Overlap: job.OverlapQueue, CatchUp: job.CatchUpAll, MaxLateness: job.Duration(time.Hour)},
	},
		{Name: "f", Target: job.Target{Lambda: &job.Lambda{Function: "f", Params: "{}"}}},
		{Name: "q", Target: job.Target{SQS: &job.SQS{Queue: "q", Body: "[]"}}},
		{Name: "b", Target: onWorkers, Kind: job.Kind{Broadcast: &job.Broadcast{}}},
		{Name: "r", Target: onWorkers, Kind: job.Kind{Lanes: 2, Threads: 4, MaxRunning: 9, GiveUp: 0.05,
			Range: &job.Range{From: new(int64(0)), To: new(int64(1<<63 - 1)), Size: 1 << 40, Skip: 7, Finish: true}}},
		{Name: "d", Target: onWorkers, Kind: job.Kind{Dataflow: &job.Dataflow{Shards: 2, Streaming: true}}},
		{Name: "c", Target: onWorkers, Kind: job.Kind{Crowd: &job.Crowd{File: "f", Batch: 5, Linger: job.Duration(time.Second), Merge: true, Rate: 50}}},
	}
	text, err := yaml.Marshal(map[string][]job.Definition{"jobs": want})
	if err != nil {
		t.Fatal(err)
	}
	if got := read(t, string(text)).Jobs; !reflect.DeepEqual(got, want) {
		t.Errorf("%s\ngot  %+v\nwant %+v", text, got, want)
	}
}

func TestBareValuesFollowTheirField(t *testing.T) {
	got := read(t, "jobs:\n- {name: 007, description: 1.50, paused: Yes, retries: 010, end_at: 2030-01-02 03:00:00+0100, sqs: {queue: no}}").Jobs[0]
	if got.Name != "007" || got.Description != "1.50" || !got.Paused || *got.Retries != 10 || got.SQS.Queue != "no" || got.EndAt.UTC().Hour() != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestFaults(t *testing.T) {
	const head = "jobs:\n  - name: a\n    http:\n      url: http://x\n"
	for _, c := range []struct {
		name, text string
		code       problem.Code
		line       int
		says       string
	}{
		{"a misspelt key gets the nearest", head + "    shedule: x", "key.misspelt", 5, `jobs[0].shedule: unknown key "shedule"; did you mean "schedule"?`},
		{"so does camel case", head + "    maxBackoff: 1h", "key.misspelt", 5, `"max_backoff"`},
		{"so does a nested key", head + "      header: {}", "key.misspelt", 5, `"headers"`},
		{"so does the top key", "job: []", "key.misspelt", 1, `"jobs"`},
		{"a strange key gets the choices", head + "      verb: GET", "key.unknown", 5, "body, headers, method, url"},
		{"a bare cron", head + "    schedule: */5 * * * * ? # often", "file.unquoted", 5, `put it in quotes: schedule: "*/5 * * * * ?"`},
		{"a bare cron of stars", head + "    schedule: * * * * *\r\n", "file.unquoted", 5, `schedule: "* * * * *"`},
		{"a bare @daily", head + "    schedule: @daily", "file.unquoted", 5, `schedule: "@daily"`},
		{"a bare colon", head + "    description: note: this", "file.unquoted", 5, `description: "note: this"`},
		{"bare JSON as a body", head + `      body: {"a": 1}`, "value.not_text", 5, "jobs[0].http.body"},
		{"an alias with no anchor", head + "    zone: *zone", "file.syntax", 5, "unknown anchor"},
		{"a kind with nothing after it", head + "    broadcast:\n", "kind.empty", 5, `"broadcast: {}"`},
		{"an id past 64 bits", head + "    range: {total: 9223372036854775808}", "number.invalid", 5, "jobs[0].range.total"},
		{"a share in words", head + "    give_up: half", "decimal.invalid", 5, "jobs[0].give_up"},
		{"a share that is no number", head + "    range: {total: 9}\n    give_up: NaN", "value.out_of_range", 6, "jobs[0].give_up"},
		{"a repeated key", head + "    name: b", "key.duplicate", 5, "on line 2"},
		{"a repeated header", head + "      headers: {A: b,\n        A: c}", "key.duplicate", 6, "jobs[0].http.headers.A"},
		{"a duration with no unit", head + "    timeout: 30", "duration.invalid", 5, "jobs[0].timeout"},
		{"a time with no offset", head + "    start_at: 2027-01-04 09:00:00", "time.invalid", 5, "jobs[0].start_at"},
		{"a fraction of retries", head + "    retries: 1.5", "number.invalid", 5, "jobs[0].retries"},
		{"a vague boolean", head + "    paused: maybe", "bool.invalid", 5, "true or false"},
		{"a tag", head + "    description: !Ref Thing", "file.tag", 5, "!Ref"},
		{"an unknown zone", head + "    zone: Mars/Olympus", "zone.unknown", 5, "jobs[0].zone"},
		{"no target", head + "  - name: b", "target.count", 5, "jobs[1].http"},
		{"a fault in a later document", head + "---\n" + head + "    retries: -1", "value.out_of_range", 10, "jobs[1].retries"},
		{"a no-break space", head + "    zone:\u00a0UTC\n    retries: 1", "file.no_break_space", 5, "retype"},
		{"a code fence", "```yaml\n" + head + "```", "file.fence", 1, "Markdown"},
		{"a tab", "jobs:\n\t- name: a", "file.tab", 2, "spaces"},
		{"an open quote", head + "    zone: \"UTC\n\n", "file.syntax", 7, "line 5"},
		{"a job with no dash", "jobs:\n  name: a", "value.not_list", 2, `"- "`},
		{"a job with no list", "name: a\nzone: UTC", "file.outside_job", 1, `"jobs:"`},
		{"a list with no key", "- name: a", "file.no_jobs", 1, `"jobs:"`},
		{"nothing", "# later\n", "file.no_jobs", 0, "no jobs"},
		{"Latin-1", head + "    description: caf\xe9 noir", "file.encoding", 5, "UTF-8"},
		{"too large", strings.Repeat("#", jobfile.MaxSize+1), "file.too_large", 0, "8 MiB"},
		{"a mapping that merges itself", "jobs:\n- &a {<<: *a}", "file.aliases", 2, "without end"},
		{"a merge bomb", mergeBomb(), "file.aliases", 1, "8 MiB"},
		{"a long text used too often", "x-a: &a " + strings.Repeat("x", 1<<20) + "\njobs:\n" + strings.Repeat("- {name: a, sqs: {queue: q, body: *a}}\n", 9), "file.aliases", 1, "8 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := jobfile.Read(strings.NewReader(c.text))
			got := problem.All(err)
			if len(got) != 1 || got[0].Code != c.code || got[0].Line != c.line || !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %v, want only %s on line %d saying %s", err, c.code, c.line, c.says)
			}
		})
	}
}

// mergeBomb is one line that expands to 9^12 mappings.
func mergeBomb() string {
	text := "{x-0: &a0 {description: x}"
	for i := range 12 {
		text += fmt.Sprintf(", x-%d: &a%[1]d {<<: [%s]}", i+1, strings.Repeat(fmt.Sprintf("*a%d ,", i), 9))
	}
	return text + ", jobs: [*a12 ]}"
}

func TestAllFaultsAreListedUpToALimit(t *testing.T) {
	for jobs, want := range map[int]int{3: 3, 500: jobfile.MaxProblems} {
		_, err := jobfile.Read(strings.NewReader("jobs:\n" + strings.Repeat("- nam: a\n", jobs)))
		if got := len(problem.All(err)); got != want {
			t.Errorf("%d bad jobs gave %d problems, want %d", jobs, got, want)
		}
	}
}

func TestLocate(t *testing.T) {
	f := read(t, "x-d: &d\n  zone: UTC\njobs:\n  - name: a\n    <<: *d\n    http:\n      url: http://x\n      headers:\n        X: 1\n        X.Y: 2\n")
	for field, want := range map[string]int{
		"jobs[0]": 4, "jobs[0].timeout": 4, "jobs[0].zone": 2, "jobs[0].http.url": 7, "jobs[0].http.body": 6,
		"jobs[0].http.headers.X": 9, "jobs[0].http.headers.X.Y": 10, "jobs[1].name": 0, "jobs": 0, "": 0,
	} {
		if got := problem.All(f.Locate(&problem.Error{Field: field}))[0].Line; got != want {
			t.Errorf("%q is on line %d, want %d", field, got, want)
		}
	}
	if err := f.Locate(os.ErrClosed); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a fault that is not the user's became %v", err)
	}
}

func TestTheExampleFileReads(t *testing.T) {
	text, err := os.ReadFile("../../examples/jobs.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if jobs := read(t, string(text)).Jobs; jobs[0].Name != "ping" {
		t.Errorf("got %+v", jobs)
	}
}

func BenchmarkRead10000(b *testing.B) {
	var text strings.Builder
	text.WriteString("jobs:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, "  - name: job-%d\n    schedule: \"0 %d * * * ?\"\n    zone: Europe/Paris\n    http:\n      url: https://example.com/%[1]d\n", i, i%60)
	}
	for b.Loop() {
		if _, err := jobfile.Read(strings.NewReader(text.String())); err != nil {
			b.Fatal(err)
		}
	}
}

func TestLists(t *testing.T) {
	const text = `jobs:
  - name: load
    http: {url: "http://127.0.0.1/"}
    after_failure: check
    async: {}
    alerts: {channels: [ops, 007]}
    after:
      - extract
      - billing/rates
`
	f, err := jobfile.Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	d := f.Jobs[0]
	if got := fmt.Sprint(d.After, d.AfterFailure, d.Alerts.Channels, d.Async != nil); got != "[extract billing/rates] [check] [ops 007] true" {
		t.Errorf("got %s", got)
	}
	for item, want := range map[string]string{"extract": "named twice", "{a: b}": "one value"} {
		_, err := jobfile.Read(strings.NewReader(text + "      - " + item))
		if faults := problem.All(err); len(faults) != 1 || faults[0].Line != 10 || faults[0].Field != "jobs[0].after[2]" || !strings.Contains(faults[0].Message, want) {
			t.Errorf("%s: got %v, want %q on line 10", item, err, want)
		}
	}
}
