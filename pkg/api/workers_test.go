package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

func TestABadSyncNamesItsFault(t *testing.T) {
	scenario(t, func(f *fixture) {
		for name, row := range map[string]struct {
			group, body string
			code        problem.Code
			field       string
		}{
			"a misspelt key":   {"default", `{"worker":"w","hel":[]}`, "key.misspelt", "hel"},
			"a wrong type":     {"default", `{"worker":"w","held":[{"board":"b","chunk":"1","try":1}]}`, "value.wrong_type", "held[0].chunk"},
			"a bare duration":  {"default", `{"worker":"w","wait":"5"}`, "duration.invalid", "wait"},
			"no name":          {"default", `{}`, "value.out_of_range", "worker"},
			"an endless list":  {"default", `{"worker":"w","done":[` + strings.Repeat(`{"board":"b","chunk":1,"try":1,"ending":"failed"},`, 20_000) + `{}]}`, "list.too_long", "done"},
			"too large a body": {"default", `{"worker":"` + strings.Repeat("w", wire.MaxSyncBody) + `"}`, "body.too_large", ""},
			"an unknown group": {"nowhere", `{"worker":"w"}`, "group.not_found", ""},
			"text for a body":  {"default", `"w"`, "value.wrong_type", ""},
		} {
			got := f.problems(f.send(rootKey, "POST /v1/groups/"+row.group+"/sync", row.body))[0]
			if got.Code != row.code || row.field != "" && got.Field != row.field {
				t.Errorf("%s: got %s, %v", name, got.Code, got)
			}
		}
	})
}

func TestASyncTakesMoreThanOtherBodies(t *testing.T) {
	scenario(t, func(f *fixture) {
		req := work.Request{Worker: "w"}
		for chunk := range int64(60) {
			req.Held = append(req.Held, work.Progress{Lease: work.Lease{Board: "gone", Chunk: chunk, Try: 1}, Log: strings.Repeat("x", work.MaxLog)})
		}
		if reply := must(f.root.Sync(ctx, "", req)); len(reply.Revoked) != len(req.Held) {
			t.Errorf("%d of the leases on no board are revoked", len(reply.Revoked))
		}
	})
}

func TestAnIdleSyncIsHeld(t *testing.T) {
	scenario(t, func(f *fixture) {
		began := time.Now()
		w := f.send(f.key("default:worker"), "POST /v1/groups/default/sync", fmt.Sprintf(`{"worker":"w","tasks":["t"],"free":1,"wait":"%s"}`, job.Duration(3*time.Second)))
		if held := time.Since(began); w.Code != http.StatusOK || held != 3*time.Second {
			t.Errorf("answered %d after %s: %s", w.Code, held, w.Body)
		}
		if workers := must(f.root.Workers(ctx, "")); len(workers) != 1 || workers[0].Name != "w" {
			t.Errorf("the workers are %+v", workers)
		}
	})
}
