package ops

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// volumeExpansion raises the size of claim templates, in a component and in its instance and shard templates.
var volumeExpansion = opType{
	condition: "VolumeExpanding", reason: "VolumeExpansionStarted",
	harmless:       always,
	ownQueue:       true,
	componentNames: func(o *op) []string { return names(o.spec.VolumeExpansion, expandedComponent) },

	validate: func(o *op) error {
		return firstError(o.spec.VolumeExpansion, func(e opsv1.VolumeExpansion) error {
			if len(e.VolumeClaimTemplates) == 0 {
				return fmt.Errorf("the request lists no claim template of component %s", e.ComponentName)
			}
			c := o.l.Component(e.ComponentName)
			return firstError(e.VolumeClaimTemplates, func(size opsv1.VolumeSize) error { return checkGrowth(o, c, size) })
		})
	},

	save: func(o *op) {
		for c, e := range each(o, o.spec.VolumeExpansion, expandedComponent) {
			var last opsv1.LastComponentConfiguration
			for _, size := range e.VolumeClaimTemplates {
				if found := claimTemplates(c, size.Name); len(found) > 0 {
					last.VolumeClaimTemplates = append(last.VolumeClaimTemplates, opsv1.VolumeSize{Name: size.Name, Storage: found[0].size})
				}
			}
			o.saveLast(c, last)
		}
	},

	edit: func(o *op) (changes []draft.Change) {
		for c, e := range each(o, o.spec.VolumeExpansion, expandedComponent) {
			for _, size := range e.VolumeClaimTemplates {
				for _, t := range claimTemplates(c, size.Name) {
					// KubeBlocks leaves instance templates alone, so they are no sign of a mismatch in its ops.
					if counts := t.own || !o.observed(); counts && t.size.Cmp(size.Storage) < 0 {
						path, field := t.path+"/spec/resources/requests/storage", t.field+".storage"
						changes = append(changes, set(c.Name, path, field, &size.Storage, t.size.String(), size.Storage.String())...)
					}
				}
			}
		}
		return changes
	},

	expect: func(o *op) (targets []target) {
		for c, e := range each(o, o.spec.VolumeExpansion, expandedComponent) {
			for _, size := range e.VolumeClaimTemplates {
				eachClaim(o, c, size.Name, func(its *layout.InstanceSet, name string, claim *record.Object) {
					if claim != nil || !c.Spec.Stop {
						targets = append(targets, grown(o, its, name, claim, size))
					}
				})
			}
		}
		return targets
	},

	undo: undo{impossible: "a volume that has grown cannot shrink"},
}

func expandedComponent(e opsv1.VolumeExpansion) string { return e.ComponentName }

// claimTemplate is one place in the spec that gives a claim template of some name.
type claimTemplate struct {
	path, field string
	size        resource.Quantity
	// own marks the component's, as against an instance or shard template's.
	own bool
}

func claimTemplates(c *layout.Component, name string) (found []claimTemplate) {
	search := func(templates []appsv1.VolumeClaimTemplate, path, field string) {
		for i, t := range templates {
			if t.Name == name {
				found = append(found, claimTemplate{
					path: fmt.Sprintf("%s/volumeClaimTemplates/%d", path, i), field: field + "volumeClaimTemplates[" + name + "]",
					size: *t.Spec.Resources.Requests.Storage(), own: field == "",
				})
			}
		}
	}
	searchAll := func(owner *layout.Component, templates []appsv1.VolumeClaimTemplate, instances []appsv1.InstanceTemplate) {
		search(templates, owner.Path, fieldPrefix(owner))
		for i, t := range instances {
			search(t.VolumeClaimTemplates, fmt.Sprintf("%s/instances/%d", owner.Path, i), fieldPrefix(owner)+"instances["+t.Name+"].")
		}
	}
	searchAll(c, c.Spec.VolumeClaimTemplates, c.Spec.Instances)
	for _, shards := range c.ShardTemplates() {
		searchAll(shards, shards.ShardTemplate.VolumeClaimTemplates, shards.ShardTemplate.Instances)
	}
	return found
}

// eachClaim visits the claims that a template yields. One that does not exist is nil.
func eachClaim(o *op, c *layout.Component, template string, visit func(its *layout.InstanceSet, name string, claim *record.Object)) {
	for _, its := range c.Staying() {
		for _, instance := range its.Instances {
			if slices.Contains(its.Component.Volumes(instance.Template), template) {
				name := its.ClaimName(template, instance.Name)
				visit(its, name, o.d.View.Get(record.KindClaim, name))
			}
		}
	}
}

func checkGrowth(o *op, c *layout.Component, size opsv1.VolumeSize) (err error) {
	templates := claimTemplates(c, size.Name)
	if len(templates) == 0 {
		return fmt.Errorf("component %s has no claim template %q", c.Name, size.Name)
	}
	if now := templates[0].size; size.Storage.Cmp(now) < 0 {
		return fmt.Errorf("claim template %s has %s, and a volume cannot shrink to %s", size.Name, &now, &size.Storage)
	}
	eachClaim(o, c, size.Name, func(_ *layout.InstanceSet, name string, claim *record.Object) {
		if err != nil || claim == nil || layout.AtLeast(claim.Claim.Request, size.Storage) {
			return
		}
		switch class := o.d.View.Get(record.KindStorageClass, claim.Claim.StorageClass); {
		case claim.Claim.StorageClass == "":
			err = fmt.Errorf("claim %s has no storage class, so it cannot grow", name)
		case class == nil && o.d.View.Knows(record.KindStorageClass):
			absent := layout.AbsentError{Ref: record.Ref{Kind: record.KindStorageClass, Name: claim.Claim.StorageClass}}
			err = fmt.Errorf("claim %s cannot grow: %w", name, absent)
		case class != nil && !class.StorageClass.Expandable:
			err = fmt.Errorf("claim %s cannot grow: its storage class %s does not have allowVolumeExpansion", name, class.Name)
		}
	})
	return err
}

// grown is done at any capacity from the size asked up, since providers round.
func grown(o *op, its *layout.InstanceSet, name string, claim *record.Object, size opsv1.VolumeSize) target {
	t := target{component: its.Component.Name, object: "PVC/" + name, group: size.Name}
	requested := claim != nil && layout.AtLeast(claim.Claim.Request, size.Storage)
	if requested && claim.Claim.Phase == corev1.ClaimBound && layout.AtLeast(claim.Claim.Capacity, size.Storage) {
		return t.is(opsv1.ProgressSucceed, "Grown.")
	}
	t.waits = o.mode.volumeWaits(its, requested)
	if claim != nil {
		t.waits = append(slices.Clip(t.waits), diagnose.Claim(o.d.View, claim)...)
	}
	if len(t.waits) == 0 || claim == nil {
		t.of = its
	}
	if requested {
		return t.is(opsv1.ProgressProcessing, "Growing.")
	}
	return t.is(opsv1.ProgressPending, "Waits for its request to be raised.")
}
