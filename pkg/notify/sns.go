package notify

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

// snsSubject is "less than 100 characters".
const snsSubject = 99

var (
	errNoSNS = problem.Template{Code: "channel.sns_unavailable", Message: "this installation cannot publish to SNS", Fix: "use another kind of channel"}
	errTopic = problem.Template{Code: "channel.topic_not_allowed", Message: `"{topic}" is not among the topics that this installation may publish to: {allowed}`, Fix: "give the ARN of one of those, or ask the deployer to add it"}
)

func (s *setup) sns(c channel.SNS) deliver {
	if s.AWS == nil {
		s.refuse(errNoSNS.At("", nil))
	} else if topics := s.AWS.Topics(); !slices.Contains(topics, c.Topic) {
		s.refuse(errTopic.At("topic", problem.Args{"topic": c.Topic, "allowed": cmp.Or(strings.Join(topics, ", "), "none")}))
	}
	return func(ctx context.Context, m Message) error {
		return s.AWS.Publish(ctx, c.Topic, m.subject(snsSubject), m.plain(secret.Verbatim, maxBytes(maxText)))
	}
}
