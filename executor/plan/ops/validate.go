package ops

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// checkFields refuses an op that could end in Succeed with a part of its request dropped.
func (o *op) checkFields() error {
	if err := layout.CheckFields[opsv1.OpsRequest](o.object); err != nil || o.l == nil {
		return err
	}
	return o.mode.checkCluster(o.l)
}

// checkRequest finds what no op ahead in the queue could put right.
func (o *op) checkRequest() error {
	listed := o.opType.componentNames(o)
	if len(listed) == 0 && !o.opType.everyByDefault && !o.opType.wholeCluster {
		return fmt.Errorf("the %s op lists no component", o.spec.Type)
	}
	for _, name := range listed {
		if leftOut := name == "" && o.opType.optionalComponent; leftOut {
			continue
		}
		if err := o.checkHasComponent(name); err != nil {
			return err
		}
	}
	if o.opType.check != nil {
		return o.opType.check(o)
	}
	return nil
}

func (o *op) checkHasComponent(name string) error {
	if o.l.Component(name) != nil {
		return nil
	}
	known := names(o.l.Components, func(c *layout.Component) string { return c.Name })
	return fmt.Errorf("the Cluster %s has no component %q, only %s", o.l.Cluster.Name, name, strings.Join(known, ", "))
}

func (o *op) checkNotStopped() error {
	for _, c := range o.components() {
		switch stopped := o.opType.needsPods && c.Spec.Stop; {
		case stopped && o.l.Phase == appsv1.ClusterStopped:
			return fmt.Errorf("the cluster is stopped: start component %s first", c.Name)
		case stopped:
			return fmt.Errorf("component %s is stopped: start it first", c.Name)
		}
	}
	return nil
}

// validate finds what can never work on the Cluster as it now is.
func (o *op) validate() error {
	if err := o.checkNotStopped(); err != nil {
		return err
	}
	if !o.phaseAllowed() {
		return o.wrongPhase()
	}
	for _, c := range o.components() {
		if err := o.mode.checkComponent(c); err != nil && !o.opType.changesDefinition {
			return fmt.Errorf("component %s cannot be run as written: %w", c.Name, err)
		}
	}
	return o.validateByType()
}

func (o *op) validateByType() error {
	if o.opType.validate == nil {
		return nil
	}
	return o.opType.validate(o)
}

// rejectOnceConfirmed fails an op, but only after a recorded live read of what
// the verdict rests on: informers promise no order between kinds.
func (o *op) rejectOnceConfirmed(reason string, cause error) {
	if o.confirmed(cause) {
		o.reject(reason, cause)
	}
}

// confirmed is never true of an op that another controller runs, since a read is a step.
func (o *op) confirmed(cause error) bool {
	if o.observed() {
		return false
	}
	refs := []record.Ref{o.d.Ref(record.KindCluster, o.d.View.Key.Name)}
	if absent, ok := errors.AsType[layout.AbsentError](cause); ok && absent.Ref != refs[0] {
		refs = append(refs, absent.Ref)
	}
	var reads []record.Step
	for _, ref := range refs {
		// What cannot be an object's name is absent for sure.
		if len(validation.IsDNS1123Subdomain(ref.Name)) == 0 {
			reads = append(reads, record.Step{Verb: record.VerbRead, Target: ref, Op: o.state.UID, Why: "confirm that " + cause.Error()})
		}
	}
	confirmed, waits := o.d.Confirm(reads)
	o.wait(waits...)
	return confirmed
}

// checkMetadata refuses labels and annotations that no object can have.
func checkMetadata(labels, annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(labels[key])...); len(problems) > 0 {
			return fmt.Errorf("%q: %q cannot be a label", key, labels[key])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			return fmt.Errorf("%q cannot be the key of an annotation", key)
		}
	}
	return nil
}

func firstError[T any](entries []T, judge func(T) error) error {
	for _, entry := range entries {
		if err := judge(entry); err != nil {
			return err
		}
	}
	return nil
}

func noRepeats(what string, names []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if seen[name] {
			return fmt.Errorf("the request names %s %s twice", what, name)
		}
		seen[name] = true
	}
	return nil
}

// declined says why this engine cannot run an op, or is nil.
func (o *op) declined() error {
	switch t := o.typed; {
	case t == nil:
		return fmt.Errorf("this release of opslog does not know the op type %.80q", o.spec.Type)
	// Whoever only watches an op needs no kind in order to.
	case !o.mode.traits().runsOps:
		return nil
	case t.runsTasks():
		return o.checkWatched(t.tasks.needs)
	case t.delegation == nil:
		return nil
	case !o.mode.traits().delegates:
		return fmt.Errorf("opslog does not run %s ops in %s mode; it does in operate mode, beside KubeBlocks", o.spec.Type, o.d.Mode())
	}
	return o.checkWatched(o.typed.delegation.needs)
}

func (o *op) checkWatched(kinds []record.Kind) error {
	for _, needed := range kinds {
		if !o.d.View.Knows(needed) {
			return fmt.Errorf("a %s op needs opslog to watch every %s, which it could not when it started; see opslog doctor",
				o.spec.Type, needed)
		}
	}
	return nil
}

// NeedsKubeBlocks reports whether a request is one that only KubeBlocks' ops controller can finish, once it has begun it.
func NeedsKubeBlocks(spec *opsv1.OpsRequestSpec) bool {
	return opTypes[spec.Type].onlyKubeBlocksRuns(spec)
}

func (t *opType) onlyKubeBlocksRuns(spec *opsv1.OpsRequestSpec) bool {
	return t != nil && t.needsKubeBlocks != nil && t.needsKubeBlocks(spec)
}
