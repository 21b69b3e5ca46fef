package notify

import (
	"context"
	"net/http"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
)

// Slack's limits, in characters.
const (
	slackHeader  = 150
	slackSection = 3000
)

// inSlack escapes the three characters from which Slack makes mentions and links.
var inSlack = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

type slackBody struct {
	// Text is what a notification shows.
	Text        string       `json:"text"`
	Markdown    bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
	Blocks      []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Slack refuses Emoji on mrkdwn, and Verbatim on plain_text.
	Emoji    *bool `json:"emoji,omitempty"`
	Verbatim bool  `json:"verbatim,omitempty"`
}

func slackPlain(text, notice string, limit int) slackText {
	text = fit(text, notice, func(text string) bool { return maxChars(limit)(inSlack(text)) })
	return slackText{Type: "plain_text", Text: inSlack(text), Emoji: new(false)}
}

func (s *setup) slack(ctx context.Context, c channel.Slack) deliver {
	to := s.address(ctx, c.URL, tokenInPath)
	return func(ctx context.Context, m Message) error {
		blocks := []slackBlock{{"header", slackPlain(m.Title, ellipsis, slackHeader)}}
		if text := strings.TrimSpace(m.body()); text != "" {
			blocks = append(blocks, slackBlock{"section", slackPlain(text, cutNotice, slackSection)})
		}
		if m.Link != "" {
			blocks = append(blocks, slackBlock{"section", slackText{Type: "mrkdwn", Text: "<" + inSlack(m.Link) + ">", Verbatim: true}})
		}
		_, err := s.post(ctx, to, http.Header{}, encode(slackBody{Text: inSlack(m.Title), Blocks: blocks}))
		return err
	}
}
