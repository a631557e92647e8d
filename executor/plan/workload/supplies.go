package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// supply is a Secret, a ConfigMap or an RBAC object that a component's pods need.
type supply struct {
	kind      record.Kind
	name, why string
	// fields are the manifest's, beside its metadata.
	fields  draft.Fields
	content *record.Content
	// account is the system account that a Secret holds, if any.
	account string
	// applied changes when the object has to be written again. A generated Secret has none, and never is.
	applied string
}

func (c *component) listSupplies(vars map[string]string) error {
	files, err := c.fileSupplies(vars)
	if err != nil {
		return err
	}
	accounts, err := c.accountSupplies()
	if err != nil {
		return err
	}
	c.supplies = slices.Concat(accounts, c.agentSupplies(), c.certificateSupplies(), files)
	for i, s := range c.supplies {
		if slices.ContainsFunc(c.supplies[:i], func(other supply) bool { return other.kind == s.kind && other.name == s.name }) {
			return fmt.Errorf("ComponentDefinition %s yields two %ss named %s", c.Group.Def.Name, s.kind, s.name)
		}
	}
	return nil
}

func (c *component) outdated(s supply) bool {
	o := c.d.View.Get(s.kind, s.name)
	return o == nil || s.applied != "" && o.Annotations[annotationApplied] != s.applied
}

// supplied reports whether a pod made now would get all that the spec asks for.
func (c *component) supplied() bool { return !slices.ContainsFunc(c.supplies, c.outdated) }

// supply writes what is missing or outdated, and reports whether pods can be
// made. An update that keeps failing does not hold up the repair of a pod.
func (c *component) supply() (usable bool) {
	usable = true
	for _, s := range c.supplies {
		if !c.outdated(s) {
			continue
		}
		o, before := c.d.View.Get(s.kind, s.name), len(c.waits)
		if s.account == "" || !c.passwordLost(s) {
			c.try(c.supplyStep(s, o))
		}
		usable = usable && o != nil && len(c.waits) > before
	}
	for _, pod := range c.Pods {
		if pod.Pod.AgentKeyed && !pod.Terminating() {
			c.ensureKey(pod.Name)
		}
	}
	// A pod that has yet to be replaced may still mount what the spec no longer yields.
	if surplus := slices.DeleteFunc(c.ownSupplies(true), c.wantsSupply); len(surplus) > 0 && c.upToDate() {
		c.deleteAll(surplus, "the spec no longer yields it")
	}
	return usable
}

func (c *component) wantsSupply(o *record.Object) bool {
	return c.wantsKey(o) || slices.ContainsFunc(c.supplies, func(s supply) bool { return s.kind == o.Kind && s.name == o.Name })
}

func (c *component) supplyStep(s supply, o *record.Object) record.Step {
	manifest := maps.Clone(s.fields)
	annotations := map[string]string{annotationApplied: cmp.Or(s.applied, "once")}
	if o != nil {
		manifest["metadata"] = draft.Fields{"annotations": annotations}
		step := draft.Patch(record.VerbPatch, o, manifest, s.why)
		step.Content = s.content
		return step
	}
	meta := metav1.ObjectMeta{Namespace: c.p.l.Cluster.Namespace, Name: s.name, Labels: c.p.clusterLabels(), Annotations: annotations}
	meta.Labels[apis.LabelComponent] = c.Name
	// An account belongs with the data, so like a claim it has no owner.
	if s.account == "" {
		meta.OwnerReferences = c.p.owner()
	} else {
		meta.Labels[labelAccount] = s.account
	}
	manifest["apiVersion"], manifest["kind"], manifest["metadata"] = "v1", s.kind, meta
	if s.kind == record.KindRole || s.kind == record.KindRoleBinding {
		manifest["apiVersion"] = "rbac.authorization.k8s.io/v1"
	}
	return record.Step{Verb: record.VerbCreate, Target: c.d.Ref(s.kind, s.name), Why: s.why, Body: draft.JSON(manifest), Content: s.content}
}

// ownSupplies returns those that we made for the component.
func (c *component) ownSupplies(exceptAccounts bool) (own []*record.Object) {
	for _, kind := range record.SupplyKinds {
		for _, o := range c.d.View.All(kind) {
			if o.Labels[apis.LabelComponent] == c.Name && o.Annotations[annotationApplied] != "" && (!exceptAccounts || o.Labels[labelAccount] == "") {
				own = append(own, o)
			}
		}
	}
	return own
}
