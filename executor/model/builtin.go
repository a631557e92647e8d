package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/convert/summary"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

func (w *World) createBuiltIn(step record.Step) (*object, error) {
	typed := kinds.NewTyped(step.Target.Kind)
	if err := json.Unmarshal(step.Body, typed); err != nil {
		return nil, err
	}
	meta := typed.(metav1.Object)
	meta.SetNamespace(step.Target.Namespace)
	meta.SetUID(types.UID(w.newUID()))
	meta.SetCreationTimestamp(metav1.NewTime(w.stamp()))
	switch typed := typed.(type) {
	case *corev1.Pod:
		if err := w.admitPod(typed); err != nil {
			return nil, err
		}
	case *corev1.PersistentVolumeClaim:
		typed.Finalizers, typed.Status.Phase = append(typed.Finalizers, claimProtection), corev1.ClaimPending
		typed.Spec.StorageClassName = cmp.Or(typed.Spec.StorageClassName, new(defaultClass))
	case *corev1.Secret:
		if step.Content != nil && step.Content.Generate[apis.AgentPrivateKey].Length > 0 {
			typed.Data = map[string][]byte{apis.AgentPrivateKey: []byte("the key of " + typed.UID)}
		}
	case *corev1.Service:
		typed.Spec.Type = cmp.Or(typed.Spec.Type, corev1.ServiceTypeClusterIP)
		w.assignNodePorts(typed, nil)
	}
	first, err := w.summary.Object(typed)
	if err != nil {
		return nil, err
	}
	o := w.insert(&object{Object: first, typed: typed})
	if pod, ok := typed.(*corev1.Pod); ok {
		w.enrol(o, pod)
	}
	w.commit(o, *first)
	return o, nil
}

// builtInPatch is what a merge patch can change of a pod, a claim or a Service.
type builtInPatch struct {
	Metadata struct {
		ResourceVersion     string
		Labels, Annotations map[string]*string
		Finalizers          *[]string
		OwnerReferences     []metav1.OwnerReference
	}
	Spec json.RawMessage
}

func (w *World) patchBuiltIn(o *object, step record.Step) (err error) {
	var patch builtInPatch
	resizesPod := step.Verb == record.VerbResize && o.Pod != nil
	if known := step.Verb == record.VerbPatch || resizesPod; o.typed == nil || !known {
		return fmt.Errorf("the model has no %s of %s", step.Verb, o.Ref)
	}
	if err := json.Unmarshal(step.Body, &patch); err != nil {
		return err
	}
	if version := patch.Metadata.ResourceVersion; version != "" && version != o.ResourceVersion {
		return ErrConflict
	}
	if o.Volume != nil {
		return w.patchVolume(o, step.Body)
	}
	next, typed := *o.Object, o.typed.DeepCopyObject()
	if patch.Spec != nil {
		switch typed := typed.(type) {
		case *corev1.Pod:
			if !resizesPod {
				return errors.New("pod updates may not change the spec")
			}
			err = w.resizePod(&next, typed, patch.Spec)
		case *corev1.PersistentVolumeClaim:
			err = w.resizeClaim(&next, typed, patch.Spec)
		case *corev1.Service:
			err = w.changeService(&next, typed, patch.Spec)
		case *policyv1.PodDisruptionBudget:
			// The engine writes the whole spec.
			typed.Spec = policyv1.PodDisruptionBudgetSpec{}
			err = errors.Join(json.Unmarshal(patch.Spec, &typed.Spec), summary.Budget(nil, typed, &next))
		default:
			err = fmt.Errorf("the model cannot change the spec of a %s", o.Kind)
		}
		if err != nil {
			return err
		}
	}
	meta := typed.(metav1.Object)
	meta.SetLabels(mergeStrings(meta.GetLabels(), patch.Metadata.Labels))
	meta.SetAnnotations(mergeStrings(meta.GetAnnotations(), patch.Metadata.Annotations))
	// Every built-in kind keeps the same labels and annotations, and a Service is the cheapest to convert.
	metadata := metav1.ObjectMeta{Labels: meta.GetLabels(), Annotations: meta.GetAnnotations()}
	kept, err := w.summary.Object(&corev1.Service{ObjectMeta: metadata})
	if err != nil {
		return err
	}
	next.Labels, next.Annotations = kept.Labels, kept.Annotations
	if patch.Metadata.Finalizers != nil {
		next.Finalizers = *patch.Metadata.Finalizers
	}
	if owners := patch.Metadata.OwnerReferences; len(owners) > 0 {
		meta.SetOwnerReferences(owners)
		next.Owners, next.Ownerless = owners, false
	}
	if slices.Equal(next.Finalizers, o.Finalizers) && reflect.DeepEqual(typed, o.typed) {
		return nil
	}
	o.typed = typed
	w.commit(o, next)
	return nil
}

func mergeStrings(base map[string]string, patch map[string]*string) map[string]string {
	if len(patch) == 0 {
		return base
	}
	merged := map[string]string{}
	maps.Copy(merged, base)
	for key, value := range patch {
		if delete(merged, key); value != nil {
			merged[key] = *value
		}
	}
	return merged
}

func (w *World) changeService(next *record.Object, service *corev1.Service, patch []byte) error {
	before, err := json.Marshal(&service.Spec)
	if err != nil {
		return err
	}
	after, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		return err
	}
	service.Spec = corev1.ServiceSpec{}
	if err := json.Unmarshal(after, &service.Spec); err != nil {
		return err
	}
	service.Spec.Type = cmp.Or(service.Spec.Type, corev1.ServiceTypeClusterIP)
	w.assignNodePorts(service, next.Service.Ports)
	var changed record.Object
	if err := summary.Service(nil, service, &changed); err != nil {
		return err
	}
	if changed.Service.Type == next.Service.Type {
		changed.Service.Addresses = next.Service.Addresses
	}
	next.Service = changed.Service
	return nil
}

const firstNodePort = 30000

// assignNodePorts gives each port that needs one the node port that it had, or else one above all that are in use.
func (w *World) assignNodePorts(service *corev1.Service, had []record.ServicePort) {
	spec := &service.Spec
	balancesOverNodes := spec.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
	if spec.Type != corev1.ServiceTypeNodePort && !balancesOverNodes {
		return
	}
	free := int32(firstNodePort)
	for _, other := range w.byKind[record.KindService] {
		for _, port := range other.Service.Ports {
			free = max(free, port.NodePort+1)
		}
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if j := slices.IndexFunc(had, func(old record.ServicePort) bool { return old.Name == port.Name }); j >= 0 {
			port.NodePort = cmp.Or(port.NodePort, had[j].NodePort)
		}
		port.NodePort = cmp.Or(port.NodePort, free+int32(i))
	}
}
