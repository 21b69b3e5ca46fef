package apigateway

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// maxResponse is Lambda's limit on a reply, which counts the JSON around the body and its escapes.
const maxResponse = 6 << 20

var errTooLarge = problem.Template{
	Kind:    problem.TooLarge,
	Code:    "response.too_large",
	Message: "the request was carried out, but its answer is over Lambda's limit of {limit} bytes",
	Fix:     "ask for less at a time, for instance with a smaller limit",
}

// recorder is an http.ResponseWriter that keeps no more than a reply can hold.
type recorder struct {
	header   http.Header
	headOnly bool

	status int
	sent   http.Header // header as it was when the status was written
	body   bytes.Buffer
	length int
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status, w.sent = status, w.header.Clone()
	}
}

func (w *recorder) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if w.headOnly {
		return len(p), nil
	}
	if w.length += len(p); w.length <= maxResponse {
		w.body.Write(p)
	}
	return len(p), nil
}

func (w *recorder) response() (events.APIGatewayV2HTTPResponse, error) {
	w.WriteHeader(http.StatusOK)
	body := w.body.Bytes()
	if _, set := w.sent["Content-Type"]; !set && len(body) > 0 {
		w.sent.Set("Content-Type", http.DetectContentType(body))
	}
	// Format 2.0 has one value for each header, and a list of its own for cookies.
	out := events.APIGatewayV2HTTPResponse{StatusCode: w.status, Headers: map[string]string{}, Cookies: w.sent.Values("Set-Cookie")}
	for name, values := range w.sent {
		if name != "Set-Cookie" && len(values) > 0 {
			out.Headers[name] = strings.Join(values, ", ")
		}
	}
	if utf8.Valid(body) {
		out.Body = string(body)
	} else {
		out.Body, out.IsBase64Encoded = base64.StdEncoding.EncodeToString(body), true
	}

	// Past the limit, Lambda would drop the reply and the gateway would say only "Internal Server Error".
	var size byteCount
	encoder := json.NewEncoder(&size)
	encoder.SetEscapeHTML(false) // as the Lambda runtime does
	if err := encoder.Encode(out); err != nil {
		return out, err
	}
	if max(w.length, int(size)) > maxResponse {
		return refusal(errTooLarge.At("", problem.Args{"limit": strconv.Itoa(maxResponse)}))
	}
	return out, nil
}

type byteCount int

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// refusal answers in the REST API's form.
func refusal(p *problem.Error) (events.APIGatewayV2HTTPResponse, error) {
	problems := problem.List{p}
	body, err := json.Marshal(wire.Errors{Errors: problems})
	return events.APIGatewayV2HTTPResponse{
		StatusCode: wire.Status(problems),
		Headers:    map[string]string{"Content-Type": "application/json"},
		Body:       string(body),
	}, err
}
