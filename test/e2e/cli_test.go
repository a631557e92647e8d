package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
)

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

func TestKubectlPlugin(t *testing.T) {
	e, db := harness.Parallel(t), harness.MySQL
	e.Create(db)
	kubectl := func(program, line string) harness.Result {
		plugins := t.TempDir()
		e.Must(os.Symlink(program, filepath.Join(plugins, "kubectl-opslog")))
		return e.Run([]string{"PATH=" + plugins}, e.Sandbox.Kubectl, strings.Fields("opslog "+line)...)
	}
	thin := harness.Built(t, "kubectl-opslog")
	plugin := func(line string) string {
		t.Helper()
		r := kubectl(thin, line+" -n "+e.Namespace)
		if r.Status != 0 {
			t.Fatalf("kubectl opslog %s: %+v", line, r)
		}
		return r.Stdout
	}

	before := e.PodUIDs(db)[db.Pod(0)]
	plugin("cluster restart orders --name by-plugin --auto-approve --wait")
	if after := e.PodUIDs(db)[db.Pod(0)]; after == "" || after == before {
		t.Errorf("the pod was not replaced: its UID went from %q to %q", before, after)
	}
	e.AwaitRunning(db)
	mentions(t, plugin("cluster list"), "orders", "Running")
	mentions(t, plugin("cluster list-instances orders"), db.Pod(0), "primary", "simulated-")
	mentions(t, plugin("cluster list-ops orders --status all"), "by-plugin", "Succeed", "1/1")
	mentions(t, plugin("cluster describe-ops by-plugin"), "Succeed", db.Pod(0))
	mentions(t, plugin("timeline by-plugin"), db.Pod(0))
	bundle := filepath.Join(t.TempDir(), "op.bundle")
	plugin("export by-plugin --to " + bundle)
	mentions(t, plugin("verify --from "+bundle), "Verified a bundle")
	mentions(t, plugin("timeline by-plugin --from "+bundle), db.Pod(0))
	mentions(t, plugin("verify"), "Verified log")
	refused(t, kubectl(thin, "backup --to -"), "not in the kubectl plugin")

	// opslog itself, under the plugin's name, has every verb.
	mentions(t, kubectl(harness.Binary(t), "cluster list -n "+e.Namespace).Stdout, "orders")
	mentions(t, kubectl(harness.Binary(t), "backup --help").Stdout, "kubectl opslog backup --to FILE")
}

func TestBadInputChangesNothing(t *testing.T) {
	e, db := harness.Parallel(t), harness.MySQL
	e.Create(db)
	generation, pods := e.Cluster(db).Generation, e.PodUIDs(db)

	for line, culprit := range map[string]string{
		"cluster vscale nosuch --components mysql --cpu 1 --auto-approve":    "nosuch",
		"cluster vscale orders --components nosuch --cpu 1 --auto-approve":   "nosuch",
		"cluster vscale orders --components mysql --cpu lots --auto-approve": "lots",
		"timeline nosuch": "nosuch",
	} {
		refused(t, e.TryOpslog(strings.Fields(line+" -n "+e.Namespace)...), culprit)
	}
	equal(t, "ops created", e.Kubectl("get", "opsrequests", "-o", "name"), "")

	// These pass the API server, so it is the engine that must refuse them.
	for _, c := range []struct{ name, cluster, scaling, culprit string }{
		{"above-limit", "orders", "{componentName: mysql, requests: {cpu: 2}, limits: {cpu: 1}}", "limit"},
		{"no-component", "orders", "{componentName: nosuch, requests: {cpu: 1}, limits: {cpu: 1}}", "nosuch"},
		{"no-cluster", "nosuch", "{componentName: mysql, requests: {cpu: 1}, limits: {cpu: 1}}", "nosuch"},
	} {
		e.KubectlWith("apiVersion: operations.kubeblocks.io/v1alpha1\nkind: OpsRequest\nmetadata: {name: "+c.name+"}\n"+
			"spec: {type: VerticalScaling, clusterName: "+c.cluster+", verticalScaling: ["+c.scaling+"]}", "create", "-f", "-")
		var messages string
		for _, condition := range e.AwaitOp(c.name, "Failed").Status.Conditions {
			messages += strings.ReplaceAll(condition.Message, c.name, "") + "\n"
		}
		mentions(t, messages, c.culprit)
	}
	equal(t, "the Cluster's generation", e.Cluster(db).Generation, generation)
	equal(t, "pods", e.PodUIDs(db), pods)
}
