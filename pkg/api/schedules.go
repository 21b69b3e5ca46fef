package api

import (
	"context"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

func (s *server) scheduleRoutes() {
	handle(s, route{id: "preview-schedule", at: "GET /v1/schedules/preview", need: access.UseAccount, tag: "Schedules", summary: "Show a schedule in words, with its next fires"}, preview)
}

func preview(_ context.Context, _ access.Principal, in *struct {
	Schedule string `query:"schedule" required:"true" example:"0 9 * * MON-FRI"`
	Zone     string `query:"zone" default:"UTC" doc:"IANA time zone."`
	After    string `query:"after" doc:"RFC 3339. The default is now."`
	Count    int    `query:"count" minimum:"1" maximum:"100" default:"5"`
}) (*reply[wire.Preview], error) {
	after, err := timeParam("after", in.After)
	if err != nil {
		return nil, err
	}
	if in.After == "" {
		after = time.Now()
	}
	calendar, err := job.Definition{Timing: job.Timing{Schedule: in.Schedule, Zone: in.Zone}}.Calendar(after)
	if err != nil {
		return nil, err
	}
	return answer(wire.Preview{Words: calendar.Words(), Zone: calendar.Location().String(), Next: calendar.Upcoming(after, in.Count)}, nil)
}
