package notify

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
)

// The group robots of DingTalk, WeCom and Feishu take the same sort of message, and refuse it with HTTP 200.

const (
	// maxRobotBody is DingTalk's limit, and the stricter reading of Feishu's 20 KB.
	maxRobotBody = 20000
	maxWeComText = 2048
)

// inRobot swaps look-alikes for what opens a mention, tag or link. These services have no escapes.
var inRobot = strings.NewReplacer("<", "‹", ">", "›", "@", "＠", "](", "] (").Replace

// passing holds a service's codes that are worth another try, each with the wait that it calls for.
type passing map[int]time.Duration

var (
	dingTalkPassing = passing{-1: 0, 130101: 10 * time.Minute, 410100: 10 * time.Minute}
	weComPassing    = passing{-1: 0, 45009: time.Minute, 45033: 0}
	feishuPassing   = passing{11232: time.Minute}
)

// robotText is a text message of DingTalk or WeCom.
type robotText struct {
	Type string `json:"msgtype"`
	Text struct {
		Content string `json:"content"`
	} `json:"text"`
}

func robotBody(text string) []byte {
	body := robotText{Type: "text"}
	body.Text.Content = text
	return encode(body)
}

type feishuText struct {
	Timestamp string `json:"timestamp,omitempty"`
	Sign      string `json:"sign,omitempty"`
	Type      string `json:"msg_type"`
	Content   struct {
		Text string `json:"text"`
	} `json:"content"`
}

// fitBody returns the body with as much of m as the limit on a whole request allows.
func fitBody(m Message, body func(text string) []byte) []byte {
	return body(m.plain(inRobot, func(text string) bool { return len(body(text)) <= maxRobotBody }))
}

func (s *setup) dingTalk(ctx context.Context, c channel.DingTalk) deliver {
	to, key := s.address(ctx, c.URL, tokenInQuery), s.credential(ctx, "secret", c.Secret)
	return func(ctx context.Context, m Message) error {
		if key != "" {
			now, query := strconv.FormatInt(time.Now().UnixMilli(), 10), to.Query()
			query.Set("timestamp", now)
			query.Set("sign", s.sign(key, now+"\n"+key))
			to.RawQuery = query.Encode()
		}
		return s.postRobot(ctx, to, fitBody(m, robotBody), dingTalkPassing)
	}
}

func (s *setup) weCom(ctx context.Context, c channel.WeCom) deliver {
	to := s.address(ctx, c.URL, tokenInQuery)
	return func(ctx context.Context, m Message) error {
		return s.postRobot(ctx, to, robotBody(m.plain(inRobot, maxBytes(maxWeComText))), weComPassing)
	}
}

func (s *setup) feishu(ctx context.Context, c channel.Feishu) deliver {
	to, key := s.address(ctx, c.URL, tokenInPath), s.credential(ctx, "secret", c.Secret)
	return func(ctx context.Context, m Message) error {
		payload := feishuText{Type: "text"}
		if key != "" {
			// Unlike DingTalk, Feishu counts seconds, and uses the string as the key to sign nothing.
			payload.Timestamp = strconv.FormatInt(time.Now().Unix(), 10)
			payload.Sign = s.sign(payload.Timestamp+"\n"+key, "")
		}
		body := fitBody(m, func(text string) []byte {
			payload.Content.Text = text
			return encode(payload)
		})
		return s.postRobot(ctx, to, body, feishuPassing)
	}
}

// sign hides its result too: a robot's signature is good for any message for an hour.
func (s *setup) sign(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	signature := base64.StdEncoding.EncodeToString(mac.Sum(nil))
	s.secrets.Hide(signature)
	return signature
}

type robotAnswer struct {
	ErrCode *int   `json:"errcode"`
	ErrMsg  string `json:"errmsg"`
	// Code and Msg are Feishu's names.
	Code *int   `json:"code"`
	Msg  string `json:"msg"`
}

func (s *setup) postRobot(ctx context.Context, to *url.URL, body []byte, retry passing) error {
	text, err := s.post(ctx, to, http.Header{}, body)
	var answer robotAnswer
	parsed := json.Unmarshal([]byte(text), &answer) == nil
	code := cmp.Or(answer.ErrCode, answer.Code)
	if !parsed || code == nil {
		return cmp.Or(err, fmt.Errorf("the answer has no result code: %s", text))
	}
	wait, passes := retry[*code]
	if *code == 0 || err != nil && !passes {
		return err
	}
	return &Error{Err: fmt.Errorf("refused with code %d: %s", *code, cmp.Or(answer.ErrMsg, answer.Msg)), Permanent: !passes, RetryAfter: max(wait, RetryAfter(err))}
}
