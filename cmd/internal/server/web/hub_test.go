package web_test

import (
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/cmd/internal/server/web"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/browser"
)

// serveHub serves the site east, and the site west, which has been silent for an hour.
func serveHub(t *testing.T, fill func(s *stream, site string)) *httptest.Server {
	var logs []server.HubLog
	for _, site := range []explain.Site{
		{Name: "east", State: explain.SiteConnected, Summary: "connected", LastContact: time.Now()},
		{Name: "west", State: explain.SiteSilent, Summary: "the link is down", LastContact: time.Now().Add(-time.Hour), Lag: 7},
	} {
		s := newStream()
		s.now = time.Now().Add(-2 * time.Hour).UTC()
		fill(s, site.Name)
		options := server.Options{Views: s.play(t), Site: site.Name}
		logs = append(logs, server.HubLog{Site: site, Borrow: func() (server.Options, func()) { return options, func() {} }})
	}
	api := server.NewHubHandler(server.HubOptions{Logs: func() []server.HubLog { return slices.Clone(logs) }})
	hub := httptest.NewServer(web.Handler(web.About{}, api))
	t.Cleanup(hub.Close)
	return hub
}

func TestASilentSiteIsNotLive(t *testing.T) {
	t.Parallel()
	hub := serveHub(t, func(s *stream, site string) { s.healthy("db-" + site) })
	p := browser.Open(t, hub.URL)
	p.Shows(".alerts", "Site west is silent", "as it was 1h00m ago")
	p.Shows(".empty", "Nothing is known to wait")
	p.Await(`!$(".live") && !$(".empty .done")`)
	p.Click("nav a", "Clusters")
	lists(p, "^db-west db-east$")
	p.Await(`$("tr", "db-east").querySelector(".done") && !$("tr", "db-west").querySelector(".done")`)

	t.Log("an address without a site gains it")
	p.Go(hub.URL + "/#/cluster/prod/db-west")
	p.Shows(".why h2", "Nothing is known to wait")
	p.Await(`location.hash.endsWith("site=west") && $("main.doubtful")`)
	p.Go(hub.URL + "/#/cluster/prod/db-east")
	p.Shows(".why.done h2", "Nothing waits")
	p.Await(`$(".live") && !$(".alerts .notice")`)
}

func TestAHubOpensOnClustersToo(t *testing.T) {
	t.Parallel()
	p := browser.Open(t, serveHub(t, func(s *stream, site string) {
		s.down("meta", "no room in the "+site)
		s.down("orders", "no room in the "+site)
	}).URL)
	p.Shows(needsPerson, "Cluster in east / prod", "no room in the east", "Last known: Unschedulable")
	p.Await(`$($1).textContent.split("the link is down").length === 2`, needsPerson)
	p.Look("hub-troubles")
	p.Click("[name=cluster]", "")
	p.Type("East/prod/Meta" + browser.Enter)
	lists(p, "^meta east west$")
	p.Click(".ops .name", "meta")
	p.Shows(".why", "no room in the east", "opslog report -n prod cluster/meta --site east")

	t.Log("a load that ends before the page hears of a new address leaves that alone")
	p.Run(`history.pushState(null, "", "#/cluster/prod/meta?site=west"), performance.clearResourceTimings()`)
	p.Await(`performance.getEntriesByType("resource").filter((r) => r.name.includes("/why?")).length >= 2`)
	p.Run(`dispatchEvent(new Event("hashchange"))`)

	t.Log("waits for different objects are each told in full")
	p.Shows(".why strong", "Site/west: SiteSilent", "Pod/meta-db-0: Unschedulable", "Component/meta-db: Down")
}

// Both sites have an op of one name, so only the site tells their records apart.
func TestHub(t *testing.T) {
	t.Parallel()
	hub := serveHub(t, func(s *stream, site string) { s.stuck("meta", "start", "no room in the "+site) })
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
