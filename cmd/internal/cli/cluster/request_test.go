package cluster

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/opslog/opslog/test/sandbox"
)

func testRequests(t *testing.T, w world) {
	for i, c := range []struct{ line, field, want string }{
		{"vscale c --components db --cpu 0.2 --memory 0.6Gi", "verticalScaling",
			"[{componentName: db, requests: {cpu: '0.2', memory: 0.6Gi}, limits: {cpu: '0.2', memory: 0.6Gi}}]"},
		{"vscale c --components db --cpu 1", "verticalScaling",
			"[{componentName: db, requests: {cpu: '1', memory: 0.6Gi}, limits: {cpu: '1', memory: 1Gi}}]"},
		{"vscale c --components db --instance-tpl big --cpu 2", "verticalScaling",
			"[{componentName: db, instances: [{name: big, requests: {cpu: '2'}, limits: {cpu: '2', memory: 4Gi}}]}]"},
		{"scale-out c --components db,shard --replicas 2", "horizontalScaling",
			"[{componentName: db, scaleOut: {replicaChanges: 2}}, {componentName: shard, scaleOut: {replicaChanges: 2}}]"},
		{"scale-out c --components db --online-instances c-db-1", "horizontalScaling",
			"[{componentName: db, scaleOut: {offlineInstancesToOnline: [c-db-1]}}]"},
		{"scale-in c --components db,kept --offline-instances c-kept-0,c-db-2", "horizontalScaling",
			"[{componentName: db, scaleIn: {onlineInstancesToOffline: [c-db-2]}}, {componentName: kept, scaleIn: {onlineInstancesToOffline: [c-kept-0]}}]"},
		{"stop c", "stop", "[]"},
		{"start c --components db", "start", "[{componentName: db}]"},
		{"restart c", "restart", "[{componentName: db}, {componentName: kept}, {componentName: shard}]"},
		{"volume-expand c --components db -t data --storage 30Gi", "volumeExpansion",
			"[{componentName: db, volumeClaimTemplates: [{name: data, storage: 30Gi}]}]"},
		{"upgrade c --components db --service-version 8.0.12", "upgrade", "{components: [{componentName: db, serviceVersion: 8.0.12}]}"},
		{"promote c --candidate c-db-2", "switchover", "[{componentObjectName: c-db, instanceName: c-db-0, candidateName: c-db-2}]"},
		{"volume-expand c --components db -t scratch --storage 1Gi", "volumeExpansion", "[{componentName: db, volumeClaimTemplates: [{name: scratch, storage: 1Gi}]}]"},
		{"expose c --components shard --type internet --enable=false", "expose", "[{componentName: shard, switch: Disable, services: [{name: internet, serviceType: LoadBalancer}]}]"},
		{"expose c --components db --type internet --enable true --role-selector primary", "expose",
			"[{componentName: db, switch: Enable, services: [{name: internet, serviceType: LoadBalancer, roleSelector: primary}]}]"},
		{"expose c --components db --enable=false --type intranet --sub-type NodePort", "expose",
			"[{componentName: db, switch: Disable, services: [{name: intranet, serviceType: NodePort}]}]"},
	} {
		name := fmt.Sprint("op-", i)
		w.must(c.line + " --auto-approve --name " + name)
		var want any
		if err := utilyaml.Unmarshal([]byte(c.want), &want); err != nil {
			t.Fatal(err)
		}
		if got := w.specs()[name][c.field]; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s:\n got %v\nwant %v", c.line, got, want)
		}
		described := w.must("describe-ops " + name).stdout
		w.kubectl("delete", "ops", name) // The next would be queued behind it.
		for line := range strings.Lines(described) {
			if rebuilt, ok := strings.CutPrefix(line, "  opslog cluster "); ok {
				w.must(rebuilt + " --dry-run=server")
			}
		}
	}

	wantText(t, w.must("start c --force --ttlSecondsAfterSucceed 60 -o yaml").stdout,
		"name: c-start-", "force: true", "ttlSecondsAfterSucceed: 60", "app.kubernetes.io/instance: c", "type: Start")
}

// No engine runs, so all that is submitted stays queued.
func testQueued(t *testing.T, w world) {
	for i, c := range []struct{ line, want string }{
		{"vscale c --components db --memory 4Gi", "limits:map[cpu:200m memory:4Gi]"},
		{"vscale c --components db --cpu 2", "limits:map[cpu:2 memory:4Gi]"},
		{"vscale c --components db --cpu 3 --force", "limits:map[cpu:3 memory:1Gi]"},
		{"vscale c --components db --instance-tpl big --cpu 2", "limits:map[cpu:2 memory:4Gi]"},
		{"vscale c --components db --instance-tpl big --memory 8Gi", "limits:map[cpu:2 memory:8Gi]"},
		{"vscale c --components kept --memory 1Gi", "limits:map[ephemeral-storage:1Gi memory:1Gi]"},
		{"promote c --candidate c-db-2", "instanceName:c-db-0"},
		{"promote c --candidate c-db-0", "instanceName:c-db-2"},
		{"upgrade c --components db --service-version 8.0.12", "8.0.12"},
		{"upgrade c --components db --service-version 7.0.22", "7.0.22"},
		{"scale-in c --components db --offline-instances c-db-2", "c-db-2"},
		{"scale-out c --components db --online-instances c-db-2", "c-db-2"},
	} {
		name := fmt.Sprint("op-", i)
		w.must(c.line + " --auto-approve --name " + name)
		wantText(t, fmt.Sprint(w.specs()[name]), c.want)
	}
}

func testIntranet(t *testing.T, w world) {
	const expose = "expose c --components kept --enable=true --type intranet --dry-run"
	const nodePort = expose + " --sub-type NodePort"
	node := func(name, provider, address string) {
		t.Helper()
		manifest := fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {providerID: %q}}", name, provider)
		if _, err := w.sandbox.Apply(t.Context(), "", []byte("---\n"+manifest)); err != nil {
			t.Fatal(err)
		}
		w.setStatus("node", name, "addresses: [{type: InternalIP, address: "+address+"}]")
	}
	defer w.kubectl("delete", "nodes", "--all")

	wantError(t, w.run(expose), 2, "might be public")
	wantError(t, w.run(nodePort), 2, "none can be listed")
	wantError(t, w.run(expose+" --annotation internal"), 2, "not KEY=VALUE")
	wantText(t, w.must(expose+" --annotation lb.example/internal=yes,really").stdout, "lb.example/internal: yes,really")

	node("a", "gce://a", "10.0.0.1")
	wantText(t, w.must(expose).stdout, "networking.gke.io/load-balancer-type: Internal")
	wantText(t, w.must(nodePort).stdout, "serviceType: NodePort")
	wantError(t, w.run(expose+" --annotation networking.gke.io/load-balancer-type=External"), 2, "needs the annotation")

	node("b", "k3s://b", "203.0.113.7")
	wantError(t, w.run(expose), 2, "might be public")
	wantError(t, w.run(nodePort), 2, "b has the public address 203.0.113.7")
	w.kubectl("delete", "node", "a")
	wantError(t, w.run(expose), 2, "b has the public address 203.0.113.7")
}

func testBadInput(t *testing.T, w world) {
	for line, want := range map[string]string{
		"stop":                                                  "needs the name of one cluster",
		"stop nope":                                             `"nope" not found in namespace "bad-input"`,
		"stop c --components nope":                              `no component "nope"; it has db, kept, shard`,
		"stop c --components=":                                  "--components is empty",
		"stop c --components db,db":                             `names "db" twice`,
		"stop c --name Not_Valid":                               "is invalid",
		"stop c --dry-run=maybe":                                "not none, client or server",
		"stop c --dry-run --wait":                               "exclude each other",
		"stop c --timeout 1s":                                   "needs --wait",
		"stop c -o table":                                       "not yaml, json or name",
		"vscale c --cpu 1":                                      "--components is required",
		"vscale c --components db":                              "needs --cpu or --memory",
		"vscale c --components db --cpu lots":                   "not a quantity",
		"vscale c --components db --cpu Gi":                     "--cpu",
		"vscale c --components db --cpu 1e-999999999":           "not a quantity",
		"vscale c --components db --cpu=-1":                     "above zero",
		"vscale c --components db --memory 0":                   "above zero",
		"vscale c --components db --memory 512m":                "less than 1Mi",
		"vscale c --components db --cpu 1 --instance-tpl nope":  `no instance template "nope"`,
		"vscale c --components kept --cpu 1":                    "memory request 2Gi is above its limit 1Gi",
		"scale-in c --components db":                            "needs --replicas or --offline-instances",
		"scale-in c --components db --replicas 0":               "at least 1",
		"scale-in c --components db --replicas 5":               "only 4 replicas",
		"scale-in c --components db --replicas 4":               "instance templates take 1",
		"scale-in c --components shard --replicas 3":            "only 2 replicas",
		"scale-in c --components db --offline-instances c-db-1": "c-db-1 is not one of the component's pods",
		"scale-in c --components db --offline-instances c-db-0,c-db-2 --replicas 1":  "replicaChanges is 1, and the templates and instances listed come to 2",
		"scale-in c --components db,kept --offline-instances c-db-0":                 `no instance of component "kept"`,
		"scale-in c --components shard --offline-instances c-shard-abc-0":            "cannot go offline or online by name",
		"scale-out c --components db --online-instances c-db-0":                      "c-db-0 is not in offlineInstances",
		"scale-out c --components db --replicas 2147483647":                          "would have 2147483651",
		"volume-expand c --components db -t logs --storage 30Gi":                     `no claim template "logs"`,
		"volume-expand c --components shard -t data --storage 30Gi":                  "has no storage class, so it cannot grow",
		"scale-in c --components shard --replicas 2":                                 "would delete all its data",
		"upgrade c --components db --service-version 7.0.22":                         "already has",
		"promote c --candidate c-db-0":                                               "already has the role primary",
		"promote c --candidate c-db-9":                                               "not found",
		"promote c --candidate c-db-2 --instance c-db-9":                             "c-db-9 is not a pod of component db",
		"volume-expand c --components db -t data --storage 10Gi":                     "has 20Gi, and a volume cannot shrink to 10Gi",
		"expose c --components db --enable=true --role-selector primary":             "needs --type",
		"expose c --components db --enable=false":                                    "needs --type",
		"expose c --type internet --enable=true":                                     "one component",
		"expose c --components db":                                                   "needs --enable",
		"expose c --components db --type internet --enable=true":                     "which has primary, secondary",
		"expose c --components db --type internet --enable=true --sub-type NodePort": "needs --type intranet",
	} {
		wantError(t, w.run(line+" --auto-approve"), 2, want)
	}
	wantError(t, w.run("reboot c"), 2, "unknown command")
	if specs := w.specs(); len(specs) > 0 {
		t.Errorf("bad input created %v", specs)
	}
}

func testConfirmation(t *testing.T, w world) {
	wantError(t, w.run("stop c"), 2, "pass --auto-approve")
	wantError(t, w.answer("stop c", "yes\n"), 2, "nothing was changed")
	if specs := w.specs(); len(specs) > 0 {
		t.Fatalf("created %v unconfirmed", specs)
	}
	wantText(t, w.answer("stop c --name typed", "c\r\n").stdout, "OpsRequest typed created")
}

func testDeletedClaims(t *testing.T, w world) {
	names := func(line, want string) {
		t.Helper()
		r := w.run(line)
		if got := strings.Join(regexp.MustCompile(`\w+-c-\S+`).FindAllString(r.stderr, -1), " "); got != want {
			t.Errorf("%s: named %q, want %q; %v", line, got, want, r.err)
		}
	}
	for flags, want := range map[string]string{
		"db --replicas 2":                            "data-c-db-2 data-c-db-3",
		"db --offline-instances c-db-0":              "data-c-db-0",
		"db --offline-instances c-db-0 --replicas 2": "data-c-db-0 data-c-db-3",
		"db --offline-instances c-db-big-0":          "data-c-db-big-0 scratch-c-db-big-0",
		"shard --replicas 1":                         "data-c-shard-abc-1",
		"kept --replicas 1":                          "",
	} {
		for _, approval := range []string{"", " --auto-approve --dry-run"} {
			names("scale-in c --components "+flags+approval, want)
		}
	}

	t.Setenv("TMPDIR", t.TempDir())
	t.Setenv("KUBE_EDITOR", `sed -i.old s/scaleOut:/scaleIn:/`)
	names("scale-out c --components shard --replicas 1 --edit", "data-c-shard-abc-1")
	t.Setenv("KUBE_EDITOR", `sed -i.old -e 's/scaleOut:/shards: 0/' -e /replicaChanges/d`)
	wantError(t, w.run("scale-out c --components shard --replicas 1 --edit"), 2, "would delete all its data")

	w.setStatus("cluster", "c", "components: {db: {message: {MemberRemovalOwed/c-db-4: PodAbsent, MemberRemovalOwed/c-db-5: PodAbsent}}}")
	names("scale-out c --components shard --replicas 1", "")
	names("scale-in c --components db --replicas 1", "data-c-db-3 data-c-db-4 data-c-db-5")
	names("scale-out c --components db --replicas 1", "data-c-db-5")
	w.setStatus("cluster", "c", "components: null")

	names("scale-in c --components db --replicas 1 --name first --auto-approve", "data-c-db-3")
	// The second list is for the case that the first op is cancelled.
	names("scale-in c --components db --replicas 1", "data-c-db-2 data-c-db-3")
	names("scale-in c --components db --replicas 1 --force", "data-c-db-3")
	if r := w.run("scale-in c --components db --offline-instances c-db-3 --dry-run"); r.err != nil || !strings.Contains(r.stderr, "(first) this will fail") {
		t.Errorf("an op that the queue makes invalid: %v, %s", r.err, r.stderr)
	}
	w.setStatus("ops", "first", "phase: Cancelled")
	names("scale-in c --components db --replicas 1", "data-c-db-3")

	names("scale-out c --components db --replicas 2 --name out --auto-approve", "")
	names("cancel-ops out", "")
	w.setStatus("ops", "out", "phase: Running, lastConfiguration: {components: {db: {replicas: 2, offlineInstances: [c-db-1], instances: [{name: big}]}}}")
	names("cancel-ops out", "data-c-db-2 data-c-db-3")
}

// What the planner is shown may lack pods, definitions, or all that the user may not read.
func testPartialViews(t *testing.T, w world) {
	patch := func(path, value string) {
		w.kubectl("patch", "cluster", "c", "--type=json", "-p", fmt.Sprintf(`[{"op": "add", "path": %q, "value": %s}]`, path, value))
	}
	w.kubectl("delete", "pod", "c-shard-abc-0", "--force")
	wantText(t, w.must("scale-in c --components shard --replicas 1 --dry-run").stderr, "data-c-shard-abc-1")

	patch("/spec/componentSpecs/0/componentDef", `"^mongo"`)
	w.must("promote c --candidate c-db-2 --dry-run")
	w.kubectl("label", "pod", "c-db-0", "c-db-2", "app.kubernetes.io/component=mongodb")
	w.must("promote c --candidate c-db-2 --dry-run")

	w.kubectl("create", "role", "r", "--verb=get,create,patch", "--resource=opsrequests.operations.kubeblocks.io,clusters.apps.kubeblocks.io")
	w.kubectl("create", "rolebinding", "r", "--role=r", "--user=bob")
	w.must("vscale c --components db --cpu 1 --name v --auto-approve")
	sandbox.Eventually(t, "bob's role to apply", func() error { return w.run("stop c --dry-run --as bob").err })
	for _, line := range []string{"cancel-ops v --auto-approve", "scale-out c --components db --replicas 1 --dry-run"} {
		if said := w.must(line + " --as bob").stderr; said != "" {
			t.Errorf("%s deletes nothing, and says %q", line, said)
		}
	}
	wantText(t, w.must("scale-in c --components db --replicas 1 --dry-run --as bob").stderr, "you may not list ops", "data-c-db-3")
	wantError(t, w.run("scale-in c --components shard --replicas 1 --dry-run --as bob"), 2, "cannot be named")
	wantError(t, w.run("promote c --candidate c-db-2 --dry-run --as bob"), 2, "right to list pods")
}

func testDryRunAndEdit(t *testing.T, w world) {
	wantText(t, w.must("stop c --dry-run").stdout, "generateName: c-stop-", "stop: []")
	wantText(t, w.must("stop c --dry-run=server -o json").stdout, `"uid"`)
	const edit = "scale-in c --components db --replicas 1 --edit --auto-approve --name edited"
	t.Setenv("TMPDIR", t.TempDir())
	for editor, want := range map[string]string{
		"false":  "nothing was created",
		"echo >": "nothing was created",
		"sed -i.old 's/clusterName: c/clusterName: d/'":    "may not change clusterName",
		"sed -i.old 's/namespace: .*/namespace: default/'": "may not change apiVersion, kind or namespace",
		"sed -i.old 's/^kind: .*/kind: Cluster/'":          "may not change apiVersion, kind or namespace",
	} {
		t.Setenv("KUBE_EDITOR", editor)
		wantError(t, w.run(edit), 2, want)
	}
	if specs := w.specs(); len(specs) > 0 {
		t.Fatalf("created %v", specs)
	}
	t.Setenv("KUBE_EDITOR", "sed -i.old 's/replicaChanges: 1/replicaChanges: 2/'")
	wantText(t, w.must(edit).stderr, "data-c-db-2")
	wantText(t, fmt.Sprint(w.specs()["edited"]), "replicaChanges:2")
}

func testCancel(t *testing.T, w world) {
	w.must("start c --name start")
	wantError(t, w.run("cancel-ops start --auto-approve"), 2, "is a Start; only these can be cancelled")
	w.must("scale-out c --components db --replicas 1 --name out --auto-approve")
	wantError(t, w.run("cancel-ops out"), 2, "pass --auto-approve")
	if w.specs()["out"]["cancel"] != nil {
		t.Error("cancelled unconfirmed")
	}
	cancelling := w.start("cancel-ops out --auto-approve --wait")
	cancelling.await("not yet taken up")
	if w.specs()["out"]["cancel"] != true {
		t.Error("spec.cancel is not set")
	}
	w.setStatus("ops", "out", "phase: Cancelled")
	if r := cancelling.end(); r.err != nil {
		t.Error(r.err)
	}
	wantError(t, w.run("cancel-ops out --auto-approve"), 2, "already Cancelled")
}
