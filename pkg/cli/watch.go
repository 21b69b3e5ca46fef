package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

const (
	watchPoll = time.Second
	barWidth  = 20
)

// sighting is one look at a run.
type sighting struct {
	State    job.State    `json:"state"`
	Message  string       `json:"message,omitempty"`
	Progress *work.Status `json:"progress,omitempty"`
}

func (s sighting) String() string {
	if s.Progress == nil {
		return string(s.State)
	}
	return string(s.State) + ": " + describeProgress(*s.Progress)
}

// watchRun redraws one line on a terminal. Elsewhere it prints a line for each change.
func (a *app) watchRun(ctx context.Context, c *client.Client, id string) error {
	var shown string
	if a.width() > 0 {
		defer fmt.Fprintln(a.Stdout)
	}
	for pause := firstPoll; ; pause = min(2*pause, watchPoll) {
		r, err := c.Run(ctx, job.RunID(id))
		if err != nil {
			return err
		}
		seen := sighting{State: r.State, Message: r.Message}
		if seen.Progress, err = progressOf(ctx, c, r); err != nil {
			return err
		}
		if line := seen.String(); line != shown {
			if shown, err = line, a.draw(seen); err != nil {
				return err
			}
		}
		switch {
		case r.State == job.Succeeded:
			return nil
		case r.State.Final():
			ended := errRunEnded.At("", problem.Args{"id": id, "state": string(r.State)})
			ended.Message = strings.TrimSuffix(ended.Message+": "+r.Message, ": ")
			return ended
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// width is that of the terminal, or zero if the output is not for one.
func (a *app) width() int {
	file, ok := a.Stdout.(*os.File)
	if !ok || a.json || a.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return max(width, 0)
}

func (a *app) draw(seen sighting) error {
	width := a.width()
	if width == 0 {
		return a.say(seen, "%s", seen)
	}
	line := escape(seen.String())
	if s := seen.Progress; s != nil && s.Chunks > 0 {
		line = bar(*s) + " " + line
	}
	// A line that wrapped could not be drawn over.
	_, err := fmt.Fprintf(a.Stdout, "\r%.*s\x1b[K", width-1, line)
	return err
}

// bar shows the chunks that are done as #, and those that failed as x.
func bar(s work.Status) string {
	cells := func(chunks int64) int { return int(min(float64(chunks)/float64(s.Chunks), 1) * barWidth) }
	done, ended := cells(s.Done), cells(s.Done+s.Failed)
	return "[" + strings.Repeat("#", done) + strings.Repeat("x", ended-done) + strings.Repeat(".", barWidth-ended) + "]"
}

func describeProgress(s work.Status) string {
	parts := []string{fmt.Sprintf("%d/%d chunks done", s.Done, s.Chunks)}
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	if s.Chunks == 0 && s.Open {
		parts[0] = "finding the size"
	}
	add(s.Failed > 0, "%d failed", s.Failed)
	add(s.Open, "%d running", len(s.Running))
	add(s.Open && s.Paused, "paused")
	if moving := s.Open && !s.Paused; moving {
		add(s.Left > 0, "%s left", max(time.Duration(s.Left).Round(time.Second), time.Second))
		add(s.Rate > 0, "%.1f/s", s.Rate)
	}
	if rows := s.Rows; rows != nil {
		add(true, "rows: %d/%d done", rows.Done, rows.Total)
		add(rows.Failed > 0, "%d failed", rows.Failed)
		add(rows.Skipped > 0, "%d skipped", rows.Skipped)
	}
	return strings.Join(parts, ", ")
}
