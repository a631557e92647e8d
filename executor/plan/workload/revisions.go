package workload

import (
	"bytes"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

func (b *podTemplate) hasRevision(pod *record.Object) bool {
	return pod.Labels[apis.LabelRevision] == b.revision || pod.Annotations[record.AnnotationSameRevision] == b.revision
}

// checkRevisions reports whether it is still open if some pod is outdated.
//
// A pod's label may be the hash of a script whose password was not yet known for one. Only the
// executor can read that script now, so it compares, once for each pod, and notes the answer there.
func (its *instanceSet) checkRevisions() (open bool) {
	for _, pod := range its.Pods {
		b := its.podTemplateOf(pod.Name)
		if pod.Terminating() || !its.Wants(pod.Name) || b.hasRevision(pod) || pod.Annotations[record.AnnotationSameRevision] != "" {
			continue
		}
		inputs := record.DigestPattern.ReplaceAllFunc(b.inputs, func(digest []byte) []byte {
			if bytes.Contains(digest, []byte(record.OutlineMark)) {
				return digest
			}
			return []byte(record.DigestPrefix)
		})
		if !record.DigestPattern.Match(inputs) {
			continue
		}
		check := draft.JSON(record.RevisionCheck{Inputs: string(inputs), Label: pod.Labels[apis.LabelRevision], Current: b.revision})
		fields := draft.Fields{"metadata": draft.Fields{"annotations": draft.Fields{record.AnnotationSameRevision: string(check)}}}
		its.try(draft.Patch(record.VerbPatch, pod, fields, "note whether the pod was made from this spec"))
		open = true
	}
	return open
}
