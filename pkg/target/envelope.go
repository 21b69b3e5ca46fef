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
	AttemptID      job.AttemptID `json:"attempt_id,omitempty"`
	Origin         job.Origin    `json:"origin,omitempty"`
	PlannedAt      time.Time     `json:"planned_at"`
	IdempotencyKey string        `json:"idempotency_key"`
	// Params is the params themselves if they are JSON, and otherwise a JSON string.
	Params json.RawMessage `json:"params,omitempty"`
	// Parents are the runs that started a chained run.
	Parents []Parent `json:"parents,omitempty"`
	// Token and Callback let the target of an async job report on this attempt.
	Token    string `json:"token,omitempty"`
	Callback string `json:"callback,omitempty"`
	// Chunk is set for a part of a run, which has no AttemptID or Origin.
	*Chunk
}

// Parent is a job.ParentResult whose result is embedded as params are.
type Parent struct {
	job.ParentResult
	Result json.RawMessage `json:"result,omitempty"`
}

// EncodeEnvelope returns a call's Envelope as JSON.
func EncodeEnvelope(call Request) ([]byte, error) {
	return encodeEnvelope(call, *cmp.Or(call.Params, new(call.Job.Payload())))
}

func encodeEnvelope(call Request, params string) ([]byte, error) {
	e := Envelope{
		Job:            call.Job.Name,
		Group:          call.Job.Ref().Group,
		Run:            call.Run,
		Attempt:        call.Attempt,
		AttemptID:      call.AttemptID,
		Origin:         call.Origin,
		PlannedAt:      call.PlannedAt.UTC(),
		IdempotencyKey: call.IdempotencyKey,
		Params:         embed(params),
		Token:          call.Token,
		Callback:       call.Callback,
		Chunk:          call.Chunk,
	}
	for _, parent := range call.Parents {
		e.Parents = append(e.Parents, Parent{parent, embed(parent.Result)})
	}
	data, err := json.Marshal(&e)
	if err != nil {
		return nil, fmt.Errorf("describe run %s: %w", call.Run, err)
	}
	return data, nil
}

// embed gives text itself if it is JSON or empty, and otherwise a JSON string.
func embed(text string) json.RawMessage {
	raw := []byte(text)
	if text != "" && !isJSON(raw) {
		raw, _ = json.Marshal(text) // a string always encodes
	}
	return raw
}

func isJSON(text []byte) bool { return json.Valid(text) && utf8.Valid(text) }

type header struct{ name, value string }

// Headers yields the names and values that go with every request or message. The values are ASCII.
func Headers(call Request) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, h := range append([]header{
			{"Secondhand-Job", url.PathEscape(call.Job.Name)},
			{"Secondhand-Group", url.PathEscape(call.Job.Ref().Group)},
			{"Secondhand-Run", string(call.Run)},
			{"Secondhand-Attempt", strconv.Itoa(call.Attempt)},
			{"Secondhand-Planned-At", call.PlannedAt.UTC().Format(time.RFC3339)},
			{"Idempotency-Key", call.IdempotencyKey},
			{"Secondhand-Token", call.Token},
			{"Secondhand-Callback", call.Callback},
		}, call.Chunk.headers()...) {
			if h.value != "" && !yield(h.name, h.value) {
				return
			}
		}
	}
}
