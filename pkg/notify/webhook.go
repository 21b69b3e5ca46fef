package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
)

// maxData bounds a webhook's structured form. More is left out, since JSON cannot be cut.
const maxData = 256 << 10

type webhookBody struct {
	Type        string          `json:"type"`
	ID          string          `json:"id"`
	Title       string          `json:"title"`
	Lines       []string        `json:"lines,omitempty"`
	Link        string          `json:"link,omitempty"`
	Data        json.RawMessage `json:"data,omitempty"`
	DataOmitted bool            `json:"data_omitted,omitempty"`
}

func (s *setup) webhook(ctx context.Context, c channel.Webhook) deliver {
	to := s.address(ctx, c.URL, tokenInQuery)
	return func(ctx context.Context, m Message) error {
		payload := webhookBody{Type: "alert", ID: m.ID, Title: m.Title, Lines: m.Lines, Link: m.Link, Data: m.Data}
		if len(m.Data) > maxData {
			payload.Data, payload.DataOmitted = nil, true
		}
		body, err := json.Marshal(payload)
		if err != nil {
			return permanent(fmt.Errorf("encode the alert: %w", err))
		}
		header := http.Header{}
		if err := s.Secrets.Sign(ctx, s.group, header, m.ID, body); err != nil {
			return fmt.Errorf("sign the alert: %w", err)
		}
		_, err = s.post(ctx, to, header, body)
		return err
	}
}
