// Command campaign sends a message to everyone in a CSV file. It reads SECONDHAND_URL and SECONDHAND_API_KEY.
//
//	GATEWAY_URL=https://sms.example.com/send campaign   # a worker; start any number
//	campaign people.csv                                 # uploads the file, starts a run, and prints its id
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

type message struct {
	// Text names the file's columns as $name.
	Text string `json:"text"`
}

var sendMessage = secondhand.NewTask[message]("send-message")

func main() {
	var err error
	if len(os.Args) > 1 {
		err = launch(context.Background(), os.Args[1])
	} else {
		err = serve(context.Background(), gateway(os.Getenv("GATEWAY_URL")))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// launch needs a key with the role operator.
func launch(ctx context.Context, path string) error {
	api, err := secondhand.NewClient("", "")
	if err != nil {
		return err
	}
	people, err := os.Open(path)
	if err != nil {
		return err
	}
	defer people.Close()
	file, err := api.UploadCrowd(ctx, job.DefaultGroup, people, wire.CrowdOptions{Name: filepath.Base(path)})
	if err != nil {
		return err
	}
	campaign := job.Definition{
		Name: "spring-sale", Group: job.DefaultGroup,
		Target: job.Target{Worker: &job.Worker{Task: sendMessage.Name()}},
		Kind:   job.Kind{Crowd: &job.Crowd{File: file.Ref, Batch: 1000, Rate: 5000}, Lanes: 2},
		Policy: job.Policy{Retries: new(1), Backoff: job.Duration(time.Second)},
	}
	if _, err := api.Apply(ctx, []job.Definition{campaign}, false); err != nil {
		return err
	}
	run, err := sendMessage.RunNow(ctx, api, campaign.Ref(), message{Text: "Hello $name, your coupon is $coupon."})
	if err == nil {
		fmt.Println(run.ID)
	}
	return err
}

func serve(ctx context.Context, g gateway) error {
	w, err := secondhand.NewWorker(secondhand.Config{})
	if err != nil {
		return err
	}
	sendMessage.HandleCrowd(w, func(ctx context.Context, run *secondhand.Run[message], batch *secondhand.Batch) error {
		for _, row := range batch.Rows {
			text := os.Expand(run.Args.Text, func(column string) string { return row.Variables[column] })
			if err := g.send(ctx, row, text); err != nil {
				batch.Fail(err.Error(), row) // only this row is tried again
			}
		}
		return ctx.Err()
	})
	return w.Run(ctx)
}

// gateway is the URL of a service that sends one message for each Idempotency-Key.
type gateway string

func (g gateway) send(ctx context.Context, row secondhand.Row, text string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, string(g), strings.NewReader(url.Values{"to": {row.Receiver}, "text": {text}}.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// A dead worker's batch is sent again. The row's key lets the gateway drop the repeats.
	req.Header.Set("Idempotency-Key", row.Key)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, 200))
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", resp.Status, strings.TrimSpace(string(answer)))
	}
	return nil
}
