package workload

// A user's Secret has none of our labels, so it is in no view, and nothing tells us when it changes.
// The executor copies from it, and reads it again whenever the Cluster is edited.

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
)

const (
	// annotationRead, on a copy, stands for the version of the Cluster at which its source was last read.
	annotationRead = "opslog.io/source-read"
	// annotationReconcile is how KubeBlocks' users ask for another look at a Cluster.
	annotationReconcile = "kubeblocks.io/reconcile"
)

// source resolves a secretRef.
func (p *Planner) source(field, namespace, name string) (record.Ref, error) {
	ref := record.Ref{Kind: record.KindSecret, Namespace: cmp.Or(namespace, p.l.Cluster.Namespace), Name: name}
	if len(validation.IsDNS1123Subdomain(ref.Name)) > 0 || len(validation.IsDNS1123Label(ref.Namespace)) > 0 {
		return ref, fmt.Errorf("%s does not name a Secret", field)
	}
	return ref, nil
}

func (p *Planner) readMark() string {
	return hash([]string{p.l.Object.UID, p.generation(), p.l.Object.Annotations[annotationReconcile]})
}

// readAgain returns the step that brings a copy up to date.
func (p *Planner) readAgain(o *record.Object, content *record.Content, why string) record.Step {
	step := draft.Annotate(o, draft.Fields{annotationRead: p.readMark()}, why)
	step.Content = content
	return step
}

// sourceRefusal words the failure to copy from a user's Secret. It takes over facts.
func (p *Planner) sourceRefusal(cause wait.Cause, source record.Ref, facts wait.Facts) *refusal {
	if source.Namespace != p.l.Cluster.Namespace {
		facts["from"], facts["source"] = source.Namespace, source.Name
	}
	return &refusal{cause, facts}
}

// refusal words the failure of a step that depends on an object of the user's.
type refusal struct {
	cause wait.Cause
	facts wait.Facts
}

// tryWorded returns the waits of a step that keeps failing. Where a quota, a webhook or the like is why, the usual words say more.
func (its *instanceSet) tryWorded(step record.Step, r *refusal) []record.Wait {
	step.Op = its.demand.Op
	waits := its.d.Try(step)
	for i, w := range waits {
		if r != nil && w.Facts["by"] == "" && its.d.Refused(step) != nil {
			waits[i] = r.cause.OnName(step.Target, w.Since, merged(r.facts, wait.Facts{"error": w.Facts["error"]}), w.Evidence...)
		}
	}
	return waits
}

// notice adds waits that hold up no op, since the pods go on with what they have.
func (p *Planner) notice(waits ...record.Wait) { p.guardWaits = append(p.guardWaits, waits...) }
