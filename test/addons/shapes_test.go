package addons

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
)

const shapedDefinition = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: %s}
spec:
  serviceVersion: 1.0.0
  disableDefaultHeadlessService: %t
  labels: {tier: data}
  annotations: {team.headless.its: storage}
  exporter: {containerName: exporter, scrapePort: metrics}
  services:
  - {name: client, serviceName: client, spec: {ports: [{name: db, port: 5000}]}}
  - {name: headless, serviceName: headless, spec: {clusterIP: None, ports: [{name: other, port: 1}]}}
  runtime:
    containers:
    - {name: db, image: "db:1", ports: [{name: main, containerPort: 5000}]}
    - {name: proxy, image: "proxy:1", ports: [{name: main, containerPort: 5001}]}
    - {name: exporter, image: "exporter:1", ports: [{name: metrics, containerPort: 9100}]}
`

const shapedCluster = `
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: c, annotations: {%s}}
spec: {terminationPolicy: Delete, %s}`

func service(e *harness.Env, name string) (s corev1.Service) {
	e.T.Helper()
	e.Must(e.Get(name, &s))
	return s
}

func TestServicesAreShapedAsKubeBlocksShapesThem(t *testing.T) {
	e, db := harness.Parallel(t), harness.Database{Cluster: "c", Component: "db"}
	e.Put(fmt.Sprintf(shapedDefinition, "shaped", false))
	e.Put(fmt.Sprintf(shapedCluster, "", "componentSpecs: [{name: db, componentDef: shaped, replicas: 1, disableExporter: false}]"))
	e.AwaitRunning(db)
	headless := func() (ports []string, annotations map[string]string) {
		s := service(e, "c-db-headless")
		for _, port := range s.Spec.Ports {
			ports = append(ports, fmt.Sprint(port.Name, ":", port.Port))
		}
		return ports, s.Annotations
	}
	ports, annotations := headless()
	want(t, "ports", ports, []string{"main:5000", "tcp-5001:5001", "metrics:9100"})
	for key, value := range map[string]string{"scrape": "true", "port": "9100", "path": "/metrics", "scheme": "http"} {
		want(t, key, annotations["monitor.kubeblocks.io/"+key], value)
	}
	want(t, "the definition's annotation", annotations["team"], "storage")
	want(t, "the definition's label", service(e, "c-db-client").Labels["tier"], "data")

	e.Kubectl("patch", "cluster", "c", "-n", e.Namespace, "--type", "merge", "-p", `{"spec": {"componentSpecs": [{"name": "db",
		"componentDef": "shaped", "replicas": 1, "disableExporter": true, "services": [{"name": "client", "serviceType": "LoadBalancer"}]}]}}`)
	e.AwaitRunning(db)
	ports, annotations = headless()
	want(t, "ports without the exporter", ports, []string{"main:5000", "tcp-5001:5001"})
	want(t, "scrape without the exporter", annotations["monitor.kubeblocks.io/scrape"], "")
	want(t, "the traffic policy", service(e, "c-db-client").Spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyLocal)
}

func TestAChartMayLeaveAFieldEmpty(t *testing.T) {
	e := harness.Parallel(t)
	definition := strings.Replace(fmt.Sprintf(shapedDefinition, "empty", false), "serviceName: client", "serviceName: null", 1)
	e.KubectlWith(definition+"  logConfigs:\n  roles:\n  lifecycleActions: {roleProbe: null}\n", "apply", "--server-side", "-f", "-")
	e.Put(fmt.Sprintf(shapedCluster, "", "componentSpecs: [{name: db, componentDef: empty, replicas: 1}]"))
	e.AwaitRunning(harness.Database{Cluster: "c", Component: "db"})
	service(e, "c-db")
}

func TestADefinitionCanDoWithoutTheHeadlessService(t *testing.T) {
	e := harness.Parallel(t)
	e.Put(fmt.Sprintf(shapedDefinition, "nameless", true))
	e.Put(fmt.Sprintf(shapedCluster, "", "componentSpecs: [{name: db, componentDef: nameless, replicas: 1}]"))
	e.AwaitRunning(harness.Database{Cluster: "c", Component: "db"})
	service(e, "c-db-client")
	if err := e.Get("c-db-headless", &corev1.Service{}); !apierrors.IsNotFound(err) {
		t.Errorf("looking for the headless Service: %v", err)
	}
}

func TestThePodsOfAShardKeepApart(t *testing.T) {
	e := harness.Parallel(t)
	e.Put(fmt.Sprintf(shapedDefinition, "sharded", false))
	const sharding = "{name: %s, shards: 2, template: {name: db, componentDef: sharded, replicas: 1, %s}}"
	const byZone = `schedulingPolicy: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
  {topologyKey: zone, labelSelector: {matchLabels: {apps.kubeblocks.io/component-name: ""}}}]}}}`
	e.Put(fmt.Sprintf(shapedCluster, apis.AnnotationShardAntiAffinity+`: "asked,own"`, fmt.Sprintf("shardings: [%s, %s, %s]",
		fmt.Sprintf(sharding, "asked", ""), fmt.Sprintf(sharding, "own", byZone), fmt.Sprintf(sharding, "free", ""))))
	db := harness.Database{Cluster: "c"}
	e.AwaitPhase(db, "Running")
	pods, err := e.Sandbox.Pods(t.Context(), e.Namespace, db.Cluster)
	e.Must(err)
	want(t, "pods", len(pods), 6)
	for _, pod := range pods {
		var apart []string
		if affinity := pod.Spec.Affinity; affinity != nil {
			for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
				apart = append(apart, term.TopologyKey, term.LabelSelector.MatchLabels[apis.LabelComponent])
			}
		}
		shard := pod.Labels[apis.LabelComponent]
		bySharding := map[string][]string{"asked": {corev1.LabelHostname, shard}, "own": {"zone", shard}}
		want(t, pod.Name, apart, bySharding[pod.Labels[apis.LabelSharding]])
	}
}
