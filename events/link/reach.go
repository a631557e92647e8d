package link

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// CheckReach refuses a command that Open gave, unless its sender may use every namespace that an op or a rollout could touch.
func (c Command) CheckReach(object map[string]any) *Refusal {
	all, _, _ := unstructured.NestedBool(object, "spec", "allNamespaces")
	if all && len(c.sender.namespaces) > 0 {
		return Refuse(record.DeliveryForbidden, "the rollout covers all namespaces, and the site lists only some for this sender")
	}
	var namespaces []string
	for _, listed := range items(object, "spec", "namespaces") {
		name, _ := listed.(string)
		namespaces = append(namespaces, name)
	}
	for _, op := range OpsOf(c.Kind, object) {
		namespaces = slices.Concat(namespaces, []string{op.GetNamespace()}, backupNamespaces(op.Object))
	}
	for _, namespace := range append(namespaces, "") {
		if namespace = cmp.Or(namespace, c.Cluster.Namespace); !c.sender.allows(namespace) {
			return Refuse(record.DeliveryForbidden, "the site does not list namespace %.63q for this sender", namespace)
		}
	}
	return nil
}

// CheckBound refuses a command that was signed for another object of the same name.
func (c Command) CheckBound(live *unstructured.Unstructured) *Refusal {
	otherUID := c.UID != "" && c.UID != string(live.GetUID())
	otherID := c.ID != "" && c.ID != text(live.Object, "spec", "id")
	switch {
	case (otherUID || otherID) && c.Kind == "":
		return Refuse(record.DeliveryRejected, "another op has taken the name")
	case otherUID || otherID:
		return Refuse(record.DeliveryRejected, "another rollout has taken the name")
	case c.Verb == record.CommandRelease && c.After != text(live.Object, "spec", "after"):
		return Refuse(record.DeliveryRejected, "the rollout does not wait for site %.64s", c.After)
	}
	return nil
}

// OpsOf returns the ops that a command's object asks for: itself, or a rollout's template or requests.
// Each has only a spec, annotations, and any namespace that a request names.
func OpsOf(kind record.Kind, object map[string]any) (ops []*unstructured.Unstructured) {
	add := func(spec, annotations, namespace any) {
		metadata := map[string]any{"annotations": annotations, "namespace": namespace}
		ops = append(ops, &unstructured.Unstructured{Object: map[string]any{"metadata": metadata, "spec": spec}})
	}
	if kind != record.KindOpsRollout {
		add(object["spec"], field(object, "metadata", "annotations"), nil)
		return ops
	}
	if template := field(object, "spec", "template"); template != nil {
		add(field(template, "spec"), field(template, "annotations"), nil)
	}
	for _, request := range items(object, "spec", "requests") {
		add(field(request, "spec"), field(request, "annotations"), field(request, "namespace"))
	}
	return ops
}

// backupNamespaces returns those of the Backups whose data an op would read. An empty one is its own.
func backupNamespaces(op map[string]any) []string {
	namespaces := []string{text(op, "spec", "restore", "backupNamespace")}
	for _, scaling := range items(op, "spec", "horizontalScaling") {
		namespaces = append(namespaces, text(scaling, "scaleOut", "fromBackup", "namespace"))
	}
	return namespaces
}

// field returns nil for a field that is absent. The API server refuses one of the wrong type.
func field(value any, path ...string) any {
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

func text(value any, path ...string) string {
	found, _ := field(value, path...).(string)
	return found
}

func items(value any, path ...string) []any {
	found, _ := field(value, path...).([]any)
	return found
}
