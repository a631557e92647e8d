package web_test

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/cmd/internal/server/web"
	"github.com/opslog/opslog/test/browser"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

func TestAnOpsRolloutHasItsPage(t *testing.T) {
	t.Parallel()
	e := model.NewEngine(model.New(model.Options{Webhook: true}))
	must(t, e.World.Apply("kubectl", standard.Definitions))
	for _, name := range []string{"archive", "billing", "orders"} {
		cluster, err := standard.Cluster(name, standard.Changes{})
		must(t, err)
		must(t, e.World.Put("kubectl", cluster))
	}
	must(t, e.Run(time.Hour))
	e.World.SetFault(model.Fault{Kind: model.ImagePull, Name: "billing-db-2"})
	must(t, e.World.Apply("alice", []byte(`
apiVersion: opslog.io/v1
kind: OpsRollout
metadata: {name: patch}
spec: {selector: {}, soak: 1m, template: {spec: {type: Restart, restart: [{componentName: db}], timeoutSeconds: 120}}}`)))
	must(t, e.Run(10*time.Minute))
	site := httptest.NewServer(web.Handler(web.About{}, server.NewHandler(server.Options{Views: e.Views, Now: e.World.Now})))
	t.Cleanup(site.Close)

	p := browser.Open(t, site.URL)
	p.Shows(needsPerson, "OpsRollout in default", "default/billing failed")
	p.Click("nav a", "Rollouts")
	p.Shows("tr[data-key]", "patch", "Stopped 2/3", "1 failed", "by alice")
	p.Look("rollouts")
	p.Click(".name", "patch")
	p.Shows(".why.alarm", "OpsRolloutStopped", "opslog rollout resume -n default patch")
	p.Shows(".targets", "archive", "canary", "Succeed", "its op ended Aborted", "Pending")
	p.Shows(".story", "fixed 3 targets", "default/archive: updated")
	p.Look("rollout")
	p.Click(".targets a.plain", "billing-patch")
	p.Shows(".facts", "made by the OpsRollout default/patch")
	p.Click(".facts a", "default/patch")
	p.Shows(".targets", "orders")
}
