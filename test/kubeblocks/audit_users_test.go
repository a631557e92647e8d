package kubeblocks

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
)

// A tenant makes random requests. Many are refused, since others are at the same objects.
type tenant struct {
	ctx       context.Context
	namespace string
	objects   dynamic.Interface
	core      kubernetes.Interface
	random    *rand.Rand
	// serial makes each value a new one.
	serial *atomic.Int64
}

func newTenant(e *harness.Env, name string, random *rand.Rand, serial *atomic.Int64, groups ...string) *tenant {
	account, err := e.AddUser(name, groups...)
	e.Must(err)
	config := rest.CopyConfig(account.Config)
	config.UserAgent = name + "-tool/1.0"
	return &tenant{e.T.Context(), e.Namespace, dynamic.NewForConfigOrDie(config), kubernetes.NewForConfigOrDie(config), random, serial}
}

func (u *tenant) resource(kind record.Kind) dynamic.ResourceInterface {
	gvr, namespaced := kinds.Resource(kind)
	if !namespaced {
		return u.objects.Resource(gvr)
	}
	return u.objects.Resource(gvr).Namespace(u.namespace)
}

// any returns an object of the kind, or one that does not exist.
func (u *tenant) any(kind record.Kind) *unstructured.Unstructured {
	list, err := u.resource(kind).List(u.ctx, metav1.ListOptions{})
	if err != nil || len(list.Items) == 0 {
		return &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "none-0"}}}
	}
	return &list.Items[u.random.IntN(len(list.Items))]
}

func (u *tenant) manifest(kind record.Kind, metadata, spec string) *unstructured.Unstructured {
	gvr, _ := kinds.Resource(kind)
	o := &unstructured.Unstructured{}
	text := fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {%s}, spec: {%s}}", gvr.GroupVersion(), kind, metadata, spec)
	if err := yaml.Unmarshal(text, o); err != nil {
		panic(err)
	}
	return o
}

func (u *tenant) create(kind record.Kind, metadata, spec string) error {
	_, err := u.resource(kind).Create(u.ctx, u.manifest(kind, metadata, spec), metav1.CreateOptions{})
	return err
}

func (u *tenant) patch(kind record.Kind, format string, args ...any) error {
	patch, patchType := fmt.Appendf(nil, format, args...), types.MergePatchType
	if patch[0] == '[' {
		patchType = types.JSONPatchType
	}
	_, err := u.resource(kind).Patch(u.ctx, u.any(kind).GetName(), patchType, patch, metav1.PatchOptions{})
	return err
}

func (u *tenant) delete(kind record.Kind, options metav1.DeleteOptions) error {
	return u.resource(kind).Delete(u.ctx, u.any(kind).GetName(), options)
}

func (u *tenant) evict(dryRun ...string) error {
	pod := u.any(record.KindPod)
	// The API server's log tells an eviction's pod only by this UID.
	options := &metav1.DeleteOptions{DryRun: dryRun, Preconditions: metav1.NewUIDPreconditions(string(pod.GetUID()))}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: u.namespace, Name: pod.GetName()}, DeleteOptions: options}
	// A refusal for a budget's sake asks the client to wait and retry.
	return u.core.PolicyV1().RESTClient().Post().AbsPath("/api/v1/namespaces", u.namespace, "pods", pod.GetName(), "eviction").
		Body(eviction).MaxRetries(0).Do(u.ctx).Error()
}

func (u *tenant) createCluster() error {
	// It leaves the version open, for a controller to fill in.
	const spec = `terminationPolicy: Delete, componentSpecs: [{name: db, componentDef: demo, replicas: 1,
		volumeClaimTemplates: [{name: data, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}]`
	return u.create(record.KindCluster, fmt.Sprint("name: shop", u.random.IntN(4)), spec)
}

// act makes one request.
func (u *tenant) act() error {
	const cluster, op = record.KindCluster, record.KindOpsRequest
	n := u.serial.Add(1)
	service := fmt.Sprintf(`[{"name": "extra", "spec": {"ports": [{"name": "p", "port": %d}]}}]`, 1000+n)
	submit := func(fields string) error {
		return u.create(op, "generateName: op-", "clusterName: "+u.any(cluster).GetName()+", "+fields)
	}
	actions := []struct {
		weight int
		do     func() error
	}{
		{8, u.createCluster},
		{2, func() error { return u.delete(cluster, metav1.DeleteOptions{}) }},
		{12, func() error {
			return u.patch(cluster, `[{"op": "add", "path": "/spec/componentSpecs/0/labels", "value": {"n": "%d"}}]`, n)
		}},
		{6, func() error { return u.patch(cluster, `[{"op": "remove", "path": "/spec/componentSpecs/0/labels"}]`) }},
		{4, func() error {
			return u.patch(cluster, `[{"op": "replace", "path": "/spec/componentSpecs/0/replicas", "value": %d}]`, 1+u.random.IntN(2))
		}},
		{6, func() error { return u.patch(cluster, `{"spec": {"services": %s}}`, service) }},
		{6, func() error { return u.patch(cluster, `{"spec": {"services": null}}`) }},
		{4, func() error {
			name := u.any(cluster).GetName()
			options := metav1.ApplyOptions{FieldManager: fmt.Sprint("applier-", n%3), Force: true}
			_, err := u.resource(cluster).Apply(u.ctx, name, u.manifest(cluster, "name: "+name, "services: "+service), options)
			return err
		}},
		{4, func() error { return u.patch(cluster, `{"metadata": {"labels": {"touched": "%d"}}}`, n) }},
		{3, func() error { return submit(restart) }},
		{3, func() error { return submit(scaleOut) }},
		{3, func() error {
			return submit(fmt.Sprintf("force: true, type: VerticalScaling, verticalScaling: [{componentName: db, requests: {cpu: %dm}}]", 1+n%200))
		}},
		{3, func() error { return u.patch(op, `{"spec": {"cancel": true}}`) }},
		{2, func() error { return u.patch(op, `{"metadata": {"annotations": {"opslog.io/paused": "true"}}}`) }},
		{8, func() error { return u.delete(op, metav1.DeleteOptions{}) }},
		{5, func() error { return u.delete(record.KindPod, metav1.DeleteOptions{}) }},
		{4, func() error { return u.evict() }},
		{2, func() error { return u.delete(record.KindClaim, metav1.DeleteOptions{}) }},
		{2, func() error { return u.patch(record.KindComponentDefinition, `{"spec": {"description": "%d"}}`, n) }},
		{2, func() error {
			const spec = `clusterName: %s, componentParameters: [{componentName: db, parameters: {connections: "%d"}}]`
			return u.create(record.KindParameter, "generateName: tune-", fmt.Sprintf(spec, u.any(cluster).GetName(), n))
		}},
		{2, func() error {
			return u.create(record.KindBackup, "generateName: backup-", "backupPolicyName: policy, backupMethod: dump")
		}},
		{2, func() error { return u.delete(record.KindBackup, metav1.DeleteOptions{}) }},
		// None of these changes anything.
		{2, func() error { return u.delete(cluster, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) }},
		{2, func() error { return u.evict(metav1.DryRunAll) }},
		{2, func() error {
			return u.delete(record.KindPod, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions("another")})
		}},
	}
	total := 0
	for _, action := range actions {
		total += action.weight
	}
	for i, pick := 0, u.random.IntN(total); ; i++ {
		if pick -= actions[i].weight; pick < 0 {
			return actions[i].do()
		}
	}
}
