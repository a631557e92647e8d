package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

const refusedDefinition = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: odd}
spec:
  serviceVersion: 1.0.0
  serviceKnid: kv
  hostNetwork: {containerPorts: [{container: kv, ports: [client]}]}
  runtime:
    hostNetwork: true
    containers: [{name: kv, image: kv.invalid/kv:1}]
  lifecycleActions:
    memberJoin: {exec: {command: ["true"]}, targetPodSelector: Ordinal, matchingKey: "0"}
`

const refusedCluster = `
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata:
  name: shop
  annotations: {kubeblocks.io/host-network: kv}
spec:
  terminationPolicy: Delete
  backup: {enabled: true}
  componentSpecs: [{name: kv, componentDef: odd, replicas: 1, flatInstanceOrdinal: true}]
`

func TestARefusalNamesEveryFieldEverywhere(t *testing.T) {
	t.Parallel()
	e, db := harness.Private(t, sandbox.Options{Definitions: true, Audit: true}), harness.Database{Cluster: "shop", Component: "kv"}
	e.StartEngineIn("standalone")
	_, err := e.Apply(t.Context(), "", []byte(refusedDefinition))
	e.Must(err)
	e.Put(refusedCluster)

	ofDefinition := []string{"runtime.hostNetwork", "lifecycleActions.memberJoin.targetPodSelector: Ordinal"}
	all := append([]string{"spec.backup", "kubeblocks.io/host-network", "flatInstanceOrdinal"}, ofDefinition...)
	await := func(what string, read func() string, parts ...string) {
		t.Helper()
		e.Eventually(what, func() error {
			text := strings.Join(strings.Fields(read()), " ")
			for _, part := range parts {
				if !strings.Contains(text, part) {
					return fmt.Errorf("%q is not in: %s", part, text)
				}
			}
			return nil
		})
	}
	status := func() string { return e.Kubectl("get", "componentdefinition", "odd", "-o", "jsonpath={.status}") }
	await("the definition's status", status, append(ofDefinition, `"phase":"Unavailable"`, `"observedGeneration":1`)...)
	await("why", func() string { return e.TryOpslog("why", "cluster/shop").Output() }, all...)
	await("doctor", func() string { return e.Run(nil, harness.Binary(t), "doctor", "--mode", "standalone").Output() }, all...)
	equal(t, "pods", len(e.Pods(db)), 0)
	e.Kubectl("wait", "--for", "jsonpath={.status.phase}=Available", "clusterdefinition,componentversion", "--all")

	e.Kubectl("patch", "componentdefinition", "odd", "--type", "merge", "-p",
		`{"spec": {"lifecycleActions": null, "runtime": {"hostNetwork": null}}}`)
	await("the mended definition", status, `"phase":"Available"`, `"observedGeneration":2`, "have no effect: spec.serviceKnid")

	// A status that is right is not written again, by this engine or the next.
	e.Settle()
	version := func() string { return e.Kubectl("get", "componentdefinitions", "-o", "jsonpath={..resourceVersion}") }
	before := version()
	e.StopEngine()
	e.StartEngineIn("standalone")
	e.Settle()
	equal(t, "the definitions' versions", version(), before)
	if own, all := e.Replay("-n", e.Namespace), e.Replay("-A"); all <= own {
		t.Errorf("replayed %d decisions in all, and %d of the Cluster: none is about the definitions", all, own)
	}
	if list := e.Opslog("why", "-A"); strings.Contains(list, "Definitions/") {
		t.Errorf("the definitions pass for a Cluster:\n%s", list)
	}
}
