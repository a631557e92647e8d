package ops

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// verticalScaling replaces the resources of components and of their instance templates.
var verticalScaling = opType{
	condition: "VerticalScaling", reason: "VerticalScalingStarted",
	phases: up, rolls: true, needsPods: true, awaitsPhase: true, needsRoom: true,
	componentNames: func(o *op) []string { return names(o.spec.VerticalScaling, scaledComponent) },
	overrides:      sameTypeAndComponent,

	check: func(o *op) error {
		filled, err := apis.ReadFilledIn(o.object.Annotations)
		if err != nil {
			return err
		}
		return firstError(o.spec.VerticalScaling, func(s opsv1.VerticalScaling) error {
			if layout.EmptyResources(s.ResourceRequirements) && len(s.Instances) == 0 {
				return fmt.Errorf("the request gives component %s no requests and no limits", s.ComponentName)
			}
			check := func(template string, r corev1.ResourceRequirements) error {
				asked := filled.Asked(apis.ResourceOwner(s.ComponentName, template), r)
				return cmp.Or(apis.CheckResources(asked), checkMemory(asked.Limits[corev1.ResourceMemory]))
			}
			return cmp.Or(check("", s.ResourceRequirements),
				firstError(s.Instances, func(t opsv1.InstanceResources) error { return check(t.Name, t.ResourceRequirements) }))
		})
	},

	validate: func(o *op) error {
		return firstError(completeScalings(o), func(s opsv1.VerticalScaling) error {
			c := o.l.Component(s.ComponentName)
			if err := checkReachesShards(c, s); err != nil {
				return err
			}
			after, spec := *c, c.Spec.DeepCopy()
			if after.Spec = spec; !layout.EmptyResources(s.ResourceRequirements) {
				spec.Resources = s.ResourceRequirements
			}
			if err := apis.CheckAmounts(spec.Resources); err != nil {
				return fmt.Errorf("the pods of component %s would be invalid: %w", c.Name, err)
			}
			for _, t := range s.Instances {
				i := c.TemplateIndex(t.Name)
				if i < 0 {
					return fmt.Errorf("component %s has no instance template %q", c.Name, t.Name)
				}
				spec.Instances[i].Resources = &t.ResourceRequirements
			}
			// A template's values lie over the component's, and together may put a request above its limit.
			return firstError(spec.Instances, func(t appsv1.InstanceTemplate) error {
				if err := apis.CheckAmounts(after.Resources(t.Name)); err != nil {
					return fmt.Errorf("the pods of instance template %s would be invalid: %w", t.Name, err)
				}
				return nil
			})
		})
	},

	save: func(o *op) {
		noteScalings.clear(o)
		if complete := completeScalings(o); !draft.Same(complete, o.spec.VerticalScaling) {
			noteScalings.set(o, complete)
		}
		for c, s := range each(o, o.spec.VerticalScaling, scaledComponent) {
			last := opsv1.LastComponentConfiguration{ResourceRequirements: c.Spec.Resources}
			for _, t := range s.Instances {
				last.Instances = append(last.Instances, appsv1.InstanceTemplate{Name: t.Name, Resources: c.Template(t.Name).Resources})
			}
			o.saveLast(c, last)
		}
	},

	edit: func(o *op) (changes []draft.Change) {
		for c, s := range each(o, scalings(o), scaledComponent) {
			if !layout.EmptyResources(s.ResourceRequirements) {
				changes = append(changes, setResources(c, "", s.ResourceRequirements)...)
			}
			for _, t := range s.Instances {
				changes = append(changes, setResources(c, t.Name, t.ResourceRequirements)...)
			}
		}
		return changes
	},

	rollback: func(o *op) (changes []draft.Change, _ bool) {
		for c, s := range each(o, o.spec.VerticalScaling, scaledComponent) {
			if !layout.EmptyResources(s.ResourceRequirements) {
				changes = append(changes, setResources(c, "", o.last(c).ResourceRequirements)...)
			}
			for _, t := range o.last(c).Instances {
				changes = append(changes, setResources(c, t.Name, *cmp.Or(t.Resources, &corev1.ResourceRequirements{}))...)
			}
		}
		return changes, true
	},

	expect: func(o *op) (targets []target) {
		for c, s := range each(o, scalings(o), scaledComponent) {
			if o.cancelling() && c.Spec.Stop {
				continue
			}
			for _, its := range c.Staying() {
				for _, instance := range its.Instances {
					if rescales(o, its.Component, s, instance.Template) {
						targets = append(targets, rescaled(o, its, instance, s)...)
					}
				}
			}
		}
		return targets
	},

	causes: fromResources,
	undo:   undo{inverse: scaleBack, fields: regexp.MustCompile(`\.resources\.`), whileRunning: true},
}

// checkReachesShards refuses a request that could change no pod, since the shard templates replace all that it sets.
func checkReachesShards(c *layout.Component, s opsv1.VerticalScaling) error {
	reached := func(t appsv1.ShardTemplate) bool {
		byResources := t.Resources == nil && !layout.EmptyResources(s.ResourceRequirements)
		byInstances := t.Instances == nil && len(s.Instances) > 0
		return t.Shards > 0 && (byResources || byInstances)
	}
	if allTemplated(c) && !slices.ContainsFunc(c.Sharding.ShardTemplates, reached) {
		return fmt.Errorf("every shard of %s takes its resources from one of the shardTemplates; edit the Cluster", c.Name)
	}
	return nil
}

func checkMemory(limit resource.Quantity) error {
	if meant := layout.MemoryMeant(limit); meant != "" {
		return fmt.Errorf("no container can start with a memory limit of %s; %s may have been meant", &limit, meant)
	}
	if layout.TooLittleMemory(limit) {
		return fmt.Errorf("no container can start with a memory limit of %s", &limit)
	}
	return nil
}

// scaleBack asks only for what the op changed. The rest may change again before the inverse starts.
func scaleBack(p *Past, inverse *Inverse) error {
	filled := map[string]corev1.ResourceRequirements{}
	for _, s := range p.Spec.VerticalScaling {
		was, is := componentIn(p.Before, s.ComponentName), componentIn(p.After, s.ComponentName)
		back := opsv1.VerticalScaling{ComponentName: s.ComponentName}
		if !layout.EmptyResources(s.ResourceRequirements) {
			if layout.EmptyResources(was.Spec.Resources) {
				return fmt.Errorf("component %s had no resources before, and no op can remove them; edit the Cluster", s.ComponentName)
			}
			back.ResourceRequirements, filled[s.ComponentName] = was.Spec.Resources, is.Spec.Resources
		}
		for _, t := range s.Instances {
			filled[apis.ResourceOwner(s.ComponentName, t.Name)] = ownResources(is, t.Name)
			back.Instances = append(back.Instances, opsv1.InstanceResources{Name: t.Name, ResourceRequirements: ownResources(was, t.Name)})
		}
		inverse.Spec.VerticalScaling = append(inverse.Spec.VerticalScaling, back)
	}
	inverse.Filled.Resources = filled
	return nil
}

// ownResources returns those that an instance template sets itself.
func ownResources(c *layout.Component, template string) corev1.ResourceRequirements {
	return ptr.Deref(c.Template(template).Resources, corev1.ResourceRequirements{})
}

func scaledComponent(s opsv1.VerticalScaling) string { return s.ComponentName }

// noteScalings holds the request as it was completed at the op's start, if that changed it.
var noteScalings = jsonNote[[]opsv1.VerticalScaling]("scalings")

// completeScalings returns the request, with all that it does not ask for as the spec has it now.
func completeScalings(o *op) (complete []opsv1.VerticalScaling) {
	filled, _ := apis.ReadFilledIn(o.object.Annotations) // check has refused one that cannot be read.
	for c, s := range each(o, o.spec.VerticalScaling, scaledComponent) {
		if !layout.EmptyResources(s.ResourceRequirements) {
			s.ResourceRequirements = filled.Complete(c.Name, s.ResourceRequirements, c.Spec.Resources)
		}
		s.Instances = slices.Clone(s.Instances)
		for i, t := range s.Instances {
			owner := apis.ResourceOwner(c.Name, t.Name)
			s.Instances[i].ResourceRequirements = filled.Complete(owner, t.ResourceRequirements, ownResources(c, t.Name))
		}
		complete = append(complete, s)
	}
	return complete
}

// scalings returns the resources that a started op gives.
func scalings(o *op) []opsv1.VerticalScaling {
	if complete := noteScalings.get(o); complete != nil {
		return complete
	}
	return o.spec.VerticalScaling
}

// rescales reports whether the request reaches a template's pods: by its name,
// or through a value of the component that the template does not set itself.
// A shard template's instances and resources replace those that the request changes.
func rescales(o *op, c *layout.Component, s opsv1.VerticalScaling, template string) bool {
	shard := ptr.Deref(c.ShardTemplate, appsv1.ShardTemplate{})
	if shard.Instances == nil && slices.ContainsFunc(s.Instances, func(t opsv1.InstanceResources) bool { return t.Name == template }) {
		return true
	}
	if layout.EmptyResources(s.ResourceRequirements) || shard.Resources != nil {
		return false
	}
	own, last := c.Template(template).Resources, o.last(c)
	return own == nil || len(layout.Overlay(layout.Overlay(s.Requests, last.Requests), own.Requests)) > len(own.Requests) ||
		len(layout.Overlay(layout.Overlay(s.Limits, last.Limits), own.Limits)) > len(own.Limits)
}

func rescaled(o *op, its *layout.InstanceSet, instance apis.Instance, s opsv1.VerticalScaling) []target {
	wanted := its.Component.Resources(instance.Template)
	if !o.editSeen() && instance.Template == "" && !o.cancelling() {
		wanted = s.ResourceRequirements
	}
	t := o.rolled(its, instance.Name, func(pod *record.Object) bool {
		made, known := o.mode.madeWithResources(its, pod)
		madeOtherwise := known && !made
		return layout.HasResources(layout.MainContainer(pod).Resources, wanted) && !madeOtherwise
	})
	if t.status == opsv1.ProgressPending {
		pod := its.Pod(instance.Name)
		if made, _ := o.mode.madeWithResources(its, pod); made {
			facts := wait.Facts{"wanted": resourcesText(wanted), "actual": resourcesText(layout.MainContainer(pod).Resources)}
			t.waits = []record.Wait{o.orGiveUp(wait.ResourcesChanged.On(pod, pod.Created, facts))}
		}
	}
	// The way back concerns only the pods that the op had reached.
	if o.cancelling() && t.status == opsv1.ProgressSucceed && !o.reached(t) {
		return nil
	}
	return []target{t}
}

// reached reports whether the op's status shows that work on a target had begun.
func (o *op) reached(t target) bool {
	return slices.ContainsFunc(o.state.Status.Components[t.component].ProgressDetails, func(d opsv1.ProgressDetail) bool {
		return d.ObjectKey == t.object && d.StartTime != nil
	})
}

func setResources(c *layout.Component, template string, wanted corev1.ResourceRequirements) []draft.Change {
	path, field, was := c.Path+"/resources", "resources", c.Spec.Resources
	if template != "" {
		i := c.TemplateIndex(template)
		if i < 0 {
			return nil
		}
		path, field = fmt.Sprintf("%s/instances/%d/resources", c.Path, i), "instances["+template+"].resources"
		was = ownResources(c, template)
	}
	if layout.SameResources(was, wanted) {
		return nil
	}
	var value any
	if !layout.EmptyResources(wanted) {
		value = wanted
	}
	return set(c.Name, path, field, value, resourcesText(was), resourcesText(wanted))
}

func resourcesText(r corev1.ResourceRequirements) string {
	return fmt.Sprintf("{requests: {%s}, limits: {%s}}", layout.DescribeResources(r.Requests), layout.DescribeResources(r.Limits))
}
