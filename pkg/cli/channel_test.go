package cli_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestChannels(t *testing.T) {
	dead := httptest.NewServer(http.NotFoundHandler())
	defer dead.Close()
	s := newShell(t)
	s.serve()
	s.ok("hears its group", "channel set ops --default --webhook", echo(t))
	s.ok("delivered", "channel test ops")
	s.ok("saved", "channel set dead --webhook", dead.URL)
	s.fails(1, "404", "channel test dead")
	s.ok("failing", "channel list")
	s.ok("Last delivery", "channel get ops")
	s.fails(2, "no effect", "channel set ops --smtp-port 25 --webhook", dead.URL)
	s.fails(2, "required", "channel set ops")
	s.fails(1, "slack.url", "channel set chat --slack", dead.URL)
	s.ok("deleted", "channel delete dead")
	s.fails(1, "no channel", "channel get dead")
	s.ok("[]", "incident list --json")
}
