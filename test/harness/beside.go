package harness

import (
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/deploy/permissions"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// Sub gives a subtest a namespace of its own on the same site.
func (e *Env) Sub(t *testing.T) *Env {
	t.Helper()
	sub := newEnv(t, e.site)
	sub.Timeout = e.Timeout
	return sub
}

// With returns the same site and namespace, reporting to another test.
func (e *Env) With(t *testing.T) *Env {
	same := *e
	same.T = t
	return &same
}

// Account returns the kubeconfig of a new user who has just the documented
// permissions of a mode. The user's name is that of the mode.
func (e *Env) Account(mode string) string {
	e.T.Helper()
	user, err := e.AddUser(mode)
	e.Must(err)
	name := metav1.ObjectMeta{Name: fmt.Sprintf("opslog-%s-%d", mode, submitted.Add(1))}
	e.Must(e.Client.Create(e.T.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: permissions.Rules(mode)}))
	e.Must(e.Client.Create(e.T.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: mode}},
	}))
	e.Eventually("the role to take effect", func() error {
		if r := e.Run(nil, e.Sandbox.Kubectl, "auth", "can-i", "list", "pods", "-A", "--as", mode); r.Status != 0 {
			return fmt.Errorf("kubectl auth can-i: %s", r.Output())
		}
		return nil
	})
	return user.Kubeconfig
}

// StartEngineIn starts the engine in a mode, with no more than that mode's permissions.
func (e *Env) StartEngineIn(mode string, args ...string) {
	e.T.Helper()
	e.StartEngine(append([]string{"--mode", mode, "--kubeconfig", e.Account(mode)}, args...)...)
}

// Request creates an OpsRequest on a Cluster. Fields is the rest of its spec, as the inside of a YAML flow map.
func (e *Env) Request(name, cluster, fields string) string {
	e.T.Helper()
	const manifest = "apiVersion: %s\nkind: OpsRequest\nmetadata: {name: %s}\nspec: {clusterName: %s, %s}"
	e.Put(fmt.Sprintf(manifest, opsv1alpha1.GroupVersion, name, cluster, fields))
	return name
}

// AwaitEnd waits until an op is in any final phase.
func (e *Env) AwaitEnd(name string) (op *opsv1alpha1.OpsRequest) {
	e.T.Helper()
	e.Eventually(name+" to end", func() error {
		if op = e.Op(name); !op.Status.Phase.Final() {
			return fmt.Errorf("its status is %+v", op.Status)
		}
		return nil
	})
	return op
}

// Object reads an object of the test's namespace, whatever its fields.
func (e *Env) Object(kind record.Kind, name string) (*unstructured.Unstructured, error) {
	object := e.named(kind, name)
	return object, e.Get(name, object)
}

// AwaitObject waits until an object exists.
func (e *Env) AwaitObject(kind record.Kind, name string) (object *unstructured.Unstructured) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("%s/%s to exist", kind, name), func() (err error) {
		object, err = e.Object(kind, name)
		return err
	})
	return object
}

// Put creates or updates the objects of a YAML stream in the test's namespace.
func (e *Env) Put(manifest string) {
	e.T.Helper()
	_, err := e.Apply(e.T.Context(), e.Namespace, []byte(manifest))
	e.Must(err)
}

// SetStatus merges YAML into an object's status, as the controller with that name would.
func (e *Env) SetStatus(controller string, kind record.Kind, name, status string) {
	e.T.Helper()
	patch, err := yaml.YAMLToJSON([]byte("status: " + status))
	e.Must(err)
	merge := client.RawPatch(types.MergePatchType, patch)
	e.Must(e.Client.Status().Patch(e.T.Context(), e.named(kind, name), merge, client.FieldOwner(controller)))
}

func (e *Env) named(kind record.Kind, name string) *unstructured.Unstructured {
	gvr, _ := kinds.Resource(kind)
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(gvr.GroupVersion().WithKind(string(kind)))
	object.SetNamespace(e.Namespace)
	object.SetName(name)
	return object
}
