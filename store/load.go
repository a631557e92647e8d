package store

import (
	"cmp"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// View returns the current view of a Cluster.
func (s *Store) View(cluster record.Key) (*view.View, error) {
	return Get(s, func(tx *Tx) (*view.View, error) { return tx.View(cluster) })
}

// View returns the current view of a Cluster. What it reads depends on the
// size of that Cluster, not on the length of the log or on other Clusters.
func (tx *Tx) View(cluster record.Key) (*view.View, error) {
	l := newLoader(tx, cluster)
	if ref, is := cluster.OpsRollout(); is {
		l.addOpsRollout(cluster, ref)
		return l.build(cluster)
	}
	if cluster == record.DefinitionsKey {
		l.addJudged()
		return l.build(cluster)
	}
	var owner *record.Object
	var members []*record.Object
	for _, seq := range tx.seqs(key(tableMembers, cluster.Namespace, cluster.Name)) {
		o := l.add(seq)
		if o == nil || o.Gone {
			continue
		}
		members = append(members, o)
		l.addEvents(o.UID)
		if o.Kind == record.KindCluster {
			owner = o
		}
	}
	l.addOps(cluster, owner != nil && owner.Terminating())
	if spec := record.As[appsv1.Cluster](owner); spec != nil {
		l.addDefinitions(spec)
		l.addReferenced(spec)
		l.addPlaced(kinds.ByNamespace, cluster.Namespace)
	}
	l.addPlacement(cluster, members)
	l.addClusterWork(cluster)
	l.addFormer(cluster)
	return l.build(cluster)
}

// OpsView returns a view of just the Cluster and its open ops. No planner may be given it.
func (s *Store) OpsView(cluster record.Key) (*view.View, error) {
	return Get(s, func(tx *Tx) (*view.View, error) {
		l := newLoader(tx, cluster)
		for _, op := range tx.openOps(cluster) {
			l.addOp(op)
		}
		l.add(tx.getSeq(key(tableMembers, cluster.Namespace, cluster.Name, string(record.KindCluster), cluster.Name)))
		return l.build(cluster)
	})
}

// loader chooses the records that go in a view.
type loader struct {
	tx    *Tx
	basis record.Basis
}

func newLoader(tx *Tx, cluster record.Key) *loader {
	decided := tx.Decided(cluster)
	return &loader{tx: tx, basis: record.Basis{Epoch: tx.LastEpoch(), Previous: decided.Seq, Outcomes: decided.Outcomes}}
}

func (l *loader) build(cluster record.Key) (*view.View, error) {
	for _, seqs := range []*[]uint64{&l.basis.Objects, &l.basis.States, &l.basis.Referenced} {
		slices.Sort(*seqs)
		*seqs = slices.Compact(*seqs)
	}
	v, err := view.Build(cluster, l.basis, l.tx.Record)
	l.tx.check(err)
	return v, err
}

func (l *loader) add(seq uint64) *record.Object {
	if seq == 0 {
		return nil
	}
	l.basis.Objects = append(l.basis.Objects, seq)
	return l.tx.ObjectAt(seq)
}

func (l *loader) addEvents(uid string) {
	l.basis.Objects = append(l.basis.Objects, l.tx.seqs(key(tableEvents, uid))...)
}

func (l *loader) addShared(kind record.Kind, namespace, name string) *record.Object {
	return l.add(l.tx.getSeq(key(tableShared, string(kind), namespace, name)))
}

func (l *loader) addOp(op OpRow) *record.Object {
	if op.State != 0 {
		l.basis.States = append(l.basis.States, op.State)
	}
	return l.add(op.Object)
}

// addOps adds the open ops and those they depend on; for a Cluster that is being deleted, all that exist.
func (l *loader) addOps(cluster record.Key, all bool) {
	ops := l.tx.openOps(cluster)
	if all {
		ops = slices.DeleteFunc(l.tx.ClusterOps(cluster), func(op OpRow) bool { return op.Gone && !op.Open })
	}
	unfinished := false
	for _, op := range ops {
		o := l.addOp(op)
		if o == nil || op.Phase.Final() {
			continue
		}
		unfinished = true
		l.addEvents(op.UID)
		l.addDelegated(o)
		l.addComponentDefinitions(view.RequestedDefinitions(o))
		for _, name := range view.Dependencies(o) {
			if dependency, found := l.tx.OpNamed(cluster.Namespace, name); found {
				l.addOp(dependency)
			}
		}
	}
	if unfinished {
		l.addPlaced(kinds.ByScope, cluster.Namespace)
	}
}

// addDefinitions adds every definition that the Cluster's spec could resolve to.
func (l *loader) addDefinitions(cluster *appsv1.Cluster) {
	var patterns, shardings []string
	component := func(c *appsv1.ClusterComponentSpec) {
		patterns = append(patterns, c.ComponentDef)
		for _, ref := range c.ServiceRefs {
			if ref.ServiceDescriptor != "" {
				l.addShared(record.KindServiceDescriptor, cmp.Or(ref.Namespace, cluster.Namespace), ref.ServiceDescriptor)
			}
		}
	}
	for i := range cluster.Spec.ComponentSpecs {
		component(&cluster.Spec.ComponentSpecs[i])
	}
	for i, sharding := range cluster.Spec.Shardings {
		component(&cluster.Spec.Shardings[i].Template)
		shardings = append(shardings, sharding.ShardingDef)
		for _, t := range sharding.ShardTemplates {
			if t.CompDef != nil {
				patterns = append(patterns, *t.CompDef)
			}
		}
	}
	if cluster.Spec.ClusterDef != "" {
		if def := record.As[appsv1.ClusterDefinition](l.addShared(record.KindClusterDefinition, "", cluster.Spec.ClusterDef)); def != nil {
			for _, topology := range def.Spec.Topologies {
				if cluster.Spec.Topology != "" && cluster.Spec.Topology != topology.Name {
					continue
				}
				for _, c := range topology.Components {
					patterns = append(patterns, c.CompDef)
				}
				for _, s := range topology.Shardings {
					shardings = append(shardings, s.ShardingDef)
				}
			}
		}
	}
	for _, o := range l.addMatching(record.KindShardingDefinition, shardings) {
		if def := record.As[appsv1.ShardingDefinition](o); def != nil {
			patterns = append(patterns, def.Spec.Template.CompDef)
		}
	}
	l.addComponentDefinitions(patterns)
}

// addComponentDefinitions adds those that patterns select, with their ComponentVersions.
func (l *loader) addComponentDefinitions(patterns []string) {
	definitions := l.addMatching(record.KindComponentDefinition, patterns)
	if len(definitions) == 0 {
		return
	}
	l.addConfigRenderers(definitions)
	for _, seq := range l.tx.seqs(key(tableShared, string(record.KindComponentVersion))) {
		versions := record.As[appsv1.ComponentVersion](l.tx.ObjectAt(seq))
		if versions == nil {
			continue
		}
		if slices.ContainsFunc(definitions, func(o *record.Object) bool { return len(apis.RulesFor(versions, o.Name)) > 0 }) {
			l.basis.Objects = append(l.basis.Objects, seq)
		}
	}
}

// addMatching adds, for each pattern, the object of exactly that name or else all that match.
func (l *loader) addMatching(kind record.Kind, patterns []string) []*record.Object {
	var found []*record.Object
	slices.Sort(patterns)
	for _, pattern := range slices.Compact(patterns) {
		if pattern == "" {
			continue
		}
		if o := l.addShared(kind, "", pattern); o != nil {
			found = append(found, o)
			continue
		}
		for key, value := range l.tx.scan(key(tableShared, string(kind))) {
			if apis.Matches(pattern, lastPart(key)) {
				if o := l.add(l.tx.parseSeq(value)); o != nil {
					found = append(found, o)
				}
			}
		}
	}
	return found
}

// Needs returns the shared objects that a view would hold for an unfinished op, which need not be in the log.
func (tx *Tx) Needs(op *record.Object) (objects []*record.Object) {
	l := loader{tx: tx}
	l.addDelegated(op)
	l.addComponentDefinitions(view.RequestedDefinitions(op))
	l.addPlaced(kinds.ByScope, op.Namespace)
	for _, seq := range l.basis.Objects {
		objects = append(objects, tx.ObjectAt(seq))
	}
	return objects
}

// addPlaced adds what a whole namespace shares under one placement, such as its quotas and the storage classes.
func (l *loader) addPlaced(placement kinds.Placement, namespace string) {
	for _, row := range kinds.All() {
		if row.View != placement {
			continue
		}
		scope := namespace
		if row.ClusterScoped {
			scope = ""
		}
		l.basis.Objects = append(l.basis.Objects, l.tx.seqs(key(tableShared, string(row.Kind), scope))...)
	}
}
