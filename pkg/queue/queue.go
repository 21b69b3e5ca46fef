// Package queue is the delay-queue seam, shaped like SQS.
package queue

import (
	"context"
	"time"
)

// MaxDelay is the longest that a message can be held back. A later At is delivered after MaxDelay.
const MaxDelay = 15 * time.Minute

// Lane names a queue.
type Lane string

const (
	// Fast carries the triggers of jobs whose calls return quickly.
	Fast Lane = "fast"
	// Slow carries everything that may hold an executor for long.
	Slow Lane = "slow"
	// Dead keeps messages that cannot be handled. Nothing consumes it.
	Dead Lane = "dead"
)

// Message is a body to deliver at least once, in no set order.
type Message struct {
	Lane Lane
	Body string
	// At is when to deliver; zero means now. SQS counts whole seconds, so delivery can be a second early.
	At time.Time
}

// Sender queues messages.
type Sender interface {
	// Send returns nil once every message is stored. After an error, any of them may have been.
	Send(ctx context.Context, messages ...Message) error
}

// Handler takes one message. Consumers call it concurrently, and an error has the message delivered again.
type Handler func(ctx context.Context, body string) error
