package summary

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// The annotations in which KubeBlocks keeps track of lifecycle actions.
const (
	annotationPostProvisioned  = "kubeblocks.io/post-provision-done"
	annotationPreTerminated    = "kubeblocks.io/pre-terminate-done"
	annotationSkipPreTerminate = "apps.kubeblocks.io/skip-pre-terminate"
	annotationReplicas         = "apps.kubeblocks.io/replicas-status"
)

// workloadRole is a role of an InstanceSet. Before KubeBlocks 1.0 a role had no
// priority, only the last three fields.
type workloadRole struct {
	Name                 string `json:"name"`
	UpdatePriority       int    `json:"updatePriority"`
	ParticipatesInQuorum bool   `json:"participatesInQuorum"`
	IsLeader             bool   `json:"isLeader"`
	CanVote              bool   `json:"canVote"`
	AccessMode           string `json:"accessMode"`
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
func Workload(r *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	var w struct {
		Spec struct {
			Replicas int32          `json:"replicas"`
			Roles    []workloadRole `json:"roles"`
			Stop     bool           `json:"stop"`
		} `json:"spec"`
		Status struct {
			ObservedGeneration int64                      `json:"observedGeneration"`
			Phase              string                     `json:"phase"`
			Conditions         []metav1.Condition         `json:"conditions"`
			AssignedOrdinals   map[string]appsv1.Ordinals `json:"assignedOrdinals"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &w); err != nil {
		return err
	}
	o.Workload = &record.Workload{ObservedGeneration: w.Status.ObservedGeneration, Replicas: w.Spec.Replicas, Phase: w.Status.Phase}
	// KubeBlocks 1.0 stops an InstanceSet by its count, and 1.1 by a field.
	if w.Spec.Stop && o.Kind == record.KindInstanceSet {
		o.Workload.Replicas = 0
	}
	if parent, err := strconv.ParseInt(u.GetAnnotations()["kubeblocks.io/generation"], 10, 64); err == nil {
		o.Workload.ParentGeneration = parent
	}
	slices.SortStableFunc(w.Spec.Roles, func(a, b workloadRole) int {
		return cmp.Or(cmp.Compare(b.UpdatePriority, a.UpdatePriority), cmp.Compare(b.legacyPriority(), a.legacyPriority()))
	})
	for _, role := range w.Spec.Roles {
		if o.Workload.Roles = append(o.Workload.Roles, role.Name); role.ParticipatesInQuorum {
			o.Workload.Voting = append(o.Workload.Voting, role.Name)
		}
	}
	for template, ordinals := range w.Status.AssignedOrdinals {
		if o.Workload.Ordinals == nil {
			o.Workload.Ordinals = map[string][]int32{}
		}
		o.Workload.Ordinals[template] = ordinals.Discrete
	}
	if c := appsv1.Refusal(w.Status.Conditions); c != nil {
		o.Workload.Refusal = notice(r, c.Reason, c.Message, c.LastTransitionTime)
	}
	if o.Kind == record.KindComponent {
		noteActions(o.Workload, u.GetAnnotations())
	} else {
		noteNewMembers(o.Workload, u.GetAnnotations()[annotationReplicas])
		o.Workload.Revisions = revisions(u)
	}
	return nil
}

func noteActions(w *record.Workload, annotations map[string]string) {
	_, provisioned := annotations[annotationPostProvisioned]
	_, terminated := annotations[annotationPreTerminated]
	w.Unprovisioned, w.PreTerminated = !provisioned, terminated || strings.EqualFold(annotations[annotationSkipPreTerminate], "true")
}

func noteNewMembers(w *record.Workload, annotation string) {
	var replicas struct {
		Status []struct {
			Name string `json:"name"`
			// Each is absent if the definition has no such action.
			DataLoaded   *bool `json:"dataLoaded"`
			MemberJoined *bool `json:"memberJoined"`
		} `json:"status"`
	}
	if json.Unmarshal([]byte(annotation), &replicas) != nil {
		return
	}
	for _, replica := range replicas.Status {
		name := clip(redact.ScrubForms(replica.Name))
		if !ptr.Deref(replica.DataLoaded, true) {
			w.Unloaded = append(w.Unloaded, name)
		}
		if !ptr.Deref(replica.MemberJoined, true) {
			w.Unjoined = append(w.Unjoined, name)
		}
	}
	slices.Sort(w.Unloaded)
	slices.Sort(w.Unjoined)
}
