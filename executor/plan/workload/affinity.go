package workload

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
)

// shardAffinity returns the affinity for the pods of one shard. A selector with an empty component name means this
// shard. If there is none, the Cluster's annotation may ask that the shard's pods be on different nodes.
func (its *instanceSet) shardAffinity(declared *corev1.Affinity) *corev1.Affinity {
	if its.Component.Sharding == nil {
		return declared
	}
	affinity, named := declared.DeepCopy(), false
	for _, selector := range podSelectors(affinity) {
		if name, has := selector.MatchLabels[apis.LabelComponent]; has && name == "" {
			selector.MatchLabels[apis.LabelComponent], named = its.Name, true
		}
	}
	spread := strings.Split(its.p.l.Object.Annotations[apis.AnnotationShardAntiAffinity], ",")
	if named || !slices.Contains(spread, its.Component.Name) {
		return affinity
	}
	affinity = cmp.Or(affinity, &corev1.Affinity{})
	affinity.PodAntiAffinity = cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	shard := merged(its.p.clusterLabels(), map[string]string{apis.LabelComponent: its.Name, apis.LabelSharding: its.Component.Name})
	required := &affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*required = append(*required, corev1.PodAffinityTerm{
		LabelSelector: &metav1.LabelSelector{MatchLabels: shard}, TopologyKey: corev1.LabelHostname,
	})
	return affinity
}

// podSelectors returns those of an affinity's terms about other pods.
func podSelectors(affinity *corev1.Affinity) (all []*metav1.LabelSelector) {
	if affinity == nil {
		return nil
	}
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		rules = cmp.Or(rules, &corev1.PodAffinity{})
		for _, term := range rules.RequiredDuringSchedulingIgnoredDuringExecution {
			all = append(all, term.LabelSelector)
		}
		for _, weighted := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			all = append(all, weighted.PodAffinityTerm.LabelSelector)
		}
	}
	return slices.DeleteFunc(all, func(selector *metav1.LabelSelector) bool { return selector == nil })
}
