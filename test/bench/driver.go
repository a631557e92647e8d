package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const (
	namespace = metav1.NamespaceDefault
	replicas  = 3
	memory    = "512Mi"
)

const clusterManifest = `
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: %s}
spec:
  terminationPolicy: Delete
  componentSpecs:
    - name: db
      componentDef: bench-1.0.0
      replicas: 3
      resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {cpu: 100m, memory: 512Mi}}
      volumeClaimTemplates:
        - name: data
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

const opManifest = `
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {name: %s}
spec: {clusterName: %s, type: %s, %s}
`

func clusterName(i int) string { return fmt.Sprintf("bench%07d", i) }

func podNames(cluster string) []string {
	return []string{cluster + "-db-0", cluster + "-db-1", cluster + "-db-2"}
}

func serving(pod *corev1.Pod) bool {
	return pod != nil && sandbox.Ready(pod) && pod.Labels[apis.LabelRole] != ""
}

func parse(format string, args ...any) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	return u, yaml.Unmarshal(fmt.Appendf(nil, format, args...), &u.Object)
}

// A driver submits ops and checks the pods. It knows nothing of the controller.
type driver struct {
	*sandbox.Sandbox
	*watch
	// writesPhase is false for the floor, which leaves the Cluster's status alone.
	writesPhase bool
	created     int
	submitted   atomic.Int64
	// cpuOf differs from one vscale of a Cluster to the next.
	cpuOf []int
}

func newDriver(ctx context.Context, box *sandbox.Sandbox, writesPhase bool) (*driver, error) {
	w, err := newWatch(ctx, box.Config, nil)
	return &driver{Sandbox: box, watch: w, writesPhase: writesPhase}, err
}

func (d *driver) close() {
	d.stop()
	if err := d.Stop(); err != nil {
		progress("%v", err)
	}
}

// createClusters brings the number of running Clusters up to total.
func (d *driver) createClusters(ctx context.Context, total int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for ; d.created < total; d.created++ {
		name := clusterName(d.created)
		d.cpuOf = append(d.cpuOf, 100)
		group.Go(func() error {
			cluster, err := parse(clusterManifest, name)
			if err == nil {
				_, err = d.custom.Resource(clusterResource).Namespace(namespace).Create(ctx, cluster, metav1.CreateOptions{})
			}
			if err == nil {
				err = d.await(ctx, name, func() bool {
					return !slices.ContainsFunc(podNames(name), func(pod string) bool { return !serving(d.pod(pod)) })
				})
			}
			if err != nil {
				return fmt.Errorf("create %s: %w", name, err)
			}
			return d.awaitPhase(ctx, name, "Running")
		})
	}
	return group.Wait()
}

func (d *driver) awaitPhase(ctx context.Context, name, want string) error {
	if !d.writesPhase {
		return nil
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		cluster, err := d.custom.Resource(clusterResource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		phase, _, _ := unstructured.NestedString(cluster.Object, "status", "phase")
		return phase == want, nil
	})
}

// A run is one op, timed from just before it was created.
type run struct {
	kind               opsv1.OpsType
	name, cluster, cpu string
	mark               int
	// firstAction is when a pod was first seen to go or come.
	firstAction, succeeded time.Duration
}

func (d *driver) run(ctx context.Context, kind opsv1.OpsType, index int) (*run, error) {
	r := &run{kind: kind, name: fmt.Sprintf("op%d", d.submitted.Add(1)), cluster: clusterName(index), mark: d.Node.Mark()}
	var body string
	if kind == opsv1.TypeVerticalScaling {
		d.cpuOf[index] = 300 - d.cpuOf[index]
		body = fmt.Sprintf("verticalScaling: [{componentName: db, requests: {cpu: %[1]dm, memory: %[2]s}, "+
			"limits: {cpu: %[1]dm, memory: %[2]s}}]", d.cpuOf[index], memory)
	}
	r.cpu = fmt.Sprintf("%dm", d.cpuOf[index])
	op, err := parse(opManifest, r.name, r.cluster, kind, body)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if _, err := d.custom.Resource(opResource).Namespace(namespace).Create(ctx, op, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	err = d.await(ctx, r.cluster, func() bool {
		for _, name := range podNames(r.cluster) {
			pod := d.pod(name)
			if present := pod != nil && pod.DeletionTimestamp == nil; r.firstAction == 0 && present == (kind == opsv1.TypeStart) {
				r.firstAction = time.Since(began)
			}
		}
		return d.opPhase(r.name).Final()
	})
	r.succeeded = time.Since(began)
	if phase := d.opPhase(r.name); err == nil && phase != opsv1.OpsSucceed {
		err = fmt.Errorf("%s %s ended %s", kind, r.name, phase)
	}
	return r, err
}

// check fails a contender that said Succeed without having done the work, or did it unsafely.
func (d *driver) check(ctx context.Context, r *run) error {
	pods, err := d.Pods(ctx, namespace, r.cluster)
	if err != nil {
		return err
	}
	want, phase := replicas, "Running"
	if r.kind == opsv1.TypeStop {
		want, phase = 0, "Stopped"
	}
	if len(pods) != want || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !sandbox.Ready(&pod) }) {
		return fmt.Errorf("after %s %s there are %d pods, and %d should be Ready", r.kind, r.name, len(pods), want)
	}
	if err := sandbox.CheckResources(pods, r.cpu, memory); err != nil {
		return err
	}
	if r.kind == opsv1.TypeVerticalScaling {
		journal := d.Node.Journal().Since(r.mark).Cluster(namespace, r.cluster)
		deleted := journal.Kind(node.PodDeleted).Pods()
		if !slices.Equal(slices.Sorted(slices.Values(deleted)), podNames(r.cluster)) || journal.MinReady() < replicas-1 {
			return fmt.Errorf("%s did not replace each pod once, one at a time:\n%s", r.name, journal)
		}
	}
	return d.awaitPhase(ctx, r.cluster, phase)
}
