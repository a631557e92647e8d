package cluster

import (
	"cmp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/ops"
)

// queued returns, oldest first, the Cluster's ops of a type whose effect does not show yet.
func (r *request) queued(opsType opsv1.OpsType) (queued []*opsv1.OpsRequest, err error) {
	all, err := opsKind.list(r.cmd.Context(), r.client, metav1.ListOptions{})
	for _, listed := range all {
		op := listed.object
		_, edited := r.cluster.Annotations[ops.MarkerPrefix+string(op.UID)]
		waiting := slices.Contains([]opsv1.OpsPhase{"", opsv1.OpsPending, opsv1.OpsCreating}, op.Status.Phase)
		if opsType == opsv1.TypeSwitchover {
			waiting = !op.Status.Phase.Final() // It makes no edit, and the role moves at its end.
		}
		if waiting && !edited && !op.Spec.Cancel && op.Spec.ClusterName == r.cluster.Name && op.Spec.Type == opsType {
			queued = append(queued, op)
		}
	}
	slices.SortStableFunc(queued, func(a, b *opsv1.OpsRequest) int {
		// Creation times have whole seconds.
		version, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), version)
	})
	return queued, err
}

// ahead returns the queued ops of a type that the request will wait for, as far as the user may see them.
func (r *request) ahead(opsType opsv1.OpsType) ([]*opsv1.OpsRequest, error) {
	if r.force {
		return nil, nil
	}
	queued, err := r.queued(opsType)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return queued, err
}
