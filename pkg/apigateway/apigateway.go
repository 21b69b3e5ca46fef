// Package apigateway serves an http.Handler from the events of an API Gateway HTTP API, payload format 2.0.
package apigateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errPath = problem.Template{Code: "path.invalid", Message: `the path "{path}" has a bad escape`, Fix: "write a percent sign as %25"}

// LambdaHandler is what lambda.Start takes for an HTTP API.
type LambdaHandler func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error)

// Handler returns a Lambda handler for h. The API must use the $default stage, which adds nothing to paths.
func Handler(h http.Handler) LambdaHandler {
	return func(ctx context.Context, event events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
		path, err := url.PathUnescape(event.RawPath)
		if err != nil {
			return refusal(errPath.At("", problem.Args{"path": event.RawPath}))
		}
		req, err := request(ctx, event, &url.URL{Path: path, RawPath: event.RawPath, RawQuery: event.RawQueryString})
		if err != nil {
			return events.APIGatewayV2HTTPResponse{}, fmt.Errorf("read the API Gateway event: %w", err)
		}
		w := &recorder{header: http.Header{}, headOnly: req.Method == http.MethodHead}
		h.ServeHTTP(w, req)
		return w.response()
	}
}

// request builds what a server would: the URL has no host, and Host is no header.
func request(ctx context.Context, event events.APIGatewayV2HTTPRequest, u *url.URL) (*http.Request, error) {
	body := []byte(event.Body)
	if event.IsBase64Encoded {
		var err error
		if body, err = base64.StdEncoding.DecodeString(event.Body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, event.RequestContext.HTTP.Method, "/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// The gateway has joined repeated headers with commas. Splitting them would break dates and quoted text.
	for name, value := range event.Headers {
		req.Header.Set(name, value)
	}
	if len(event.Cookies) > 0 {
		req.Header.Set("Cookie", strings.Join(event.Cookies, "; "))
	}
	req.URL, req.RequestURI = u, u.RequestURI()
	req.Host = cmp.Or(req.Header.Get("Host"), event.RequestContext.DomainName)
	req.Header.Del("Host")
	// Unlike X-Forwarded-For, the source address is not the caller's to choose.
	req.RemoteAddr = net.JoinHostPort(event.RequestContext.HTTP.SourceIP, "0")
	return req, nil
}
