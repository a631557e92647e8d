// Package kubeblocks tells which release of KubeBlocks is installed, and whether its ops controller is on.
package kubeblocks

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/opslog/opslog/events/record"
)

// The label that KubeBlocks' chart gives its controllers' pods, and the containers of the manager and of the one that makes backups.
const (
	Selector        = "app.kubernetes.io/name=kubeblocks"
	Container       = "manager"
	BackupContainer = "dataprotection"
)

// WorkloadKinds exist only where KubeBlocks manages the pods.
var WorkloadKinds = []record.Kind{record.KindComponent, record.KindInstanceSet}

// SwitchOff says how to switch the ops controller off.
const SwitchOff = "set the Helm value controllers.operations.enabled=false"

// Managers names the manager's pods that may be running, as namespace/name, by whether they run ops.
type Managers struct {
	On, Off []string
	// Known and Unknown each say which of them runs which release: one that opslog knows, and one that it does not. Either may be empty.
	Known, Unknown string
}

func (m *Managers) add(pod *corev1.Pod) {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == Container })
	if i < 0 || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return
	}
	release, known := releaseOf(pod, pod.Spec.Containers[i])
	if runs := fmt.Sprintf("the pod %s/%s runs %s", pod.Namespace, pod.Name, release); known {
		m.Known = runs
	} else if release != "" {
		m.Unknown = runs
	}
	list := &m.On
	for _, arg := range slices.Concat(pod.Spec.Containers[i].Command, pod.Spec.Containers[i].Args) {
		if name, value, _ := strings.Cut(arg, "="); name == "--operations" {
			list = &m.On
			if on, err := strconv.ParseBool(value); err == nil && !on {
				list = &m.Off
			}
		}
	}
	*list = append(*list, pod.Namespace+"/"+pod.Name)
	slices.Sort(*list)
}

// Find looks for the manager in every namespace.
func Find(ctx context.Context, client corev1client.CoreV1Interface) (m Managers, err error) {
	pods, err := client.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: Selector})
	if err != nil {
		return m, err
	}
	for i := range pods.Items {
		m.add(&pods.Items[i])
	}
	return m, nil
}

// Watch returns once it has listed the pods, and goes on calling changed with each change until ctx ends.
func Watch(ctx context.Context, client corev1client.CoreV1Interface, changed func(Managers)) {
	var pods cache.Store
	var informer cache.Controller
	var reporting sync.Mutex
	report := func(any) {
		reporting.Lock()
		defer reporting.Unlock()
		var m Managers
		for _, pod := range pods.List() {
			m.add(pod.(*corev1.Pod))
		}
		changed(m)
	}
	selected := func(o *metav1.ListOptions) { o.LabelSelector = Selector }
	pods, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(client.RESTClient(), "pods", metav1.NamespaceAll, selected),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			// Half of the first list could show the pod that is off and not the one that is on.
			AddFunc: func(pod any, listed bool) {
				if !listed {
					report(pod)
				}
			},
			UpdateFunc: func(_, pod any) { report(pod) },
			DeleteFunc: report,
		},
	})
	go informer.RunWithContext(ctx)
	if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		report(nil)
	}
}
