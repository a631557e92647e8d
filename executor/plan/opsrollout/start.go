package opsrollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/store/view"
)

// reviewsAtOnce bounds the namespaces that one decision asks about.
const reviewsAtOnce = 50

// start checks the spec and the author's rights, and fixes the targets. It reports whether all that is done.
func (p *planner) start() bool {
	if p.author() == "" {
		p.waits = append(p.waits, wait.AuthorUnknown.On(p.object, time.Time{}, p.facts(wait.Facts{})))
		return false
	}
	scope := p.rollout.Scope()
	named := slices.Clone(scope)
	for _, cluster := range view.Only(p.rollout) {
		named = append(named, cluster.Namespace)
	}
	unwatched := func(namespace string) bool { return namespace != "" && !view.Watches(p.v.Epoch, namespace) }
	if i := slices.IndexFunc(named, unwatched); i >= 0 {
		p.waits = append(p.waits, wait.NamespaceUnwatched.On(p.object, time.Time{}, p.facts(wait.Facts{"in": named[i]})))
		return false
	}
	if !p.state.Cleared {
		p.clear(scope)
		return false
	}
	if !p.state.Fixed {
		p.fix()
	}
	return !p.state.Phase.Final()
}

func (p *planner) author() string { return p.object.Stamps[record.StampSubmitted] }

// clear reviews each namespace that the spec names, whatever it holds. So a refusal tells nothing of the Clusters there.
func (p *planner) clear(scope []string) {
	if err := p.check(); err != nil {
		p.end(opslogv1.RolloutFailed, "It is invalid: "+err.Error()+".")
		return
	}
	namespaces := scope[p.state.Reviewed:min(p.state.Reviewed+reviewsAtOnce, len(scope))]
	var reviews []record.Step
	for _, namespace := range namespaces {
		reviews = append(reviews, p.review("create", record.KindOpsRequest, namespace))
		// The status will name what the selector finds.
		if p.rollout.Spec.Selector != nil {
			reviews = append(reviews, p.review("list", record.KindCluster, namespace))
		}
	}
	if p.allowed(reviews) {
		p.state.Reviewed += len(namespaces)
		p.state.Cleared = p.state.Reviewed == len(scope)
		p.starting()
	}
}

// starting is the wait of a decision that the next follows at once.
func (p *planner) starting() {
	if !p.state.Phase.Final() {
		p.waits = append(p.waits, wait.OpsRolloutStarts.On(p.object, time.Time{}, nil))
	}
}

// fix lists the targets: the requests in their order, or else what the selector finds, by namespace and name.
func (p *planner) fix() {
	uids, selects := map[record.Key]string{}, view.Selects(p.rollout)
	var targets []record.FixedTarget
	for _, cluster := range p.v.All(record.KindCluster) {
		if selects(cluster) {
			uids[cluster.Key()], targets = cluster.UID, append(targets, record.FixedTarget{Key: cluster.Key(), UID: cluster.UID})
		}
	}
	// Someone expects each of these to be changed, so the status must say that it is not.
	for _, cluster := range view.Only(p.rollout) {
		if uids[cluster] == "" {
			targets = append(targets, record.FixedTarget{Key: cluster})
		}
	}
	slices.SortFunc(targets, byKey)
	if requests := p.rollout.Spec.Requests; len(requests) > 0 {
		targets = nil
		for _, request := range requests {
			cluster := view.Requested(p.rollout, request)
			targets = append(targets, record.FixedTarget{Key: cluster, UID: uids[cluster]})
		}
	}
	switch {
	case len(targets) > opslogv1.MaxTargets:
		p.end(opslogv1.RolloutFailed, fmt.Sprintf("Its selector finds more than %d Clusters.", opslogv1.MaxTargets))
	// One of several sites may well have none.
	case len(uids) == 0 && p.rollout.Spec.Selector != nil && len(p.rollout.Spec.Sites) < 2:
		p.end(opslogv1.RolloutFailed, "Its selector finds no Cluster.")
	default:
		p.setTargets(targets)
	}
}

func byKey(a, b record.FixedTarget) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (p *planner) setTargets(targets []record.FixedTarget) {
	p.targets, p.fixes = targets, true
	p.state.Fixed, p.state.Total = true, len(targets)
}

var resources = map[record.Kind]string{record.KindOpsRequest: "OpsRequests", record.KindCluster: "Clusters"}

func (p *planner) review(verb string, kind record.Kind, namespace string) record.Step {
	return record.Step{
		Verb: record.VerbReview, Target: p.ref, UID: p.state.UID,
		Why:    fmt.Sprintf("may %s %s %s in %s?", p.author(), verb, resources[kind], cmp.Or(namespace, "every namespace")),
		Review: &record.Review{User: p.author(), Verb: verb, Kind: kind, Namespace: namespace},
	}
}

// allowed reports whether the previous decision made these reviews, and each found the right. If not, it makes them.
func (p *planner) allowed(reviews []record.Step) bool {
	confirmed, _ := p.confirm(reviews)
	for _, step := range reviews {
		attempt, _ := p.d.Attempt(step)
		switch r, failure := step.Review, attempt.Failure; {
		case failure == nil, failure.Class == record.FailureInterrupted && !p.d.BackingOff(step):
		case failure.Class == record.FailureDenied:
			facts := p.facts(wait.Facts{"user": r.User, "verb": r.Verb, "resource": resources[r.Kind], "in": r.Namespace})
			p.waits = append(p.waits, wait.AuthorDenied.OnName(p.ref, attempt.Since, facts, attempt.Outcome))
		default:
			facts := wait.Facts{"user": r.User, "error": failure.Message}
			p.waits = append(p.waits, wait.ReviewFails.OnName(p.ref, attempt.Since, facts, attempt.Outcome))
		}
	}
	return confirmed
}
