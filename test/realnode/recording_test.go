package realnode

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// A change is one line of a watch stream.
type change struct {
	Time   time.Time                  `json:"time"`
	Type   watch.EventType            `json:"type"`
	Object *unstructured.Unstructured `json:"object"`
}

// A recording is a watch of a namespace and of the node.
type recording struct {
	*node
	mu      sync.Mutex
	changes []change
}

func (n *node) record() *recording {
	r := &recording{node: n}
	api, err := dynamic.NewForConfig(n.Config)
	n.Must(err)
	ctx, stop := context.WithCancel(n.T.Context())
	n.T.Cleanup(stop)
	since := time.Now()
	for kind, namespace := range map[record.Kind]string{
		record.KindCluster: n.Namespace, record.KindOpsRequest: n.Namespace, record.KindPod: n.Namespace, record.KindClaim: n.Namespace,
		record.KindEvent: n.Namespace, record.KindNode: "",
	} {
		resource, _ := kinds.Resource(kind)
		stream, err := api.Resource(resource).Namespace(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
		n.Must(err)
		go func() {
			for event := range stream.ResultChan() {
				object, isObject := event.Object.(*unstructured.Unstructured)
				history := kind == record.KindEvent || kind == record.KindOpsRequest
				if !isObject || history && object.GetCreationTimestamp().Add(time.Second).Before(since) {
					continue
				}
				r.mu.Lock()
				r.changes = append(r.changes, change{time.Now().UTC(), event.Type, object})
				r.mu.Unlock()
			}
		}()
	}
	return r
}

// history returns each version of each pod, in order.
func (r *recording) history() (pods []corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.changes {
		if c.Object.GetKind() == string(record.KindPod) {
			var pod corev1.Pod
			r.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(c.Object.Object, &pod))
			pods = append(pods, pod)
		}
	}
	return pods
}

// checkQuorum fails unless the database ran in two of three pods at all times.
func (r *recording) checkQuorum() {
	r.T.Helper()
	runs := map[string]bool{}
	for _, pod := range r.history() {
		statuses := pod.Status.ContainerStatuses
		runs[pod.Name] = pod.DeletionTimestamp == nil && len(statuses) > 0 && statuses[0].State.Running != nil
		running := 0
		for _, up := range runs {
			if up {
				running++
			}
		}
		if len(runs) == 3 && running < 2 {
			r.T.Fatalf("the quorum was lost: the database ran in %v", runs)
		}
	}
	if len(runs) != 3 {
		r.T.Fatalf("the pods were %v", runs)
	}
}

// save keeps what has been seen so far in the folder OPSLOG_RECORDINGS, if that is set. What no reader needs is left out.
func (r *recording) save(name string) {
	folder := os.Getenv("OPSLOG_RECORDINGS")
	if folder == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	for _, c := range r.changes {
		c.Object = c.Object.DeepCopy()
		c.Object.SetManagedFields(nil)
		unstructured.RemoveNestedField(c.Object.Object, "status", "images")
		for _, list := range []string{"initContainers", "containers"} {
			found, _, _ := unstructured.NestedFieldNoCopy(c.Object.Object, "spec", list)
			containers, _ := found.([]any)
			for _, container := range containers {
				for _, field := range []string{"command", "env", "volumeMounts"} {
					delete(container.(map[string]any), field)
				}
			}
		}
		r.Must(json.NewEncoder(w).Encode(c))
	}
	r.Must(w.Close())
	r.Must(os.WriteFile(filepath.Join(folder, name+".jsonl.gz"), file.Bytes(), 0o644))
}
