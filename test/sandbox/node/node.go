// Package node plays everything in a Kubernetes cluster that is not the control
// plane: scheduler, kubelets, volume provisioner, load balancer, and each
// database with its sidecar. It runs no container. It knows the controller under
// test only through the API server and the sidecar protocol, so it serves opslog
// and KubeBlocks alike. It is not a supported API.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	workers    = 16
	claimIndex = "claim"
)

// Options size the simulation. The zero value is three machines of 64 CPUs and
// 256Gi that start a pod at once.
type Options struct {
	Machines    int
	CPU, Memory string        // of each machine
	StartDelay  time.Duration // from scheduled to running
	// LabelRoles writes role labels itself, instead of reporting roles in Events.
	LabelRoles bool
	// FirstLeads has a component wait for its pod 0 as its first leader, so that two runs agree.
	FirstLeads bool
	// Elsewhere picks the pods that are only scheduled, for something else to run and to remove.
	Elsewhere func(*corev1.Pod) bool
}

// A Node is a running simulation.
type Node struct {
	opts     Options
	client   kubernetes.Interface
	queue    workqueue.TypedRateLimitingInterface[task]
	stop     func()
	pods     corelisters.PodLister
	podIndex cache.Indexer
	claims   corelisters.PersistentVolumeClaimLister
	services corelisters.ServiceLister
	machines corelisters.NodeLister
	classes  storagelisters.StorageClassLister

	// mu guards what follows, and every member and database. It is never held
	// across a request.
	mu            sync.Mutex
	members       map[types.UID]*member
	databases     map[databaseKey]*database
	reserved      map[string]demand // by machine
	unscheduled   map[task]bool
	addresses     *addressPool
	faults        map[faultKey]Fault
	faultsChanged chan struct{} // closed and replaced at each change
	journal       Journal
}

type taskKind int

const (
	podTask taskKind = iota
	claimTask
	serviceTask
)

// A task is an object to bring up to date.
type task struct {
	kind            taskKind
	namespace, name string
}

// Start registers the machines and storage classes and begins to answer. The
// context bounds only the start; call Stop to end it.
func Start(ctx context.Context, config *rest.Config, opts Options) (*Node, error) {
	opts.Machines, opts.CPU, opts.Memory = cmp.Or(opts.Machines, 3), cmp.Or(opts.CPU, "64"), cmp.Or(opts.Memory, "256Gi")
	config = rest.CopyConfig(config)
	config.QPS, config.UserAgent, config.ContentType = -1, "sandbox-node", runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	n := &Node{
		opts:          opts,
		client:        client,
		members:       map[types.UID]*member{},
		databases:     map[databaseKey]*database{},
		reserved:      map[string]demand{},
		unscheduled:   map[task]bool{},
		addresses:     newAddressPool(),
		faultsChanged: make(chan struct{}),
	}
	if err := errors.Join(n.createMachines(ctx), n.createStorageClasses(ctx), n.createFaultList(ctx)); err != nil {
		return nil, fmt.Errorf("set up the simulated node: %w", err)
	}
	if err := n.run(ctx); err != nil {
		n.Stop()
		return nil, fmt.Errorf("start the simulated node: %w", err)
	}
	return n, nil
}

// Stop ends the simulation and leaves the objects as they are.
func (n *Node) Stop() {
	n.stop()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range n.members {
		m.closeSidecar()
	}
}

func (n *Node) run(startCtx context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(startCtx))
	n.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](10*time.Millisecond, 5*time.Second))
	all := informers.NewSharedInformerFactory(n.client, 0)
	system := informers.NewSharedInformerFactoryWithOptions(n.client, 0, informers.WithNamespace(FaultNamespace))
	var running sync.WaitGroup
	n.stop = func() {
		cancel()
		n.queue.ShutDown()
		running.Wait()
		all.Shutdown()
		system.Shutdown()
	}

	core, classes := all.Core().V1(), all.Storage().V1().StorageClasses()
	n.pods, n.podIndex = core.Pods().Lister(), core.Pods().Informer().GetIndexer()
	n.claims, n.services = core.PersistentVolumeClaims().Lister(), core.Services().Lister()
	n.machines, n.classes = core.Nodes().Lister(), classes.Lister()
	err := errors.Join(
		core.Pods().Informer().AddIndexers(cache.Indexers{claimIndex: indexByClaim}),
		watch(core.Pods().Informer(), n.podChanged),
		watch(core.PersistentVolumeClaims().Informer(), n.claimChanged),
		watch(core.Services().Informer(), n.serviceChanged),
		watch(core.Nodes().Informer(), n.machineChanged),
		watch(classes.Informer(), n.classChanged),
		watch(system.Core().V1().ConfigMaps().Informer(), n.faultListChanged),
	)
	if err != nil {
		return err
	}
	for _, factory := range []informers.SharedInformerFactory{system, all} {
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(startCtx.Done())
	}
	for range workers {
		running.Go(func() {
			for n.work(ctx) {
			}
		})
	}
	return startCtx.Err()
}

// watch calls changed for every version of every object. An object that was
// replaced under its name between two looks is reported gone first.
func watch[T interface{ GetUID() types.UID }](informer cache.SharedIndexInformer, changed func(obj T, gone bool)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { changed(obj.(T), false) },
		UpdateFunc: func(before, after any) {
			if before.(T).GetUID() != after.(T).GetUID() {
				changed(before.(T), true)
			}
			changed(after.(T), false)
		},
		DeleteFunc: func(obj any) {
			if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = missed.Obj
			}
			changed(obj.(T), true)
		},
	})
	return err
}

func (n *Node) work(ctx context.Context) bool {
	t, done := n.queue.Get()
	if done {
		return false
	}
	defer n.queue.Done(t)
	var err error
	switch t.kind {
	case podTask:
		err = n.syncPod(ctx, t)
	case claimTask:
		err = n.syncClaim(ctx, t)
	case serviceTask:
		err = n.syncService(ctx, t)
	}
	if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
		n.queue.Forget(t)
		return true
	}
	if n.queue.NumRequeues(t) == 8 { // conflicts are routine; say so once when an error lasts
		slog.Warn("the simulated node keeps failing", "namespace", t.namespace, "name", t.name, "error", err)
	}
	n.queue.AddRateLimited(t)
	return true
}

func indexByClaim(obj any) ([]string, error) {
	pod := obj.(*corev1.Pod)
	var keys []string
	for _, claim := range claimsOf(pod) {
		keys = append(keys, pod.Namespace+"/"+claim)
	}
	return keys, nil
}

func claimsOf(pod *corev1.Pod) []string {
	var names []string
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}
