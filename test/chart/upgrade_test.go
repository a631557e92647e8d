package chart

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// TestUpgradeFromThePreviousChart runs this release's program under both charts.
func TestUpgradeFromThePreviousChart(t *testing.T) {
	previous := os.Getenv("OPSLOG_PREVIOUS_CHART")
	if previous == "" {
		t.Skip("OPSLOG_PREVIOUS_CHART names no folder")
	}
	sandbox.Helm(t)
	r := newRelease(harness.Private(t, sandbox.Options{Definitions: true}))
	helm := func(args ...string) {
		t.Helper()
		if out, err := r.helm(args...).CombinedOutput(); err != nil {
			t.Fatalf("helm %v: %v\n%s", args, err, out)
		}
	}
	// A chart before this one may name no limits, which the quota demands.
	r.Kubectl("delete", "quota/compute", "limitrange/bounds")
	e := r.Sub(t)
	helm("install", "opslog", previous, "--set", "mode=standalone,site=eu")
	engine := r.start()
	e.Create(db)
	pods, certificate := e.PodUIDs(db), r.Kubectl("get", "secret", "opslog-tls", "-o", "jsonpath={.data}")

	helm("upgrade", "opslog", chartFolder(t), "--reuse-values", "--dry-run=server")
	helm("upgrade", "opslog", chartFolder(t), "--reset-then-reuse-values", "--set", "image.repository=opslog,image.tag=new")
	engine.stop()
	engine = r.start()
	if args := strings.Join(engine.container.Args, " "); engine.container.Image != "opslog:new" || !strings.Contains(args, "--site=eu") {
		t.Errorf("the engine is %s %s", engine.container.Image, args)
	}
	theOrderOfTheGrant(r)
	trueLogin(r, engine)
	if r.Kubectl("get", "secret", "opslog-tls", "-o", "jsonpath={.data}") != certificate {
		t.Error("the certificate was replaced")
	}
	if now := e.PodUIDs(db); !maps.Equal(now, pods) {
		t.Errorf("the pods were %v, and are %v", pods, now)
	}
	r.uninstall(engine, true)
}
