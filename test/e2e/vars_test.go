package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

const varsClusters = `
{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: app}, spec: {terminationPolicy: Delete, componentSpecs: [
  {name: web, componentDef: vars-client, replicas: 1, serviceRefs: [{name: store, clusterServiceSelector: {cluster: kv,
    service: {component: db, service: client, port: client}, podFQDNs: {component: db, role: leader},
    credential: {component: db, name: root}}}]}]}}
---
{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: kv},
  spec: {terminationPolicy: Delete, componentSpecs: [{name: db, componentDef: vars-store, replicas: 2}]}}`

func TestVarsReachContainersFilesAndActions(t *testing.T) {
	e, db, app := harness.Serial(t), harness.Database{Cluster: "kv", Component: "db"}, harness.Database{Cluster: "app", Component: "web"}
	definitions, err := os.ReadFile("testdata/vars.yaml")
	e.Must(err)
	e.Put(strings.ReplaceAll(string(definitions), "NAMESPACE", e.Namespace))
	data := func(name string) map[string]string {
		var configMap corev1.ConfigMap
		e.Must(e.Get(name, &configMap))
		return configMap.Data
	}
	awaitVar := func(configMap, name, want string) {
		e.Eventually(fmt.Sprintf("%s in %s to be %s", name, configMap, want), func() error {
			if got := data(configMap)[name]; got != want {
				return fmt.Errorf("it is %q", got)
			}
			return nil
		})
	}

	t.Log("no pod starts before the load balancers have addresses")
	cure := e.Fault(node.Fault{Kind: node.NoAddress, Name: "kv-db-peer-1"})
	e.Put(varsClusters)
	e.Eventually("the wait for an address", func() error {
		out := e.TryOpslog("why", "cluster/kv", "-n", e.Namespace).Output()
		if !strings.Contains(out, "no load balancer address yet, and the pods of db need it for the var PEERS") {
			return fmt.Errorf("why says %s", out)
		}
		return nil
	})
	equal(t, "pods", len(e.Pods(db)), 0)
	cure()
	e.AwaitRunning(db)
	e.AwaitRunning(app)

	var addresses, ports []string
	for _, name := range []string{"kv-db-peer-0", "kv-db-peer-1"} {
		var service corev1.Service
		e.Must(e.Get(name, &service))
		addresses = append(addresses, name+":"+service.Status.LoadBalancer.Ingress[0].IP)
		ports = append(ports, fmt.Sprint(name, ":", service.Spec.Ports[0].NodePort))
	}
	awaitVar("kv-db-env", "LEADER", db.Pod(0))
	equal(t, "the plain vars", data("kv-db-env"), map[string]string{
		"FOLDER": "/var/lib/hidden-store", "FILE": "hidden-store/7000.db", "PORT": "7000", "SIZE": "64M", "PODS": "kv-db-0,kv-db-1",
		"LEADER": "kv-db-0", "PEERS": strings.Join(addresses, ","), "PEER_PORTS": strings.Join(ports, ","),
	})
	const file = "file=hidden-store/7000.db leader= extra=64"
	equal(t, "the file", data("kv-db-conf")["db.conf"], file)
	for _, container := range e.Pods(db)[0].Spec.Containers {
		equal(t, "envFrom", container.EnvFrom[0].ConfigMapRef.Name, "kv-db-env")
		equal(t, "the password's Secret", container.Env[1].ValueFrom.SecretKeyRef.Name, "kv-db-account-root")
		equal(t, "LOGIN", slices.Contains(container.Env, corev1.EnvVar{Name: "LOGIN", Value: "root/$(PASSWORD)/7000"}), true)
	}
	equal(t, "the other Cluster's endpoint", data("app-web-env")["ENDPOINT"], "kv-db-client:7000")
	equal(t, "its password", e.Pods(app)[0].Spec.Containers[0].Env[0].ValueFrom.SecretKeyRef.Name, "kv-db-account-root")

	t.Log("another leader and another member change the vars, and no pod")
	before, appBefore, mark := e.PodUIDs(db), e.PodUIDs(app), e.Node.Mark()
	e.AwaitSucceed(e.Submit("promote", db, "--candidate", db.Pod(1)), "1/1")
	awaitVar("kv-db-env", "LEADER", db.Pod(1))
	awaitVar("app-web-env", "LEADER", "kv-db-1.kv-db-headless."+e.Namespace+".svc.cluster.local")
	equal(t, "the file", data("kv-db-conf")["db.conf"], file)
	// From here on the file is rendered again with each list of pods.
	e.Put(`{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {db.conf: "` + file + `"}}`)
	e.AwaitSucceed(e.Submit("scale-out", db, "--replicas", "1"), "1/1")
	e.AwaitSucceed(e.Submit("scale-in", db, "--replicas", "1"), "1/1")
	e.AwaitRunning(db)
	equal(t, "the pods", e.PodUIDs(db), before)
	equal(t, "the other Cluster's pods", e.PodUIDs(app), appBefore)
	for action, pods := range map[string]string{"memberJoin": "kv-db-0,kv-db-1,kv-db-2", "memberLeave": "kv-db-0,kv-db-1"} {
		given := e.Journal(mark).Calls(action)[0].Parameters
		equal(t, action+"'s vars", []string{given["PODS"], given["LEADER"], given["FILE"], given["LOGIN"]},
			[]string{pods, "kv-db-1", "hidden-store/7000.db", ""})
		equal(t, action+" has the address of the member that comes or goes", strings.Contains(given["PEERS"], "kv-db-peer-2:"), true)
	}

	t.Log("a var that the definition drops leaves the ConfigMap")
	e.Kubectl("patch", "componentdefinition", "vars-client", "--type=json", "-p", `[{"op": "remove", "path": "/spec/vars/0"}]`)
	awaitVar("app-web-env", "ENDPOINT", "")
	e.Replay("cluster/app", "-n", e.Namespace)
	keptOut(e, "hidden-store")
}
