package e2e

import (
	"fmt"
	"maps"
	"strings"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

// stockCluster has a var of each sort, and the ConfigMap in which KubeBlocks keeps them. That is behind on the roles.
const stockCluster = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: stock}
spec:
  roles: [{name: leader, updatePriority: 2}, {name: follower, updatePriority: 1}]
  runtime: {containers: [{name: db, image: "db:1"}]}
  lifecycleActions: {roleProbe: {exec: {command: [role]}}, switchover: {exec: {command: [switchover]}}}
  vars:
    - {name: GREETING, value: "$(CLUSTER) has $(REPLICAS)"}
    - {name: PRICE, value: "$$5"}
    - {name: CLUSTER, valueFrom: {clusterVarRef: {clusterName: Required}}}
    - {name: REPLICAS, valueFrom: {componentVarRef: {compDef: stock, replicas: Required}}}
    - {name: LEADER, valueFrom: {componentVarRef: {podFQDNsForRole: {role: leader, option: Optional}}}}
    - {name: VOTERS, valueFrom: {componentVarRef: {podNamesForRole: {role: "leader,follower"}}}}
    - {name: SHOUTED, expression: "{{ upper .CLUSTER }}"}
    - {name: TLS, valueFrom: {tlsVarRef: {enabled: Optional}}}
    - {name: URL, value: "tls=$(TLS)"}
    - {name: ABSENT, valueFrom: {serviceVarRef: {name: none, optional: true, host: Optional}}}
    - {name: PASSWORD, valueFrom: {serviceRefVarRef: {name: other, optional: true, password: Optional}}}
    - {name: LOGIN, value: "root:$(PASSWORD)"}
---
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: shop}
spec: {terminationPolicy: Delete, componentSpecs: [{name: db, componentDef: stock, replicas: 2}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shop-db-env}
data: {LEADER: stale, SHOUTED: SHOP, TLS: "false", URL: tls=false, PASSWORD: hunter2, LOGIN: "root:hunter2", KB_AGENT_TASK: other}
`

const stockPod = `
apiVersion: v1
kind: Pod
metadata:
  name: %s
  labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: shop, app.kubernetes.io/component: stock,
    apps.kubeblocks.io/component-name: db}
spec:
  containers:
    - {name: mesh, image: "mesh:1", resources: {limits: {cpu: 1, memory: 1Gi}}}
    - {name: db, image: "db:1", resources: {limits: {cpu: 100m, memory: 1Gi}}}
`

var shop = harness.Database{Cluster: "shop", Component: "db"}

func labelLeader(e *harness.Env, leader string) {
	for _, pod := range shop.Pods(2) {
		role := "follower"
		if pod == leader {
			role = "leader"
		}
		e.Kubectl("label", "--overwrite", "pod", pod, apis.LabelRole+"="+role)
	}
}

// withStockPods runs ops on pods such as KubeBlocks makes, with a proxy before the database.
func withStockPods(e *harness.Env) {
	e.Put(stockCluster)
	for _, pod := range shop.Pods(2) {
		e.Put(fmt.Sprintf(stockPod, pod))
		e.Kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod", pod)
	}
	labelLeader(e, shop.Pod(0))
	e.SetStatus(stock, record.KindCluster, "shop", "{phase: Running, observedGeneration: 1, components: {db: {phase: Running}}}")
	e.Settle()

	mark := e.Node.Mark()
	e.Request("over", "shop", "type: Switchover, switchover: [{componentName: db, instanceName: shop-db-0, candidateName: shop-db-1}]")
	e.Eventually("the action to be called", func() error {
		if len(e.Journal(mark).Kind(node.ActionDone)) == 0 {
			return fmt.Errorf("the op's status is %+v", e.Op("over").Status)
		}
		return nil
	})
	sent := maps.Clone(e.Journal(mark).Kind(node.ActionCalled)[0].Parameters)
	leader := sent["KB_SWITCHOVER_CURRENT_FQDN"]
	maps.DeleteFunc(sent, func(name, _ string) bool { return strings.HasPrefix(name, "KB_SWITCHOVER_") })
	equal(e.T, "vars", sent, map[string]string{
		"GREETING": "shop has 2", "PRICE": "$$5", "CLUSTER": "shop", "REPLICAS": "2", "LEADER": leader, "VOTERS": "shop-db-0,shop-db-1",
		"SHOUTED": "SHOP", "TLS": "false", "URL": "tls=false",
	})
	labelLeader(e, shop.Pod(1))
	e.AwaitSucceed("over", "1/1")

	e.T.Log("only the proxy has the resources that are asked for")
	e.Request("grow", "shop", "type: VerticalScaling, verticalScaling: [{componentName: db, limits: {cpu: 1, memory: 1Gi}}]")
	e.Kubectl("wait", "--for=jsonpath={.metadata.generation}=2", "--timeout=2m", "cluster", "shop")
	e.SetStatus(stock, record.KindCluster, "shop", "{observedGeneration: 2}")
	e.Settle()
	equal(e.T, "progress", e.Op("grow").Status.Progress, "0/2")
	for _, pod := range shop.Pods(2) {
		e.Kubectl("patch", "pod", pod, "--subresource=resize", "-p",
			`{"spec": {"containers": [{"name": "db", "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "1"}}}]}}`)
	}
	e.AwaitSucceed("grow", "2/2")
}
