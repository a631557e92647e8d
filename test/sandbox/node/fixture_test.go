package node_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const definition = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: db}
spec:
  runtime: {containers: [{name: db, image: "db:1"}]}
  roles: [{name: learner, updatePriority: 1}, {name: leader, updatePriority: 3}, {name: follower, updatePriority: 2}]
  lifecycleActions:
    roleProbe: {exec: {command: [role]}}
    switchover: {exec: {command: [switch]}}
    memberLeave: {exec: {command: [leave]}}
`

const podWithClaim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-%[1]s}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: %[1]s
  labels: {app.kubernetes.io/instance: c, apps.kubeblocks.io/component-name: db, app.kubernetes.io/component: db}
spec:
  containers: [{name: db, image: "db:1", resources: {requests: {cpu: "%[2]s"}}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-%[1]s}}]
`

// A fixture is one test's namespace.
type fixture struct {
	*testing.T
	*sandbox.Sandbox
	ns string
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) apply(format string, args ...any) {
	f.Helper()
	_, err := f.Apply(f.Context(), f.ns, fmt.Appendf(nil, format, args...))
	f.must(err)
}

func (f fixture) kubectl(args ...string) {
	f.Helper()
	if out, err := f.Command(f.Context(), f.Kubectl, append([]string{"-n", f.ns}, args...)...).CombinedOutput(); err != nil {
		f.Fatalf("kubectl %v: %v\n%s", args, err, out)
	}
}

// set sets a fault and returns its cure.
func (f fixture) set(fault node.Fault) func() {
	fault.Namespace = f.ns
	f.must(f.Node.SetFault(f.Context(), fault))
	return func() { f.must(f.Node.ClearFault(f.Context(), fault)) }
}

func await[T any, P interface {
	*T
	client.Object
}](f fixture, name, what string, cond func(P) bool) P {
	f.Helper()
	var obj P
	sandbox.Eventually(f, name+" to be "+what, func() error {
		obj = new(T)
		if err := f.Client.Get(f.Context(), client.ObjectKey{Namespace: f.ns, Name: name}, obj); err != nil || cond(obj) {
			return err
		}
		return fmt.Errorf("it is %v", obj)
	})
	return obj
}

func hasCondition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == kind && c.Status == status && c.Reason == reason
		})
	}
}

func (f fixture) awaitReady(name string) *corev1.Pod {
	f.Helper()
	return await(f, name, "Ready", hasCondition(corev1.PodReady, corev1.ConditionTrue, ""))
}

func (f fixture) awaitGone(obj client.Object) {
	f.Helper()
	sandbox.Eventually(f, obj.GetName()+" to go", func() error {
		if err := f.Client.Get(f.Context(), client.ObjectKeyFromObject(obj), obj); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("it is %v", obj)
	})
}

// awaitEvent waits until the latest Event with this reason about an object has text in its message.
func (f fixture) awaitEvent(name, reason, text string) {
	f.Helper()
	sandbox.Eventually(f, fmt.Sprintf("Event %s on %s with %s", reason, name, text), func() error {
		events, err := f.Clientset.CoreV1().Events(f.ns).List(f.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		if err == nil && (len(events.Items) == 0 || !strings.Contains(events.Items[len(events.Items)-1].Message, text)) {
			return fmt.Errorf("events: %v", events.Items)
		}
		return err
	})
}

// call runs a lifecycle action and returns the reply's error, or the call's.
func call(ctx context.Context, pod *corev1.Pod, action string, parameters map[string]string) string {
	body, _ := json.Marshal(map[string]any{"action": action, "parameters": parameters})
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+pod.Status.PodIP+":3501/v1.0/action", strings.NewReader(string(body)))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	var reply struct{ Error string }
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return err.Error()
	}
	return reply.Error
}
