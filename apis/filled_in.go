package apis

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// AnnotationFilledIn, on an op, holds a FilledIn as JSON.
const AnnotationFilledIn = "opslog.io/filled-in"

// FilledIn names the parts of a request that nobody asked for. The API needs them, so a client
// copied them from the Cluster, which may change before the op starts. They are read again then.
type FilledIn struct {
	// Resources holds the values that were copied, by ResourceOwner.
	Resources map[string]corev1.ResourceRequirements `json:"resources,omitempty"`
	// Leader is the instanceName of a Switchover that stands for whichever pod leads.
	Leader string `json:"leader,omitempty"`
}

// ResourceOwner names a component, or one of its instance templates.
func ResourceOwner(component, template string) string {
	if template == "" {
		return component
	}
	return component + "/" + template
}

// ReadFilledIn reads an op's annotation. An op without one has nothing filled in.
func ReadFilledIn(annotations map[string]string) (filled FilledIn, err error) {
	if text, found := annotations[AnnotationFilledIn]; found {
		if err := json.Unmarshal([]byte(text), &filled); err != nil {
			return FilledIn{}, fmt.Errorf("the annotation %s cannot be read: %w", AnnotationFilledIn, err)
		}
	}
	return filled, nil
}

// Annotations returns the annotation for an op, or none if nothing was filled in.
func (f FilledIn) Annotations() map[string]string {
	if len(f.Resources) == 0 && f.Leader == "" {
		return nil
	}
	text, _ := json.Marshal(f) // Quantities and strings always encode.
	return map[string]string{AnnotationFilledIn: string(text)}
}

// Asked returns request without the values that were filled in for owner.
func (f FilledIn) Asked(owner string, request corev1.ResourceRequirements) corev1.ResourceRequirements {
	copied := f.Resources[owner]
	return corev1.ResourceRequirements{Requests: without(request.Requests, copied.Requests), Limits: without(request.Limits, copied.Limits)}
}

// Complete returns the resources that request gives an owner that has current.
//
// If anything was filled in, this is a three-way merge: only what differs from the copy changes.
// Otherwise the request replaces all that an op can name, and the rest stays.
func (f FilledIn) Complete(owner string, request, current corev1.ResourceRequirements) corev1.ResourceRequirements {
	copied, merges := f.Resources[owner]
	complete := func(request, copied, current corev1.ResourceList) corev1.ResourceList {
		result := without(request, copied)
		for name, amount := range current {
			_, asked := result[name]
			_, listed := request[name]
			_, wasCopied := copied[name]
			dropped, replaced := wasCopied && !listed, !merges && scalable(name)
			if !asked && !dropped && !replaced {
				result = with(result, name, amount)
			}
		}
		return result
	}
	result := corev1.ResourceRequirements{
		Requests: complete(request.Requests, copied.Requests, current.Requests),
		Limits:   complete(request.Limits, copied.Limits, current.Limits),
		Claims:   request.Claims,
	}
	if merges || len(request.Claims) == 0 {
		result.Claims = current.Claims
	}
	return result
}

// without returns the entries of list that other does not hold with the same amount.
func without(list, other corev1.ResourceList) (rest corev1.ResourceList) {
	for name, amount := range list {
		if theirs, found := other[name]; !found || !SameResource(name, amount, theirs) {
			rest = with(rest, name, amount)
		}
	}
	return rest
}

func with(list corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) corev1.ResourceList {
	if list == nil {
		list = corev1.ResourceList{}
	}
	list[name] = amount
	return list
}
