package scenarios

import (
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/opslog/opslog/apis"
)

// everyInput sets each field that goes into a pod's revision.
const everyInput = `
spec: {runtimeClassName: gvisor}
component:
  replicas: 1
  disableExporter: true
  serviceAccountName: database
  annotations: {kubeblocks.io/restart: "2026-01-01T00:00:00Z"}
  env: [{name: PASSWORD, value: secret}, {name: TOKEN, valueFrom: {secretKeyRef: {name: s, key: k}}}]
  volumes: [{name: scratch, emptyDir: {}}]
  schedulingPolicy:
    nodeSelector: {disk: ssd}
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
definition:
  exporter: {containerName: exporter}
  runtime:
    securityContext: {fsGroup: 999}
    initContainers: [{name: init, image: "init:1", command: [prepare]}]
    containers:
      - name: db
        image: db:1.0.0
        ports: [{name: db, containerPort: 5000}]
        readinessProbe: {tcpSocket: {port: db}, periodSeconds: 5}
        resources: {limits: {memory: 0.5Gi}}
        volumeMounts: [{name: data, mountPath: /data}]
      - {name: exporter, image: "exporter:1"}
`

// A pod whose hashes differ from its spec's is replaced, so a release that
// changed them would roll every database. If this fails, change the code and
// not the values. A new release of k8s.io/api can make it fail too.
func TestPodHashesNeverChange(t *testing.T) {
	for name, c := range map[string]struct{ given, revision, resources string }{
		"standard":    {"component: {replicas: 1}", "0fd0a7f525cb6351", "ac3a789f10c25049"},
		"every input": {everyInput, "f2010be3c3862fe4", "ac3a789f10c25049"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &scenario{t: t}
			s.begin(&datadriven.TestData{Input: c.given})
			pod := s.world.Get(s.ref("Pod/c-db-0"))
			if pod == nil {
				t.Fatalf("no pod: %s", s.clusterStatus(""))
			}
			revision, resources := pod.Labels[apis.LabelRevision], pod.Annotations["opslog.io/resources"]
			if revision != c.revision || resources != c.resources {
				t.Errorf("revision %s and resources %s, want %s and %s", revision, resources, c.revision, c.resources)
			}
		})
	}
}
