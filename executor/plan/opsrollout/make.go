package opsrollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

// reviewLife is how long a review is good for. As a rule the op follows it at once.
const reviewLife = 10 * time.Second

// makeOps makes those that the batch lacks. One decision reviews, the next claims the targets in the status, and the third creates.
func (p *planner) makeOps() {
	if slices.ContainsFunc(p.state.Batch, sought) {
		return
	}
	due := p.dueTargets()
	if len(due) == 0 {
		return
	}
	unclaimed := slices.ContainsFunc(due, func(t *record.TargetState) bool { return t.Phase == opslogv1.TargetPending })
	if !unclaimed && !p.targetsShown() {
		return
	}
	if p.d.Now.Sub(p.state.Allowed).Abs() > reviewLife {
		if !p.allowed(p.reviewsFor(due)) {
			return
		}
		p.state.Allowed = p.d.Now
	}
	if unclaimed {
		for _, t := range due {
			t.Phase = opslogv1.TargetRunning
		}
		return
	}
	specs := p.rawSpecs()
	for _, t := range due {
		step := p.create(t.Index)
		step.Body = p.manifest(t.Index, specs[min(t.Index, len(specs)-1)])
		p.d.Try(step)
	}
	p.state.Allowed = time.Time{}
}

// noteCreations marks the targets whose ops the previous decision may have made. Only a refusal shows that it has not.
func (p *planner) noteCreations() {
	for _, r := range p.v.Results {
		refused := r.Outcome != nil && r.Outcome.Failure != nil && r.Outcome.Failure.Class == record.FailureRefused
		if r.Step.Verb != record.VerbCreate || refused {
			continue
		}
		for i, t := range p.state.Batch {
			if unmade(t) && t.Index < len(p.targets) && p.opRef(t.Index) == r.Step.Target {
				p.state.Batch[i].Sent = true
			}
		}
	}
}

// dueTargets returns those of the batch whose ops can be tried now. It skips those that are to get none.
func (p *planner) dueTargets() (due []*record.TargetState) {
	var gone []*record.TargetState
	var reads []record.Step
	backingOff, end := false, p.batchEnd(p.state.BatchStart())
	for i := range p.state.Batch {
		t := &p.state.Batch[i]
		if !unmade(*t) || t.Index >= end {
			continue
		}
		attempt, _ := p.d.Attempt(p.create(t.Index))
		// An op whose creation had no answer may yet appear.
		absent := attempt.Failure == nil || attempt.Failure.Class == record.FailureRefused
		switch cluster := p.cluster(t.Index); {
		case absent && p.passed(t.Index):
			finish(t, opslogv1.TargetSkipped, "a person has passed it over")
		case cluster == nil || p.state.Adopted && !view.Selects(p.rollout)(cluster):
			gone = append(gone, t)
			ref := clusterRef(p.targets[t.Index].Key)
			reads = append(reads, record.Step{Verb: record.VerbRead, Target: ref, Why: "confirm that it is no target"})
		default:
			p.tellOfRefusal(t.Index, attempt)
			backingOff = backingOff || p.d.BackingOff(p.create(t.Index))
			due = append(due, t)
		}
	}
	if !p.read(reads...) {
		return nil
	}
	for _, t := range gone {
		finish(t, opslogv1.TargetSkipped, p.whyNoTarget(t.Index))
	}
	// They are tried together, since one review is for them all.
	if backingOff {
		return nil
	}
	return due
}

func (p *planner) whyNoTarget(index int) string {
	switch {
	case p.cluster(index) != nil:
		return "the selector no longer finds it, and the log that did is lost"
	case p.targets[index].UID == "" && p.rollout.Spec.Selector != nil:
		return "the selector did not find it"
	case p.targets[index].UID == "":
		return "the Cluster did not exist"
	}
	return "the Cluster was deleted before its turn"
}

func (p *planner) tellOfRefusal(index int, attempt record.Attempt) {
	failure := attempt.Failure
	if failure == nil || failure.Class == record.FailureInterrupted && !p.d.BackingOff(p.create(index)) {
		return
	}
	facts := p.facts(wait.Facts{"error": failure.Message})
	if failure.Class == record.FailureRefused {
		facts["passable"] = "true"
	}
	w := p.onTarget(wait.TargetOpRefused, index, attempt.Since, facts, attempt.Outcome)
	if failure.Class == record.FailureRefused && p.needsPerson(w) {
		p.stopAt(index, w)
	} else {
		p.waits = append(p.waits, w)
	}
}

func (p *planner) reviewsFor(due []*record.TargetState) (reviews []record.Step) {
	var namespaces []string
	for _, t := range due {
		if namespace := p.targets[t.Index].Namespace; !slices.Contains(namespaces, namespace) {
			namespaces, reviews = append(namespaces, namespace), append(reviews, p.review("create", record.KindOpsRequest, namespace))
		}
	}
	return reviews
}

// create returns the step that makes a target's op, less its body.
func (p *planner) create(index int) record.Step {
	return record.Step{
		Verb: record.VerbCreate, Target: p.opRef(index), MadeFor: &record.MadeFor{OpsRollout: p.ref, Author: p.author()},
		Why: fmt.Sprintf("update %s, %d of %d", p.targets[index].Key, index+1, p.state.Total),
	}
}

// request returns what a target's op is to be.
func (p *planner) request(index int) opslogv1.OpTemplate {
	if requests := p.rollout.Spec.Requests; len(requests) > 0 {
		return opslogv1.OpTemplate{Annotations: requests[index].Annotations, Spec: requests[index].Spec}
	}
	return *p.rollout.Spec.Template
}

type rawSpec = map[string]json.RawMessage

// rawSpecs returns the spec of each request, or the template's, with the fields that our types do not model.
func (p *planner) rawSpecs() (specs []rawSpec) {
	type op struct {
		Spec rawSpec `json:"spec"`
	}
	var manifest struct {
		Spec struct {
			Template op   `json:"template"`
			Requests []op `json:"requests"`
		} `json:"spec"`
	}
	if err := json.UnmarshalCaseSensitive(p.object.Manifest, &manifest); err != nil {
		panic("an OpsRollout that was read once cannot be read again: " + err.Error())
	}
	for _, request := range manifest.Spec.Requests {
		specs = append(specs, request.Spec)
	}
	if len(specs) == 0 {
		return []rawSpec{manifest.Spec.Template.Spec}
	}
	return specs
}

func (p *planner) manifest(index int, spec rawSpec) json.RawMessage {
	request, ref := p.request(index), p.opRef(index)
	labels, whole := map[string]string{}, rawSpec{}
	maps.Copy(labels, request.Labels)
	labels[opslogv1.LabelRollout], labels[opslogv1.LabelRolloutNamespace] = p.ref.Name, p.ref.Namespace
	maps.Copy(whole, spec)
	whole["clusterName"] = draft.JSON(p.targets[index].Name)
	metadata := draft.Fields{"namespace": ref.Namespace, "name": ref.Name, "labels": labels, "finalizers": []string{opslogv1.FinalizerUnseen}}
	if len(request.Annotations) > 0 {
		metadata["annotations"] = request.Annotations
	}
	return draft.JSON(draft.Fields{"apiVersion": opsv1.GroupVersion.String(), "kind": ref.Kind.Name(), "metadata": metadata, "spec": whole})
}
