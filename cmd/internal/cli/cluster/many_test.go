package cluster

import (
	"fmt"
	"strings"
	"testing"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/opslog/opslog/test/sandbox"
)

// No engine runs here, so nothing is created. test/e2e runs rollouts.
func TestAVerbWithASelector(t *testing.T) {
	s := sandbox.StartT(t, sandbox.Options{Definitions: true, NoNode: true})
	w := newWorld(t, s, "many")
	for name, component := range map[string]string{
		"a": "{name: db, serviceVersion: '1', resources: {limits: {cpu: 1, memory: 1Gi}}}",
		"b": "{name: db, serviceVersion: '2', resources: {limits: {cpu: 2, memory: 2Gi}, requests: {cpu: 2}}}",
		"d": "{name: other}",
	} {
		manifest := fmt.Sprintf("---\n{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: %s, labels: {team: b, own: %[1]s}}, "+
			"spec: {terminationPolicy: Delete, componentSpecs: [%s]}}", name, strings.Replace(component, "{", "{replicas: 2, ", 1))
		if _, err := s.Apply(t.Context(), w.namespace, []byte(manifest)); err != nil {
			t.Fatal(err)
		}
		w.setStatus("cluster", name, "phase: Running, observedGeneration: 1")
	}

	const ab = `selector: {matchLabels: {team: b}, matchExpressions: [{key: own, operator: NotIn, values: [d]}]}`
	for line, want := range map[string]string{
		// What a Cluster keeps is not copied, so one template fits all.
		"vscale -l team=b,own!=d --components db --cpu 3 --canary 0 --batch 5 --batch-soak 90s --max-failures 2": `{` + ab + `,
			canary: 0, batch: 5, soak: 1m30s, maxFailures: 2, template: {annotations: {opslog.io/filled-in: '{"resources":{"db":{}}}'},
			spec: {type: VerticalScaling, verticalScaling: [{componentName: db, requests: {cpu: '3'}, limits: {cpu: '3'}}]}}}`,
		"stop -l team=b,own!=d -A --force --soak 1m": `{` + ab + `, allNamespaces: true, canary: 1, batch: 1,
			template: {annotations: {opslog.io/soak: 1m}, spec: {type: Stop, stop: [], force: true}}}`,
		"restart -l own,own!=b --batch-soak 0": `{canary: 1, batch: 1, soak: 0s, requests: [
			{namespace: many, clusterName: a, spec: {type: Restart, restart: [{componentName: db}]}},
			{namespace: many, clusterName: d, spec: {type: Restart, restart: [{componentName: other}]}}]}`,
		"upgrade -l team=b,own!=d --components db --service-version 1": `{canary: 1, batch: 1, requests: [
			{namespace: many, clusterName: b, spec: {type: Upgrade, upgrade: {components: [{componentName: db, serviceVersion: '1'}]}}}]}`,
	} {
		var got, wanted struct{ Spec any }
		if err := utilyaml.Unmarshal([]byte(w.must(line+" --dry-run").stdout), &got); err != nil {
			t.Fatal(err)
		}
		if err := utilyaml.Unmarshal([]byte("spec: "+strings.Join(strings.Fields(want), " ")), &wanted); err != nil {
			t.Fatal(err)
		}
		if fmt.Sprint(got) != fmt.Sprint(wanted) {
			t.Errorf("%s:\n got %v\nwant %v", line, got, wanted)
		}
	}
	wantText(t, w.must("stop -l team --batch 2 --dry-run").stderr, "Stop of 4 Clusters", "canary many/a\n batch 1 many/b, many/c\n batch 2 many/d")
	wantText(t, w.must("vscale -l own,own!=d --components db --cpu 2 --dry-run").stderr, "canary many/a\n left out many/b")
	wantText(t, w.must("scale-in -l team=a --components db --replicas 1 --dry-run").stderr, deletesClaims, "data-c-db-3")

	w.kubectl("patch", "cluster", "a", "--type", "json", "-p", `[{"op": "add", "path": "/spec/componentSpecs/0/stop", "value": true}]`)
	w.setStatus("cluster", "a", "phase: Stopped, observedGeneration: 2")
	wantText(t, w.must("stop -l own,own!=d --dry-run").stderr, "canary many/b\n left out many/a")
	wantText(t, w.must("start -l own,own!=d --dry-run").stderr, "canary many/a\n left out many/b")
	w.kubectl("patch", "cluster", "a", "--type", "json", "-p", `[{"op": "remove", "path": "/spec/componentSpecs/0/stop"}]`)
	w.setStatus("cluster", "a", "phase: Running, observedGeneration: 3")

	w.setStatus("cluster", "b", "phase: Updating")
	for line, want := range map[string]string{
		"stop --selector=":                 "-l is empty",
		"stop -l team=b a":                 "not both",
		"stop a --batch 2":                 "--batch needs -l",
		"stop a -A":                        "--all-namespaces needs -l",
		"stop -l n>1":                      "cannot select by",
		"stop -l team=b,team=a":            "no Cluster matches",
		"stop -l team --batch 0":           "at least 1",
		"stop -l team --max-failures -1":   "negative",
		"stop -l team --name Bad":          "cannot name a rollout",
		"stop -l team --edit":              "opslog plan -f",
		"stop -l team --sender-key k":      "needs --site",
		"stop -l team --site a,,b":         "empty name",
		"stop -l team --site a,a":          "twice",
		"stop a --site a,b":                "only with -l",
		"promote -l team --candidate x":    "a pod of one Cluster",
		"vscale -l team --cpu 1":           "--components is required",
		"restart -l team --components db":  "1 of 4 Clusters, so nothing was created; narrow -l to leave those out:\n  many/d: ",
		"vscale -l team=a --components db": "needs --cpu or --memory",

		"scale-in -l team --components db --offline-instances c-db-0": "names objects of one Cluster",
		"upgrade -l own=b --components db --service-version 2":        "not yet settled (Updating)",
	} {
		wantError(t, w.run(line+" --auto-approve"), 2, want)
	}
	wantError(t, w.run("stop -l team --auto-approve"), 1, "only opslog runs a rollout")
	if made := w.kubectl("get", "opsrollouts,opsrequests", "-o", "name"); made != "" {
		t.Errorf("these were created: %s", made)
	}
}
