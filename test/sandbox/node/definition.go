package node

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
)

// A definition is what the node needs of a ComponentDefinition. It is decoded
// here, not by the engine's types, so that a mistake in those cannot cancel out.
type definition struct {
	Roles            []role // highest priority first
	LifecycleActions map[string]json.RawMessage
}

type role struct {
	Name           string
	UpdatePriority int
}

func (d *definition) leaderRole() string   { return d.Roles[0].Name }
func (d *definition) followerRole() string { return d.Roles[min(1, len(d.Roles)-1)].Name }

// definitionOf reads a pod's definition, which is empty for an ordinary pod. It
// does not watch, because the CRD may be installed after the node starts.
func (n *Node) definitionOf(ctx context.Context, pod *corev1.Pod) (*definition, error) {
	name := pod.Labels[definitionLabel]
	if name == "" {
		return &definition{}, nil
	}
	body, err := n.client.CoreV1().RESTClient().Get().AbsPath("/apis/apps.kubeblocks.io/v1/componentdefinitions", name).
		SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return &definition{}, nil
	} else if err != nil {
		return nil, err
	}
	var object struct{ Spec definition }
	if err := json.Unmarshal(body, &object); err != nil {
		return nil, err
	}
	slices.SortStableFunc(object.Spec.Roles, func(a, b role) int { return b.UpdatePriority - a.UpdatePriority })
	// A sharding's actions are not in that definition. The pod tells its sidecar of them.
	for _, c := range pod.Spec.Containers {
		if i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == "OPSLOG_ACTIONS" }); i >= 0 {
			return &object.Spec, json.Unmarshal([]byte(c.Env[i].Value), &object.Spec.LifecycleActions)
		}
	}
	return &object.Spec, nil
}
