package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/test/harness"
)

// awaitWhy waits until opslog why says something about a Cluster, and returns all that it says.
func awaitWhy(e *harness.Env, db harness.Database, text string) (said string) {
	e.T.Helper()
	e.Eventually("why to say "+text, func() error {
		if said = strings.Join(strings.Fields(e.TryOpslog("why", "-n", e.Namespace, "cluster/"+db.Cluster).Output()), " "); !strings.Contains(said, text) {
			return fmt.Errorf("it says: %s", said)
		}
		return nil
	})
	return said
}

func awaitClusterGone(e *harness.Env, db harness.Database) {
	e.T.Helper()
	e.Eventually("the Cluster to go", func() error {
		if err := e.Get(db.Cluster, &appsv1.Cluster{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is still there: %w", err)
		}
		return nil
	})
}

func TestARenamedComponentKeepsItsClaims(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db, "terminationPolicy: Delete", "terminationPolicy: DoNotTerminate")
	claims := e.ClaimUIDs(db)
	rename := func(name string) {
		e.Kubectl("patch", "cluster", db.Cluster, "--type=json", "-p", `[{"op": "replace", "path": "/spec/componentSpecs/0/name", "value": "`+name+`"}]`)
	}
	stillThere := func() {
		t.Helper()
		now := e.ClaimUIDs(db)
		maps.DeleteFunc(now, func(name string, _ types.UID) bool { return claims[name] == "" })
		equal(t, "the claims of the old name", now, claims)
	}

	rename("etcd2")
	awaitWhy(e, db, "kubectl delete pvc -n "+e.Namespace+" "+strings.Join(names(claims), " "))
	e.AwaitRunning(harness.Database{Cluster: db.Cluster, Component: "etcd2"})
	stillThere()

	rename("etcd")
	awaitWhy(e, db, "data-meta-etcd2-0 data-meta-etcd2-1 data-meta-etcd2-2")
	e.AwaitRunning(db)
	stillThere()
	e.Kubectl("delete", "pvc", "data-meta-etcd2-0", "data-meta-etcd2-1", "data-meta-etcd2-2")
	awaitWhy(e, db, "Nothing waits")
}

func TestOrphaningDeletesNothing(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	pods, claims := e.PodUIDs(db), e.ClaimUIDs(db)

	e.Kubectl("delete", "cluster", db.Cluster, "--cascade=orphan", "--wait=false")
	// The sandbox has no garbage collector. This is what one does.
	for _, object := range strings.Fields(e.Kubectl("get", "pods,services", "-o", "name")) {
		e.Kubectl("patch", object, "--type=merge", "-p", `{"metadata": {"ownerReferences": null}}`)
	}
	e.Eventually("the engine to let the Cluster go", func() error {
		if finalizers := e.Cluster(db).Finalizers; len(finalizers) != 1 {
			return fmt.Errorf("it has the finalizers %v", finalizers)
		}
		return nil
	})
	e.Kubectl("patch", "cluster", db.Cluster, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	awaitClusterGone(e, db)
	equal(t, "the orphaned pods", e.PodUIDs(db), pods)
	equal(t, "the orphaned claims", e.ClaimUIDs(db), claims)

	e.Create(db)
	e.Eventually("the new Cluster to own the pods", func() error {
		for _, pod := range e.Pods(db) {
			if len(pod.OwnerReferences) != 1 || pod.OwnerReferences[0].UID != e.Cluster(db).UID {
				return fmt.Errorf("%s has the owners %v", pod.Name, pod.OwnerReferences)
			}
		}
		return nil
	})
	equal(t, "the adopted pods", e.PodUIDs(db), pods)
	awaitWhy(e, db, "Nothing waits")
}

func TestNoPasswordIsMadeOverRestoredClaims(t *testing.T) {
	e, db := harness.Parallel(t), harness.MySQL
	const secret = "orders-mysql-account-root"
	e.KubectlWith(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-orders-mysql-0"},
		"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "20Gi"}}}}`, "create", "-f", "-")
	example, err := fs.ReadFile(deploy.Examples, "mysql.yaml")
	e.Must(err)
	e.KubectlWith(string(example), "create", "-f", "-")

	said := awaitWhy(e, db, "the data on the claim data-orders-mysql-0 may have a password already")
	if err := e.Get(secret, &corev1.Secret{}); !apierrors.IsNotFound(err) || len(e.Pods(db)) > 0 {
		t.Fatalf("reading the Secret gives %v, and there are %d pods", err, len(e.Pods(db)))
	}

	for _, named := range regexp.MustCompile(`orders-mysql-account-(\w+)`).FindAllStringSubmatch(said, -1) {
		name, account := named[0], named[1]
		e.Kubectl("create", "secret", "generic", name, "--from-literal=username="+account, "--from-literal=password=from-the-backup")
		e.Kubectl("label", "secret", name, "app.kubernetes.io/managed-by=kubeblocks", "app.kubernetes.io/instance=orders")
	}
	e.AwaitRunning(db)
	var restored corev1.Secret
	e.Must(e.Get(secret, &restored))
	equal(t, "the password", string(restored.Data["password"]), "from-the-backup")
}
