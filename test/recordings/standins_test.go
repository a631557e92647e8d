package recordings

import (
	"encoding/json"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const patience = time.Minute

func resizePatch(t *testing.T, c corev1.Container) []byte {
	patch, err := json.Marshal(map[string]any{"spec": map[string]any{"containers": []corev1.Container{{Name: c.Name, Resources: c.Resources}}}})
	must(t, err)
	return patch
}

type sandboxNode struct {
	t               *testing.T
	node            *node.Node
	pods            corev1client.PodInterface
	name            string
	changes, events watch.Interface
	history
}

func newSandboxNode(t *testing.T, box *sandbox.Sandbox, name string) *sandboxNode {
	api := box.Clientset.CoreV1()
	n := &sandboxNode{t: t, node: box.Node, pods: api.Pods(metav1.NamespaceDefault), name: name}
	var err error
	n.changes, err = n.pods.Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: "0"})
	must(t, err)
	about := metav1.ListOptions{FieldSelector: "involvedObject.name=" + name, ResourceVersion: "0"}
	n.events, err = api.Events(metav1.NamespaceDefault).Watch(t.Context(), about)
	must(t, err)
	return n
}

func (n *sandboxNode) create(pod *corev1.Pod) {
	_, err := n.pods.Create(n.t.Context(), pod, metav1.CreateOptions{})
	must(n.t, err)
}

func (n *sandboxNode) delete() {
	must(n.t, n.pods.Delete(n.t.Context(), n.name, metav1.DeleteOptions{}))
}

func (n *sandboxNode) drain() {
	must(n.t, n.pods.EvictV1(n.t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: n.name}}))
}

func (n *sandboxNode) evict() { n.fault(string(node.Evicted)) }

func (n *sandboxNode) resize(c corev1.Container) {
	_, err := n.pods.Patch(n.t.Context(), n.name, types.StrategicMergePatchType, resizePatch(n.t, c), metav1.PatchOptions{}, "resize")
	must(n.t, err)
}

func (n *sandboxNode) fault(kind string) {
	must(n.t, n.node.SetFault(n.t.Context(), node.Fault{Kind: node.FaultKind(kind), Name: n.name}))
}

func (n *sandboxNode) await(what string, check func(*history) error) {
	deadline := time.After(patience)
	for err := check(&n.history); err != nil; err = check(&n.history) {
		var change watch.Event
		select {
		case change = <-n.changes.ResultChan():
		case change = <-n.events.ResultChan():
		case <-deadline:
			n.t.Fatalf("waiting for %s: %v", what, err)
		}
		switch object := change.Object.(type) {
		case *corev1.Pod:
			n.addPod(n.t, object, change.Type == watch.Deleted)
		case *corev1.Event:
			n.addEvent(object)
		default:
			n.t.Fatalf("a watch has ended: %v", object)
		}
	}
}

type modelNode struct {
	t     *testing.T
	world *model.World
	pod   record.Ref
	history
}

func newModelNode(t *testing.T, name string) *modelNode {
	return &modelNode{t: t, world: model.New(model.Options{}), pod: model.Ref(record.KindPod, name)}
}

func (n *modelNode) create(pod *corev1.Pod) { must(n.t, n.world.Put("test", pod)) }
func (n *modelNode) delete()                { must(n.t, n.world.Delete("test", n.pod)) }
func (n *modelNode) drain()                 { n.delete() }
func (n *modelNode) evict()                 { n.world.Evict(n.pod) }
func (n *modelNode) fault(kind string)      { n.world.SetFault(model.Fault{Kind: model.FaultKind(kind)}) }

func (n *modelNode) resize(c corev1.Container) {
	must(n.t, n.world.Write("test", record.Step{Verb: record.VerbResize, Target: n.pod, Body: resizePatch(n.t, c)}))
}

func (n *modelNode) await(what string, check func(*history) error) {
	for deadline := n.world.Now().Add(patience); ; n.world.Advance(n.world.Now().Add(time.Second)) {
		for _, o := range n.world.TakeObservations() {
			if o.Pod != nil {
				n.add(version{Object: o})
			} else if o.Event != nil {
				n.warnings = append(n.warnings, o.Event.Reason)
			}
		}
		err := check(&n.history)
		if err == nil {
			return
		}
		if n.world.Now().After(deadline) {
			n.t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}
