// Package alerting holds the plain types of alerts, which clients and webhook receivers share with the server.
package alerting

import (
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
)

// ChannelSettings is everything that a user says about a channel.
type ChannelSettings struct {
	channel.Channel
	Default   bool `json:"default,omitempty" doc:"Hears the group's jobs that name no channel."`
	AllGroups bool `json:"all_groups,omitempty" doc:"Hears every job of every group."`
}

// NamedChannel is a stored channel and how it is doing.
type NamedChannel struct {
	Group string `json:"group"`
	Name  string `json:"name"`
	ChannelSettings
	Status ChannelStatus `json:"status"`
}

// ChannelStatus shows whether a channel works.
type ChannelStatus struct {
	LastDelivery time.Time `json:"last_delivery,omitzero" required:"false"`
	LastError    string    `json:"last_error,omitempty"`
	LastErrorAt  time.Time `json:"last_error_at,omitzero" required:"false"`
	FailingSince time.Time `json:"failing_since,omitzero" required:"false" doc:"Set until a message gets through again."`
	Backlog      int       `json:"backlog" doc:"Jobs whose news waits to be sent, counted up to 1,000."`
	NextTry      time.Time `json:"next_try,omitzero" required:"false"`
}

// Alarms shows whether the addresses in a job's alerts.email are reached.
type Alarms struct {
	CanMail   bool    `json:"can_mail" doc:"False while no e-mail channel serves the job's group."`
	Addresses []Alarm `json:"addresses"`
}

// Alarm is one of those addresses. Its status covers all the group's jobs that name it.
type Alarm struct {
	Address string        `json:"address"`
	Status  ChannelStatus `json:"status"`
}

// Delivery is the result of a test message.
type Delivery struct {
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`
}

// Trouble is a reason for an alert.
type Trouble string

// The troubles.
const (
	Failed    Trouble = "failed"
	Lost      Trouble = "lost"
	Missed    Trouble = "missed"
	Skipped   Trouble = "skipped"
	TooLong   Trouble = "too_long"
	NoSuccess Trouble = "no_success"
)

// Incident is a job's trouble, from the first until it succeeds again.
type Incident struct {
	Group       string       `json:"group"`
	Job         string       `json:"job"`
	Trouble     Trouble      `json:"trouble" enum:"failed,lost,missed,skipped,too_long,no_success" doc:"The latest trouble."`
	Run         job.RunID    `json:"run,omitempty" doc:"The run that had it."`
	Detail      string       `json:"detail,omitempty" doc:"That run's error or reason."`
	Limit       job.Duration `json:"limit,omitempty" doc:"The limit that was passed, for too_long and no_success."`
	Count       int          `json:"count" doc:"Troubles so far."`
	Since       time.Time    `json:"since"`
	LastAt      time.Time    `json:"last_at"`
	RecoveredAt time.Time    `json:"recovered_at,omitzero" required:"false"`
}

// Success is a job's successes since the last message about them.
type Success struct {
	Group string    `json:"group"`
	Job   string    `json:"job"`
	Run   job.RunID `json:"run"`
	Count int       `json:"count"`
}

// Topic is what a message is about.
type Topic string

// The topics.
const (
	TopicTrouble  Topic = "trouble"
	TopicRecovery Topic = "recovery"
	TopicSuccess  Topic = "success"
	TopicTest     Topic = "test"
)

// Summary is the structured form of a message, which a webhook gets.
type Summary struct {
	Topic Topic `json:"topic"`
	// Jobs counts all the jobs that the message is about. Only the first few are listed.
	Jobs      int        `json:"jobs"`
	Incidents []Incident `json:"incidents,omitempty"`
	Successes []Success  `json:"successes,omitempty"`
}
