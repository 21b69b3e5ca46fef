package apigateway

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"

	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

type response = events.APIGatewayV2HTTPResponse

// serve sends a GET of / with the given JSON fields laid over it.
func serve(t *testing.T, fields string, h http.HandlerFunc) response {
	t.Helper()
	var event events.APIGatewayV2HTTPRequest
	for _, layer := range []string{`"rawPath":"/","requestContext":{"domainName":"id.example","http":{"method":"GET"}}`, fields} {
		if err := json.Unmarshal([]byte("{"+layer+"}"), &event); err != nil {
			t.Fatal(err)
		}
	}
	out, err := Handler(h)(t.Context(), event)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestRequests(t *testing.T) {
	body := func(r *http.Request) string {
		data, _ := io.ReadAll(r.Body)
		return fmt.Sprintf("%d %q", r.ContentLength, data)
	}
	cookies := func(r *http.Request) string { return fmt.Sprint(r.Cookies()) }
	host := func(r *http.Request) string { return r.Host + r.Header.Get("Host") + r.URL.Host }
	path := func(r *http.Request) string { return r.URL.Path + " " + r.RequestURI + r.URL.Host }
	for _, test := range []struct {
		name, event string
		read        func(*http.Request) string
		want        string
	}{
		{"cookies come from their list", `"cookies":["a=1","b=2"]`, cookies, "[a=1 b=2]"},
		{"or from the header", `"headers":{"cookie":"a=1; b=2"}`, cookies, "[a=1 b=2]"},
		{"but not twice", `"cookies":["a=1"],"headers":{"cookie":"a=1"}`, cookies, "[a=1]"},
		{"a text body", `"body":"AP8="`, body, `4 "AP8="`},
		{"a base64 body", `"body":"AP8=","isBase64Encoded":true`, body, `2 "\x00\xff"`},
		{"no body", ``, body, `0 ""`},
		{"an escaped path is decoded once", `"rawPath":"/a%2Fb/%2541%20"`, path, "/a/b/%41  /a%2Fb/%2541%20"},
		{"a double slash is no host", `"rawPath":"//other.example/x"`, path, "//other.example/x //other.example/x"},
		{
			"the query is the raw one", `"rawQueryString":"q=a%2Cb&q=c+d","queryStringParameters":{"q":"a,b,c d"}`,
			func(r *http.Request) string { return fmt.Sprintf("%q", r.URL.Query()["q"]) }, `["a,b" "c d"]`,
		},
		{"the host is the caller's", `"headers":{"host":"jobs.example"}`, host, "jobs.example"},
		{"or else the gateway's", ``, host, "id.example"},
		{
			"commas stay in a header", `"headers":{"if-modified-since":"Mon, 04 Jan 2027"}`,
			func(r *http.Request) string { return r.Header.Get("If-Modified-Since") }, "Mon, 04 Jan 2027",
		},
		{
			"method and address are the gateway's", `"headers":{"x-forwarded-for":"192.0.2.1"},"requestContext":{"http":{"method":"PUT","sourceIp":"2001:db8::1"}}`,
			func(r *http.Request) string { return r.Method + " " + r.RemoteAddr }, "PUT [2001:db8::1]:0",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			var got string
			serve(t, test.event, func(_ http.ResponseWriter, r *http.Request) { got = test.read(r) })
			if got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestAnEscapedSlashStaysInItsSegment(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /jobs/{name}", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.PathValue("name")) })
	if got := serve(t, `"rawPath":"/jobs/a%2Fb"`, mux.ServeHTTP).Body; got != "a/b" {
		t.Errorf("got %q, want a/b", got)
	}
}

func write(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func TestResponses(t *testing.T) {
	type headers = map[string]string
	for _, test := range []struct {
		name, event string
		handler     http.HandlerFunc
		want        response
	}{
		{"silence is an empty 200", ``, func(http.ResponseWriter, *http.Request) {}, response{StatusCode: 200, Headers: headers{}}},
		{"text stays text", ``, write("中文"), response{StatusCode: 200, Headers: headers{"Content-Type": "text/plain; charset=utf-8"}, Body: "中文"}},
		{"bytes go in base64", ``, write("\x00\xff"), response{StatusCode: 200, Headers: headers{"Content-Type": "application/octet-stream"}, Body: "AP8=", IsBase64Encoded: true}},
		{"HEAD has no body", `"requestContext":{"http":{"method":"HEAD"}}`, write("text"), response{StatusCode: 200, Headers: headers{}}},
		{"cookies are listed and other headers joined", ``, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Set-Cookie"] = []string{"a=1; Expires=Mon, 04 Jan 2027 00:00:00 GMT", "b=2"}
			w.Header()["Vary"] = []string{"Accept", "Cookie"}
		}, response{StatusCode: 200, Headers: headers{"Vary": "Accept, Cookie"}, Cookies: []string{"a=1; Expires=Mon, 04 Jan 2027 00:00:00 GMT", "b=2"}}},
		{"the first final status fixes the headers", ``, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
			w.Header().Set("Late", "yes")
			w.WriteHeader(http.StatusInternalServerError)
		}, response{StatusCode: 201, Headers: headers{}}},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := serve(t, test.event, test.handler); !reflect.DeepEqual(got, test.want) {
				t.Errorf("got  %+v\nwant %+v", got, test.want)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for _, test := range []struct {
		name, event, body string
		status            int
		code              string
	}{
		{"a body just under the limit passes", ``, strings.Repeat("<", maxResponse-1000), 200, ""},
		{"a body over the limit", ``, strings.Repeat("x", maxResponse+1), 413, "response.too_large"},
		{"a body that escapes take over it", ``, strings.Repeat(`"`, maxResponse/2), 413, "response.too_large"},
		{"a body that base64 takes over it", ``, strings.Repeat("\xff", maxResponse*3/4), 413, "response.too_large"},
		{"a bad escape in the path", `"rawPath":"/100%"`, "", 400, "path.invalid"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := serve(t, test.event, write(test.body))
			var answer wire.Errors
			var code string
			if json.Unmarshal([]byte(got.Body), &answer) == nil {
				code = string(answer.Errors[0].Code)
			}
			if got.StatusCode != test.status || code != test.code {
				t.Errorf("got %d %.200s, want %d %s", got.StatusCode, got.Body, test.status, test.code)
			}
		})
	}
}
