package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const dependentKinds = "pods,services,secrets,configmaps,serviceaccounts,roles,rolebindings,poddisruptionbudgets"

// inventory lists all that a database needs, with UIDs.
func inventory(e *harness.Env) []string {
	const each = `jsonpath={range .items[*]}{.kind}/{.metadata.name}/{.metadata.uid}{.metadata.deletionTimestamp} {end}`
	all := strings.Fields(e.Kubectl("get", dependentKinds+",pvc", "-o", each))
	return slices.DeleteFunc(all, func(entry string) bool { return strings.Contains(entry, ".witness/") })
}

// awaitOwners waits until every dependent has these kinds of owner, of which a star marks the controller.
func awaitOwners(e *harness.Env, want string) {
	e.T.Helper()
	const each = `jsonpath={range .items[*]}{.metadata.name} {range .metadata.ownerReferences[*]}{.kind}{.controller}{end}{"\n"}{end}`
	e.Eventually("the owners to be "+want, func() error {
		for line := range strings.Lines(e.Kubectl("get", dependentKinds, "-o", each)) {
			name, owners, _ := strings.Cut(strings.TrimSpace(line), " ")
			if !strings.Contains(name, ".") && strings.ReplaceAll(owners, "true", "*") != want {
				return errors.New(line)
			}
		}
		return nil
	})
}

func setPolicy(e *harness.Env, db harness.Database, policy string) {
	e.Kubectl("patch", "cluster", db.Cluster, "--type=merge", "-p", `{"spec": {"terminationPolicy": "`+policy+`"}}`)
}

func TestDoNotTerminateHoldsAgainstTheGarbageCollector(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a control plane of its own")
	}
	t.Parallel()
	site, db := harness.Private(t, sandbox.Options{Definitions: true}), harness.Etcd
	site.StartControllersT(t, "garbagecollector")
	site.StartEngineIn("standalone")
	const both, anchorAlone = "ConfigMap*Cluster", "ConfigMap*"
	foreground, orphan, uninstalled, crd := site.Sub(t), site.Sub(t), site.Sub(t), site.Sub(t)
	before := map[*harness.Env][]string{}
	for _, e := range []*harness.Env{orphan, uninstalled, crd} {
		e.Create(db, "terminationPolicy: Delete", "terminationPolicy: DoNotTerminate")
	}
	foreground.Create(db)
	pods := foreground.PodUIDs(db)
	setPolicy(foreground, db, "DoNotTerminate")
	for _, e := range []*harness.Env{foreground, orphan, uninstalled, crd} {
		awaitOwners(e, both)
		before[e] = inventory(e)
	}
	equal(t, "the pods that were protected later", foreground.PodUIDs(db), pods)
	// This is how the guide has a user look for the anchor.
	listed := foreground.Kubectl("get", "pods,services,secrets,configmaps,pdb", "-l", "app.kubernetes.io/instance=meta",
		"--no-headers", "-o", "custom-columns=NAME:.metadata.name,CONTROLLER:.metadata.ownerReferences[?(@.controller==true)].name")
	for line := range strings.Lines(listed) {
		if columns := strings.Fields(line); !strings.Contains(columns[0], ".") {
			equal(t, "the controller of "+columns[0], columns[1], "meta.anchor")
		}
	}
	survives := func(what string, e *harness.Env) {
		t.Helper()
		awaitOwners(e, anchorAlone) // The garbage collector has judged each object.
		equal(t, what, inventory(e), before[e])
	}

	// With nothing to wait for, the garbage collector may end a foreground deletion before it has judged every dependent.
	foreground.Put(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: slow, finalizers: [example.com/slow], ownerReferences: [
		{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, name: meta, blockOwnerDeletion: true, uid: ` + string(foreground.Cluster(db).UID) + `}]}}`)
	site.StopEngine()
	foreground.Kubectl("delete", "cluster", db.Cluster, "--cascade=foreground", "--wait=false")
	orphan.Kubectl("delete", "cluster", db.Cluster, "--cascade=orphan", "--wait=false")
	survives("after a foreground deletion", foreground)
	foreground.Kubectl("patch", "lease", "slow", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	survives("after an orphaning", orphan)
	foreground.Kubectl("drain", foreground.Pods(db)[0].Spec.NodeName, "--dry-run=client", "--delete-emptydir-data")
	exits(site, 0, "meta.anchor", "uninstall", "--mode", "standalone")
	exits(site, 0, "delete pdb -n "+uninstalled.Namespace+" meta-etcd-opslog", "uninstall", "--mode", "standalone")
	uninstalled.Kubectl("delete", "cluster", db.Cluster)
	survives("after an uninstall and a deletion", uninstalled)

	t.Log("repairs go on, and the policy can still be changed")
	site.StartEngineIn("standalone")
	follower := followerOf(foreground, db)
	foreground.Kubectl("delete", "pod", follower, "--wait=false")
	foreground.AwaitReplaced(follower, pods[follower])
	foreground.AwaitRunning(db)
	awaitOwners(foreground, both)
	setPolicy(foreground, db, "Delete")
	awaitEmptyNamespace(foreground)
	awaitOwners(orphan, both)
	setPolicy(orphan, db, "Delete")
	survives("once an orphaning is let through", orphan)

	t.Log("a new Cluster takes the pods over, and needs no anchor")
	pods = uninstalled.PodUIDs(db)
	uninstalled.Create(db)
	awaitOwners(uninstalled, "Cluster*")
	equal(t, "the adopted pods", uninstalled.PodUIDs(db), pods)
	uninstalled.Kubectl("delete", "cluster", db.Cluster, "--cascade=foreground")
	awaitEmptyNamespace(uninstalled)
	site.Replay("-A")

	site.StopEngine()
	exits(site, 0, "Finalizers taken off", "uninstall", "--mode", "standalone")
	site.Kubectl("delete", "crd", "clusters.apps.kubeblocks.io")
	crd.Eventually("the garbage collector to take the witness", func() error {
		if crd.Get(db.Cluster+".witness", &corev1.ConfigMap{}) == nil {
			return errors.New("it is still there")
		}
		return nil
	})
	equal(t, "after the CRD's deletion", inventory(crd), before[crd])
}

func TestAnAdmissionPolicyRefusesToDeleteAProtectedCluster(t *testing.T) {
	t.Parallel()
	e, db := harness.Private(t, sandbox.Options{CRDs: true, NoNode: true}), harness.Etcd
	manifest, err := os.ReadFile("../../deploy/admission/deletion.yaml")
	e.Must(err)
	e.Put(string(manifest))
	const cluster = "{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: %s}, spec: {terminationPolicy: %s}}"
	other := e.Sub(t)
	e.Put(fmt.Sprintf(cluster, db.Cluster, "DoNotTerminate"))
	e.Put(fmt.Sprintf(cluster, "spare", "Delete"))
	other.Put(fmt.Sprintf(cluster, db.Cluster, "Delete"))
	deletion := func(refusal string, args ...string) {
		t.Helper()
		e.Eventually(fmt.Sprintf("deleting %s to give %q", args, refusal), func() error {
			r := e.Run(nil, e.Sandbox.Kubectl, append([]string{"delete", "-n", e.Namespace, "--dry-run=server"}, args...)...)
			if (r.Status != 0) != (refusal != "") || !strings.Contains(r.Stderr, refusal) {
				return errors.New(r.Output())
			}
			return nil
		})
	}
	deletion("DoNotTerminate", "cluster", db.Cluster, "--cascade=foreground")
	deletion("its Cluster meta", "namespace", e.Namespace)
	deletion("", "cluster", "spare")
	deletion("", "namespace", other.Namespace)
	setPolicy(e, db, "Delete")
	deletion("", "cluster", db.Cluster)
	deletion("", "namespace", e.Namespace)

	t.Log("without the CRD it blocks nothing")
	setPolicy(e, db, "DoNotTerminate")
	deletion("its Cluster meta", "namespace", e.Namespace)
	e.Kubectl("delete", "crd", "clusters.apps.kubeblocks.io")
	deletion("", "namespace", e.Namespace)
}

func evict(e *harness.Env, pod string, dryRun ...string) error {
	return e.Clientset.PolicyV1().Evictions(e.Namespace).Evict(e.T.Context(), &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: pod}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun},
	})
}

// awaitBudgets waits until the budgets are these, each as NAME:HEALTHY/NEEDED by the disruption controller's count.
func awaitBudgets(e *harness.Env, want string) {
	e.T.Helper()
	e.Eventually("the budgets to be "+want, func() error {
		var list policyv1.PodDisruptionBudgetList
		e.Must(e.Client.List(e.T.Context(), &list, client.InNamespace(e.Namespace)))
		var got []string
		for _, b := range list.Items {
			got = append(got, fmt.Sprintf("%s:%d/%d", b.Name, b.Status.CurrentHealthy, b.Status.DesiredHealthy))
		}
		if strings.Join(got, " ") != want {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
}

func TestADrainTakesOneMemberAtATime(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a control plane of its own")
	}
	t.Parallel()
	e, db := harness.Private(t, sandbox.Options{Definitions: true}), harness.Etcd
	e.StartControllersT(t, "disruption")

	t.Log("an engine that was upgraded without its permissions says so, and runs ops")
	account := e.Account("standalone")
	var roles rbacv1.ClusterRoleList
	e.Must(e.Client.List(t.Context(), &roles))
	role := roles.Items[slices.IndexFunc(roles.Items, func(r rbacv1.ClusterRole) bool { return strings.HasPrefix(r.Name, "opslog-") })]
	role.Rules = slices.DeleteFunc(role.Rules, func(r rbacv1.PolicyRule) bool {
		return r.APIGroups[0] == "policy" || r.Resources[0] == "limitranges"
	})
	e.Must(e.Client.Update(t.Context(), &role))
	e.StartEngine("--kubeconfig", account)
	e.Create(db)
	awaitWhy(e, db, "may not read PodDisruptionBudgets")
	e.AwaitSucceed(e.Submit("scale-out", db, "--replicas", "1"), "1/1")
	pods := e.PodUIDs(db)
	e.StopEngine()
	e.StartEngineIn("standalone")
	awaitBudgets(e, "meta-etcd-opslog:4/3")
	equal(t, "the pods", e.PodUIDs(db), pods)

	cure := e.Fault(node.Fault{Kind: node.NeverReady, Name: db.Pod(3), ExceptUID: pods[db.Pod(3)]})
	e.Must(evict(e, db.Pod(3)))
	blocked := func(pod string) {
		t.Helper()
		if err := evict(e, pod, metav1.DryRunAll); err == nil || !strings.Contains(err.Error(), "disruption budget") {
			t.Errorf("evicting %s gives %v", pod, err)
		}
	}
	blocked(db.Pod(2))

	t.Log("with two members unready, either may hold the quorum")
	cureSecond := e.Fault(node.Fault{Kind: node.NeverReady, Name: db.Pod(2)})
	awaitBudgets(e, "meta-etcd-opslog:2/3")
	blocked(db.Pod(2))
	cure()
	awaitBudgets(e, "meta-etcd-opslog:3/3")
	e.Must(evict(e, db.Pod(2), metav1.DryRunAll))
	cureSecond()

	e.Kubectl("create", "pdb", "own", "--selector=app.kubernetes.io/instance=meta", "--min-available=2")
	awaitBudgets(e, "own:4/2")
	awaitWhy(e, db, "raise that to 3")
	e.Must(evict(e, db.Pod(1), metav1.DryRunAll))
	e.Kubectl("delete", "pdb", "own")
	e.AwaitRunning(db)
	e.AwaitSucceed(e.Submit("scale-in", db, "--replicas", "1"), "1/1")
	awaitBudgets(e, "meta-etcd-opslog:3/2")

	t.Log("a roll that has stopped lets no drain spread its change, though every member is Ready")
	first := db.Pod(2)
	if e.Leader(db) == first {
		first = db.Pod(1)
	}
	cure = e.Fault(node.Fault{Kind: node.CrashLoop, Name: first, ExceptUID: e.PodUIDs(db)[first]})
	op := e.Submit("vscale", db, "--cpu", "200m", "--memory", "1Gi")
	e.AwaitWait(op, "UpdateFailed", "Pod/"+first)
	cure()
	awaitBudgets(e, "meta-etcd-opslog:3/3")
	blocked(db.Pod(0))
	awaitWhy(e, db, "blocks drains")
	e.Opslog("undo", "-n", e.Namespace, op, "--auto-approve", "--wait")
	awaitBudgets(e, "meta-etcd-opslog:3/2")
	e.Replay("-A")
}
