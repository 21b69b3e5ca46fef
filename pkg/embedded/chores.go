package embedded

import (
	"context"
	"errors"
	"time"
)

const purgeEvery = time.Minute

// repeat does a chore now and then at each interval, until ctx ends. A fault waits for the next turn.
func (s *Server) repeat(ctx context.Context, name string, interval time.Duration, chore func() error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if err := chore(); err != nil && !errors.Is(err, context.Canceled) {
			s.log.Error(name+" failed", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// purge deletes what has expired. It rests as long as each pass took, so a backlog leaves the writer to the jobs half the time.
func (s *Server) purge(ctx context.Context) error {
	for {
		began := time.Now()
		if more, err := s.db.Purge(ctx, began); err != nil || !more {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Since(began)):
		}
	}
}
