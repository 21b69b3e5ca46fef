package engine

import (
	"context"
	"strconv"
	"time"
)

const day = 24 * time.Hour

// second is a planned time, in Unix seconds.
type second int64

// millis is a moment in Unix milliseconds, or the span between two.
type millis int64

// lastSecond is the greatest time that fits a key.
const lastSecond second = 9_999_999_999

func secondOf(t time.Time) second { return second(t.Unix()) }

func (s second) time() time.Time {
	if s == 0 {
		return time.Time{}
	}
	return time.Unix(int64(s), 0).UTC()
}

func (s second) millis() millis { return millis(s) * 1000 }

func (s second) add(d time.Duration) second { return s + second(d/time.Second) }

// floor rounds down to a multiple of d, which for days means UTC days.
func (s second) floor(d time.Duration) second { return s - s%second(d/time.Second) }

// key gives the ten digits that sort in time order.
func (s second) key() string { return pad(int64(min(max(s, 0), lastSecond))) }

func pad(n int64) string { return strconv.FormatInt(1e10+n, 10)[1:] }

func (m millis) time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m)).UTC()
}

func (m millis) second() second { return second(m / 1000) }

func (m millis) add(d time.Duration) millis { return m + millis(d.Milliseconds()) }

func (m millis) span() time.Duration { return time.Duration(m) * time.Millisecond }

func (e *Engine) now() millis { return millis(e.cfg.Now().UnixMilli()) }

func (e *Engine) until(t millis) time.Duration { return time.UnixMilli(int64(t)).Sub(e.cfg.Now()) }

// sleep waits until t, and reports false if ctx ends or interrupt closes first.
func (e *Engine) sleep(ctx context.Context, t millis, interrupt <-chan struct{}) bool {
	// Timers follow the monotonic clock, and the wall clock may have been set back meanwhile.
	for wait := e.until(t); wait > 0; wait = e.until(t) {
		timer := time.NewTimer(wait)
		select {
		case <-timer.C:
			continue
		case <-ctx.Done():
		case <-interrupt:
		}
		timer.Stop()
		return false
	}
	return ctx.Err() == nil
}

// backoff is the wait before the next of several polls or tries.
func backoff(tries int) time.Duration {
	const first, most = 20 * time.Millisecond, 10 * time.Second
	wait := first
	for ; tries > 0 && wait < most; tries-- {
		wait *= 3
	}
	return min(wait, most)
}

// persist retries a write that records work already done. It outlives ctx briefly, so that a stop loses no result.
func (e *Engine) persist(ctx context.Context, write func(context.Context) error) error {
	const tries, grace = 14, 5 * time.Second
	var err error
	for try := 0; try < tries && ctx.Err() == nil; try++ {
		if err = write(ctx); err == nil {
			return nil
		}
		e.sleep(ctx, e.now().add(backoff(try)), nil)
	}
	if ctx.Err() == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	return write(ctx)
}
