//go:build crash

package crash

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/admission"
	"github.com/secondhand-scheduler/secondhand/pkg/work"
)

// This test is not parallel, as it needs a machine that is otherwise calm.
func TestABusyCPUTakesLessWorkAndMoreAfterwards(t *testing.T) {
	const slots = 8
	gate := admission.New(admission.Options{Every: 200 * time.Millisecond})
	await := func(want int) work.Load {
		t.Helper()
		for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
			n, load := gate.Admit(slots)
			if n == want {
				t.Logf("%d slots after %s, at %+v", n, time.Since(start).Round(time.Millisecond), load)
				return load
			}
			if time.Since(start) > time.Minute {
				t.Fatalf("%d slots at %+v, want %d", n, load, want)
			}
		}
	}
	await(slots)

	var spinners sync.WaitGroup
	defer spinners.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for range runtime.NumCPU() {
		spinners.Go(func() {
			for ctx.Err() == nil {
				continue
			}
		})
	}
	if load := await(0); !strings.Contains(load.Limited, "CPU use is") {
		t.Errorf("the reason is %q", load.Limited)
	}
	stop()
	if load := await(slots); load.Limited != "" {
		t.Errorf("still limited: %q", load.Limited)
	}
}
