package view

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
)

// Other is what was last decided of one of an OpsRollout's Clusters.
type Other struct {
	Cluster record.Key
	Waits   []record.Wait
}

func (v *View) takeTargets(r *record.Record) bool {
	if r.Decision != nil {
		v.Targets = r.Decision.Targets
	}
	return r.Decision != nil
}

func (v *View) takeOther(r *record.Record) bool {
	if d := r.Decision; d != nil {
		v.Others = append(v.Others, Other{Cluster: d.Cluster, Waits: d.Memory.Waits})
	}
	return r.Decision != nil
}

// Watches reports whether the engine of an epoch records a namespace.
func Watches(epoch record.Epoch, namespace string) bool {
	return len(epoch.Namespaces) == 0 || slices.Contains(epoch.Namespaces, namespace)
}

// InScope reports whether a namespace is among those that Scope returned.
func InScope(scope []string, namespace string) bool {
	_, named := slices.BinarySearch(scope, namespace)
	return named || scope[0] == metav1.NamespaceAll
}

// Selects returns the test of whether an OpsRollout asks for a Cluster. A selector that cannot be read selects none.
func Selects(rollout *opslogv1.OpsRollout) func(cluster *record.Object) bool {
	if len(rollout.Spec.Requests) > 0 {
		named := map[record.Key]bool{}
		for _, request := range rollout.Spec.Requests {
			named[Requested(rollout, request)] = true
		}
		return func(cluster *record.Object) bool { return named[cluster.Key()] }
	}
	scope, only := rollout.Scope(), sets.New(Only(rollout)...)
	selector, err := metav1.LabelSelectorAsSelector(rollout.Spec.Selector)
	return func(cluster *record.Object) bool {
		listed := len(only) == 0 || only.Has(cluster.Key())
		return err == nil && listed && InScope(scope, cluster.Namespace) && selector.Matches(labels.Set(cluster.Labels))
	}
}

// Only returns the Clusters that an OpsRollout's selector is confined to, if it is.
func Only(rollout *opslogv1.OpsRollout) (clusters []record.Key) {
	for _, entry := range rollout.Spec.Only {
		namespace, name, _ := strings.Cut(entry, "/")
		clusters = append(clusters, record.Key{Namespace: namespace, Name: name})
	}
	return clusters
}

// Requested returns the Cluster that one of an OpsRollout's requests is for.
func Requested(rollout *opslogv1.OpsRollout, request opslogv1.Request) record.Key {
	if request.Namespace == "" {
		return record.Key{Namespace: rollout.Namespace, Name: request.ClusterName}
	}
	return record.Key{Namespace: request.Namespace, Name: request.ClusterName}
}

// OpOf names the op that the OpsRollout with a key and a UID makes for a Cluster.
func OpOf(rollout record.Key, uid string, cluster record.Key) record.Ref {
	ref, _ := rollout.OpsRollout()
	name := opslogv1.OpName(ref.Name, uid, cluster.Namespace, cluster.Name)
	return record.Ref{Kind: record.KindOpsRequest, Namespace: cluster.Namespace, Name: name}
}
