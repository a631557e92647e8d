package summary

import (
	"cmp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// workloadRole is a role of an InstanceSet. Before KubeBlocks 1.0 a role had no
// priority, only the other three fields.
type workloadRole struct {
	Name           string `json:"name"`
	UpdatePriority int    `json:"updatePriority"`
	IsLeader       bool   `json:"isLeader"`
	CanVote        bool   `json:"canVote"`
	AccessMode     string `json:"accessMode"`
}

func (r workloadRole) legacyPriority() int {
	access := slices.Index([]string{"Readonly", "ReadWrite"}, r.AccessMode) + 1
	switch {
	case r.IsLeader:
		return 20
	case r.CanVote:
		return 10 + access
	}
	return access
}

// Workload summarizes KubeBlocks' Component or InstanceSet.
func Workload(_ *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	var w struct {
		Spec struct {
			Replicas int32          `json:"replicas"`
			Roles    []workloadRole `json:"roles"`
		} `json:"spec"`
		Status struct {
			ObservedGeneration int64  `json:"observedGeneration"`
			Phase              string `json:"phase"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &w); err != nil {
		return err
	}
	o.Workload = &record.Workload{ObservedGeneration: w.Status.ObservedGeneration, Replicas: w.Spec.Replicas, Phase: w.Status.Phase}
	if parent, err := strconv.ParseInt(u.GetAnnotations()["kubeblocks.io/generation"], 10, 64); err == nil {
		o.Workload.ParentGeneration = parent
	}
	slices.SortStableFunc(w.Spec.Roles, func(a, b workloadRole) int {
		return cmp.Or(cmp.Compare(b.UpdatePriority, a.UpdatePriority), cmp.Compare(b.legacyPriority(), a.legacyPriority()))
	})
	for _, role := range w.Spec.Roles {
		o.Workload.Roles = append(o.Workload.Roles, role.Name)
	}
	return nil
}
