package awsclient

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

func client(url string, connections int, timeout time.Duration) *dynamodb.Client {
	cfg := Tune(aws.Config{Region: "us-east-1", BaseEndpoint: &url, Credentials: aws.AnonymousCredentials{}}, connections)
	cfg.HTTPClient.(*bounded).timeout = timeout
	return dynamodb.NewFromConfig(cfg)
}

func TestAStalledAttemptIsRetried(t *testing.T) {
	for name, beforeStall := range map[string]func(http.ResponseWriter){
		"before the headers": func(http.ResponseWriter) {},
		"within the body": func(w http.ResponseWriter) {
			_, _ = io.WriteString(w, `{"TableNa`)
			w.(http.Flusher).Flush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if calls.Add(1) == 1 {
					beforeStall(w)
					<-r.Context().Done()
					return
				}
				_, _ = io.WriteString(w, `{"TableNames":["main"]}`)
			}))
			defer server.Close()
			out, err := client(server.URL, 1, 300*time.Millisecond).ListTables(t.Context(), nil)
			if err != nil || len(out.TableNames) != 1 {
				t.Fatalf("got %v and error %v, want the second attempt's answer", out, err)
			}
		})
	}
}

// The SDK's token bucket would allow only 100 of these retries.
func TestAThrottledFanOutSucceedsOnFewConnections(t *testing.T) {
	const callers, limit = 200, 20
	var calls, connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) <= callers {
			time.Sleep(10 * time.Millisecond)
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"__type":"com.amazonaws.dynamodb.v20120810#ThrottlingException"}`)
			return
		}
		_, _ = io.WriteString(w, `{}`)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()

	c := client(server.URL, limit, time.Minute)
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			if _, err := c.ListTables(t.Context(), nil); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	// net/http may drop the odd connection whose write was slow to be confirmed.
	if got := connections.Load(); got > 2*limit {
		t.Errorf("%d requests opened %d connections, want about %d", calls.Load(), got, limit)
	}
}
