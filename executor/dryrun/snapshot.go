package dryrun

import (
	"fmt"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/executor/plan/workload"
)

// A Snapshot is a Cluster as a client has read it, with what else it may read. The client
// asks it what the ops planner would make of a request. It needs no engine, and runs no model.
type Snapshot struct {
	*layout.Layout
	// Queued holds, oldest first, the ops whose effect the Cluster does not show yet.
	Queued []*record.Object

	known   []record.Kind
	objects []*record.Object
}

// NewSnapshot takes a Cluster's objects, its ops among them. Known lists the kinds of which it has all that matter.
func NewSnapshot(cluster *record.Object, known []record.Kind, others []*record.Object) (*Snapshot, error) {
	s := &Snapshot{known: known, objects: []*record.Object{cluster}}
	var requests []*record.Object
	for _, o := range others {
		if o.Kind == record.KindOpsRequest {
			requests = append(requests, o)
		} else {
			s.objects = append(s.objects, o)
		}
	}
	if cluster.Unreadable != nil {
		return nil, fmt.Errorf("cannot read %s: %w", cluster.Ref, cluster.Unreadable)
	}
	planner, l, err := s.planner(requests...)
	if err != nil {
		return nil, err
	}
	s.Layout, s.Queued = l, planner.Queued()
	return s, nil
}

func (s *Snapshot) planner(requests ...*record.Object) (*ops.Planner, *layout.Layout, error) {
	parts := input{key: s.objects[0].Key(), epoch: record.Epoch{Kinds: s.known}, objects: slices.Concat(s.objects, requests)}
	v, err := parts.view()
	if err != nil {
		return nil, nil, err
	}
	l := layout.Resolve(v)
	return ops.ForClient(v, l, time.Now()), l, nil
}

// AfterQueue returns the Cluster as the queued ops will leave it. One that will fail changes nothing.
func (s *Snapshot) AfterQueue() *Snapshot {
	later := s
	for _, op := range s.Queued {
		if next, _, err := later.run(op); err == nil {
			later = next
		}
	}
	return later
}

// Try returns the claims that an op asks to delete, or why it would fail if its turn came now.
func (s *Snapshot) Try(op *record.Object) (deleted []string, err error) {
	after, effect, err := s.run(op)
	if err != nil {
		return nil, err
	}
	return s.claimsLost(after, effect)
}

// TryCancel returns the claims that the rollback of an op asks to delete.
func (s *Snapshot) TryCancel(op *record.Object) (deleted []string, err error) {
	planner, _, err := s.planner(op)
	if err != nil {
		return nil, err
	}
	effect := planner.Rollback(op.UID)
	after, err := s.apply(effect)
	if err != nil {
		return nil, err
	}
	return s.claimsLost(after, effect)
}

func (s *Snapshot) run(op *record.Object) (after *Snapshot, effect ops.Effect, err error) {
	planner, _, err := s.planner(op)
	if err != nil {
		return nil, effect, err
	}
	if effect, err = planner.Effect(op.UID); err != nil {
		return nil, effect, err
	}
	after, err = s.apply(effect)
	return after, effect, err
}

func (s *Snapshot) apply(effect ops.Effect) (*Snapshot, error) {
	cluster, others := *s.Object, slices.Clone(s.objects[1:])
	patch, err := jsonpatch.DecodePatch(draft.Edit(&cluster, effect.Changes, "").Body)
	if err != nil {
		return nil, err
	}
	if cluster.Manifest, err = patch.Apply(cluster.Manifest); err != nil {
		return nil, err
	}
	cluster.Parse()
	for i, o := range others {
		if role, moves := effect.Roles[o.Name]; moves && o.Kind == record.KindPod {
			others[i] = new(*o)
			others[i].Labels = labels.Merge(o.Labels, labels.Set{apis.LabelRole: role})
		}
	}
	return NewSnapshot(&cluster, s.known, others)
}

// claimsLost names the claims of the members that after no longer has, unless their component retains them.
func (s *Snapshot) claimsLost(after *Snapshot, effect ops.Effect) (lost []string, err error) {
	for _, c := range s.Components {
		if retained, _ := c.Retention(); retained {
			continue
		}
		later := after.Component(c.Name)
		shardsShrink := c.Sharding != nil && (later.Spec.Replicas < c.Spec.Replicas || later.Sharding.Shards < c.Sharding.Shards)
		if shardsShrink && len(c.InstanceSets) < int(c.Sharding.Shards) && !s.View.Knows(record.KindClaim) {
			return nil, fmt.Errorf("the claims that sharding %s would lose cannot be named without the right to list them", c.Name)
		}
		had := yieldedClaims(c)
		if slices.Contains(effect.Settles, c.Name) {
			for _, member := range workload.PendingRemovals(s.Layout, c) {
				had = append(had, claimsOf(c, member)...)
			}
		}
		lost = append(lost, slices.DeleteFunc(had, sets.New(yieldedClaims(later)...).Has)...)
	}
	return lost, nil
}

func yieldedClaims(c *layout.Component) (names []string) {
	for _, its := range c.Staying() {
		for _, instance := range its.Instances {
			names = append(names, claimsOf(c, instance.Name)...)
		}
	}
	return names
}

func claimsOf(c *layout.Component, member string) (names []string) {
	for _, its := range c.InstanceSets {
		if _, ours := apis.ParseInstance(its.Workload, member); ours {
			names = append(names, its.ClaimNames(member)...)
		}
	}
	return names
}
