package shellworker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	shell          = "/bin/sh"
	prefix         = "SECONDHAND_"
	resultVariable = prefix + "RESULT_FILE"
	// maxAnswer has room for the failed rows of a full batch.
	maxAnswer = 1 << 20
	// outputWait is how long a command's leftover processes may hold its output open.
	outputWait = time.Second
	tailSize   = 300
)

// execute runs the command once, and returns what it wrote to its result file.
func (t Task) execute(ctx context.Context, a work.Assignment, log io.Writer) (string, error) {
	call := target.Request{Chunk: target.ChunkOf(a), Call: job.Call{
		Job: &job.Definition{Name: a.Job, Group: a.Group}, Run: a.Run, Attempt: a.Try, PlannedAt: a.PlannedAt,
		IdempotencyKey: a.Key, Params: &a.Params, Parents: a.Parents,
	}}
	envelope, err := target.EncodeEnvelope(call)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp("", "secondhand-result-")
	if err != nil {
		return "", fmt.Errorf("make the result file: %w", err)
	}
	file.Close()
	defer os.Remove(file.Name())

	// One writer for both streams gives them one pipe, which keeps their order.
	output := &tail{to: log}
	cmd := exec.CommandContext(ctx, shell, "-c", t.Run)
	cmd.Dir, cmd.WaitDelay = t.Dir, outputWait
	cmd.Env = append(t.environment(cmd.Environ(), call, a), resultVariable+"="+file.Name())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(envelope, '\n')), output, output
	if err = runInGroup(cmd); errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	} else if last := output.lastLine(); err != nil && last != "" {
		err = fmt.Errorf("%w: %s", err, last)
	}
	answer, readErr := readAnswer(file.Name())
	if err == nil {
		err = readErr
	}
	return answer, err
}

// environment drops every SECONDHAND_ variable that the worker has, and with them its key.
func (t Task) environment(inherited []string, call target.Request, a work.Assignment) []string {
	env := slices.DeleteFunc(inherited, func(entry string) bool { return strings.HasPrefix(entry, prefix) })
	for name, value := range t.Env {
		env = append(env, name+"="+value)
	}
	set := func(name, value string) { env = append(env, prefix+name+"="+value) }
	for name, value := range target.Headers(call) {
		set(strings.ToUpper(strings.ReplaceAll(strings.TrimPrefix(name, "Secondhand-"), "-", "_")), value)
	}
	// The last value of a name wins, and these two need none of a header's escaping.
	set("JOB", a.Job)
	set("GROUP", a.Group)
	set("TASK", a.Task)
	set("PARAMS", a.Params)
	if a.Threads > 0 {
		set("THREADS", strconv.Itoa(a.Threads))
	}
	if a.Dataflow != nil {
		set("CHECKPOINT", a.Checkpoint)
	}
	return env
}

func readAnswer(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("read the result file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxAnswer))
	return strings.TrimRight(string(text), "\r\n"), err
}

// tail passes output on, and keeps its end for the error.
type tail struct {
	to  io.Writer
	end []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.end = append(t.end, p[max(0, len(p)-tailSize):]...)
	t.end = t.end[max(0, len(t.end)-tailSize):]
	return t.to.Write(p)
}

func (t *tail) lastLine() string {
	text := bytes.TrimSpace(t.end)
	return job.Clip(string(text[bytes.LastIndexByte(text, '\n')+1:]), tailSize)
}
