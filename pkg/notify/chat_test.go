package notify_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
)

// rules answers as a service's documentation says, and returns the text that readers would see.
type rules func(w http.ResponseWriter, r *http.Request, body []byte) string

type service struct {
	path    string
	rules   rules
	channel func(url, key string) notify.Channel
}

var services = map[string]service{
	"slack": {"/services/T1/B1/", slackRules, func(url, _ string) notify.Channel { return notify.Channel{Slack: &channel.Slack{URL: url}} }},
	"wecom": {"/cgi-bin/webhook/send?key=", weComRules, func(url, _ string) notify.Channel { return notify.Channel{WeCom: &channel.WeCom{URL: url}} }},
	"dingtalk": {"/robot/send?access_token=", dingTalkRules, func(url, key string) notify.Channel {
		return notify.Channel{DingTalk: &channel.DingTalk{URL: url, Secret: key}}
	}},
	"feishu": {"/open-apis/bot/v2/hook/", feishuRules, func(url, key string) notify.Channel {
		return notify.Channel{Feishu: &channel.Feishu{URL: url, Secret: key}}
	}},
}

func strictly[T any](r *http.Request, body []byte) (payload T, ok bool) {
	in := json.NewDecoder(bytes.NewReader(body))
	in.DisallowUnknownFields()
	ok = in.Decode(&payload) == nil && utf8.Valid(body) && r.Method == http.MethodPost && strings.HasPrefix(r.Header.Get("Content-Type"), "application/json")
	return payload, ok
}

func mac(key, text string) string {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(h.Sum(nil))
}

func recent(stamp string, unit time.Duration) bool {
	n, err := strconv.ParseInt(stamp, 10, 64)
	return err == nil && time.Duration(time.Now().UnixNano()/int64(unit)-n).Abs() < time.Hour/unit
}

func slackRules(w http.ResponseWriter, r *http.Request, body []byte) string {
	in, ok := strictly[struct {
		Text        string
		Mrkdwn      *bool
		UnfurlLinks bool `json:"unfurl_links"`
		UnfurlMedia bool `json:"unfurl_media"`
		Blocks      []struct {
			Type string
			Text struct {
				Type, Text      string
				Emoji, Verbatim *bool
			}
		}
	}](r, body)
	ok = ok && in.Text != "" && in.Mrkdwn != nil && !*in.Mrkdwn && !strings.ContainsAny(in.Text, "<>")
	var shown []string
	for _, b := range in.Blocks {
		n, plain := utf8.RuneCountInString(b.Text.Text), b.Text.Type == "plain_text"
		ok = ok && n > 0 && (b.Type == "header" && plain && n <= 150 || b.Type == "section" && n <= 3000)
		if plain {
			ok = ok && b.Text.Verbatim == nil
			shown = append(shown, b.Text.Text)
		} else {
			ok = ok && b.Text.Emoji == nil
			shown = append(shown, html.UnescapeString(strings.Trim(b.Text.Text, "<>")))
		}
	}
	switch {
	case !strings.HasSuffix(r.URL.Path, "/"+token):
		http.Error(w, "invalid_token", http.StatusForbidden)
	case !ok:
		http.Error(w, "invalid_payload", http.StatusBadRequest)
	default:
		fmt.Fprint(w, "ok")
	}
	return strings.Join(shown, "\n")
}

type textMessage struct {
	MsgType string
	Text    struct{ Content string }
}

func dingTalkRules(w http.ResponseWriter, r *http.Request, body []byte) string {
	in, ok := strictly[textMessage](r, body)
	code, q := 0, r.URL.Query()
	switch {
	case q.Get("access_token") != token:
		code = 400101
	case !recent(q.Get("timestamp"), time.Millisecond) || q.Get("sign") != mac(robotKey, q.Get("timestamp")+"\n"+robotKey):
		code = 310000
	case !ok || in.MsgType != "text":
		code = 400105
	case len(body) > 20000:
		code = 460101
	}
	fmt.Fprintf(w, `{"errcode":%d,"errmsg":"-"}`, code)
	return in.Text.Content
}

func weComRules(w http.ResponseWriter, r *http.Request, body []byte) string {
	in, ok := strictly[textMessage](r, body)
	code := 0
	switch {
	case r.URL.Query().Get("key") != token:
		code = 93000
	case !ok || in.MsgType != "text" || in.Text.Content == "" || len(in.Text.Content) > 2048:
		code = 40058
	}
	fmt.Fprintf(w, `{"errcode":%d,"errmsg":"-"}`, code)
	return in.Text.Content
}

func feishuRules(w http.ResponseWriter, r *http.Request, body []byte) string {
	in, ok := strictly[struct {
		Timestamp, Sign string
		MsgType         string `json:"msg_type"`
		Content         struct{ Text string }
	}](r, body)
	code := 0
	switch {
	case !strings.HasSuffix(r.URL.Path, "/"+token):
		code = 19001
	case !ok || in.MsgType != "text" || len(body) > 20000:
		code = 9499
	case !recent(in.Timestamp, time.Second) || in.Sign != mac(in.Timestamp+"\n"+robotKey, ""):
		code = 19021
	}
	fmt.Fprintf(w, `{"code":%d,"data":{},"msg":"-"}`, code)
	return in.Content.Text
}

func receive(t *testing.T, answer rules) (string, <-chan string) {
	shown := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		shown <- answer(w, r, body)
	}))
	t.Cleanup(server.Close)
	return server.URL, shown
}

func TestChatServicesTakeEveryMessage(t *testing.T) {
	markup := `<!channel> <@U1> <at user_id="all">x</at> <a href="https://x.test">y</a> [z](https://x.test)`
	for name, s := range services {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			url, shown := receive(t, s.rules)
			key := f.secret("key", robotKey+"\n")
			c := s.channel(f.secret("url", url+s.path+token+"\n"), key)
			for _, c := range []notify.Channel{c, s.channel(url+s.path+f.secret("token", token), key)} {
				f.mustSend(c, alert)
				if got, want := <-shown, "settle failed\nHTTP 500\n第 3 次\n"+link; got != want {
					t.Errorf("shown %q, want %q", got, want)
				}
			}

			f.mustSend(c, notify.Message{Lines: []string{""}, Link: "javascript:alert(1)"})
			if got := <-shown; got != "Alert" {
				t.Errorf("an empty message shows %q", got)
			}

			for _, unit := range []string{"a", "界", "😀", `"&<`, "\u2028x"} {
				f.mustSend(c, notify.Message{Title: strings.Repeat(unit, 500), Lines: []string{strings.Repeat(unit, 70000)}, Link: link})
				if got := <-shown; !strings.HasSuffix(got, "… [truncated]\n"+link) || strings.ContainsRune(got, utf8.RuneError) || len(got) < 2040 {
					t.Errorf("a long text of %q has %d bytes and ends %q", unit, len(got), got[max(0, len(got)-80):])
				}
			}

			f.mustSend(c, notify.Message{Title: "<!here> @all", Lines: []string{markup, "@all \x1b[2J\u202e\xff"}, Link: "https://x.test/?a=><!channel>@all"})
			live := `[<>\x1b\x{202e}]|@all|\]\(`
			if name == "slack" {
				live = `[<>\x1b\x{202e}]` // the rest means nothing in plain_text
			}
			if got := <-shown; regexp.MustCompile(live).MatchString(got) || !strings.Contains(got, "!channel") {
				t.Errorf("markup came through, or text was lost: %q", got)
			}

			failure{permanent: true}.check(t, f.Send(t.Context(), group, s.channel(url+s.path+f.secret("token", "other-token"), key), alert))
		})
	}
}

func TestRobotsThatSignRefuseAnUnsignedMessage(t *testing.T) {
	for name, code := range map[string]string{"dingtalk": "310000", "feishu": "19021"} {
		f, s := newFixture(t), services[name]
		url, _ := receive(t, s.rules)
		failure{text: code, permanent: true}.check(t, f.Send(t.Context(), group, s.channel(f.secret("url", url+s.path+token), ""), alert))
	}
}

func TestAnswers(t *testing.T) {
	for _, row := range []struct {
		name, service string
		status        int
		body          string
		want          failure
	}{
		{"an archived channel is final", "slack", 410, "channel_is_archived", failure{"channel_is_archived", true, 0}},
		{"Retry-After is passed on", "slack", 429, "", failure{"429", false, 30 * time.Second}},
		{"a server error may pass", "slack", 500, "rollup_error", failure{"rollup_error", false, 0}},
		{"a redirect is final", "slack", 302, "", failure{"302", true, 0}},
		{"an echoed token is masked", "slack", 404, "no hook " + token + "\x1b", failure{"no hook [secret]", true, 0}},
		{"a long answer is cut", "slack", 500, strings.Repeat("x", 9000), failure{"x…", false, 0}},
		{"too fast means ten minutes", "dingtalk", 200, `{"errcode":410100,"errmsg":"too fast"}`, failure{"too fast", false, 10 * time.Minute}},
		{"so does the older code", "dingtalk", 200, `{"errcode":130101}`, failure{"130101", false, 10 * time.Minute}},
		{"busy may pass", "dingtalk", 200, `{"errcode":-1}`, failure{"-1", false, 0}},
		{"too fast means a minute", "wecom", 200, `{"errcode":45009}`, failure{"45009", false, time.Minute}},
		{"a key in the reason is masked", "wecom", 200, `{"errcode":93000,"errmsg":"bad ` + token + `"}`, failure{"bad [secret]", true, 0}},
		{"a proxy's page is no success", "wecom", 200, "<html>", failure{"no result code", false, 0}},
		{"nor is JSON without a code", "feishu", 200, "{}", failure{"no result code", false, 0}},
		{"a missing keyword is final", "feishu", 200, `{"code":19024,"msg":"Key Words Not Found"}`, failure{"Key Words", true, 0}},
		{"a throttle passes whatever its status", "feishu", 400, `{"code":11232}`, failure{"11232", false, time.Minute}},
		{"a 503 passes whatever its code", "feishu", 503, `{"code":1}`, failure{"503", false, 0}},
	} {
		t.Run(row.service+": "+row.name, func(t *testing.T) {
			f, s := newFixture(t), services[row.service]
			url, _ := receive(t, func(w http.ResponseWriter, _ *http.Request, _ []byte) string {
				if row.status == http.StatusTooManyRequests {
					w.Header().Set("Retry-After", "30")
				}
				w.WriteHeader(row.status)
				fmt.Fprint(w, row.body)
				return ""
			})
			row.want.check(t, f.Send(t.Context(), group, s.channel(f.secret("url", url+s.path+token), ""), alert))
		})
	}
}

func TestAHangingReceiverEndsWithTheContext(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	url, _ := receive(t, func(_ http.ResponseWriter, r *http.Request, _ []byte) string {
		cancel()
		<-r.Context().Done()
		return ""
	})
	failure{text: "canceled"}.check(t, f.Send(ctx, group, notify.Channel{Webhook: &channel.Webhook{URL: url}}, alert))
}

func TestWebhookVerifiesWithTheStandardLibrary(t *testing.T) {
	f := newFixture(t)
	key, err := f.vault.SigningKey(t.Context(), group)
	if err != nil {
		t.Fatal(err)
	}
	verifier, err := standardwebhooks.NewWebhook(key)
	if err != nil {
		t.Fatal(err)
	}
	url, shown := receive(t, func(w http.ResponseWriter, r *http.Request, body []byte) string {
		if _, given, _ := r.BasicAuth(); given != token || verifier.Verify(body, r.Header) != nil {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return r.Header.Get("Webhook-Id") + " " + string(body)
	})
	c := notify.Channel{Webhook: &channel.Webhook{URL: f.secret("url", strings.Replace(url, "//", "//me:"+token+"@", 1))}}

	f.mustSend(c, notify.Message{ID: "a-1", Title: "t", Lines: []string{"@all"}, Link: "https://x.test/1", Data: json.RawMessage(`{"job": "settle"}`)})
	if got, want := <-shown, `a-1 {"type":"alert","id":"a-1","title":"t","lines":["@all"],"link":"https://x.test/1","data":{"job":"settle"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	odd := notify.Message{ID: "结算.1\r\nX: y", Data: json.RawMessage(strconv.Quote(strings.Repeat("x", 1<<20)))}
	f.mustSend(c, odd)
	f.mustSend(c, odd)
	if first, again := <-shown, <-shown; first != again || !regexp.MustCompile(`^\w{32} .*"data_omitted":true}$`).MatchString(first) {
		t.Errorf("an odd id with too much data gave %.200s, then %.200s", first, again)
	}
}
