package ops

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// horizontalScaling changes which pods a component has, or how many shards a sharding has.
var horizontalScaling = opType{
	condition: "HorizontalScaling", reason: "HorizontalScalingStarted",
	harmless: onlyGrows, repairs: takesOnlyTheDeadOffline,
	phases: up, needsPods: true, movesMembers: true, needsRoom: true,
	componentNames: func(o *op) []string { return names(o.spec.HorizontalScaling, resizedComponent) },

	overrides: func(o, earlier *op) bool {
		if earlier.spec.Type == opsv1.TypeStart {
			return true
		}
		return !earlier.pending() && slices.ContainsFunc(o.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) bool {
			return s.Shards != nil && slices.ContainsFunc(earlier.spec.HorizontalScaling, func(e opsv1.HorizontalScaling) bool {
				return e.Shards != nil && e.ComponentName == s.ComponentName
			})
		})
	},

	check: func(o *op) error {
		return firstError(o.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) error {
			out, in := sides(s)
			sharded := o.l.Component(s.ComponentName).Sharding != nil
			listed := slices.Concat(out.OfflineInstancesToOnline, in.OnlineInstancesToOffline)
			switch byMembers := s.ScaleOut != nil || s.ScaleIn != nil; {
			case s.Shards == nil && !byMembers:
				return fmt.Errorf("the request gives component %s no scaleOut, scaleIn or shards", s.ComponentName)
			case s.Shards != nil && !sharded, s.Shards != nil && byMembers:
				return errors.New("shards goes only with a sharding, and with neither scaleOut nor scaleIn")
			case sharded && len(listed) > 0:
				return fmt.Errorf("%s is a sharding, whose instances cannot go offline or online by name", s.ComponentName)
			case o.object.Annotations[apis.AnnotationLenientNames] == "true":
				listed = nil
			}
			return cmp.Or(noRepeats("the instance", listed), checkFromBackup(o, s))
		})
	},

	validate: func(o *op) error {
		return firstError(o.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) error {
			c := o.l.Component(s.ComponentName)
			if s.Shards != nil {
				return checkShards(o, c, *s.Shards)
			}
			if err := checkMembership(o, c, s); err != nil {
				return err
			}
			return newFilling(o, c, s, currentMembership(c)).validate()
		})
	},

	save: func(o *op) {
		for c, s := range each(o, o.spec.HorizontalScaling, resizedComponent) {
			last := currentMembership(c).asLast()
			if s.Shards != nil {
				// kbcli reads replicas from every entry.
				last = opsv1.LastComponentConfiguration{Replicas: last.Replicas, Shards: new(c.Sharding.Shards)}
				saveShards(o, c, *s.Shards)
			}
			o.saveLast(c, last)
		}
		o.saveAssignments()
		// Any scaling settles the removals that an earlier one left pending.
		o.saveSurplus(func(its *layout.InstanceSet, name string) bool {
			return its.Pod(name) == nil && o.mode.memberState(its, name) != ""
		})
	},

	edit: func(o *op) (changes []draft.Change) {
		for c, s := range each(o, o.spec.HorizontalScaling, resizedComponent) {
			if !awaitsData(o, c, s) {
				changes = append(changes, scaling(o, c, s)...)
			}
		}
		return changes
	},
	proceed: fillNewMembers,
	outline: outlineScaling,

	leaves: func(o *op) (sentences []string) {
		for _, f := range fillings(o) {
			sentences = append(sentences, f.leaves()...)
		}
		return sentences
	},

	// A forced scaling may rightly move the counts on. What matters is that this op's pods still come and go.
	lacks: func(o *op) (changes []draft.Change) {
		for c, s := range each(o, o.spec.HorizontalScaling, resizedComponent) {
			if s.Shards != nil {
				changes = append(changes, setShards(c, *s.Shards)...)
				continue
			}
			if awaitsData(o, c, s) {
				continue
			}
			from, to := journey(o, c, s)
			undone := func(its *layout.InstanceSet) bool {
				coming, going := from.difference(to, its.Workload)
				return slices.ContainsFunc(going, its.Wants) || len(slices.DeleteFunc(coming, its.Wants)) > 0
			}
			if !slices.ContainsFunc(c.Staying(), undone) {
				continue
			}
			lacking := to.changes(c, from)
			// The counts are as the op left them, so another writer has changed which pods they yield.
			if len(lacking) == 0 {
				lacking = set(c.Name, c.Path+"/instances", "instances", to.templates, "other templates", "the templates that it left")
			}
			changes = append(changes, lacking...)
		}
		return changes
	},

	rollback: func(o *op) (changes []draft.Change, possible bool) {
		possible = true
		for c, s := range each(o, o.spec.HorizontalScaling, resizedComponent) {
			if possible = possible && s.Shards == nil; possible && !awaitsData(o, c, s) {
				before := savedMembership(o, c)
				after, _ := before.scaled(o, c, s)
				changes = append(changes, before.changes(c, after)...)
			}
		}
		return changes, possible
	},

	// The saved counts know nothing of the members that another op or writer has added since.
	checkRollback: func(o *op) error {
		return firstError(o.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) error {
			c := o.l.Component(s.ComponentName)
			if c == nil || awaitsData(o, c, s) {
				return nil
			}
			after, before := journey(o, c, s)
			now := currentMembership(c)
			return firstError(c.Staying(), func(its *layout.InstanceSet) error {
				added, _ := savedMembership(o, c).difference(after, its.Workload)
				_, going := now.difference(before.over(now, after), its.Workload)
				others := slices.DeleteFunc(going, func(name string) bool {
					nothingThere := its.Pod(name) == nil && len(its.ClaimsOf(name)) == 0
					return slices.Contains(added, name) || nothingThere
				})
				if len(others) > 0 {
					return fmt.Errorf("that would remove %s, which it did not add", strings.Join(others, ", "))
				}
				return nil
			})
		})
	},

	removes: func(o *op, its *layout.InstanceSet, member string) bool {
		return slices.ContainsFunc(o.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) bool {
			switch c := its.Component; {
			case s.ComponentName != c.Name:
				return false
			case member == "":
				return s.Shards != nil && *s.Shards == c.Sharding.Shards
			case slices.Contains(noteSurplus.of(its.Name).get(o), member):
				return true
			case s.Shards != nil:
				return false
			}
			from, to := journey(o, its.Component, s)
			_, going := from.difference(to, its.Workload)
			return slices.Contains(going, member)
		})
	},

	expect: func(o *op) (targets []target) {
		for c, s := range each(o, o.spec.HorizontalScaling, resizedComponent) {
			if s.Shards != nil {
				targets = append(targets, shardTargets(o, c, *s.Shards)...)
				continue
			}
			if o.cancelling() && c.Spec.Stop {
				continue
			}
			if f := newFilling(o, c, s, savedMembership(o, c)); f.awaitsData() {
				targets = append(targets, f.targets()...)
				continue
			}
			from, to := journey(o, c, s)
			for _, its := range c.Staying() {
				coming, going := from.difference(to, its.Workload)
				for _, name := range coming {
					targets = append(targets, o.created(its, name))
				}
				for _, name := range going {
					targets = append(targets, o.removed(its, name))
				}
			}
		}
		if o.cancelling() {
			return append(targets, clearedAway(o)...)
		}
		return append(targets, o.surplus(o.removed)...)
	},

	causes: ofNewMember,
	undo:   undo{inverse: restoreMembers, fields: regexp.MustCompile(`\.(replicas|offlineInstances|shards)$`)},
}

// onlyGrows reports whether a request is known to remove no member and no shard.
func onlyGrows(spec *opsv1.OpsRequestSpec, l *layout.Layout) bool {
	return !slices.ContainsFunc(spec.HorizontalScaling, func(s opsv1.HorizontalScaling) bool {
		if s.ScaleIn != nil || s.Shards == nil {
			return s.ScaleIn != nil
		}
		return l == nil || l.Component(s.ComponentName) == nil || int(*s.Shards) < len(l.Component(s.ComponentName).InstanceSets)
	})
}

func resizedComponent(s opsv1.HorizontalScaling) string { return s.ComponentName }

// takesOnlyTheDeadOffline reports whether all that a request does is to take offline members that do not serve.
// The others may be waiting for just that. KubeBlocks keeps its own rule.
func takesOnlyTheDeadOffline(o *op) bool {
	if !o.mode.traits().guardsData {
		return false
	}
	for _, s := range o.spec.HorizontalScaling {
		c := o.l.Component(s.ComponentName)
		if c == nil || len(c.InstanceSets) != 1 || s.ScaleOut != nil || s.ScaleIn == nil {
			return false
		}
		its, named := c.InstanceSets[0], s.ScaleIn.OnlineInstancesToOffline
		serves := func(name string) bool { return its.Stable(o.d, its.Pod(name)) }
		counted := len(s.ScaleIn.Instances) > 0 || int(ptr.Deref(s.ScaleIn.ReplicaChanges, 0)) > len(named)
		if len(named) == 0 || counted || slices.ContainsFunc(named, serves) {
			return false
		}
	}
	return true
}

func sides(s opsv1.HorizontalScaling) (*opsv1.ScaleOut, *opsv1.ScaleIn) {
	return cmp.Or(s.ScaleOut, &opsv1.ScaleOut{}), cmp.Or(s.ScaleIn, &opsv1.ScaleIn{})
}

func checkMembership(o *op, c *layout.Component, s opsv1.HorizontalScaling) error {
	before := currentMembership(c)
	after, err := before.scaled(o, c, s)
	if err = cmp.Or(err, checkOwnShards(c)); err != nil {
		return err
	}
	out, _ := sides(s)
	runnable := func(t appsv1.InstanceTemplate) error { return cmp.Or(checkNewTemplate(c, t), o.mode.checkTemplate(t)) }
	if err := firstError(out.NewInstances, runnable); err != nil {
		return err
	}
	least, most := leastByDefault(c.Def != nil || o.d.View.Knows(record.KindComponentDefinition)), int32(apis.MaxReplicas)
	if c.Def != nil && c.Def.Spec.ReplicasLimit != nil {
		least, most = c.Def.Spec.ReplicasLimit.MinReplicas, c.Def.Spec.ReplicasLimit.MaxReplicas
	}
	// A count that is outside the limits already may move toward them.
	if after.replicas < min(least, before.replicas) || after.replicas > max(most, before.replicas) {
		return fmt.Errorf("component %s would have %d replicas, and must have from %d to %d", c.Name, after.replicas, least, most)
	}
	if after.replicas == 0 && before.replicas > 0 && losesClaims(c) {
		return fmt.Errorf("scaling component %s to 0 would delete all its data; stop it instead", c.Name)
	}
	for _, its := range c.Staying() {
		if _, err := after.pods(its.Workload); err != nil {
			return err
		}
		coming, going := before.difference(after, its.Workload)
		if err := cmp.Or(checkShardKeepsMembers(its, going), checkNoLeftovers(its, coming)); err != nil {
			return err
		}
		if err := firstError(coming, func(member string) error { return o.checkNotReserved(its, member) }); err != nil {
			return err
		}
		if err := checkDataMoves(o, c, going, before); len(coming) > 0 && err != nil {
			return err
		}
		for _, other := range o.p.ops {
			if err := checkNoClash(other, its, coming, going); other != o && err != nil {
				return err
			}
		}
	}
	return nil
}

// losesClaims reports whether a scale-in deletes the claims of the members that go.
func losesClaims(c *layout.Component) bool {
	keep, _ := c.Retention()
	return len(c.Spec.VolumeClaimTemplates) > 0 && !keep
}

// leastByDefault is the lowest count where a definition sets no limit. One that is not known might allow 0.
func leastByDefault(definitionKnown bool) int32 {
	if definitionKnown {
		return 1
	}
	return 0
}

// checkDataMoves refuses to replace every member at once, unless the old ones can be made to hand their data on.
// KubeBlocks does not wait for that.
func checkDataMoves(o *op, c *layout.Component, going []string, before membership) error {
	if len(going) == 0 || len(going) < int(before.replicas) || len(c.Spec.VolumeClaimTemplates) == 0 {
		return nil
	}
	canMove := c.Def == nil || c.Actions().MemberJoin != nil || c.Actions().Switchover != nil
	if canMove && o.mode.traits().guardsData {
		return nil
	}
	return fmt.Errorf("it would replace every member of component %s, and nothing would move the data to the new ones; "+
		"scale out first, and scale in once they have it", c.Name)
}

// checkNewTemplate refuses a template whose pods the API server would never accept.
func checkNewTemplate(c *layout.Component, t appsv1.InstanceTemplate) error {
	with := layout.Component{Spec: &appsv1.ClusterComponentSpec{Resources: c.Spec.Resources, Instances: []appsv1.InstanceTemplate{t}}}
	if err := cmp.Or(apis.CheckAmounts(with.Resources(t.Name)), checkMetadata(t.Labels, t.Annotations)); err != nil {
		return fmt.Errorf("the pods of instance template %s would be invalid: %w", t.Name, err)
	}
	return nil
}

// checkNoClash refuses to undo what a running scaling is still waiting for.
func checkNoClash(other *op, its *layout.InstanceSet, coming, going []string) error {
	if other.pending() || other.finished() {
		return nil
	}
	return firstError(other.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) error {
		if s.ComponentName != its.Component.Name || s.Shards != nil {
			return nil
		}
		from, to := journey(other, its.Component, s)
		theirsComing, theirsGoing := from.difference(to, its.Workload)
		for _, name := range slices.Concat(coming, going) {
			if slices.Contains(theirsComing, name) || slices.Contains(theirsGoing, name) {
				return fmt.Errorf("the op %s is still adding or removing %s; cancel it first", other.state.Name, name)
			}
		}
		return nil
	})
}

// scaling returns what a component's spec lacks of one entry of the request.
func scaling(o *op, c *layout.Component, s opsv1.HorizontalScaling) []draft.Change {
	if s.Shards != nil {
		return setShards(c, *s.Shards)
	}
	before := savedMembership(o, c)
	after, _ := before.scaled(o, c, s)
	return after.changes(c, before)
}

// journey returns where the op takes a component from and to; on the way back, the reverse.
func journey(o *op, c *layout.Component, s opsv1.HorizontalScaling) (from, to membership) {
	from = savedMembership(o, c)
	if to, _ = from.scaled(o, c, s); o.cancelling() {
		from.assigned = c.Assignment() // The way back starts from the ordinals as they are now.
		return to, from
	}
	return from, to
}

// restoreMembers swaps the two sides of a scaling.
func restoreMembers(p *Past, inverse *Inverse) error {
	for _, s := range p.Spec.HorizontalScaling {
		was, back := componentIn(p.Before, s.ComponentName), opsv1.HorizontalScaling{ComponentName: s.ComponentName}
		if s.Shards != nil && was.Sharding != nil {
			if back.Shards = &was.Sharding.Shards; *s.Shards < *back.Shards {
				return fmt.Errorf("it removed shards of %s, with their claims; a scaling can add empty ones", s.ComponentName)
			}
		} else if err := checkClaimsRemain(p, was); err != nil {
			return err
		}
		if in := s.ScaleIn; in != nil {
			back.ScaleOut = &opsv1.ScaleOut{
				ReplicaChanges: in.ReplicaChanges, Instances: in.Instances, OfflineInstancesToOnline: in.OnlineInstancesToOffline,
			}
		}
		if out := s.ScaleOut; out != nil {
			back.ScaleIn = &opsv1.ScaleIn{
				ReplicaChanges: out.ReplicaChanges, Instances: slices.Clone(out.Instances),
				OnlineInstancesToOffline: out.OfflineInstancesToOnline,
			}
			// No op removes an instance template, so one that this op added stays, with no replicas.
			for _, t := range out.NewInstances {
				emptied := opsv1.InstanceReplicas{Name: t.Name, ReplicaChanges: t.ReplicaCount()}
				back.ScaleIn.Instances = append(back.ScaleIn.Instances, emptied)
				inverse.Stays = append(inverse.Stays, ".instances["+t.Name+"]")
			}
		}
		inverse.Spec.HorizontalScaling = append(inverse.Spec.HorizontalScaling, back)
	}
	return nil
}

// checkClaimsRemain refuses to bring back a member whose data is gone.
func checkClaimsRemain(p *Past, was *layout.Component) error {
	c := p.Now.Component(was.Name)
	if c == nil {
		return fmt.Errorf("a later change conflicts: the Cluster no longer has component %s", was.Name)
	}
	for _, its := range c.InstanceSets {
		instances, _ := pastMembership(p, was, c).instances(its.Workload) // It ran with these.
		for _, instance := range instances {
			for _, volume := range was.ClaimTemplates(instance.Template) {
				name := apis.ClaimNameOf(volume, its.Workload, instance.Name)
				claim := p.Now.View.Get(record.KindClaim, name)
				lost := claim == nil || claim.Terminating() || claim.Created.After(p.After.Seen)
				if lost && !its.Wants(instance.Name) {
					return fmt.Errorf("the claim %s was deleted, and its data with it; a scale-out can add an empty member", name)
				}
			}
		}
	}
	return nil
}
