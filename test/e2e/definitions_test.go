package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/test/harness"
)

func TestTheDocumentedDefinition(t *testing.T) {
	e, db := harness.Parallel(t), harness.Database{Cluster: "shop", Component: "kv"}
	page, err := os.ReadFile("../../docs/guides/add-a-database.md")
	e.Must(err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	cluster := strings.LastIndex(example, "---\n")
	_, err = e.Apply(t.Context(), "", []byte(example[:cluster]))
	e.Must(err)
	e.Put(example[cluster:])
	e.AwaitRunning(db)

	rendered := func() string {
		return e.Kubectl("get", "configmap", "shop-kv-config", "-o", `jsonpath={.data.kv\.conf}`)
	}
	equal(t, "the rendered file", rendered(), "cache = 1G\n")
	var service corev1.Service
	e.Must(e.Get("shop-kv", &service))
	equal(t, "the role that the Service selects", service.Spec.Selector["kubeblocks.io/role"], "leader")
	var account corev1.Secret
	e.Must(e.Get("shop-kv-account-admin", &account))
	equal(t, "the password's length", len(account.Data["password"]), 16)

	before := e.PodUIDs(db)
	e.Kubectl("patch", "cluster", db.Cluster, "--type", "json", "-p", `[{"op": "remove", "path": "/spec/componentSpecs/0/configs"}]`)
	e.Eventually("the changed file to roll the pods", func() error {
		for name, uid := range e.PodUIDs(db) {
			if before[name] == uid {
				return fmt.Errorf("%s is as it was", name)
			}
		}
		return nil
	})
	e.AwaitRunning(db)
	equal(t, "the rendered file", rendered(), "cache = 64M\n")

	// A new password would lock every pod out of its own data.
	e.Must(e.Client.Delete(t.Context(), account.DeepCopy()))
	op := e.Submit("restart", db, "--force")
	e.AwaitWait(op, "SpecMismatch", "Secret/"+account.Name)
	if err := e.Get(account.Name, &corev1.Secret{}); !apierrors.IsNotFound(err) {
		t.Errorf("the lost password was replaced: %v", err)
	}
	account.ResourceVersion, account.UID = "", ""
	e.Must(e.Client.Create(t.Context(), &account))
	e.AwaitSucceed(op, "3/3")

	e.Kubectl("delete", "cluster", db.Cluster)
	equal(t, "what is left", e.Kubectl("get", "secrets,configmaps,serviceaccounts,roles,rolebindings", "-o", "name"), "")
}
