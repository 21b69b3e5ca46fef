package target

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"net/url"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
)

// Envelope describes an attempt. It is a function's event, and the body when a job gives none.
type Envelope struct {
	Job            string        `json:"job"`
	Group          string        `json:"group"`
	Run            job.RunID     `json:"run"`
	Attempt        int           `json:"attempt"`
	AttemptID      job.AttemptID `json:"attempt_id"`
	Origin         job.Origin    `json:"origin"`
	PlannedAt      time.Time     `json:"planned_at"`
	IdempotencyKey string        `json:"idempotency_key"`
	// Params is the params themselves if they are JSON, and otherwise a JSON string.
	Params json.RawMessage `json:"params,omitempty"`
}

// EncodeEnvelope returns a call's Envelope as JSON.
func EncodeEnvelope(call job.Call) ([]byte, error) {
	e := Envelope{
		Job:            call.Job.Name,
		Group:          call.Job.Ref().Group,
		Run:            call.Run,
		Attempt:        call.Attempt,
		AttemptID:      call.AttemptID,
		Origin:         call.Origin,
		PlannedAt:      call.PlannedAt.UTC(),
		IdempotencyKey: call.IdempotencyKey,
	}
	if params := paramsOf(call); params != "" {
		if e.Params = []byte(params); !isJSON(e.Params) {
			e.Params, _ = json.Marshal(params) // a string always encodes
		}
	}
	data, err := json.Marshal(&e)
	if err != nil {
		return nil, fmt.Errorf("describe run %s: %w", call.Run, err)
	}
	return data, nil
}

func paramsOf(call job.Call) string {
	var own string
	if call.Job.Lambda != nil {
		own = call.Job.Lambda.Params
	}
	return *cmp.Or(call.Params, &own)
}

func isJSON(text []byte) bool { return json.Valid(text) && utf8.Valid(text) }

// Headers yields the names and values that go with every request or message. The values are ASCII.
func Headers(call job.Call) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, h := range [...]struct{ name, value string }{
			{"Secondhand-Job", url.PathEscape(call.Job.Name)},
			{"Secondhand-Group", url.PathEscape(call.Job.Ref().Group)},
			{"Secondhand-Run", string(call.Run)},
			{"Secondhand-Attempt", strconv.Itoa(call.Attempt)},
			{"Secondhand-Planned-At", call.PlannedAt.UTC().Format(time.RFC3339)},
			{"Idempotency-Key", call.IdempotencyKey},
		} {
			if !yield(h.name, h.value) {
				return
			}
		}
	}
}
