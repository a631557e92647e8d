package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// observerRole is all that observe mode is granted. KIND is Role or ClusterRole.
const observerRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: KIND
metadata: {name: USER}
rules:
  - apiGroups: [apps.kubeblocks.io, operations.kubeblocks.io, workloads.kubeblocks.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: ["", storage.k8s.io]
    resources: [pods, persistentvolumeclaims, services, events, resourcequotas, storageclasses, nodes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: KINDBinding
metadata: {name: USER}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: KIND, name: USER}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: USER}]
`

// observer returns a user who may only read, and no Secret.
func observer(e *harness.Env, name, roleKind string) sandbox.User {
	e.T.Helper()
	user, err := e.AddUser(name)
	e.Must(err)
	_, err = e.Apply(e.T.Context(), e.Namespace, []byte(strings.NewReplacer("KIND", roleKind, "USER", name).Replace(observerRole)))
	e.Must(err)
	core := kubernetes.NewForConfigOrDie(user.Config).CoreV1().RESTClient()
	list := func(resource string) error {
		return core.Get().Namespace(e.Namespace).Resource(resource).Do(e.T.Context()).Error()
	}
	e.Eventually("the role to take effect", func() error { return list("pods") })
	if err := list("secrets"); !apierrors.IsForbidden(err) {
		e.T.Fatalf("%s lists Secrets: %v", name, err)
	}
	return user
}

// playController writes an object of the Cluster meta, and then its status, as KubeBlocks or a kubelet would.
func playController(e *harness.Env, manifest string) *unstructured.Unstructured {
	e.T.Helper()
	u := &unstructured.Unstructured{}
	e.Must(yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "NOW", time.Now().UTC().Format(`"`+time.RFC3339+`"`))), u))
	u.SetNamespace(e.Namespace)
	u.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "kubeblocks", "app.kubernetes.io/instance": "meta", "apps.kubeblocks.io/component-name": "etcd"})
	status := u.Object["status"]
	// Admission goes by a cache, which may still hold a quota that was just deleted.
	e.Eventually(u.GetName()+" to be written", func() error {
		err := e.Client.Create(e.T.Context(), u)
		if apierrors.IsAlreadyExists(err) {
			return e.Client.Patch(e.T.Context(), u, client.Merge)
		}
		return err
	})
	if status != nil {
		u.Object["status"] = status
		e.Must(e.Client.Status().Patch(e.T.Context(), u, client.Merge))
	}
	return u
}

// TestObserveWithReadOnlyRoles plays a KubeBlocks that gets stuck, beside one
// engine with a ClusterRole and one with a Role alone.
func TestObserveWithReadOnlyRoles(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{Audit: true, CRDs: true, NoNode: true})
	for kind, group := range map[string]string{"InstanceSet": "workloads.kubeblocks.io", "Component": "apps.kubeblocks.io"} {
		crd := strings.NewReplacer("PLURAL", strings.ToLower(kind)+"s", "GROUP", group, "KIND", kind, "served: true", "served: true, subresources: {status: {}}")
		_, err := e.Apply(t.Context(), "", []byte(crd.Replace(workloadCRD)))
		e.Must(err)
	}
	wide, confined := observer(e, "observer-wide", "ClusterRole"), observer(e, "observer-confined", "Role")
	refused(t, e.TryOpslog("run", "--data", e.Data, "--listen", "127.0.0.1:0", "--kubeconfig", confined.Kubeconfig), "forbidden", "--namespaces")

	const (
		cluster = `{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: meta}, status: {phase: Running, observedGeneration: %d},
			spec: {terminationPolicy: Delete, componentSpecs: [{name: etcd, componentDef: etcd, replicas: %d, env: [{name: PASSWORD, value: observed-password}]}]}}`
		component = `{apiVersion: apps.kubeblocks.io/v1, kind: Component, metadata: {name: meta-etcd}, spec: {replicas: %d}, status: {observedGeneration: %d}}`
		set       = `{apiVersion: workloads.kubeblocks.io/v1, kind: InstanceSet, metadata: {name: meta-etcd}, spec: {replicas: %d}, status: {observedGeneration: %d}}`
		pod       = `{apiVersion: v1, kind: Pod, metadata: {name: meta-etcd-%d}, spec: {nodeName: node-a, containers: [{name: etcd, image: etcd}]},
			status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}}`
		op = `{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: grow}, status: %s,
			spec: {type: HorizontalScaling, clusterName: meta, horizontalScaling: [{componentName: etcd, scaleOut: {replicaChanges: 1}}]}}`
		warning = `{apiVersion: v1, kind: Event, metadata: {name: %s}, type: Warning, reason: FailedReconcile, message: %q, firstTimestamp: NOW, lastTimestamp: NOW,
			involvedObject: {kind: InstanceSet, namespace: %s, name: meta-etcd, uid: %s}}`
	)
	play := func(format string, args ...any) *unstructured.Unstructured {
		t.Helper()
		return playController(e, fmt.Sprintf(strings.ReplaceAll(format, "\t", " "), args...))
	}
	play(cluster, 1, 1)
	play(component, 1, 1)
	uid := play(set, 1, 1).GetUID()
	play(pod, 0)

	var engines []*sandbox.Engine
	for _, options := range []sandbox.EngineOptions{{Kubeconfig: wide.Kubeconfig}, {Kubeconfig: confined.Kubeconfig, Args: []string{"--namespaces", e.Namespace}}} {
		options.Binary, options.Mode, options.Data = harness.Binary(t), "observe", filepath.Join(e.Dir, fmt.Sprint("observer-", len(engines)))
		engine, err := e.Sandbox.StartEngine(t.Context(), options)
		e.Must(err)
		engines = append(engines, engine)
	}
	bothSay := func(reason, object string, words ...string) {
		t.Helper()
		for _, e.Engine = range engines {
			e.AwaitWait("grow", reason, object)
			// The wait may have stood already, behind another and in other words.
			e.Eventually(fmt.Sprint("why to say ", words), func() error {
				why := e.Opslog("why", "grow")
				if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(why, word) }) {
					return errors.New(why)
				}
				return nil
			})
		}
	}

	t.Log("a Warning counts only on the object that it is about")
	play(cluster, 2, 2)
	play(op, "{phase: Running, progress: 0/1, clusterGeneration: 2, startTimestamp: NOW, lastConfiguration: {components: {etcd: {replicas: 1}}}}")
	play(component, 2, 2)
	play(set, 2, 1)
	play(warning, "namesake", "an error of an earlier InstanceSet", e.Namespace, "another-uid")
	bothSay("ControllerSilent", "InstanceSet/meta-etcd", "1 of 2 up")
	play(warning, "own", "it broke \x1b[2J", e.Namespace, uid)
	bothSay("ControllerError", "InstanceSet/meta-etcd", `it broke \x1b[2J`)

	t.Log("and only while that lags")
	play(set, 2, 2)
	bothSay("PodMissing", "Pod/meta-etcd-1", "does not show why")
	quota := play(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {pods: "1"}}, status: {hard: {pods: "1"}, used: {pods: "1"}}}`)
	bothSay("Refused", "Pod/meta-etcd-1", "ResourceQuota tight")

	t.Log("with its engine gone, why reads the cluster under the same Role")
	e.Must(engines[1].Stop())
	direct := e.Opslog("why", "grow", "--server", engines[1].URL, "--kubeconfig", confined.Kubeconfig)
	mentions(t, direct, "Pod/meta-etcd-1: Refused", "ResourceQuota tight")

	t.Log("the op ends")
	e.Engine = engines[0]
	e.Must(e.Client.Delete(t.Context(), quota))
	play(pod, 1)
	play(op, "{phase: Succeed, progress: 1/1, completionTimestamp: NOW}")
	story := e.Opslog("timeline", "grow", "--follow")
	t.Log(story)
	mentions(t, story, "ControllerError", "Refused", "Succeed 1/1")
	if strings.Contains(story, "earlier InstanceSet") {
		t.Error("the timeline tells of a Warning about another object")
	}
	if strings.Contains(e.Opslog("replay", "grow", "--at", fmt.Sprint(e.Head()), "-o", "json"), "observed-password") {
		t.Error("the log holds a password")
	}
	if n := e.Replay("-A"); n < 5 {
		t.Errorf("four waits and an end took %d decisions", n)
	}
	e.Must(e.Engine.Stop())

	writes, err := e.Writes()
	e.Must(err)
	// Asking what one may do stores nothing.
	byObservers := slices.DeleteFunc(slices.Clone(writes), func(w sandbox.Write) bool {
		return !strings.HasPrefix(w.User, "observer-") || strings.HasPrefix(w.Resource, "selfsubject")
	})
	if len(writes) == 0 || len(byObservers) > 0 {
		t.Errorf("of %d writes, the observers tried %v", len(writes), byObservers)
	}
}
