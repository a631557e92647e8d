package summary

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

var pressures = []corev1.NodeConditionType{
	corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable,
}

// age matches what a kubelet counts up with each heartbeat, as in "pleg was last seen active 3m5.2s ago".
var age = regexp.MustCompile(`\b\d[\d.hm]*s ago`)

// Node summarizes a Node.
func Node(r *redact.Redactor, n *corev1.Node, o *record.Object) error {
	node := &record.Node{Allocatable: quantities(n.Status.Allocatable), Cordoned: n.Spec.Unschedulable, Zone: zoneLabel(n.Labels)}
	for _, c := range n.Status.Conditions {
		switch {
		case c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue:
			node.NotReady = notice(r, c.Reason, age.ReplaceAllString(c.Message, "long ago"), c.LastTransitionTime)
			node.Lost = c.Status == corev1.ConditionUnknown
		case slices.Contains(pressures, c.Type) && c.Status == corev1.ConditionTrue:
			node.Pressure = append(node.Pressure, string(c.Type))
		}
	}
	for _, taint := range n.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoSchedule || taint.Effect == corev1.TaintEffectNoExecute {
			node.Taints = append(node.Taints, redact.ScrubForms(taint.Key)+":"+string(taint.Effect))
		}
	}
	o.Node, o.Labels, o.Annotations = node, nil, nil
	return nil
}

func zoneLabel(labels map[string]string) string {
	return redact.ScrubForms(cmp.Or(labels[corev1.LabelTopologyZone], labels[corev1.LabelFailureDomainBetaZone]))
}

// Each storage driver has a topology key of its own, such as topology.ebs.csi.aws.com/zone or topology.topolvm.io/node.
var (
	zoneKey = regexp.MustCompile(`[/.-]zone$`)
	nodeKey = regexp.MustCompile(`/(hostname|node|nodename)$`)
)

// Volume summarizes a PersistentVolume. It names no claim and no namespace, since every reader of the log may see it.
func Volume(_ *redact.Redactor, pv *corev1.PersistentVolume, o *record.Object) error {
	var zones, nodes []string
	// Older drivers give only a label, in which a regional disk has several zones.
	if label := zoneLabel(pv.Labels); label != "" {
		zones = strings.Split(label, "__")
	}
	if affinity := pv.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, need := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				switch {
				case need.Operator != corev1.NodeSelectorOpIn:
				case zoneKey.MatchString(need.Key):
					zones = append(zones, need.Values...)
				case nodeKey.MatchString(need.Key), need.Key == metav1.ObjectNameField:
					nodes = append(nodes, need.Values...)
				}
			}
		}
	}
	o.Volume, o.Labels, o.Annotations = &record.Volume{Zones: nameSet(zones), Nodes: nameSet(nodes)}, nil, nil
	if claim := pv.Spec.ClaimRef; claim != nil {
		o.Volume.ClaimUID = redact.ScrubForms(string(claim.UID))
		if cluster := pv.Annotations[record.AnnotationReservedFor]; cluster != "" && claim.UID == "" {
			o.Volume.Awaits = record.ReservationFor(cluster, claim.Name)
		}
	}
	if op := pv.Annotations[record.AnnotationOp]; op != "" {
		o.Volume.ReservedBy, o.Volume.Available = clip(redact.ScrubForms(op)), pv.Status.Phase == corev1.VolumeAvailable
	}
	return nil
}

// nameSet returns names in order, each once.
func nameSet(names []string) (set []string) {
	for _, name := range names {
		set = append(set, redact.ScrubForms(name))
	}
	slices.Sort(set)
	return slices.Compact(set)
}

func placement(pod *corev1.Pod) *record.Placement {
	spec := &pod.Spec
	if spec.NodeName != "" {
		return nil
	}
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	var gates, apart, tolerates []string
	for _, gate := range spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	if anti := affinity.PodAntiAffinity; anti != nil {
		for _, term := range anti.RequiredDuringSchedulingIgnoredDuringExecution {
			apart = append(apart, term.TopologyKey)
		}
	}
	for _, toleration := range spec.Tolerations {
		// Admission gives every pod two that only put off its eviction.
		if toleration.TolerationSeconds == nil {
			tolerates = append(tolerates, toleration.Key)
		}
	}
	p := &record.Placement{
		Gates: nameSet(gates), Apart: nameSet(apart), Tolerates: nameSet(tolerates),
		Selector: clip(describeSelector(spec.NodeSelector, affinity.NodeAffinity)),
	}
	if spec.SchedulerName != corev1.DefaultSchedulerName {
		p.Scheduler = redact.ScrubForms(spec.SchedulerName)
	}
	return p
}

func describeSelector(labels map[string]string, affinity *corev1.NodeAffinity) string {
	scrub := redact.ScrubForms
	var all, either []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		all = append(all, scrub(key)+"="+scrub(labels[key]))
	}
	if affinity != nil && affinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			var needs []string
			for _, need := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				text := fmt.Sprintf("%s %s (%s)", scrub(need.Key), scrub(string(need.Operator)), strings.Join(nameSet(need.Values), ", "))
				needs = append(needs, strings.TrimSuffix(text, " ()"))
			}
			either = append(either, strings.Join(needs, " and "))
		}
	}
	if len(either) > 0 {
		all = append(all, strings.Join(either, " or "))
	}
	return strings.Join(all, ", ")
}
