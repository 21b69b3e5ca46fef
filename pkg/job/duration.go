package job

import (
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errDuration = problem.Template{Code: "duration.invalid", Message: `"{value}" is not a duration`, Fix: "write a number with a unit, such as 500ms, 30s, 5m or 36h"}

// Duration is a time.Duration that is written as text, such as "1m30s".
type Duration time.Duration

// Std returns d as a time.Duration.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// String leaves out trailing zero units: "5m", not "5m0s".
func (d Duration) String() string {
	text := d.Std().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return errDuration.At("", problem.Args{"value": string(text)})
	}
	*d = Duration(parsed)
	return nil
}
