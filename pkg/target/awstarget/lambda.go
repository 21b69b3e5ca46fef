package awstarget

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/target"
)

func (c *Caller) invoke(ctx context.Context, call target.Request) job.Outcome {
	function, faults := c.functions.resolve(call.Job.Lambda.Function)
	if faults != nil {
		return refusal(faults)
	}
	event, err := target.EncodeEnvelope(call)
	if err != nil {
		return refusal(err)
	}
	result, err := c.lambda.Invoke(context.WithValue(ctx, keepKey{}, call.Keep), &lambda.InvokeInput{
		FunctionName:   &call.Job.Lambda.Function,
		InvocationType: types.InvocationTypeRequestResponse,
		Payload:        event,
	}, func(o *lambda.Options) { o.Region = function.region })
	if err != nil {
		return failure(err)
	}
	// The status is left out: it is 200 even when the function failed.
	out := job.Outcome{OK: result.FunctionError == nil, Response: string(result.Payload)}
	if !out.OK {
		out.Error = "the function failed (" + *result.FunctionError + ")"
		var report struct {
			Message string `json:"errorMessage"`
		}
		if json.Unmarshal(result.Payload, &report) == nil && report.Message != "" {
			out.Error += ": " + report.Message
		}
	}
	out.Accepted = out.OK && call.Token != "" && accepts(result.Payload)
	return out
}

// accepts reports whether a function's result is an object with "accepted": true.
func accepts(result []byte) bool {
	var answer struct {
		Accepted bool `json:"accepted"`
	}
	return json.Unmarshal(result, &answer) == nil && answer.Accepted
}

// maxAnswer is all that is read of an answer, unless the call keeps more. The SDK would hold a function's whole 6 MB, for each of many calls.
const maxAnswer = 64 << 10

// keepKey carries a call's Keep through the SDK to shortBodies.
type keepKey struct{}

type shortBodies struct{ client *outbound.Client }

func (s shortBodies) Do(req *http.Request) (*http.Response, error) {
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, err
	}
	keep, _ := req.Context().Value(keepKey{}).(int)
	limit := int64(max(keep, maxAnswer))
	resp.ContentLength = min(resp.ContentLength, limit)
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.LimitReader(resp.Body, limit), resp.Body}
	return resp, nil
}
