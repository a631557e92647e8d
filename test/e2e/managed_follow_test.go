package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/harness"
)

func TestFirstPodsWaitForTheirTools(t *testing.T) {
	m := newManagedDB(t, "")
	name := m.Namespace + "-tools"
	setCommand := func(command string) {
		m.KubectlWith(fmt.Sprintf(`{apiVersion: parameters.kubeblocks.io/v1alpha1, kind: ParametersDefinition, metadata: {name: %s},
  spec: {fileName: kv.conf, reloadAction: {shellTrigger: {toolsSetup: {mountPoint: /tools,
    toolConfigs: [{name: copy, image: "kvctl:0", command: [%s]}]}}}}}`, name+"-late", command), "apply", "-f", "-")
	}
	m.KubectlWith(strings.Replace(m.renderer, name, name+"-late", 1), "apply", "-f", "-")
	m.awaitWhy("ParametersDefinition " + name + "-late does not exist")
	setCommand(`fetch, "--password=marmalade"`)
	if all := m.awaitWhy("shows a credential"); strings.Contains(all, "marmalade") {
		t.Errorf("why shows it: %s", all)
	}
	equal(t, "the pods", len(m.Env.Pods(m.Database)), 0)
	setCommand("cp, /kvctl, /tools")
	m.AwaitRunning(m.Database)
	equal(t, "the tool", m.Env.Pods(m.Database)[0].Spec.InitContainers[0].Command, []string{"cp", "/kvctl", "/tools"})
}

func TestReconfiguringAfterAnEditByHand(t *testing.T) {
	c := newTunable(harness.Parallel(t))
	// The first edit makes the file what the op asks for, and the second takes it away from that.
	for _, value := range []string{"200", "300"} {
		c.Kubectl("patch", "configmap", "shop-db-config", "--type", "merge", "-p",
			`{"data": {"db.cnf": "[server]\nconnections=`+value+`\nbuffer=512\n"}}`)
		mark := c.Node.Mark()
		c.AwaitSucceed(c.set("after-"+value, `{key: connections, value: "200"}`), "2/2")
		c.mounts("db", "connections=200 buffer=512")
		equal(t, "pods replaced", len(c.replacedSince(mark)), 2)
		c.AwaitPhase(c.db, "Running")
	}
}

func TestManagedConfigsFollowTLSAndShards(t *testing.T) {
	c := tunable{harness.Parallel(t), harness.Database{Cluster: "shop", Component: "db"}}
	addon, err := os.ReadFile("testdata/tunable.yaml")
	c.Must(err)
	c.send("apply", strings.NewReplacer(
		"[vscale]", "[tls, shardingHScale]",
		"connections=100", `tls={{ index . "TLS" | default "false" }} shards={{ (index $.cluster.spec.shardings 0).shards }}`,
		"  runtime:", `  tls: {volumeName: tls, mountPath: /etc/tls, caFile: ca.pem, certFile: cert.pem, keyFile: key.pem}
  vars: [{name: TLS, valueFrom: {tlsVarRef: {enabled: Optional}}}]
  runtime:`,
	).Replace(string(addon)))
	c.send("apply", tunableCluster)
	c.AwaitPhase(c.db, "Running")
	awaitFiles := func(prefix, line string, want int) {
		t.Helper()
		c.Eventually(fmt.Sprintf("%d files with %s", want, line), func() error {
			var have int
			for _, name := range strings.Fields(c.Kubectl("get", "configmaps", "-o", "jsonpath={.items[*].metadata.name}")) {
				var files corev1.ConfigMap
				if strings.HasPrefix(name, prefix) && c.Get(name, &files) == nil && strings.Contains(files.Data["db.cnf"], line) {
					have++
				}
			}
			if have != want {
				return fmt.Errorf("there are %d", have)
			}
			return nil
		})
	}
	awaitFiles("shop-", "tls=false shards=2", 3)

	c.AwaitEnd(c.Request("more", "shop", "type: HorizontalScaling, horizontalScaling: [{componentName: s, shards: 3}]"))
	awaitFiles("shop-s-", "tls=false shards=3", 3)
	awaitFiles("shop-db-", "tls=false shards=2", 1)

	c.Kubectl("patch", "cluster", "shop", "--type", "json", "-p", `[{"op": "add", "path": "/spec/componentSpecs/0/tls", "value": true},
		{"op": "add", "path": "/spec/componentSpecs/0/issuer", "value": {"name": "KubeBlocks"}}]`)
	awaitFiles("shop-db-", "tls=true shards=3", 1)
	awaitFiles("shop-s-", "tls=false shards=3", 3)
}
