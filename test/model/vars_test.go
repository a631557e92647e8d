package model_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

// newVarsFleet has the standard definitions, with a patch of db's spec, and no Cluster yet. Nothing is digested.
func newVarsFleet(t *testing.T, spec string) *fleet {
	f := &fleet{Engine: model.NewEngine(model.New(model.Options{})), t: t}
	must(t, f.World.Apply("kubectl", standard.Definitions))
	f.patch(record.KindComponentDefinition, "db", "spec: {"+spec+"}")
	t.Cleanup(func() { checkReplay(t, f.Engine) })
	return f
}

func (f *fleet) putCluster(namespace, name, spec string) {
	const manifest = `{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {namespace: %s, name: %s},
		spec: {terminationPolicy: Delete, %s}}`
	must(f.t, f.World.Apply("kubectl", []byte(strings.ReplaceAll(fmt.Sprintf(manifest, namespace, name, spec), "\t", " "))))
	must(f.t, f.Run(time.Minute))
}

// env returns what was last written to a workload's ConfigMap of vars.
func (f *fleet) env(workload string) (data map[string]string) {
	for _, r := range f.Log {
		if r.Decision == nil {
			continue
		}
		for _, step := range r.Decision.Steps {
			if step.Target.Name == workload+"-env" && step.Content != nil {
				data = *step.Content.Env
			}
		}
	}
	return data
}

func (f *fleet) wantEnv(workload string, want map[string]string) {
	f.t.Helper()
	if got := f.env(workload); !maps.Equal(got, want) {
		f.t.Errorf("%s has the vars\n%v, want\n%v", workload, got, want)
	}
}

// ownEnv returns that of a pod's first container, as NAME=VALUE or NAME<SECRET.
func (f *fleet) ownEnv(pod string) string {
	f.t.Helper()
	written, exists := f.World.Written(model.Ref(record.KindPod, pod)).(*corev1.Pod)
	if !exists {
		f.t.Fatalf("there is no pod %s: %s", pod, f.waits("c"))
	}
	var entries []string
	for _, e := range written.Spec.Containers[0].Env {
		if e.ValueFrom != nil {
			entries = append(entries, e.Name+"<"+e.ValueFrom.SecretKeyRef.Name)
		} else {
			entries = append(entries, e.Name+"="+e.Value)
		}
	}
	return strings.Join(entries, " ")
}

func (f *fleet) waits(cluster string) string {
	v, err := f.Views.View(record.Key{Namespace: model.Namespace, Name: cluster})
	must(f.t, err)
	var seen []string
	for _, w := range v.Memory.Waits {
		seen = append(seen, wait.Sentence(w))
	}
	return strings.Join(seen, "; ")
}

func (f *fleet) wantWait(cluster, words string) {
	f.t.Helper()
	if got := f.waits(cluster); !strings.Contains(got, words) || words == "" && got != "" {
		f.t.Errorf("%s waits for %q, want %q", cluster, got, words)
	}
}

const oneDB = `componentSpecs: [{name: db, componentDef: db, replicas: 2%s}]`

func TestVarsOfOneComponent(t *testing.T) {
	f := newVarsFleet(t, `systemAccounts: [{name: root, initAccount: true}], runtime: {containers: [{name: db, image: db, env: [
  {name: OWN, value: first}, {name: READS, value: $(OWN)-$(SIZE)}, {name: UNREAD, value: first}]}]}, vars: [
  {name: EARLY, value: $(SIZE)!}, {name: SIZE, valueFrom: {componentVarRef: {replicas: Required}}},
  {name: CHAINED, value: $(EARLY)$(EARLY)}, {name: ESCAPED, value: $$(SIZE) $$}, {name: UNKNOWN, value: $(SIZE)$(NODE)},
  {name: ALIAS, value: $(PASSWORD)}, {name: URL, value: "root:$(PASSWORD)@$(HOST)"},
  {name: PASSWORD, valueFrom: {credentialVarRef: {name: root, password: Required}}},
  {name: HOST, valueFrom: {serviceVarRef: {host: Required}}}, {name: PORT, valueFrom: {serviceVarRef: {name: write, port: {}}}},
  {name: MEMBERS, valueFrom: {serviceVarRef: {name: member, host: Required, loadBalancer: Required}}},
  {name: PORTS, valueFrom: {serviceVarRef: {name: member, port: {name: db}}}},
  {name: NO_ADDRESS, valueFrom: {serviceVarRef: {name: member, loadBalancer: Optional}}},
  {name: NO_ACCOUNT, valueFrom: {credentialVarRef: {name: other, optional: true, password: Required}}},
  {name: NO_PROXY, valueFrom: {componentVarRef: {compDef: proxy, optional: true, podNames: Required}}},
  {name: TLS, valueFrom: {tlsVarRef: {enabled: Optional}}}, {name: MEMORY, valueFrom: {resourceVarRef: {memoryLimit: Required}}},
  {name: HOST_PORT, value: "5000", valueFrom: {hostNetworkVarRef: {optional: true}}},
  {name: FOLLOWERS, valueFrom: {componentVarRef: {podFQDNsForRole: {role: follower, option: Required}}}}]`)
	f.putCluster(model.Namespace, "c", fmt.Sprintf(oneDB, `, services: [{name: member, serviceType: NodePort, podService: true}],
		env: [{name: UNREAD, value: second}, {name: OWN, value: second}, {name: SIZE, value: "9"}]`))
	nodePort := func(service string) int32 {
		return f.World.Get(model.Ref(record.KindService, service)).Service.Ports[0].NodePort
	}
	f.wantEnv("c-db", map[string]string{
		"EARLY": "2!", "SIZE": "2", "CHAINED": "2!2!", "ESCAPED": "$(SIZE) $$", "HOST": "c-db", "PORT": "5000", "MEMORY": "0",
		"MEMBERS": "c-db-member-0,c-db-member-1", "HOST_PORT": "5000", "FOLLOWERS": "c-db-1.c-db-headless.default.svc.cluster.local",
		"PORTS": fmt.Sprintf("c-db-member-0:%d,c-db-member-1:%d", nodePort("c-db-member-0"), nodePort("c-db-member-1")),
	})
	const want = "PASSWORD<c-db-account-root UNKNOWN=2$(NODE) ALIAS<c-db-account-root URL=root:$(PASSWORD)@c-db " +
		"OWN=first READS=$(OWN)-$(SIZE) UNREAD=second OWN=second SIZE=9"
	if got := f.ownEnv("c-db-0"); got != want {
		t.Errorf("the container has\n%s, want\n%s", got, want)
	}
}

func TestVarsThatCannotWorkAreRefused(t *testing.T) {
	for _, c := range []struct{ source, words string }{
		{`componentVarRef: {compDef: proxy, podNames: Required}`, "compDef proxy matches 2 components"},
		{`componentVarRef: {compDef: other, podNames: Required}`, "compDef other matches no component"},
		{`serviceVarRef: {name: member, host: Required}`, "its source does not exist"},
		{`serviceVarRef: {name: write, port: {name: other}}`, "its source has no value"},
		{`serviceVarRef: {name: write, loadBalancer: Required}`, "its source has no value"},
	} {
		f := newVarsFleet(t, "vars: [{name: V, valueFrom: {"+c.source+"}}]")
		f.putCluster(model.Namespace, "c", `componentSpecs: [{name: db, componentDef: db, replicas: 1},
			{name: a, componentDef: proxy, replicas: 0}, {name: b, componentDef: proxy, replicas: 0}]`)
		f.wantWait("c", "var V of ComponentDefinition db: "+c.words)
	}
}

func TestVarsOfSeveralShards(t *testing.T) {
	f := newVarsFleet(t, `systemAccounts: [{name: root, initAccount: true}], vars: [
  {name: PODS, valueFrom: {componentVarRef: {compDef: db, podNames: Required, multipleClusterObjectOption: {strategy: individual}}}},
  {name: HOSTS, valueFrom: {serviceVarRef: {compDef: db, host: Required, multipleClusterObjectOption: {strategy: combined,
    combinedOption: {newVarSuffix: ALL, flattenFormat: {delimiter: ";", keyValueDelimiter: "@"}}}}}}]`)
	f.patch(record.KindComponentDefinition, "proxy", `spec: {vars: [{name: PASSWORD, valueFrom: {credentialVarRef:
  {compDef: db, name: root, password: Required, multipleClusterObjectOption: {strategy: individual}}}}]}`)
	const spec = `componentSpecs: [{name: proxy, componentDef: proxy, replicas: 1}],
		shardings: [{name: s, shardingDef: db-shards, shards: %d, template: {name: db, componentDef: db, replicas: 1}}]`
	shards := func() (names []string) {
		for _, pod := range f.World.List(record.KindPod) {
			if name, isShard := strings.CutPrefix(strings.TrimSuffix(pod.Name, "-0"), "c-s-"); isShard {
				names = append(names, name)
			}
		}
		return slices.Sorted(slices.Values(names))
	}

	f.putCluster(model.Namespace, "c", fmt.Sprintf(spec, 1))
	first := "c-s-" + shards()[0]
	f.wantEnv(first, map[string]string{"PODS": first + "-0", "HOSTS": first})

	f.putCluster(model.Namespace, "c", fmt.Sprintf(spec, 2))
	a, b := shards()[0], shards()[1]
	upperA, upperB := strings.ToUpper(a), strings.ToUpper(b)
	f.wantEnv(first, map[string]string{
		"PODS": "", "PODS_S_" + upperA: "c-s-" + a + "-0", "PODS_S_" + upperB: "c-s-" + b + "-0",
		"HOSTS": "", "HOSTS_ALL": fmt.Sprintf("s-%[1]s@c-s-%[1]s;s-%[2]s@c-s-%[2]s", a, b),
	})
	// Only a new pod can name another Secret.
	want := fmt.Sprintf("PASSWORD= PASSWORD_S_%s<c-s-%s-account-root PASSWORD_S_%s<c-s-%s-account-root", upperA, a, upperB, b)
	if got := f.ownEnv("c-proxy-0"); got != want {
		t.Errorf("the proxy has %s, want %s", got, want)
	}
	if deleted := f.World.Journal().Of(record.KindPod, model.Deleted).Names(); !slices.Equal(deleted, []string{"c-proxy-0"}) {
		t.Errorf("%v were replaced", deleted)
	}
}

func TestANewMemberWaitsForItsAddressAndARepairDoesNot(t *testing.T) {
	f := newVarsFleet(t, `vars: [{name: PEERS, valueFrom: {serviceVarRef: {name: member, loadBalancer: Required}}}]`)
	f.putCluster(model.Namespace, "c", fmt.Sprintf(oneDB, `, services: [{name: member, serviceType: LoadBalancer, podService: true}]`))
	const two = "c-db-member-0:c-db-member-0.balancer.invalid,c-db-member-1:c-db-member-1.balancer.invalid"
	f.World.SetFault(model.Fault{Kind: model.NoAddress})
	f.submit("c", "horizontalScaling: {scaleOut: {replicaChanges: 1}}")
	must(t, f.Run(time.Minute))
	f.World.Evict(model.Ref(record.KindPod, "c-db-1"))
	must(t, f.Run(time.Minute))
	f.wantWait("c", "no load balancer address yet")
	f.wantEnv("c-db", map[string]string{"PEERS": two})
	if !f.World.Serving(model.Ref(record.KindPod, "c-db-1")) || f.World.Get(model.Ref(record.KindPod, "c-db-2")) != nil {
		t.Errorf("want c-db-1 repaired, and no c-db-2:\n%s", f.World.Journal())
	}
	f.World.ClearFaults(model.NoAddress, "")
	settle(t, f.Engine)
	f.wantWait("c", "")
	f.wantEnv("c-db", map[string]string{"PEERS": two + ",c-db-member-2:c-db-member-2.balancer.invalid"})
}

func TestARepairNeedsNoConfigMapThatIsRefused(t *testing.T) {
	f := newVarsFleet(t, "")
	f.putCluster(model.Namespace, "c", fmt.Sprintf(oneDB, ""))
	next, full := f.World.Intercept, true
	f.World.Intercept = func(writer string, step record.Step, send func(record.Step) error) error {
		if full && step.Target.Name == "c-db-env" {
			return errors.New("exceeded quota")
		}
		return next(writer, step, send)
	}
	f.patch(record.KindComponentDefinition, "db", "spec: {vars: [{name: MODE, value: fast}]}")
	f.World.Evict(model.Ref(record.KindPod, "c-db-1"))
	must(t, f.Run(time.Minute))
	f.wantWait("c", "exceeded quota")
	if got := f.ownEnv("c-db-1"); got != "MODE=fast" || !f.World.Serving(model.Ref(record.KindPod, "c-db-1")) {
		t.Errorf("the pod has %q:\n%s", got, f.World.Journal())
	}
	full = false
	settle(t, f.Engine)
	f.wantWait("c", "")
}

func TestServiceRefsToAnotherCluster(t *testing.T) {
	f := newVarsFleet(t, `systemAccounts: [{name: root, initAccount: true}]`)
	f.patch(record.KindComponentDefinition, "proxy", `spec: {
  serviceRefDeclarations: [{name: db, serviceRefDeclarationSpecs: [{serviceKind: db, serviceVersion: ".*"}]}], vars: [
  {name: ENDPOINT, valueFrom: {serviceRefVarRef: {name: db, endpoint: Required}}},
  {name: PODS, valueFrom: {serviceRefVarRef: {name: db, podFQDNs: Required}}},
  {name: PASSWORD, valueFrom: {serviceRefVarRef: {name: db, password: Optional}}}]}`)
	const proxy = `componentSpecs: [{name: proxy, componentDef: proxy, replicas: 1, serviceRefs: [{name: db, namespace: shop, %s}]}]`
	const selector = `clusterServiceSelector: {cluster: orders, service: {component: db, service: write}, podFQDNs: {component: db}%s}`
	const first, second = "orders-db-0.orders-db-headless.shop.svc.cluster.local", "orders-db-1.orders-db-headless.shop.svc.cluster.local"

	f.putCluster(model.Namespace, "c", fmt.Sprintf(proxy, fmt.Sprintf(selector, "")))
	f.wantWait("c", "serviceRef db of proxy needs Cluster orders in namespace shop")
	f.putCluster("shop", "orders", `componentSpecs: [{name: db, componentDef: db, replicas: 1}]`)
	f.wantWait("c", "")
	f.putCluster("shop", "orders", fmt.Sprintf(oneDB, ""))
	f.wantEnv("c-proxy", map[string]string{"ENDPOINT": "orders-db.shop.svc.cluster.local:5000", "PODS": first + "," + second})

	const restart = `{"apiVersion": "operations.kubeblocks.io/v1alpha1", "kind": "OpsRequest", "metadata": {"name": "r"},
		"spec": {"clusterName": "c", "type": "Restart", "restart": [{"componentName": "proxy"}]}}`
	plan, err := dryrun.OfRequest(t.Context(), f.Views, model.Namespace, []byte(restart), explain.Clock{Now: f.World.Now()})
	if must(t, err); plan.Failure != "" || len(plan.Steps) == 0 || strings.Contains(fmt.Sprint(plan.Steps), "orders") {
		t.Errorf("the plan of a restart is %+v", plan)
	}

	for name, ref := range map[string]string{
		"selects": fmt.Sprintf(selector, ", credential: {component: db, name: root}"), "names": "cluster: orders",
	} {
		f.putCluster(model.Namespace, name, fmt.Sprintf(proxy, ref))
		f.wantWait(name, "Cluster orders is in another namespace, so its credentials and references cannot be used")
		if f.World.Get(model.Ref(record.KindPod, name+"-proxy-0")) != nil {
			t.Errorf("%s has a pod", name)
		}
	}
}

func TestACredentialOfAServiceDescriptorStaysOutOfTheConfigMap(t *testing.T) {
	f := newVarsFleet(t, `serviceRefDeclarations: [{name: s, serviceRefDeclarationSpecs: [{serviceKind: ZooKeeper, serviceVersion: "^3"}]}],
  vars: [{name: HOST, valueFrom: {serviceRefVarRef: {name: s, host: Required}}}, {name: LOGIN, value: $(PASSWORD)/$(HOST)},
  {name: PASSWORD, valueFrom: {serviceRefVarRef: {name: s, password: Required}}}, {name: UPPER, expression: "{{ upper .PASSWORD }}"}]`)
	must(t, f.World.Apply("kubectl", []byte(`{apiVersion: apps.kubeblocks.io/v1, kind: ServiceDescriptor, metadata: {name: zk},
  spec: {serviceKind: zk, serviceVersion: 3.9.2, host: {value: zk.example}, auth: {password: {value: swordfish}}}}`)))
	f.putCluster(model.Namespace, "c", fmt.Sprintf(oneDB, ", serviceRefs: [{name: s, serviceDescriptor: zk}]"))
	f.wantEnv("c-db", map[string]string{"HOST": "zk.example"})
	if got := f.ownEnv("c-db-0"); !strings.Contains(got, " LOGIN=$(PASSWORD)/zk.example UPPER="+record.ExpressionPrefix) {
		t.Errorf("the container has %s", got)
	}
}

func TestAChangedVarLeavesTheClusterRunning(t *testing.T) {
	f := newVarsFleet(t, "vars: [{name: MODE, value: slow}]")
	f.putCluster(model.Namespace, "c", fmt.Sprintf(oneDB, ""))
	mark := len(f.Log)
	f.patch(record.KindComponentDefinition, "db", "spec: {vars: [{name: MODE, value: fast}]}")
	f.run()
	f.wantEnv("c-db", map[string]string{"MODE": "fast"})
	for _, r := range f.Log[mark:] {
		if cluster := record.As[appsv1.Cluster](r.Object()); cluster != nil && cluster.Status.Phase != appsv1.ClusterRunning {
			t.Errorf("record %d has the phase %s", r.Seq, cluster.Status.Phase)
		}
	}
}

func TestShippedDefinitionsTakeNoEnvFromAConfigMap(t *testing.T) {
	names, err := fs.Glob(deploy.Definitions, "*.yaml")
	must(t, err)
	for _, name := range names {
		e := model.NewEngine(model.New(model.Options{}))
		for _, folder := range []fs.FS{deploy.Definitions, deploy.Examples} {
			manifest, err := fs.ReadFile(folder, name)
			must(t, err)
			must(t, e.World.Apply("kubectl", manifest))
		}
		must(t, e.Run(time.Minute))
		pods := e.World.List(record.KindPod)
		if len(pods) == 0 {
			t.Fatalf("%s has no pods:\n%s", name, e.World.Journal())
		}
		spec := e.World.Written(pods[0].Ref).(*corev1.Pod).Spec
		for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
			if len(c.EnvFrom) > 0 {
				t.Errorf("%s: container %s has envFrom %v", name, c.Name, c.EnvFrom)
			}
		}
	}
}

func TestEnvOverridesAVarEverywhereInADefinitionForOpslog(t *testing.T) {
	f := newVarsFleet(t, `runtime: {containers: [{name: db, image: db, env: [{name: LISTEN, value: ":$(PORT)"}]}]},
  vars: [{name: PORT, value: "5000"}, {name: PODS, valueFrom: {componentVarRef: {podNames: Required}}}]`)
	f.patch(record.KindComponentDefinition, "db", "metadata: {annotations: {opslog.io/certificate: tls}}")
	f.putCluster(model.Namespace, "c", fmt.Sprintf(oneDB, `, env: [{name: PORT, value: "7000"}]`))
	if got, want := f.ownEnv("c-db-0"), "PORT=7000 PODS=c-db-0,c-db-1 LISTEN=:$(PORT)"; got != want {
		t.Errorf("the container has %s, want %s", got, want)
	}
	f.submit("c", "horizontalScaling: {scaleIn: {replicaChanges: 1}}")
	settle(t, f.Engine)
	calls, want := f.World.Journal().Of(record.KindPod, model.Action), map[string]string{"PODS": "c-db-0,c-db-1"}
	if len(calls) != 1 || !maps.Equal(calls[0].Call.Vars, want) {
		t.Errorf("want one memberLeave, with the vars %v:\n%s", want, f.World.Journal())
	}
}
