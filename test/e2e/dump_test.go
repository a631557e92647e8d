package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

const dumpedPod = `
apiVersion: v1
kind: Pod
metadata:
  name: %s
  labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: meta, apps.kubeblocks.io/component-name: db}
  annotations: {note: SECRET!}
spec: {containers: [{name: db, image: "db:1", args: [SECRET!], env: [{name: A, value: SECRET!}]}]}
`

// Only what says stranger is another's, though its name may begin with the Cluster's.
const dumpedNeighbours = `
apiVersion: v1
kind: Service
metadata: {name: meta-public, labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: meta}}
spec: {type: LoadBalancer, ports: [{port: 1}]}
---
{apiVersion: v1, kind: Pod, metadata: {name: meta-stranger}, spec: {containers: [{name: a, image: a}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: stranger}, spec: {selector: {matchLabels: {app: stranger}}}}
---
{apiVersion: apps.kubeblocks.io/v1, kind: ComponentDefinition, metadata: {name: stranger}, spec: {runtime: {containers: [{name: a}]}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: stranger}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /stranger}}
`

const dumpedEvent = `
apiVersion: v1
kind: Event
metadata: {name: %s}
involvedObject: {apiVersion: v1, kind: Pod, namespace: NAMESPACE, name: %[1]s, uid: %s}
type: Warning
reason: FailedScheduling
message: %s
`

// plantStuckOp plays KubeBlocks and the scheduler, with a secret wherever one fits.
func (p *planter) plantStuckOp() {
	p.put(plantedDefinitions)
	p.KubectlWith(p.fill(strings.ReplaceAll(plantedCluster, "NAMESPACE", p.Namespace)), "apply", "-f", "-")
	p.put(plantedBystanders)
	p.put(dumpedNeighbours)
	password, parameter, address := p.secret(), p.secret(), strings.ToLower(p.secret())
	p.put(`{apiVersion: v1, kind: Secret, metadata: {name: meta-db-account, labels: {app.kubernetes.io/managed-by: kubeblocks}},
  stringData: {password: ` + password + `}}`)
	p.SetStatus("balancer", record.KindService, "meta-public", "{loadBalancer: {ingress: [{hostname: "+address+".example}]}}")

	now := time.Now().UTC().Format(time.RFC3339)
	p.Request("tune", "meta", `type: Reconfiguring, reconfigures: [{componentName: db, parameters: [{key: init, value: `+parameter+`}]}]`)
	p.SetStatus(stock, record.KindOpsRequest, "tune", "{phase: Succeed, completionTimestamp: "+now+"}")
	p.Request("grow", "meta", "type: VerticalScaling, verticalScaling: [{componentName: db, limits: {cpu: 8}}]")
	p.Kubectl("patch", "cluster", "meta", "--type=json", "-p", `[{"op": "add", "path": "/spec/componentSpecs/0/resources", "value": {"limits": {"cpu": "8"}}},
		{"op": "remove", "path": "/spec/componentSpecs/0/instances"}]`)
	p.SetStatus(stock, record.KindOpsRequest, "grow", "{phase: Running, progress: 0/2, clusterGeneration: 2, startTimestamp: "+now+"}")
	p.Request("stop", "unrunnable", "type: Stop")

	// With nothing to give them away, these are cut out only if their objects were read first.
	bare := fmt.Sprint(" ", password, " ", parameter, " ", p.Cluster(harness.Database{Cluster: "meta"}).Spec.ComponentSpecs[0].Env[0].Value)
	p.SetStatus(stock, record.KindCluster, "meta",
		p.fill("{phase: Updating, observedGeneration: 2, message: "+p.witness()+bare+", components: {db: {phase: Updating, message: {Pod/a: MESSAGE!}}}}"))
	p.put(fmt.Sprintf(dumpedPod, "meta-db-0"))
	p.SetStatus("kubelet", record.KindPod, "meta-db-0", `{phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: `+now+`}]}`)
	p.put(fmt.Sprintf(dumpedPod, "meta-db-1"))
	p.SetStatus("scheduler", record.KindPod, "meta-db-1", `{conditions: [{type: PodScheduled, status: "False", reason: Unschedulable,
  lastTransitionTime: `+now+`, message: "0/3 nodes are available: 3 Insufficient cpu. `+p.witness()+bare+`"}]}`)
	for pod, message := range map[string]string{"meta-db-0": p.witness() + bare, "meta-db-1": "MESSAGE!", "meta-stranger": "a stranger's"} {
		p.put(fmt.Sprintf(dumpedEvent, pod, p.AwaitObject(record.KindPod, pod).GetUID(), message))
	}
}

// verdicts is an answer less the numbers of its records, and the times at which it was read.
func verdicts(e *harness.Env, args ...string) (lines []string) {
	e.T.Helper()
	var answer explain.Answer
	e.Must(json.Unmarshal([]byte(e.Opslog(append(args, "-o", "json", "--now", "2100-01-01")...)), &answer))
	for _, item := range answer.Items {
		lines = append(lines, fmt.Sprint(item.Name, item.Phase, item.NeedsPerson, item.Risk.Components))
		for _, w := range item.Waits {
			// Only a dump reads the Secrets, so it alone cuts the planted password out.
			detail, _, _ := strings.Cut(w.Detail, "witness")
			lines = append(lines, fmt.Sprint(item.Name, " ", w.Reason, " ", w.Object, " ", detail, w.Next))
		}
	}
	return append(lines, fmt.Sprint("unknown: ", answer.Unknown))
}

func TestDump(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{CRDs: true, NoNode: true})
	p := &planter{Env: e, random: rand.New(rand.NewPCG(1, 0)), secrets: map[string]string{}}
	p.plantStuckOp()
	dir := t.TempDir()
	take := func(name string, args ...string) (path string, file []byte) {
		t.Helper()
		path = filepath.Join(dir, name)
		e.Opslog(append([]string{"dump", "--to", path}, args...)...)
		file, err := os.ReadFile(path)
		e.Must(err)
		return path, file
	}

	t.Log("with no engine, it holds the answer, and no secret or stranger")
	e.Must(os.WriteFile(filepath.Join(dir, "cluster"), []byte("an older file"), 0o644))
	ofCluster, clusterFile := take("cluster", "cluster/meta")
	ofNamespace, namespaceFile := take("namespace")
	ofAll, allFile := take("all", "-A")
	live := verdicts(e, "why", "cluster/meta", "--no-engine")
	mentions(t, strings.Join(live, "\n"), "grow Unschedulable Pod/meta-db-1", "Insufficient cpu")
	equal(t, "the answer for a Cluster", verdicts(e, "why", "--from", ofCluster), live)
	for _, path := range []string{ofNamespace, ofAll} {
		equal(t, "the answer for a namespace", verdicts(e, "why", "cluster/meta", "--from", path), live)
		mentions(t, strings.Join(verdicts(e, "why", "--from", path), "\n"), "stop ControllerSilent")
	}
	piped := []byte(e.Opslog("dump", "cluster/meta", "--to", "-"))
	for _, file := range [][]byte{clusterFile, namespaceFile, allFile, piped} {
		for secret, form := range p.secrets {
			holdsIt := func(spelling []byte) bool { return bytes.Contains(file, spelling) }
			if slices.ContainsFunc(append(spellings(secret), []byte(strings.ToLower(secret))), holdsIt) {
				t.Errorf("a dump holds %s, the secret of %q", secret, form)
			}
		}
		for _, witness := range []string{"witness-0-seen", "witness-2-seen", "witness-3-seen", "witness-4-seen"} {
			mentions(t, string(file), witness)
		}
		for _, other := range []string{"stranger", "bystander", "meta-db-account", e.Config.Host} {
			equal(t, "a dump holds "+other, bytes.Contains(file, []byte(other)), false)
		}
	}
	equal(t, "a Cluster's dump holds another", bytes.Contains(clusterFile, []byte("unrunnable")), false)
	equal(t, "two dumps share a digest", bytes.Contains(piped, record.DigestPattern.Find(clusterFile)), false)
	info, err := os.Stat(ofCluster)
	e.Must(err)
	equal(t, "the mode", info.Mode(), 0o600)

	t.Log("a failure leaves the file alone")
	exits(e, 2, "no Cluster absent", "dump", "cluster/absent", "--to", ofCluster, "-n", e.Namespace)
	exits(e, 2, "forbidden", "dump", "--to", ofCluster, "-n", e.Namespace, "--as", "nobody")
	after, err := os.ReadFile(ofCluster)
	e.Must(err)
	equal(t, "the file", string(after), string(clusterFile))

	t.Log("what the user may not read is unknown, not empty")
	e.Kubectl("create", "role", "reader", "--verb=list", "--resource=clusters,opsrequests,persistentvolumeclaims")
	e.Kubectl("create", "rolebinding", "reader", "--role=reader", "--user=tenant")
	e.Eventually("the role to take effect", func() error {
		if r := e.Run(nil, e.Sandbox.Kubectl, "auth", "can-i", "list", "opsrequests", "-n", e.Namespace, "--as", "tenant"); r.Status != 0 {
			return fmt.Errorf("kubectl auth can-i: %s", r.Output())
		}
		return nil
	})
	ofTenant, tenantFile := take("tenant", "cluster/meta", "--as", "tenant")
	var saved dump.Saved
	e.Must(json.Unmarshal(tenantFile, &saved))
	equal(t, "unknown", []string{saved.Unknown[record.KindPod], saved.Unknown[record.KindClaim]}, []string{dump.Forbidden, ""})
	equal(t, "the dump names its user", bytes.Contains(tenantFile, []byte("tenant")), false)
	equal(t, "a tenant's answer", verdicts(e, "why", "--from", ofTenant), verdicts(e, "why", "cluster/meta", "--no-engine", "--as", "tenant"))
	mentions(t, e.TryOpslog("why", "--from", ofTenant).Output(), "without permission", "Node", "unknown: Pods")
}
