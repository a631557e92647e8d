package e2e

import (
	"fmt"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/deploy/permissions"
	"github.com/opslog/opslog/test/harness"
)

func TestRebuildInPlaceOnANamedNode(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	member, pods, claims := followerOf(e, db), e.PodUIDs(db), e.ClaimUIDs(db)
	target := "simulated-0"
	for _, pod := range e.Pods(db) {
		if pod.Name == member && pod.Spec.NodeName == target {
			target = "simulated-1"
		}
	}
	const request = "type: RebuildInstance, force: true, " +
		"rebuildFrom: [{componentName: etcd, inPlace: true, instances: [{name: %s, targetNodeName: %s}]}]"
	failsWith(e, e.Request("nowhere", db.Cluster, fmt.Sprintf(request, member, "nowhere")), "Node nowhere does not exist")
	e.AwaitSucceed(e.Request("rebuild", db.Cluster, fmt.Sprintf(request, member, target)), "1/1")
	for _, pod := range e.Pods(db) {
		rebuilt, claim := pod.Name == member, "data-"+pod.Name
		equal(t, pod.Name+" is new", pod.UID != pods[pod.Name], rebuilt)
		equal(t, claim+" is new", e.ClaimUIDs(db)[claim] != claims[claim], rebuilt)
		if rebuilt {
			equal(t, "its node", pod.Spec.NodeName, target)
		}
	}
}

// lacksAPermission starts an engine in operate mode that may delete claims and not pods.
func lacksAPermission(e *harness.Env) {
	const name = "sparing"
	user, err := e.AddUser(name)
	e.Must(err)
	rules := slices.DeleteFunc(permissions.Rules("operate"), func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "pods") && slices.Contains(rule.Verbs, "delete")
	})
	e.Must(e.Client.Create(e.T.Context(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}))
	e.Kubectl("create", "clusterrolebinding", name, "--clusterrole", name, "--user", name)
	e.Eventually("the role to take effect", func() error {
		if r := e.Run(nil, e.Sandbox.Kubectl, "auth", "can-i", "list", "pods", "-A", "--as", name); r.Status != 0 {
			return fmt.Errorf("kubectl auth can-i: %s", r.Output())
		}
		return nil
	})
	e.StartEngine("--mode", "operate", "--kubeconfig", user.Kubeconfig)
	failsWith(e, e.Request("forbidden", "orders", rebuildInPlace), "needs opslog to delete a Pod")
	e.StopEngine()
}
