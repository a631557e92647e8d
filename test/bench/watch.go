package main

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

const timeout = 10 * time.Minute

var (
	clusterResource = appsv1.GroupVersion.WithResource("clusters")
	opResource      = opsv1.GroupVersion.WithResource("opsrequests")
)

// A watch lets the driver and the floor wait for pods and ops without polling.
type watch struct {
	core    kubernetes.Interface
	custom  dynamic.Interface
	pods    cache.Store
	ops     cache.Store
	stop    context.CancelFunc
	mu      sync.Mutex
	changed map[string]chan struct{} // by Cluster
}

func newWatch(ctx context.Context, config *rest.Config, opAdded func(*watch, *unstructured.Unstructured)) (_ *watch, err error) {
	w := &watch{changed: map[string]chan struct{}{}}
	config = rest.CopyConfig(config)
	config.QPS = -1
	if w.custom, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	if w.core, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	pods := informers.NewSharedInformerFactory(w.core, 0).Core().V1().Pods().Informer()
	ops := dynamicinformer.NewDynamicSharedInformerFactory(w.custom, 0).ForResource(opResource).Informer()
	w.pods, w.ops = pods.GetStore(), ops.GetStore()
	ctx, w.stop = context.WithCancel(ctx)
	for _, informer := range []cache.SharedIndexInformer{pods, ops} {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) {
				if op, ok := obj.(*unstructured.Unstructured); ok && opAdded != nil {
					opAdded(w, op)
				}
				w.announce(obj)
			},
			UpdateFunc: func(_, obj any) { w.announce(obj) },
			DeleteFunc: w.announce,
		}); err != nil {
			return nil, err
		}
		go informer.RunWithContext(ctx)
	}
	cache.WaitForCacheSync(ctx.Done(), pods.HasSynced, ops.HasSynced)
	return w, ctx.Err()
}

func (w *watch) announce(obj any) {
	var cluster string
	switch o := obj.(type) {
	case *corev1.Pod:
		cluster = o.Labels["app.kubernetes.io/instance"]
	case *unstructured.Unstructured:
		cluster, _, _ = unstructured.NestedString(o.Object, "spec", "clusterName")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if changed := w.changed[cluster]; changed != nil {
		close(changed)
		delete(w.changed, cluster)
	}
}

// await returns once done holds. It asks whenever a pod or an op of the Cluster changes.
func (w *watch) await(ctx context.Context, cluster string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		w.mu.Lock()
		if w.changed[cluster] == nil {
			w.changed[cluster] = make(chan struct{})
		}
		changed := w.changed[cluster]
		w.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *watch) pod(name string) *corev1.Pod {
	obj, _, _ := w.pods.GetByKey(namespace + "/" + name)
	pod, _ := obj.(*corev1.Pod)
	return pod
}

func (w *watch) opPhase(name string) opsv1.OpsPhase {
	obj, found, _ := w.ops.GetByKey(namespace + "/" + name)
	if !found {
		return ""
	}
	phase, _, _ := unstructured.NestedString(obj.(*unstructured.Unstructured).Object, "status", "phase")
	return opsv1.OpsPhase(phase)
}
