package alert_test

import (
	"context"
	"fmt"
	"io"
	"mime/quotedprintable"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-smtp"

	"github.com/secondhand-scheduler/secondhand/pkg/alert"
	"github.com/secondhand-scheduler/secondhand/pkg/alert/alerting"
	"github.com/secondhand-scheduler/secondhand/pkg/engine"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/notify"
	"github.com/secondhand-scheduler/secondhand/pkg/notify/channel"
	"github.com/secondhand-scheduler/secondhand/pkg/outbound"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/queue"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

const ann, bob = "ann@example.com", "bob@example.com"

func mailing(addresses ...string) job.Alerts { return job.Alerts{Email: addresses} }

// relay adds an e-mail channel with no recipients of its own.
func (r *rig) relay(name string, allGroups bool) {
	r.channel(name, alerting.ChannelSettings{Channel: channel.Channel{Email: &channel.Email{Host: name}}, AllGroups: allGroups})
}

// mailTo returns the text of each mail that a channel carried to an address.
func (r *rig) mailTo(channel, address string) (texts []string) {
	for _, m := range r.messages(channel) {
		if slices.Equal(m.To, []string{address}) {
			texts = append(texts, m.Title+"\n"+strings.Join(m.Lines, "\n"))
		}
	}
	return texts
}

func (r *rig) alarms(d job.Definition) alerting.Alarms {
	view, err := r.alerts.Alarms(r.Context(), d)
	r.must(err)
	return view
}

func TestEachAddressGetsOneMailForAStormOfItsOwnJobs(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.relay("infra/shared", true)
		r.relay("own", false)
		r.failWhile(func(s int) bool { return s == 10 })
		defs := []job.Definition{def("both", "10 * * * * ?", mailing(ann, "Bob <"+bob+">", bob))}
		for i := range 59 {
			defs = append(defs, def(fmt.Sprint("only-", i), "10 * * * * ?", mailing(ann)))
		}
		r.save(defs...)
		until(4 * minute)
		if got := r.mailTo("own", ann); len(got) != 2 || strings.Count(got[0], "Job ID: ") != 50 || !strings.HasSuffix(got[0], "And 10 more.") || !strings.HasPrefix(got[1], "60 jobs have recovered") {
			t.Errorf("ann got %q", got)
		}
		if got := r.mailTo("own", bob); len(got) != 2 || !strings.HasPrefix(got[0], "Job default/both failed") || strings.Contains(got[0]+got[1], "only-") {
			t.Errorf("bob got %q", got)
		}
		r.want("infra/shared")
	})
}

func TestAlarmMailWaitsForAChannelAndFollowsTheJob(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.relay("infra/private", false)
		r.failWhile(always)
		d := def("a", atTen, mailing(ann, bob))
		r.save(d)
		until(minute)
		if view := r.alarms(d); view.CanMail || view.Addresses[0].Status.Backlog != 1 || !strings.Contains(view.Addresses[0].Status.LastError, "no e-mail channel") {
			t.Errorf("with no channel: %+v", view)
		}
		r.save(def("a", atTen, mailing(ann)))
		r.relay("infra/shared", true)
		until(2 * minute)
		if got := r.want("infra/shared", "Job default/a failed"); !slices.Equal(got[0].To, []string{ann}) {
			t.Errorf("the mail went to %v", got[0].To)
		}
		if view := r.alarms(d); !view.CanMail || view.Addresses[0].Status.LastDelivery.IsZero() || view.Addresses[1].Status.Backlog != 0 {
			t.Errorf("with a channel: %+v", view)
		}
		r.want("infra/private")
	})
}

func TestUndeliverableAlarmMailIsGivenUpAfterADay(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		r.failWhile(always)
		d := def("a", "10 0 9 4 1 ?", mailing(ann))
		r.save(d)
		for _, step := range []struct {
			at      time.Duration
			backlog int
		}{{23 * hour, 1}, {25 * hour, 0}} {
			until(step.at)
			if status := r.alarms(d).Addresses[0].Status; status.Backlog != step.backlog || status.FailingSince.IsZero() {
				t.Errorf("after %v: %+v", step.at, status)
			}
		}
	})
}

func TestAMalformedAddressIsRefused(t *testing.T) {
	scenario(t, aws, func(r *rig) {
		_, err := r.Save(r.Context(), def("a", atTen, mailing(ann, bob+"\r\nBcc: "+ann)), engine.SaveOptions{})
		if faults := problem.All(err); len(faults) != 1 || faults[0].Field != "alerts.email[1]" {
			t.Errorf("got %v", err)
		}
	})
}

// inbox is an SMTP session that passes on each mail as its recipients and then its decoded text.
type inbox struct {
	to   []string
	mail chan<- string
}

func (s *inbox) Reset()                               { s.to = nil }
func (s *inbox) Logout() error                        { return nil }
func (s *inbox) Mail(string, *smtp.MailOptions) error { return nil }

func (s *inbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = append(s.to, to)
	return nil
}

func (s *inbox) Data(r io.Reader) error {
	text, err := io.ReadAll(quotedprintable.NewReader(r))
	s.mail <- fmt.Sprintf("%v\n%s", s.to, text)
	return err
}

// oneJob stands for an engine with a single job.
type oneJob struct {
	alert.Jobs
	job job.Job
}

func (o oneJob) Job(context.Context, job.Ref) (job.Job, error) { return o.job, nil }

func TestAlarmMailReachesAnSMTPServer(t *testing.T) {
	t.Parallel()
	r, mail := &rig{T: t}, make(chan string, 4)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &inbox{mail: mail}, nil }))
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	client := outbound.New(outbound.Options{AllowLoopback: true})
	defer client.Close()

	d, q := def("settle", atTen, mailing(ann)), memory.NewQueue()
	d.Group, d.Description = "billing", "每日结算"
	r.alerts = alert.New(alert.Config{Store: memory.NewStore(), Queue: q, Jobs: oneJob{job: job.Job{ID: 17, Definition: d}},
		Sender: notify.New(notify.Config{Client: client, Secrets: secret.New(memory.NewStore())})})
	r.channel("billing/mail", alerting.ChannelSettings{Channel: channel.Channel{Email: &channel.Email{
		From: "jobs@example.com", To: []string{"ops@example.com"}, Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, TLS: channel.NoTLS,
	}}})
	go q.Consume(t.Context(), queue.Slow, r.alerts.Handle)
	r.must(r.alerts.Notice(t.Context(), job.Event{Kind: job.RunEnded, Job: &d, Run: job.Run{ID: "17-1799053210", State: job.Failed, Message: "no such table", EndedAt: time.Now()}}))
	select {
	case got := <-mail:
		for _, want := range []string{"[" + ann + "]", "Subject: Job billing/settle failed", "Group: billing", "Job ID: 17", "Description: 每日结算", "Run: 17-1799053210", "Cause: no such table"} {
			if !strings.Contains(got, want) {
				t.Errorf("no %q in:\n%s", want, got)
			}
		}
	case <-time.After(time.Minute):
		t.Fatal("no mail came")
	}
}
