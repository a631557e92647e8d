package ops

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// rebuild replaces broken members. It adds a new pod for each, and takes the old one offline once that serves.
// For inPlace, see rebuild_in_place.go.
var rebuild = opType{
	condition: "InstancesRebuilding", reason: "StartToRebuildInstances",
	// Only force rebuilds a member that serves.
	harmless:  func(spec *opsv1.OpsRequestSpec, _ *layout.Layout) bool { return !spec.Force },
	phases:    []appsv1.ClusterPhase{appsv1.ClusterAbnormal, appsv1.ClusterFailed, appsv1.ClusterUpdating},
	needsPods: true, movesMembers: true,
	componentNames: func(o *op) []string { return names(o.spec.RebuildFrom, rebuiltComponent) },

	replaces: func(spec *opsv1.OpsRequestSpec) (pods []string) {
		for _, r := range spec.RebuildFrom {
			pods = append(pods, broken(r)...)
		}
		return pods
	},

	needsKubeBlocks: inPlace,

	check: func(o *op) error {
		return firstError(o.spec.RebuildFrom, func(r opsv1.RebuildInstance) error {
			switch {
			case len(r.Instances) == 0:
				return fmt.Errorf("the request lists no instance of component %s", r.ComponentName)
			case !r.InPlace && o.l.Component(r.ComponentName).Sharding != nil:
				return fmt.Errorf("%s is a sharding, whose instances can be rebuilt only in place", r.ComponentName)
			case !r.InPlace && r.BackupName != "":
				return errors.New("backupName goes only with an in-place rebuild; a replacement copies its data from the other members")
			}
			nodes := firstError(r.Instances, func(i opsv1.RebuildTarget) error { return o.checkNodeName(i.TargetNodeName) })
			// What this mode cannot run at all is said first, since no other node would mend it.
			return cmp.Or(noRepeats("the instance", broken(r)), checkInPlace(o, r), nodes)
		})
	},

	validate: func(o *op) error {
		replaced := firstError(byReplacement(o.spec), func(r opsv1.RebuildInstance) error { return checkReplacement(o, r) })
		nodes := firstError(o.spec.RebuildFrom, func(r opsv1.RebuildInstance) error {
			c := o.l.Component(r.ComponentName)
			return firstError(r.Instances, func(i opsv1.RebuildTarget) error { return o.checkNode(c, i.TargetNodeName) })
		})
		return cmp.Or(replaced, validateInPlace(o), nodes)
	},

	outline: func(o *op) (steps []record.Step) {
		if changes := rebuildChanges(o, false); len(changes) > 0 {
			steps = append(steps, record.Step{Verb: record.VerbEdit, Target: o.l.Object.Ref, Why: "set " + draft.Describe(changes)})
		}
		for _, m := range rebuiltInPlace(o) {
			steps = append(steps, m.outline()...)
		}
		return steps
	},

	save: func(o *op) {
		for _, c := range o.components() {
			o.saveLast(c, currentMembership(c).asLast())
		}
		o.saveAssignments()
	},

	prepare: func(o *op) bool { return noteMembers(o) && placeSuccessors(o) },
	edit:    func(o *op) []draft.Change { return rebuildChanges(o, false) },

	proceed: func(o *op) {
		if rebuildInPlace(o); !o.finished() {
			replaceMembers(o)
		}
	},

	removes: func(o *op, _ *layout.InstanceSet, member string) bool {
		return slices.ContainsFunc(byReplacement(o.spec), func(r opsv1.RebuildInstance) bool { return slices.Contains(broken(r), member) })
	},

	expect: func(o *op) (targets []target) {
		for c, r := range each(o, byReplacement(o.spec), rebuiltComponent) {
			its := c.InstanceSets[0]
			successors, _ := replacements(savedMembership(o, c), its, r)
			for _, name := range broken(r) {
				t, state := podTarget(its, name, ""), "Processing"
				t.status = opsv1.ProgressProcessing
				if o.created(its, successors[name]).status == opsv1.ProgressSucceed {
					if state = "Available"; !its.Wants(name) && its.Pod(name) == nil {
						t.status = opsv1.ProgressSucceed
					}
				}
				// KubeBlocks' ops controller, if it returns, reads the new pod's name out of this very wording.
				t.message = fmt.Sprintf("Scaling out a new pod: %s, status: %s", successors[name], state)
				targets = append(targets, t)
			}
		}
		for _, m := range rebuiltInPlace(o) {
			targets = append(targets, m.target())
		}
		return targets
	},

	leaves: func(o *op) (sentences []string) {
		for _, m := range rebuiltInPlace(o) {
			sentences = append(sentences, m.leaves()...)
		}
		return append(sentences, nodesStillAsked(o)...)
	},

	undo: undo{impossible: "a rebuild has no inverse: the old member is gone"},
}

// byReplacement returns the entries that are not in place.
func byReplacement(spec *opsv1.OpsRequestSpec) []opsv1.RebuildInstance {
	return slices.DeleteFunc(slices.Clone(spec.RebuildFrom), func(r opsv1.RebuildInstance) bool { return r.InPlace })
}

// placeSuccessors reports whether the new pods would be made on the nodes that the request names.
func placeSuccessors(o *op) (placed bool) {
	placed = true
	for c, r := range each(o, byReplacement(o.spec), rebuiltComponent) {
		placed = o.askForNodes(c.InstanceSets[0], placementsIn(o, c, r)...) && placed
	}
	return placed
}

// replaceMembers takes offline each old member whose successor serves.
func replaceMembers(o *op) {
	if !o.begun() && !placeSuccessors(o) {
		o.subPhase = editBlocked
		return
	}
	reverted := o.begun() && len(rebuildChanges(o, false)) > 0
	if changes := rebuildChanges(o, true); len(changes) > 0 && !reverted && o.mayEditAgain() {
		noteEdit.set(o, draft.Describe(changes))
		o.try(o.editStep(changes, "set "+draft.Describe(changes)))
	}
	for c, r := range each(o, byReplacement(o.spec), rebuiltComponent) {
		for _, name := range broken(r) {
			if its := c.InstanceSets[0]; !its.Wants(name) && its.Pod(name) != nil && its.Pod(name).Terminating() {
				o.forceOut(its.Pod(name))
			}
		}
	}
}

// begun reports whether the first edit was made. KubeBlocks makes it only once the op is Running, and then counts the pods.
func (o *op) begun() bool {
	counted := o.state.Status.Progress != "-/-" && o.state.Status.Progress != ""
	return o.editSeen() || counted
}

func inPlace(spec *opsv1.OpsRequestSpec) bool {
	return slices.ContainsFunc(spec.RebuildFrom, func(r opsv1.RebuildInstance) bool { return r.InPlace })
}

// rebuildsOnlyInPlace reports whether each step that disrupts is our own, whoever makes the pods.
func rebuildsOnlyInPlace(spec *opsv1.OpsRequestSpec) bool {
	return spec.Type == opsv1.TypeRebuildInstance && inPlace(spec) && len(byReplacement(spec)) == 0
}

func rebuiltComponent(r opsv1.RebuildInstance) string { return r.ComponentName }

func broken(r opsv1.RebuildInstance) []string {
	return slices.Sorted(slices.Values(names(r.Instances, func(i opsv1.RebuildTarget) string { return i.Name })))
}

func checkReplacement(o *op, r opsv1.RebuildInstance) error {
	c := o.l.Component(r.ComponentName)
	its := c.InstanceSets[0]
	for _, name := range broken(r) {
		if !its.Wants(name) {
			return fmt.Errorf("the instance %s is not a pod of component %s", name, c.Name)
		}
		if !o.forced() && its.Stable(o.d, its.Pod(name)) {
			return fmt.Errorf("the instance %s is available; set force to replace it all the same", name)
		}
	}
	if !slices.ContainsFunc(its.Instances, func(i apis.Instance) bool {
		return !slices.Contains(broken(r), i.Name) && its.Stable(o.d, its.Pod(i.Name))
	}) {
		return fmt.Errorf("no other pod of component %s is available to copy the data from", c.Name)
	}
	if c.Def != nil && c.Def.Spec.ReplicasLimit != nil {
		if total, most := int(c.Spec.Replicas)+len(r.Instances), int(c.Def.Spec.ReplicasLimit.MaxReplicas); total > most {
			return fmt.Errorf("component %s would have %d replicas meanwhile, and may have %d", c.Name, total, most)
		}
	}
	_, err := replacements(currentMembership(c), its, r)
	return err
}

// midway returns m with a new pod for each broken one, and without those that are retired.
func (m membership) midway(its *layout.InstanceSet, broken, retired []string) (membership, error) {
	next := membership{m.replicas, slices.Clone(m.templates), slices.Concat(m.offline, retired), m.of, m.assigned}
	err := next.move(its.Workload, +1, nil, nil, without(broken, retired), 0)
	return next, err
}

// replacements pairs each broken pod with a new one of its template.
func replacements(before membership, its *layout.InstanceSet, r opsv1.RebuildInstance) (map[string]string, error) {
	grown, err := before.midway(its, broken(r), nil)
	var coming []apis.Instance
	if err == nil {
		coming, err = grown.instances(its.Workload)
	}
	if err != nil {
		return nil, err
	}
	had, _ := before.pods(its.Workload)
	coming = slices.DeleteFunc(coming, func(i apis.Instance) bool { return slices.Contains(had, i.Name) })
	pairs := map[string]string{}
	for _, name := range broken(r) {
		i := slices.IndexFunc(coming, func(other apis.Instance) bool { return other.Template == before.templateOf(its.Workload, name) })
		if i < 0 {
			return nil, fmt.Errorf("the spec has no ordinal left for a pod to replace %s", name)
		}
		pairs[name] = coming[i].Name
		coming = slices.Delete(coming, i, i+1)
	}
	return pairs, nil
}

// rebuildChanges returns what the spec lacks for the stage that it is at or, with onward, for the furthest that is safe.
func rebuildChanges(o *op, onward bool) (changes []draft.Change) {
	for c, r := range each(o, byReplacement(o.spec), rebuiltComponent) {
		before, its := savedMembership(o, c), c.InstanceSets[0]
		successors, _ := replacements(before, its, r)
		retired := slices.DeleteFunc(broken(r), func(name string) bool {
			replaced := onward && its.Wants(successors[name]) && o.created(its, successors[name]).status == opsv1.ProgressSucceed
			return !replaced && !slices.Contains(c.Spec.OfflineInstances, name)
		})
		if wanted, err := before.midway(its, broken(r), retired); err == nil {
			changes = append(changes, wanted.changes(c, before)...)
		}
	}
	return changes
}
