package web_test

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/cmd/internal/server/web"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/browser"
)

// Both sites have an op of one name, so only the site tells their records apart.
func TestHub(t *testing.T) {
	t.Parallel()
	var logs []server.HubLog
	for _, site := range []explain.Site{
		{Name: "east", State: explain.SiteConnected, Summary: "connected", LastContact: time.Now()},
		{Name: "west", State: explain.SiteSilent, Summary: "the link is down", LastContact: time.Now().Add(-time.Hour), Lag: 7},
	} {
		s := newStream()
		s.stuck("meta", "start", "no room in the "+site.Name)
		options := server.Options{Views: s.play(t), Site: site.Name}
		logs = append(logs, server.HubLog{Site: site, Borrow: func() (server.Options, func()) { return options, func() {} }})
	}
	hub := httptest.NewServer(web.Handler(web.About{}, server.NewHubHandler(server.HubOptions{Logs: func() []server.HubLog { return append([]server.HubLog{}, logs...) }})))
	t.Cleanup(hub.Close)

	p := browser.Open(t, hub.URL)
	p.Shows(".ops", "no room in the east", "SiteSilent Site/west")
	p.Look("hub-ops")
	p.Click("nav a", "Sites")
	p.Shows(".sitelist", "the link is down", "7 behind")
	p.Look("hub-sites")
	p.Click(".name", "west")
	p.Await(`$(".ops", "west / prod") && !$(".ops", "east / prod")`)
	p.Click(".ops .name", "start")
	p.Shows(".why .root", "SiteSilent")
	p.Shows(".story", "no room in the west")
	p.Shows(".inspector", "no room in the west")
	p.Click(".facts a", "meta")
	p.Shows(".story", "no room in the west")
	p.Click("a", "Open in the audit")
	p.Await(`$("[aria-label=Trail]", "west / prod") && !$("[aria-label=Trail]", "east")`)

	p.Go(serve(t, nil, "--server", hub.URL, "--site", "east"))
	p.Await(`$(".ops", "east / prod") && !$(".ops", "west / prod")`)
}
